// Keys and values in ggml's Q8_0. Views hold numbers, so a block is 17 of 16 bits: its scale, and 16 pairs of values.
#pragma once

#include <tilewright/kernels/attention.h>

namespace tw::kernels {

inline constexpr int kBlockValues = 32, kBlockHalves = 17;

/// Throws LaunchError unless the blocks of each head are contiguous.
TensorRef<void, 4> as_halves(const TensorRef<const BlockQ8_0, 4>& blocks);

/// How many elements a head of `keys` has, for any type.
inline int64_t head_size_of(const TensorRef<const void, 4>& keys, bool is_q8_0) {
  return is_q8_0 ? keys.size(3) / kBlockHalves * kBlockValues : keys.size(3);
}

}  // namespace tw::kernels
