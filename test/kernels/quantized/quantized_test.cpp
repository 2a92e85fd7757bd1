#include <tilewright/access_report.h>
#include <tilewright/kernels/quantized.h>
#include <tilewright/warm_up.h>

#include <set>

#include "test/kernels/operand.h"

namespace tw::test {
namespace {

using kernels::BlockQ4_0;
using kernels::BlockQ4_K;
using kernels::BlockQ8_0;

/// A weight is `product - offset`.
struct Weight {
  double product, offset = 0;
};

Weight weight_of(const BlockQ4_0& block, int j) {
  return {double{block.scale} * ((j < 16 ? block.nibbles[j] % 16 : block.nibbles[j - 16] / 16) - 8)};
}

Weight weight_of(const BlockQ8_0& block, int j) { return {double{block.scale} * block.values[j]}; }

Weight weight_of(const BlockQ4_K& block, int j) {
  const int group = j / 32, byte = block.nibbles[j / 64 * 32 + j % 32];
  const uint8_t* packed = block.factors_and_offsets;
  const int factor = group < 4 ? packed[group] % 64 : packed[group + 4] % 16 + packed[group - 4] / 64 * 16;
  const int offset = group < 4 ? packed[group + 4] % 64 : packed[group + 4] / 16 + packed[group] / 64 * 16;
  return {double{block.scale} * factor * (group % 2 == 0 ? byte % 16 : byte / 16), double{block.offset_scale} * offset};
}

template <class Block>
std::vector<Block> random_blocks(int64_t count) {
  std::mt19937 random(1);
  const auto scale = [&] { return f16((static_cast<int>(random() % 2001) - 1000) * 1e-5); };
  std::vector<Block> blocks(count);
  for (Block& block : blocks) {
    std::generate_n(reinterpret_cast<uint8_t*>(&block), sizeof block, std::ref(random));
    block.scale = scale();
    if constexpr (std::is_same_v<Block, BlockQ4_K>) block.offset_scale = scale();
  }
  return blocks;
}

/// In blocks. The matrix ends where its buffer does, so that reading past it is caught.
struct Placement {
  int64_t first = 0, gap = 0, step = 1;
};

/// Up to this many rows of `x` are matvecs, which do not round the weights.
constexpr int kMostMatvecRows = 2;

template <class T, class Block>
void check(int64_t m, int64_t n, int64_t blocks, Layout layout = Layout::dense, Placement place = {},
           double x_scale = 1, const kernels::Config& config = {}) {
  CAPTURE(m, n, blocks, sizeof(Block), layout, place.first, place.gap, place.step);
  const int64_t stride = blocks * place.step + place.gap;
  const auto stored = random_blocks<Block>(place.first + n * stride - place.gap);
  Table x = random_table(m, blocks * Block::kWeights);
  for (double& value : x.values) value *= x_scale;
  cli::Expected expected{{m, n}};
  for (int64_t row = 0; row < n; ++row)
    for (int64_t k = 0; k < x.cols; ++k) {
      const auto [product, offset] = weight_of(stored[place.first + row * stride + k / Block::kWeights * place.step],
                                               static_cast<int>(k % Block::kWeights));
      const double weight = product - offset;
      const double used =
          m > kMostMatvecRows || config.tma ? static_cast<double>(T(static_cast<float>(weight))) : weight;
      for (int64_t i = 0; i < m; ++i) {
        expected.exact(i, row) += used * x(i, k);
        expected.slack(i, row) += 2e-6 * (std::abs(product) + std::abs(offset)) * std::abs(x(i, k));
      }
    }
  on_each_device([&](Device device) {
    const auto buffer = device.upload(stored);
    const kernels::Matrix<const Block> w(buffer.data() + place.first, {n, blocks}, {stride, place.step});
    const Operand<T> in(device, x, layout), out(device, m, n, layout);
    if (m == 1)
      kernels::quantized_matvec(device, out.vector(), w, in.vector());
    else
      kernels::quantized_matmul(device, out.matrix(), w, in.matrix(), config);
    out.expect(expected);
  });
}

/// Makes the first two weights of a block 0.
void clear_two(BlockQ8_0& block) { block.values[0] = block.values[1] = 0; }
void clear_two(BlockQ4_0& block) { block.nibbles[0] = block.nibbles[1] = 0x38; }
void clear_two(BlockQ4_K& block) {
  block.offset_scale = block.scale;
  block.factors_and_offsets[0] = 7;
  block.factors_and_offsets[4] = 35;
  block.nibbles[0] = block.nibbles[1] = 0x35;
}

template <class T, class Block>
void check_outliers(int64_t blocks) {
  constexpr int kRows = 11;
  auto stored = random_blocks<Block>(kRows * blocks);
  for (const int row : {2, 10}) clear_two(stored[row * blocks]);
  for (const auto& [first, second] : {std::pair{0x1p10, 1.0}, {0x1p26, 1.0}, {0x1p40, -0x1p40}}) {
    CAPTURE(sizeof(Block), first, second);
    Table x = scaled(random_table(1, blocks * Block::kWeights), 1 + (sizeof(T) == 4 ? 0x1p-15 : 0));
    x(0, 0) = first;
    x(0, 1) = second;
    cli::Expected expected{{1, kRows}};
    for (int64_t row = 0; row < kRows; ++row)
      for (int64_t k = 0; k < x.cols; ++k) {
        const auto [product, offset] =
            weight_of(stored[row * blocks + k / Block::kWeights], static_cast<int>(k % Block::kWeights));
        expected.exact(0, row) += (product - offset) * x(0, k);
        expected.slack(0, row) += 4e-6 * std::abs((product - offset) * x(0, k));
      }
    on_each_device([&](Device device) {
      const auto w = device.upload(stored);
      const Operand<T> in(device, x), out(device, 1, kRows);
      kernels::quantized_matvec(device, out.vector(), w.view(kRows, blocks), in.vector());
      out.expect(expected);
    });
  }
}

}  // namespace

TEST_CASE("quantized_matvec reads every format") {
  check<bf16, BlockQ4_0>(1, 19, 128);
  check<float, BlockQ4_0>(1, 9, 70);
  check<f16, BlockQ8_0>(1, 9, 46);
  check<float, BlockQ4_K>(1, 9, 11);
  check<f16, BlockQ4_0>(1, 3, 0);
}

TEST_CASE("quantized matmuls take activations of any size") {
  for (const double x_scale : {0x1p-115, 0x1p-70, 0x1p-48, 0x1.8p49, 0x1p60, 0x1p110}) {
    check<float, BlockQ4_0>(1, 3, 4, Layout::dense, {}, x_scale);
    check<float, BlockQ4_K>(1, 3, 1, Layout::dense, {}, x_scale);
    check<bf16, BlockQ8_0>(1, 3, 4, Layout::dense, {}, x_scale);
  }
  for (const double x_scale : {0x1p-100, 0x1p100}) check<bf16, BlockQ4_0>(3, 3, 4, Layout::dense, {}, x_scale);
}

TEST_CASE("outliers that meet weights of 0 do not disturb quantized_matvec") {
  check_outliers<float, BlockQ8_0>(128);
  check_outliers<float, BlockQ4_0>(3);
  check_outliers<bf16, BlockQ4_0>(128);
  check_outliers<float, BlockQ4_K>(2);
}

TEST_CASE("quantized matmuls take blocks at any place and stride") {
  check<float, BlockQ4_0>(1, 5, 3, Layout::backward);
  check<bf16, BlockQ8_0>(1, 5, 4, Layout::padded, {.first = 1});
  check<bf16, BlockQ4_0>(3, 5, 4, Layout::padded, {.gap = 1});
  check<f16, BlockQ4_K>(1, 5, 2, Layout::dense, {.step = 2});
}

TEST_CASE("quantized_matmul rounds each weight once") {
  check<bf16, BlockQ4_0>(135, 130, 10);
  check<f16, BlockQ4_K>(5, 40, 2);
  check<f16, BlockQ8_0>(20, 33, 10);
  check<f16, BlockQ4_K>(140, 9, 1);
  check<bf16, BlockQ8_0>(3, 3, 0);
  check<float, BlockQ8_0>(9, 70, 3);
}

TEST_CASE("quantized_matmul divides a long K among programs for a few rows") {
  const WarmUp warm_up(WarmUp::Variant::specialized);
  kernels::quantized_matmul(Device::open("sim"), view<f16>(nullptr, 8, 64), view<const BlockQ4_0>(nullptr, 64, 128),
                            view<f16>(nullptr, 8, 4096));
  CHECK(warm_up.wait().size() == 3);
}

TEST_CASE("the splits of K may be uneven, or empty") {
  check<bf16, BlockQ4_0>(3, 70, 50);
  check<f16, BlockQ4_K>(17, 9, 9, Layout::padded);
  check<float, BlockQ8_0>(3, 5, 19);
}

TEST_CASE("quantized_matmul streams 4-bit weights, and rounds each once") {
  constexpr kernels::Config kStreamed{.tma = true};
  check<bf16, BlockQ4_0>(2, 130, 16, Layout::dense, {}, 1, kStreamed);
  check<f16, BlockQ4_K>(17, 9, 5, Layout::padded, {.gap = 1}, 1, kStreamed);
  check<bf16, BlockQ4_K>(130, 20, 1, Layout::dense, {}, 1, {.tile_cols = 256, .tma = true});
  check<f16, BlockQ4_0>(33, 5, 10, Layout::dense, {.first = 2}, 1, kStreamed);
  check<bf16, BlockQ4_0>(2, 3, 0, Layout::dense, {}, 1, kStreamed);
  for (const double x_scale : {0x1p-100, 0x1p100})
    check<bf16, BlockQ4_0>(2, 3, 16, Layout::dense, {}, x_scale, kStreamed);
}

TEST_CASE("streamed weights are not unpacked for many rows") {
  const WarmUp warm_up(WarmUp::Variant::specialized);
  kernels::quantized_matmul(Device::open("sim"), view<f16>(nullptr, 4096, 4096),
                            view<const BlockQ4_0>(nullptr, 4096, 128), view<f16>(nullptr, 4096, 4096));
  std::set<std::string> entries;
  for (const CompiledKernel& kernel : warm_up.wait()) entries.emplace(kernel.entry());
  CHECK(entries == std::set<std::string>{"linear_prepare", "linear_matmul"});
}

TEST_CASE("quantized_matmul takes many rows") {
  check<bf16, BlockQ4_0>(512, 9, 3, Layout::padded, {.gap = 1});
  check<f16, BlockQ4_K>(513, 5, 1);
  check<float, BlockQ8_0>(512, 3, 17);
}

TEST_CASE("dequantised weights are stored in whole sectors, though each thread makes a long run of them") {
  const Device device = Device::open("sim:unchecked");
  const auto blocks = device.upload(random_blocks<BlockQ4_0>(4 * 64));
  const auto out = device.allocate<f16>(4 * 2048);
  const sim::AccessRecorder recorder;
  kernels::dequantize(device, out.view(4, 2048), blocks.view(4, 64));
  uint64_t sectors = 0;
  for (const sim::LineAccesses& line : recorder.report().lines)
    if (line.kind == sim::AccessKind::GlobalStore) sectors += line.sectors;
  CHECK(sectors == 4 * 2048 * sizeof(f16) / 32);
}

TEST_CASE("quantized_matvec says what is wrong with its arguments") {
  const Device device = Device::open("interp");
  const auto w = view<const BlockQ4_K>(nullptr, 8, 2);
  CHECK_THROWS_WITH(kernels::quantized_matvec(device, view<f16>(nullptr, 8), w, view<f16>(nullptr, 500)),
                    Catch::Contains("`x` has sizes [500], but the other arguments call for [512]"));
}

}  // namespace tw::test
