#include "kernels/model/common.h"
#include "kernels/quantized_formats.h"

namespace tw::kernels {
namespace {

constexpr int kLanes = 32;
/// A matvec multiplies `x`, not each level, by a power of 2. This one leaves `x` as much room above 1 as below.
constexpr int kRaise = 76;

/// What is compiled in.
struct Form {
  Format format;
  bool is_aligned;
  int m, n, k;
};

/// `blocks` has the first two bytes of each block. Past its edges the last row and chunk are read again, which spares
/// the masks.
std::vector<WeightGroup> load_chunks(const View<const uint16_t, 2>& blocks, const Tile<int64_t>& row,
                                     const Tile<int64_t>& chunk, const Form& form) {
  const int in_block = form.format.block_weights / form.format.chunk_weights;
  auto number = minimum(chunk, maximum(blocks.size(1) * in_block - 1, 0));
  auto step = form.is_aligned ? Index(form.format.block_bytes / 2) : blocks.stride(1);
  auto block = blocks.data() + minimum(row, blocks.size(0) - 1) * blocks.stride(0) + number / in_block * step;
  return form.format.load({block, number, form.is_aligned});
}

/// Tiles are [warps, rows, lanes]: a thread takes one chunk of each row, and so reuses its part of `x`.
template <class T>
void matvec_kernel(View<T, 1> y, View<const uint16_t, 2> blocks, View<const T, 1> x, Form form) {
  const int width = form.format.chunk_weights, step = form.k / width;
  auto top = program_id(0) * form.n, chunks = x.size(0) / width;
  auto row = top + expand_dims(arange(form.n), 1);
  auto sums = zeros<float>({step / kLanes, form.n, kLanes});
  for (auto first : range(0, chunks, step)) {
    auto chunk = first + reshape(arange(step / kLanes), {step / kLanes, 1, 1}) * kLanes + arange(kLanes);
    auto column = expand_dims(chunk, -1);
    const auto inputs =
        unstack(cast<float>(load(x.data() + (column * width + arange(width)) * x.stride(0), column < chunks)));
    auto input = inputs.begin();
    for (const WeightGroup& group : load_chunks(blocks, row, chunk, form)) {
      Tile<float> products, total;
      for (bool is_first = true; const Level& level : group.levels) {
        auto raised = *input * std::ldexp(1.0F, kRaise - level.bit);
        products = is_first ? level.subnormal * raised : fma(level.subnormal, raised, products);
        total = std::exchange(is_first, false) ? *input : total + *input;
        ++input;
      }
      sums = fma(group.scale * std::ldexp(1.0F, 149 - kRaise), products, fma(-group.offset, total, sums));
    }
  }
  y.store({top}, cast<T>(sum(sum(sums, axis(2)), axis(0))));
}

template <class T>
void matmul_kernel(View<T, 2> y, View<const uint16_t, 2> blocks, View<const T, 2> x, Form form) {
  const int width = form.format.chunk_weights;
  auto place = grouped_order(program_id(0), ceil_div(y.size(0), form.m), ceil_div(y.size(1), form.n), 8);
  auto top = place.row * form.m, left = place.col * form.n;
  auto row = left + expand_dims(arange(form.n), 1);
  auto sums = zeros<float>({form.m, form.n});
  for (auto first : range(0, x.size(1) / width, form.k / width)) {
    std::vector<Tile<float>> weights;
    for (const WeightGroup& group : load_chunks(blocks, row, first + arange(form.k / width), form))
      for (const Level& level : group.levels)
        weights.push_back(fma(level.scaled(-22), group.scale * 0x1p22F, -group.offset));
    auto w = cast<T>(reshape(stack(weights, 0, weights.size()), {form.n, form.k}));
    sums = dot(x.load({top, first * width}, {form.m, form.k}), transpose(w), sums);
  }
  y.store({top, left}, cast<T>(sums));
}

struct Weights {
  template <class Block>
  explicit Weights(const Matrix<const Block>& w)
      : format(format_of(w.data())),
        blocks(reinterpret_cast<const uint16_t*>(w.data()), w.sizes(),
               {w.stride(0) * format.block_bytes / 2, w.stride(1) * format.block_bytes / 2}) {}

  int64_t rows() const { return blocks.size(0); }
  int64_t cols() const { return blocks.size(1) * format.block_weights; }

  Form form(const Config& config) const {
    const auto bytes =
        reinterpret_cast<std::uintptr_t>(blocks.data()) | blocks.stride(0) * 2 | blocks.size(1) * format.block_bytes;
    const bool is_aligned = blocks.stride(1) * 2 == format.block_bytes && bytes % format.alignment == 0;
    return {format, is_aligned, config.tile_rows, config.tile_cols, config.tile_depth};
  }

  const Format& format;
  Matrix<const uint16_t> blocks;
};

template <class T>
void matvec(const Stream& stream, Vector<T> y, const Weights& w, Vector<const T> x, const Config& overrides) {
  constexpr const char* kName = "quantized_matvec";
  static const auto kernel = chained_kernel(kName, matvec_kernel<T>);
  expect_sizes(kName, "x", x.sizes(), std::array{w.cols()});
  expect_sizes(kName, "y", y.sizes(), std::array{w.rows()});
  expect_apart(kName, y, x);
  const int of_warp = kLanes * w.format.chunk_weights;
  const int warps = w.cols() <= of_warp ? 1 : w.format.chunk_weights < 32 ? 4 : 2;
  Config config = overridden({.tile_rows = w.format.chunk_weights == 32 ? 8 : 4, .warps = warps}, overrides);
  config.tile_cols = config.tile_rows;
  config.tile_depth = config.warps * of_warp;
  launch(kernel, stream, ceil_div(w.rows(), config.tile_rows), config, y, w.blocks, x, w.form(config));
}

Config matmul_config(int64_t m, int element_bytes) {
  if (element_bytes == 4)
    return {.tile_rows = extent_for(m, 16, 64), .tile_cols = 64, .tile_depth = 64, .warps = 4, .stages = 2};
  if (m <= 32) return {.tile_rows = extent_for(m, 16, 32), .tile_cols = 32, .tile_depth = 256, .warps = 4, .stages = 3};
  return {.tile_rows = extent_for(m, 64, 128), .tile_cols = 128, .tile_depth = 64, .warps = 8, .stages = 3};
}

template <class T>
void matmul(const Stream& stream, Matrix<T> y, const Weights& w, Matrix<const T> x, const Config& overrides) {
  constexpr const char* kName = "quantized_matmul";
  static const Kernel kernel(kName, matmul_kernel<T>);
  const int64_t m = x.size(0);
  expect_sizes(kName, "x", x.sizes(), std::array{m, w.cols()});
  expect_sizes(kName, "y", y.sizes(), std::array{m, w.rows()});
  expect_apart(kName, y, x);
  if (m == 1)
    return matvec<T>(stream, {y.data(), {y.size(1)}, {y.stride(1)}}, w, {x.data(), {x.size(1)}, {x.stride(1)}},
                     overrides);
  Config config = overridden(matmul_config(m, sizeof(T)), overrides);
  config.tile_depth = ceil_div(config.tile_depth, w.format.chunk_weights) * w.format.chunk_weights;
  launch(kernel, stream, ceil_div(m, config.tile_rows) * ceil_div(w.rows(), config.tile_cols), config, y, w.blocks, x,
         w.form(config));
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TW_DEFINE_QUANTIZED(T, Block)                                                                \
  void quantized_matvec(const Stream& stream, Vector<T> y, Matrix<const Block> w, Vector<const T> x, \
                        const Config& config) {                                                      \
    matvec(stream, y, Weights(w), x, config);                                                        \
  }                                                                                                  \
  void quantized_matmul(const Stream& stream, Matrix<T> y, Matrix<const Block> w, Matrix<const T> x, \
                        const Config& config) {                                                      \
    matmul(stream, y, Weights(w), x, config);                                                        \
  }
#define TW_DEFINE_FORMAT(Block) \
  TW_DEFINE_QUANTIZED(f16, Block) TW_DEFINE_QUANTIZED(bf16, Block) TW_DEFINE_QUANTIZED(float, Block)
// NOLINTEND(bugprone-macro-parentheses)

TW_DEFINE_FORMAT(BlockQ4_0)
TW_DEFINE_FORMAT(BlockQ4_K)
TW_DEFINE_FORMAT(BlockQ8_0)

}  // namespace tw::kernels
