#include "kernels/quantized/prepare_rows.h"

#include "kernels/common/launch.h"
#include "kernels/quantized/linear_kernel.h"

namespace tw::kernels {
namespace {

struct Preparation {
  BlockFormat format;
  bool has_norm, gathers, is_scaled, prefetches;
  int cols;
  /// A program has a whole row.
  bool holds_row;
};

/// Of a whole row: its sum of squares, and its greatest magnitude and gain.
struct RowSizes {
  void add(const Tile<float>& x, const std::optional<Tile<float>>& gains) {
    squares += sum(x * x);
    peak = maximum(peak, max(abs(x)));
    if (gains) peak_gain = maximum(peak_gain, max(abs(*gains)));
  }

  Scalar<float> squares = 0, peak = 0, peak_gain = 0;
};

/// A power of two that brings `size` between 2^14 and 2^15.
Scalar<float> scale_for(const Scalar<float>& size) { return power_below(clamp(size, 0x1p-100F, 0x1p127F)) * 0x1p-14F; }

/// Program `(i, j)` writes `cols` columns of row `i`.
void prepare_kernel(View<void, 2> out, View<float, 2> scales, View<const void, 2> x, View<const void, 1> norm,
                    Scalar<float> epsilon, View<const int32_t, 1> a_rows, Preparation how) {
  const int cols = how.cols, chunks = cols / kPartWeights;
  release_next_grid();
  if (how.prefetches) prefetch_gains(norm);
  wait_for_prior_grid();
  const Index slot = program_id(0), part = how.holds_row ? Index(0) : program_id(1);
  const Index row = how.gathers ? Index(a_rows.load({slot})) : slot;
  const auto gains_of = [&](const Index& columns) {
    return how.has_norm ? std::optional(load_columns(norm, columns)) : std::nullopt;
  };
  const Index columns =
      how.format.decode ? ChunkColumns(how.format, part * chunks + arange(chunks)).columns : part * cols + arange(cols);
  Tile<float> values = load_columns(x, row, columns);
  const std::optional<Tile<float>> gains = gains_of(columns);

  RowSizes sizes;
  if (how.holds_row)
    sizes.add(values, gains);
  else if (how.has_norm || how.is_scaled)
    for (auto left : range(0, x.size(1), cols).stages(1))
      sizes.add(load_columns(x, row, left + arange(cols)), gains_of(left + arange(cols)));
  if (gains) {
    RowNorm rms(sizes.squares, x.size(1), epsilon);
    when(!rms.is_accurate, [&] { rms.factor = accurate_norm_factor(x, row, epsilon); });
    values = where(columns < x.size(1), values * rms.factor * *gains, 0);
    sizes.peak = sizes.peak * rms.factor * sizes.peak_gain;
  }
  if (how.is_scaled) {
    const Scalar<float> scale = scale_for(sizes.peak);
    values *= inverse_of_power(scale);
    when(part == 0, [&] { scales.store({slot, 0}, scale); });
  }
  out.visit<f16, bf16, float>([&]<class T>(const View<T, 2>& typed) {
    auto rounded = reshape(cast<T>(values), {1, cols});
    // Each four go into the order of `paired_weights_of`.
    if (how.format.decode) rounded = interleave_pairs(transpose(reshape(rounded, {cols / 4, 2, 2})), 1, kPartWeights);
    typed.store({slot, part * cols}, rounded);
  });
}

}  // namespace

void prepare_rows(const Stream& stream, const Matrix<void>& out, const Matrix<float>& scales,
                  const Matrix<const void>& x, const BlockFormat& format, const LinearOptions& options) {
  static const Kernel kernel("linear_prepare", unchanging(prepare_kernel), {.dependent_launch = true});
  constexpr int64_t kStep = 2048, kMaxCols = 16384, kMaxWarps = 16;
  const bool has_norm = options.norm.has_value(), is_scaled = scales.size(0) > 0;
  const bool gathers = options.routing && options.routing->a_rows;
  // A program that needs the sizes of a whole row should hold all of it.
  const int64_t cols =
      has_norm || is_scaled ? std::clamp(ceil_div(out.size(1), kStep) * kStep, kStep, kMaxCols) : kStep;
  const int64_t parts = std::max<int64_t>(ceil_div(out.size(1), cols), 1);
  const auto warps = static_cast<int>(cols / 512 > kMaxWarps ? cols / 1024 : cols / 512);
  kernel.launch(
      stream, {out.size(0), parts}, {.warps = warps}, out, scales, x,
      options.norm.value_or(view<const float>(nullptr, 0)), options.epsilon,
      gathers ? *options.routing->a_rows : view<const int32_t>(nullptr, 0),
      Preparation{format, has_norm, gathers, is_scaled, has_norm && stream.device().info().target->has_dependent_launch,
                  static_cast<int>(cols), parts == 1});
}

}  // namespace tw::kernels
