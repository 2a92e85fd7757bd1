// The softmax of attention whose scores are stored.
#include <tilewright/kernels/reduce.h>

#include <cmath>

#include "kernels/attention/online_softmax.h"
#include "kernels/common/tiling.h"

namespace tw::kernels {
namespace {

constexpr const char* kName = "masked_softmax";

/// An empty mask reads as zeros, and empty sinks as -infinity.
void masked_softmax_kernel(View<void, 4> out, View<const void, 4> in, View<const void, 4> mask,
                           View<const float, 1> sinks, Scalar<float> scale, RowTile tile) {
  auto batch = program_id(2), head = program_id(1), top = tile.top(), cols = in.size(3);
  const auto scores = reloader(tile, [&](const Index& left) {
    auto score = in.load<float>({batch, head, top, left}, tile.shape()) * scale +
                 mask.load<float>({batch, head, top, left}, tile.shape());
    return where(left + arange(tile.cols) < cols, score, -INFINITY);
  });
  OnlineSoftmax softmax({tile.rows, 1});
  softmax.add(sinks.load({head}, {}, -INFINITY) + zeros<float>({tile.rows, 1}));
  for_each_part(tile, cols, [&](const Index& left) { softmax.add(scores(left)); });
  auto factor = inverse_of_sum(softmax.row_sum());
  for_each_part(tile, cols, [&](const Index& left) {
    out.store({batch, head, top, left}, fast::exp(scores(left) - softmax.row_max()) * factor);
  });
}

}  // namespace

void masked_softmax(const Stream& stream, TensorRef<void, 4> out, TensorRef<const void, 4> in,
                    const SoftmaxOptions& options, const Config& overrides) {
  static const Kernel kernel = chained_kernel(kName, masked_softmax_kernel);
  const auto [batch, heads, rows, cols] = in.sizes();
  const auto mask = options.mask ? broadcast_input(kName, "mask", *options.mask, in.sizes())
                                 : TensorRef<const void, 4>(nullptr, DType::f32, {}, {});
  const Vector<const float> sinks = options.sinks.value_or(Vector<const float>(nullptr, {0}));
  expect_floats(kName, {{"out", out.dtype()}, {"in", in.dtype()}, {"mask", mask.dtype()}});
  expect_sizes(kName, "out", out.sizes(), in.sizes());
  expect_setting(std::isfinite(options.scale), kName, "scale", options.scale, "finite");
  if (options.sinks) expect_sizes(kName, "sinks", sinks.sizes(), {heads});
  expect_no_overlap(kName, {{"out", out}}, {{"in", in, "out"}, {"mask", mask}, {"sinks", sinks}});
  // The keys of a model grow as it runs, so there are only a few widths.
  const int width = extent_for(cols, 8, 4096);
  const Config config = overridden(
      {.tile_rows = std::max(1024 / width, 1), .tile_cols = width, .warps = width > 2048 ? 8 : 4}, overrides);
  launch(kernel, stream, {ceil_div(rows, config.tile_rows), heads, batch}, config, out, in, mask, unspecialized(sinks),
         options.scale, RowTile{config.tile_rows, config.tile_cols, cols <= config.tile_cols});
}

}  // namespace tw::kernels
