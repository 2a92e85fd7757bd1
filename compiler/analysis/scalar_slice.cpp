#include "compiler/analysis/scalar_slice.h"

using namespace mlir;

namespace tw::compiler {

bool ScalarSlice::addValue(Value value) {
  for (SmallVector<Value> open{value}; !open.empty();) {
    Value next = open.pop_back_val();
    if (isa<RankedTensorType>(next.getType())) return false;
    Operation* op = next.getDefiningOp();
    if (!op) {
      Operation* owner = next.getParentBlock()->getParentOp();
      auto loop = dyn_cast<scf::ForOp>(owner);
      if (!isa<func::FuncOp>(owner) && !(loop && loop.getInductionVar() == next)) return false;
      continue;
    }
    if (op->getNumRegions() != 0 || isa<tile::InlinePtxOp>(op) || !(isMemoryEffectFree(op) || isa<tile::LoadOp>(op)))
      return false;
    if (members.insert(op)) llvm::append_range(open, op->getOperands());
  }
  return true;
}

bool ScalarSlice::addControlOf(Operation* op) {
  while (!isa<func::FuncOp>(op = op->getParentOp())) {
    if (!isa<scf::ForOp, scf::IfOp>(op)) return false;
    members.insert(op);
    const size_t tested = isa<scf::ForOp>(op) ? 3 : 1;
    if (!llvm::all_of(op->getOperands().take_front(tested), [&](Value value) { return addValue(value); })) return false;
  }
  return true;
}

}  // namespace tw::compiler
