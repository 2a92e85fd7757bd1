// How far a kernel's accesses can go from each of its pointers. A raw pointer has no known extent, so this is how a
// launch learns which of them overlap.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace tw::detail {

/// One step of interval arithmetic. `a` and `b` are earlier steps, except in the first three kinds.
struct ReachStep {
  enum Kind : uint8_t {
    /// The number `a`.
    constant,
    /// Flattened argument `a`, sign-extended from `b` bits.
    argument,
    /// The size of the grid along axis `a`.
    grid,
    /// Any number.
    unknown,
    add,
    multiply,
    /// These two truncate.
    divide,
    remainder,
    shift_right,
    min,
    max,
    /// From the least of `a` to the greatest of `b`.
    between,
    hull,
    intersect,
    /// `a` if it lies within `b`, and else any number: what is left of a value that may have wrapped.
    within,
  };

  Kind kind = constant;
  int64_t a = 0, b = 0;

  friend auto operator<=>(const ReachStep&, const ReachStep&) = default;
};

/// Accesses through the pointer in argument `word`. They touch the bytes from `first` past the least value of `step`
/// to just before `end` past its greatest.
struct ReachAccess {
  int word = 0, step = 0;
  int64_t first = 0, end = 0;
};

struct Reach {
  static constexpr size_t kMaxSteps = 1024;

  std::vector<ReachStep> steps;
  std::vector<ReachAccess> accesses;
  /// No access through one of these pointers is missing from `accesses`.
  bool is_complete = false;
};

/// Whether each step and access refers only to what exists, for a kernel with this many flattened arguments.
bool is_well_formed(const Reach& reach, size_t words);

/// The addresses `[begin, end)`.
struct AddressRange {
  uint64_t begin = 0, end = 0;

  bool overlaps(const AddressRange& other) const { return std::max(begin, other.begin) < std::min(end, other.end); }
};

/// A well-formed `Reach`, worked out for one launch.
class ReachBounds {
 public:
  ReachBounds(const Reach& reach, const std::array<uint32_t, 3>& grid, std::span<const uint64_t> words);

  /// `known`, widened to hold every bounded access through the pointer in flattened argument `word`.
  AddressRange widen(size_t word, AddressRange known) const;
  /// Whether every access has a bound.
  bool is_complete() const;

  /// The extremes of int64_t stand for no bound. It is empty if `low > high`.
  struct Interval {
    int64_t low, high;
  };
  Interval operator[](int step) const { return values_[step]; }

 private:
  const Reach& reach_;
  std::span<const uint64_t> words_;
  std::array<Interval, Reach::kMaxSteps> values_;
};

}  // namespace tw::detail
