#include <tilewright/kernels/reduce.h>

#include "kernels/common/tiling.h"

namespace tw::kernels {
namespace {

constexpr int kMaxHeldCols = 16384;

void sum_rows_kernel(View<void, 1> out, View<const void, 2> in, RowTile tile) {
  auto sums = zeros<float>({tile.rows});
  for_each_part(tile, in.size(1),
                [&](const Index& left) { sums += sum(in.load<float>({tile.top(), left}, tile.shape()), axis(1)); });
  out.store({tile.top()}, sums);
}

}  // namespace

void sum_rows(const Stream& stream, Vector<void> out, Matrix<const void> in, const Config& overrides) {
  static const Kernel kernel = chained_kernel("sum_rows", sum_rows_kernel);
  expect_floats("sum_rows", {{"out", out.dtype()}, {"in", in.dtype()}});
  expect_sizes("sum_rows", "out", out.sizes(), {in.size(0)});
  expect_no_overlap("sum_rows", {{"out", out}}, {{"in", in}});
  const auto [grid, config, tile] = plan_rows(in.size(0), in.size(1), kMaxHeldCols, overrides);
  launch(kernel, stream, grid, config, unspecialized(out), in, tile);
}

}  // namespace tw::kernels
