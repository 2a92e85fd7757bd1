#pragma once

#include "compiler/interp/interpreter.h"
#include "dialects/tile/tile.h"

namespace tw::interp {

/// What the bits of an element mean.
struct Format {
  unsigned bits = 64;
  /// Zero for an integer or a pointer.
  unsigned exponentBits = 0;

  /// The format of the elements of `type`, or nothing if the language has no such type.
  static std::optional<Format> find(mlir::Type type);
  static Format of(mlir::Value value) { return find(value.getType()).value_or(Format{}); }

  bool isFloat() const { return exponentBits != 0; }
  unsigned bytes() const { return bits / 8; }
  Word mask() const { return ~Word{0} >> (64 - bits); }
  int64_t toSigned(Word word) const { return static_cast<int64_t>(word << (64 - bits)) >> (64 - bits); }
};

inline constexpr Format kF32{32, 8};
inline constexpr Format kI32{32};

/// Exact, since a double holds every value of every float type.
double toDouble(Word word, Format format);
void toDoubles(llvm::ArrayRef<Word> words, Format format, double* out);

/// Rounds once. Saturates for fp8.
Word fromDouble(double value, Format format, tile::Rounding rounding = tile::Rounding::Nearest);

/// Rounds once, to nearest even.
Word fromInteger(Word magnitude, bool negative, Format format);

/// Cuts toward zero and saturates; NaN gives 0.
Word toInteger(double value, Format format, bool isSigned);

/// IEEE 754's minimumNumber and maximumNumber: they drop a NaN, and -0 is below +0.
double minimumNumber(double a, double b);
double maximumNumber(double a, double b);

}  // namespace tw::interp
