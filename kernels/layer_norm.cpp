#include "kernels/tiling.h"

namespace tw::kernels {
namespace {

constexpr int kMostHeld = 16384;

/// The variance is that of the centred row, which keeps its precision when the mean is large.
template <class T>
void layer_norm_kernel(View<T, 2> out, View<const T, 2> in, View<const T, 1> weight, View<const T, 1> bias,
                       Scalar<float> epsilon, RowTile tile) {
  auto top = tile.top(), cols = in.size(1);
  auto part = reloader(tile, [&](const Index& left) { return cast<float>(in.load({top, left}, tile.shape())); });
  auto mean_of = [&](auto term) {
    auto total = zeros<float>({tile.rows, 1});
    for_each_part(tile, cols, [&](const Index& left) { total += sum(term(left), axis(1), keep_dims); });
    return total / cast<float>(cols);
  };

  auto mean = mean_of(part);
  auto variance = mean_of([&](const Index& left) {
    auto centred = where(left + arange(tile.cols) < cols, part(left) - mean, 0);
    return centred * centred;
  });
  auto scale = rsqrt(variance + epsilon);
  for_each_part(tile, cols, [&](const Index& left) {
    auto unit = (part(left) - mean) * scale;
    out.store({top, left}, cast<T>(unit * weight.load({left}, {tile.cols}) + bias.load({left}, {tile.cols})));
  });
}

template <class T>
void run(const Stream& stream, Matrix<T> out, Matrix<const T> in, Vector<const T> weight, Vector<const T> bias,
         float epsilon, const Config& overrides) {
  static const Kernel kernel("layer_norm", layer_norm_kernel<T>);
  expect_sizes("layer_norm", "out", out.sizes(), in.sizes());
  expect_sizes("layer_norm", "weight", weight.sizes(), std::array{in.size(1)});
  expect_sizes("layer_norm", "bias", bias.sizes(), std::array{in.size(1)});
  expect_finite_and_not_negative("layer_norm", "epsilon", epsilon);
  const auto [grid, config, tile] = plan_rows(in.size(0), in.size(1), kMostHeld, overrides);
  launch(kernel, stream, grid, config, out, in, weight, bias, epsilon, tile);
}

}  // namespace

#define TW_DEFINE(T)                                                                               \
  void layer_norm(const Stream& stream, Matrix<T> out, Matrix<const T> in, Vector<const T> weight, \
                  Vector<const T> bias, float epsilon, const Config& config) {                     \
    run(stream, out, in, weight, bias, epsilon, config);                                           \
  }
TW_FOR_EACH_FLOAT(TW_DEFINE)

}  // namespace tw::kernels
