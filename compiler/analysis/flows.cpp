#include "compiler/analysis/flows.h"

#include <llvm/ADT/TypeSwitch.h>

using namespace mlir;

namespace tw::compiler {

void forEachFlow(Operation* op, function_ref<void(OpOperand&, Value)> visit) {
  const auto pass = [&](MutableArrayRef<OpOperand> uses, ValueRange targets) {
    for (auto [use, target] : llvm::zip(uses, targets)) visit(use, target);
  };
  TypeSwitch<Operation*>(op)
      .Case([&](scf::ForOp loop) {
        pass(loop.getInitsMutable(), loop.getRegionIterArgs());
        pass(loop.getInitsMutable(), loop.getResults());
      })
      .Case([&](scf::WhileOp loop) { pass(loop.getInitsMutable(), loop.getBeforeArguments()); })
      .Case([&](scf::ConditionOp condition) {
        pass(condition.getArgsMutable(), condition.getParentOp().getAfterArguments());
        pass(condition.getArgsMutable(), condition.getParentOp().getResults());
      })
      .Case([&](scf::YieldOp) {
        Operation* parent = op->getParentOp();
        if (auto loop = dyn_cast<scf::WhileOp>(parent)) return pass(op->getOpOperands(), loop.getBeforeArguments());
        if (auto loop = dyn_cast<scf::ForOp>(parent)) pass(op->getOpOperands(), loop.getRegionIterArgs());
        pass(op->getOpOperands(), parent->getResults());
      });
}

}  // namespace tw::compiler
