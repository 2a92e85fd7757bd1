#include <tilewright/kernels/model.h>

#include "kernels/common/tiling.h"

namespace tw::kernels {
namespace {

constexpr int kMaxHeldCols = 16384;

void embedding_kernel(View<void, 2> out, View<const void, 2> table, View<const int32_t, 1> tokens, RowTile tile) {
  auto top = tile.top();
  auto token = tokens.load({top}, {tile.rows}, -1).as_column();
  device_assert(token < table.size(0), "embedding: token {} is outside a table of {}", token, table.size(0));
  table.visit<f16, bf16, float>([&](const auto& rows) {
    auto first = rows.data() + token * rows.stride(0);
    for_each_part(tile, out.size(1), [&](const Index& left) {
      auto col = left + arange(tile.cols);
      out.store({top, left}, load(first + col * rows.stride(1), token >= 0 && col < out.size(1)));
    });
  });
}

}  // namespace

void embedding(const Stream& stream, Matrix<void> out, Matrix<const void> table, Vector<const int32_t> tokens,
               const Config& overrides) {
  static const Kernel kernel = chained_kernel("embedding", embedding_kernel);
  expect_floats("embedding", {{"out", out.dtype()}, {"table", table.dtype()}});
  expect_sizes("embedding", "out", out.sizes(), std::array{tokens.size(0), table.size(1)});
  expect_no_overlap("embedding", {{"out", out}}, {{"table", table}, {"tokens", tokens}});
  const auto [grid, config, tile] = plan_rows(out.size(0), out.size(1), kMaxHeldCols, overrides);
  launch(kernel, stream, grid, config, out, table, tokens, tile);
}

}  // namespace tw::kernels
