// The reverse pass: from the ops of a function and the gradients of its outputs, the ops that compute those of its
// inputs. It leaves the function as it is. What it needs from inside a loop or a branch, it computes again.
#pragma once

#include <llvm/ADT/MapVector.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/IRMapping.h>

#include "frontend/autodiff/activity.h"

namespace tw::autodiff {

/// What the reverse pass of one function shares among its regions. A subclass says what memory means to it.
class Derivation {
 public:
  explicit Derivation(Builder& builder) : builder(builder) {}
  Derivation(const Derivation&) = delete;
  Derivation& operator=(const Derivation&) = delete;
  virtual ~Derivation() = default;

  /// Whether the value of this store is an output.
  virtual bool is_output(Operation* op) const { return false; }
  virtual Value output_gradient(Operation* store) { return {}; }
  /// Whether every element of the output's tile is stored.
  virtual bool is_stored_whole(Operation* store) { return false; }
  /// Takes the gradient of a load through an active pointer.
  virtual void add_to_memory(Operation* load, Value gradient) = 0;
  /// Whether a load that is repeated here gives what it gave.
  virtual bool is_memory_unchanged() const { return true; }
  /// Whether `replay` keeps this op, though it has an effect.
  virtual bool is_kept(Operation* op) const { return false; }
  virtual void note_copy(Operation* original, Operation* copy) {}

  /// What stands for a value of the function in the new ops.
  Value primal(Value value) const { return primals.lookupOrDefault(value); }
  Operation* copy(Operation* op);
  /// A copy without its effects.
  void replay(Operation* op);

  Builder& builder;
  Activity activity;
  mlir::IRMapping primals;
  /// A zero gradient stays zero, even times an infinity or a NaN, such as a masked element may hold. That needs a test
  /// for zero, which would hide a term of a second derivative.
  bool has_strong_zeros = true;
};

/// `value` where `mask` holds or is null, and else 0. A chain of elementwise ops applies its mask once, at its end.
struct Gradient {
  Value value, mask;
};

/// The gradients in one pass over one block.
class Reverse {
 public:
  explicit Reverse(Derivation& derivation) : derivation(derivation), builder(derivation.builder) {}

  /// Adds to the gradient of `value`, if that is active.
  void add(Value value, Gradient term);
  void add(Value value, Value term) { add(value, Gradient{term, {}}); }
  void run(Ops ops);

  bool is_active(Value value) const { return value && derivation.activity.contains(value); }
  bool has_gradient(Value value) const { return gradients_.contains(value); }
  Gradient lazy_gradient(Value value) const { return gradients_.lookup(value); }
  /// With its mask applied; zeros if nothing has been added.
  Value gradient(Value value);
  Value primal(Value value) const { return derivation.primal(value); }
  /// The mask under which `gradient` can be multiplied by anything.
  Value nonzero_mask(const Gradient& gradient);

  Derivation& derivation;
  Builder& builder;

 private:
  void visit(Operation* op);
  void visit_branch(mlir::scf::IfOp branch);
  void visit_loop(mlir::scf::ForOp loop);
  void visit_custom(Operation* custom);
  void visit_load(Operation* load);
  /// The values from outside `op` that have a gradient.
  Values outside(Operation* op) const;

  llvm::MapVector<Value, Gradient> gradients_;
};

// Each adds to the gradients of an op's operands, or gives false if it has no rule for the op.
bool reverse_elementwise(Reverse& reverse, Operation* op);
bool reverse_shape_op(Reverse& reverse, Operation* op);
bool reverse_reduction(Reverse& reverse, Operation* op);

}  // namespace tw::autodiff
