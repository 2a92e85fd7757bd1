// swiglu and gelu.
#include <tilewright/kernels/model.h>

#include <numbers>

#include "kernels/elementwise.h"
#include "kernels/model/common.h"

namespace tw::kernels {
namespace {

template <class T>
void swiglu_kernel(View<T, 2> out, View<const T, 2> gate, View<const T, 2> up, Box tile) {
  auto top = program_id(1) * tile.rows, left = program_id(0) * tile.cols;
  auto x = cast<float>(gate.load({top, left}, {tile.rows, tile.cols}));
  out.store({top, left}, cast<T>(x * fast::sigmoid(x) * up.load({top, left}, {tile.rows, tile.cols})));
}

/// The normal distribution's cumulative probability, or the curve that stands in for it.
Tile<float> gelu_gate(const Tile<float>& x, GeluForm form) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  if (form == GeluForm::erf) return 0.5 + 0.5 * erf(x * (1 / sqrt2));
  // (1 + tanh(u)) / 2 is sigmoid(2u), whose fast form is 2,000 times as close as that of tanh.
  constexpr double kSlope = 2 * sqrt2 * inv_sqrtpi;
  return fast::sigmoid(x * (kSlope + kSlope * 0.044715 * x * x));
}

template <class T>
void gelu_kernel(View<T, 2> out, View<const T, 2> in, Box tile, GeluForm form) {
  auto top = program_id(1) * tile.rows, left = program_id(0) * tile.cols;
  auto x = cast<float>(in.load({top, left}, {tile.rows, tile.cols}));
  out.store({top, left}, cast<T>(x * gelu_gate(x, form)));
}

template <class T>
void run_swiglu(const Stream& stream, Matrix<T> out, Matrix<const T> gate, Matrix<const T> up, const Config& config) {
  static const Kernel kernel = chained_kernel("swiglu", swiglu_kernel<T>);
  expect_sizes("swiglu", "up", up.sizes(), gate.sizes());
  expect_sizes("swiglu", "out", out.sizes(), gate.sizes());
  launch_tiles(kernel, stream, config, {}, out, gate, up);
}

template <class T>
void run_gelu(const Stream& stream, Matrix<T> out, Matrix<const T> in, GeluForm form, const Config& config) {
  static const Kernel kernel = chained_kernel("gelu", gelu_kernel<T>);
  expect_sizes("gelu", "out", out.sizes(), in.sizes());
  launch_tiles(kernel, stream, config, std::tuple{form}, out, in);
}

}  // namespace

#define TW_DEFINE(T)                                                                                                 \
  void swiglu(const Stream& stream, Matrix<T> out, Matrix<const T> gate, Matrix<const T> up, const Config& config) { \
    run_swiglu(stream, out, gate, up, config);                                                                       \
  }                                                                                                                  \
  void gelu(const Stream& stream, Matrix<T> out, Matrix<const T> in, GeluForm form, const Config& config) {          \
    run_gelu(stream, out, in, form, config);                                                                         \
  }
TW_FOR_EACH_FLOAT(TW_DEFINE)

}  // namespace tw::kernels
