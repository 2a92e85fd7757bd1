#include "frontend/trace/conversion.h"

#include <mlir/Dialect/Math/IR/Math.h>

#include <cmath>

#include "frontend/autodiff/vjp.h"

namespace tw::tracer {
namespace {

namespace arith = mlir::arith;
using mlir::Value;

bool is_fp8(DType type) { return is_float(type) && size_of(type) == 1; }
bool is_signed(DType type) { return is_integer(type) && !is_unsigned(type); }

std::string show(long double number) {
  const bool is_whole = std::trunc(number) == number && std::abs(number) < 0x1p64L;
  if (is_whole) return fmt::format("{}{}", number < 0 ? "-" : "", static_cast<std::uint64_t>(std::abs(number)));
  if (static_cast<float>(number) == number) return fmt::format("{}", static_cast<float>(number));
  return fmt::format("{}", static_cast<double>(number));
}

Value resize(Site& site, Value value, mlir::Type type, bool extends_sign) {
  const unsigned from = tile::bitsOf(value.getType()), to = tile::bitsOf(type);
  if (from == to) return value;
  if (from > to) return site.create<arith::TruncIOp>(type, value);
  if (extends_sign) return site.create<arith::ExtSIOp>(type, value);
  return site.create<arith::ExtUIOp>(type, value);
}

Value compare(Site& site, arith::CmpFPredicate predicate, Value a, Value b) {
  return site.create<arith::CmpFOp>(predicate, a, b);
}

// Moves a nearest float to its neighbour if it lies on the wrong side. `excess` has the sign of nearest - exact.
Value correct_rounding(Site& site, Value nearest, Value excess, Value exact, Rounding rounding) {
  const Value zero = site.constant(excess.getType(), 0);
  const Value is_above = compare(site, arith::CmpFPredicate::OGT, excess, zero);
  const Value is_below = compare(site, arith::CmpFPredicate::OLT, excess, zero);
  const Value is_negative = compare(site, arith::CmpFPredicate::OLT, exact, zero);
  const Value is_too_far = site.create<arith::SelectOp>(is_negative, is_below, is_above);
  Value is_wrong = is_too_far;
  if (rounding != Rounding::zero) is_wrong = rounding == Rounding::down ? is_above : is_below;
  const Value bits = bitcast(site, nearest, site.builder.getIntegerType(tile::bitsOf(nearest.getType())));
  const Value step =
      site.create<arith::SelectOp>(is_too_far, site.constant(bits.getType(), -1), site.constant(bits.getType(), 1));
  const Value neighbour = site.create<arith::AddIOp>(bits, step);
  return bitcast(site, site.create<arith::SelectOp>(is_wrong, neighbour, bits), element_type_of(nearest));
}

Value round_to_fp8(Site& site, Value value, DType from, DType to, Rounding rounding) {
  const DType wide = from == DType::f64 ? from : DType::f32;
  value = convert(site, value, from, wide);
  const auto greatest = static_cast<std::int64_t>(to == DType::f8e4m3 ? float{f8e4m3::max()} : float{f8e5m2::max()});
  value = site.create<arith::MinimumFOp>(value, site.constant(value.getType(), greatest));
  value = site.create<arith::MaximumFOp>(value, site.constant(value.getType(), -greatest));
  const Value nearest = convert(site, value, wide, to);
  const Value excess = site.create<arith::SubFOp>(convert(site, nearest, to, wide), value);
  return correct_rounding(site, nearest, excess, value, rounding);
}

// A 64-bit integer as an f64 that is rounded as asked. The two halves convert exactly.
Value round_to_f64(Site& site, Value value, DType from, Rounding rounding) {
  const Value low_bits = site.create<arith::AndIOp>(value, site.constant(value.getType(), 0xffffffff));
  const Value high = convert(site, site.create<arith::XOrIOp>(value, low_bits), from, DType::f64);
  const Value low = convert(site, low_bits, from, DType::f64);
  const Value nearest = site.create<arith::AddFOp>(high, low);
  const Value excess = site.create<arith::SubFOp>(site.create<arith::SubFOp>(nearest, high), low);
  return correct_rounding(site, nearest, excess, nearest, rounding);
}

Value round(Site& site, Value value, DType from, DType to, Rounding rounding) {
  if (detail::is_lossless(from, to) || to == DType::boolean || (!is_float(from) && !is_float(to)))
    return convert(site, value, from, to);
  if (!is_float(to)) {
    const DType wide = detail::promote(from);
    value = convert(site, value, from, wide);
    if (rounding == Rounding::nearest) value = site.create<mlir::math::RoundEvenOp>(value);
    if (rounding == Rounding::down) value = site.create<mlir::math::FloorOp>(value);
    if (rounding == Rounding::up) value = site.create<mlir::math::CeilOp>(value);
    return convert(site, value, wide, to);
  }
  if (rounding == Rounding::nearest) return convert(site, value, from, to);
  if (!is_float(from)) {
    // Two roundings in one direction are as good as one.
    value = size_of(from) == 8 ? round_to_f64(site, value, from, rounding) : convert(site, value, from, DType::f64);
    return round(site, value, DType::f64, to, rounding);
  }
  if (is_fp8(to)) {
    const auto to_fp8 = [&](mlir::ValueRange x) { return round_to_fp8(site, x[0], from, to, rounding); };
    return autodiff::with_rule(site, value, to_fp8, [](Site&, Value dy) { return llvm::SmallVector<Value>{dy}; });
  }
  return site.create<tile::ConvertOp>(tile::withElement(value.getType(), site.type_of({to})), value,
                                      static_cast<tile::Rounding>(rounding));
}

llvm::APFloat float_literal(Site& site, long double number, DType dtype) {
  auto type = llvm::cast<mlir::FloatType>(site.type_of({dtype}));
  llvm::APFloat rounded(static_cast<double>(number));
  if (static_cast<double>(number) != number && std::abs(number) >= 0x1p53L && std::abs(number) < 0x1p64L) {
    // A 64-bit integer, which a trip through double would round twice.
    rounded = llvm::APFloat(type.getFloatSemantics());
    rounded.convertFromAPInt(llvm::APInt(64, static_cast<std::uint64_t>(std::abs(number))), false,
                             llvm::RoundingMode::NearestTiesToEven);
    if (number < 0) rounded.changeSign();
  }
  bool is_inexact = false;
  rounded.convert(type.getFloatSemantics(), llvm::RoundingMode::NearestTiesToEven, &is_inexact);
  if (std::isinf(number) ? !rounded.isInfinity() : !std::isnan(number) && !rounded.isFinite())
    site.fail(
        "the number {} does not fit in {}, whose greatest value is {:g}\n  compute in a wider type, with tw::cast",
        show(number), name_of(dtype), llvm::APFloat::getLargest(type.getFloatSemantics()).convertToDouble());
  if (number != 0 && rounded.isZero())
    site.fail("the number {} does not fit in {}, where it would be 0\n  compute in a wider type, with tw::cast",
              show(number), name_of(dtype));
  return rounded;
}

}  // namespace

Value literal(Site& site, long double number, Element element) {
  const DType dtype = element.dtype;
  if (is_float(dtype))
    return site.create<arith::ConstantOp>(
        mlir::FloatAttr::get(site.type_of(element), float_literal(site, number, dtype)));
  if (std::trunc(number) != number)
    site.fail("the number {} does not fit in {}, which has no fractions\n  convert the tile first: tw::cast<float>(x)",
              show(number), name_of(dtype));
  const long double limit = std::ldexp(1.0L, detail::digits_of(dtype)), lowest = is_signed(dtype) ? -limit : 0;
  if (number < lowest || number >= limit)
    site.fail("the number {} does not fit in {}, which holds {} to {}\n  convert the tile first, with tw::cast",
              show(number), name_of(dtype), show(lowest), show(limit - 1));
  const auto bits =
      number < 0 ? static_cast<std::int64_t>(number) : static_cast<std::int64_t>(static_cast<std::uint64_t>(number));
  return site.constant(site.type_of(element), bits);
}

Value convert(Site& site, Value value, DType from, DType to) {
  if (from == to) return value;
  const mlir::Type type = tile::withElement(value.getType(), site.type_of({to}));
  if (is_float(from) && is_float(to)) {
    if (is_fp8(from) || is_fp8(to) || size_of(from) == size_of(to))
      return site.create<tile::ConvertOp>(type, value, tile::Rounding::Nearest);
    if (size_of(from) < size_of(to)) return site.create<arith::ExtFOp>(type, value);
    return site.create<arith::TruncFOp>(type, value);
  }
  // f32 holds every fp8 value, and every integer that fp8 does not saturate.
  if (is_fp8(from) || is_fp8(to)) return convert(site, convert(site, value, from, DType::f32), DType::f32, to);
  if (to == DType::boolean)
    return is_float(from) ? compare(site, arith::CmpFPredicate::UNE, value, site.constant(value.getType(), 0))
                          : site.is_not_zero(value);
  if (is_float(from)) {
    if (is_signed(to)) return site.create<arith::FPToSIOp>(type, value);
    return site.create<arith::FPToUIOp>(type, value);
  }
  if (!is_float(to)) return resize(site, value, type, is_signed(from));
  if (is_signed(from)) return site.create<arith::SIToFPOp>(type, value);
  return site.create<arith::UIToFPOp>(type, value);
}

Value bitcast(Site& site, Value value, mlir::Type element) {
  const mlir::Type type = tile::withElement(value.getType(), element), word = site.builder.getI64Type();
  if (type == value.getType()) return value;
  if (llvm::isa<tile::PointerType>(element)) return site.create<tile::IntToPtrOp>(type, bitcast(site, value, word));
  if (llvm::isa<tile::PointerType>(element_type_of(value)))
    return bitcast(site, site.create<tile::PtrToIntOp>(tile::withElement(type, word), value), element);
  return site.create<arith::BitcastOp>(type, value);
}

Value widen_fp8(Site& site, Value value, DType type) {
  return is_fp8(type) ? convert(site, value, type, DType::f16) : value;
}

Value narrow_fp8(Site& site, Value value, DType type) {
  if (type != DType::f8e5m2) return is_fp8(type) ? convert(site, value, DType::f16, type) : value;
  // e5m2 is the high byte of an f16.
  const Value bits = bitcast(site, value, site.builder.getI16Type());
  const Value high = site.create<arith::ShRUIOp>(bits, site.constant(bits.getType(), 8));
  return bitcast(site, convert(site, high, DType::u16, DType::u8), site.type_of({type}));
}

}  // namespace tw::tracer

namespace tw::detail {

using tracer::Site;

Handle build::convert(const Input& value, const Variable* like, Location where) {
  Site site(where);
  mlir::Value converted = site.use(value);
  if (like != nullptr && value.tile == nullptr)
    if (const mlir::Value old = site.tracer.read(handle_of(*like)).value)
      converted = site.broadcast(converted, tracer::shape_of(old));
  return site.result(converted, value.element);
}

Handle build::round_to(const Input& x, Element to, Rounding rounding, Location where) {
  Site site(where);
  return site.result(tracer::round(site, site.use(x), x.element.dtype, to.dtype, rounding), to);
}

Handle build::bitcast(const Input& x, Element to, Location where) {
  Site site(where);
  return site.result(tracer::bitcast(site, site.use(x), site.type_of(to)), to);
}

}  // namespace tw::detail
