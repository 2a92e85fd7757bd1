#include "compiler/interp/special_functions.h"

#include <cmath>
#include <numbers>

namespace tw::interp {
namespace {

using Wide = long double;

constexpr Wide kPi = std::numbers::pi_v<Wide>;
constexpr Wide kErfSlope = 2 * std::numbers::inv_sqrtpi_v<Wide>;
constexpr Wide kSqrt2 = std::numbers::sqrt2_v<Wide>;
constexpr int kNewtonSteps = 12;

/// For |y| <= 1/2.
Wide solveErf(Wide y) {
  Wide x = y / kErfSlope;
  for (int step = 0; step < kNewtonSteps && y != 0; ++step) x -= (std::erf(x) - y) / (kErfSlope * std::exp(-x * x));
  return x;
}

Wide solveErfc(Wide y) {
  if (!(y >= 0 && y <= 2)) return NAN;
  if (y > 1.5) return -solveErfc(2 - y);
  if (y >= 0.5) return solveErf(1 - y);
  if (y == 0) return INFINITY;
  // Newton's method on log(erfc), which is concave, so that it converges from the right.
  Wide x = std::sqrt(-std::log(y));
  for (int step = 0; step < kNewtonSteps; ++step)
    x += std::log(std::erfc(x) / y) * std::erfc(x) / (kErfSlope * std::exp(-x * x));
  return x;
}

}  // namespace

double sinPi(double x) {
  const double turn = std::remainder(x, 2.0);
  const double folded = std::fabs(turn) > 0.5 ? std::copysign(1.0, turn) - turn : turn;
  return folded == 0 ? std::copysign(0.0, x) : static_cast<double>(std::sin(kPi * folded));
}

double cosPi(double x) { return static_cast<double>(std::sin(kPi * (0.5L - std::fabs(std::remainder(x, 2.0))))); }

double erfInverse(double y) {
  if (std::fabs(y) <= 0.5) return static_cast<double>(solveErf(y));
  return std::copysign(static_cast<double>(solveErfc(1 - std::fabs(y))), y);
}

double erfcInverse(double y) { return static_cast<double>(solveErfc(y)); }

double erfcScaled(double x) {
  const Wide square = Wide{x} * x;
  if (!(x > 20)) return static_cast<double>(std::exp(square) * std::erfc(Wide{x}));
  Wide sum = 1, term = 1;
  for (int n = 1; n < 16; ++n) sum += term *= -(2 * n - 1) / (2 * square);
  return static_cast<double>(sum * std::numbers::inv_sqrtpi_v<Wide> / x);
}

double normalCdf(double x) { return static_cast<double>(std::erfc(-x / kSqrt2) / 2); }

double normalCdfInverse(double p) { return static_cast<double>(-kSqrt2 * solveErfc(2 * Wide{p})); }

double besselI(int order, double x) {
  if (std::fabs(x) > 720) return order == 0 ? INFINITY : std::copysign(INFINITY, x);
  const Wide half = Wide{x} / 2;
  Wide term = order == 0 ? 1 : half, sum = term;
  for (int n = 1; std::fabs(term) > std::fabs(sum) * 0x1p-64L; ++n) sum += term *= half * half / (n * (n + order));
  return static_cast<double>(sum);
}

}  // namespace tw::interp
