#include "tools/tw/attention_reference.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace tw::cli::reference {
namespace {

double scale_of(const Attention& problem) {
  return problem.options.scale ? *problem.options.scale : 1 / std::sqrt(problem.head_size);
}

bool is_hidden(const kernels::AttentionOptions& options, int64_t position, int64_t key) {
  return (options.causal && key > position) || (options.window > 0 && std::abs(position - key) >= options.window);
}

int64_t sequence_of(const std::vector<int32_t>& starts, int64_t row) {
  return std::ranges::upper_bound(starts, row) - starts.begin() - 1;
}

const double* head_of(const Table& table, int64_t row, int64_t head, int64_t size) {
  return &table.values[row * table.cols + head * size];
}

struct DotProduct {
  DotProduct(const double* a, const double* b, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      value += a[i] * b[i];
      error += std::abs(a[i] * b[i]);
    }
    error *= sum_error(count);
  }

  double value = 0, error = 0;
};

}  // namespace

std::vector<int32_t> starts_of(const std::vector<int64_t>& lengths) {
  std::vector<int32_t> starts(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), starts.begin() + 1);
  return starts;
}

Expected Attention::expected(const Table& q, const Table& k, const Table& v, DType type) const {
  const auto query_starts = starts_of(queries), key_starts = starts_of(keys);
  const double scale = scale_of(*this);
  const double error = 2e-5 + (type == DType::bf16 ? 0x1p-8 : type == DType::f16 ? 0x1p-11 : 0);
  Expected result{{q.rows, heads * value_size}};
  for (int64_t row = 0; row < q.rows; ++row) {
    const int64_t s = sequence_of(query_starts, row);
    const int64_t position = row - query_starts[s] + keys[s] - queries[s];
    for (int64_t head = 0; head < heads; ++head) {
      const int64_t key_head = head / (heads / key_heads);
      std::vector<double> scores(keys[s], -INFINITY);
      double peak = -INFINITY, total = 0;
      for (int64_t key = 0; key < keys[s]; ++key) {
        if (is_hidden(options, position, key)) continue;
        const double* query = &q.values[(row * heads + head) * head_size];
        const double* other = &k.values[((key_starts[s] + key) * key_heads + key_head) * head_size];
        scores[key] = scale * std::inner_product(query, query + head_size, other, 0.0);
        if (options.softcap != 0) scores[key] = options.softcap * std::tanh(scores[key] / options.softcap);
        if (change) scores[key] = change(scores[key], s, head, position, key);
        peak = std::max(peak, scores[key]);
      }
      if (peak == -INFINITY) continue;
      if (!sinks.empty()) total = std::exp(sinks[head] - peak);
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

Expected Attention::log_sum_exp(const Table& q, const Table& k) const {
  const auto query_starts = starts_of(queries), key_starts = starts_of(keys);
  const double scale = scale_of(*this);
  Expected result{{q.rows, heads}};
  for (int64_t row = 0; row < q.rows; ++row) {
    const int64_t s = sequence_of(query_starts, row);
    for (int64_t head = 0; head < heads; ++head) {
      double peak = -INFINITY, total = 0, error = 0;
      for (int64_t key = 0; key < keys[s]; ++key) {
        if (is_hidden(options, row - query_starts[s] + keys[s] - queries[s], key)) continue;
        const DotProduct product(head_of(q, row, head, head_size),
                                 head_of(k, key_starts[s] + key, head / (heads / key_heads), head_size), head_size);
        const double score = scale * product.value, before = std::exchange(peak, std::max(peak, score));
        total = total * std::exp(before - peak) + std::exp(score - peak);
        error = std::max(error, std::abs(scale) * product.error);
      }
      result.exact(row, head) = peak + std::log(total);
      result.slack(row, head) = error + 2 * sum_error(keys[s]);
    }
  }
  return result;
}

Expected Attention::gradient(Gradient which, const BackwardInputs& in, const std::vector<int64_t>& rows,
                             DType type) const {
  const auto query_starts = starts_of(queries), key_starts = starts_of(keys);
  const double scale = scale_of(*this), rounding = 2e-5 + (type == DType::bf16 ? 0x1p-8 : 0x1p-11);
  const double underflow = type == DType::f16 ? 0x1p-25 : 0x1p-126;
  const bool is_of_q = which == Gradient::of_q, is_of_v = which == Gradient::of_v;
  const int64_t size = is_of_v ? value_size : head_size;
  Expected result{{std::ssize(rows), (is_of_q ? heads : key_heads) * size}};
  for (int64_t at = 0; at < std::ssize(rows); ++at) {
    const int64_t s = sequence_of(is_of_q ? query_starts : key_starts, rows[at]);
    for (int64_t other = 0; other < (is_of_q ? keys[s] : queries[s]); ++other) {
      const int64_t query = is_of_q ? rows[at] : query_starts[s] + other,
                    key = is_of_q ? key_starts[s] + other : rows[at];
      if (is_hidden(options, query - query_starts[s] + keys[s] - queries[s], key - key_starts[s])) continue;
      for (int64_t head = 0; head < heads; ++head) {
        const int64_t key_head = head / (heads / key_heads);
        const double *q = head_of(in.q, query, head, head_size), *k = head_of(in.k, key, key_head, head_size);
        const double* d_out = head_of(in.d_out, query, head, value_size);
        const DotProduct score(q, k, head_size), d_weight(d_out, head_of(in.v, key, key_head, value_size), value_size),
            delta(d_out, head_of(in.out, query, head, value_size), value_size);
        const double weight = std::exp(scale * score.value - in.lse(query, head));
        const double share =
            rounding + std::expm1(std::abs(scale) * score.error + 4 * kF32Error * std::abs(in.lse(query, head)));
        const double d_score = weight * (d_weight.value - delta.value);
        const double factor = is_of_v ? weight : scale * d_score;
        const double error =
            std::abs(factor) * share +
            (is_of_v ? underflow : std::abs(scale) * (weight * (d_weight.error + delta.error) + underflow));
        const double* term = is_of_v ? d_out : is_of_q ? k : q;
        for (int64_t i = 0, first = (is_of_q ? head : key_head) * size; i < size; ++i) {
          result.exact(at, first + i) += factor * term[i];
          result.slack(at, first + i) += error * std::abs(term[i]);
        }
      }
    }
  }
  return result;
}

}  // namespace tw::cli::reference
