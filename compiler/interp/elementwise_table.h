#pragma once

#include "compiler/interp/numbers.h"

namespace tw::interp {

/// The operands of an elementwise op, all of one length. Absent ones repeat the first.
struct Lanes {
  size_t count = 0;
  std::array<const Word*, 3> words = {};
  /// The values of the operands, for a row that reads floats.
  std::array<const double*, 3> values = {};
  /// Of the first operand, and of the result.
  Format from, to;
  Word* out = nullptr;
};

struct ElementwiseRow {
  void (*run)(const Lanes&) = nullptr;
  bool readsFloats = false;
};

/// Keys are op names, with a suffix where an attribute or the result's number picks the function.
const llvm::StringMap<ElementwiseRow>& elementwiseTable();

}  // namespace tw::interp
