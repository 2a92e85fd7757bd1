// The cosines and sines of RoPE.
#include <tilewright/kernels/model.h>

#include <cmath>
#include <numbers>

#include "kernels/common/tiling.h"

namespace tw::kernels {
namespace {

constexpr int kRows = 4, kCols = 32;

/// In f64, since an f32 angle at position 100,000 is off by 0.004. Empty divisors read as ones.
void rope_table_kernel(View<float, 2> table, View<const int32_t, 1> positions, View<const float, 1> divisors,
                       Scalar<double> base, Scalar<double> scale, Scalar<double> ramp_start, Scalar<double> ramp_length,
                       Scalar<double> extrapolation, Scalar<double> magnitude, bool has_positions) {
  auto top = program_id(0) * kRows, left = program_id(1) * kCols, half = table.size(1) / 2;
  auto position = has_positions ? cast<double>(positions.load({top}, {kRows})) : cast<double>(top + arange(kRows));
  auto pair = cast<double>(left + arange(kCols));
  auto unscaled_share = extrapolation * (1 - clamp((pair - ramp_start) / ramp_length, 0, 1));
  auto frequency = pow(base, -pair / cast<double>(half)) / divisors.load({left}, {kCols}, 1) *
                   (scale + unscaled_share * (1 - scale));
  auto half_turns = position.as_column() * frequency * std::numbers::inv_pi;
  table.narrow(1, 0, half).store({top, left}, cast<float>(magnitude * cospi(half_turns)));
  table.narrow(1, half, half).store({top, left}, cast<float>(magnitude * sinpi(half_turns)));
}

void run(const char* function, const Stream& stream, const Matrix<float>& table,
         const std::optional<Vector<const int32_t>>& given_positions, const RopeFrequencies& frequencies) {
  static const Kernel kernel = chained_kernel("rope_table", rope_table_kernel);
  const auto& [base, given_divisors, scale, ramp_start, ramp_end, extrapolation, magnitude] = frequencies;
  const Vector<const int32_t> positions = given_positions.value_or(Vector<const int32_t>(nullptr, {0}));
  const Vector<const float> divisors = given_divisors.value_or(Vector<const float>(nullptr, {0}));
  const int64_t half = table.size(1) / 2;
  expect_setting(table.size(1) % 2 == 0, function, "table.size(1)", table.size(1), "even");
  expect_setting(base > 0 && std::isfinite(base), function, "base", base, "positive and finite");
  if (given_positions) expect_sizes(function, "positions", positions.sizes(), {table.size(0)});
  if (given_divisors) expect_sizes(function, "divisors", divisors.sizes(), {half});
  expect_no_overlap(function, {{"table", table}}, {{"positions", positions}, {"divisors", divisors}});
  kernel.launch(stream, {ceil_div(table.size(0), kRows), ceil_div(half, kCols)}, table, unspecialized(positions),
                unspecialized(divisors), base, scale, ramp_start, std::max(ramp_end - ramp_start, 1e-3), extrapolation,
                magnitude, given_positions.has_value());
}

}  // namespace

void rope_table(const Stream& stream, Matrix<float> table, double base) {
  run("rope_table", stream, table, std::nullopt, {.base = base});
}

void rope_angles(const Stream& stream, Matrix<float> table, Vector<const int32_t> positions,
                 const RopeFrequencies& frequencies) {
  run("rope_angles", stream, table, positions, frequencies);
}

}  // namespace tw::kernels
