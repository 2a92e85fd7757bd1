// A vector is moved whole if its mask keeps all of it. The few that a mask cuts are moved element by element, in a
// branch that only their threads take, so a ragged edge costs the other tiles next to nothing.

#include "compiler/emit/memory.h"

namespace tw::compiler {
namespace {

using llvm::Value;
using tgpu::MaskKind;

template <class Access>
std::string opcodeOf(Access op) {
  using tile::Cache;
  constexpr bool kIsLoad = std::is_same_v<Access, tile::LoadOp>;
  const std::string verb = kIsLoad ? "ld" : "st";
  if (op.getCache() == Cache::Volatile) return verb + ".relaxed.sys.global";
  const std::string readOnly = op->hasAttr(tgpu::kReadOnly) ? ".nc" : "";
  // PTX takes a cache operator or an eviction priority, not both.
  if (op.getEviction() != tile::Eviction::Normal)
    return fmt::format("{}.global{}.L1::evict_{}", verb, readOnly, stringifyEviction(op.getEviction()).str());
  const std::array kOperators{"", kIsLoad ? ".ca" : ".wb", ".cg", ".cs"};
  return verb + ".global" + kOperators[static_cast<size_t>(op.getCache())] + readOnly;
}

/// The vectors of one access, and what its mask does to each.
class VectorAccess {
 public:
  VectorAccess(Emitter& emitter, mlir::Operation* op, mlir::Value pointers, mlir::Value mask)
      : vectors(vectorRegisters(pointers.getType(), tgpu::vectorsOf(op))),
        emitter(emitter),
        pointers(pointers),
        mask(mask),
        kind(tgpu::vectorsOf(op).mask) {}

  Value* keepsAll(layout::Shape vector) const {
    Value* all = emitter.maskAt(mask, kind == MaskKind::Prefix ? vector.back() : vector.front());
    if (kind == MaskKind::Any)
      for (const int64_t reg : vector) all = emitter.indexer.both(all, emitter.maskAt(mask, reg));
    return all;
  }

  /// Whether element `position` is kept, in a vector that is not kept whole.
  Value* keepsAlone(layout::Shape vector, size_t position) const {
    if (kind == MaskKind::Whole || (kind == MaskKind::Prefix && position + 1 == vector.size()))
      return emitter.builder.getFalse();
    return emitter.indexer.both(emitter.maskAt(mask, vector[position]), emitter.indexer.negate(keepsAll(vector)));
  }

  Value* cutsAny() const {
    Value* any = emitter.builder.getFalse();
    for (const layout::Point& vector : vectors)
      for (const size_t position : llvm::seq(kind == MaskKind::Any ? vector.size() : 1))
        any = emitter.indexer.either(any, keepsAlone(vector, position));
    return any;
  }

  Index addressOf(layout::Shape vector, int64_t bytes = 0) const {
    return emitter.indexer.add(emitter.indexAt(pointers, vector.front()), Indexer::constant(bytes));
  }

  const std::vector<layout::Point> vectors;

 private:
  Emitter& emitter;
  mlir::Value pointers, mask;
  MaskKind kind;
};

void emitLoad(Emitter& emitter, tile::LoadOp op) {
  const VectorAccess access(emitter, op, op.getPointers(), op.getMask());
  llvm::Type* type = emitter.typeOf(op.getType());
  const std::string opcode = opcodeOf(op);
  const size_t length = access.vectors.front().size();
  const auto load = [&](Value* predicate, Index address, llvm::ArrayRef<Value*> others) {
    Values words = emitter.pack(others);
    if (predicate == emitter.builder.getFalse()) return words;
    Assembly ptx(emitter.builder);
    const std::string guard = ptx.guard(predicate);
    const std::string into = guard.empty() ? ptx.out(words[0]->getType(), words.size()) : ptx.inOut(words);
    return ptx.emit(fmt::format("{}{}{} {}, {};", guard, opcode, Emitter::suffixOf(type, others.size()), into,
                                addressText(emitter, ptx, address, 64)));
  };

  Values words;
  for (const layout::Point& vector : access.vectors) {
    const auto others = llvm::map_to_vector(vector, [&](int64_t reg) {
      return op.getOther() ? emitter.valueAt(op.getOther(), reg) : llvm::Constant::getNullValue(type);
    });
    words.append(load(access.keepsAll(vector), access.addressOf(vector), others));
  }
  const size_t perVector = words.size() / access.vectors.size();
  const auto elementsOf = [&](size_t vector) {
    return emitter.unpack(llvm::ArrayRef(words).slice(vector * perVector, perVector), type, length);
  };
  words = emitter.onlyIf(access.cutsAny(), words, [&] {
    Values mended;
    for (auto [number, vector] : llvm::enumerate(access.vectors)) {
      Values elements = elementsOf(number);
      for (auto [position, element] : llvm::enumerate(elements)) {
        const Index address = access.addressOf(vector, static_cast<int64_t>(position) * tgpu::bytesOf(op.getType()));
        element = emitter.unpack(load(access.keepsAlone(vector, position), address, element), type, 1).front();
      }
      mended.append(emitter.pack(elements));
    }
    return mended;
  });
  Values registers(Emitter::registerCount(op));
  for (auto [number, vector] : llvm::enumerate(access.vectors))
    for (auto [reg, element] : llvm::zip(vector, elementsOf(number))) registers[reg] = element;
  emitter.bind(op, std::move(registers));
}

void emitStore(Emitter& emitter, tile::StoreOp op) {
  const VectorAccess access(emitter, op, op.getPointers(), op.getMask());
  const std::string opcode = opcodeOf(op);
  const auto store = [&](Value* predicate, Index address, layout::Shape registers) {
    if (predicate == emitter.builder.getFalse()) return;
    const auto elements =
        llvm::map_to_vector(registers, [&](int64_t reg) { return emitter.valueAt(op.getValue(), reg); });
    Assembly ptx(emitter.builder);
    const std::string from = ptx.in(emitter.pack(elements));
    ptx.emit(fmt::format("{}{}{} {}, {};", ptx.guard(predicate), opcode,
                         Emitter::suffixOf(elements[0]->getType(), elements.size()),
                         addressText(emitter, ptx, address, 64), from));
  };
  for (const layout::Point& vector : access.vectors) store(access.keepsAll(vector), access.addressOf(vector), vector);
  emitter.onlyIf(access.cutsAny(), {}, [&] {
    for (const layout::Point& vector : access.vectors)
      for (auto [position, reg] : llvm::enumerate(vector))
        store(access.keepsAlone(vector, position),
              access.addressOf(vector, static_cast<int64_t>(position) * tgpu::bytesOf(op.getValue().getType())), reg);
    return Values();
  });
}

void emitCopy(Emitter& emitter, tgpu::CopyAsyncOp op) {
  Indexer& indexer = emitter.indexer;
  const VectorAccess access(emitter, op, op.getPointers(), op.getMask());
  const mlir::RankedTensorType type = op.getPointers().getType();
  const auto points = emitter.pointsOf(tgpu::layoutOf(type), type.getRank());
  const int64_t elementBytes = op.getBuffer().getType().getElementBytes();
  for (const layout::Point& vector : access.vectors) {
    const int64_t bytes = std::ssize(vector) * elementBytes;
    Value* predicate =
        indexer.both(emitter.isInside(points[vector.front()], type.getShape()), emitter.isOwner(tgpu::layoutOf(type)));
    if (predicate == emitter.builder.getFalse()) continue;
    // The copy takes a predicate to read nothing, or the bytes to read, and fills the rest with zeros.
    Value* kept = emitter.builder.getInt32(0);
    if (tgpu::vectorsOf(op).mask == MaskKind::Whole)
      kept = indexer.negate(access.keepsAll(vector));
    else
      for (auto [position, reg] : llvm::enumerate(vector))
        kept = indexer.select(emitter.valueAt(op.getMask(), reg),
                              emitter.builder.getInt32((position + 1) * elementBytes), kept);
    const Index to =
        indexer.add(emitter.indexAt(op.getBuffer(), 0), sharedOffset(emitter, op.getBuffer(), points[vector.front()]));
    Assembly ptx(emitter.builder);
    const std::string destination = addressText(emitter, ptx, to, 32),
                      source = addressText(emitter, ptx, access.addressOf(vector), 64);
    ptx.emit(fmt::format("{}cp.async.{}.shared.global {}, {}, {}, {};", ptx.guard(predicate), bytes == 16 ? "cg" : "ca",
                         destination, source, bytes, ptx.in(kept)));
  }
}

}  // namespace

std::string addressText(Emitter& emitter, Assembly& ptx, Index address, unsigned bits) {
  const int64_t immediate = llvm::isInt<24>(address.offset) ? std::exchange(address.offset, 0) : 0;
  const std::string base = ptx.in(emitter.indexer.toInteger(address, bits));
  return immediate == 0 ? fmt::format("[{}]", base) : fmt::format("[{}+{}]", base, immediate);
}

std::vector<layout::Point> vectorRegisters(mlir::Type tile, tgpu::Vectors vectors) {
  if (!isa<mlir::RankedTensorType>(tile)) return {{0}};
  const layout::Digits& digits = tgpu::layoutOf(tile).registers();
  std::vector<layout::Point> groups;
  for (const int64_t reg : llvm::seq(layout::countOf(digits))) {
    layout::Point point = layout::pointOf(digits, reg, tile::shapeOf(tile).size());
    if (point[vectors.dim] % vectors.length != 0) continue;
    for (groups.emplace_back(); std::ssize(groups.back()) < vectors.length; ++point[vectors.dim])
      groups.back().push_back(layout::numberOf(digits, point));
  }
  return groups;
}

bool emitGlobalAccess(Emitter& emitter, mlir::Operation* op) {
  const auto instruction = [&](const std::string& text) { return Assembly(emitter.builder).emit(text), true; };
  return llvm::TypeSwitch<mlir::Operation*, bool>(op)
      .Case([&](tile::LoadOp load) { return emitLoad(emitter, load), true; })
      .Case([&](tile::StoreOp store) { return emitStore(emitter, store), true; })
      .Case([&](tgpu::CopyAsyncOp copy) { return emitCopy(emitter, copy), true; })
      .Case([&](tgpu::CommitOp) { return instruction("cp.async.commit_group;"); })
      .Case([&](tgpu::WaitOp wait) { return instruction(fmt::format("cp.async.wait_group {};", wait.getPending())); })
      .Default(false);
}

}  // namespace tw::compiler
