#pragma once

#include "compiler/emit/emitter.h"

// What the families of ops that touch memory lend one another.

namespace tw::compiler {

/// "[register + immediate]", for a 64-bit global or a 32-bit shared address.
std::string addressText(Emitter& emitter, Assembly& ptx, Index address, unsigned bits);

/// The registers of each vector of an access, in address order.
std::vector<layout::Point> vectorRegisters(mlir::Type tile, tgpu::Vectors vectors);

/// In bytes from the start of `buffer`.
Index sharedOffset(Emitter& emitter, mlir::Value buffer, llvm::ArrayRef<Index> point);

struct SharedElement {
  Index offset;
  llvm::Value* predicate;
  /// What a load gives where the predicate is false; zero if null.
  llvm::Value* other = nullptr;
};

/// These join neighbours into vectors wherever their offsets show that they can.
Values loadShared(Emitter& emitter, mlir::Value buffer, llvm::ArrayRef<SharedElement> elements);
void storeShared(Emitter& emitter, mlir::Value buffer, llvm::ArrayRef<SharedElement> elements, const Values& values);

/// The part of `buffer` that starts at `origin`, which `layout` must not overhang.
Values loadSharedTile(Emitter& emitter, mlir::Value buffer, const layout::Layout& layout, llvm::ArrayRef<Index> origin);
/// Fills the buffer that starts `offset` bytes after `buffer`. The layout covers it exactly, and has no replicas.
void storeSharedTile(Emitter& emitter, mlir::Value buffer, const layout::Layout& layout, const Values& values,
                     Index offset);

/// The address of the mbarrier that the copies into a slot complete.
Index fullBarrier(Emitter& emitter, mlir::Value queue, mlir::Value slot);

}  // namespace tw::compiler
