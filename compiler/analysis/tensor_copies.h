#pragma once

#include <llvm/ADT/SetVector.h>

#include "dialects/tgpu/tgpu.h"

// How TMA moves a tile: in which pieces, and through which buffers.

namespace tw::compiler {

/// A first coordinate that lies outside every array, whatever piece is added to it.
inline constexpr int64_t kOutsideArray = -(int64_t{1} << 30);

/// The rows of an accumulator that one warp holds together.
inline constexpr int64_t kWarpRows = 16;

/// What one instruction copies, and where each starts in the tile.
struct TensorPieces {
  layout::Point box;
  std::vector<layout::Point> origins;
};

/// Empty if TMA cannot fill such a buffer. With `inPairs`, their number is even if it can be.
std::optional<TensorPieces> piecesOf(layout::Shape shape, const layout::SharedLayout& shared, int64_t bytes,
                                     bool inPairs = false);
TensorPieces piecesOf(tgpu::CopyTensorOp copy);

/// Whether the target has TMA, and the kernel's options leave it on.
bool allowsTma(mlir::Operation* op);

/// The ops that `tiles` are computed from, as far as loads and dots. With `pastLoops`, a carried tile leads on.
llvm::SetVector<mlir::Operation*> sourcesOf(mlir::ValueRange tiles, bool pastLoops);
/// Those of the operands of the kernel's dots.
llvm::SetVector<mlir::Operation*> sourcesOfDots(mlir::Operation* kernel);

/// Whether `op` is a load that the producer will make, by TMA or by `cp.async`.
inline bool isProducerLoad(mlir::Operation* op) {
  return mlir::isa<tgpu::LoadTensorOp>(op) || op->hasAttr(tgpu::kByProducer);
}

/// The stages of each such load. Only the innermost loops prefetch several iterations. A load outside them is used for
/// long, and one stage will do.
llvm::DenseMap<mlir::Operation*, int64_t> slotsOfLoads(mlir::Operation* kernel);

/// The layout for a tile that is copied with dimension `inner` innermost and then read by threads.
layout::SharedLayout tensorBufferLayout(layout::Shape shape, int64_t inner, int64_t bytes);

/// The fewest columns that a warp can store with one copy: a block of the accumulator, and if memory runs along them,
/// 16 bytes.
int64_t narrowestPanel(mlir::Type tile, bool isAlongRows);

/// The layouts from which `tgpu.store_tensor` can store a tile whose dimension `inner` is contiguous in memory. They
/// are those of accumulators and of their transposes, and the ones whose rows are contiguous come first.
std::vector<layout::Layout> tensorStoreLayouts(mlir::Type tile, int64_t inner, int64_t warps);

/// The tile of a `tgpu.store_tensor`, turned so that it is an accumulator.
struct StoredAccumulator {
  explicit StoredAccumulator(tgpu::StoreTensorOp store);

  mlir::RankedTensorType type;
  /// Whether the tile is its transpose, and whether its rows are contiguous in memory.
  bool isTransposed, isAlongRows;
};

/// How many copies each warp makes for a whole store.
int64_t panelsOfWarp(tgpu::StoreTensorOp store);

}  // namespace tw::compiler
