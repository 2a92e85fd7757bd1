// Hints that start to bring memory into the L2 cache. They are safe even while the prior kernel writes that memory.
#pragma once

#include <tilewright/language.h>

namespace tw::kernels {

/// What one hint is sure to fetch.
inline constexpr int kPrefetchBytes = 64;

template <class T>
void prefetch(const Ptr<T>& pointers, const Tile<bool>& mask) {
  inline_ptx<>(Ptx("@%1 prefetch.global.L2 [%0];").with_side_effects(), bitcast<int64_t>(pointers), mask);
}

}  // namespace tw::kernels
