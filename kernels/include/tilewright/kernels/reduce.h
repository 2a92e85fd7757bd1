// Reductions and scans along each row. docs/reference/kernels.md describes each function.
#pragma once

#include <tilewright/kernels/config.h>

namespace tw::kernels {

/// The steps before `masked_softmax`, in their order.
struct SoftmaxOptions {
  float scale = 1;
  /// Is added to the scaled input, to whose sizes it broadcasts.
  std::optional<TensorRef<const void, 4>> mask = {};
  /// For each head, one more score, whose weight is not stored.
  std::optional<Vector<const float>> sinks = {};
};

/// The softmax of each row of [batch, heads, rows, columns]. A row of nothing but -infinity gives zeros.
TW_API void masked_softmax(const Stream& stream, TensorRef<void, 4> out, TensorRef<const void, 4> in,
                           const SoftmaxOptions& options = {}, const Config& config = {});

TW_API void sum_rows(const Stream& stream, Vector<void> out, Matrix<const void> in, const Config& config = {});

inline constexpr int kMostSortedColumns = 2048;

/// The columns of each row in the order of their elements. The sort is stable, and NaN comes last.
TW_API void argsort_rows(const Stream& stream, Matrix<std::int32_t> out, Matrix<const void> in,
                         bool is_descending = false, const Config& config = {});

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TW_DECLARE_KERNELS(T)                                                                               \
  TW_API void softmax(const Stream& stream, Matrix<T> out, Matrix<const T> in, const Config& config = {});  \
  TW_API void masked_mean(const Stream& stream, Vector<T> out, Matrix<const T> in, Matrix<const bool> keep, \
                          const Config& config = {});                                                       \
  TW_API void cumsum(const Stream& stream, Matrix<T> out, Matrix<const T> in, const Config& config = {});
// NOLINTEND(bugprone-macro-parentheses)

TW_DECLARE_KERNELS(f16)
TW_DECLARE_KERNELS(bf16)
TW_DECLARE_KERNELS(float)
#undef TW_DECLARE_KERNELS

}  // namespace tw::kernels
