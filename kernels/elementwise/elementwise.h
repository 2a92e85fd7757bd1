// How elementwise kernels tile a matrix.
#pragma once

#include <algorithm>
#include <tuple>

#include "kernels/common/tiling.h"

namespace tw::kernels {

struct TileShape {
  int rows, cols;
};

/// Each thread moves two 16-byte vectors of each array.
inline Config flat_config(int64_t cols, int element_bytes) {
  const int elements = 4096 / element_bytes, width = extent_for(cols, 8, elements);
  return {.tile_rows = elements / width, .tile_cols = width, .warps = 4};
}

/// For arrays of which some are row-major and some column-major. Tiles are square unless the matrix is thin.
inline Config transposing_config(int64_t rows, int64_t cols) {
  constexpr int kSide = 64;
  const int narrow = extent_for(std::min(rows, cols), 2, kSide), wide = kSide * kSide / narrow;
  return {.tile_rows = rows < cols ? narrow : wide, .tile_cols = rows < cols ? wide : narrow, .warps = 4};
}

/// In its last two dimensions.
template <class T, int N>
bool is_column_major(const TensorRef<T, N>& array) {
  return array.size(-2) > 1 && array.stride(-2) != 0 &&
         (array.size(-1) == 1 || std::abs(array.stride(-2)) < std::abs(array.stride(-1)));
}

/// Launches `kernel(out, in..., tile, settings...)` with a program for each tile of the last two dimensions: x counts
/// columns, y rows, and z the matrices, of which there are at most Grid::kMaxYZ.
template <class Signature, class T, int N, class... Settings, class... Inputs>
void launch_tiles(const Kernel<Signature>& kernel, const Stream& stream, const Config& overrides,
                  const std::tuple<Settings...>& settings, TensorRef<T, N> out, Inputs... in) {
  if (is_column_major(out)) {
    out = out.transposed();
    ((in = in.transposed()), ...);
  }
  const int64_t all_rows = out.size(-2), cols = out.size(-1);
  const bool is_transposing = (is_column_major(in) || ...);
  const int element_bytes = detail::Argument("out", out).element_bytes;
  const Config config =
      overridden(is_transposing ? transposing_config(all_rows, cols) : flat_config(cols, element_bytes), overrides);
  int64_t matrices = 1, top = 0;
  for (int d = 0; d < N - 2; ++d) matrices *= out.size(d);
  do {
    const int64_t rows = std::min(Grid::kMaxYZ * config.tile_rows, all_rows - top);
    launch(kernel, stream, {ceil_div(cols, config.tile_cols), ceil_div(rows, config.tile_rows), matrices}, config,
           out.narrow(-2, top, rows), in.narrow(-2, top, rows)..., TileShape{config.tile_rows, config.tile_cols},
           std::get<Settings>(settings)...);
    top += rows;
  } while (top < all_rows);
}

}  // namespace tw::kernels
