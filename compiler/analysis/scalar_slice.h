#pragma once

#include <llvm/ADT/SetVector.h>

#include "dialects/tgpu/tgpu.h"

namespace tw::compiler {

/// The part of a kernel that one thread can run alone to reach some ops with their operands: arithmetic and loads of
/// scalars, inside `scf.for` and `scf.if` whose carried values and results are left out.
class ScalarSlice {
 public:
  /// Each says whether that much can run alone.
  bool addValue(mlir::Value value);
  /// The loops and branches around `op`, and what they test.
  bool addControlOf(mlir::Operation* op);

  const llvm::SetVector<mlir::Operation*>& ops() const { return members; }
  bool dependsOnProgram() const { return llvm::any_of(members, llvm::IsaPred<tile::ProgramIdOp>); }

 private:
  llvm::SetVector<mlir::Operation*> members;
};

/// Whether the producer, too, must run `op` where the kernel does.
inline bool bindsProducer(mlir::Operation* op) { return mlir::isa<tile::ExitOp, tile::WaitForPriorGridOp>(op); }

}  // namespace tw::compiler
