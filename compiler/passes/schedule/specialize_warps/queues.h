#pragma once

#include "compiler/analysis/memory_order.h"
#include "compiler/passes/rewriting.h"
#include "compiler/passes/schedule/specialize_warps/addresses.h"

// Which loads share their mbarriers, and which multi-buffers share their memory.

namespace tw::compiler {

struct ProducerLoad {
  /// Decides on the buffer, from the load's uses.
  static ProducerLoad of(mlir::Operation* op);
  bool isTma() const { return mlir::isa<tgpu::LoadTensorOp>(op); }

  mlir::Operation* op;
  tgpu::BufferType slot;
  /// The writes whose buffers the slot replaces, if the load has no other use; else it is read into registers.
  llvm::SmallVector<tgpu::WriteOp> writes;
  /// In the load's block.
  mlir::Operation* lastUse = nullptr;
  bool isReadByThreads = false;
  /// Unless TMA makes it.
  Addresses addresses;
};

/// Loads that are used up together, and so share their barriers.
struct LoadGroup {
  llvm::SmallVector<ProducerLoad, 2> loads;
  int64_t slots;
  /// The load at which the consumers receive them all, and the op after which they release them.
  mlir::Operation *receivedAt, *lastUse;
  size_t queue = 0;
};

struct Queue {
  llvm::SmallVector<const LoadGroup*> groups;
  mlir::Value barriers;
  llvm::SmallVector<mlir::Value> rings;
  /// The queues whose multi-buffers share bytes with this one's.
  llvm::SmallVector<size_t> rivals;
  bool spansCluster = false;
};

/// `loads` are in program order, and every `tgpu.send` is in place.
llvm::SmallVector<LoadGroup, 0> groupLoads(mlir::func::FuncOp kernel, llvm::ArrayRef<ProducerLoad> loads,
                                           const MemoryOrder& order);

/// Gives each group a queue, whose buffers it allocates.
llvm::SmallVector<Queue, 0> assignQueues(Rewriter& rewriter, llvm::MutableArrayRef<LoadGroup> groups);

}  // namespace tw::compiler
