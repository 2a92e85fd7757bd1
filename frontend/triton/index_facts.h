// Triton's indices have 32 bits and wrap round. TMA and the emitter's address arithmetic need indices that do not. So a
// launch bounds, by interval arithmetic, each index that follows from its arguments and its grid. Where none wraps, as
// is usual, it runs a variant that computes them in 64 bits and knows their ranges. Otherwise it runs the kernel as it
// was written.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "frontend/triton/index_bounds.h"

namespace tw::ttir {

class IndexFacts {
 public:
  explicit IndexFacts(mlir::func::FuncOp kernel);

  const detail::IndexBounds& bounds() const { return found; }

  /// Rewrites the kernel for launches of which `levels` hold, which are not those of one that wraps. Call it once.
  void apply(const detail::IndexLevels& levels);

 private:
  bool isComputable(mlir::Value value, int depth = 0);
  void follow(mlir::Value index);
  void want(mlir::Value index, detail::IndexLevel level);
  void findIndices();
  void findBounds();
  void widen();

  mlir::func::FuncOp kernel;
  llvm::DenseMap<mlir::Value, bool> computable;
  /// The integers that lead to an address, a mask or a loop's bound.
  llvm::SetVector<mlir::Value> indices;
  llvm::MapVector<mlir::Value, detail::IndexLevel> wanted;
  /// The value of each of `found.limits`.
  llvm::SmallVector<mlir::Value> bounded;
  /// Those that no interval can be given.
  llvm::DenseSet<mlir::Value> unbounded;
  detail::IndexBounds found;
};

}  // namespace tw::ttir
