#include "frontend/trace/elementwise.h"

#include <tilewright/language/elementwise.h>

#include <array>

#include "frontend/trace/conversion.h"

namespace tw::tracer {
namespace {

namespace arith = mlir::arith;
using detail::Binary;
using mlir::Value;

struct BinaryRow {
  const char *verb, *of_signed, *of_unsigned, *of_floats;
};

// In the order of detail::Binary.
constexpr auto kBinaries = std::to_array<BinaryRow>({
    {"add", "arith.addi", "arith.addi", "arith.addf"},
    {"subtract", "arith.subi", "arith.subi", "arith.subf"},
    {"multiply", "arith.muli", "arith.muli", "arith.mulf"},
    {"divide", "arith.divsi", "arith.divui", "arith.divf"},
    {"divide", nullptr, nullptr, "arith.divf"},
    {"take the remainder of", "arith.remsi", "arith.remui", "arith.remf"},
    {"apply & to", "arith.andi", "arith.andi", nullptr},
    {"apply | to", "arith.ori", "arith.ori", nullptr},
    {"apply ^ to", "arith.xori", "arith.xori", nullptr},
    {"shift", "arith.shli", "arith.shli", nullptr},
    {"shift", "arith.shrsi", "arith.shrui", nullptr},
    {"take the maximum of", "arith.maxsi", "arith.maxui", "arith.maxnumf"},
    {"take the minimum of", "arith.minsi", "arith.minui", "arith.minnumf"},
    {"take the maximum of", "arith.maxsi", "arith.maxui", "arith.maximumf"},
    {"take the minimum of", "arith.minsi", "arith.minui", "arith.minimumf"},
    {"multiply", nullptr, nullptr, nullptr},
});

struct ComparisonRow {
  arith::CmpIPredicate of_signed, of_unsigned;
  arith::CmpFPredicate of_floats;
};

// In the order of detail::Comparison.
constexpr auto kComparisons = std::to_array<ComparisonRow>({
    {arith::CmpIPredicate::eq, arith::CmpIPredicate::eq, arith::CmpFPredicate::OEQ},
    {arith::CmpIPredicate::ne, arith::CmpIPredicate::ne, arith::CmpFPredicate::UNE},
    {arith::CmpIPredicate::slt, arith::CmpIPredicate::ult, arith::CmpFPredicate::OLT},
    {arith::CmpIPredicate::sle, arith::CmpIPredicate::ule, arith::CmpFPredicate::OLE},
    {arith::CmpIPredicate::sgt, arith::CmpIPredicate::ugt, arith::CmpFPredicate::OGT},
    {arith::CmpIPredicate::sge, arith::CmpIPredicate::uge, arith::CmpFPredicate::OGE},
});

// An amount that is too large, or negative, must stay too large when it is narrowed to the shifted type.
Value shift_amount(Site& site, const Input& amount, DType shifted) {
  const int width = 8 * size_of(shifted);
  if (amount.tile == nullptr) {
    const bool fits = amount.number >= 0 && amount.number < width;
    return site.constant(site.type_of({shifted}), fits ? static_cast<int>(amount.number) : width);
  }
  const Binding given = site.read(*amount.tile);
  Value value = given.value;
  if (size_of(given.element.dtype) > size_of(shifted))
    value = site.create<arith::MinUIOp>(value, site.constant(value.getType(), width));
  return convert(site, value, given.element.dtype, shifted);
}

// Tells `widen_offsets` of an op that can overflow a signed 32-bit integer.
void note_if_signed(Site& site, Value result, DType type, SignedOp kind = SignedOp::ordinary) {
  mlir::Operation* op = result.getDefiningOp();
  if (type == DType::i32 && llvm::isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::ShLIOp>(op))
    site.tracer.signed_ops[op] = kind;
}

Value unary(Site& site, detail::Unary kind, DType type, Value x) {
  const auto apply = [&](const char* name) { return site.create(name, x, x.getType())->getResult(0); };
  switch (kind) {
    case detail::Unary::negate:
      if (is_float(type)) return apply("arith.negf");
      return site.create<arith::SubIOp>(site.constant(x.getType(), 0), x);
    case detail::Unary::invert:
      return invert(site, x);
    case detail::Unary::abs:
      return is_unsigned(type) ? x : apply(is_float(type) ? "math.absf" : "math.absi");
    case detail::Unary::popcount:
      return apply("math.ctpop");
    case detail::Unary::countl_zero:
      return apply("math.ctlz");
    case detail::Unary::countr_zero:
      break;
  }
  return apply("math.cttz");
}

}  // namespace

Value binary(Site& site, Binary kind, DType type, Value a, Value b) {
  if (kind == Binary::mul_high) return site.create<tile::MulHighOp>(a.getType(), a, b, is_unsigned(type));
  if (type == DType::boolean) {
    if (kind == Binary::maximum || kind == Binary::maximum_or_nan) kind = Binary::bit_or;
    if (kind == Binary::minimum || kind == Binary::minimum_or_nan) kind = Binary::bit_and;
  }
  const BinaryRow& row = kBinaries[static_cast<std::size_t>(kind)];
  const char* of_integers = is_unsigned(type) ? row.of_unsigned : row.of_signed;
  mlir::Operation* op = site.create(is_float(type) ? row.of_floats : of_integers, {a, b}, a.getType());
  if (kind == Binary::fast_divide) make_fast(site, op);
  return op->getResult(0);
}

Value compare(Site& site, detail::Comparison kind, DType type, Value a, Value b) {
  const ComparisonRow& row = kComparisons[static_cast<std::size_t>(kind)];
  if (is_float(type)) return site.create<arith::CmpFOp>(row.of_floats, a, b);
  return site.create<arith::CmpIOp>(is_integer(type) && !is_unsigned(type) ? row.of_signed : row.of_unsigned, a, b);
}

Value invert(Site& site, Value bits) { return site.create<arith::XOrIOp>(bits, site.constant(bits.getType(), -1)); }

void make_fast(Site& site, mlir::Operation* op) {
  op->setAttr("fastmath", arith::FastMathFlagsAttr::get(op->getContext(), arith::FastMathFlags::afn));
  site.tracer.recorder.add_op(op, site.where);
}

}  // namespace tw::tracer

namespace tw::detail {

using mlir::Value;
using tracer::Site;

Handle build::unary(Unary kind, const Input& x, Location where) {
  Site site(where);
  const Value result = tracer::unary(site, kind, x.element.dtype, site.use(x));
  if (kind == Unary::negate) tracer::note_if_signed(site, result, x.element.dtype);
  return site.result_like(result, x);
}

Handle build::binary(Binary kind, const Input& a, const Input& b, Location where) {
  Site site(where);
  const DType type = a.element.dtype;
  const bool is_shift = kind == Binary::shift_left || kind == Binary::shift_right;
  Value left = tracer::widen_fp8(site, site.use(a), type);
  Value right = is_shift ? tracer::shift_amount(site, b, type) : tracer::widen_fp8(site, site.use(b), type);
  site.broadcast_together(tracer::kBinaries[static_cast<std::size_t>(kind)].verb, {&left, &right});
  const Value result = tracer::binary(site, kind, type, left, right);
  const bool has_int64 = a.plain_type == PlainType::int64 || (b.plain_type == PlainType::int64 && !is_shift);
  tracer::note_if_signed(site, result, type, has_int64 ? tracer::SignedOp::with_int64 : tracer::SignedOp::ordinary);
  return site.result(tracer::narrow_fp8(site, result, type), a.element,
                     site.is_float_in_cpp(a) || site.is_float_in_cpp(b));
}

Handle build::divide(const Input& a, const Input& b, Location where) {
  if (const Site site(where); site.is_float_in_cpp(a) || site.is_float_in_cpp(b))
    site.fail(
        "this divides integers, and would drop the fraction that C++ keeps: a plain float such as 2.0 takes the type "
        "of "
        "the tile beside it, here {}\n"
        "  for the fraction, convert the tile first with tw::cast<float>(x); for integer division, write the number as "
        "an integer",
        name_of(a.element.dtype));
  return binary(Binary::divide, a, b, where);
}

Handle build::compare(Comparison kind, const Input& a, const Input& b, Location where) {
  Site site(where);
  Value left = site.use(a);
  Value right = site.use(b);
  if (a.element.is_pointer)
    for (Value* side : {&left, &right}) *side = tracer::bitcast(site, *side, site.builder.getI64Type());
  site.broadcast_together("compare", {&left, &right});
  return site.result(tracer::compare(site, kind, a.element.dtype, left, right), tracer::kBool);
}

Handle build::select(const Input& condition, const Input& a, const Input& b, Location where) {
  Site site(where);
  Value holds = site.use(condition), left = site.use(a), right = site.use(b);
  site.broadcast_together("apply tw::where to", {&holds, &left, &right});
  return site.result(site.create<mlir::arith::SelectOp>(holds, left, right), a.element,
                     site.is_float_in_cpp(a) || site.is_float_in_cpp(b));
}

Handle build::dp4a(const Input& a, const Input& b, const Input& sum, Location where) {
  Site site(where);
  Value left = site.use(a), right = site.use(b), start = site.use(sum);
  site.broadcast_together("apply tw::dp4a to", {&left, &right, &start});
  return site.result(site.create<tile::Dp4aOp>(start.getType(), left, right, start, is_unsigned(a.element.dtype),
                                               is_unsigned(b.element.dtype)),
                     sum.element);
}

Handle build::assume(const Input& x, std::int64_t divisor, const std::int64_t* range, Location where) {
  Site site(where);
  if (divisor < 1) site.fail("a promised divisor must be at least 1, not {}", divisor);
  if (range != nullptr && range[0] > range[1]) site.fail("the promised range [{}, {}] is empty", range[0], range[1]);
  // The IR reads a promised value as signed, so a narrow unsigned one makes its promise in 64 bits.
  const DType type = x.element.dtype, promised = is_unsigned(type) ? DType::u64 : type;
  const Value value = tracer::convert(site, site.use(x), type, promised);
  const auto bound = [&](int end) {
    return range ? site.builder.getIntegerAttr(site.builder.getIntegerType(64, true), range[end]) : nullptr;
  };
  const Value assumed = site.create<tile::AssumeOp>(value.getType(), value, divisor, bound(0), bound(1));
  return site.result(tracer::convert(site, assumed, promised, type), x.element);
}

}  // namespace tw::detail
