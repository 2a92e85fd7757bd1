#include <tilewright/kernels/model.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/common/tiling.h"

namespace tw::kernels {
namespace {

/// How much of one token a program takes.
struct HeadTile {
  int heads, pairs;
};

void rope_kernel(View<void, 3> out, View<const void, 3> in, View<const int32_t, 1> positions,
                 View<const float, 2> table, Index half, RopePairs pairs, HeadTile tile) {
  auto token = program_id(0), head = program_id(1) * tile.heads, pair = program_id(2) * tile.pairs;
  auto position = positions.load({token});
  // A negative position marks padding, which turns by no angle.
  auto rotate = [&](const Tile<float>& x, const Tile<float>& y) {
    device_assert(position < table.size(0), "rope: position {} is outside a table of {}", position, table.size(0));
    auto cos = table.load({position, pair}, {tile.pairs}, 1), sin = table.load({position, half + pair}, {tile.pairs});
    return std::pair{x * cos - y * sin, x * sin + y * cos};
  };

  if (pairs == RopePairs::adjacent) {
    auto both = in.load<float>({token, head, 2 * pair}, {tile.heads, 2 * tile.pairs});
    auto [x, y] = std::apply(rotate, split(reshape(both, {tile.heads, tile.pairs, 2})));
    out.store({token, head, 2 * pair}, interleave(x, y));
  } else {
    const View<const void, 2> from = in[token];
    auto [x, y] = rotate(from.narrow(1, 0, half).load<float>({head, pair}, {tile.heads, tile.pairs}),
                         from.narrow(1, half, half).load<float>({head, pair}, {tile.heads, tile.pairs}));
    out[token].narrow(1, 0, half).store({head, pair}, x);
    out[token].narrow(1, half, half).store({head, pair}, y);
  }
}

/// In f64, since an f32 angle at position 100,000 is off by 0.004.
void rope_table_kernel(View<float, 2> table, Scalar<double> base, RowTile tile) {
  auto top = tile.top(), half = table.size(1) / 2;
  auto position = cast<double>(expand_dims(top + arange(tile.rows), 1));
  for_each_part(tile, table.size(1), [&](const Index& left) {
    auto col = left + arange(tile.cols);
    auto angle = position * pow(base, -cast<double>(col % half) / cast<double>(half));
    auto half_turns = angle * std::numbers::inv_pi;
    table.store({top, left}, cast<float>(where(col < half, cospi(half_turns), sinpi(half_turns))));
  });
}

}  // namespace

void rope(const Stream& stream, TensorRef<void, 3> out, TensorRef<const void, 3> in, Vector<const int32_t> positions,
          Matrix<const float> table, RopePairs pairs, const Config& overrides) {
  static const Kernel kernel = chained_kernel("rope", rope_kernel);
  expect_floats("rope", {{"out", out.dtype()}, {"in", in.dtype()}});
  const auto [tokens, heads, size] = in.sizes();
  expect_setting(size % 2 == 0, "rope", "in.size(2)", size, "even");
  expect_sizes("rope", "out", out.sizes(), in.sizes());
  expect_sizes("rope", "positions", positions.sizes(), std::array{tokens});
  expect_sizes("rope", "table", table.sizes(), std::array{table.size(0), size});
  expect_no_overlap("rope", {{"out", out}}, {{"in", in, "out"}, {"positions", positions}, {"table", table}});
  // Each thread takes two vectors of eight pairs, and a program takes as many of a token's heads as it can.
  constexpr int kWarpPairs = 512;
  const int width = extent_for(size / 2, 8, 256), warp_heads = kWarpPairs / width;
  const auto warps = static_cast<int>(std::clamp<int64_t>(ceil_div(heads, warp_heads), 1, 8));
  const Config config = overridden({.tile_rows = warps * warp_heads, .tile_cols = width, .warps = warps}, overrides);
  launch(kernel, stream, {tokens, ceil_div(heads, config.tile_rows), ceil_div(size / 2, config.tile_cols)}, config, out,
         in, positions, table, size / 2, pairs, HeadTile{config.tile_rows, config.tile_cols});
}

void rope_table(const Stream& stream, Matrix<float> table, double base) {
  static const Kernel kernel = chained_kernel("rope_table", rope_table_kernel);
  expect_setting(table.size(1) % 2 == 0, "rope_table", "table.size(1)", table.size(1), "even");
  expect_setting(base > 0 && std::isfinite(base), "rope_table", "base", base, "positive and finite");
  expect_no_overlap("rope_table", {{"table", table}}, {});
  const auto [grid, config, tile] =
      plan_rows(table.size(0), table.size(1), 0, {.tile_rows = 4, .tile_cols = 32, .warps = 4});
  launch(kernel, stream, grid, config, table, base, tile);
}

}  // namespace tw::kernels
