// Constants and elementwise arithmetic, most of which is the same `arith` and `math` in both dialects.
#include <llvm/ADT/StringSet.h>
#include <mlir/AsmParser/AsmParser.h>

#include "dialects/tile/approximations.h"
#include "frontend/triton/importer.h"

namespace tw::ttir {
namespace {

bool isShared(StringRef name) {
  static const llvm::StringSet<> names = {
      "arith.addf",     "arith.addi",    "arith.andi",     "arith.bitcast", "arith.ceildivsi", "arith.ceildivui",
      "arith.divf",     "arith.divsi",   "arith.divui",    "arith.extsi",   "arith.extui",     "arith.floordivsi",
      "arith.fptosi",   "arith.fptoui",  "arith.maximumf", "arith.maxnumf", "arith.maxsi",     "arith.maxui",
      "arith.minimumf", "arith.minnumf", "arith.minsi",    "arith.minui",   "arith.mulf",      "arith.muli",
      "arith.negf",     "arith.ori",     "arith.remf",     "arith.remsi",   "arith.remui",     "arith.shli",
      "arith.shrsi",    "arith.shrui",   "arith.sitofp",   "arith.subf",    "arith.subi",      "arith.trunci",
      "arith.uitofp",   "arith.xori",    "math.absf",      "math.absi",     "math.ceil",       "math.copysign",
      "math.cos",       "math.erf",      "math.exp",       "math.exp2",     "math.floor",      "math.fma",
      "math.log",       "math.log2",     "math.rsqrt",     "math.sin",      "math.sqrt",       "math.tanh"};
  return names.contains(name);
}

void importShared(Importer& in) {
  const SmallVector<Value> operands = in.operands();
  if (in.op().name == "arith.extsi" && operands.size() == 1 && getElementTypeOrSelf(in.resultType()).isInteger(64))
    return in.give(in.toIndex(operands[0]));
  const Value result = in.make(in.op().name, in.resultType(), operands);
  if (in.op().name != "arith.bitcast" && (tile::isFp8(result.getType()) || tile::isFp8(operands[0].getType())))
    in.fail("fp8 has no arithmetic; convert it to a wider float first");
  in.give(approximateAsTriton(result));
}

void importConstant(Importer& in) {
  auto value =
      llvm::dyn_cast_if_present<mlir::TypedAttr>(mlir::parseAttribute(in.op().literal, in.builder.getContext()));
  if (!value || !isa<mlir::IntegerAttr, mlir::FloatAttr, mlir::DenseIntOrFPElementsAttr>(value) ||
      !getElementTypeOrSelf(value.getType()).isSignlessIntOrFloat() ||
      value.getType() != in.tileOf(tile::shapeOf(value.getType()), getElementTypeOrSelf(value.getType())))
    in.fail("cannot read the constant '" + in.op().literal.take_front(60) + "'");
  in.give({in.make<arith::ConstantOp>(value)});
}

template <class Compare, class Predicate>
void importComparison(Importer& in, std::optional<Predicate> predicate) {
  if (!predicate) in.fail("'" + in.word(0) + "' is not a comparison");
  in.give({in.make<Compare>(*predicate, in.operand(0), in.operand(1))});
}

void importSelect(Importer& in) {
  if (in.op().operands.size() != 3) in.fail("a select has three operands");
  Parts parts;
  for (auto [a, b] : llvm::zip(in.partsOf(in.op().operands[1]), in.partsOf(in.op().operands[2])))
    parts.push_back(a == b ? a : in.select(in.operand(0), a, b));
  parts.size() == 1 ? in.give(parts) : in.giveParts({parts});
}

void importFloatConversion(Importer& in) {
  const mlir::Type type = in.resultType();
  if (in.op().attributes.text("rounding") != "rtz")
    return in.give(in.convertFloat(in.operand(0), getElementTypeOrSelf(type)));
  in.give({in.make<tile::ConvertOp>(type, in.operand(0), tile::Rounding::Zero)});
}

void importClamp(Importer& in) {
  const bool propagates = in.op().attributes.text("propagateNan") == "all";
  const mlir::Type type = in.resultType();
  const Value raised = in.make(propagates ? "arith.maximumf" : "arith.maxnumf", type, {in.operand(0), in.operand(1)});
  in.give(in.make(propagates ? "arith.minimumf" : "arith.minnumf", type, {raised, in.operand(2)}));
}

Value highHalf(Importer& in, bool isUnsigned) {
  const Value a = in.operand(0), b = in.operand(1);
  const unsigned bits = tile::bitsOf(a.getType());
  if (bits >= 32) return in.make<tile::MulHighOp>(a.getType(), a, b, isUnsigned);
  const mlir::Type wide = tile::withElement(a.getType(), in.builder.getI32Type());
  const auto extend = [&](Value value) { return in.make(isUnsigned ? "arith.extui" : "arith.extsi", wide, value); };
  const Value product = in.make<arith::MulIOp>(extend(a), extend(b));
  return in.make<arith::TruncIOp>(a.getType(), in.make<arith::ShRUIOp>(product, in.integer(wide, bits)));
}

void importExtendedProduct(Importer& in) {
  in.give({in.make<arith::MulIOp>(in.operand(0), in.operand(1)), highHalf(in, in.op().name == "arith.mului_extended")});
}

void importBitcast(Importer& in) {
  const mlir::Type element = getElementTypeOrSelf(in.resultType());
  in.give(in.bitcast(in.operand(0), element));
}

void importApproximateDivision(Importer& in) {
  in.give({in.make<arith::DivFOp>(in.operand(0), in.operand(1), arith::FastMathFlags::afn)});
}

constexpr auto kHandlers = std::to_array<Handler>({
    {"arith.constant", importConstant},
    {"arith.cmpi",
     [](Importer& in) { importComparison<arith::CmpIOp>(in, arith::symbolizeCmpIPredicate(in.word(0))); }},
    {"arith.cmpf",
     [](Importer& in) { importComparison<arith::CmpFOp>(in, arith::symbolizeCmpFPredicate(in.word(0))); }},
    {"arith.select", importSelect},
    {"arith.extf", importFloatConversion},
    {"arith.truncf", importFloatConversion},
    {"arith.mulsi_extended", importExtendedProduct},
    {"arith.mului_extended", importExtendedProduct},
    {"tt.fp_to_fp", importFloatConversion},
    {"tt.clampf", importClamp},
    {"tt.bitcast", importBitcast},
    {"tt.mulhiui", [](Importer& in) { in.give(highHalf(in, /*isUnsigned=*/true)); }},
    {"tt.precise_sqrt", [](Importer& in) { in.give(in.make("math.sqrt", in.resultType(), in.operands())); }},
    {"tt.precise_divf", [](Importer& in) { in.give(in.make("arith.divf", in.resultType(), in.operands())); }},
    {"tt.approx_divf", importApproximateDivision},
    {"ub.poison", [](Importer& in) { in.give(in.zero(in.resultType())); }},
    // A promise about an index is one that each launch works out for itself.
    {"llvm.intr.assume", [](Importer&) {}},
});

}  // namespace

Value approximateAsTriton(Value result) {
  mlir::Operation* op = result.getDefiningOp();
  if (!isa<arith::DivFOp, math::ExpOp, math::Exp2Op, math::SqrtOp, math::RsqrtOp>(op) ||
      tile::bitsOf(result.getType()) > 32)
    return result;
  op->setAttr("fastmath", arith::FastMathFlagsAttr::get(op->getContext(), arith::FastMathFlags::afn));
  if (isa<arith::DivFOp, math::ExpOp>(op)) op->setAttr(tile::kFullRange, mlir::UnitAttr::get(op->getContext()));
  return result;
}

bool importArithmetic(Importer& importer) {
  if (!isShared(importer.op().name)) return dispatch(importer, kHandlers);
  importShared(importer);
  return true;
}

}  // namespace tw::ttir
