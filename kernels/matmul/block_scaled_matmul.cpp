// The fp8 matmul of DeepSeek-V3 (2024). The tensor cores multiply one block of K at a time, and each such product is
// scaled and added in f32.
#include <tilewright/kernels/block_scaled.h>

#include "kernels/common/tiling.h"
#include "kernels/matmul/routing.h"

namespace tw::kernels {
namespace {

struct Tiling {
  int m, n, group;
};

template <class T>
void block_scaled_kernel(View<T, 2> c, View<const f8e4m3, 2> a, View<const f8e4m3, 3> b, View<const float, 2> a_scales,
                         View<const float, 3> b_scales, View<const int32_t, 2> blocks, View<const int32_t, 1> a_rows,
                         View<const int32_t, 1> c_rows, View<const float, 1> weights, RoutingConstants routing,
                         Tiling tile) {
  auto across = ceil_div(c.size(1), tile.n);
  auto place = grouped_order(program_id(0), num_programs(0) / across, across, tile.group);
  const RoutedRows rows({blocks, a_rows, c_rows, weights, routing}, place.row, tile.m, a.size(0), c.size(0));
  auto left = place.col * tile.n;
  auto acc = zeros<float>({tile.m, tile.n});
  for (auto block : range(rows.depth_of(a_scales.size(1)))) {
    auto lhs = rows.load(a, block * kScaleBlock, kScaleBlock);
    auto rhs = b.load({rows.group(), block * kScaleBlock, left}, {kScaleBlock, tile.n});
    auto scale = rows.load(a_scales, block, 1) * b_scales.load({rows.group(), block, left / kScaleBlock});
    acc = fma(dot(lhs, rhs, Precision::fast_accumulate), scale, acc);
  }
  rows.store(c, left, acc);
}

/// Tiles about as tall as the mean group, and as wide as still gives most multiprocessors one.
Config block_scaled_config(const RoutingPlan& routing, int64_t n, const DeviceInfo& device) {
  const bool has_wgmma = device.target->has_wgmma;
  int rows = extent_for(routing.mean_rows(), 16, has_wgmma ? 256 : 64);
  // Without `wgmma`, operands may also need room in shared memory as f16.
  int cols = has_wgmma ? kScaleBlock : 64;
  const auto leaves_idle = [&] {
    return 4 * routing.blocks(rows) * ceil_div(n, cols) < 3 * int64_t{device.multiprocessors};
  };
  if (rows == 256 && leaves_idle()) rows = 128;
  while (cols > 32 && leaves_idle()) cols /= 2;
  return {.tile_rows = rows,
          .tile_cols = cols,
          .warps = rows >= 128 ? 8 : 4,
          .stages = has_wgmma ? 4 : 3,
          .group = routing.constants.is_grouped ? 8 : 16,
          .cluster = rows == 256 && !routing.constants.is_grouped ? 2 : 1,
          .persistent = true};
}

template <class T>
void run(const Stream& stream, Matrix<T> c, Matrix<const f8e4m3> a, TensorRef<const f8e4m3, 3> b,
         Matrix<const float> a_scales, TensorRef<const float, 3> b_scales, const RoutingPlan& routing,
         const Config& overrides) {
  static const auto kernel = chained_kernel("matmul_block_scaled", block_scaled_kernel<T>);
  const char* name = routing.constants.is_grouped ? "grouped_matmul_block_scaled" : "matmul_block_scaled";
  expect_sizes(name, "a_scales", a_scales.sizes(), {a.size(0), ceil_div(a.size(1), kScaleBlock)});
  expect_no_overlap(name, {{"c", c}}, {{"a", a}, {"b", b}, {"a_scales", a_scales}, {"b_scales", b_scales}});
  const Config config = overridden(block_scaled_config(routing, c.size(1), stream.device().info()), overrides);
  expect_setting(kScaleBlock % config.tile_cols == 0, name, "tile_cols", config.tile_cols, "a divisor of 128");
  const BlockTable table(stream, name, routing, config.tile_rows, a.size(0), c.size(0));
  launch(kernel, stream, routing.blocks(config.tile_rows) * ceil_div(c.size(1), config.tile_cols), config, c, a, b,
         a_scales, b_scales, table.view(), routing.a_rows, routing.c_rows, routing.weights, routing.constants,
         Tiling{config.tile_rows, config.tile_cols, config.group});
}

template <class T>
TensorRef<T, 3> as_one_group(const Matrix<T>& x) {
  return {x.data(), {1, x.size(0), x.size(1)}, {0, x.stride(0), x.stride(1)}};
}

template <class T>
void run_plain(const Stream& stream, Matrix<T> c, Matrix<const f8e4m3> a, Matrix<const f8e4m3> b,
               Matrix<const float> a_scales, Matrix<const float> b_scales, const Config& config) {
  constexpr const char* kName = "matmul_block_scaled";
  const int64_t m = a.size(0), k = a.size(1), n = b.size(1);
  expect_sizes(kName, "b", b.sizes(), {k, n});
  expect_sizes(kName, "c", c.sizes(), {m, n});
  expect_sizes(kName, "b_scales", b_scales.sizes(), {ceil_div(k, kScaleBlock), ceil_div(n, kScaleBlock)});
  run(stream, c, a, as_one_group(b), a_scales, as_one_group(b_scales), RoutingPlan(m), config);
}

template <class T>
void run_grouped(const Stream& stream, Matrix<T> c, Matrix<const f8e4m3> a, TensorRef<const f8e4m3, 3> b,
                 Matrix<const float> a_scales, TensorRef<const float, 3> b_scales, const Routing& routing,
                 const Config& config) {
  constexpr const char* kName = "grouped_matmul_block_scaled";
  const int64_t groups = b.size(0), k = a.size(1), n = b.size(2);
  expect_sizes(kName, "b", b.sizes(), {groups, k, n});
  expect_sizes(kName, "c", c.sizes(), {c.size(0), n});
  expect_sizes(kName, "b_scales", b_scales.sizes(), {groups, ceil_div(k, kScaleBlock), ceil_div(n, kScaleBlock)});
  run(stream, c, a, b, a_scales, b_scales, RoutingPlan(kName, routing, groups, {"c", c}, a.size(0)), config);
}

}  // namespace

#define TW_DEFINE(T)                                                                                                   \
  void matmul_block_scaled(const Stream& stream, Matrix<T> c, Matrix<const f8e4m3> a, Matrix<const f8e4m3> b,          \
                           Matrix<const float> a_scales, Matrix<const float> b_scales, const Config& config) {         \
    run_plain(stream, c, a, b, a_scales, b_scales, config);                                                            \
  }                                                                                                                    \
  void grouped_matmul_block_scaled(const Stream& stream, Matrix<T> c, Matrix<const f8e4m3> a,                          \
                                   TensorRef<const f8e4m3, 3> b, Matrix<const float> a_scales,                         \
                                   TensorRef<const float, 3> b_scales, const Routing& routing, const Config& config) { \
    run_grouped(stream, c, a, b, a_scales, b_scales, routing, config);                                                 \
  }
TW_FOR_EACH_HALF(TW_DEFINE)

}  // namespace tw::kernels
