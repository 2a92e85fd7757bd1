// What each op does to axis info. An op with no rule here gives a value of which only its constancy may be known.

#include "compiler/analysis/axis_info.h"
#include "dialects/tgpu/tgpu.h"

using namespace mlir;

namespace tw::compiler {
namespace {

using Wide = __int128;
using Predicate = arith::CmpIPredicate;

int64_t wrapped(Wide value, unsigned bits) { return llvm::SignExtend64(static_cast<uint64_t>(value), bits); }

int64_t productOf(int64_t a, int64_t b) { return std::min(a * b, kUnbounded); }

/// Builds the axis info of one result. Each rule can only add to what `result` starts with.
class Rules {
 public:
  Rules(Operation* op, ArrayRef<const AxisInfo*> operands)
      : op(op), operands(operands), type(op->getResult(0).getType()), result(AxisInfo::unknown(type)) {}

  AxisInfo apply() {
    if (!isa<tgpu::BufferType>(type) && !applyShapeRule()) applyElementwiseRule();
    if (auto promised = op->getAttrOfType<DenseI64ArrayAttr>(tile::kRange); promised && promised.size() == 2)
      if (const int64_t low = std::max(result.min, promised[0]), high = std::min(result.max, promised[1]); low <= high)
        setRange({low, high});
    if (result.isConstant()) {
      result.divisor = powerOfTwoIn(result.min);
      for (Run& run : result.runs) run.length = kUnbounded, run.step = 0;
    }
    for (const Run& run : result.runs)
      result.divisor = std::max(result.divisor, std::min(run.divisor, powerOfTwoIn(run.step)));
    for (auto [dim, extent] : llvm::enumerate(tile::shapeOf(type))) {
      Run& run = result.runs[dim];
      if (extent == 1) {
        result.divisor = std::max(result.divisor, run.divisor);
        run.length = kUnbounded;
        run.step = 0;
      }
      run = result.runOf(dim, kUnbounded);
      run.prefix = std::max(run.prefix, run.constancy());
    }
    return result;
  }

 private:
  const AxisInfo& operand(size_t index) const { return *operands[index]; }
  unsigned bits() const { return tile::bitsOf(type); }
  auto dims() const { return llvm::seq(result.runs.size()); }

  /// Takes the range unless some value in it would have wrapped.
  void setRange(std::initializer_list<Wide> corners) {
    const auto [low, high] = std::minmax(corners);
    if (low < result.min || high > result.max) return;
    result.min = static_cast<int64_t>(low);
    result.max = static_cast<int64_t>(high);
  }

  /// Keeps all that holds for each element, whichever the elements are.
  void keepValues(const AxisInfo& source) {
    result = {source.min, source.max, source.divisor, result.runs, source.aliasSet};
  }

  /// The `Run` of operand `index`, cut so that no group crosses the end of the signed or unsigned range.
  Run unwrappedRun(size_t index, size_t dim, bool isSigned) const {
    const AxisInfo& axisInfo = operand(index);
    const Run& run = axisInfo.runs[dim];
    const unsigned width = tile::bitsOf(op->getOperand(index).getType());
    const Wide reach = Wide{axisInfo.max} - axisInfo.min + (run.step < 0 ? -Wide{run.step} : Wide{run.step});
    if (run.step == 0 || (reach < (Wide{1} << width) && (isSigned || axisInfo.min >= 0))) return run;
    return axisInfo.runOf(dim, run.step == 1 ? std::min(run.divisor, int64_t{1} << std::min(width - 1, 30U)) : 1);
  }

  bool applyShapeRule() {
    bool found = true;
    TypeSwitch<Operation*>(op)
        .Case([&](arith::ConstantOp constant) { constantRule(constant); })
        .Case([&](tile::ProgramIdOp) { setRange({0, INT32_MAX - 1}); })
        .Case([&](tile::NumProgramsOp) { setRange({1, INT32_MAX}); })
        .Case([&](tile::ArangeOp arange) {
          setRange({0, tile::shapeOf(type)[arange.getAxis()] - 1});
          for (Run& run : result.runs) run = {kUnbounded};
          result.runs[arange.getAxis()] = {kUnbounded, 1, kUnbounded};
        })
        .Case<tile::SplatOp, tgpu::IsOwnerOp>([&](auto) {
          if (!operands.empty()) keepValues(operand(0));
          for (Run& run : result.runs) run = {kUnbounded};
        })
        .Case([&](tgpu::InBoundsOp mask) {
          for (Run& run : result.runs) run = {kUnbounded};
          for (const int64_t dim : mask.getDims())
            result.runs[dim] = {powerOfTwoIn(tile::shapeOf(type)[dim]), 0, 1, kUnbounded};
        })
        .Case<tile::ItemOp, tile::GatherOp, tgpu::MoveOp>([&](auto) { keepValues(operand(0)); })
        .Case<tile::BroadcastOp, tile::ViewPlaceOp, tgpu::ConvertOp>([&](auto) { result = operand(0); })
        .Case([&](tile::PermuteOp permute) {
          keepValues(operand(0));
          for (const size_t dim : dims()) result.runs[dim] = operand(0).runs[permute.getOrder()[dim]];
        })
        .Case([&](tile::ReshapeOp reshape) { reshapeRule(reshape.getSource().getType().getShape()); })
        .Case([&](tile::SliceOp slice) {
          result = operand(0);
          result.runs[slice.getAxis()] =
              result.runOf(slice.getAxis(), slice.getStep() == 1 ? powerOfTwoIn(slice.getStart()) : 1);
          result.runs[slice.getAxis()].prefix = 1;
        })
        .Case([&](tile::ConcatOp) { keepValues(AxisInfo::either(operand(0), operand(1))); })
        .Default([&](Operation*) { found = false; });
    return found;
  }

  void constantRule(arith::ConstantOp constant) {
    APInt value;
    if (matchPattern(constant.getValue(), m_ConstantInt(&value)))
      setRange({bits() == 1 ? Wide{value.getZExtValue()} : Wide{value.getSExtValue()}});
    else if (isa<SplatElementsAttr>(constant.getValue()))
      for (Run& run : result.runs) run = {kUnbounded};
  }

  /// Two dimensions that have the same stride in row-major order share their runs, as far as both extents allow.
  void reshapeRule(ArrayRef<int64_t> from) {
    keepValues(operand(0));
    ArrayRef<int64_t> to = tile::shapeOf(type);
    for (const size_t dim : dims())
      for (const size_t source : llvm::seq(from.size())) {
        if (from[source] == 1 || ShapedType::getNumElements(from.drop_front(source + 1)) !=
                                     ShapedType::getNumElements(to.drop_front(dim + 1)))
          continue;
        const int64_t limit = from[source] == to[dim] ? kUnbounded : powerOfTwoIn(from[source] | to[dim]);
        result.runs[dim] = operand(0).runOf(source, limit);
        result.runs[dim].prefix = std::min(result.runs[dim].prefix, limit);
      }
  }

  void applyElementwiseRule() {
    const bool sameInputsAgree = isa<tile::LoadOp>(op)
                                     ? cast<tile::LoadOp>(op).getCache() != tile::Cache::Volatile
                                     : op->hasTrait<OpTrait::Elementwise>() && !isa<tile::InlinePtxOp>(op);
    if (!sameInputsAgree) return;
    for (const size_t dim : dims()) {
      result.runs[dim] = {kUnbounded};
      for (const AxisInfo* axisInfo : operands)
        if (!axisInfo->runs.empty())
          result.runs[dim].length = std::min(result.runs[dim].length, axisInfo->runs[dim].constancy());
    }
    if (isa<arith::SelectOp>(op)) return selectRule();
    if (isa<FloatType>(getElementTypeOrSelf(type))) return;
    if (bits() == 1) return maskRule();
    TypeSwitch<Operation*>(op)
        .Case([&](arith::AddIOp) { addRule(1); })
        .Case([&](arith::SubIOp) { addRule(-1); })
        .Case([&](tile::AddPtrOp add) {
          addRule(static_cast<int64_t>(add.getScale()));
          result.min = INT64_MIN, result.max = INT64_MAX, result.aliasSet = operand(0).aliasSet;
        })
        .Case([&](arith::MulIOp) { multiplyRule(operand(0), operand(1)); })
        .Case([&](arith::ShLIOp) {
          if (auto factor = shiftFactor()) multiplyRule(operand(0), *factor);
        })
        .Case([&](arith::DivSIOp) { divideRule(operand(1), /*isSigned=*/true, /*wantsQuotient=*/true); })
        .Case([&](arith::DivUIOp) { divideRule(operand(1), false, true); })
        .Case([&](arith::RemSIOp) { divideRule(operand(1), true, false); })
        .Case([&](arith::RemUIOp) { divideRule(operand(1), false, false); })
        .Case<arith::ShRSIOp, arith::ShRUIOp>([&](auto) {
          if (auto factor = shiftFactor()) divideRule(*factor, false, true);
        })
        .Case([&](arith::AndIOp) { andRule(); })
        .Case<arith::OrIOp, arith::XOrIOp>([&](auto) {
          result.divisor = std::min(operand(0).divisor, operand(1).divisor);
          if (operand(0).min >= 0 && operand(1).min >= 0)
            setRange({0, Wide{llvm::NextPowerOf2(std::max(operand(0).max, operand(1).max))} - 1});
        })
        .Case<arith::MinSIOp, arith::MaxSIOp>([&](auto) {
          const auto pick = [&](int64_t a, int64_t b) {
            return isa<arith::MinSIOp>(op) ? std::min(a, b) : std::max(a, b);
          };
          setRange({pick(operand(0).min, operand(1).min), pick(operand(0).max, operand(1).max)});
          result.divisor = std::min(operand(0).divisor, operand(1).divisor);
        })
        .Case([&](arith::ExtSIOp) { extendRule(/*isSigned=*/true); })
        .Case([&](arith::ExtUIOp) { extendRule(false); })
        .Case<arith::TruncIOp, tile::PtrToIntOp, tile::IntToPtrOp>([&](auto) {
          result.divisor = operand(0).divisor;
          result.runs = operand(0).runs;
          for (Run& run : result.runs) run.step = wrapped(run.step, bits());
          if (!isa<tile::IntToPtrOp>(op)) setRange({operand(0).min, operand(0).max});
        })
        .Case([&](tile::AssumeOp assume) {
          result = operand(0);
          result.divisor = std::max(result.divisor, powerOfTwoIn(static_cast<int64_t>(assume.getDivisor())));
          const int64_t low = std::max(result.min, assume.getMin().value_or(INT64_MIN));
          const int64_t high = std::min(result.max, assume.getMax().value_or(INT64_MAX));
          if (low <= high && isa<IntegerType>(getElementTypeOrSelf(type))) setRange({low, high});
        });
  }

  /// a + b * factor
  void addRule(int64_t factor) {
    const AxisInfo &a = operand(0), &b = operand(1);
    setRange({a.min + Wide{b.min} * factor, a.min + Wide{b.max} * factor, a.max + Wide{b.min} * factor,
              a.max + Wide{b.max} * factor});
    result.divisor = std::min(a.divisor, productOf(b.divisor, powerOfTwoIn(factor)));
    for (const size_t dim : dims()) {
      const int64_t length = std::min(a.runs[dim].length, b.runs[dim].length);
      const Run left = a.runOf(dim, length), right = b.runOf(dim, length);
      result.runs[dim] = {length, wrapped(left.step + Wide{right.step} * factor, bits()),
                          std::min(left.divisor, productOf(right.divisor, powerOfTwoIn(factor)))};
    }
  }

  std::optional<AxisInfo> shiftFactor() const {
    const AxisInfo& amount = operand(1);
    if (!amount.isConstant() || amount.min < 0 || amount.min >= bits() - 1) return std::nullopt;
    const int64_t factor = int64_t{1} << amount.min;
    return AxisInfo{factor, factor, powerOfTwoIn(factor), {result.runs.size(), {kUnbounded, 0, powerOfTwoIn(factor)}}};
  }

  void multiplyRule(const AxisInfo& a, const AxisInfo& b) {
    if (a.isConstant() && !b.isConstant()) return multiplyRule(b, a);
    setRange({Wide{a.min} * b.min, Wide{a.min} * b.max, Wide{a.max} * b.min, Wide{a.max} * b.max});
    result.divisor = productOf(a.divisor, b.divisor);
    if (!b.isConstant()) return;
    for (const size_t dim : dims())
      result.runs[dim] = {a.runs[dim].length, wrapped(Wide{a.runs[dim].step} * b.min, bits()),
                          productOf(a.runs[dim].divisor, b.divisor)};
  }

  void divideRule(const AxisInfo& b, bool isSigned, bool wantsQuotient) {
    const AxisInfo& a = operand(0);
    if (!wantsQuotient) result.divisor = std::min(a.divisor, b.divisor);
    // Truncation breaks runs around zero, and an unsigned op reads negative values as large ones.
    if (a.min < 0 || b.min < 0) {
      if (!wantsQuotient && b.min > 0) setRange({isSigned ? 1 - b.max : 0, b.max - 1});
      if (wantsQuotient && isSigned && b.min > 0)
        setRange({a.min / b.min, a.min / b.max, a.max / b.min, a.max / b.max});
      return;
    }
    if (!wantsQuotient)
      setRange({0, b.min > 0 ? std::min(a.max, b.max - 1) : a.max});
    else if (b.min > 0)
      setRange({a.min / b.max, a.max / b.min});
    else if (isSigned)
      setRange({-1, a.max});
    if (wantsQuotient && b.isConstant() && llvm::isPowerOf2_64(b.min))
      result.divisor = std::max<int64_t>(a.divisor / b.min, 1);
    for (const size_t dim : dims()) {
      const Run run = unwrappedRun(0, dim, false);
      if (run.step != 1) continue;
      const Run group = a.runOf(dim, std::min({run.length, run.divisor, b.divisor, b.runs[dim].constancy()}));
      result.runs[dim] = wantsQuotient ? Run{group.length} : Run{group.length, 1, std::min(group.divisor, b.divisor)};
    }
  }

  void andRule() {
    const AxisInfo &a = operand(0), &b = operand(1);
    if (b.isConstant() && b.min > 0 && b.min < kUnbounded && llvm::isPowerOf2_64(b.min + 1))
      divideRule({b.min + 1, b.min + 1, b.min + 1, b.runs}, false, false);
    result.divisor = std::max(a.divisor, b.divisor);
    if (a.min >= 0) setRange({0, a.max});
    if (b.min >= 0) setRange({0, b.max});
  }

  void extendRule(bool isSigned) {
    const AxisInfo& source = operand(0);
    const unsigned width = tile::bitsOf(op->getOperand(0).getType());
    if (width == 1) return setRange({0, isSigned ? -1 : 1});
    if (isSigned || source.min >= 0)
      setRange({source.min, source.max});
    else
      setRange({0, llvm::maxUIntN(width)});
    result.divisor = source.divisor;
    for (const size_t dim : dims()) result.runs[dim] = unwrappedRun(0, dim, isSigned);
  }

  void selectRule() {
    const AxisInfo& condition = operand(0);
    if (condition.isConstant()) {
      result = operand(condition.min != 0 ? 1 : 2);
      return;
    }
    result = AxisInfo::either(operand(1), operand(2));
    for (auto [dim, run] : llvm::enumerate(condition.runs)) {
      result.runs[dim] = result.runOf(dim, run.constancy());
      result.runs[dim].prefix = std::min(result.runs[dim].prefix, run.constancy());
    }
  }

  void maskRule() {
    if (auto compare = dyn_cast<arith::CmpIOp>(op)) return compareRule(compare);
    if (!isa<arith::AndIOp, arith::OrIOp>(op)) return;
    const AxisInfo &a = operand(0), &b = operand(1);
    if (isa<arith::AndIOp>(op))
      setRange({a.min & b.min, a.max & b.max});
    else
      setRange({a.min | b.min, a.max | b.max});
    for (const size_t dim : dims()) result.runs[dim].prefix = std::min(a.runs[dim].prefix, b.runs[dim].prefix);
  }

  void compareRule(arith::CmpIOp compare) {
    const Predicate predicate = compare.getPredicate();
    const auto isOneOf = [&](std::initializer_list<Predicate> set) { return llvm::is_contained(set, predicate); };
    if (tile::bitsOf(compare.getLhs().getType()) == 1) return;
    if (isOneOf({Predicate::eq, Predicate::ne})) {
      if (operand(0).max < operand(1).min || operand(1).max < operand(0).min) setRange({predicate == Predicate::ne});
      return;
    }
    const bool isSigned = isOneOf({Predicate::slt, Predicate::sle, Predicate::sgt, Predicate::sge});
    if (!isSigned && (operand(0).min < 0 || operand(1).min < 0)) return;
    // Every order is `low < high` or its negation.
    const bool isNegated = isOneOf({Predicate::sge, Predicate::uge, Predicate::sle, Predicate::ule});
    const size_t low = isOneOf({Predicate::slt, Predicate::ult, Predicate::sge, Predicate::uge}) ? 0 : 1,
                 high = 1 - low;
    if (operand(low).max < operand(high).min) setRange({!isNegated});
    if (operand(low).min >= operand(high).max) setRange({isNegated});
    for (const size_t dim : dims()) {
      const Run a = unwrappedRun(low, dim, true), b = unwrappedRun(high, dim, true);
      const int64_t length = std::min(a.length, b.length);
      Run& run = result.runs[dim];
      if (a.step == 1 && b.step == 0) run.length = std::min({length, a.divisor, operand(high).divisor});
      if (a.step == b.step) run.length = length;
      if (isNegated ? a.step <= b.step : a.step >= b.step) run.prefix = length;
    }
  }

  Operation* op;
  ArrayRef<const AxisInfo*> operands;
  Type type;
  AxisInfo result;
};

}  // namespace

AxisInfo inferAxisInfo(Operation* op, ArrayRef<const AxisInfo*> operands) { return Rules(op, operands).apply(); }

}  // namespace tw::compiler
