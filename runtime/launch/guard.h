// What a variant assumes of the indices that it computes from a launch's arguments and grid.
#pragma once

#include <algorithm>

#include "runtime/launch/reach.h"

namespace tw::detail {

/// Every value of `step` lies in `[low, high]`.
struct GuardLimit {
  int step = 0;
  int64_t low = 0, high = 0;

  bool holds(const ReachBounds& bounds) const {
    const auto [least, greatest] = bounds[step];
    return least > greatest || (least >= low && greatest <= high);
  }
};

struct Guard {
  /// Only its steps are used.
  Reach indices;
  std::vector<GuardLimit> limits;

  bool holds(const std::array<uint32_t, 3>& grid, std::span<const uint64_t> words) const {
    const ReachBounds bounds(indices, grid, words);
    return std::ranges::all_of(limits, [&](const GuardLimit& limit) { return limit.holds(bounds); });
  }
};

inline bool is_well_formed(const Guard& guard, size_t words) {
  return is_well_formed(guard.indices, words) && std::ranges::all_of(guard.limits, [&](const GuardLimit& limit) {
           return static_cast<size_t>(limit.step) < guard.indices.steps.size();
         });
}

}  // namespace tw::detail
