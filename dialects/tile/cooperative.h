#pragma once

#include <llvm/ADT/StringRef.h>

namespace tw::tile {

/// A unit attribute of a kernel whose programs must all be resident at once, though it has no `tile.grid_barrier`.
inline constexpr llvm::StringLiteral kCooperative = "tile.cooperative";

}  // namespace tw::tile
