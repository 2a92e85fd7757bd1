// The bounds on a Triton kernel's indices that a launch checks. index_facts.h says why.
#pragma once

#include <optional>

#include "runtime/launch/guard.h"

namespace tw::detail {

/// What is known of an index. Each level implies those before it.
enum class IndexLevel : uint8_t { unknown, fits, not_negative, positive };

/// One for each of a kernel's bounds.
using IndexLevels = std::vector<IndexLevel>;

/// The range of an index of any level but the first. It leaves out the ends of i32, by which axis info means "any".
inline std::pair<int64_t, int64_t> range_of(IndexLevel level) {
  return {level == IndexLevel::fits ? -INT32_MAX : level == IndexLevel::positive, INT32_MAX - 1};
}

struct IndexBounds {
  /// An index is `offset` more than `step`.
  struct Limit {
    int step;
    int64_t offset;
    /// The highest level that is of any use.
    IndexLevel wanted;
    /// It is computed in 32 bits, so it wraps if it does not fit.
    bool may_wrap;

    GuardLimit at(IndexLevel level) const {
      return {step, range_of(level).first - offset, range_of(level).second - offset};
    }
  };

  Reach indices;
  std::vector<Limit> limits;

  /// Those of the usual launch.
  IndexLevels wanted() const {
    IndexLevels levels;
    for (const Limit& limit : limits) levels.push_back(limit.wanted);
    return levels;
  }

  /// Lowers `levels` until they hold for a launch. False if an index may wrap.
  bool lower(IndexLevels& levels, const std::array<uint32_t, 3>& grid, std::span<const uint64_t> words) const {
    const ReachBounds bounds(indices, grid, words);
    for (size_t i = 0; i < limits.size(); ++i) {
      while (levels[i] != IndexLevel::unknown && !limits[i].at(levels[i]).holds(bounds))
        levels[i] = static_cast<IndexLevel>(static_cast<int>(levels[i]) - 1);
      if (levels[i] == IndexLevel::unknown && limits[i].may_wrap) return false;
    }
    return true;
  }

  Guard guard_of_wanted() const {
    Guard guard{indices};
    for (const Limit& limit : limits) guard.limits.push_back(limit.at(limit.wanted));
    return guard;
  }
};

}  // namespace tw::detail
