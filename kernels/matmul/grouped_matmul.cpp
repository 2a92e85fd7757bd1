#include <tilewright/kernels/grouped_matmul.h>

#include "kernels/common/tiling.h"
#include "kernels/matmul/routing.h"

namespace tw::kernels {
namespace {

constexpr const char* kName = "grouped_matmul";

struct Tiling {
  int m, n, k, group;
};

template <class T>
void grouped_matmul_kernel(View<T, 2> c, View<const T, 2> a, View<const T, 3> b, View<const int32_t, 2> blocks,
                           View<const int32_t, 1> a_rows, View<const int32_t, 1> c_rows, View<const float, 1> weights,
                           RoutingConstants routing, Tiling tile) {
  auto across = ceil_div(c.size(1), tile.n);
  auto place = grouped_order(program_id(0), num_programs(0) / across, across, tile.group);
  const RoutedRows rows({blocks, a_rows, c_rows, weights, routing}, place.row, tile.m, a.size(0), c.size(0));
  auto col = place.col * tile.n;
  auto acc = zeros<float>({tile.m, tile.n});
  for (auto k : range(0, rows.depth_of(a.size(1)), tile.k))
    acc = dot(rows.load(a, k, tile.k), b.load({rows.group(), k, col}, {tile.k, tile.n}), acc);
  rows.store(c, col, acc);
}

/// Tiles about as tall as the mean group.
Config grouped_config(int64_t mean_rows, int64_t n, int element_bytes, const DeviceInfo& device) {
  const int rows = extent_for(mean_rows, 16, 128);
  if (element_bytes == 4)
    return {.tile_rows = std::min(rows, 64), .tile_cols = 64, .tile_depth = 16, .warps = 4, .stages = 3, .group = 8};
  if (rows <= 32) return {.tile_rows = rows, .tile_cols = 64, .tile_depth = 128, .warps = 4, .stages = 4, .group = 1};
  const bool is_wide = rows == 128 && n > 128 && device.target->has_wgmma;
  return {.tile_rows = rows,
          .tile_cols = is_wide ? 256 : 128,
          .tile_depth = 64,
          .warps = rows / 16,
          .stages = device.target->has_wgmma ? 4 : 3,
          .group = 4,
          .persistent = true};
}

template <class T>
void run(const Stream& stream, Matrix<T> c, Matrix<const T> a, TensorRef<const T, 3> b, const Routing& given,
         const Config& overrides) {
  static const auto kernel = chained_kernel(kName, grouped_matmul_kernel<T>);
  const int64_t groups = b.size(0), n = b.size(2);
  expect_sizes(kName, "b", b.sizes(), std::array{groups, a.size(1), n});
  expect_sizes(kName, "c", c.sizes(), std::array{c.size(0), n});
  const RoutingPlan routing(kName, given, groups, {"c", c}, a.size(0));
  expect_no_overlap(kName, {{"c", c}}, {{"a", a}, {"b", b}});
  const Config config =
      overridden(grouped_config(routing.mean_rows(), n, sizeof(T), stream.device().info()), overrides);
  const BlockTable table(stream, kName, routing, config.tile_rows, a.size(0), c.size(0));
  launch(kernel, stream, routing.blocks(config.tile_rows) * ceil_div(n, config.tile_cols), config, c, a, b,
         table.view(), routing.a_rows, routing.c_rows, routing.weights, routing.constants,
         Tiling{config.tile_rows, config.tile_cols, config.tile_depth, config.group});
}

}  // namespace

#define TW_DEFINE(T)                                                                                 \
  void grouped_matmul(const Stream& stream, Matrix<T> c, Matrix<const T> a, TensorRef<const T, 3> b, \
                      Vector<const int32_t> starts, const Config& config) {                          \
    run(stream, c, a, b, {starts}, config);                                                          \
  }                                                                                                  \
  void grouped_matmul(const Stream& stream, Matrix<T> c, Matrix<const T> a, TensorRef<const T, 3> b, \
                      const Routing& routing, const Config& config) {                                \
    run(stream, c, a, b, routing, config);                                                           \
  }
TW_FOR_EACH_FLOAT(TW_DEFINE)

}  // namespace tw::kernels
