// The plan of `quantized_matmul`, and the kernel whose threads load their own weights. It computes the transposed
// product: the weights are the MMA's left operand, which it takes from registers.
#include <tilewright/kernels/detail/matmul.h>

#include "kernels/common/tiling.h"
#include "kernels/quantized/quantized_formats.h"
#include "kernels/quantized/reordering.h"
#include "kernels/quantized/streamed_matmul.h"
#include "kernels/quantized/unpacked_matmul.h"

namespace tw::kernels {
namespace {

/// Whether 4-bit weights come by TMA, on a GPU that has it, if `Config::tma` is not set.
constexpr bool kStreamsWeightsByDefault = false;

struct Tiling {
  int m, n, k, group;
};

/// One tile of `y`, over the chunks from `begin` up to `end`.
template <class Out, class T>
void multiply_tile(const View<Out, 2>& y, const View<const uint16_t, 2>& blocks, const View<const T, 2>& x,
                   const Index& begin, const Index& end, const Storage& storage, const Tiling& tile) {
  const int width = storage.format.chunk_weights;
  auto place = grouped_order(program_id(0), ceil_div(y.size(0), tile.m), ceil_div(y.size(1), tile.n), tile.group);
  auto top = place.row * tile.m, left = place.col * tile.n;
  auto row = left + expand_dims(arange(tile.n), 1);
  auto acc = zeros<float>({tile.n, tile.m});
  for (auto first : range(begin, end, tile.k / width)) {
    auto w =
        cast<T>(interleave_pairs(load_weights(blocks, storage, row, first + arange(tile.k / width)), tile.n, width));
    acc = dot(w, transpose(x.load({top, first * width}, {tile.m, tile.k})), acc);
  }
  y.store({top, left}, transpose(cast<Out>(acc)));
}

template <class T>
void matmul_kernel(View<T, 2> y, View<const uint16_t, 2> blocks, View<const T, 2> x, Storage storage, Tiling tile) {
  multiply_tile(y, blocks, x, 0, x.size(1) / storage.format.chunk_weights, storage, tile);
}

/// Program `(i, s)` accumulates tile `i` over split `s` of K.
template <class T>
void split_k_kernel(View<float, 4> partials, View<const uint16_t, 2> blocks, View<const T, 2> x, Storage storage,
                    Tiling tile) {
  const int width = storage.format.chunk_weights;
  auto chunks = x.size(1) / width, split_chunks = ceil_div(x.size(1), num_programs(1) * tile.k) * (tile.k / width);
  auto begin = program_id(1) * split_chunks;
  multiply_tile(partials[program_id(1)][0], blocks, x, begin, minimum(begin + split_chunks, chunks), storage, tile);
}

/// Enough to give each multiprocessor 8 warps. On an H100 more than that gained nothing.
int splits_for(int64_t warps, int64_t iterations, const DeviceInfo& device) {
  constexpr int kMaxSplits = 16;
  const int64_t wanted = int64_t{8} * device.multiprocessors / std::max<int64_t>(warps, 1);
  return static_cast<int>(std::clamp<int64_t>(std::min(wanted, iterations / 2), 1, kMaxSplits));
}

Config matmul_config(int64_t m, int min_depth, int element_bytes, const DeviceInfo& device) {
  if (element_bytes == 4)
    return {.tile_rows = extent_for(m, 8, 32), .tile_cols = 32, .tile_depth = 64, .warps = 4, .stages = 1, .group = 8};
  // With 8 rows, the dequantised weights may change their layout through shared memory.
  constexpr int kBytesForEightRows = 128 << 10;
  if (m <= 32)
    return {.tile_rows = extent_for(m, device.shared_bytes >= kBytesForEightRows ? 8 : 16, 32),
            .tile_cols = 64,
            .tile_depth = std::min(2 * min_depth, 256),
            .warps = 4,
            .stages = 3,
            .group = 8};
  const bool has_wgmma = device.target->has_wgmma;
  const int depth = std::max(min_depth, 128), stage_bytes = (has_wgmma ? 64 : 16) << 10, warps = has_wgmma ? 8 : 4;
  return {.tile_rows = extent_for(m, 32, stage_bytes / depth / element_bytes),
          .tile_cols = 16 * warps,
          .tile_depth = depth,
          .warps = warps,
          .stages = 2,
          .group = 8};
}

template <class T, class Block>
void multiply(const Stream& stream, Matrix<T> y, Matrix<const Block> blocks, Matrix<const T> x,
              const Config& overrides) {
  constexpr const char* kName = "quantized_matmul";
  static const auto kernel = chained_kernel(kName, matmul_kernel<T>);
  static const auto split = chained_kernel("quantized_matmul_split_k", split_k_kernel<T>);
  const Weights w(blocks);
  const int64_t m = x.size(0);
  expect_sizes(kName, "x", x.sizes(), std::array{m, w.cols()});
  expect_sizes(kName, "y", y.sizes(), std::array{m, w.rows()});
  expect_no_overlap(kName, {{"y", y}}, {{"w", blocks}, {"x", x}});
  // The other paths, and the tile, depend on the number of rows.
  const bool is_invariant = overrides.batch_invariant;
  if (m == 1 && !is_invariant)
    return quantized_matvec(stream, {y.data(), {y.size(1)}, {y.stride(1)}}, blocks,
                            {x.data(), {x.size(1)}, {x.stride(1)}}, overrides);
  if constexpr (sizeof(T) == 2)
    if (!is_invariant && can_stream(w) &&
        overrides.tma.value_or(kStreamsWeightsByDefault && stream.device().info().target->has_tma))
      return stream_and_multiply(stream, y, w, x, overrides);
  if (!is_invariant && overrides.tile_rows == 0 && is_worth_unpacking(m, w, sizeof(T)))
    return unpack_and_multiply(stream, y, w, x, overrides);
  const int width = w.storage.format.chunk_weights, unit = kThreadsInRow * width;
  const Config config =
      overridden(matmul_config(is_invariant ? 32 : m, unit, sizeof(T), stream.device().info()), overrides);
  const Reordered<T> copy(stream, x, width);
  const Matrix<const T> reordered = copy.matrix();
  const Tiling tile{config.tile_rows, config.tile_cols, ceil_div(config.tile_depth, unit) * unit, config.group};
  const int64_t tiles = ceil_div(m, tile.m) * ceil_div(w.rows(), tile.n);
  const int splits =
      config.splits > 0 ? config.splits
                        : splits_for(tiles * config.warps, ceil_div(reordered.size(1), tile.k), stream.device().info());
  if (splits == 1 || is_invariant)
    return launch(kernel, stream, tiles, config, y, w.blocks, reordered, w.storage, tile);
  detail::run_split_k<float, 1>(stream, splits, y, detail::NoEpilogue(), [&](const TensorRef<float, 4>& partials) {
    launch(split, stream, {tiles, splits}, config, partials, w.blocks, reordered, w.storage, tile);
  });
}

}  // namespace

#define TW_DEFINE(T, Block)                                                                          \
  void quantized_matmul(const Stream& stream, Matrix<T> y, Matrix<const Block> w, Matrix<const T> x, \
                        const Config& config) {                                                      \
    multiply(stream, y, w, x, config);                                                               \
  }
TW_FOR_EACH_FORMAT(TW_DEFINE)

}  // namespace tw::kernels
