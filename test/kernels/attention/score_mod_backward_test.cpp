// The reference is attention in f64, whose score function is differentiated by central differences.
#include <tilewright/kernels/attention_backward_with.h>

#include <cmath>
#include <random>

#include "test/support/devices.h"

namespace tw::test {
namespace {

using kernels::ScorePlace;
using Doubles = std::vector<double>;

constexpr int kHeads = 2, kQueries = 110, kKeys = 140, kSize = 32, kDistances = 12;

/// It is NaN for the padding after the last query.
Tile<float> capped_with_bias(Ptr<const float> slopes, View<const f16, 2> table, Tile<float> score,
                             const ScorePlace& at) {
  auto distance = at.query - at.key;
  auto bias = load(table[at.head].data() + clamp(distance, 0, kDistances - 1));
  return 2 * tanh(score / 2 + bias) * sqrt(cast<float>(kKeys - at.query) / kKeys) -
         load(slopes + at.head) * cast<float>(distance);
}

double reference_score(double slope, double bias, double score, int query, int key) {
  return 2 * std::tanh(score / 2 + bias) * std::sqrt(double(kKeys - query) / kKeys) - slope * (query - key);
}

std::vector<f16> random_halves(int count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<f16> values;
  while (std::ssize(values) < count) values.emplace_back(static_cast<float>(random() % 65) / 32 - 1);
  return values;
}

template <class T>
void expect_close(const char* name, const Buffer<T>& actual, const Doubles& expected) {
  double error = 0, norm = 0;
  for (size_t i = 0; const double value : actual.download()) {
    error += std::pow(value - expected[i], 2);
    norm += std::pow(expected[i++], 2);
  }
  INFO(name);
  CHECK(std::sqrt(error / norm) < 5e-3);
}

TEST_CASE("attention_backward_with differentiates a score_mod and what it binds") {
  const auto q = random_halves(kHeads * kQueries * kSize, 1), d_out = random_halves(kHeads * kQueries * kSize, 2);
  const auto k = random_halves(kKeys * kSize, 3), v = random_halves(kKeys * kSize, 4);
  const auto table = random_halves(kHeads * kDistances, 5);
  const std::vector<float> slopes{0.05F, 0.2F};
  const double scale = 1 / std::sqrt(kSize);
  const auto inner = [](const f16* a, const f16* b) {
    double total = 0;
    for (int i = 0; i < kSize; ++i) total += double{a[i]} * double{b[i]};
    return total;
  };
  Doubles d_q(q.size()), d_k(k.size()), d_v(v.size()), d_table(table.size()), d_slopes(kHeads);
  for (int row = 0; row < kHeads * kQueries; ++row) {
    const int head = row / kQueries, query = row % kQueries + kKeys - kQueries;
    const auto entry = [&](int key) { return head * kDistances + std::min(query - key, kDistances - 1); };
    const auto score = [&](int key, double slope_step, double bias_step, double score_step) {
      return reference_score(slopes[head] + slope_step, double{table[entry(key)]} + bias_step,
                             scale * inner(&q[row * kSize], &k[key * kSize]) + score_step, query, key);
    };
    double total = 0, delta = 0;
    for (int key = 0; key <= query; ++key) {
      total += std::exp(score(key, 0, 0, 0));
      delta += std::exp(score(key, 0, 0, 0)) * inner(&d_out[row * kSize], &v[key * kSize]);
    }
    for (int key = 0; key <= query; ++key) {
      const double weight = std::exp(score(key, 0, 0, 0)) / total, step = 1e-6;
      const double factor = weight * (inner(&d_out[row * kSize], &v[key * kSize]) - delta / total) / (2 * step);
      d_slopes[head] += factor * (score(key, step, 0, 0) - score(key, -step, 0, 0));
      d_table[entry(key)] += factor * (score(key, 0, step, 0) - score(key, 0, -step, 0));
      const double d_score = scale * factor * (score(key, 0, 0, step) - score(key, 0, 0, -step));
      for (int i = 0; i < kSize; ++i) {
        d_q[row * kSize + i] += d_score * double{k[key * kSize + i]};
        d_k[key * kSize + i] += d_score * double{q[row * kSize + i]};
        d_v[key * kSize + i] += weight * double{d_out[row * kSize + i]};
      }
    }
  }

  const bool is_varlen = GENERATE(false, true);
  on_each_device([&](const Device& device) {
    const auto by_query = [](const Buffer<f16>& x) { return x.view(1, kHeads, kQueries, kSize); };
    const auto by_key = [](const Buffer<f16>& x) { return x.view(1, 1, kKeys, kSize); };
    const auto own_q = device.allocate<f16>(q.size()), own_k = device.allocate<f16>(k.size()),
               own_v = device.allocate<f16>(v.size());
    const auto own_table = device.upload(std::vector<float>(table.size())),
               own_slopes = device.upload(std::vector<float>(kHeads));
    const auto score_mod =
        tw::bind(capped_with_bias, accumulate_grad(device.upload(slopes).view(kHeads), own_slopes.view(kHeads)),
                 accumulate_grad(device.upload(table).view(kHeads, kDistances), own_table.view(kHeads, kDistances)));
    const auto queries = by_query(device.upload(q)), d_outs = by_query(device.upload(d_out));
    const auto keys = by_key(device.upload(k)), values = by_key(device.upload(v));
    const auto out = by_query(device.allocate<f16>(q.size()));
    const auto lse = device.allocate<float>(kHeads * kQueries).view(1, kHeads, kQueries);
    if (is_varlen) {
      const auto packed = [](const TensorRef<f16, 4>& x) { return x[0].transposed(0, 1); };
      const kernels::PackedBatch batch{device.upload(std::vector{0, kQueries}).view(2),
                                       device.upload(std::vector{0, kKeys}).view(2)};
      kernels::attention_with(device, packed(out), lse[0], packed(queries), packed(keys), packed(values), batch,
                              score_mod, {.causal = true});
      kernels::attention_backward_with(device, packed(by_query(own_q)), packed(by_key(own_k)), packed(by_key(own_v)),
                                       packed(d_outs), packed(out), lse[0], packed(queries), packed(keys),
                                       packed(values), batch, score_mod, {.causal = true});
    } else {
      kernels::attention_with(device, out, lse, queries, keys, values, score_mod, {.causal = true});
      kernels::attention_backward_with(device, by_query(own_q), by_key(own_k), by_key(own_v), d_outs, out, lse, queries,
                                       keys, values, score_mod, {.causal = true});
    }
    expect_close("d_q", own_q, d_q);
    expect_close("d_k", own_k, d_k);
    expect_close("d_v", own_v, d_v);
    expect_close("d_table", own_table, d_table);
    expect_close("d_slopes", own_slopes, d_slopes);
  });
}

}  // namespace
}  // namespace tw::test
