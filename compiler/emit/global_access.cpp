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

bool isCheckedLoad(mlir::Operation* op) { return isa<tile::LoadOp>(op) && op->hasAttr(tgpu::kChecked); }

/// A load whose direct vectors are on their way.
class StartedLoad {
 public:
  StartedLoad(Emitter& emitter, tile::LoadOp op)
      : emitter(emitter),
        op(op),
        access(emitter, op, op.getPointers(), op.getMask(), tgpu::bytesOf(op.getType())),
        type(emitter.typeOf(op.getType())) {
    emitter.setLine(op.getLoc());
    for (const size_t vector : llvm::seq(access.vectors.size())) {
      Value* predicate = access.isDirect(vector);
      words.append(load(predicate, access.addressOf(vector), othersOf(vector)));
    }
  }

  void finish() {
    emitter.setLine(op.getLoc());
    words = emitter.onlyIf(access.needsDetour(), Values(words), [&] {
      access.forEachDetour([&](const Detour& detour) { take(detour); });
      return words;
    });
    Values registers(Emitter::registerCount(op));
    for (auto [number, vector] : llvm::enumerate(access.vectors))
      for (auto [reg, element] : llvm::zip(vector, elementsOf(number))) registers[reg] = element;
    emitter.bind(op, std::move(registers));
  }

 private:
  Values load(Value* predicate, Index address, llvm::ArrayRef<Value*> others) {
    Values initial = emitter.pack(others);
    if (predicate == emitter.builder.getFalse()) return initial;
    Assembly ptx(emitter.builder);
    const std::string guard = ptx.guard(predicate);
    const std::string into = guard.empty() ? ptx.out(initial[0]->getType(), initial.size()) : ptx.inOut(initial);
    return ptx.emit(fmt::format("{}{}{} {}, {};", guard, opcodeOf(op), Emitter::suffixOf(type, others.size()), into,
                                addressText(emitter, ptx, address, 64)));
  }

  Values othersOf(size_t vector) {
    return llvm::map_to_vector<4>(access.vectors[vector], [&](int64_t reg) -> Value* {
      return op.getOther() ? emitter.valueAt(op.getOther(), reg) : llvm::Constant::getNullValue(type);
    });
  }

  llvm::MutableArrayRef<Value*> wordsOf(size_t vector) {
    const size_t count = words.size() / access.vectors.size();
    return llvm::MutableArrayRef(words).slice(vector * count, count);
  }

  Values elementsOf(size_t vector) { return emitter.unpack(wordsOf(vector), type, access.vectors[vector].size()); }

  Values loadPieces(const Detour& detour, size_t vector) {
    // Starting from what the warp's other threads are loading would wait for them first.
    Values elements = access.isChecked ? othersOf(vector) : elementsOf(vector);
    for (const Piece piece : detour.pieces) {
      const auto part = llvm::MutableArrayRef(elements).slice(piece.first, piece.count);
      Value* predicate = access.moves(detour, vector, piece);
      const Values loaded = load(predicate, access.addressOf(detour, vector, piece), part);
      llvm::copy(emitter.unpack(loaded, type, piece.count), part.begin());
    }
    return emitter.pack(elements);
  }

  void take(const Detour& detour) {
    Values before;
    for (const size_t vector : detour.vectors) llvm::append_range(before, wordsOf(vector));
    const Values after = emitter.onlyIf(detour.condition, before, [&] {
      Values loaded;
      for (const size_t vector : detour.vectors) loaded.append(loadPieces(detour, vector));
      return loaded;
    });
    const auto* next = after.begin();
    for (const size_t vector : detour.vectors)
      for (Value*& word : wordsOf(vector)) word = *next++;
  }

  Emitter& emitter;
  tile::LoadOp op;
  VectorAccess access;
  llvm::Type* type;
  Values words;
};

/// A detour waits for memory, so checked loads that stand together all start before any takes one.
void emitLoad(Emitter& emitter, tile::LoadOp op) {
  const auto joinsNext = [](mlir::Operation* load) {
    mlir::Operation* next = load ? load->getNextNode() : nullptr;
    return next && isCheckedLoad(load) && isCheckedLoad(next) &&
           llvm::none_of(next->getOperands(), [](mlir::Value input) { return input.getDefiningOp<tile::LoadOp>(); });
  };
  if (joinsNext(op)) return;
  mlir::Operation* first = op;
  while (joinsNext(first->getPrevNode())) first = first->getPrevNode();
  std::vector<StartedLoad> loads;
  for (mlir::Operation& load : llvm::make_range(first->getIterator(), std::next(op->getIterator())))
    loads.emplace_back(emitter, cast<tile::LoadOp>(load));
  for (StartedLoad& load : loads) load.finish();
}

void emitStore(Emitter& emitter, tile::StoreOp op) {
  const VectorAccess access(emitter, op, op.getPointers(), op.getMask(), tgpu::bytesOf(op.getValue().getType()));
  const std::string opcode = opcodeOf(op);
  const auto store = [&](Value* predicate, Index address, layout::Shape registers) {
    if (predicate == emitter.builder.getFalse()) return;
    const Values elements = emitter.valuesAt(op.getValue(), registers);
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

bool emitGlobalAccess(Emitter& emitter, mlir::Operation* op) {
  const auto instruction = [&](const std::string& text) { return emitter.effect(text), true; };
  return llvm::TypeSwitch<mlir::Operation*, bool>(op)
      .Case([&](tile::LoadOp load) { return emitLoad(emitter, load), true; })
      .Case([&](tile::StoreOp store) { return emitStore(emitter, store), true; })
      .Case([&](tgpu::CopyAsyncOp copy) { return emitCopy(emitter, copy), true; })
      .Case([&](tgpu::CommitOp) { return instruction("cp.async.commit_group;"); })
      .Case([&](tgpu::WaitOp wait) { return instruction(fmt::format("cp.async.wait_group {};", wait.getPending())); })
      .Default(false);
}

}  // namespace tw::compiler
