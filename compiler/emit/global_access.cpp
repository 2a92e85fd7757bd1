#include "compiler/emit/memory.h"
#include "compiler/emit/vector_access.h"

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

void emitLoad(Emitter& emitter, tile::LoadOp op) {
  const VectorAccess access(emitter, op, op.getPointers(), op.getMask(), tgpu::bytesOf(op.getType()));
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
  const auto othersOf = [&](size_t vector) {
    return llvm::map_to_vector<4>(access.vectors[vector], [&](int64_t reg) -> Value* {
      return op.getOther() ? emitter.valueAt(op.getOther(), reg) : llvm::Constant::getNullValue(type);
    });
  };

  Values words;
  for (const size_t vector : llvm::seq(access.vectors.size()))
    words.append(load(access.isDirect(vector), access.addressOf(vector), othersOf(vector)));
  const size_t perVector = words.size() / access.vectors.size();
  const auto wordsOf = [&](size_t vector) { return llvm::MutableArrayRef(words).slice(vector * perVector, perVector); };
  const auto elementsOf = [&](size_t vector) { return emitter.unpack(wordsOf(vector), type, length); };
  const auto loadPieces = [&](const Detour& detour) {
    Values loaded;
    for (const size_t vector : detour.vectors) {
      // Starting from what the warp's other threads are loading would wait for them first.
      Values elements = access.isChecked ? othersOf(vector) : elementsOf(vector);
      for (const Piece piece : detour.pieces) {
        const auto part = llvm::MutableArrayRef(elements).slice(piece.first, piece.count);
        Value* predicate = access.moves(detour, vector, piece);
        llvm::copy(emitter.unpack(load(predicate, access.addressOf(detour, vector, piece), part), type, piece.count),
                   part.begin());
      }
      loaded.append(emitter.pack(elements));
    }
    return loaded;
  };
  words = emitter.onlyIf(access.needsDetour(), Values(words), [&] {
    access.forEachDetour([&](const Detour& detour) {
      Values mended;
      for (const size_t vector : detour.vectors) llvm::append_range(mended, wordsOf(vector));
      mended = emitter.onlyIf(detour.condition, mended, [&] { return loadPieces(detour); });
      for (auto [number, vector] : llvm::enumerate(detour.vectors))
        llvm::copy(llvm::ArrayRef(mended).slice(number * perVector, perVector), wordsOf(vector).begin());
    });
    return words;
  });
  Values registers(Emitter::registerCount(op));
  for (auto [number, vector] : llvm::enumerate(access.vectors))
    for (auto [reg, element] : llvm::zip(vector, elementsOf(number))) registers[reg] = element;
  emitter.bind(op, std::move(registers));
}

void emitStore(Emitter& emitter, tile::StoreOp op) {
  const VectorAccess access(emitter, op, op.getPointers(), op.getMask(), tgpu::bytesOf(op.getValue().getType()));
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
  const auto storePieces = [&](const Detour& detour) {
    for (const size_t vector : detour.vectors)
      for (const Piece piece : detour.pieces) {
        Value* predicate = access.moves(detour, vector, piece);
        store(predicate, access.addressOf(detour, vector, piece),
              layout::Shape(access.vectors[vector]).slice(piece.first, piece.count));
      }
    return Values();
  };
  for (auto [vector, registers] : llvm::enumerate(access.vectors))
    store(access.isDirect(vector), access.addressOf(vector), registers);
  emitter.onlyIf(access.needsDetour(), {}, [&] {
    access.forEachDetour(
        [&](const Detour& detour) { emitter.onlyIf(detour.condition, {}, [&] { return storePieces(detour); }); });
    return Values();
  });
}

void emitCopy(Emitter& emitter, tgpu::CopyAsyncOp op) {
  Indexer& indexer = emitter.indexer;
  const mlir::RankedTensorType type = op.getPointers().getType();
  const auto points = emitter.pointsOf(tgpu::layoutOf(type), type.getRank());
  const int64_t elementBytes = op.getBuffer().getType().getElementBytes();
  const VectorAccess access(emitter, op, op.getPointers(), op.getMask(), elementBytes);
  for (auto [number, vector] : llvm::enumerate(access.vectors)) {
    const int64_t bytes = std::ssize(vector) * elementBytes;
    Value* predicate =
        indexer.both(emitter.isInside(points[vector.front()], type.getShape()), emitter.isOwner(tgpu::layoutOf(type)));
    if (predicate == emitter.builder.getFalse()) continue;
    // The copy takes a predicate to read nothing, or the bytes to read, and fills the rest with zeros.
    Value* kept = emitter.builder.getInt32(0);
    if (tgpu::vectorsOf(op).mask == MaskKind::Whole)
      kept = indexer.negate(access.isDirect(number));
    else
      for (auto [position, reg] : llvm::enumerate(vector))
        kept = indexer.select(emitter.valueAt(op.getMask(), reg),
                              emitter.builder.getInt32((position + 1) * elementBytes), kept);
    const Index to =
        indexer.add(emitter.indexAt(op.getBuffer(), 0), sharedOffset(emitter, op.getBuffer(), points[vector.front()]));
    Assembly ptx(emitter.builder);
    const std::string destination = addressText(emitter, ptx, to, 32),
                      source = addressText(emitter, ptx, access.addressOf(number), 64);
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
