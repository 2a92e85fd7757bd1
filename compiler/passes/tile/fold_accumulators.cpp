// `acc + dot(a, b)` becomes `dot(a, b, acc)`, so that the tensor cores add in place: the product then needs no
// registers of its own, and nothing has to wait for it before the next iteration.

#include "compiler/analysis/dots.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

using namespace mlir;

namespace tw::compiler {
namespace {

void fold(Operation* sum) {
  // Of two products, the later one takes the earlier as its accumulator.
  tile::DotOp chosen;
  for (const Value operand : sum->getOperands()) {
    auto dot = operand.getDefiningOp<tile::DotOp>();
    // With `fast_accumulate`, a sum outside the tensor cores is how a kernel keeps its precision.
    if (dot && dot->hasOneUse() && dot->getBlock() == sum->getBlock() && startsFromZero(dot) &&
        !dot.getFastAccumulate() && (!chosen || chosen->isBeforeInBlock(dot)))
      chosen = dot;
  }
  if (!chosen) return;
  const Value accumulator = sum->getOperand(sum->getOperand(0) == chosen.getResult() ? 1 : 0);
  // Copying a broadcast into the accumulator costs as much as adding it, and ptxas first waits for every running dot.
  if (accumulator.getDefiningOp<tile::BroadcastOp>()) return;
  if (Operation* maker = accumulator.getDefiningOp();
      maker && maker->getBlock() == sum->getBlock() && chosen->isBeforeInBlock(maker))
    chosen->moveBefore(sum);
  chosen.getAccMutable().set(accumulator);
  replaceOp(sum, chosen.getResult());
}

}  // namespace

LogicalResult foldAccumulators(func::FuncOp kernel) {
  for (Operation* sum : collect<arith::AddFOp, arith::AddIOp>(kernel))
    if (isa<arith::AddIOp>(sum) || !kernel->hasAttr(tile::kNoFma)) fold(sum);
  return success();
}

}  // namespace tw::compiler
