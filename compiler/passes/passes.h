#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

// Each pass is one function, in the file of its name. compiler/pipeline.cpp orders and describes them.

namespace tw::compiler {

mlir::LogicalResult checkLimits(mlir::func::FuncOp kernel);
mlir::LogicalResult formClusters(mlir::func::FuncOp kernel);
mlir::LogicalResult legalize(mlir::func::FuncOp kernel);
mlir::LogicalResult foldAccumulators(mlir::func::FuncOp kernel);
mlir::LogicalResult orientDots(mlir::func::FuncOp kernel);
mlir::LogicalResult sinkReductions(mlir::func::FuncOp kernel);
mlir::LogicalResult relaxAtomics(mlir::func::FuncOp kernel);
mlir::LogicalResult countIterations(mlir::func::FuncOp kernel);
mlir::LogicalResult rewriteCarriedOffsets(mlir::func::FuncOp kernel);
mlir::LogicalResult useTensorCopies(mlir::func::FuncOp kernel);
mlir::LogicalResult persistPrograms(mlir::func::FuncOp kernel);
mlir::LogicalResult expandViews(mlir::func::FuncOp kernel);
mlir::LogicalResult recomputeIndices(mlir::func::FuncOp kernel);
mlir::LogicalResult simplify(mlir::func::FuncOp kernel);
mlir::LogicalResult shrinkLoads(mlir::func::FuncOp kernel);
mlir::LogicalResult realignRows(mlir::func::FuncOp kernel);
mlir::LogicalResult delegateLoads(mlir::func::FuncOp kernel);
mlir::LogicalResult assignLayouts(mlir::func::FuncOp kernel);
mlir::LogicalResult guardPadding(mlir::func::FuncOp kernel);
mlir::LogicalResult vectorize(mlir::func::FuncOp kernel);
mlir::LogicalResult carryPartialSums(mlir::func::FuncOp kernel);
mlir::LogicalResult splitReductions(mlir::func::FuncOp kernel);
mlir::LogicalResult stageDots(mlir::func::FuncOp kernel);
mlir::LogicalResult specializeWarps(mlir::func::FuncOp kernel);
mlir::LogicalResult orderStores(mlir::func::FuncOp kernel);
mlir::LogicalResult pipelineLoads(mlir::func::FuncOp kernel);
mlir::LogicalResult prefetchLoads(mlir::func::FuncOp kernel);
mlir::LogicalResult lowerConversions(mlir::func::FuncOp kernel);
mlir::LogicalResult splitAccumulators(mlir::func::FuncOp kernel);
mlir::LogicalResult scheduleLoops(mlir::func::FuncOp kernel);
mlir::LogicalResult stageStores(mlir::func::FuncOp kernel);
mlir::LogicalResult deferStores(mlir::func::FuncOp kernel);
mlir::LogicalResult placeWaits(mlir::func::FuncOp kernel);
mlir::LogicalResult hoistLoads(mlir::func::FuncOp kernel);
mlir::LogicalResult allocateShared(mlir::func::FuncOp kernel);
mlir::LogicalResult insertBarriers(mlir::func::FuncOp kernel);
mlir::LogicalResult pingPong(mlir::func::FuncOp kernel);

/// Writes each value's axis info on its op, for tests.
mlir::LogicalResult annotateAxisInfo(mlir::func::FuncOp kernel);

}  // namespace tw::compiler
