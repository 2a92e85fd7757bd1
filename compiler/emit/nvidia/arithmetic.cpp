// Approximations on the special function unit, calls of libdevice, and integer instructions that LLVM lacks.
#include <llvm/IR/Module.h>

#include <numbers>

#include "compiler/emit/nvidia/ptx_emitter.h"
#include "dialects/tile/approximations.h"

namespace tw::compiler {

using llvm::Value;
using mlir::Operation;
namespace arith = mlir::arith;
namespace math = mlir::math;

Value* instruction(Emitter& emitter, const std::string& name, llvm::Type* result, llvm::ArrayRef<Value*> operands) {
  Assembly ptx(emitter.builder);
  std::string text = name + " " + ptx.out(result);
  for (Value* operand : operands) text += ", " + ptx.in(operand);
  return ptx.emitPure(text + ";").front();
}

Value* PtxEmitter::approximate(Operation* op, Value* a, Value* b) {
  const auto unit = [&](const char* name, Value* x) {
    return indexer.once({reinterpret_cast<uintptr_t>(name), x, nullptr, nullptr},
                        [&] { return instruction(*this, fmt::format("{}.f32", name), x->getType(), x); });
  };
  const auto times = [&](Value* x, double factor) {
    return builder.CreateFMul(x, llvm::ConstantFP::get(x->getType(), static_cast<float>(factor)));
  };
  if (op->hasAttr(tile::kFullRange))
    return isa<arith::DivFOp>(op) ? instruction(*this, "div.full.f32", a->getType(), {a, b})
                                  : unit("ex2.approx", times(a, std::numbers::log2e));
  return llvm::TypeSwitch<Operation*, Value*>(op)
      .Case([&](arith::DivFOp) { return builder.CreateFMul(a, unit("rcp.approx.ftz", b)); })
      .Case([&](math::ExpOp) { return unit("ex2.approx.ftz", times(a, std::numbers::log2e)); })
      .Case([&](math::Exp2Op) { return unit("ex2.approx.ftz", a); })
      .Case([&](math::LogOp) { return times(unit("lg2.approx.ftz", a), std::numbers::ln2); })
      .Case([&](math::Log2Op) { return unit("lg2.approx.ftz", a); })
      .Case([&](math::Log10Op) { return times(unit("lg2.approx.ftz", a), std::numbers::ln2 / std::numbers::ln10); })
      .Case([&](math::SinOp) { return unit("sin.approx.ftz", a); })
      .Case([&](math::CosOp) { return unit("cos.approx.ftz", a); })
      .Case([&](math::TanhOp) { return unit("tanh.approx", a); })
      .Case([&](math::SqrtOp) { return unit("sqrt.approx.ftz", a); })
      .Case([&](math::RsqrtOp) { return unit("rsqrt.approx.ftz", a); })
      .Default([](mlir::Operation*) { return nullptr; });
}

Value* PtxEmitter::callMath(std::string_view name, llvm::ArrayRef<Value*> operands) {
  llvm::Type* type = operands.front()->getType();
  auto* signature = llvm::FunctionType::get(type, llvm::SmallVector<llvm::Type*>(operands.size(), type), false);
  const std::string symbol = fmt::format("__nv_{}{}", name, type->isFloatTy() ? "f" : "");
  const llvm::IRBuilder<>::FastMathFlagGuard guard(builder);
  builder.clearFastMathFlags();
  return builder.CreateCall(module.getOrInsertFunction(symbol, signature), operands);
}

Value* PtxEmitter::integerInstruction(Operation* op, llvm::ArrayRef<Value*> operands) {
  llvm::Type* type = typeOf(op->getResult(0).getType());
  const auto sign = [](bool isUnsigned) { return isUnsigned ? 'u' : 's'; };
  return llvm::TypeSwitch<Operation*, Value*>(op)
      .Case([&](tile::MulHighOp high) {
        return instruction(*this, fmt::format("mul.hi.{}{}", sign(high.getIsUnsigned()), type->getIntegerBitWidth()),
                           type, operands);
      })
      .Case([&](tile::Dp4aOp dot) {
        return instruction(*this, fmt::format("dp4a.{}32.{}32", sign(dot.getLhsUnsigned()), sign(dot.getRhsUnsigned())),
                           type, operands);
      })
      .Default([](Operation*) { return nullptr; });
}

}  // namespace tw::compiler
