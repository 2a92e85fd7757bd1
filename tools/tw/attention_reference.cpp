#include "tools/tw/attention_reference.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tw::cli::reference {

std::vector<int32_t> starts_of(const std::vector<int64_t>& lengths) {
  std::vector<int32_t> starts(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), starts.begin() + 1);
  return starts;
}

Expected Attention::expected(const Table& q, const Table& k, const Table& v, DType type) const {
  const auto query_starts = starts_of(queries), key_starts = starts_of(keys);
  const double scale = options.scale ? *options.scale : 1 / std::sqrt(head_size);
  const double error = 2e-5 + (type == DType::bf16 ? 0x1p-8 : type == DType::f16 ? 0x1p-11 : 0);
  Expected result{{q.rows, heads * value_size}};
  for (int64_t row = 0; row < q.rows; ++row) {
    const int64_t s = std::ranges::upper_bound(query_starts, row) - query_starts.begin() - 1;
    const int64_t position = row - query_starts[s] + keys[s] - queries[s];
    for (int64_t head = 0; head < heads; ++head) {
      const int64_t key_head = head / (heads / key_heads);
      std::vector<double> scores(keys[s], -INFINITY);
      double peak = -INFINITY, total = 0;
      for (int64_t key = 0; key < keys[s]; ++key) {
        if ((options.causal && key > position) || (options.window > 0 && std::abs(position - key) >= options.window))
          continue;
        const double* query = &q.values[(row * heads + head) * head_size];
        const double* other = &k.values[((key_starts[s] + key) * key_heads + key_head) * head_size];
        scores[key] = scale * std::inner_product(query, query + head_size, other, 0.0);
        if (change) scores[key] = change(scores[key], s, head, position, key);
        peak = std::max(peak, scores[key]);
      }
      if (peak == -INFINITY) continue;
      for (double& score : scores) total += score = std::exp(score - peak);
      double* exact = &result.exact(row, head * value_size);
      double* slack = &result.slack(row, head * value_size);
      for (int64_t key = 0; key < keys[s]; ++key) {
        const double weight = scores[key] / total;
        const double* value = &v.values[((key_starts[s] + key) * key_heads + key_head) * value_size];
        for (int64_t i = 0; i < value_size && weight > 0; ++i) {
          exact[i] += weight * value[i];
          slack[i] += error * (weight * std::abs(value[i]) + 1e-4);
        }
      }
    }
  }
  return result;
}

}  // namespace tw::cli::reference
