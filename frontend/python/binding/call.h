#pragma once

#include <nanobind/nanobind.h>
#include <tilewright/python/caller.h>

namespace tw::detail::python {

/// Calls the first of `overloads` that the arguments fit, and raises TypeError if none does. `grid` may be null.
nanobind::object call(std::span<const Entry> overloads, nanobind::handle grid, const nanobind::args& arguments,
                      const nanobind::kwargs& keywords);

}  // namespace tw::detail::python
