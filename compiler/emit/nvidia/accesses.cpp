// Loads, stores and `cp.async`.
#include "compiler/analysis/accesses.h"

#include "compiler/emit/nvidia/ptx_emitter.h"
#include "compiler/emit/nvidia/ptxas_order.h"
#include "compiler/emit/vector_access.h"
#include "compiler/hoisted.h"
#include "compiler/options.h"

namespace tw::compiler {
namespace {

using llvm::Value;
using tgpu::MaskKind;

/// As ".v4.b32", for `count` elements of `type` packed.
std::string suffixOf(llvm::Type* type, size_t count) {
  const size_t bits = std::max<size_t>(type->getPrimitiveSizeInBits(), 8);
  const size_t wordBits = std::max(bits, std::min<size_t>(bits * count, 32)), words = bits * count / wordBits;
  return words == 1 ? fmt::format(".b{}", wordBits) : fmt::format(".v{}.b{}", words, wordBits);
}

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

Values load(Emitter& emitter, const std::string& opcode, Value* predicate, Index address, unsigned addressBits,
            llvm::ArrayRef<Value*> others) {
  const Values initial = emitter.pack(others);
  Assembly ptx(emitter.builder);
  const std::string guard = ptx.guard(predicate);
  const std::string into = guard.empty() ? ptx.out(initial[0]->getType(), initial.size()) : ptx.inOut(initial);
  return ptx.emit(fmt::format("{}{}{} {}, {};", guard, opcode, suffixOf(others[0]->getType(), others.size()), into,
                              addressText(emitter, ptx, address, addressBits)));
}

void emitCopy(PtxEmitter& emitter, tgpu::CopyAsyncOp op) {
  if (op->hasAttr(kHoisted)) keepEarlierWorkAbove(emitter);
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

void emitCommit(PtxEmitter& emitter, mlir::Operation* op) {
  emitter.effect("cp.async.commit_group;");
  if (op->hasAttr(kHoisted)) keepEarlierWorkAbove(emitter);
}

void emitReadPeer(Emitter& emitter, tgpu::ReadPeerOp op) {
  const layout::Shape shape = op.getType().getShape();
  llvm::SmallVector<SharedElement> elements;
  for (const Indices& point : emitter.pointsOf(tgpu::layoutOf(op), shape.size()))
    elements.push_back({sharedOffset(emitter, op.getBuffer(), point), emitter.isInside(point, shape)});
  // A peer's shared memory is one window of addresses, so an offset holds there too.
  Value* own = emitter.indexer.toInteger(emitter.sharedBase, 32);
  Value* peer =
      instruction(emitter, "mapa.shared::cluster.u32", own->getType(), {own, emitter.builder.getInt32(op.getRank())});
  const Index distance = emitter.indexer.of(emitter.builder.CreateSub(peer, own), {INT32_MIN, INT32_MAX});
  const auto loadVector = [&](Value* predicate, Index address, llvm::ArrayRef<Value*> others) {
    return load(emitter, "ld.shared::cluster", predicate, emitter.indexer.add(address, distance), 32, others);
  };
  emitter.bind(op, loadShared(emitter, op.getBuffer(), elements, loadVector));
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

std::string addressText(Emitter& emitter, Assembly& ptx, Index address, unsigned bits) {
  const int64_t immediate = llvm::isInt<24>(address.offset) ? std::exchange(address.offset, 0) : 0;
  const std::string base = ptx.in(emitter.indexer.toInteger(address, bits));
  return immediate == 0 ? fmt::format("[{}]", base) : fmt::format("[{}+{}]", base, immediate);
}

std::string sharedText(Emitter& emitter, Assembly& ptx, mlir::Value buffer, Index offset) {
  return addressText(emitter, ptx, emitter.indexer.add(emitter.indexAt(buffer, 0), offset), 32);
}

Values PtxEmitter::loadGlobalVector(tile::LoadOp op, Value* predicate, Index address, llvm::ArrayRef<Value*> others) {
  return load(*this, opcodeOf(op), predicate, address, 64, others);
}

Values PtxEmitter::loadSharedVector(Value* predicate, Index address, llvm::ArrayRef<Value*> others) {
  return load(*this, "ld.shared", predicate, address, 32, others);
}

void PtxEmitter::storeGlobalVector(tile::StoreOp op, Value* predicate, Index address, const Values& elements) {
  Assembly ptx(builder);
  const std::string from = ptx.in(pack(elements)), guard = ptx.guard(predicate);
  ptx.emit(fmt::format("{}{}{} {}, {};", guard, opcodeOf(op), suffixOf(elements[0]->getType(), elements.size()),
                       addressText(*this, ptx, address, 64), from));
}

void PtxEmitter::storeSharedVector(Value* predicate, Index address, const Values& elements) {
  Assembly ptx(builder);
  const std::string guard = ptx.guard(predicate), from = ptx.in(pack(elements));
  ptx.emit(fmt::format("{}st.shared{} {}, {};", guard, suffixOf(elements[0]->getType(), elements.size()),
                       addressText(*this, ptx, address, 32), from));
}

bool emitAccesses(PtxEmitter& emitter, mlir::Operation* op) {
  if (auto copy = dyn_cast<tgpu::CopyAsyncOp>(op))
    emitCopy(emitter, copy);
  else if (isa<tgpu::CommitOp>(op))
    emitCommit(emitter, op);
  else if (auto wait = dyn_cast<tgpu::WaitOp>(op))
    emitter.effect(fmt::format("cp.async.wait_group {};", wait.getPending()));
  else if (auto read = dyn_cast<tgpu::ReadPeerOp>(op); read && emitter.target.has_clusters)
    emitReadPeer(emitter, read);
  else if (auto clear = dyn_cast<tgpu::ClearOp>(op))
    emitClear(emitter, clear);
  else if (auto count = dyn_cast<tgpu::CountOp>(op))
    emitCount(emitter, count);
  else
    return false;
  return true;
}

}  // namespace tw::compiler
