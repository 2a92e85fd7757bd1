#include "runtime/sim/float_formats.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace tw::sim {
namespace {

struct Format {
  int exponent_bits, mantissa_bits;
  /// e4m3 spends its top exponent on finite values, but for one NaN.
  bool has_infinity = true;

  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  uint64_t sign() const { return uint64_t{1} << (exponent_bits + mantissa_bits); }
  uint64_t nan() const { return sign() - 1; }
  uint64_t infinity() const { return has_infinity ? sign() - (uint64_t{1} << mantissa_bits) : nan(); }
};

constexpr int kTf32UnusedBits = 13;

Format format_of(Type type) {
  switch (type) {
    case Type::F16:
      return {5, 10};
    case Type::BF16:
      return {8, 7};
    case Type::TF32:
      return {8, 10};
    case Type::E4M3:
      return {4, 3, false};
    case Type::E5M2:
      return {5, 2};
    case Type::F64:
      return {11, 52};
    default:
      return {8, 23};
  }
}

/// `magnitude / 2^shift`, rounded.
uint64_t shift_rounding(uint64_t magnitude, int shift, bool negative, Rounding rounding) {
  uint64_t kept = magnitude >> shift, dropped = zero_extend(magnitude, shift), half = uint64_t{1} << (shift - 1);
  switch (rounding) {
    case Rounding::NearestEven:
      return kept + (dropped + (kept & 1) > half ? 1 : 0);
    case Rounding::NearestAway:
      return kept + (dropped >= half ? 1 : 0);
    case Rounding::Zero:
      return kept;
    default:
      return kept + (dropped != 0 && negative == (rounding == Rounding::Down) ? 1 : 0);
  }
}

double power_of_two(int exponent) { return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52); }

}  // namespace

int precision_of(Type type) { return format_of(type).mantissa_bits + 1; }
int min_exponent_of(Type type) { return 1 - format_of(type).bias(); }

double decode_float(uint64_t bits, Type type) {
  if (type == Type::F64) return std::bit_cast<double>(bits);
  if (type == Type::F32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (type == Type::TF32) bits >>= kTf32UnusedBits;
  Format format = format_of(type);
  uint64_t magnitude = bits & (format.sign() - 1);
  double value = 0;
  if (magnitude >= format.infinity()) {
    bool infinite = format.has_infinity && magnitude == format.infinity();
    value = infinite ? std::numeric_limits<double>::infinity() : std::numeric_limits<double>::quiet_NaN();
  } else {
    int field = std::max(static_cast<int>(magnitude >> format.mantissa_bits), 1);
    auto significand = static_cast<int64_t>(magnitude - (static_cast<uint64_t>(field - 1) << format.mantissa_bits));
    value = static_cast<double>(significand) * power_of_two(field - format.bias() - format.mantissa_bits);
  }
  return (bits & format.sign()) != 0 ? -value : value;
}

uint64_t encode_float(double value, Type type, Rounding rounding, bool saturate) {
  auto bits = std::bit_cast<uint64_t>(value);
  if (type == Type::F64) return bits;
  Format format = format_of(type);
  int padding = type == Type::TF32 ? kTf32UnusedBits : 0;
  if (std::isnan(value)) return format.nan() << padding;

  bool negative = std::signbit(value);
  int field = static_cast<int>(bits >> 52 & 0x7ff);
  uint64_t significand = zero_extend(bits, 52) | (field != 0 ? uint64_t{1} << 52 : 0);
  int exponent = std::max(field - 1023, 1 - format.bias());
  int shift = std::min(52 - format.mantissa_bits + exponent - (field - 1023), 63);
  // The hidden bit, and a carry out of the mantissa, add to the exponent.
  uint64_t magnitude = (static_cast<uint64_t>(exponent + format.bias() - 1) << format.mantissa_bits) +
                       shift_rounding(significand, shift, negative, rounding);
  if (magnitude >= format.infinity()) {
    bool toward_zero = rounding == Rounding::Zero || rounding == (negative ? Rounding::Up : Rounding::Down);
    magnitude = format.infinity() - (saturate || (toward_zero && !std::isinf(value)) ? 1 : 0);
  }
  return (magnitude | (negative ? format.sign() : 0)) << padding;
}

uint64_t flush_subnormal(uint64_t bits, Type type) {
  Format format = format_of(type);
  return (bits & (format.sign() - 1)) >> format.mantissa_bits == 0 ? bits & format.sign() : bits;
}

double round_to_integral(double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::Zero:
      return std::trunc(value);
    case Rounding::Down:
      return std::floor(value);
    case Rounding::Up:
      return std::ceil(value);
    default:
      return std::nearbyint(value);
  }
}

double round_integer(uint64_t magnitude, bool negative, int precision, Rounding rounding) {
  int shift = static_cast<int>(std::bit_width(magnitude)) - precision;
  double value = shift <= 0
                     ? static_cast<double>(magnitude)
                     : static_cast<double>(shift_rounding(magnitude, shift, negative, rounding)) * power_of_two(shift);
  return negative ? -value : value;
}

double fma_to_odd(double a, double b, double c) {
  double product = a * b, sum = product + c;
  if (!std::isfinite(sum)) return sum;
  double from_c = sum - product, error = (product - (sum - from_c)) + (c - from_c);
  auto bits = std::bit_cast<uint64_t>(sum);
  if (error == 0 || (bits & 1) != 0) return sum;
  return std::bit_cast<double>(std::signbit(error) == std::signbit(sum) ? bits + 1 : bits - 1);
}

}  // namespace tw::sim
