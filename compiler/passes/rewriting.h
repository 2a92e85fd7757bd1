#pragma once

#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/Builders.h>

#include "dialects/tgpu/tgpu.h"

namespace tw::compiler {

/// A builder that stands before an op and gives all that it makes that op's source line.
class Rewriter : public mlir::ImplicitLocOpBuilder {
 public:
  explicit Rewriter(mlir::Operation* before) : ImplicitLocOpBuilder(before->getLoc(), before) {}
  /// One that stands just after `op`, which may be the last of its block.
  static Rewriter after(mlir::Operation* op);

  /// A scalar or tile of one value.
  mlir::Value constant(mlir::Type type, mlir::TypedAttr element);
  mlir::Value integer(mlir::Type type, int64_t value);
  mlir::Value index(int64_t value) { return integer(getI64Type(), value); }
  mlir::Value zero(mlir::Type type);
  /// `scalar` in the shape and layout of `like`, which may be a scalar too.
  mlir::Value splat(mlir::Value scalar, mlir::Type like);
  /// Each element's coordinate along `axis`, in the shape and layout of `like`.
  mlir::Value arange(mlir::Type like, int64_t axis);
  /// `expression` of each element's coordinates, which is never negative where it is divided.
  mlir::Value coordinate(mlir::Type like, mlir::AffineExpr expression);
  /// `value`, with a promise that it is in `[low, high]`.
  mlir::Value within(mlir::Value value, int64_t low, int64_t high);
  /// A branch on whether `loop` has any iteration, which gives `otherwise` if not. Its first block is left empty.
  mlir::scf::IfOp ifHasSteps(mlir::scf::ForOp loop, mlir::ValueRange otherwise);
  /// Either mask may be null, which is true.
  mlir::Value both(mlir::Value mask, mlir::Value other);
  mlir::Value convert(mlir::Value tile, const layout::Layout& layout);
  mlir::Value allocate(layout::Shape shape, mlir::Type element, const layout::SharedLayout& layout);
  /// A tile of the buffer's own coordinates.
  mlir::Value read(mlir::Value buffer, mlir::Type type);
};

/// The ops of some kinds in program order, gathered first so that a pass may rewrite them as it goes.
template <class... Ops>
auto collect(mlir::Operation* root) {
  using Found = std::conditional_t<sizeof...(Ops) == 1, std::tuple_element_t<0, std::tuple<Ops...>>, mlir::Operation*>;
  llvm::SmallVector<Found> found;
  root->walk([&](mlir::Operation* op) {
    if (mlir::isa<Ops...>(op)) found.push_back(Found(op));
  });
  return found;
}

/// Whether `root` or any op inside it passes `test`.
inline bool hasOp(mlir::Operation* root, llvm::function_ref<bool(mlir::Operation*)> test) {
  return root
      ->walk(
          [&](mlir::Operation* op) { return test(op) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance(); })
      .wasInterrupted();
}

void replaceOp(mlir::Operation* op, mlir::ValueRange values);

/// Replaces `loop` by one with the same body that also carries `inits`, unchanged so far. Gives their arguments.
llvm::ArrayRef<mlir::BlockArgument> addCarriedValues(mlir::scf::ForOp& loop, mlir::ValueRange inits);

void eraseDeadOps(mlir::Operation* root);

inline bool isTile(mlir::Value value) { return mlir::isa<mlir::RankedTensorType>(value.getType()); }

}  // namespace tw::compiler
