// `map`, moving rows, rotating heads and masks. The registry's tests have the plain case of each.
#include <tilewright/kernels/attention.h>
#include <tilewright/kernels/ggml_formats.h>
#include <tilewright/kernels/map.h>
#include <tilewright/kernels/model.h>
#include <tilewright/kernels/reduce.h>
#include <tilewright/kernels/rows.h>
#include <tilewright/kernels/weights.h>
#include <tilewright/warm_up.h>

#include "test/kernels/tables.h"
#include "test/support/unbacked.h"

namespace tw::test {
namespace {

using Catch::Contains;

template <class T>
TensorRef<T, 4> as_batch(const kernels::Matrix<T>& rows, int64_t outer = 1, int64_t inner = 1) {
  const int64_t each = rows.size(0) / outer / inner;
  return {rows.data(),
          {outer, inner, each, rows.size(1)},
          {inner * each * rows.stride(0), each * rows.stride(0), rows.stride(0), rows.stride(1)}};
}

Tile<float> weighted_sum(const Scalar<float>& weight, const Tile<float>& x, const Tile<float>& y,
                         const Tile<float>& z) {
  return x + weight * y + z;
}

}  // namespace

TEST_CASE("map broadcasts inputs of any type, and works in place") {
  const Layout layout = GENERATE(Layout::dense, Layout::padded, Layout::backward);
  const Table x = random_table(2 * 3 * 5, 37), row = random_table(1, 37, 2), each_inner = random_table(3, 1, 3);
  on_each_device([&](const Device& device) {
    const Operand<float> out(device, x, layout);
    const Operand<f16> y(device, row);
    const Operand<bf16> z(device, each_inner);
    const auto all = as_batch(out.matrix(), 2, 3);
    kernels::map(device, all, bind(weighted_sum, 2.0F), all, y.vector(), view(z.matrix().data(), 3, 1, 1));
    out.expect(tabulate(x.rows, x.cols, [&](int64_t i, int64_t j) {
      return std::pair{x(i, j) + 2 * row(0, j) + each_inner(i / 5 % 3, 0), 0.0};
    }));
    const auto same = [](const Tile<float>& each) { return each; };
    CHECK_THROWS_WITH(kernels::map(device, all, same, view<float>(nullptr, 2, 37)), Contains("`in` has sizes"));
    CHECK_THROWS_WITH(kernels::map(device, all, same, all.narrow(2, 0, 1)), Contains("overlap"));
  });
}

TEST_CASE("rows with a negative index are zeros or are dropped, and one beyond the rows is reported") {
  const Table x = random_table(2 * 3, 9);
  on_each_device([&](const Device& device) {
    const Operand<float> in(device, x, Layout::padded);
    const Operand<f16> gathered(device, 2 * 3, 9), scattered(device, x);
    const auto indices = device.upload(std::vector<int64_t>{2, -1, 0});
    const auto beyond = device.upload(std::vector{0, 3, 1});
    kernels::gather_rows(device, as_batch(gathered.matrix(), 1, 2), as_batch(in.matrix(), 1, 2), indices.view(1, 1, 3));
    kernels::scatter_rows(device, as_batch(scattered.matrix(), 2), as_batch(in.matrix(), 2), indices.view(1, 1, 3));
    const auto swapped = [&](int64_t i, int64_t j) { return x(i / 3 * 3 + 2 - i % 3, j); };
    gathered.expect(
        tabulate(6, 9, [&](int64_t i, int64_t j) { return std::pair{i % 3 == 1 ? 0 : swapped(i, j), 0.0}; }));
    scattered.expect(tabulate(6, 9, [&](int64_t i, int64_t j) { return std::pair{swapped(i, j), 0.0}; }));
    for (const auto move : {kernels::gather_rows, kernels::scatter_rows})
      CHECK_THROWS_WITH(
          (move(device, as_batch(gathered.matrix(), 2), as_batch(in.matrix(), 2), beyond.view(1, 1, 3), {}),
           device.synchronize()),
          Contains("index 3 is outside 3 rows"));
  });
}

TEST_CASE("rotate_heads normalises huge heads, turns a part of each, and writes to a cache") {
  constexpr int64_t kSize = 20, kHalf = 6;
  const auto pairs = GENERATE(kernels::RopePairs::halves, kernels::RopePairs::adjacent);
  const Table x = random_table(3, 2 * kSize), gains = random_table(1, kSize, 2), angles = random_table(3, 2 * kHalf, 3);
  const auto normed = [&](int64_t token, int64_t col) {
    double squares = 0;
    for (int64_t i = 0; i < kSize; ++i) squares += std::pow(x(token, col / kSize * kSize + i), 2);
    return x(token, col) * gains(0, col % kSize) / std::sqrt(squares / kSize);
  };
  on_each_device([&](const Device& device) {
    const Operand<float> in(device, scaled(x, 0x1p100)), table(device, angles), norm(device, gains);
    const Operand<f16> cache(device, Table{4, 2 * kSize});
    const auto rows = device.upload(std::vector<int64_t>{3, -1, 1});
    kernels::rotate_heads(device, view(cache.matrix().data(), 4, 2, kSize), view(in.matrix().data(), 3, 2, kSize),
                          table.matrix(), {.pairs = pairs, .norm = norm.vector(), .rows = rows.view(3)});
    cache.expect(tabulate(4, 2 * kSize, [&](int64_t row, int64_t col) {
      const int64_t token = 3 - row, i = col % kSize, apart = pairs == kernels::RopePairs::halves ? kHalf : 1;
      if (row % 2 == 0) return std::pair{0.0, 0.0};
      if (i >= 2 * kHalf) return std::pair{normed(token, col), 1e-5};
      const int64_t pair = apart == 1 ? i / 2 : i % kHalf;
      const double other = i / apart % 2 == 0 ? -normed(token, col + apart) : normed(token, col - apart);
      return std::pair{normed(token, col) * angles(token, pair) + other * angles(token, kHalf + pair), 5e-5};
    }));
  });
}

TEST_CASE("masked_softmax counts sinks, streams long rows, and gives zeros for a hidden row") {
  const int64_t cols = GENERATE(5, 4100);
  const Table x = random_table(2 * 2, cols), sinks = random_table(1, 2, 2);
  Table mask{2, cols};
  for (int64_t j = 0; j < cols; ++j) mask(0, j) = j % 3 == 0 ? -INFINITY : 0, mask(1, j) = -INFINITY;
  on_each_device([&](const Device& device) {
    const Operand<float> scores(device, x), own_sinks(device, sinks);
    const Operand<f16> own_mask(device, mask);
    const auto all = as_batch(scores.matrix(), 1, 2);
    kernels::masked_softmax(device, all, all, {0.5F, as_batch(own_mask.matrix()), own_sinks.vector()});
    std::array<double, 4> totals{};
    const auto weight = [&](int64_t i, int64_t j) { return std::exp(x(i, j) / 2 + mask(i % 2, j)); };
    for (int64_t i = 0; i < 4; ++i)
      for (int64_t j = 0; j < cols; ++j) totals[i] += weight(i, j);
    scores.expect(tabulate(4, cols, [&](int64_t i, int64_t j) {
      const double exact = weight(i, j) / (totals[i] + std::exp(sinks(0, i / 2)));
      return std::pair{exact, 1e-5 * exact};
    }));
  });
}

TEST_CASE("a mask's summary spares attention the keys that the mask hides") {
  constexpr int64_t kQueries = 70, kKeys = 900, kHidden = 256, kSize = 64;
  const auto [heads, splits] = GENERATE(table<int64_t, int>({{1, 1}, {3, 1}, {4, 2}}));
  // Each query has a window of zeros, with a bias before it. Some have a hole, and one sees nothing.
  Table mask{kQueries, kKeys};
  for (int64_t i = 0; i < kQueries; ++i)
    for (int64_t j = 0; j < kKeys; ++j) {
      const bool is_hidden = j < kHidden || j > 700 + i || i == 69 || (i == 40 && j == 500);
      mask(i, j) = is_hidden ? -INFINITY : j < 300 + i ? -1.5 : 0;
    }
  const Table queries = random_table(heads * kQueries, kSize), keys = scaled(random_table(kKeys, kSize, 2), 0.25);
  Table values = random_table(kKeys, kSize, 3);
  std::fill_n(values.values.begin(), kHidden * kSize, NAN);
  cli::Expected expected{{queries.rows, kSize}};
  for (int64_t i = 0; i < queries.rows; ++i) {
    double total = 0;
    for (int64_t j = kHidden; j < kKeys; ++j) {
      double score = 0;
      for (int64_t d = 0; d < kSize; ++d) score += queries(i, d) * keys(j, d);
      const double weight = std::exp(score / 8 + mask(i % kQueries, j));
      for (int64_t d = 0; d < kSize; ++d) expected.exact(i, d) += weight * values(j, d);
      total += weight;
    }
    // The weights are rounded to f16, and values reach 4.
    for (int64_t d = 0; total > 0 && d < kSize; ++d) expected.exact(i, d) /= total, expected.slack(i, d) = 4 * 0x1p-11;
  }
  on_each_device([&, heads = heads, splits = splits](const Device& device) {
    const Operand<f16> q(device, queries), k(device, keys), v(device, values), own_mask(device, mask);
    const Operand<float> out(device, queries.rows, kSize);
    const auto summary = device.allocate<int32_t>(3 * 4);
    kernels::summarize_mask(device, summary.view(1, 3, 4), as_batch(own_mask.matrix()));
    CHECK(summary.download() == std::vector{256, 732, 331, 701, 256, 764, 363, 500, 256, 769, 900, 900});
    kernels::attention(device, as_batch(out.matrix(), 1, heads), as_batch(q.matrix(), 1, heads), as_batch(k.matrix()),
                       as_batch(v.matrix()),
                       {.mask = as_batch(own_mask.matrix()), .mask_summary = summary.view(1, 3, 4)},
                       {.splits = splits});
    out.expect(expected);
  });
}

TEST_CASE("the number of queries under a mask, or of rows to gather from, causes no compile") {
  const Device device = Device::open("sim");
  const auto compiled = warm_up([&] {
    for (const int64_t count : {65, 68, 72, 80}) {
      const auto keys = unbacked<f16>(1, 1, 256, 64), mask = unbacked<f16>(1, 1, count, 256);
      kernels::attention(device, unbacked<float>(1, 4, count, 64), unbacked<float>(1, 4, count, 64), keys, keys,
                         {.mask = mask}, {.splits = 2});
      kernels::gather_rows(device, unbacked<float>(1, 1, 2, 256), mask, unbacked<int32_t>(1, 1, 2));
    }
  });
  // The third merges the splits.
  CHECK(compiled.size() == 3);
}

TEST_CASE("quantize keeps each element within a step of its format, in the rows that it is given") {
  const auto [type, steps] = GENERATE(table<int, double>({{2, 8}, {3, 15}, {6, 16}, {7, 31}, {8, 254}, {20, 8}}));
  const kernels::BlockFormat format = kernels::ggml_format(type).value_or(kernels::BlockFormat());
  constexpr int64_t kCols = 17 * 32;
  const Table x = random_table(2, kCols);
  on_each_device([&, steps = steps](const Device& device) {
    const Operand<float> in(device, x), out(device, 3, kCols);
    const auto blocks = device.allocate<uint8_t>(3 * 17 * format.bytes);
    const auto rows = device.upload(std::vector{2, 0});
    kernels::quantize(device, blocks.view(3, 17 * format.bytes), format, in.matrix(), rows.view(2));
    kernels::dequantize(device, out.matrix(), {format, blocks.data(), 3, kCols});
    // Elements reach 4, and scales are rounded to f16.
    out.expect(tabulate(3, kCols, [&](int64_t i, int64_t j) {
      return i == 1 ? std::pair{0.0, 0.0} : std::pair{x(1 - i / 2, j), 4 / steps + 0x1p-8};
    }));
  });
  CHECK_FALSE(kernels::can_quantize(kernels::format_of<kernels::BlockQ4_K>()));
}

}  // namespace tw::test
