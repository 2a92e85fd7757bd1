// What the kernels of a model share.
#pragma once

#include <fmt/format.h>

#include "kernels/tiling.h"

/// `DEFINE(T)` for each type of element that the library takes.
#define TW_FOR_EACH_FLOAT(DEFINE) DEFINE(f16) DEFINE(bf16) DEFINE(float)

namespace tw::kernels {

/// A kernel whose launch overlaps the work ahead of it on the stream, and lets the next one do the same. It still
/// waits for that work before it touches memory. When a model decodes, a launch costs as much as a small kernel.
template <class... Parameters>
Kernel<void(Parameters...)> chained_kernel(std::string_view name, void (*body)(Parameters...), Options options = {}) {
  const auto chained = [body](Parameters... parameters) {
    wait_for_prior_grid();
    release_next_grid();
    body(parameters...);
  };
  options.dependent_launch = true;
  return {name, unchanging(chained), options};
}

/// Throws LaunchError unless `holds`.
inline void expect_setting(bool holds, const char* function, const char* setting, double value, const char* rule) {
  if (!holds)
    throw LaunchError(fmt::format("tw::kernels::{}: `{}` is {}, but must be {}", function, setting, value, rule));
}

/// `load(left)`, for use in several passes over a row. A whole row is loaded once, here.
template <class Load>
auto reloader(const RowTile& tile, Load load) {
  using Part = decltype(load(Index()));
  return [is_whole = tile.is_whole, load, held = tile.is_whole ? load(Index(0)) : Part(0)](const Index& left) {
    return is_whole ? held : load(left);
  };
}

}  // namespace tw::kernels
