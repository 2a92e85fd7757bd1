#include "compiler/emit/nvidia/negations.h"

#include <llvm/IR/InstIterator.h>

#include "compiler/emit/nvidia/assembly.h"

using namespace llvm;

namespace tw::compiler {
namespace {

bool isTakenForInteger(Value* value) {
  auto* call = dyn_cast<CallInst>(value);
  return isa<BitCastInst, ExtractValueInst>(value) || (call && call->isInlineAsm());
}

/// A product that the subtraction which uses it can be fused with, or null.
Instruction* fusedProduct(Value* value) {
  auto* product = dyn_cast<Instruction>(value);
  const bool fuses = product && product->getOpcode() == Instruction::FMul && product->hasAllowContract();
  return fuses && product->hasOneUse() ? product : nullptr;
}

/// What takes the place of `op`, or null.
Value* spelledOut(Instruction& op) {
  IRBuilder<> builder(&op);
  builder.setFastMathFlags(op.getFastMathFlags());
  const auto negate = [&](Value* value) {
    Assembly ptx(builder);
    const std::string result = ptx.out(value->getType());
    return ptx.emitPure("neg.f32 " + result + ", " + ptx.in(value) + ";").front();
  };
  Value* first = op.getOperand(0);
  if (op.getOpcode() == Instruction::FNeg) return isTakenForInteger(first) ? negate(first) : nullptr;
  Value* second = op.getOperand(1);
  if (!op.hasAllowContract()) return nullptr;
  if (fusedProduct(first)) return isTakenForInteger(second) ? builder.CreateFAdd(first, negate(second)) : nullptr;
  Instruction* product = fusedProduct(second);
  if (!product || !isTakenForInteger(product->getOperand(0))) return nullptr;
  return builder.CreateFAdd(first, builder.CreateFMul(negate(product->getOperand(0)), product->getOperand(1)));
}

}  // namespace

void spellOutNegations(Function& kernel) {
  for (Instruction& op : make_early_inc_range(instructions(kernel))) {
    if (!op.getType()->isFloatTy() || (op.getOpcode() != Instruction::FNeg && op.getOpcode() != Instruction::FSub))
      continue;
    if (Value* replacement = spelledOut(op)) {
      op.replaceAllUsesWith(replacement);
      op.eraseFromParent();
    }
  }
}

}  // namespace tw::compiler
