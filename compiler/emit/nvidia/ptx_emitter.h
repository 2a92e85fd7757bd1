#pragma once

#include "compiler/analysis/tensor_maps.h"
#include "compiler/emit/memory.h"
#include "compiler/emit/nvidia/assembly.h"

namespace tw::compiler {

/// NVIDIA's instruction set: NVVM intrinsics where they do, and else inline PTX.
class PtxEmitter final : public Emitter {
 public:
  PtxEmitter(mlir::func::FuncOp kernel, const TensorMaps& tensorMaps, llvm::Module& module);

  llvm::Function* declareKernel(llvm::ArrayRef<llvm::Type*> arguments) override;
  llvm::Value* declareSharedMemory() override;
  bool emitOwnOp(mlir::Operation* op) override;
  void endProgram() override;

  llvm::Value* threadId() override;
  llvm::Value* programId(unsigned axis) override;
  llvm::Value* programCount(unsigned axis) override;
  llvm::Value* shuffleWord(llvm::Value* word, Shuffle mode, llvm::Value* lane) override;
  llvm::Value* reduceWarp(mlir::Operation* combine, llvm::Value* value) override;
  void barrier() override;
  void keepBlock() override { effect(""); }

  Values loadGlobalVector(tile::LoadOp op, llvm::Value* predicate, Index address,
                          llvm::ArrayRef<llvm::Value*> others) override;
  Values loadSharedVector(llvm::Value* predicate, Index address, llvm::ArrayRef<llvm::Value*> others) override;
  void storeGlobalVector(tile::StoreOp op, llvm::Value* predicate, Index address, const Values& elements) override;
  void storeSharedVector(llvm::Value* predicate, Index address, const Values& elements) override;
  std::optional<Values> loadMatrices(mlir::Value buffer, const layout::Layout& layout,
                                     llvm::ArrayRef<Index> origin) override;
  bool storeMatrices(mlir::Value buffer, const layout::Layout& layout, const Values& values, Index offset) override;

  llvm::Value* convertPair(mlir::Operation* op, llvm::Value* pair) override;
  llvm::Value* approximate(mlir::Operation* op, llvm::Value* a, llvm::Value* b) override;
  llvm::Value* callMath(std::string_view name, llvm::ArrayRef<llvm::Value*> operands) override;
  llvm::Value* integerInstruction(mlir::Operation* op, llvm::ArrayRef<llvm::Value*> operands) override;

  /// PTX with no operands, which stays in order with every other effect.
  void effect(const std::string& text) { Assembly(builder).emit(text); }
  /// True in one lane of the warp, and the same one each time.
  llvm::Value* elect();
  /// The number of the barrier at which the consumers meet, and their count if there are other threads.
  std::string barrierOperands() const;
  void warpBarrier();
  void proxyFence();

  /// Where this thread has got to in a queue.
  struct Cursor {
    llvm::AllocaInst *slot, *parity;
    /// The programs whose consumers release a stage.
    int64_t programs;
  };
  llvm::DenseMap<mlir::Value, Cursor> cursors;
  /// For each tensor map, the range of bytes within which the stores that follow themselves may still be in flight.
  llvm::DenseMap<size_t, std::array<llvm::AllocaInst*, 2>> storedRanges;
  /// The words that `wgmma` reads of each left operand in registers.
  llvm::DenseMap<mlir::Value, Values> fragments;
  /// How many `tgpu.mma` have been given to `wgmma` so far.
  int64_t groupProducts = 0;
  const TensorMaps& tensorMaps;
  /// The address of each tensor map.
  Values descriptors;
  const bool hasGridBarrier;
};

/// "[register + immediate]", for a 64-bit global or a 32-bit shared address.
std::string addressText(Emitter& emitter, Assembly& ptx, Index address, unsigned bits);

/// The same, for `offset` bytes into `buffer`.
std::string sharedText(Emitter& emitter, Assembly& ptx, mlir::Value buffer, Index offset);

/// One pure instruction, as "ex2.approx.f32".
llvm::Value* instruction(Emitter& emitter, const std::string& name, llvm::Type* result,
                         llvm::ArrayRef<llvm::Value*> operands);

/// Tells the programs that wait at a grid barrier, now or later, that this one will not come.
void leaveGrid(PtxEmitter& emitter);

// Each of these emits the ops of one family, in the file of its name, and says whether `op` was one.
bool emitAccesses(PtxEmitter& emitter, mlir::Operation* op);
bool emitAtomic(PtxEmitter& emitter, mlir::Operation* op);
bool emitGridBarrier(PtxEmitter& emitter, mlir::Operation* op);
bool emitInlinePtx(PtxEmitter& emitter, mlir::Operation* op);
bool emitMma(PtxEmitter& emitter, mlir::Operation* op);
bool emitWgmma(PtxEmitter& emitter, mlir::Operation* op);
bool emitQueues(PtxEmitter& emitter, mlir::Operation* op);
bool emitTensorCopy(PtxEmitter& emitter, mlir::Operation* op);

}  // namespace tw::compiler
