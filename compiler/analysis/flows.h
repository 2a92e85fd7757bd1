// What loops and branches pass on.
#pragma once

#include <mlir/Dialect/SCF/IR/SCF.h>

namespace tw::compiler {

/// Visits each operand of `op` that becomes a block's argument or an op's result, with each value that it may become.
void forEachFlow(mlir::Operation* op, llvm::function_ref<void(mlir::OpOperand&, mlir::Value)> visit);

}  // namespace tw::compiler
