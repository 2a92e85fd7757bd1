#pragma once

#include <nanobind/nanobind.h>

namespace tw::detail::python {

/// What `tilewright.triton` needs of `_core`. While `is_skipping` says so, a launch does nothing.
void add_triton(nanobind::module_& module, bool (*is_skipping)());

}  // namespace tw::detail::python
