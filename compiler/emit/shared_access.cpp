#include "compiler/analysis/accesses.h"
#include "compiler/analysis/shape_maps.h"
#include "compiler/emit/memory.h"
#include "compiler/options.h"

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
  llvm::SmallVector<SharedElement> elements;
  for (Indices& point : emitter.pointsOf(tgpu::layoutOf(op), shape.size())) {
    Value* inside = emitter.isInside(point, shape);
    const Index wanted = emitter.indexAt(op.getIndices(), std::ssize(elements));
    Value* clamped = indexer.select(indexer.less(Indexer::constant(last), wanted), emitter.builder.getInt32(last),
                                    indexer.toInteger(wanted, 32));
    point[op.getAxis()] =
        indexer.of(indexer.select(indexer.less(wanted, Index()), emitter.builder.getInt32(0), clamped), {0, last});
    elements.push_back({sharedOffset(emitter, op.getBuffer(), point), inside});
  }
  emitter.bind(op, loadShared(emitter, op.getBuffer(), elements));
}

void emitClear(Emitter& emitter, tgpu::ClearOp op) {
  Indexer& indexer = emitter.indexer;
  const int64_t pieces = op.getBuffer().getType().getBytes() / kVectorBytes;
  const int64_t threads = layout::kLanes * warpsOf(op);
  emitter.repeat(llvm::divideCeilSigned(pieces, threads), {}, [&](Index round, const Values&) {
    const Index piece = indexer.add(indexer.scale(round, threads), indexer.ofSteady(emitter.thread, {0, threads - 1}));
    Assembly ptx(emitter.builder);
    const std::string guard = ptx.guard(indexer.less(piece, Indexer::constant(pieces)));
    ptx.emit(fmt::format("{}st.shared.v4.b32 {}, {{0, 0, 0, 0}};", guard,
                         sharedText(emitter, ptx, op.getBuffer(), indexer.scale(piece, kVectorBytes))));
    return Values();
  });
}

void emitCount(Emitter& emitter, tgpu::CountOp op) {
  const int64_t bins = op.getBuffer().getType().getShape().front();
  for (Value* bin : emitter.values(op.getBins())) {
    Assembly ptx(emitter.builder);
    const std::string guard = ptx.guard(emitter.builder.CreateICmpULT(bin, emitter.builder.getInt32(bins)));
    const Index offset = emitter.indexer.scale(emitter.indexer.of(bin, {0, bins - 1}), 4);
    ptx.emit(fmt::format("{}red.shared.add.u32 {}, 1;", guard, sharedText(emitter, ptx, op.getBuffer(), offset)));
  }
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
      .Case([&](tgpu::ReinterpretOp view) { return place(emitter.indexAt(view.getSource(), 0)); })
      .Case([&](tgpu::WriteOp write) { return emitWrite(emitter, write), true; })
      .Case([&](tgpu::ReadOp read) { return emitRead(emitter, read), true; })
      .Case([&](tgpu::GatherOp gather) { return emitGather(emitter, gather), true; })
      .Case([&](tgpu::ClearOp clear) { return emitClear(emitter, clear), true; })
      .Case([&](tgpu::CountOp count) { return emitCount(emitter, count), true; })
      .Default(false);
}

}  // namespace tw::compiler
