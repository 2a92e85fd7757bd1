// relu_add and transpose.
#include "kernels/elementwise/elementwise.h"

#include <tilewright/kernels/elementwise.h>

namespace tw::kernels {
namespace {

template <class T>
void relu_add_kernel(View<T, 2> out, View<const T, 2> x, View<const T, 2> y, TileShape tile) {
  auto top = program_id(1) * tile.rows, left = program_id(0) * tile.cols;
  auto sum = x.load({top, left}, {tile.rows, tile.cols}) + y.load({top, left}, {tile.rows, tile.cols});
  out.store({top, left}, maximum(sum, 0, keep_nan));
}

template <class T>
void run_relu_add(const Stream& stream, Matrix<T> out, Matrix<const T> x, Matrix<const T> y, const Config& config) {
  static const Kernel kernel("relu_add", unchanging(relu_add_kernel<T>));
  expect_sizes("relu_add", "y", y.sizes(), x.sizes());
  expect_sizes("relu_add", "out", out.sizes(), x.sizes());
  expect_no_overlap("relu_add", {{"out", out}}, {{"x", x, "out"}, {"y", y, "out"}});
  launch_tiles(kernel, stream, config, {}, out, x, y);
}

/// A copy to the transposed view.
template <class T>
void run_transpose(const Stream& stream, Matrix<T> out, Matrix<const T> in, const Config& config) {
  expect_sizes("transpose", "out", out.sizes(), in.transposed().sizes());
  const Matrix<const T> transposed = in.transposed();
  expect_no_overlap("transpose", {{"out", out}}, {{"in.transposed()", transposed, "out"}});
  // Contiguous accesses of 256 bytes on both sides are faster, once there are tiles for every multiprocessor.
  const bool is_large = sizeof(T) == 2 && std::min(in.size(0), in.size(1)) >= 2048;
  const Config tiles = is_large ? Config{.tile_rows = 128, .tile_cols = 128, .warps = 8} : Config();
  copy(stream, out, transposed, overridden(tiles, config));
}

template <class T>
Matrix<T> as_row(const Vector<T>& vector) {
  return {vector.data(), {1, vector.size(0)}, {0, vector.stride(0)}};
}

}  // namespace

#define TW_DEFINE(T)                                                                                               \
  void relu_add(const Stream& stream, Vector<T> out, Vector<const T> x, Vector<const T> y, const Config& config) { \
    run_relu_add(stream, as_row(out), as_row(x), as_row(y), config);                                               \
  }                                                                                                                \
  void relu_add(const Stream& stream, Matrix<T> out, Matrix<const T> x, Matrix<const T> y, const Config& config) { \
    run_relu_add(stream, out, x, y, config);                                                                       \
  }                                                                                                                \
  void transpose(const Stream& stream, Matrix<T> out, Matrix<const T> in, const Config& config) {                  \
    run_transpose(stream, out, in, config);                                                                        \
  }
TW_FOR_EACH_FLOAT(TW_DEFINE)

}  // namespace tw::kernels
