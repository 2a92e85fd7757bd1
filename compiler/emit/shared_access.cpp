#include "compiler/analysis/accesses.h"
#include "compiler/analysis/shape_maps.h"
#include "compiler/analysis/shared_accesses.h"
#include "compiler/emit/memory.h"
#include "compiler/options.h"

namespace tw::compiler {
namespace {

using layout::Digit;
using layout::Digits;
using layout::Layout;
using layout::Point;
using llvm::Value;

tgpu::BufferType typeOf(mlir::Value buffer) { return cast<tgpu::BufferType>(buffer.getType()); }

std::string sharedText(Emitter& emitter, Assembly& ptx, mlir::Value buffer, Index offset) {
  return addressText(emitter, ptx, emitter.indexer.add(emitter.indexAt(buffer, 0), offset), 32);
}

/// Groups elements into aligned vectors. `first` gives each element the first one that has its address.
std::vector<Point> vectorsAmong(llvm::ArrayRef<SharedElement> elements, int64_t bytes, Point& first) {
  llvm::DenseMap<std::tuple<const Sum*, int64_t, Value*>, int64_t> at;
  for (auto [number, element] : llvm::enumerate(elements))
    first.push_back(
        at.try_emplace({element.offset.sum, element.offset.offset, element.predicate}, number).first->second);
  std::vector<Point> vectors;
  for (int64_t length = kVectorBytes / bytes; length >= 1; length /= 2)
    for (const auto& [offset, predicate, other] : elements) {
      if (!offset.isMultipleOf(length * bytes)) continue;
      const auto keys =
          llvm::map_to_vector(llvm::seq(length), [&, start = offset, guard = predicate](int64_t position) {
            return std::tuple(start.sum, start.offset + position * bytes, guard);
          });
      if (!llvm::all_of(keys, [&](const auto& key) { return at.contains(key); })) continue;
      vectors.push_back(llvm::map_to_vector<4>(keys, [&](const auto& key) { return at.lookup(key); }));
      for (const auto& key : keys) at.erase(key);
    }
  return vectors;
}

/// The 8 x 8 matrices of a layout, one to a register word, in the groups that one instruction moves.
class Matrices {
 public:
  Matrices(Emitter& emitter, mlir::Value buffer, const Layout& layout, MatrixAccess access)
      : emitter(emitter),
        buffer(buffer),
        layout(layout),
        rank(typeOf(buffer).getShape().size()),
        perWord(4 / typeOf(buffer).getElementBytes()),
        isTransposed(access == MatrixAccess::Transposed) {
    rest = layout.registers();
    llvm::erase(rest, Digit{perWord, layout.lanes()[0].dim, 1});
    // This order gives each operand of `mma.sync` the consecutive registers that it needs.
    for (const size_t dim : {rank - 2, rank - 1, rank - 2, rank - 1}) {
      auto* digit = llvm::find_if(
          rest, [&](Digit other) { return other.isAlong(static_cast<int64_t>(dim)) && other.radix % 2 == 0; });
      if (digit == rest.end() || together.size() == 2) continue;
      together.push_back({2, digit->dim, digit->stride});
      *digit = {digit->radix / 2, digit->dim, digit->stride * 2};
    }
  }

  /// Calls `move` with the instruction's suffix, this lane's row and the registers, for each group.
  void forEach(llvm::ArrayRef<Index> origin,
               llvm::function_ref<void(const std::string&, Index, const Point&)> move) const {
    const int64_t count = layout::countOf(together);
    Digits rows{{8, layout.lanes()[isTransposed ? 0 : 1].dim, 1}};
    rows.append(together);
    rows.push_back({4 / count});
    rows.append(layout.warps());
    Indices first = emitter.threadPoint(rows, rank);
    for (auto [coordinate, start] : llvm::zip(first, origin)) coordinate = emitter.indexer.add(coordinate, start);
    Digits elements{{perWord, layout.lanes()[0].dim, 1}};
    elements.append(together);
    elements.append(rest);
    for (const int64_t group : llvm::seq(layout::countOf(rest))) {
      Indices row = first;
      for (auto [coordinate, offset] : llvm::zip(row, layout::pointOf(rest, group, rank))) coordinate.offset += offset;
      const Point registers = llvm::map_to_vector<4>(llvm::seq(count * perWord), [&](int64_t element) {
        return layout::numberOf(layout.registers(), layout::pointOf(elements, group * count * perWord + element, rank));
      });
      move(fmt::format(".sync.aligned.m8n8.x{}{}.shared.b16", count, isTransposed ? ".trans" : ""),
           sharedOffset(emitter, buffer, row), registers);
    }
  }

 private:
  Emitter& emitter;
  mlir::Value buffer;
  const Layout& layout;
  size_t rank;
  int64_t perWord;
  bool isTransposed;
  Digits together, rest;
};

MatrixAccess matrixAccessTo(mlir::Value buffer, const Layout& layout) {
  return matrixAccess(layout, typeOf(buffer).getLayout(), typeOf(buffer).getShape(), typeOf(buffer).getElementBytes());
}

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
      writes = emitter.indexer.both(writes, emitter.isInside(point, typeOf(op.getBuffer()).getShape()));
    }
    elements.push_back({sharedOffset(emitter, op.getBuffer(), point), writes});
  }
  storeShared(emitter, op.getBuffer(), elements, values);
}

void emitRead(Emitter& emitter, tgpu::ReadOp op) {
  const layout::Shape shape = op.getType().getShape(), bufferShape = typeOf(op.getBuffer()).getShape();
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
  const int64_t last = typeOf(op.getBuffer()).getShape()[op.getAxis()] - 1;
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
  const int64_t pieces = typeOf(op.getBuffer()).getSlots() * typeOf(op.getBuffer()).getSlotBytes() / kVectorBytes;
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
  const int64_t bins = typeOf(op.getBuffer()).getShape().front();
  for (Value* bin : emitter.values(op.getBins())) {
    Assembly ptx(emitter.builder);
    const std::string guard = ptx.guard(emitter.builder.CreateICmpULT(bin, emitter.builder.getInt32(bins)));
    const Index offset = emitter.indexer.scale(emitter.indexer.of(bin, {0, bins - 1}), 4);
    ptx.emit(fmt::format("{}red.shared.add.u32 {}, 1;", guard, sharedText(emitter, ptx, op.getBuffer(), offset)));
  }
}

}  // namespace

Index sharedOffset(Emitter& emitter, mlir::Value buffer, llvm::ArrayRef<Index> point) {
  const tgpu::BufferType type = typeOf(buffer);
  return emitter.indexer.scale(type.getLayout().offsetOf<Index>(point, type.getShape(), emitter.indexer),
                               type.getElementBytes());
}

Values loadShared(Emitter& emitter, mlir::Value buffer, llvm::ArrayRef<SharedElement> elements) {
  llvm::Type* type = emitter.typeOf(typeOf(buffer).getElementType());
  Values loaded;
  for (const SharedElement& element : elements)
    loaded.push_back(element.other ? element.other : llvm::Constant::getNullValue(type));
  Point first;
  for (const Point& vector : vectorsAmong(elements, typeOf(buffer).getElementBytes(), first)) {
    const auto& [offset, predicate, other] = elements[vector.front()];
    if (predicate == emitter.builder.getFalse()) continue;
    const Values others = emitter.pack(llvm::map_to_vector(vector, [&](int64_t number) { return loaded[number]; }));
    Assembly ptx(emitter.builder);
    const std::string guard = ptx.guard(predicate),
                      into = guard.empty() ? ptx.out(others[0]->getType(), others.size()) : ptx.inOut(others);
    const Values words = ptx.emit(fmt::format("{}ld.shared{} {}, {};", guard, Emitter::suffixOf(type, vector.size()),
                                              into, sharedText(emitter, ptx, buffer, offset)));
    for (auto [number, value] : llvm::zip(vector, emitter.unpack(words, type, vector.size()))) loaded[number] = value;
  }
  for (auto [value, element, twin] : llvm::zip(loaded, elements, first))
    if (element.predicate != emitter.builder.getFalse()) value = loaded[twin];
  return loaded;
}

void storeShared(Emitter& emitter, mlir::Value buffer, llvm::ArrayRef<SharedElement> elements, const Values& values) {
  Point first;
  for (const Point& vector : vectorsAmong(elements, typeOf(buffer).getElementBytes(), first)) {
    const auto& [offset, predicate, other] = elements[vector.front()];
    if (predicate == emitter.builder.getFalse()) continue;
    Assembly ptx(emitter.builder);
    const std::string guard = ptx.guard(predicate);
    const std::string from =
        ptx.in(emitter.pack(llvm::map_to_vector(vector, [&](int64_t number) { return values[number]; })));
    ptx.emit(fmt::format("{}st.shared{} {}, {};", guard, Emitter::suffixOf(values[0]->getType(), vector.size()),
                         sharedText(emitter, ptx, buffer, offset), from));
  }
}

Values loadSharedTile(Emitter& emitter, mlir::Value buffer, const Layout& layout, llvm::ArrayRef<Index> origin) {
  const MatrixAccess matrices = matrixAccessTo(buffer, layout);
  if (matrices == MatrixAccess::None)
    return loadShared(emitter, buffer, llvm::map_to_vector(emitter.pointsOf(layout, origin.size()), [&](Indices point) {
                        for (auto [coordinate, start] : llvm::zip(point, origin))
                          coordinate = emitter.indexer.add(coordinate, start);
                        return SharedElement{sharedOffset(emitter, buffer, point), emitter.builder.getTrue()};
                      }));
  llvm::Type* type = emitter.typeOf(typeOf(buffer).getElementType());
  Values loaded(layout.registerCount());
  Matrices(emitter, buffer, layout, matrices)
      .forEach(origin, [&](const std::string& suffix, Index row, const Point& registers) {
        Assembly ptx(emitter.builder);
        const std::string into =
            ptx.out(emitter.builder.getInt32Ty(), registers.size() * typeOf(buffer).getElementBytes() / 4);
        const Values words =
            ptx.emit(fmt::format("ldmatrix{} {}, {};", suffix, into, sharedText(emitter, ptx, buffer, row)));
        for (auto [reg, value] : llvm::zip(registers, emitter.unpack(words, type, registers.size())))
          loaded[reg] = value;
      });
  return loaded;
}

void storeSharedTile(Emitter& emitter, mlir::Value buffer, const Layout& layout, const Values& values, Index offset) {
  const size_t rank = typeOf(buffer).getShape().size();
  const MatrixAccess matrices = matrixAccessTo(buffer, layout);
  if (matrices == MatrixAccess::None || !emitter.target.hasStoreMatrix()) {
    const auto elements = llvm::map_to_vector(emitter.pointsOf(layout, rank), [&](const Indices& point) {
      return SharedElement{emitter.indexer.add(sharedOffset(emitter, buffer, point), offset),
                           emitter.builder.getTrue()};
    });
    return storeShared(emitter, buffer, elements, values);
  }
  Matrices(emitter, buffer, layout, matrices)
      .forEach(Indices(rank), [&](const std::string& suffix, Index row, const Point& registers) {
        Assembly ptx(emitter.builder);
        const std::string from =
            ptx.in(emitter.pack(llvm::map_to_vector(registers, [&](int64_t reg) { return values[reg]; })));
        ptx.emit(fmt::format("stmatrix{} {}, {};", suffix,
                             sharedText(emitter, ptx, buffer, emitter.indexer.add(row, offset)), from));
      });
}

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
            indexer.of(emitter.valueAt(slot.getIndex(), 0), {0, typeOf(slot.getRing()).getSlots() - 1});
        return place(
            indexer.add(emitter.indexAt(slot.getRing(), 0), indexer.scale(number, typeOf(slot).getSlotBytes())));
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
