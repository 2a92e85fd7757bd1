#include "compiler/analysis/shape_maps.h"
#include "compiler/emit/memory.h"

namespace tw::compiler {
namespace {

using layout::Layout;
using llvm::Value;

void emitWrite(Emitter& emitter, tgpu::WriteOp op) {
  const layout::Shape shape = op.getValue().getType().getShape();
  const Layout& layout = tgpu::layoutOf(op.getValue());
  const Values values = emitter.values(op.getValue());
  if (!op.getOrigin() && !layout.isReplicated() && !layout.hasPadding(shape))
    return storeSharedTile(emitter, op.getBuffer(), layout, values, Index());
  Value* isOwner = emitter.isOwner(layout);
  llvm::SmallVector<SharedElement> elements;
  for (Indices& point : emitter.pointsOf(layout, shape.size())) {
    Value* writes = emitter.indexer.both(isOwner, emitter.isInside(point, shape));
    if (op.getOrigin()) {
      for (auto [coordinate, start] : llvm::zip(point, op.getOriginAttr().asArrayRef())) coordinate.offset -= start;
      writes = emitter.indexer.both(writes, emitter.isInside(point, op.getBuffer().getType().getShape()));
    }
    elements.push_back({sharedOffset(emitter, op.getBuffer(), point), writes});
  }
  storeShared(emitter, op.getBuffer(), elements, values);
}

void emitRead(Emitter& emitter, tgpu::ReadOp op) {
  const layout::Shape shape = op.getType().getShape(), bufferShape = op.getBuffer().getType().getShape();
  const Layout& layout = tgpu::layoutOf(op);
  if (op.getMap().isIdentity() && !layout.hasPadding(bufferShape))
    return emitter.bind(op, loadSharedTile(emitter, op.getBuffer(), layout, Indices(shape.size())));
  llvm::SmallVector<SharedElement> elements;
  for (const Indices& point : emitter.pointsOf(layout, shape.size())) {
    Indices source;
    for (const mlir::AffineExpr expression : op.getMap().getResults())
      source.push_back(evaluate<Index>(expression, point, emitter.indexer));
    elements.push_back({sharedOffset(emitter, op.getBuffer(), source), emitter.isInside(source, bufferShape),
                        op.getOther() ? emitter.valueAt(op.getOther(), std::ssize(elements)) : nullptr});
  }
  emitter.bind(op, loadShared(emitter, op.getBuffer(), elements));
}

void emitGather(Emitter& emitter, tgpu::GatherOp op) {
  Indexer& indexer = emitter.indexer;
  const layout::Shape shape = op.getType().getShape();
  const int64_t last = op.getBuffer().getType().getShape()[op.getAxis()] - 1;
  const auto clamped = [&](Index wanted) {
    Value* capped = indexer.select(indexer.less(Indexer::constant(last), wanted), emitter.builder.getInt32(last),
                                   indexer.toInteger(wanted, 32));
    return indexer.of(indexer.select(indexer.less(wanted, Index()), emitter.builder.getInt32(0), capped), {0, last});
  };
  llvm::SmallVector<SharedElement> elements;
  for (Indices& point : emitter.pointsOf(tgpu::layoutOf(op), shape.size())) {
    Value* inside = emitter.isInside(point, shape);
    const Index wanted = emitter.indexAt(op.getIndices(), std::ssize(elements));
    // An index that needs no clamp stays symbolic, so that neighbours are read as one vector.
    point[op.getAxis()] = wanted.range().isWithin(0, last) ? wanted : clamped(wanted);
    elements.push_back({sharedOffset(emitter, op.getBuffer(), point), inside});
  }
  emitter.bind(op, loadShared(emitter, op.getBuffer(), elements));
}

}  // namespace

bool emitSharedAccess(Emitter& emitter, mlir::Operation* op) {
  Indexer& indexer = emitter.indexer;
  const auto place = [&](Index address) { return emitter.bind(op->getResult(0), Indices{address}), true; };
  return llvm::TypeSwitch<mlir::Operation*, bool>(op)
      .Case([&](tgpu::AllocOp alloc) {
        return place(
            indexer.add(emitter.sharedBase, Indexer::constant(static_cast<int64_t>(alloc.getOffset().value_or(0)))));
      })
      .Case([&](tgpu::SlotOp slot) {
        const Index number =
            indexer.of(emitter.valueAt(slot.getIndex(), 0), {0, slot.getRing().getType().getSlots() - 1});
        return place(
            indexer.add(emitter.indexAt(slot.getRing(), 0), indexer.scale(number, slot.getType().getSlotBytes())));
      })
      .Case([&](tgpu::ReinterpretOp view) {
        const Index offset = Indexer::constant(static_cast<int64_t>(view.getOffset()));
        return place(indexer.add(emitter.indexAt(view.getSource(), 0), offset));
      })
      .Case([&](tgpu::WriteOp write) { return emitWrite(emitter, write), true; })
      .Case([&](tgpu::ReadOp read) { return emitRead(emitter, read), true; })
      .Case([&](tgpu::GatherOp gather) { return emitGather(emitter, gather), true; })
      .Default(false);
}

}  // namespace tw::compiler
