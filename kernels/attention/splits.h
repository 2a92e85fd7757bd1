// Attention over a part of the keys, and how parts combine.
#pragma once

#include "kernels/attention/online_softmax.h"

namespace tw::kernels {

/// Attention over some of the keys, as [splits, heads, value size], with its row max and row sum, as [splits, heads,
/// 1]. The two are not combined into a log-sum-exp, where a large max would round the sum away.
struct Partial {
  Tile<float> values, row_max, row_sum;
};

/// Reduces the first dimension.
inline Partial merged(const Partial& splits) {
  auto row_max = max(splits.row_max, axis(0));
  auto weights = splits.row_sum * fast::exp(splits.row_max - row_max);
  auto row_sum = sum(weights, axis(0));
  return {sum(splits.values * (weights * inverse_of_sum(row_sum)), axis(0)), row_max, row_sum};
}

}  // namespace tw::kernels
