#include "compiler/passes/schedule/hoist_prologue.h"

#include "compiler/hoisted.h"
#include "compiler/options.h"
#include "compiler/passes/rewriting.h"

using namespace mlir;

namespace tw::compiler {
namespace {

/// Whether it touches only registers, or a buffer that the program's threads fill themselves.
bool isArithmetic(Operation* op) {
  return isa<tgpu::AllocOp, tgpu::WriteOp, tgpu::ReadOp>(op) ||
         (isMemoryEffectFree(op) && !isa<LoopLikeOpInterface, scf::IfOp>(op));
}

/// The most shared memory that it will take.
int64_t bytesOfBuffer(Operation* op) {
  if (auto alloc = dyn_cast<tgpu::AllocOp>(op)) return alloc.getType().getBytes();
  if (op->hasTrait<OpTrait::Elementwise>() || op->getNumOperands() == 0 || !isTile(op->getOperand(0))) return 0;
  const Type type = op->getOperand(0).getType();
  return ShapedType::getNumElements(tile::shapeOf(type)) * tgpu::bytesOf(type);
}

}  // namespace

void hoistPrologue(Operation* first, Operation* loop) {
  SmallVector<Operation*> moved;
  DenseSet<Operation*> needed;
  const auto take = [&](Operation* op) {
    moved.push_back(op);
    for (const Value operand : op->getOperands()) needed.insert(operand.getDefiningOp());
  };
  int64_t ringBytes = 0, largestPassed = 0;
  for (Operation& op : llvm::reverse(llvm::make_range(first->getIterator(), loop->getIterator()))) {
    take(&op);
    if (isa<tgpu::AllocOp>(op)) ringBytes += bytesOfBuffer(&op);
  }
  // Index arithmetic that the copies need moves with them.
  Operation* passed = nullptr;
  for (Operation* op = first->getPrevNode(); op && isArithmetic(op); op = op->getPrevNode()) {
    if (!needed.contains(op)) {
      passed = op;
      largestPassed = std::max(largestPassed, bytesOfBuffer(op));
    } else if (op->hasTrait<OpTrait::Elementwise>() || isa<tile::ArangeOp, tile::SplatOp, arith::ConstantOp>(op)) {
      take(op);
    } else {
      break;
    }
  }
  if (!passed || ringBytes + 2 * largestPassed > targetOf(loop).shared_bytes) return;
  llvm::erase_if(moved, [&](Operation* op) { return op->isBeforeInBlock(passed); });
  for (Operation* op : llvm::reverse(moved)) op->moveBefore(passed);
  const auto hoisted = UnitAttr::get(loop->getContext());
  (*llvm::find_if(moved, llvm::IsaPred<tgpu::CommitOp>))->setAttr(kHoisted, hoisted);
  const auto copy = llvm::find_if(llvm::reverse(moved), llvm::IsaPred<tgpu::CopyAsyncOp>);
  if (copy != moved.rend() && isa_and_present<tile::LoadOp>(moved.back()->getPrevNode()))
    (*copy)->setAttr(kHoisted, hoisted);
}

}  // namespace tw::compiler
