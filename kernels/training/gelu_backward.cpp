#include <tilewright/kernels/epilogue.h>
#include <tilewright/kernels/gradients.h>
#include <tilewright/vjp.h>

#include "kernels/elementwise/elementwise.h"

namespace tw::kernels {
namespace {

template <class T>
void gelu_backward_kernel(View<T, 2> d_in, View<const T, 2> d_out, View<const T, 2> in, TileShape tile, GeluForm form) {
  auto top = program_id(1) * tile.rows, left = program_id(0) * tile.cols;
  const auto gelu = [&](const Tile<T>& x) {
    return activate(x, form == GeluForm::erf ? Activation::gelu : Activation::gelu_tanh);
  };
  auto gradient = d_out.load({top, left}, {tile.rows, tile.cols});
  auto [out, pullback] = vjp(gelu, in.load({top, left}, gradient.shape()));
  d_in.store({top, left}, pullback(gradient));
}

template <class T>
void run(const Stream& stream, Matrix<T> d_in, Matrix<const T> d_out, Matrix<const T> in, GeluForm form,
         const Config& config) {
  constexpr const char* kName = "gelu_backward";
  static const Kernel kernel = chained_kernel(kName, gelu_backward_kernel<T>);
  expect_sizes(kName, "d_in", d_in.sizes(), in.sizes());
  expect_sizes(kName, "d_out", d_out.sizes(), in.sizes());
  expect_no_overlap(kName, {{"d_in", d_in}}, {{"d_out", d_out, "d_in"}, {"in", in, "d_in"}});
  launch_tiles(kernel, stream, config, std::tuple{form}, d_in, d_out, in);
}

}  // namespace

#define TW_DEFINE(T)                                                                                                 \
  void gelu_backward(const Stream& stream, Matrix<T> d_in, Matrix<const T> d_out, Matrix<const T> in, GeluForm form, \
                     const Config& config) {                                                                         \
    run(stream, d_in, d_out, in, form, config);                                                                      \
  }
TW_FOR_EACH_FLOAT(TW_DEFINE)

}  // namespace tw::kernels
