// What the plans of attention's forward and backward passes share.
#pragma once

#include <tilewright/grid.h>
#include <tilewright/kernels/config.h>

#include <algorithm>

namespace tw::kernels {

/// An MMA takes 16 elements of a head at a time. Loads give zeros past its end.
template <class T>
int padded(int head_size) {
  return sizeof(T) == 2 ? ceil_div(head_size, 16) * 16 : head_size;
}

/// A divisor of `heads`. With two waves of programs in each group of heads, the longest of the last group does not end
/// long after the rest; with more, the group's keys would not stay in the L2 cache.
inline int64_t head_group_size(int64_t heads, int64_t blocks, int asked, const DeviceInfo& device) {
  const int64_t wanted = asked > 0 ? asked : int64_t{2} * device.multiprocessors / std::max<int64_t>(blocks, 1);
  int64_t count = std::clamp<int64_t>(wanted, 1, std::max<int64_t>(heads, 1));
  while (heads % count != 0) ++count;
  return count;
}

/// [tokens, heads, head size] as [1, heads, tokens, head size].
template <class T>
TensorRef<T, 4> as_one_batch(const TensorRef<T, 3>& packed) {
  const std::array<int64_t, 4> sizes{1, packed.size(1), packed.size(0), packed.size(2)};
  const std::array strides{packed.size(0) * packed.stride(0), packed.stride(1), packed.stride(0), packed.stride(2)};
  if constexpr (std::is_void_v<T>)
    return packed.template as_strided<4>(sizes, strides);
  else
    return {packed.data(), sizes, strides};
}

/// [sequences, heads, head size] as [sequences, heads, 1, head size].
template <class Void>
TensorRef<Void, 4> as_single_queries(const TensorRef<Void, 3>& each) {
  return each.template as_strided<4>({each.size(0), each.size(1), 1, each.size(2)},
                                     {each.stride(0), each.stride(1), 0, each.stride(2)});
}

/// [batch, heads, queries] as [batch, heads, queries, 1].
template <class T>
TensorRef<T, 4> as_columns(const TensorRef<T, 3>& lse) {
  return {lse.data(), {lse.size(0), lse.size(1), lse.size(2), 1}, {lse.stride(0), lse.stride(1), lse.stride(2), 0}};
}

/// [heads, tokens] as [1, heads, tokens, 1].
template <class T>
TensorRef<T, 4> as_columns(const Matrix<T>& lse) {
  return {lse.data(), {1, lse.size(0), lse.size(1), 1}, {0, lse.stride(0), lse.stride(1), 0}};
}

}  // namespace tw::kernels
