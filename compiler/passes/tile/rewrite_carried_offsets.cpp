// A 64-bit value to which each iteration adds the same amount is computed from the loop's counter. The loop still
// carries it, unused, until simplify.

#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

using namespace mlir;

namespace tw::compiler {
namespace {

/// Moves what computes `value` out of the loop, if it is the same in every iteration.
bool hoist(Value value, scf::ForOp loop, int depth = 8) {
  if (loop.isDefinedOutsideOfLoop(value)) return true;
  Operation* op = value.getDefiningOp();
  if (!op || depth == 0 || !isMemoryEffectFree(op) || op->getNumRegions() != 0) return false;
  if (!llvm::all_of(op->getOperands(), [&](Value operand) { return hoist(operand, loop, depth - 1); })) return false;
  op->moveBefore(loop);
  return true;
}

/// Turns `carried`, if each iteration adds the same amount to it, into its first value plus that many amounts.
void rewrite(scf::ForOp loop, BlockArgument carried) {
  Operation* advance = loop.getTiedLoopYieldedValue(carried)->get().getDefiningOp();
  if (!isa_and_present<arith::AddIOp, arith::SubIOp, tile::AddPtrOp>(advance) || tile::bitsOf(carried.getType()) != 64)
    return;
  const unsigned self = isa<arith::AddIOp>(advance) && advance->getOperand(1) == carried ? 1 : 0;
  const Value amount = advance->getOperand(1 - self);
  if (advance->getOperand(self) != carried || !hoist(amount, loop)) return;
  auto splat = amount.getDefiningOp<tile::SplatOp>();
  const bool advancesByStep = (splat ? splat.getSource() : amount) == loop.getStep();
  // Counting the iterations would take a run-time division.
  if (!advancesByStep && !matchPattern(loop.getStep(), m_Constant())) return;

  Rewriter rewriter(advance);
  rewriter.setInsertionPointToStart(loop.getBody());
  Value total = arith::SubIOp::create(rewriter, loop.getInductionVar(), loop.getLowerBound());
  if (!advancesByStep) total = arith::DivUIOp::create(rewriter, total, loop.getStep());
  total = rewriter.splat(total, amount.getType());
  if (!advancesByStep) total = arith::MulIOp::create(rewriter, total, amount);
  Operation* current = rewriter.clone(*advance);
  current->removeAttr(tile::kRange);  // which is of the next value
  current->setOperands({loop.getTiedLoopInit(carried)->get(), total});
  carried.replaceAllUsesWith(current->getResult(0));
}

}  // namespace

LogicalResult rewriteCarriedOffsets(func::FuncOp kernel) {
  for (scf::ForOp loop : collect<scf::ForOp>(kernel))
    for (const BlockArgument carried : loop.getRegionIterArgs()) rewrite(loop, carried);
  return success();
}

}  // namespace tw::compiler
