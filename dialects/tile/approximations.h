#pragma once

#include <llvm/ADT/StringRef.h>

namespace tw::tile {

/// A unit attribute of an `arith.divf` or `math.exp` that has `fastmath<afn>`. Its approximation holds for the whole
/// range of f32, subnormal numbers included, as Triton's does.
inline constexpr llvm::StringLiteral kFullRange = "tile.full_range";

}  // namespace tw::tile
