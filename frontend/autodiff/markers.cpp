#include "frontend/autodiff/markers.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

namespace tw::autodiff {
namespace {

constexpr llvm::StringLiteral kTag = "tile.marker";

}  // namespace

Operation* mark(Builder& builder, Marker kind, mlir::ValueRange operands, mlir::TypeRange results) {
  Operation* op = builder.with_regions(mlir::UnrealizedConversionCastOp::getOperationName(), operands, results, {});
  op->setAttr(kTag, builder.getI32IntegerAttr(static_cast<int>(kind)));
  return op;
}

std::optional<Marker> marker_of(Operation* op) {
  if (!llvm::isa_and_present<mlir::UnrealizedConversionCastOp>(op)) return {};
  return static_cast<Marker>(op->getAttrOfType<mlir::IntegerAttr>(kTag).getInt());
}

Operation* make_rule(Builder& builder, mlir::Block* body, mlir::ValueRange input_gradients) {
  mlir::OpBuilder inside(builder.getContext());
  inside.setInsertionPointToEnd(body);
  mlir::scf::YieldOp::create(inside, builder.getLoc(), input_gradients);
  return builder.with_regions(mlir::scf::ExecuteRegionOp::getOperationName(), {}, input_gradients.getTypes(), body);
}

bool is_rule(Operation* op) { return llvm::isa<mlir::scf::ExecuteRegionOp>(op); }

void erase_dead_ops(mlir::Block& block) {
  for (Operation& op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (mlir::isOpTriviallyDead(&op) && !is_rule(&op)) {
      op.erase();
    } else {
      for (mlir::Region& region : op.getRegions())
        for (mlir::Block& inner : region) erase_dead_ops(inner);
    }
  }
}

void strip_markers(mlir::func::FuncOp kernel) {
  bool has_markers = false;
  kernel.walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
    const std::optional<Marker> kind = marker_of(op);
    has_markers |= kind.has_value();
    if (!is_rule(op) && (!kind || kind == Marker::unrepeatable)) return mlir::WalkResult::advance();
    if (kind) op->replaceAllUsesWith(op->getOperands().take_front(op->getNumResults()));
    op->erase();
    return mlir::WalkResult::skip();
  });
  if (!has_markers) return;
  erase_dead_ops(kernel.front());
  Operation* needed = nullptr;
  kernel.walk([&](mlir::UnrealizedConversionCastOp op) { needed = op; });
  if (needed != nullptr)
    refuse(needed,
           "the gradient needs this value again, but memory may have changed since it was read\n"
           "  read it outside the loops and branches of the differentiated function, or call the pullback before any "
           "store or loop that follows the tw::vjp");
}

}  // namespace tw::autodiff
