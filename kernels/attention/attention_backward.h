// A checked call of `attention_backward`, between its plan and its kernels.
#pragma once

#include <tilewright/kernels/attention_backward_with.h>

namespace tw::kernels {

/// What is compiled into the kernels.
struct BackwardConstants {
  /// The tile of scores.
  int queries, keys;
  int head_size, value_size;
  /// How many query heads share a key head.
  int group;
  bool is_causal, has_window;
  /// The scale is positive, so it can wait until the scores have been masked, and be folded into the exponent.
  bool can_fold_scale;
  /// Iterations of the binary search for a varlen sequence; 0 if the batch is not varlen.
  int search_steps;
};

/// The views of a varlen batch have a batch dimension of 1, and `lse` has one element in each head.
template <class T>
struct BackwardViews {
  TensorRef<T, 4> d_q, d_k, d_v;
  TensorRef<const T, 4> d_out, out;
  TensorRef<const float, 4> lse;
  TensorRef<const T, 4> q, k, v;
};

struct BackwardPlan {
  PackedBatch batch;
  float scale;
  int64_t window;
  BackwardConstants constants;
  /// For each head.
  int64_t query_blocks, key_blocks;
  /// How many key heads are scheduled side by side.
  int64_t head_group;
  Config config;
  detail::ErasedScoreMod score_mod;
};

template <class T>
void launch_backward(const Stream& stream, const BackwardViews<T>& views, const BackwardPlan& plan);

}  // namespace tw::kernels
