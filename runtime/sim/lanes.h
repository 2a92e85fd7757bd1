#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>
#include <utility>

namespace tw::sim {

constexpr int kLanes = 32;

/// A set of a warp's threads.
using Mask = uint32_t;
constexpr Mask kAllLanes = ~Mask{0};
constexpr Mask lane_bit(int lane) { return Mask{1} << lane; }
constexpr bool has_lane(Mask mask, int lane) { return (mask >> lane & 1) != 0; }
constexpr int first_lane(Mask mask) { return std::countr_zero(mask); }

/// A mask as a range of lane numbers, which is its own iterator.
struct LaneRange {
  Mask rest;

  LaneRange begin() const { return *this; }
  static LaneRange end() { return {0}; }
  int operator*() const { return first_lane(rest); }
  void operator++() { rest &= rest - 1; }
  bool operator==(const LaneRange&) const = default;
};
constexpr LaneRange each_lane(Mask mask) { return {mask}; }

/// Registers are rows of one word for each lane. A 64-bit register is two rows, the low halves first, so its first row
/// is also its value as 32 bits. The high bits of an 8- or 16-bit value are arbitrary. A predicate is 0 or 1.
using Word = uint32_t;
struct alignas(64) Lanes : std::array<Word, kLanes> {};

using LaneAddresses = std::array<uint64_t, kLanes>;

/// The index of a row in a warp's registers or, with `kConstantRow`, in the kernel's constants.
using Row = uint32_t;
constexpr Row kConstantRow = 1U << 31;
constexpr Row kZeroRow = kConstantRow;

template <class T>
[[gnu::always_inline]] inline T get_lane(const Word* row, int lane) {
  if constexpr (sizeof(T) == 8) {
    return std::bit_cast<T>(row[lane] | uint64_t{row[lane + kLanes]} << 32);
  } else if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<T>(row[lane]);
  } else {
    return static_cast<T>(row[lane]);
  }
}

template <class T>
[[gnu::always_inline]] inline void set_lane(Word* row, int lane, T value) {
  if constexpr (sizeof(T) == 8) {
    row[lane] = static_cast<Word>(std::bit_cast<uint64_t>(value));
    row[lane + kLanes] = static_cast<Word>(std::bit_cast<uint64_t>(value) >> 32);
  } else if constexpr (std::is_floating_point_v<T>) {
    row[lane] = std::bit_cast<Word>(value);
  } else {
    row[lane] = static_cast<Word>(value);
  }
}

/// The lanes in which a predicate is true.
Mask true_lanes(const Word* predicate);

/// Computes row `d` from up to three others, in the lanes of `mask`.
using LaneLoop = void (*)(Word* d, const Word* a, const Word* b, const Word* c, Mask mask);

void copy_lanes(Word* d, const Word* a, Mask mask);

}  // namespace tw::sim
