#pragma once

#include <cstdint>

#include "runtime/sim/types.h"

namespace tw::sim {

enum class Rounding : uint8_t { NearestEven, Zero, Down, Up, NearestAway };

/// The value of the low bits of `bits`, for any scalar float type. A double holds each exactly.
double decode_float(uint64_t bits, Type type);

/// Rounds once. NaN becomes the type's canonical NaN. With `saturate`, what would be infinite is the largest finite.
uint64_t encode_float(double value, Type type, Rounding rounding = Rounding::NearestEven, bool saturate = false);

/// Bits of significand, the hidden one included.
int precision_of(Type type);
/// The exponent of the smallest normal value.
int min_exponent_of(Type type);

/// A subnormal of `type` becomes zero with its sign.
uint64_t flush_subnormal(uint64_t bits, Type type);

double round_to_integral(double value, Rounding rounding);

/// An integer rounded to `precision` bits.
double round_integer(uint64_t magnitude, bool negative, int precision, Rounding rounding);

/// a * b + c for an exact product, with an odd last bit if inexact, so that rounding it to a narrow type rounds once.
double fma_to_odd(double a, double b, double c);

}  // namespace tw::sim
