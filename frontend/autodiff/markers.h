// What the IR says about differentiation while a kernel is traced. None of it reaches the compiler, so a marker is
// MLIR's placeholder op with a tag, and needs no op in the dialect. Result i of a marker equals its operand i.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include <optional>

#include "frontend/autodiff/builder.h"

namespace tw::autodiff {

enum class Marker : uint8_t {
  /// Tells an input or an output from other uses of the same value.
  copy,
  stop,
  /// The operands are the outputs of a function, and then its inputs. A rule follows.
  custom,
  /// Inside a rule: stands for the gradients of its operands, which are the results of a `custom`.
  gradient,
  /// The operands are a pointer, that of its gradient, and the size of an element.
  accumulate,
  /// The second operand gets the gradient of the first too.
  tap,
  /// Has no operands, and stands for a result that cannot be computed a second time.
  unrepeatable,
};

Operation* mark(Builder& builder, Marker kind, mlir::ValueRange operands, mlir::TypeRange results);
inline Operation* mark(Builder& builder, Marker kind, mlir::ValueRange operands) {
  return mark(builder, kind, operands, operands.getTypes());
}

std::optional<Marker> marker_of(Operation* op);

/// A rule is a region that never runs, and yields the gradients of the inputs of a `custom`.
Operation* make_rule(Builder& builder, mlir::Block* body, mlir::ValueRange input_gradients);
bool is_rule(Operation* op);

/// Erases the ops whose results are not used, and which have no effect but to read.
void erase_dead_ops(mlir::Block& block);

/// Leaves plain `tile` IR. Throws KernelError if an unrepeatable result is needed.
void strip_markers(mlir::func::FuncOp kernel);

}  // namespace tw::autodiff
