#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "runtime/launch/reach.h"

namespace tw::compiler {

/// Bounds the accesses of a `tile` kernel through these pointer arguments, by its index arithmetic, masks, loops and
/// branches. An index that is loaded from memory has no bound unless one of those gives it one.
detail::Reach reachOf(mlir::func::FuncOp kernel, llvm::ArrayRef<unsigned> pointers);

/// An integer is `offset` more than a step.
struct StepBound {
  int step;
  int64_t offset;
};

/// Adds to `into` the steps that bound every element of each value, masked or not, if no arithmetic wraps. A value has
/// no bound if it depends on more than the arguments and the grid.
llvm::SmallVector<std::optional<StepBound>> boundsOf(llvm::ArrayRef<mlir::Value> values, detail::Reach& into);

}  // namespace tw::compiler
