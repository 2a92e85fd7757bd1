#pragma once

#include "compiler/interp/program.h"

/// Beside its bits, an element has a note on where it came from. What a note holds depends on the element's type:
///
///   i32      by how many times 2^32 the true result of its sums and products differs from its bits, were they
///            signed (low half) or unsigned (high half)
///   i64      kWrapped, if it is a sum or product with an i32 that lost such bits
///   pointer  the same, and 1 + the number of the argument that it was made from, or 0 if that is unknown
///
/// Any other arithmetic, such as the `%` or `>>` that ends a hash, clears an integer's note.
namespace tw::interp {

inline constexpr Word kWrapped = Word{1} << 63;

inline Word noteForArgument(unsigned number) { return number + 1; }

/// -1 if unknown.
inline int argumentOf(Word note) { return static_cast<int>(note & ~kWrapped) - 1; }

/// Gives `out`, whose words are set, its notes.
using NoteRule = void (*)(const Tile& lhs, const Tile& rhs, Tile& out);

/// Null for an elementwise op that clears notes.
NoteRule noteRuleFor(mlir::Operation* op);

}  // namespace tw::interp
