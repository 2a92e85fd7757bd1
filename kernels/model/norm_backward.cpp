// The gradients of rms_norm and layer_norm, which differ only in whether rows are centred and have a bias.
#include <tilewright/kernels/training.h>

#include <algorithm>

#include "kernels/model/common.h"

namespace tw::kernels {
namespace {

constexpr int kMostHeld = 8192;
constexpr int kWarpsPerMultiprocessor = 16;

void clear_kernel(View<float, 1> a, View<float, 1> b, int width) {
  for (const auto& vector : {a, b}) vector.store({program_id(0) * width}, zeros<float>({width}));
}

/// Adds up the rows of `terms`, and adds that to `total` from column `left` on.
void add_columns(const View<float, 1>& total, const Index& left, const Tile<float>& terms) {
  auto col = left + arange(terms.size(1));
  atomic_add(total.data() + col * total.stride(0), sum(terms, axis(0)), col < total.size(0), MemoryOrder::relaxed);
}

/// A program takes many rows. If it can hold one, it sums their shares of `d_weight` and `d_bias` in registers.
template <class T>
void norm_backward_kernel(View<T, 2> d_in, View<float, 1> d_weight, View<float, 1> d_bias, View<const T, 2> d_out,
                          View<const T, 2> in, View<const T, 1> weight, Scalar<float> epsilon, bool is_centred,
                          int stages, RowTile tile) {
  auto rows = in.size(0), cols = in.size(1);
  auto gain = reloader(tile, [&](const Index& left) { return weight.load({left}, {tile.cols}); });
  auto weight_terms = zeros<float>(tile.shape()), bias_terms = weight_terms;

  for (auto top : range(tile.top(), rows, num_programs(0) * tile.rows).stages(stages).independent()) {
    auto rows_of = [&](const View<const T, 2>& matrix) {
      return reloader(tile, [&](const Index& left) { return cast<float>(matrix.load({top, left}, tile.shape())); });
    };
    auto x = rows_of(in), dy = rows_of(d_out);
    auto d_unit = [&](const Index& left) { return dy(left) * gain(left); };
    auto mean = is_centred ? row_mean(tile, cols, x) : Tile<float>(0);
    auto drift = is_centred ? row_mean(tile, cols, d_unit) : Tile<float>(0);
    auto centred = [&](const Index& left) {
      return is_centred ? where(left + arange(tile.cols) < cols, x(left) - mean, 0) : x(left);
    };
    auto variance = row_mean(tile, cols, [&](const Index& left) { return centred(left) * centred(left); });
    auto overlap = row_mean(tile, cols, [&](const Index& left) { return centred(left) * d_unit(left); });
    // Rows past the last are zeros, and must add nothing even if epsilon is 0.
    auto scale = where(expand_dims(top + arange(tile.rows) < rows, 1), rsqrt(variance + epsilon), 0);

    for_each_part(tile, cols, [&](const Index& left) {
      auto unit = centred(left) * scale, gradient = dy(left);
      d_in.store({top, left}, cast<T>((gradient * gain(left) - drift - unit * (overlap * scale)) * scale));
      if (tile.is_whole) {
        weight_terms += gradient * unit;
        if (is_centred) bias_terms += gradient;
      } else {
        add_columns(d_weight, left, gradient * unit);
        if (is_centred) add_columns(d_bias, left, gradient);
      }
    });
  }
  if (!tile.is_whole) return;
  add_columns(d_weight, 0, weight_terms);
  if (is_centred) add_columns(d_bias, 0, bias_terms);
}

/// Each thread has 16 elements, since it holds up to five arrays of them.
Config backward_config(int64_t cols) {
  if (cols > kMostHeld) return {.tile_rows = 4, .tile_cols = 2048, .warps = 8, .stages = 1};
  if (cols <= 512) {
    const int width = extent_for(cols, 8, 512);
    return {.tile_rows = 2048 / width, .tile_cols = width, .warps = 4, .stages = 3};
  }
  const int warps = ceil_div(static_cast<int>(cols), 512);
  return {.tile_rows = 1, .tile_cols = warps * 512, .warps = warps, .stages = 3};
}

template <class T>
void run(const char* name, const Stream& stream, Matrix<T> d_in, Vector<float> d_weight, const Vector<float>* d_bias,
         Matrix<const T> d_out, Matrix<const T> in, Vector<const T> weight, float epsilon, const Config& overrides) {
  static const Kernel clear = chained_kernel("clear", clear_kernel);
  static const Kernel kernel = chained_kernel("norm_backward", norm_backward_kernel<T>);
  const auto [rows, cols] = in.sizes();
  expect_sizes(name, "d_in", d_in.sizes(), in.sizes());
  expect_sizes(name, "d_out", d_out.sizes(), in.sizes());
  expect_sizes(name, "weight", weight.sizes(), std::array{cols});
  expect_sizes(name, "d_weight", d_weight.sizes(), std::array{cols});
  if (d_bias) expect_sizes(name, "d_bias", d_bias->sizes(), std::array{cols});
  const Vector<float> bias_sums = d_bias ? *d_bias : Vector<float>(nullptr, {0});

  const DeviceInfo& device = stream.device().info();
  Config choice = backward_config(cols);
  const int stage_bytes = 2 * choice.tile_rows * choice.tile_cols * sizeof(T);
  choice.stages = std::min(choice.stages, std::max(1, (device.shared_bytes - 1024) / stage_bytes));
  const Config config = overridden(choice, overrides);
  const RowTile tile{config.tile_rows, config.tile_cols, cols <= config.tile_cols};
  const int programs =
      config.splits ? config.splits : device.multiprocessors * std::max(1, kWarpsPerMultiprocessor / config.warps);

  constexpr int kClearWidth = 1024;
  clear.launch(stream, ceil_div(cols, kClearWidth), d_weight, bias_sums, kClearWidth);
  launch(kernel, stream, std::min<int64_t>(ceil_div(rows, tile.rows), programs), config, d_in, d_weight, bias_sums,
         d_out, in, weight, epsilon, d_bias != nullptr, config.stages, tile);
}

}  // namespace

#define TW_DEFINE(T)                                                                                           \
  void rms_norm_backward(const Stream& stream, Matrix<T> d_in, Vector<float> d_weight, Matrix<const T> d_out,  \
                         Matrix<const T> in, Vector<const T> weight, float epsilon, const Config& config) {    \
    run("rms_norm_backward", stream, d_in, d_weight, nullptr, d_out, in, weight, epsilon, config);             \
  }                                                                                                            \
  void layer_norm_backward(const Stream& stream, Matrix<T> d_in, Vector<float> d_weight, Vector<float> d_bias, \
                           Matrix<const T> d_out, Matrix<const T> in, Vector<const T> weight, float epsilon,   \
                           const Config& config) {                                                             \
    run("layer_norm_backward", stream, d_in, d_weight, &d_bias, d_out, in, weight, epsilon, config);           \
  }
TW_FOR_EACH_FLOAT(TW_DEFINE)

}  // namespace tw::kernels
