// A load that is only gathered from stays in the stage that it is copied to, and never passes through registers.
#pragma once

#include "compiler/passes/rewriting.h"

namespace tw::compiler {

/// The last user of `tile`, if all are gathers from it in its own block. Otherwise null.
inline mlir::Operation* lastGatherFrom(mlir::Value tile) {
  mlir::Operation* last = nullptr;
  for (mlir::Operation* user : tile.getUsers()) {
    auto gather = mlir::dyn_cast<tile::GatherOp>(user);
    if (!gather || gather.getIndices() == tile || user->getBlock() != tile.getParentBlock()) return nullptr;
    if (!last || last->isBeforeInBlock(user)) last = user;
  }
  return last;
}

/// Makes those gathers read `buffer`, which holds `tile`.
inline void gatherInPlace(mlir::Value tile, mlir::Value buffer) {
  for (mlir::Operation* user : llvm::to_vector(tile.getUsers())) {
    auto gather = mlir::cast<tile::GatherOp>(user);
    Rewriter rewriter(gather);
    replaceOp(
        gather,
        tgpu::GatherOp::create(rewriter, gather.getType(), buffer, gather.getIndices(), gather.getAxis()).getResult());
  }
}

}  // namespace tw::compiler
