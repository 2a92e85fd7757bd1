// With `batch_invariant`, a row has the same bits alone as anywhere in a larger batch. Results are f32, and inputs use
// all their bits, so that any other order of a sum shows.
#include <tilewright/kernels.h>

#include "test/kernels/tables.h"

namespace tw::test {
namespace {

using namespace kernels;

constexpr kernels::Config kInvariant{.batch_invariant = true};

template <class T>
Buffer<T> noise(const Device& device, size_t count, unsigned seed = 1) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(normal(random) * std::exp(normal(random)));
  return device.upload(values);
}

/// `run(out, first)` computes the rows from `first` that `out` has room for.
template <class T, class Run>
void check_rows(const Device& device, int64_t rows, int64_t cols, Run run) {
  const auto all = device.allocate<T>(rows * cols);
  run(all.view(rows, cols), 0);
  const std::vector<T> expected = all.download();
  CHECK(std::ranges::any_of(expected, [](T value) { return value != 0; }));
  for (const auto& [first, count] : {std::pair<int64_t, int64_t>{rows - 2, 1}, {1, 3}}) {
    CAPTURE(first, count);
    const auto some = device.allocate<T>(count * cols);
    run(some.view(count, cols), first);
    CHECK(std::memcmp(some.download().data(), &expected[first * cols], some.bytes()) == 0);
  }
}

}  // namespace

TEST_CASE("a row of a matmul does not depend on the batch") {
  constexpr int64_t kRows = 70, kDepth = 2048, kCols = 32;
  on_each_device([&](Device device) {
    const auto a = noise<bf16>(device, kRows * kDepth).view(kRows, kDepth);
    const auto b = noise<bf16>(device, kCols * kDepth, 2).view(kCols, kDepth).transposed();
    check_rows<float>(device, kRows, kCols, [&](Matrix<float> c, int64_t first) {
      matmul(device, c, a.narrow(0, first, c.size(0)), b, Precision::exact, kInvariant);
    });
    check_rows<bf16>(device, kRows, kCols, [&](Matrix<bf16> c, int64_t first) {
      const Indices starts(device, {0, static_cast<int32_t>(c.size(0))});
      grouped_matmul(device, c, a.narrow(0, first, c.size(0)), view(b.data(), 1, kCols, kDepth).transposed(),
                     starts.vector(), kInvariant);
    });
  });
}

TEST_CASE("a row of a quantised matmul does not depend on the batch") {
  constexpr int64_t kRows = 40, kBlocks = 16, kCols = 16;
  std::mt19937 random(1);
  std::vector<BlockQ8_0> blocks(kCols * kBlocks, {f16(0.013F)});
  for (BlockQ8_0& block : blocks)
    for (int8_t& value : block.values) value = static_cast<int8_t>(random());
  on_each_device([&](Device device) {
    const auto w = device.upload(blocks).view(kCols, kBlocks);
    const auto x = noise<bf16>(device, kRows * kBlocks * 32).view(kRows, kBlocks * 32);
    check_rows<bf16>(device, kRows, kCols, [&](Matrix<bf16> y, int64_t first) {
      quantized_matmul(device, y, w, x.narrow(0, first, y.size(0)), kInvariant);
    });
  });
}

TEST_CASE("a row of a norm depends neither on a neighbour that needs f64 nor on where it starts") {
  constexpr int64_t kRows = 9;
  const int64_t cols = GENERATE(48, 1101);
  on_each_device([&](Device device) {
    const auto data = noise<float>(device, kRows * cols);
    data.narrow(0, 1).upload(std::vector{1e30F});
    const auto weight = noise<float>(device, cols, 2).view(cols);
    // A copy starts at another alignment.
    const auto rows = [&](int64_t first, int64_t count) {
      auto moved = device.allocate<float>(count * cols);
      moved.copy_from(data.narrow(first * cols, count * cols), device);
      return moved.view(count, cols);
    };
    check_rows<float>(device, kRows, cols, [&](Matrix<float> out, int64_t first) {
      rms_norm(device, out, rows(first, out.size(0)), weight, 1e-5F,
               {.splits = first == 0 ? 0 : 3, .batch_invariant = true});
    });
    check_rows<float>(device, kRows, cols, [&](Matrix<float> out, int64_t first) {
      layer_norm(device, out, rows(first, out.size(0)), weight, weight, 1e-5F, kInvariant);
    });
  });
}

TEST_CASE("a query gets the same bits in a prompt, in a chunk of it and when decoding") {
  constexpr int64_t kQueries = 70, kKeys = 300, kHeads = 2, kSize = 32, kPages = 19;
  const AttentionOptions options{.causal = true, .window = GENERATE(0, 150)};
  std::vector<int32_t> pages(kPages);
  for (int i = 0; i < kPages; ++i) pages[i] = i * 7 % kPages;
  on_each_device([&](Device device) {
    const auto side = [&](unsigned seed) {
      return noise<bf16>(device, kPages * 16 * kSize, seed).view(kPages, 1, 16, kSize);
    };
    const PagedCache<bf16> cache{side(1), side(2), device.upload(pages).view(1, kPages)};
    const auto all = noise<bf16>(device, kQueries * kHeads * kSize, 3).view(kQueries, kHeads, kSize);
    check_rows<float>(device, kQueries, kHeads * kSize, [&](Matrix<float> rows, int64_t first) {
      const auto count = static_cast<int32_t>(rows.size(0));
      const Indices starts(device, {0, count}),
          lengths(device, {static_cast<int32_t>(kKeys - kQueries + first + count)});
      const auto out = view(rows.data(), count, kHeads, kSize);
      const auto q = all.narrow(0, first, count);
      if (count == 1)
        paged_attention(device, out, q, cache, lengths.vector(), options, kInvariant);
      else
        paged_attention(device, out, q, cache, starts.vector(), lengths.vector(), options, kInvariant);
    });
  });
}

}  // namespace tw::test
