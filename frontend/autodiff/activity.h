// Which values depend on the inputs in a way that a gradient can follow.
#pragma once

#include <llvm/ADT/DenseSet.h>

#include "frontend/autodiff/builder.h"

namespace tw::autodiff {

using Ops = llvm::iterator_range<mlir::Block::iterator>;

/// An integer is active only if it holds the bits of an active float, and a pointer only if it has a gradient. No rule
/// takes a gradient through bits, so such a path ends in an error, and not in a zero.
class Activity {
 public:
  bool contains(Value value) const { return active_.contains(value); }
  void insert(Value value) { active_.insert(value); }
  /// Adds what `ops` compute from the values that are active so far.
  void spread(Ops ops);

 private:
  void visit(Operation* op);
  void follow(mlir::ValueRange from, mlir::ValueRange to);

  llvm::DenseSet<Value> active_;
};

/// Whether the body of an scf.for does nothing with this carried value but add to it. The iterations of such a sum
/// need not be reversed, and none of its partial values is needed for a gradient.
bool is_accumulator(mlir::BlockArgument carried);

}  // namespace tw::autodiff
