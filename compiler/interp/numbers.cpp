#include "compiler/interp/numbers.h"

#include <bit>
#include <cmath>

using namespace mlir;

namespace tw::interp {
namespace {

using tile::Rounding;

/// The fields of a float narrower than a double.
struct Fields {
  explicit Fields(Format format)
      : fractionBits(static_cast<int>(format.bits - 1 - format.exponentBits)),
        bias((1 << (format.exponentBits - 1)) - 1),
        sign(Word{1} << (format.bits - 1)),
        // e4m3 has no infinity: only its very last code is NaN.
        firstSpecial(format.exponentBits == 4 ? sign - 1 : sign - (Word{1} << fractionBits)) {}

  int fractionBits;
  int bias;
  Word sign;
  /// The code that follows the largest finite value.
  Word firstSpecial;
};

double powerOfTwo(int exponent) { return std::bit_cast<double>(static_cast<Word>(exponent + 1023) << 52); }

}  // namespace

std::optional<Format> Format::find(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type)) {
    if (!tensor.hasStaticShape() || tensor.getNumElements() == 0 || tensor.getNumElements() > tile::kMaxElements)
      return std::nullopt;
    type = tensor.getElementType();
  }
  if (isa<tile::PointerType, IndexType>(type)) return Format{64};
  for (const unsigned bits : {1, 8, 16, 32, 64})
    if (type.isSignlessInteger(bits)) return Format{bits};
  if (type.isF64()) return Format{64, 11};
  if (type.isF32()) return kF32;
  if (type.isF16()) return Format{16, 5};
  if (type.isBF16()) return Format{16, 8};
  if (isa<Float8E4M3FNType>(type)) return Format{8, 4};
  if (isa<Float8E5M2Type>(type)) return Format{8, 5};
  return std::nullopt;
}

double toDouble(Word word, Format format) {
  if (format.bits == 64) return std::bit_cast<double>(word);
  if (format.exponentBits == 8) return std::bit_cast<float>(static_cast<uint32_t>(word << (32 - format.bits)));
  const Fields fields(format);
  const Word code = word & (fields.sign - 1);
  const int exponent = std::max(static_cast<int>(code >> fields.fractionBits), 1);
  const Word significand = code - (static_cast<Word>(exponent - 1) << fields.fractionBits);
  double magnitude = static_cast<double>(significand) * powerOfTwo(exponent - fields.bias - fields.fractionBits);
  if (code >= fields.firstSpecial) magnitude = code == fields.firstSpecial && format.exponentBits != 4 ? INFINITY : NAN;
  return (word & fields.sign) != 0 ? -magnitude : magnitude;
}

void toDoubles(ArrayRef<Word> words, Format format, double* out) {
  if (format.bits == 32) {
    for (const Word word : words) *out++ = std::bit_cast<float>(static_cast<uint32_t>(word));
  } else {
    for (const Word word : words) *out++ = toDouble(word, format);
  }
}

Word fromDouble(double value, Format format, Rounding rounding) {
  if (format.bits == 64) return std::bit_cast<Word>(value);
  if (format.bits == 32 && rounding == Rounding::Nearest) return std::bit_cast<uint32_t>(static_cast<float>(value));
  const Fields fields(format);
  const bool negative = std::signbit(value);
  const Word sign = negative ? fields.sign : 0;
  if (std::isnan(value)) return sign | (fields.sign - 1);

  // Scaled so that neighbouring values of the format are neighbouring integers.
  const double magnitude = std::min(std::fabs(value), 0x1p200);
  const int exponent = std::max(static_cast<int>(std::bit_cast<Word>(magnitude) >> 52) - 1023, 1 - fields.bias);
  const double scaled = magnitude * powerOfTwo(fields.fractionBits - exponent);
  const auto whole = static_cast<Word>(scaled);
  const double rest = scaled - static_cast<double>(whole);
  const bool nearest = rounding == Rounding::Nearest;
  const bool away = rounding == (negative ? Rounding::Down : Rounding::Up);
  const bool up = nearest ? rest > 0.5 || (rest == 0.5 && whole % 2 == 1) : away && rest > 0;
  const Word code = (static_cast<Word>(exponent + fields.bias - 1) << fields.fractionBits) + whole + (up ? 1 : 0);
  if (code < fields.firstSpecial) return sign | code;
  const bool infinite = format.bits > 8 && (nearest || away || std::isinf(value));
  return sign | (infinite ? fields.firstSpecial : fields.firstSpecial - 1);
}

Word fromInteger(Word magnitude, bool negative, Format format) {
  // Rounding to odd makes the double exact, and changes no later rounding.
  if (format.bits < 64 && magnitude >> 53 != 0 && magnitude % 2048 != 0) magnitude = (magnitude & ~Word{2047}) | 2048;
  const auto value = static_cast<double>(magnitude);
  return fromDouble(negative ? -value : value, format);
}

Word toInteger(double value, Format format, bool isSigned) {
  if (std::isnan(value)) return 0;
  const Word highest = isSigned ? format.mask() >> 1 : format.mask();
  const double limit = powerOfTwo(static_cast<int>(format.bits) - (isSigned ? 1 : 0));
  if (value >= limit) return highest;
  if (!isSigned) return value <= 0 ? 0 : static_cast<Word>(value);
  return value <= -limit ? highest + 1 : static_cast<Word>(static_cast<int64_t>(value)) & format.mask();
}

double minimumNumber(double a, double b) { return std::isnan(b) || a < b || (a == b && std::signbit(a)) ? a : b; }

double maximumNumber(double a, double b) { return std::isnan(b) || a > b || (a == b && std::signbit(b)) ? a : b; }

}  // namespace tw::interp
