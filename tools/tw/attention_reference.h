// Attention in float64, on tables with a row for each token and its heads side by side.
#pragma once

#include <tilewright/kernels/attention.h>

#include <functional>

#include "tools/tw/reference.h"

namespace tw::cli::reference {

/// What the backward pass reads. `lse` has one column for each head.
struct BackwardInputs {
  Table d_out, out, lse, q, k, v;
};

enum class Gradient : uint8_t { of_q, of_k, of_v };

struct Attention {
  int64_t heads, key_heads, head_size;
  /// The lengths of the sequences.
  std::vector<int64_t> queries, keys;
  kernels::AttentionOptions options = {};
  int64_t value_size = head_size;
  std::function<double(double score, int64_t sequence, int64_t head, int64_t query, int64_t key)> change = {};
  /// For `expected`, in place of those of `options`, which are on the device.
  std::vector<double> sinks = {};

  /// Allows for weights that are rounded to `type` before they meet the values.
  TW_API Expected expected(const Table& q, const Table& k, const Table& v, DType type) const;
  TW_API Expected log_sum_exp(const Table& q, const Table& k) const;
  /// Some rows of a gradient, by its formula in `out` and `lse`. Allows for P and dS that are rounded to `type`.
  TW_API Expected gradient(Gradient which, const BackwardInputs& in, const std::vector<int64_t>& rows,
                           DType type) const;
};

/// 0, and the running sums of `lengths`.
TW_API std::vector<int32_t> starts_of(const std::vector<int64_t>& lengths);

}  // namespace tw::cli::reference
