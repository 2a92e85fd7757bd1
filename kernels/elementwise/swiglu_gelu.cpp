#include <tilewright/kernels/epilogue.h>
#include <tilewright/kernels/model.h>

#include "kernels/elementwise/elementwise.h"

namespace tw::kernels {
namespace {

void swiglu_kernel(View<void, 2> out, View<const void, 2> gate, View<const void, 2> up, TileShape tile) {
  auto top = program_id(1) * tile.rows, left = program_id(0) * tile.cols;
  auto x = gate.load<float>({top, left}, {tile.rows, tile.cols});
  out.store({top, left}, activate(x, Activation::silu) * up.load<float>({top, left}, {tile.rows, tile.cols}));
}

void gelu_kernel(View<void, 2> out, View<const void, 2> in, TileShape tile, GeluForm form) {
  auto top = program_id(1) * tile.rows, left = program_id(0) * tile.cols;
  auto x = in.load<float>({top, left}, {tile.rows, tile.cols});
  out.store({top, left}, activate(x, form == GeluForm::erf ? Activation::gelu : Activation::gelu_tanh));
}

}  // namespace

void swiglu(const Stream& stream, Matrix<void> out, Matrix<const void> gate, Matrix<const void> up,
            const Config& config) {
  static const Kernel kernel = chained_kernel("swiglu", swiglu_kernel);
  expect_floats("swiglu", {{"out", out.dtype()}, {"gate", gate.dtype()}, {"up", up.dtype()}});
  expect_sizes("swiglu", "up", up.sizes(), gate.sizes());
  expect_sizes("swiglu", "out", out.sizes(), gate.sizes());
  expect_no_overlap("swiglu", {{"out", out}}, {{"gate", gate, "out"}, {"up", up, "out"}});
  launch_tiles(kernel, stream, config, {}, out, gate, up);
}

void gelu(const Stream& stream, Matrix<void> out, Matrix<const void> in, GeluForm form, const Config& config) {
  static const Kernel kernel = chained_kernel("gelu", gelu_kernel);
  expect_floats("gelu", {{"out", out.dtype()}, {"in", in.dtype()}});
  expect_sizes("gelu", "out", out.sizes(), in.sizes());
  expect_no_overlap("gelu", {{"out", out}}, {{"in", in, "out"}});
  launch_tiles(kernel, stream, config, std::tuple{form}, out, in);
}

}  // namespace tw::kernels
