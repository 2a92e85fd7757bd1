#pragma once

#include "compiler/emit/emitter.h"

namespace tw::compiler {

/// Neighbours in a vector that one instruction moves.
struct Piece {
  size_t first, count;
};

/// A branch in which some threads move, piece by piece, vectors that they could not move at once.
struct Detour {
  llvm::Value* condition;
  llvm::SmallVector<size_t> vectors;
  llvm::SmallVector<Piece> pieces;
  /// The vectors are cut, and go by elements. Otherwise they are whole, but misaligned.
  bool isCut;
};

/// The vectors of one access to global memory, by number, and how each can be moved.
class VectorAccess {
 public:
  VectorAccess(Emitter& emitter, mlir::Operation* op, mlir::Value pointers, mlir::Value mask, int64_t elementBytes);

  /// Whether one instruction moves all of the vector.
  llvm::Value* isDirect(size_t vector) const;
  Index addressOf(size_t vector) const { return emitter.indexAt(pointers, vectors[vector].front()); }

  llvm::Value* needsDetour() const;
  /// Call this where `needsDetour` holds.
  void forEachDetour(llvm::function_ref<void(const Detour&)> take) const;
  /// Whether a thread on `detour` moves this piece.
  llvm::Value* moves(const Detour& detour, size_t vector, Piece piece) const;
  Index addressOf(const Detour& detour, size_t vector, Piece piece) const;

  /// The registers of each.
  const std::vector<layout::Point> vectors;
  /// Neighbours and alignment are checked at run time. A thread on a detour has then moved nothing of its vectors.
  const bool isChecked;

 private:
  size_t length() const { return vectors.front().size(); }
  llvm::Value* keeps(size_t vector, size_t position) const { return emitter.maskAt(mask, vectors[vector][position]); }
  llvm::Value* areNeighbours(size_t vector) const;
  llvm::Value* isWhole(size_t vector) const;
  llvm::Value* isCut(size_t vector) const;
  /// The bytes by which the vector is past a multiple of its size.
  llvm::Value* skewOf(size_t vector) const;
  llvm::Value* equals(llvm::Value* value, int64_t number) const;
  /// The fewest aligned pieces for a vector with this skew, of at most `mostBytes` each.
  llvm::SmallVector<Piece> piecesFor(int64_t skew, int64_t mostBytes) const;

  Emitter& emitter;
  Indexer& indexer;
  mlir::Value pointers, mask;
  tgpu::MaskKind kind;
  int64_t elementBytes;
};

}  // namespace tw::compiler
