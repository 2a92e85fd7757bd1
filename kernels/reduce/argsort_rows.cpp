#include <tilewright/kernels/reduce.h>

#include <cmath>

#include "kernels/common/tiling.h"

namespace tw::kernels {
namespace {

constexpr const char* kName = "argsort_rows";

void argsort_kernel(View<int32_t, 2> out, View<const void, 2> in, RowTile tile, bool is_descending) {
  // NaN sorts last in either order, and the sort is stable, so the padding follows all of the row.
  auto keys = in.load<float>({tile.top(), 0}, tile.shape(), NAN);
  out.store({tile.top(), 0}, cast<int32_t>(argsort(keys, axis(1), is_descending ? descending : ascending)));
}

}  // namespace

void argsort_rows(const Stream& stream, Matrix<int32_t> out, Matrix<const void> in, bool is_descending,
                  const Config& overrides) {
  static const Kernel kernel = chained_kernel(kName, argsort_kernel);
  const auto [rows, cols] = in.sizes();
  expect_floats(kName, {{"in", in.dtype()}});
  expect_sizes(kName, "out", out.sizes(), in.sizes());
  expect_setting(cols <= kMostSortedColumns, kName, "in.size(1)", static_cast<double>(cols), "at most 2,048");
  expect_no_overlap(kName, {{"out", out}}, {{"in", in}});
  const int width = extent_for(cols, 8, kMostSortedColumns);
  const Config config =
      overridden({.tile_rows = std::max(128 / width, 1), .warps = std::clamp(width / 128, 1, 16)}, overrides);
  launch(kernel, stream, ceil_div(rows, config.tile_rows), config, out, in, RowTile{config.tile_rows, width, true},
         is_descending);
}

}  // namespace tw::kernels
