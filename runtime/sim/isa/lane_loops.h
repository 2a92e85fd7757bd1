#pragma once

#include <cstring>
#include <tuple>
#include <utility>

#include "runtime/sim/lanes.h"

// Hot loops are compiled a second time for AVX2, and chosen when the host has it.
#ifdef __x86_64__
#define TW_SIM_WIDE __attribute__((target("avx2,fma,bmi2,lzcnt,popcnt"), flatten))
#else
#define TW_SIM_WIDE __attribute__((flatten))
#endif

namespace tw::sim {

inline bool host_is_wide() {
#ifdef __x86_64__
  static const bool is_wide =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  return is_wide;
#else
  return true;
#endif
}

template <class Function, class Result, class... Sources>
struct LoopOf {
  template <size_t... I>
  [[gnu::always_inline]] static Result apply(std::array<const Word*, 3> rows, int lane, std::index_sequence<I...>) {
    return Function()(get_lane<Sources>(rows[I], lane)...);
  }

  TW_SIM_WIDE static void wide(Word* d, const Word* a, const Word* b, const Word* c, Mask mask) {
    alignas(Lanes) Word result[sizeof(Result) == 8 ? 2 * kLanes : kLanes];
    for (int lane = 0; lane < kLanes; ++lane)
      set_lane(result, lane, apply({a, b, c}, lane, std::index_sequence_for<Sources...>()));
    if (mask == kAllLanes) {
      std::memcpy(d, result, sizeof result);
      return;
    }
    copy_lanes(d, result, mask);
    if (sizeof(Result) == 8) copy_lanes(d + kLanes, result + kLanes, mask);
  }

  static void portable(Word* d, const Word* a, const Word* b, const Word* c, Mask mask) {
    for (int lane : each_lane(mask)) set_lane(d, lane, apply({a, b, c}, lane, std::index_sequence_for<Sources...>()));
  }
};

template <class Function, class Result, class... Sources>
LaneLoop loop_of(Result (Function::*)(Sources...) const) {
  using Loop = LoopOf<Function, Result, Sources...>;
  return host_is_wide() ? Loop::wide : Loop::portable;
}

/// The loop that applies a lambda to each lane; its parameters' types say how to read the rows. It may also run on
/// inactive lanes, so it must be defined for any bits.
template <class Function>
LaneLoop loop_of(Function) {
  return loop_of(&Function::operator());
}

}  // namespace tw::sim
