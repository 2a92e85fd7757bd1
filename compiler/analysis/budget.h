#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "dialects/tgpu/tgpu.h"

// What a kernel may spend of a multiprocessor's registers and shared memory. Every pass that weighs either asks here.
//
// Only ptxas knows the registers that a kernel takes, so a pass counts the tiles that must be live together, and the
// budget keeps a reserve for all else. Only allocate-shared knows the shared memory; if that is short after all, the
// pass manager gives up a stage and starts again.

namespace tw::compiler {

/// The 32-bit registers that a tile takes in each thread.
inline int64_t registersOf(mlir::Value tile) {
  return llvm::divideCeilSigned(tgpu::layoutOf(tile).registerCount() * tgpu::bytesOf(tile.getType()), 4);
}

inline int64_t bytesOfTile(mlir::Value tile) {
  return mlir::ShapedType::getNumElements(tile::shapeOf(tile.getType())) * tgpu::bytesOf(tile.getType());
}

/// A tile of up to this size, such as a vector of scales, is no reason for a pipeline of its own.
inline constexpr int64_t kMostSmallBytes = 2048;

/// The tiles that a pass has counted. The fewer they are, the larger the reserve.
enum class Counted : uint8_t {
  /// All that a loop uses.
  Loop,
  /// The accumulator of one MMA, and its left operand.
  Mma,
  /// The accumulator of one MMA. Its left operand may be in registers too.
  Accumulator,
  /// A loop's MMAs, and a result that waits to be stored, whose coordinates the loop carries as well.
  LoopAndStore,
};

/// The registers of each thread that those tiles may take.
int64_t registersFor(Counted tiles, mlir::Operation* op);

/// The same for the accumulator of one instruction, which ptxas fits in the registers that a thread starts with.
int64_t registersForInstruction(mlir::Operation* op);

/// A tile that goes through shared memory in smaller chunks would spend its time at barriers.
inline constexpr int64_t kLeastChunkBytes = 8 << 10;

/// What multi-buffers may take of shared memory, if an epilogue is to have room beside them.
int64_t sharedForRings(mlir::Operation* op);

/// The shared memory that is left beside the multi-buffers of TMA loads, which are held throughout; none without them.
std::optional<int64_t> sharedBesideRings(mlir::func::FuncOp kernel);

/// What is left beside every buffer so far, counted as if none shared its bytes. It may be negative.
int64_t sharedBesideBuffers(mlir::func::FuncOp kernel);

/// What is left for buffers that are held throughout, once those so far share their bytes as they can.
int64_t sharedForStaging(mlir::func::FuncOp kernel);

/// A multi-buffer that the program has finished with when it comes to its one TMA store, which can then be staged
/// there. Null if there is none.
tgpu::AllocOp ringForStaging(mlir::func::FuncOp kernel);

/// How much of its `bytes` a dot's operands may stage at once, if not all.
std::optional<int64_t> chunkOfOperands(mlir::Operation* dot, int64_t bytes);

/// How much of its tile's `bytes` a layout conversion may stage at once, if not all.
std::optional<int64_t> chunkOfConversion(mlir::Operation* conversion, int64_t bytes);

/// A snapshot of the budget, for a search that asks many times.
struct LoopBudget {
  explicit LoopBudget(mlir::func::FuncOp kernel);

  /// How many programs a multiprocessor holds if a loop's tiles take that many registers.
  int64_t residentPrograms(int64_t tileRegisters) const;

  /// Whether tiles of that many registers would leave so little that ptxas may give up; and nothing of the reserve.
  bool maySpill(int64_t tileRegisters) const;
  bool surelySpills(int64_t tileRegisters) const;

  int64_t registers;
  /// Whether every buffer could keep its own bytes, with enough left to stage the TMA stores.
  bool hasSpareShared;

 private:
  int64_t mostPrograms, warps, registersOfScheduler;
};

}  // namespace tw::compiler
