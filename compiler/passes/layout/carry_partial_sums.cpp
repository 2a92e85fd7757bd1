// In `total = total * decay + sum(x)`, as in online softmax, each thread carries the sum of its own elements. Threads
// then exchange their values once, after the loop, and not in every iteration.

#include <mlir/Dialect/Math/IR/Math.h>

#include "compiler/options.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

using namespace mlir;

namespace tw::compiler {
namespace {

/// Whether `factor` is `exp(a - max(a, b))`, and so not infinite. Infinity would turn a partial sum of zero into NaN.
bool isAtMostOne(Value factor) {
  Operation* power = factor.getDefiningOp();
  auto difference =
      isa_and_present<math::ExpOp, math::Exp2Op>(power) ? power->getOperand(0).getDefiningOp<arith::SubFOp>() : nullptr;
  Operation* larger = difference ? difference.getRhs().getDefiningOp() : nullptr;
  return isa_and_present<arith::MaxNumFOp, arith::MaximumFOp>(larger) &&
         llvm::is_contained(larger->getOperands(), difference.getLhs());
}

Value otherOperand(Operation* op, Value operand) { return op->getOperand(op->getOperand(0) == operand ? 1 : 0); }

bool isPlainSum(tile::ReduceOp reduce) {
  Block& combiner = reduce.getCombiner().front();
  return reduce->getNumResults() == 1 && reduce.getAxes().size() == 1 && combiner.getOperations().size() == 2 &&
         isa<arith::AddFOp>(combiner.front()) && llvm::equal(combiner.front().getOperands(), combiner.getArguments()) &&
         combiner.back().getOperand(0) == combiner.front().getResult(0);
}

struct RunningSum {
  static std::optional<RunningSum> match(scf::ForOp loop, unsigned position) {
    RunningSum sum{position};
    Value kept = loop.getRegionIterArgs()[position];
    if (!isTile(kept) || !kept.hasOneUse()) return {};
    if (auto product = dyn_cast<arith::MulFOp>(*kept.user_begin())) {
      sum.decay = otherOperand(product, kept);
      kept = product;
      if (!kept.hasOneUse() || !isAtMostOne(sum.decay)) return {};
    }
    sum.update = dyn_cast<arith::AddFOp>(*kept.user_begin());
    if (!sum.update || !sum.update->hasOneUse() || loop.getYieldedValues()[position] != sum.update) return {};
    Value added = otherOperand(sum.update, kept);
    if (auto reshape = added.getDefiningOp<tile::ReshapeOp>(); reshape && added.hasOneUse())
      added = reshape->getOperand(0);
    sum.reduce = added.getDefiningOp<tile::ReduceOp>();
    if (!sum.reduce || !added.hasOneUse() || sum.reduce->getParentOp() != loop || !isPlainSum(sum.reduce)) return {};
    return sum;
  }

  /// Has one element along the axis for each thread that the source spreads along it.
  RankedTensorType partialType() {
    const int64_t axis = reduce.getAxes().front();
    const Value source = reduce.getSources().front();
    const layout::Layout& layout = tgpu::layoutOf(source);
    layout::Point shape(tile::shapeOf(source.getType()));
    shape[axis] = 1;
    layout::Digits lanes = layout.lanes(), warps = layout.warps();
    for (layout::Digit& digit : llvm::concat<layout::Digit>(lanes, warps))
      if (digit.isAlong(axis)) digit.stride = std::exchange(shape[axis], shape[axis] * digit.radix);
    return tgpu::withLayout(RankedTensorType::get(shape, getElementTypeOrSelf(source)),
                            {layout.collapsed({axis}).registers(), lanes, warps});
  }

  unsigned position;
  Value decay;
  arith::AddFOp update;
  tile::ReduceOp reduce;
};

Value reshaped(Rewriter& rewriter, Value tile, Type type) {
  return tile.getType() == type ? tile : tile::ReshapeOp::create(rewriter, type, tile);
}

void carry(scf::ForOp& loop, RunningSum sum) {
  const RankedTensorType type = sum.partialType();
  const Type reduced = sum.reduce->getResult(0).getType();
  if (type.getShape() == tile::shapeOf(reduced)) return;
  Rewriter rewriter(loop);
  const auto spread = [&](Value tile) -> Value {
    return tile::BroadcastOp::create(rewriter, type, reshaped(rewriter, tile, reduced));
  };
  const Value init = loop.getInitArgs()[sum.position];
  Value start = rewriter.zero(type);
  if (!tile::isZero(init)) {
    const Value position = rewriter.arange(type, sum.reduce.getAxes().front());
    const Value isFirst =
        arith::CmpIOp::create(rewriter, arith::CmpIPredicate::eq, position, rewriter.zero(position.getType()));
    start = arith::SelectOp::create(rewriter, isFirst, spread(init),
                                    rewriter.constant(type, FloatAttr::get(type.getElementType(), -0.0)));
  }
  const BlockArgument partial = addCarriedValues(loop, start).front();

  rewriter.setInsertionPoint(sum.reduce);
  rewriter.setLoc(sum.reduce.getLoc());
  auto own = tgpu::WarpReduceOp::create(rewriter, TypeRange(type), sum.reduce.getSources(), sum.reduce.getAxes());
  IRMapping mapping;
  sum.reduce.getCombiner().cloneInto(&own.getCombiner(), mapping);
  rewriter.setInsertionPoint(sum.update);
  const Value kept = sum.decay ? arith::MulFOp::create(rewriter, partial, spread(sum.decay)) : Value(partial);
  loop.getTiedLoopYieldedValue(partial)->set(arith::AddFOp::create(rewriter, kept, own.getResult(0)));

  const BlockArgument whole = loop.getRegionIterArgs()[sum.position];
  loop.getTiedLoopYieldedValue(whole)->set(whole);
  rewriter.setInsertionPointAfter(loop);
  Operation* total = rewriter.clone(*sum.reduce);
  total->setOperand(0, loop.getTiedLoopResult(partial));
  loop.getTiedLoopResult(whole).replaceAllUsesWith(reshaped(rewriter, total->getResult(0), whole.getType()));
}

}  // namespace

LogicalResult carryPartialSums(func::FuncOp kernel) {
  if (kernel->hasAttr(tile::kNoFma)) return success();
  bool hasChanged = false;
  for (scf::ForOp loop : collect<scf::ForOp>(kernel))
    for (const unsigned position : llvm::seq(loop.getNumRegionIterArgs()))
      if (const std::optional<RunningSum> sum = RunningSum::match(loop, position)) {
        carry(loop, *sum);
        hasChanged = true;
      }
  if (hasChanged) eraseDeadOps(kernel);
  return success();
}

}  // namespace tw::compiler
