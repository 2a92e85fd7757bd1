// The gradients of rms_norm and layer_norm, which differ only in whether rows are centred and have a bias.
#include <tilewright/kernels/training.h>
#include <tilewright/scratch.h>

#include <algorithm>
#include <vector>

#include "kernels/common/row_loop.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/norm/statistics.h"

namespace tw::kernels {
namespace {

constexpr int kMaxHeldCols = 16384;
/// Longer rows would spill in the plain kernel, and go to the wide one.
constexpr int kMaxPlainCols = 10240;
/// The longest rows of layer_norm whose four f32 arrays fit in a multiprocessor's registers.
constexpr int kMaxColsOfFourArrays = 12288;
/// What a warp takes at once.
constexpr int kWarpCols = 256;

using Pair = std::tuple<Tile<float>, Tile<float>>;

Pair sum_rows(const Pair& terms) {
  return reduce(terms, axis(-1), [](auto a, auto b, auto c, auto d) { return Pair{a + c, b + d}; }, keep_dims);
}

/// The means of two terms along each row, in one reduction across the warps. The terms must be 0 past the row's end.
template <class Terms>
Pair row_means(const RowTile& tile, const Index& cols, Terms terms) {
  auto first = zeros<float>({tile.rows, 1}), second = first;
  for_each_part(tile, cols, [&](const Index& left) {
    auto [a, b] = sum_rows(terms(left));
    first += a;
    second += b;
  });
  auto inverse_cols = 1 / cast<float>(cols);
  return {first * inverse_cols, second * inverse_cols};
}

/// A program takes many rows, and stores its partial sums of `d_weight` in `partials[0]` and of `d_bias` in
/// `partials[1]`. With `g = d_out * weight`, `d_in = (g - mean(g) - x_hat * mean(g * x_hat)) * rstd`.
template <class T>
void norm_backward_kernel(View<T, 2> d_in, View<float, 3> partials, View<const T, 2> d_out, View<const T, 2> in,
                          View<const T, 1> weight, Scalar<float> epsilon, Norm norm, int stages, RowTile tile) {
  const bool is_centred = norm == Norm::layer;
  auto rows = in.size(0), cols = in.size(1);
  auto gain = reloader(tile, [&](const Index& left) { return weight.load({left}, {tile.cols}); });
  const int outputs = is_centred ? 2 : 1;
  // If it can hold whole rows, the partial sums stay in registers to the end.
  std::vector terms(outputs, zeros<float>(tile.shape()));

  const Range tops = range(tile.top(), rows, num_programs(0) * tile.rows);
  for (auto top : tile.holds_row ? tops.stages(stages).independent() : tops) {
    auto rows_of = [&](const View<const T, 2>& matrix) {
      return reloader(tile, [&](const Index& left) { return cast<float>(matrix.load({top, left}, tile.shape())); });
    };
    // Rows past the last are zeros, and must add nothing even if epsilon is 0.
    auto is_row = tile.rows == 1 ? Tile<bool>(true) : expand_dims(top + arange(tile.rows) < rows, 1);
    auto x = rows_of(in), dy = rows_of(d_out);
    auto g = [&](const Index& left) { return dy(left) * gain(left); };
    Tile<float> mean = 0, mean_g = 0;
    if (is_centred)
      std::tie(mean, mean_g) = row_means(tile, cols, [&](const Index& left) { return Pair{x(left), g(left)}; });
    const auto masked = [&](const Index& left, const Tile<float>& value) {
      return is_centred ? where(left + arange(tile.cols) < cols, value, 0) : value;
    };
    auto centred = [&](const Index& left) { return is_centred ? masked(left, x(left) - mean) : x(left); };
    auto [variance, covariance] = row_means(tile, cols, [&](const Index& left) {
      auto value = centred(left);
      return Pair{value * value, value * g(left)};
    });

    // For a whole row, `x_hat` is `held * scale`. The rare path reads the row again, so that `x` needs no registers.
    auto held = tile.holds_row ? centred(0) : Tile<float>(0);
    auto scale = where(is_row, rsqrt(variance + epsilon), 0), projection = covariance * scale;
    const auto recompute = [&](const RowStatistics& exact) {
      scale = 1;
      projection = 0;
      for_each_part(tile, cols, [&](const Index& left) {
        auto x_hat = masked(left, exact.normalized(cast<float>(in.load({top, left}, tile.shape()))));
        if (tile.holds_row) held = where(is_row, x_hat, 0);
        projection += sum(x_hat * g(left), axis(1), keep_dims) * (1 / cast<float>(cols));
      });
    };
    const RowStatistics row = row_statistics(norm, {in, top, tile.cols}, mean, variance, epsilon, recompute);

    for_each_part(tile, cols, [&](const Index& left) {
      auto x_hat = tile.holds_row ? held * scale : where(is_row, row.normalized(x(left)), 0);
      auto gradient = dy(left);
      d_in.store({top, left}, cast<T>((gradient * gain(left) - mean_g - x_hat * projection) * row.rstd()));
      const std::array new_terms{gradient * x_hat, gradient};
      for (int which = 0; which < outputs; ++which) {
        if (tile.holds_row) {
          terms[which] += new_terms[which];
        } else {
          auto partial = sum(new_terms[which], axis(0));
          when(top != tile.top(), [&] { partial += partials.load({which, program_id(0), left}, {tile.cols}); });
          partials.store({which, program_id(0), left}, partial);
        }
      }
    });
  }
  if (tile.holds_row)
    for (int which = 0; which < outputs; ++which) partials.store({which, program_id(0), 0}, sum(terms[which], axis(0)));
}

/// Shared memory has no room for two stages of three rows of f32.
template <class T>
constexpr bool kPrefetchesWeight = sizeof(T) == 2;

/// A row is `parts` tiles of `cols`.
struct WideRow {
  int parts, cols;
  /// It is not held until its gradient is known, but read again from the L2 cache.
  bool is_reread;
};

/// The same for rows that would spill. With one more reduction across the warps, the partial sums are updated first,
/// and `d_out` and the weight need not stay in registers.
template <class T>
void wide_backward_kernel(View<T, 2> d_in, View<float, 3> partials, View<const T, 2> d_out, View<const T, 2> in,
                          View<const T, 1> weight, Scalar<float> epsilon, Norm norm, int stages, WideRow wide) {
  const bool is_centred = norm == Norm::layer;
  auto cols = in.size(1);
  auto inverse_cols = 1 / cast<float>(cols);
  const auto for_each = [&](auto body) {
    for (int part = 0; part < wide.parts; ++part) body(part, part * wide.cols);
  };
  const auto mean_of = [&](auto term) {
    auto total = zeros<float>({wide.cols});
    for_each([&](int part, int) { total += term(part); });
    return sum(total) * inverse_cols;
  };
  const auto load = [&](const Index& row, const Index& left, int width) {
    return cast<float>(in.load({row, left}, {width}));
  };
  std::vector d_weight(wide.parts, zeros<float>({wide.cols})), d_bias = d_weight;

  for (auto row : range(program_id(0), in.size(0), num_programs(0)).stages(stages).independent()) {
    std::vector x_hat(wide.parts, zeros<float>({wide.cols})), g = x_hat;
    for_each([&](int part, int left) { x_hat[part] = load(row, left, wide.cols); });
    Tile<float> mean = 0;
    if (is_centred) {
      mean = mean_of([&](int part) { return x_hat[part]; });
      for_each(
          [&](int part, int left) { x_hat[part] = where(left + arange(wide.cols) < cols, x_hat[part] - mean, 0); });
    }
    auto variance = reshape(mean_of([&](int part) { return x_hat[part] * x_hat[part]; }), {1, 1});
    const auto recompute = [&](const RowStatistics& exact) {
      for_each([&](int part, int left) {
        x_hat[part] = where(left + arange(wide.cols) < cols, ravel(exact.centred(load(row, left, wide.cols))), 0);
      });
    };
    const RowSource source(in, row, wide.parts * wide.cols);
    const RowStatistics statistics = row_statistics(norm, source, mean, variance, epsilon, recompute);

    for_each([&](int part, int) { x_hat[part] *= reshape(statistics.inverse_deviation, {}); });

    auto g_sums = zeros<float>({wide.cols}), projections = g_sums;
    for_each([&](int part, int left) {
      // Loads outside the branch are pipelined through shared memory.
      auto gradient = d_out.load({row, left}, {wide.cols});
      Tile<T> gain;
      if (kPrefetchesWeight<T>) gain = weight.load({left}, {wide.cols});
      // The branch also keeps ptxas from starting on all parts at once, for which it has no registers.
      when(left < cols, [&] {
        d_weight[part] += gradient * x_hat[part];
        if (is_centred) d_bias[part] += gradient;
        g[part] = cast<float>(gradient) * (kPrefetchesWeight<T> ? gain : weight.load({left}, {wide.cols}));
        g_sums += g[part];
        projections += g[part] * x_hat[part];
      });
    });
    const Pair totals = sum_rows({g_sums, projections});
    auto mean_g = is_centred ? std::get<0>(totals) * inverse_cols : Tile<float>(0),
         projection = std::get<1>(totals) * inverse_cols;

    const auto finish = [&](const Index& left, const Tile<float>& own_x_hat, const Tile<float>& own_g) {
      d_in.store({row, left}, cast<T>((own_g - mean_g - own_x_hat * projection) * reshape(statistics.rstd(), {})));
    };
    if (wide.is_reread) {
      const int width = ceil_div(wide.parts, 2) * wide.cols;
      for (auto left : range(0, cols, width).independent())
        finish(left, ravel(statistics.normalized(load(row, left, width))),
               cast<float>(d_out.load({row, left}, {width})) * weight.load({left}, {width}));
    } else {
      for_each([&](int part, int left) { finish(left, x_hat[part], g[part]); });
    }
  }
  for_each([&](int part, int left) {
    partials.store({0, program_id(0), left}, d_weight[part]);
    if (is_centred) partials.store({1, program_id(0), left}, d_bias[part]);
  });
}

void reduce_partials_kernel(View<float, 1> d_weight, View<float, 1> d_bias, View<const float, 3> partials,
                            TileShape tile) {
  auto which = program_id(1), left = program_id(0) * tile.cols;
  auto total = zeros<float>({tile.rows, tile.cols});
  for (auto top : range(0, partials.size(1), tile.rows)) total += partials.load({which, top, left}, total.shape());
  auto sums = sum(total, axis(0));
  when(which == 0, [&] { d_weight.store({left}, sums); }).otherwise([&] { d_bias.store({left}, sums); });
}

Config backward_config(int64_t cols) {
  if (cols > kMaxHeldCols) return {.tile_rows = 2, .tile_cols = 4096, .warps = 16};
  if (cols <= 512) {
    constexpr int kElements = 2048;
    const int width = extent_for(cols, 8, 512);
    return {.tile_rows = kElements / width, .tile_cols = width, .warps = RowLoop::for_tile(kElements).warps};
  }
  const auto vectors = static_cast<int>(ceil_div(cols, kWarpCols));
  const int each = ceil_div(vectors, RowLoop::for_tile(int64_t{vectors} * kWarpCols).warps);
  const int warps = ceil_div(vectors, each);
  return {.tile_rows = 1, .tile_cols = warps * each * kWarpCols, .warps = warps};
}

template <class T>
void run(const char* name, const Stream& stream, Matrix<T> d_in, Vector<float> d_weight, const Vector<float>* d_bias,
         Matrix<const T> d_out, Matrix<const T> in, Vector<const T> weight, float epsilon, const Config& overrides) {
  static const Kernel reduce_partials = chained_kernel("reduce_partials", reduce_partials_kernel);
  static const Kernel kernel = chained_kernel("norm_backward", norm_backward_kernel<T>);
  static const Kernel wide_kernel = chained_kernel("wide_norm_backward", wide_backward_kernel<T>);
  const auto [rows, cols] = in.sizes();
  expect_sizes(name, "d_in", d_in.sizes(), in.sizes());
  expect_sizes(name, "d_out", d_out.sizes(), in.sizes());
  expect_sizes(name, "weight", weight.sizes(), std::array{cols});
  expect_sizes(name, "d_weight", d_weight.sizes(), std::array{cols});
  if (d_bias) expect_sizes(name, "d_bias", d_bias->sizes(), std::array{cols});
  const Vector<float> none(nullptr, {0});
  expect_no_overlap(name, {{"d_in", d_in}, {"d_weight", d_weight}, {"d_bias", d_bias ? *d_bias : none}},
                    {{"d_out", d_out, "d_in"}, {"in", in, "d_in"}, {"weight", weight}});
  expect_finite_and_not_negative(name, "epsilon", epsilon);

  const DeviceInfo& device = stream.device().info();
  Config config = overridden(backward_config(cols), overrides);
  const bool is_centred = d_bias != nullptr;
  const Norm norm = is_centred ? Norm::layer : Norm::rms;
  const bool is_wide =
      cols > kMaxPlainCols && cols <= kMaxHeldCols && overrides.tile_rows == 0 && overrides.tile_cols == 0;
  const RowTile tile{config.tile_rows, config.tile_cols, cols <= config.tile_cols};
  const RowLoop loop = RowLoop::for_tile(int64_t{tile.rows} * tile.cols).with_warps(config.warps);
  const int64_t part = int64_t{config.warps} * kWarpCols, parts = ceil_div(tile.cols, part);
  // The buffer for each part of a wide row may be padded to a power of 2.
  const int64_t staged_cols = is_wide ? parts * extent_for(part, 1, kMaxHeldCols) : tile.cols;
  const int64_t stage_bytes = (is_wide && kPrefetchesWeight<T> ? 3 : 2) * staged_cols * tile.rows * sizeof(T);
  const int64_t fitting = tile.holds_row ? (device.shared_bytes / loop.resident - 1024) / stage_bytes : 1;
  if (config.stages == 0) config.stages = static_cast<int>(std::clamp<int64_t>(fitting, 1, loop.stages(stage_bytes)));
  const int64_t iterations = ceil_div(rows, tile.rows);
  const int64_t programs = std::min(iterations, config.splits ? config.splits : loop.programs(iterations, device));

  const int64_t outputs = d_bias ? 2 : 1, stride = ceil_div(cols, 16) * 16;
  const Scratch scratch(stream, outputs * programs * stride * sizeof(float));
  const auto partials =
      view(static_cast<float*>(scratch.data()), {outputs, programs, cols}, {programs * stride, stride, 1});
  if (is_wide) {
    launch(wide_kernel, stream, programs, config, d_in, partials, d_out, in, weight, epsilon, norm, config.stages,
           WideRow{static_cast<int>(parts), static_cast<int>(part), is_centred && cols > kMaxColsOfFourArrays});
  } else {
    Options options = options_of(config);
    options.max_registers = loop.max_registers(device);
    kernel.launch(stream, programs, options, d_in, partials, d_out, in, weight, epsilon, norm, config.stages, tile);
  }
  const TileShape summed = programs <= 256 ? TileShape{256, 32} : TileShape{512, 16};
  reduce_partials.launch(stream, {ceil_div(cols, summed.cols), outputs}, {.warps = 4}, d_weight,
                         d_bias ? *d_bias : d_weight, partials, summed);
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
