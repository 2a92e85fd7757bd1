#include <tilewright/kernels/detail/map.h>

#include "kernels/elementwise/elementwise.h"

namespace tw::kernels::detail {

TensorRef<const void, 4> map_input(const TensorRef<void, 4>& out, const TensorRef<const void, 4>& in) {
  expect_floats("map", {{"in", in.dtype()}});
  const TensorRef<const void, 4> repeated = broadcast_input("map", "in", in, out.sizes());
  expect_no_overlap("map", {{"out", out}}, {{"in", repeated, "out"}});
  return repeated;
}

MapPlan::MapPlan(const TensorRef<void, 4>& out) : tile(), grid(0) {
  expect_floats("map", {{"out", out.dtype()}});
  expect_no_overlap("map", {{"out", out}}, {});
  const auto [outer, inner, rows, cols] = out.sizes();
  const Config config = flat_config(cols, size_of(out.dtype()));
  tile = {config.tile_rows, config.tile_cols};
  grid = outer * inner * ceil_div(rows, tile.rows) * ceil_div(cols, tile.cols);
  options = {.warps = config.warps, .dependent_launch = true};
}

}  // namespace tw::kernels::detail
