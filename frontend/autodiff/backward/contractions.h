// A loop that accumulates dots is one matmul over the whole grid, so its gradients are two more.
#pragma once

#include "frontend/autodiff/backward/forward.h"

namespace tw::autodiff {

/// One operand of that matmul.
struct Factor {
  /// Computes the operand's tiles, with whatever prologue they have, and stores them to a scratch array.
  Stage prologue;
  /// That array, or the argument itself if its tiles go into the dot as they are.
  Matrices values;
  Matrices scratch;
  bool is_active;

  bool is_argument() const { return values.array != scratch.array; }
};

struct Contraction {
  Factor lhs, rhs;
  /// The gradient of the accumulator, which the main stage now stores.
  Matrices gradient;
  bool is_tf32;
  /// One tile of it, in the main stage.
  Value accumulator;
};

/// Cuts the operands of such dots off from the main stage.
std::vector<Contraction> extract_contractions(Forward& forward);

/// The pointers of the inputs that have gradients.
Values active_pointers(const Forward& forward);

}  // namespace tw::autodiff
