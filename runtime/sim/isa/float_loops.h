#pragma once

#include <cmath>

#include "runtime/sim/isa/lane_loops.h"

namespace tw::sim {

/// The GPU's f32 arithmetic gives one NaN, whatever its inputs.
[[gnu::always_inline]] inline float canonical(float x) { return x != x ? std::bit_cast<float>(0x7fffffffU) : x; }
[[gnu::always_inline]] inline double canonical(double x) { return x; }

[[gnu::always_inline]] inline float f16_to_float(Word bits) {
  Word magnitude = bits & 0x7fff, sign = (bits & 0x8000) << 16;
  Word subnormal = std::bit_cast<Word>(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
  Word normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 224U << 23 : 112U << 23);
  return std::bit_cast<float>(sign | (magnitude < 0x400 ? subnormal : normal));
}

[[gnu::always_inline]] inline float bf16_to_float(Word bits) { return std::bit_cast<float>(bits << 16); }

/// .ftz of f32.
inline LaneLoop flush_loop() {
  return loop_of([](Word a) { return (a & 0x7f800000) == 0 ? a & 0x80000000 : a; });
}

/// .sat: NaN and -0 become 0.
template <class T>
[[gnu::always_inline]] inline T saturate(T x) {
  return x > 0 ? (x < 1 ? x : 1) : 0;
}

/// min or max: -0 is below +0, and a NaN loses to a number.
template <bool IsMax, class T>
[[gnu::always_inline]] inline T extreme(T a, T b) {
  bool takes_b = std::isnan(a) || (a == b ? std::signbit(a) == IsMax : (IsMax ? b > a : b < a));
  return takes_b ? b : a;
}

}  // namespace tw::sim
