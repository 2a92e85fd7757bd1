// copy, relu_add and transpose.
#include <algorithm>
#include <array>

#include "kernels/tiling.h"

namespace tw::kernels {
namespace {

struct Box {
  int rows, cols;
};

template <class T>
void copy_kernel(View<T, 2> out, View<const T, 2> in, Box tile) {
  auto top = program_id(1) * tile.rows, left = program_id(0) * tile.cols;
  out.store({top, left}, in.load({top, left}, {tile.rows, tile.cols}));
}

template <class T>
void relu_add_kernel(View<T, 2> out, View<const T, 2> x, View<const T, 2> y, Box tile) {
  auto top = program_id(1) * tile.rows, left = program_id(0) * tile.cols;
  auto sum = x.load({top, left}, {tile.rows, tile.cols}) + y.load({top, left}, {tile.rows, tile.cols});
  out.store({top, left}, maximum(sum, 0, keep_nan));
}

/// Each thread moves two 16-byte vectors of each array.
template <class T>
Config flat_config(int64_t cols) {
  constexpr int kElements = 4096 / sizeof(T);
  const int width = extent_for(cols, 8, kElements);
  return {.tile_rows = kElements / width, .tile_cols = width, .warps = 4};
}

/// For arrays of which some are dense along rows and some along columns.
Config crosswise_config() { return {.tile_rows = 64, .tile_cols = 64, .warps = 4}; }

template <class T>
bool is_column_major(const Matrix<T>& matrix) {
  return matrix.size(0) > 1 && (matrix.size(1) == 1 || std::abs(matrix.stride(0)) < std::abs(matrix.stride(1))) &&
         matrix.stride(0) != 0;
}

template <class Signature, class T, class... Inputs>
void launch_tiles(const Kernel<Signature>& kernel, const Stream& stream, const Config& overrides, Matrix<T> out,
                  Inputs... in) {
  if (is_column_major(out)) {
    out = out.transposed();
    ((in = in.transposed()), ...);
  }
  const Config config =
      overridden((is_column_major(in) || ...) ? crosswise_config() : flat_config<T>(out.size(1)), overrides);
  const int64_t band = int64_t{65535} * config.tile_rows;  // the most that a grid holds in y
  int64_t top = 0;
  do {
    const int64_t rows = std::min(band, out.size(0) - top);
    launch(kernel, stream, {ceil_div(out.size(1), config.tile_cols), ceil_div(rows, config.tile_rows)}, config,
           out.slice(0, top, rows), in.slice(0, top, rows)..., Box{config.tile_rows, config.tile_cols});
    top += rows;
  } while (top < out.size(0));
}

template <class T>
void run_copy(const Stream& stream, Matrix<T> out, Matrix<const T> in, const Config& config) {
  static const Kernel kernel("copy", copy_kernel<T>);
  expect_sizes("copy", "out", out.sizes(), in.sizes());
  launch_tiles(kernel, stream, config, out, in);
}

template <class T>
void run_relu_add(const Stream& stream, Matrix<T> out, Matrix<const T> x, Matrix<const T> y, const Config& config) {
  static const Kernel kernel("relu_add", relu_add_kernel<T>);
  expect_sizes("relu_add", "y", y.sizes(), x.sizes());
  expect_sizes("relu_add", "out", out.sizes(), x.sizes());
  launch_tiles(kernel, stream, config, out, x, y);
}

/// A copy to the transposed view.
template <class T>
void run_transpose(const Stream& stream, Matrix<T> out, Matrix<const T> in, const Config& config) {
  expect_sizes("transpose", "out", out.sizes(), in.transposed().sizes());
  if (out.data() == in.data() && in.size(0) > 1 && in.size(1) > 1)
    throw LaunchError("tw::kernels::transpose cannot work in place");
  run_copy(stream, out, in.transposed(), config);
}

template <class T>
Matrix<T> as_row(const Vector<T>& vector) {
  return {vector.data(), {1, vector.size(0)}, {0, vector.stride(0)}};
}

}  // namespace

void copy(const Stream& stream, Vector<f16> out, Vector<const f16> in, const Config& config) {
  run_copy(stream, as_row(out), as_row(in), config);
}

void copy(const Stream& stream, Vector<bf16> out, Vector<const bf16> in, const Config& config) {
  run_copy(stream, as_row(out), as_row(in), config);
}

void copy(const Stream& stream, Vector<float> out, Vector<const float> in, const Config& config) {
  run_copy(stream, as_row(out), as_row(in), config);
}

void copy(const Stream& stream, Matrix<f16> out, Matrix<const f16> in, const Config& config) {
  run_copy(stream, out, in, config);
}

void copy(const Stream& stream, Matrix<bf16> out, Matrix<const bf16> in, const Config& config) {
  run_copy(stream, out, in, config);
}

void copy(const Stream& stream, Matrix<float> out, Matrix<const float> in, const Config& config) {
  run_copy(stream, out, in, config);
}

void relu_add(const Stream& stream, Vector<f16> out, Vector<const f16> x, Vector<const f16> y, const Config& config) {
  run_relu_add(stream, as_row(out), as_row(x), as_row(y), config);
}

void relu_add(const Stream& stream, Vector<bf16> out, Vector<const bf16> x, Vector<const bf16> y,
              const Config& config) {
  run_relu_add(stream, as_row(out), as_row(x), as_row(y), config);
}

void relu_add(const Stream& stream, Vector<float> out, Vector<const float> x, Vector<const float> y,
              const Config& config) {
  run_relu_add(stream, as_row(out), as_row(x), as_row(y), config);
}

void relu_add(const Stream& stream, Matrix<f16> out, Matrix<const f16> x, Matrix<const f16> y, const Config& config) {
  run_relu_add(stream, out, x, y, config);
}

void relu_add(const Stream& stream, Matrix<bf16> out, Matrix<const bf16> x, Matrix<const bf16> y,
              const Config& config) {
  run_relu_add(stream, out, x, y, config);
}

void relu_add(const Stream& stream, Matrix<float> out, Matrix<const float> x, Matrix<const float> y,
              const Config& config) {
  run_relu_add(stream, out, x, y, config);
}

void transpose(const Stream& stream, Matrix<f16> out, Matrix<const f16> in, const Config& config) {
  run_transpose(stream, out, in, config);
}

void transpose(const Stream& stream, Matrix<bf16> out, Matrix<const bf16> in, const Config& config) {
  run_transpose(stream, out, in, config);
}

void transpose(const Stream& stream, Matrix<float> out, Matrix<const float> in, const Config& config) {
  run_transpose(stream, out, in, config);
}

}  // namespace tw::kernels
