#include "compiler/interp/elementwise_table.h"

#include <bit>
#include <cmath>

#include "compiler/interp/special_functions.h"

namespace tw::interp {
namespace {

using tile::Rounding;
using Int128 = __int128;
using Word128 = unsigned __int128;

/// An integer, read both ways.
struct Int {
  Word u;
  int64_t s;
  unsigned bits;
};

/// Calls `function` with as many of the arguments as it takes.
template <class Function, class T>
auto applyRow(Function function, T a, T b, T c, Format to) {
  if constexpr (std::is_invocable_v<Function, T>)
    return function(a);
  else if constexpr (std::is_invocable_v<Function, T, Format>)
    return function(a, to);
  else if constexpr (std::is_invocable_v<Function, T, T>)
    return function(a, b);
  else if constexpr (std::is_invocable_v<Function, T, T, T>)
    return function(a, b, c);
  else
    return function(a, b, c, to);
}

/// A function of integers. Its result is cut to the result's width.
template <class Function>
ElementwiseRow ints(Function /*stateless*/) {
  return {[](const Lanes& lanes) {
    const Lanes in = lanes;  // a copy, which the stores below cannot alias
    auto read = [&](int operand, size_t i) {
      return Int{in.words[operand][i], in.from.toSigned(in.words[operand][i]), in.from.bits};
    };
    for (size_t i = 0; i < in.count; ++i)
      in.out[i] = static_cast<Word>(applyRow(Function(), read(0, i), read(1, i), read(2, i), in.to)) & in.to.mask();
  }};
}

/// A double is wide enough that rounding it to f32 gives the correctly rounded f32 sum, product, quotient or root.
/// Narrower types round once more.
Word roundResult(double value, Format to) {
  if (to.bits == 64) return std::bit_cast<Word>(value);
  const auto single = static_cast<float>(value);
  return to.bits == 32 ? std::bit_cast<uint32_t>(single) : fromDouble(single, to);
}

/// A function of floats. A double result is rounded to the result's type; any other is the result's bits.
template <class Function>
ElementwiseRow floats(Function /*stateless*/) {
  auto run = [](const Lanes& lanes) {
    const Lanes in = lanes;
    for (size_t i = 0; i < in.count; ++i) {
      const auto result = applyRow(Function(), in.values[0][i], in.values[1][i], in.values[2][i], in.to);
      if constexpr (std::is_same_v<decltype(result), const double>)
        in.out[i] = roundResult(result, in.to);
      else
        in.out[i] = result;
    }
  };
  return {run, true};
}

template <double (*function)(double)>
ElementwiseRow unary() {
  return floats([](double a) { return function(a); });
}

template <double (*function)(double, double)>
ElementwiseRow binary() {
  return floats([](double a, double b) { return function(a, b); });
}

template <Rounding rounding>
ElementwiseRow convert() {
  return floats([](double a, Format to) { return fromDouble(a, to, rounding); });
}

Word quotient(Int a, Int b) { return b.s == 0 ? ~Word{0} : b.s == -1 ? -a.u : static_cast<Word>(a.s / b.s); }

int64_t remainderOf(Int a, Int b) { return b.s == 0 ? a.s : b.s == -1 ? 0 : a.s % b.s; }

/// The sign of what `quotient` cut off.
int cutSign(Int a, Int b) { return b.s == 0 || remainderOf(a, b) == 0 ? 0 : (a.s < 0) == (b.s < 0) ? 1 : -1; }

Word integerPower(Int base, Int exponent) {
  if (exponent.s < 0 && base.s != 1 && base.s != -1) return base.s == 0 ? ~Word{0} : 0;
  Word result = 1;
  for (Word square = base.u, rest = exponent.u; rest != 0; square *= square, rest /= 2)
    if (rest % 2 == 1) result *= square;
  return result;
}

template <class Left, class Right>
ElementwiseRow dp4a() {
  return ints([](Int a, Int b, Int sum) {
    for (int shift = 0; shift < 32; shift += 8)
      sum.s += int64_t{static_cast<Left>(a.u >> shift)} * static_cast<Right>(b.u >> shift);
    return sum.s;
  });
}

double fusedMultiplyAdd(double a, double b, double c, Format to) {
  return to.bits == 64 ? std::fma(a, b, c)
                       : std::fma(static_cast<float>(a), static_cast<float>(b), static_cast<float>(c));
}

double nextAfter(double from, double toward, Format to) {
  return to.bits == 64 ? std::nextafter(from, toward)
                       : std::nextafter(static_cast<float>(from), static_cast<float>(toward));
}

void isNormal(const Lanes& in) {
  const double least = std::ldexp(1.0, 2 - (1 << (in.from.exponentBits - 1)));
  for (size_t i = 0; i < in.count; ++i)
    in.out[i] = static_cast<Word>(std::isfinite(in.values[0][i]) && std::fabs(in.values[0][i]) >= least);
}

using Table = llvm::StringMap<ElementwiseRow>;

Table integerRows() {
  const ElementwiseRow same = ints([](Int a) { return a.u; });
  const ElementwiseRow signExtend = ints([](Int a) { return a.s; });
  const ElementwiseRow add = ints([](Int a, Int b) { return a.u + b.u; });
  const ElementwiseRow multiply = ints([](Int a, Int b) { return a.u * b.u; });
  const ElementwiseRow signedHigh = ints([](Int a, Int b) { return Int128{a.s} * b.s >> a.bits; });
  const ElementwiseRow unsignedHigh = ints([](Int a, Int b) { return Word128{a.u} * b.u >> a.bits; });
  return {
      {"arith.addi", add},
      {"arith.subi", ints([](Int a, Int b) { return a.u - b.u; })},
      {"arith.muli", multiply},
      {"arith.divsi", ints([](Int a, Int b) { return quotient(a, b); })},
      {"arith.divui", ints([](Int a, Int b) { return b.u == 0 ? ~Word{0} : a.u / b.u; })},
      {"arith.remsi", ints([](Int a, Int b) { return remainderOf(a, b); })},
      {"arith.remui", ints([](Int a, Int b) { return b.u == 0 ? a.u : a.u % b.u; })},
      {"arith.ceildivsi", ints([](Int a, Int b) { return quotient(a, b) + std::max(cutSign(a, b), 0); })},
      {"arith.floordivsi", ints([](Int a, Int b) { return quotient(a, b) + std::min(cutSign(a, b), 0); })},
      {"arith.ceildivui",
       ints([](Int a, Int b) { return b.u == 0 ? ~Word{0} : a.u / b.u + (a.u % b.u == 0 ? 0 : 1); })},
      {"arith.andi", ints([](Int a, Int b) { return a.u & b.u; })},
      {"arith.ori", ints([](Int a, Int b) { return a.u | b.u; })},
      {"arith.xori", ints([](Int a, Int b) { return a.u ^ b.u; })},
      {"arith.shli", ints([](Int a, Int b) { return b.u < a.bits ? a.u << b.u : 0; })},
      {"arith.shrui", ints([](Int a, Int b) { return b.u < a.bits ? a.u >> b.u : 0; })},
      {"arith.shrsi", ints([](Int a, Int b) { return a.s >> std::min<Word>(b.u, 63); })},
      {"arith.minsi", ints([](Int a, Int b) { return std::min(a.s, b.s); })},
      {"arith.maxsi", ints([](Int a, Int b) { return std::max(a.s, b.s); })},
      {"arith.minui", ints([](Int a, Int b) { return std::min(a.u, b.u); })},
      {"arith.maxui", ints([](Int a, Int b) { return std::max(a.u, b.u); })},
      {"arith.addui_extended 0", add},
      {"arith.addui_extended 1", ints([](Int a, Int b) { return (Word128{a.u} + b.u) >> a.bits; })},
      {"arith.mulsi_extended 0", multiply},
      {"arith.mulsi_extended 1", signedHigh},
      {"arith.mului_extended 0", multiply},
      {"arith.mului_extended 1", unsignedHigh},
      {"arith.cmpi eq", ints([](Int a, Int b) { return a.u == b.u; })},
      {"arith.cmpi ne", ints([](Int a, Int b) { return a.u != b.u; })},
      {"arith.cmpi slt", ints([](Int a, Int b) { return a.s < b.s; })},
      {"arith.cmpi sle", ints([](Int a, Int b) { return a.s <= b.s; })},
      {"arith.cmpi sgt", ints([](Int a, Int b) { return a.s > b.s; })},
      {"arith.cmpi sge", ints([](Int a, Int b) { return a.s >= b.s; })},
      {"arith.cmpi ult", ints([](Int a, Int b) { return a.u < b.u; })},
      {"arith.cmpi ule", ints([](Int a, Int b) { return a.u <= b.u; })},
      {"arith.cmpi ugt", ints([](Int a, Int b) { return a.u > b.u; })},
      {"arith.cmpi uge", ints([](Int a, Int b) { return a.u >= b.u; })},
      {"arith.extsi", signExtend},
      {"arith.extui", same},
      {"arith.trunci", same},
      {"arith.bitcast", same},
      {"arith.index_cast", signExtend},
      {"arith.index_castui", same},
      {"arith.uitofp", ints([](Int a, Format to) { return fromInteger(a.u, false, to); })},
      {"arith.sitofp",
       ints([](Int a, Format to) { return fromInteger(a.s < 0 ? -static_cast<Word>(a.s) : a.u, a.s < 0, to); })},
      {"math.absi", ints([](Int a) { return a.s < 0 ? -a.u : a.u; })},
      {"math.ctlz", ints([](Int a) { return a.bits - std::bit_width(a.u); })},
      {"math.cttz", ints([](Int a) { return std::min<unsigned>(std::countr_zero(a.u), a.bits); })},
      {"math.ctpop", ints([](Int a) { return std::popcount(a.u); })},
      {"math.ipowi", ints([](Int a, Int b) { return integerPower(a, b); })},
      {"tile.ptr_to_int", same},
      {"tile.int_to_ptr", same},
      {"tile.view_place", same},
      {"tile.mul_high s", signedHigh},
      {"tile.mul_high u", unsignedHigh},
      {"tile.dp4a ss", dp4a<int8_t, int8_t>()},
      {"tile.dp4a su", dp4a<int8_t, uint8_t>()},
      {"tile.dp4a us", dp4a<uint8_t, int8_t>()},
      {"tile.dp4a uu", dp4a<uint8_t, uint8_t>()},
      // These touch only a float's sign bit.
      {"arith.negf", ints([](Int a) { return a.u ^ Word{1} << (a.bits - 1); })},
      {"math.absf", ints([](Int a) { return a.u & ~(Word{1} << (a.bits - 1)); })},
      {"math.copysign", ints([](Int a, Int b) { return a.u ^ (a.u ^ b.u) >> (a.bits - 1) << (a.bits - 1); })},
  };
}

Table floatRows() {
  return {
      {"arith.addf", floats([](double a, double b) { return a + b; })},
      {"arith.subf", floats([](double a, double b) { return a - b; })},
      {"arith.mulf", floats([](double a, double b) { return a * b; })},
      {"arith.divf", floats([](double a, double b) { return a / b; })},
      {"arith.remf", binary<std::fmod>()},
      {"arith.minnumf", binary<minimumNumber>()},
      {"arith.maxnumf", binary<maximumNumber>()},
      {"arith.minimumf",
       floats([](double a, double b) { return std::isunordered(a, b) ? a + b : minimumNumber(a, b); })},
      {"arith.maximumf",
       floats([](double a, double b) { return std::isunordered(a, b) ? a + b : maximumNumber(a, b); })},
      {"arith.cmpf false", floats([](double) { return false; })},
      {"arith.cmpf oeq", floats([](double a, double b) { return a == b; })},
      {"arith.cmpf ogt", floats([](double a, double b) { return a > b; })},
      {"arith.cmpf oge", floats([](double a, double b) { return a >= b; })},
      {"arith.cmpf olt", floats([](double a, double b) { return a < b; })},
      {"arith.cmpf ole", floats([](double a, double b) { return a <= b; })},
      {"arith.cmpf one", floats([](double a, double b) { return std::islessgreater(a, b); })},
      {"arith.cmpf ord", floats([](double a, double b) { return !std::isunordered(a, b); })},
      {"arith.cmpf ueq", floats([](double a, double b) { return !std::islessgreater(a, b); })},
      {"arith.cmpf ugt", floats([](double a, double b) { return !(a <= b); })},
      {"arith.cmpf uge", floats([](double a, double b) { return !(a < b); })},
      {"arith.cmpf ult", floats([](double a, double b) { return !(a >= b); })},
      {"arith.cmpf ule", floats([](double a, double b) { return !(a > b); })},
      {"arith.cmpf une", floats([](double a, double b) { return a != b; })},
      {"arith.cmpf uno", floats([](double a, double b) { return std::isunordered(a, b); })},
      {"arith.cmpf true", floats([](double) { return true; })},
      {"arith.fptosi", floats([](double a, Format to) { return toInteger(a, to, true); })},
      {"arith.fptoui", floats([](double a, Format to) { return toInteger(a, to, false); })},
      {"arith.extf", convert<Rounding::Nearest>()},
      {"arith.truncf to_nearest_even", convert<Rounding::Nearest>()},
      {"arith.truncf toward_zero", convert<Rounding::Zero>()},
      {"arith.truncf downward", convert<Rounding::Down>()},
      {"arith.truncf upward", convert<Rounding::Up>()},
      {"tile.convert nearest", convert<Rounding::Nearest>()},
      {"tile.convert zero", convert<Rounding::Zero>()},
      {"tile.convert down", convert<Rounding::Down>()},
      {"tile.convert up", convert<Rounding::Up>()},
      {"math.fma", floats([](double a, double b, double c, Format to) { return fusedMultiplyAdd(a, b, c, to); })},
      {"math.clampf", floats([](double a, double low, double high) { return std::min(std::max(a, low), high); })},
      {"math.isfinite", floats([](double a) { return std::isfinite(a); })},
      {"math.isinf", floats([](double a) { return std::isinf(a); })},
      {"math.isnan", floats([](double a) { return std::isnan(a); })},
      {"math.isnormal", {isNormal, true}},
      {"math.ceil", unary<std::ceil>()},
      {"math.floor", unary<std::floor>()},
      {"math.round", unary<std::round>()},
      {"math.roundeven", unary<std::nearbyint>()},
      {"math.trunc", unary<std::trunc>()},
  };
}

Table functionRows() {
  return {
      {"math.acos", unary<std::acos>()},
      {"math.acosh", unary<std::acosh>()},
      {"math.asin", unary<std::asin>()},
      {"math.asinh", unary<std::asinh>()},
      {"math.atan", unary<std::atan>()},
      {"math.atan2", binary<std::atan2>()},
      {"math.atanh", unary<std::atanh>()},
      {"math.cbrt", floats([](double a) { return static_cast<double>(std::cbrtl(a)); })},
      {"math.cos", unary<std::cos>()},
      {"math.cosh", unary<std::cosh>()},
      {"math.erf", unary<std::erf>()},
      {"math.erfc", unary<std::erfc>()},
      {"math.exp", unary<std::exp>()},
      {"math.exp2", unary<std::exp2>()},
      {"math.expm1", unary<std::expm1>()},
      {"math.fpowi", binary<std::pow>()},
      {"math.log", unary<std::log>()},
      {"math.log10", unary<std::log10>()},
      {"math.log1p", unary<std::log1p>()},
      {"math.log2", unary<std::log2>()},
      {"math.powf", binary<std::pow>()},
      {"math.rsqrt", floats([](double a) { return 1 / std::sqrt(a); })},
      {"math.sin", unary<std::sin>()},
      {"math.sincos 0", unary<std::sin>()},
      {"math.sincos 1", unary<std::cos>()},
      {"math.sinh", unary<std::sinh>()},
      {"math.sqrt", unary<std::sqrt>()},
      {"math.tan", unary<std::tan>()},
      {"math.tanh", unary<std::tanh>()},
      {"tile.math cospi", unary<cosPi>()},
      {"tile.math cyl_bessel_i0", floats([](double a) { return besselI(0, a); })},
      {"tile.math cyl_bessel_i1", floats([](double a) { return besselI(1, a); })},
      {"tile.math erfcinv", unary<erfcInverse>()},
      {"tile.math erfcx", unary<erfcScaled>()},
      {"tile.math erfinv", unary<erfInverse>()},
      {"tile.math exp10", floats([](double a) { return std::pow(10.0, a); })},
      {"tile.math fdim", binary<std::fdim>()},
      {"tile.math hypot", binary<std::hypot>()},
      {"tile.math j0", unary<::j0>()},
      {"tile.math j1", unary<::j1>()},
      {"tile.math lgamma", floats([](double a) {
         int sign = 0;
         return ::lgamma_r(a, &sign);
       })},
      {"tile.math logb", unary<std::logb>()},
      {"tile.math nextafter", floats([](double a, double b, double, Format to) { return nextAfter(a, b, to); })},
      {"tile.math normcdf", unary<normalCdf>()},
      {"tile.math normcdfinv", unary<normalCdfInverse>()},
      {"tile.math rcbrt", floats([](double a) { return static_cast<double>(1 / std::cbrtl(a)); })},
      {"tile.math remainder", binary<std::remainder>()},
      {"tile.math rhypot", floats([](double a, double b) { return 1 / std::hypot(a, b); })},
      {"tile.math sinpi", unary<sinPi>()},
      {"tile.math tgamma", unary<std::tgamma>()},
      {"tile.math y0", unary<::y0>()},
      {"tile.math y1", unary<::y1>()},
  };
}

}  // namespace

const Table& elementwiseTable() {
  static const Table table = [] {
    Table rows;
    for (const Table& part : {integerRows(), floatRows(), functionRows()})
      for (const auto& row : part) rows[row.getKey()] = row.getValue();
    return rows;
  }();
  return table;
}

}  // namespace tw::interp
