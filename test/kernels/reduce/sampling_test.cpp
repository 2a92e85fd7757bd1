#include <tilewright/kernels/sampling.h>

#include <numeric>

#include "test/kernels/tables.h"

namespace tw::test {
namespace {

using Catch::Contains;
using kernels::Config;
using kernels::Sampling;

/// Each token's probability, by sorting the first row.
std::vector<double> probabilities(const Table& logits, const Sampling& sampling) {
  std::vector<int> order;
  for (int token = 0; token < logits.cols; ++token)
    if (logits(0, token) > -INFINITY) order.push_back(token);
  std::ranges::stable_sort(order, [&](int a, int b) { return logits(0, a) > logits(0, b); });
  if (sampling.top_k > 0 && sampling.top_k < std::ssize(order)) order.resize(sampling.top_k);
  const auto weight = [&](int64_t place) {
    return std::exp((logits(0, order[place]) - logits(0, order[0])) / sampling.temperature);
  };
  const double total = sum_over(std::ssize(order), weight);
  std::vector<double> shares(logits.cols);
  double kept = 0;
  for (int64_t place = 0; place < std::ssize(order) && kept < sampling.top_p * total && weight(place) >= sampling.min_p;
       ++place)
    kept += shares[order[place]] = weight(place);
  for (double& share : shares) share /= kept;
  return shares;
}

/// Draws `count` times from the first row.
template <class T>
std::vector<int32_t> draw(const Device& device, const Table& logits, int count, const Sampling& sampling,
                          Layout layout = Layout::dense, const Config& config = {}, int32_t step = 0) {
  const Operand<T> in(device, logits, layout);
  const Indices tokens(device, std::vector<int32_t>(count, -1)), steps(device, std::vector(count, step));
  const kernels::Matrix<const T> repeated(in.matrix().data(), {count, logits.cols}, {0, in.matrix().stride(1)});
  kernels::sample(device, tokens.vector(), repeated, steps.vector(), sampling, config);
  return tokens.download();
}

/// Every token that may be drawn is drawn about as often as it should be, and no other ever is.
template <class T>
void check_frequencies(const Table& logits, const Sampling& sampling, Layout layout = Layout::dense) {
  CAPTURE(sampling.temperature, sampling.top_k, sampling.top_p, layout);
  const std::vector<double> shares = probabilities(logits, sampling);
  on_each_device([&](Device device) {
    const int count = device.info().is_gpu ? 200000 : 400;
    const std::vector<int32_t> tokens = draw<T>(device, logits, count, sampling, layout, {.tile_cols = 4, .warps = 1});
    int64_t seen = 0;
    for (int token = 0; token < logits.cols; ++token) {
      CAPTURE(token);
      const double mean = count * shares[token];
      const int64_t drawn = std::ranges::count(tokens, token);
      CHECK(std::abs(drawn - mean) <= 4.5 * std::sqrt(mean * (1 - shares[token])));
      seen += drawn;
    }
    CHECK(seen == count);
  });
}

template <class T>
void check_greedy(const Table& logits, const std::vector<int32_t>& expected, Layout layout, const Config& config = {}) {
  on_each_device([&](Device device) {
    const Operand<T> in(device, logits, layout);
    const Indices tokens(device, std::vector<int32_t>(logits.rows, -1));
    kernels::sample_greedy(device, tokens.vector(), in.matrix(), config);
    CHECK(tokens.download() == expected);
  });
}

template <class T>
void check_vocabulary(int vocabulary, const Sampling& sampling) {
  CAPTURE(vocabulary, sampling.top_k, sampling.top_p);
  Table logits = random_table(1, vocabulary);
  for (const int token : {3, 20000, vocabulary - 1}) logits(0, token) = 4.5;
  const std::vector<double> shares = probabilities(logits, sampling);
  on_each_device([&](Device device) {
    for (const int32_t token : draw<T>(device, logits, device.info().is_gpu ? 16 : 1, sampling))
      CHECK(shares.at(token) > 0);
  });
}

}  // namespace

TEST_CASE("greedy sampling takes the first of the greatest logits, and never NaN") {
  constexpr double kNone = -INFINITY;
  const Table logits{
      4, 5, {1, 3, -2, 0, 3, NAN, -7, NAN, -9, -6, kNone, kNone, kNone, kNone, kNone, 0, 1, 2, INFINITY, INFINITY}};
  check_greedy<f16>(logits, {1, 4, 0, 3}, Layout::padded);
  check_greedy<float>(logits, {1, 4, 0, 3}, Layout::backward, {.tile_cols = 2});
  check_greedy<float>({0, 5}, {}, Layout::dense);

  Table wide = random_table(2, 50257);
  wide(0, 50256) = wide(1, 40000) = wide(1, 9001) = 5;
  check_greedy<bf16>(wide, {50256, 9001}, Layout::dense);

  // With tiles of 32 a cluster shares each row, and its last programs have no token.
  Table shared = random_table(3, 289);
  shared(0, 288) = shared(1, 200) = shared(1, 70) = shared(1, 71) = 5;
  for (int token = 0; token < shared.cols; ++token) shared(2, token) = token % 2 == 0 ? NAN : kNone;
  check_greedy<bf16>(shared, {288, 70, 0}, Layout::padded, {.tile_cols = 32});
}

TEST_CASE("sampling follows the distribution that its settings leave", "[large]") {
  // With a tie for third place.
  const Table logits{1, 11, {-0.5, -1, 0.5, NAN, -2, -0.5, -INFINITY, 0, -1.5, -0.5, -0.75}};
  check_frequencies<float>(logits, {.temperature = 2, .seed = 1});
  check_frequencies<bf16>(logits, {.top_k = 4, .seed = 2}, Layout::padded);
  check_frequencies<float>(logits, {.top_k = 6, .seed = 3}, Layout::backward);
  check_frequencies<f16>(logits, {.temperature = 0.8F, .top_p = 0.6F, .seed = 4});
  // Tied tokens beyond the top 3 would raise the total enough to let the third in.
  check_frequencies<f16>(logits, {.top_k = 3, .top_p = 0.75F, .seed = 5});
  check_frequencies<f16>(logits, {.temperature = 5, .top_k = 10, .top_p = 0.7F, .seed = 6});
  check_frequencies<float>(logits, {.temperature = 2, .seed = 7, .min_p = 0.5F});
  // The top p is of all that the top k left, not of what min-p leaves.
  check_frequencies<bf16>(logits, {.top_k = 8, .top_p = 0.6F, .seed = 8, .min_p = 0.3F});
  // Logits that differ only in their last bits.
  check_frequencies<float>({1, 5, {-1 - 0x1p-22, -1, -1 - 0x1p-21, -1 - 0x1p-23, -1 - 0x1p-12}},
                           {.top_k = 3, .top_p = 0.6F});
}

TEST_CASE("sampling takes real vocabularies") {
  check_vocabulary<bf16>(128256, {.temperature = 0.7F, .top_k = 40, .top_p = 0.9F});
  check_vocabulary<float>(50257, {.temperature = 0.1F, .top_p = 0.5F});
}

TEST_CASE("a draw depends on the seed, the row and the step alone") {
  const Table logits = random_table(1, 30);
  on_each_device([&](Device device) {
    const auto tokens = [&](uint64_t seed, int32_t step) {
      return draw<float>(device, logits, 16, {.temperature = 4, .seed = seed}, Layout::dense, {}, step);
    };
    CHECK(tokens(1, 0) == tokens(1, 0));
    CHECK(tokens(1, 0) != tokens(1, 1));
    CHECK(tokens(1, 0) != tokens(1 + (uint64_t{1} << 40), 0));
  });
}

TEST_CASE("sampling at its extremes is greedy") {
  on_each_device([&](Device device) {
    for (const Sampling& sampling : {Sampling{.temperature = 0},
                                     {.temperature = 1e-42F},
                                     {.top_k = 1},
                                     {.top_p = 0},
                                     {.top_p = 1e-30F},
                                     {.min_p = 1}})
      CHECK(draw<float>(device, {1, 3, {1, 1.01, 1}}, 4, sampling) == std::vector(4, 1));
    CHECK(draw<float>(device, {1, 3, {1, INFINITY, INFINITY}}, 4, {}) == std::vector(4, 1));
    CHECK(draw<float>(device, {1, 2, {-INFINITY, NAN}}, 4, {}) == std::vector(4, 0));
  });
}

TEST_CASE("sampling refuses wrong settings") {
  const Device device = devices().front();
  const Table logits = random_table(1, 3);
  CHECK_THROWS_WITH(draw<float>(device, logits, 1, {.temperature = -1}), Contains("`temperature` is -1"));
  CHECK_THROWS_WITH(draw<float>(device, logits, 1, {.top_k = -1}), Contains("`top_k` is -1"));
  CHECK_THROWS_WITH(draw<float>(device, logits, 1, {.top_p = NAN}), Contains("`top_p` is nan"));
  CHECK_THROWS_WITH(draw<float>(device, {1, 0}, 1, {}), Contains("`logits.size(1)` is 0"));
}

}  // namespace tw::test
