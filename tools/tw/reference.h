// What the library's kernels compute, in float64 on the host.
#pragma once

#include <tilewright/detail/export.h>
#include <tilewright/types.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

namespace tw::cli {

/// A row-major matrix. A vector is one row.
struct Table {
  int64_t rows = 0, cols = 0;
  std::vector<double> values = std::vector<double>(rows * cols);

  double& operator()(int64_t row, int64_t col) { return values[row * cols + col]; }
  double operator()(int64_t row, int64_t col) const { return values[row * cols + col]; }
};

/// An exact result, and how far from it f32 arithmetic may end before the result is rounded to its type.
struct Expected {
  Table exact;
  Table slack{exact.rows, exact.cols};
};

/// Half a unit in the last place of an f32, as a share of its value.
inline constexpr double kF32Error = 0x1p-24;

/// The error of an f32 sum of `count` terms, as a share of the sum of their magnitudes.
TW_API double sum_error(int64_t count);

/// `value` as an element of `type` holds it.
TW_API double round_to(DType type, double value);

/// The slack that lets a stochastically rounded 16-bit `value` be either of its neighbours. An f32 gets none.
inline double stochastic_slack(DType type, double value) {
  if (size_of(type) > 2) return 0;
  const bool is_f16 = type == DType::f16;
  return std::ldexp(1.0, std::max(std::ilogb(value), is_f16 ? -14 : -126) - (is_f16 ? 11 : 8));
}

namespace reference {

TW_API Expected copy(const Table& in);
TW_API Expected relu_add(const Table& x, const Table& y);
TW_API Expected transpose(const Table& in);
TW_API Expected softmax(const Table& in);
TW_API Expected layer_norm(const Table& in, const Table& weight, const Table& bias, double epsilon);
TW_API Expected masked_mean(const Table& in, const Table& keep);
TW_API Expected cumsum(const Table& in);
TW_API Expected matmul(const Table& a, const Table& b, bool tf32);

}  // namespace reference

struct Comparison {
  int64_t checked = 0, wrong = 0;
  double largest_error = 0;
  /// Describes the first wrong element.
  std::string first_wrong;
};

/// An element is right if some value within the slack rounds to it. NaN matches NaN.
TW_API Comparison compare(const Table& actual, const Expected& expected, DType type);

TW_API std::string to_string(const Comparison& comparison);

}  // namespace tw::cli
