#include <tilewright/backward.h>
#include <tilewright/kernels/gradients.h>

#include "kernels/elementwise/elementwise.h"

namespace tw::kernels {
namespace {

/// Only its backward pass runs.
template <class T>
void repeat_rows(View<T, 2> out, View<const T, 1> bias, TileShape tile) {
  auto top = program_id(0) * tile.rows, left = program_id(1) * tile.cols;
  out.store({top, left}, broadcast_to(bias.load({left}, {tile.cols}), {tile.rows, tile.cols}));
}

template <class T>
void run(const Stream& stream, Vector<T> d_bias, Matrix<const T> d_out, const Config& overrides) {
  constexpr const char* kName = "bias_backward";
  static const Backward backward("bias", unchanging(repeat_rows<T>));
  expect_sizes(kName, "d_bias", d_bias.sizes(), std::array{d_out.size(1)});
  expect_no_overlap(kName, {{"d_bias", d_bias}}, {{"d_out", d_out}});
  const Config config = overridden({.tile_rows = 16, .tile_cols = 256}, overrides);
  const auto [rows, cols] = d_out.sizes();
  const int64_t most_cols = Grid::kMaxYZ * config.tile_cols;
  for (int64_t left = 0; left < cols; left += most_cols) {
    const int64_t width = std::min(most_cols, cols - left);
    backward.launch(stream, {ceil_div(rows, config.tile_rows), ceil_div(width, config.tile_cols)},
                    with_grad(Matrix<T>(nullptr, {rows, width}), d_out.narrow(1, left, width)),
                    with_grad(Vector<const T>(nullptr, {width}), d_bias.narrow(0, left, width)),
                    {config.tile_rows, config.tile_cols});
  }
}

}  // namespace

#define TW_DEFINE(T)                                                                                        \
  void bias_backward(const Stream& stream, Vector<T> d_bias, Matrix<const T> d_out, const Config& config) { \
    run(stream, d_bias, d_out, config);                                                                     \
  }
TW_FOR_EACH_FLOAT(TW_DEFINE)

}  // namespace tw::kernels
