#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

using namespace mlir;

namespace tw::compiler {
namespace {

struct Box {
  Value pointers, mask;
};

template <class ViewOp>
Box boxOf(Rewriter& rewriter, ViewOp view, Type type) {
  using Predicate = arith::CmpIPredicate;
  Box box{rewriter.splat(view.getBase(), type)};
  for (auto [dim, size, stride, offset] : llvm::enumerate(view.getSizes(), view.getStrides(), view.getOffsets())) {
    const Value at = arith::AddIOp::create(rewriter, rewriter.splat(offset, type), rewriter.arange(type, dim));
    box.mask =
        rewriter.both(box.mask, arith::CmpIOp::create(rewriter, Predicate::sge, at, rewriter.zero(at.getType())));
    box.mask = rewriter.both(box.mask, arith::CmpIOp::create(rewriter, Predicate::slt, at, rewriter.splat(size, type)));
    const Value elements = arith::MulIOp::create(rewriter, at, rewriter.splat(stride, type));
    box.pointers = tile::AddPtrOp::create(rewriter, box.pointers, elements, tgpu::bytesOf(type));
  }
  return box;
}

}  // namespace

LogicalResult expandViews(func::FuncOp kernel) {
  for (tile::LoadViewOp load : collect<tile::LoadViewOp>(kernel)) {
    Rewriter rewriter(load);
    const Box box = boxOf(rewriter, load, load.getType());
    const Value other = load.getFill() ? rewriter.splat(load.getFill(), load.getType()) : Value();
    replaceOp(load, tile::LoadOp::create(rewriter, load.getType(), box.pointers, box.mask, other, load.getCache(),
                                         load.getEviction())
                        .getResult());
  }
  for (tile::StoreViewOp store : collect<tile::StoreViewOp>(kernel)) {
    Rewriter rewriter(store);
    const Box box = boxOf(rewriter, store, store.getValue().getType());
    tile::StoreOp::create(rewriter, box.pointers, store.getValue(), box.mask, store.getCache(), store.getEviction());
    store.erase();
  }
  return success();
}

}  // namespace tw::compiler
