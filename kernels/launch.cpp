#include "kernels/launch.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace tw::kernels {

void expect_sizes(const char* function, const char* argument, std::span<const int64_t> sizes,
                  std::span<const int64_t> expected) {
  if (std::ranges::equal(sizes, expected)) return;
  throw LaunchError(fmt::format("tw::kernels::{}: `{}` has sizes [{}], but the other arguments call for [{}]", function,
                                argument, fmt::join(sizes, ", "), fmt::join(expected, ", ")));
}

Options options_of(const Config& config) {
  const auto if_set = [](int value) { return value != 0 ? std::optional(value) : std::nullopt; };
  return {.warps = if_set(config.warps),
          .stages = if_set(config.stages),
          .cluster = if_set(config.cluster),
          .persistent = config.persistent,
          .tma = config.tma,
          .swizzle = config.swizzle};
}

}  // namespace tw::kernels
