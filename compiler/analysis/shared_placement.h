#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "dialects/tgpu/tgpu.h"

namespace tw::compiler {

/// Where a kernel's buffers go in shared memory: each at the lowest offset that is free throughout its life.
struct SharedPlacement {
  explicit SharedPlacement(mlir::func::FuncOp kernel);

  struct Buffer {
    tgpu::AllocOp op;
    int64_t bytes, born, dies, offset = 0;
  };

  /// The largest first.
  llvm::SmallVector<Buffer> buffers;
  int64_t total = 0;
  /// Whether so much was needed that the last buffers were not placed.
  bool wasGivenUp = false;
};

}  // namespace tw::compiler
