#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tw::compiler {

struct Pass {
  /// Its flag in `tw-opt`, and the name of its tests.
  llvm::StringLiteral name;
  mlir::LogicalResult (*run)(mlir::func::FuncOp kernel);
  llvm::StringLiteral description;
};

/// From `tile` to the `tgpu` that is emitted, in order.
llvm::ArrayRef<Pass> pipeline();

/// The passes that `kernel` has yet to go through: `tgpu` that was dumped or written by hand skips most.
llvm::ArrayRef<Pass> remainingPasses(mlir::func::FuncOp kernel);

}  // namespace tw::compiler
