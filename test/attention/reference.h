// Attention in float64, on tables with a row for each token and its heads side by side.
#pragma once

#include <tilewright/kernels/attention_with.h>

#include <functional>

#include "test/kernels/operand.h"

namespace tw::test {

struct Attention {
  int64_t heads, key_heads, head_size;
  std::vector<int64_t> queries, keys;
  kernels::AttentionOptions options = {};
  int64_t value_size = head_size;
  std::function<double(double score, int64_t sequence, int64_t head, int64_t query, int64_t key)> change = {};

  Table q() const;
  Table k() const;
  Table v() const;
  /// Allows for weights that are rounded to `type` before they meet the values.
  cli::Expected expected(DType type) const;
};

/// 0, and the running sums of `lengths`.
std::vector<int32_t> starts_of(const std::vector<int64_t>& lengths);

/// [tokens, heads, head size]
template <class T>
TensorRef<T, 3> by_token(const Operand<T>& operand, int64_t heads) {
  const auto m = operand.matrix();
  const int64_t size = m.size(1) / heads;
  return {m.data(), {m.size(0), heads, size}, {m.stride(0), size * m.stride(1), m.stride(1)}};
}

/// [batch, heads, length, head size]
template <class T>
TensorRef<T, 4> by_batch(const Operand<T>& operand, int64_t batch, int64_t heads) {
  const auto t = by_token(operand, heads);
  const int64_t length = t.size(0) / batch;
  return {t.data(), {batch, heads, length, t.size(2)}, {length * t.stride(0), t.stride(1), t.stride(0), t.stride(2)}};
}

/// Uses every field of the place, and run-time data.
inline Tile<float> capped_alibi(Scalar<float> cap, Tile<float> score, const kernels::ScorePlace& at) {
  auto slope = exp2(-cast<float>(at.head + at.sequence + 2));
  return cap * tanh(score / cap) + slope * cast<float>(at.key * 2 - at.query) * cast<float>(at.query % 3);
}

inline double capped_alibi_at_8(double score, int64_t sequence, int64_t head, int64_t query, int64_t key) {
  return 8 * std::tanh(score / 8) +
         std::exp2(-(head + sequence + 2)) * static_cast<double>((key * 2 - query) * (query % 3));
}

}  // namespace tw::test
