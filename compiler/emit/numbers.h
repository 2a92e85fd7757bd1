#pragma once

#include "compiler/emit/emitter.h"

// One element, or one packed pair, of each kind of elementwise op. Each gives null for an op that is not its kind.

namespace tw::compiler {

llvm::Value* integerResult(Emitter& emitter, mlir::Operation* op, llvm::ArrayRef<llvm::Value*> operands);

/// Also takes pairs of f16 or bf16, for the ops that `hasPackedForm` names.
llvm::Value* floatResult(Emitter& emitter, mlir::Operation* op, llvm::ArrayRef<llvm::Value*> operands);
bool hasPackedForm(mlir::Operation* op);

/// Takes and gives a pair, since the hardware converts two at a time. The op converts from or to a float.
llvm::Value* convertedPair(Emitter& emitter, mlir::Operation* op, llvm::Value* pair);
bool isFloatConversion(mlir::Operation* op);

/// One pure instruction, as "ex2.approx.f32".
llvm::Value* instruction(Emitter& emitter, const std::string& name, llvm::Type* result,
                         llvm::ArrayRef<llvm::Value*> operands);

}  // namespace tw::compiler
