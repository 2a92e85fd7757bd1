#include "compiler/analysis/spans.h"

#include <mlir/Dialect/Utils/StaticValueUtils.h>

#include "dialects/tgpu/tgpu.h"

using namespace mlir;

namespace tw::compiler {
namespace {

/// Keeps every sum and product here far from overflow.
bool isModest(int64_t number) { return number > -(1 << 24) && number < (1 << 24); }

std::optional<int64_t> modestConstant(Value value) {
  APInt number;
  return matchPattern(value, m_ConstantInt(&number)) && isModest(number.getSExtValue())
             ? std::optional(number.getSExtValue())
             : std::nullopt;
}

/// The coordinates that `op` rotates as realign-rows does, if it does. They are the same set in another order.
Value unrotated(Operation* op) {
  auto moved = isa_and_present<arith::RemUIOp>(op) ? op->getOperand(0).getDefiningOp<arith::AddIOp>() : nullptr;
  if (!moved) return {};
  auto arange = moved.getLhs().getDefiningOp<tile::ArangeOp>();
  auto shift = moved.getRhs().getDefiningOp<tile::SplatOp>();
  auto bits = shift ? shift.getSource().getDefiningOp<arith::AndIOp>() : nullptr;
  const bool isRotation = arange && bits && modestConstant(bits.getRhs()) > 0 &&
                          modestConstant(op->getOperand(1)) == arange.getType().getDimSize(arange.getAxis());
  return isRotation ? arange : Value();
}

bool isSameInEachStep(Value value, scf::ForOp loop, int depth = 4) {
  if (loop.isDefinedOutsideOfLoop(value)) return true;
  Operation* op = value.getDefiningOp();
  return op && depth > 0 && op->hasTrait<OpTrait::Elementwise>() && !isa<tile::InlinePtxOp>(op) &&
         llvm::all_of(op->getOperands(), [&](Value operand) { return isSameInEachStep(operand, loop, depth - 1); });
}

struct Decomposer {
  bool add(Value value, int64_t factor) {
    if (--budget < 0 || !isModest(factor)) return false;
    if (const auto constant = modestConstant(value)) return span.low += *constant * factor, true;
    Operation* op = value.getDefiningOp();
    if (auto arange = dyn_cast_if_present<tile::ArangeOp>(op)) return strides[arange.getAxis()] += factor, true;
    if (const Value arange = unrotated(op)) return add(arange, factor);
    if (isa_and_present<tile::SplatOp, tile::AssumeOp>(op)) return add(op->getOperand(0), factor);
    if (isa_and_present<arith::AddIOp, arith::SubIOp>(op))
      return add(op->getOperand(0), factor) && add(op->getOperand(1), isa<arith::AddIOp>(op) ? factor : -factor);
    if (auto step = dyn_cast_if_present<tile::AddPtrOp>(op); step && isModest(static_cast<int64_t>(step.getScale())))
      return add(step.getBase(), factor) && add(step.getOffset(), factor * static_cast<int64_t>(step.getScale()));
    if (const auto scale = isa_and_present<arith::MulIOp>(op) ? modestConstant(op->getOperand(1)) : std::nullopt)
      return add(op->getOperand(0), factor * *scale);
    span.terms[value] += factor;
    return !isa<RankedTensorType>(value.getType());
  }

  Span span;
  layout::Point strides;
  int budget = 64;
};

}  // namespace

std::optional<Span> Span::of(Value pointers, int64_t elementBytes) {
  const layout::Shape shape = tile::shapeOf(pointers.getType());
  Decomposer decomposer;
  decomposer.strides.resize(shape.size());
  if (!decomposer.add(pointers, 1)) return std::nullopt;
  Span span = std::move(decomposer.span);
  span.high = span.low + elementBytes;
  auto dims = llvm::to_vector(llvm::seq(shape.size()));
  llvm::sort(dims,
             [&](size_t a, size_t b) { return std::abs(decomposer.strides[a]) < std::abs(decomposer.strides[b]); });
  for (const size_t dim : dims) {
    const int64_t stride = decomposer.strides[dim];
    if (shape[dim] > 1 && std::abs(stride) < span.high - span.low) return std::nullopt;
    (stride < 0 ? span.low : span.high) += stride * (shape[dim] - 1);
  }
  return span;
}

bool Span::isApartFrom(const Span& other) const {
  return terms == other.terms && (high <= other.low || other.high <= low);
}

bool Span::isApartAcrossSteps(const Span& later, scf::ForOp loop) const {
  const auto step = modestConstant(loop.getStep());
  const auto isSteady = [&](Value term) { return term == loop.getInductionVar() || isSameInEachStep(term, loop); };
  if (!step || terms != later.terms || !llvm::all_of(llvm::make_first_range(terms), isSteady)) return false;
  const int64_t advance = terms.lookup(loop.getInductionVar()) * *step;
  return (advance >= 0 && later.low + advance >= high) || (advance <= 0 && later.high + advance <= low);
}

}  // namespace tw::compiler
