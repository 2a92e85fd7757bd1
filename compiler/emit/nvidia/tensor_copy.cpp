#include <llvm/IR/IntrinsicsNVPTX.h>

#include "compiler/analysis/tensor_copies.h"
#include "compiler/emit/nvidia/ptx_emitter.h"
#include "compiler/emit/nvidia/queues.h"
#include "compiler/options.h"
#include "dialects/layout/families.h"

namespace tw::compiler {
namespace {

using layout::Point;
using llvm::Value;

/// "[descriptor, {coordinates}]" for the part of the box that starts at `origin` of the tile.
template <class Op>
std::string boxText(PtxEmitter& emitter, Assembly& ptx, Op op, llvm::ArrayRef<Index> origin) {
  const Point order = layout::orderFrom(static_cast<int64_t>(op.getInner()), origin.size());
  Values coordinates;
  for (auto [position, coordinate] : llvm::enumerate(op.getCoordinates())) {
    const Index within = position < order.size() ? origin[order[position]] : Index();
    coordinates.push_back(emitter.indexer.toInteger(emitter.indexer.add(emitter.indexAt(coordinate, 0), within), 32));
  }
  const std::string map = ptx.in(emitter.descriptors[emitter.tensorMaps.numbers.at(op)]);
  return fmt::format("[{}, {}]", map, ptx.in(coordinates));
}

void emitCopy(PtxEmitter& emitter, tgpu::CopyTensorOp op) {
  Indexer& indexer = emitter.indexer;
  llvm::IRBuilder<>& builder = emitter.builder;
  const TensorPieces pieces = piecesOf(op);
  const int64_t count = std::ssize(pieces.origins);
  const int64_t pieceBytes = mlir::ShapedType::getNumElements(pieces.box) * op.getBuffer().getType().getElementBytes();
  // Without multicast in hardware, ptxas turns a copy to `shared::cluster` into a slow call. The other form is PTX 8.6.
  const char* space = emitter.target.has_multicast ? "cluster" : "cta";
  // Copies piece `first + half`, for this program or for both.
  const auto copy = [&](int64_t first, Index half, bool toBoth) {
    const int64_t second = std::min(first + 1, count - 1);
    Indices origin;
    for (auto [from, to] : llvm::zip(pieces.origins[first], pieces.origins[second]))
      origin.push_back(indexer.add(Indexer::constant(from), indexer.scale(half, to - from)));
    const Index offset = indexer.scale(indexer.add(half, Indexer::constant(first)), pieceBytes);
    Assembly ptx(builder);
    const std::string guard = ptx.guard(second == first ? indexer.less(half, Indexer::constant(1)) : nullptr);
    const std::string buffer = sharedText(emitter, ptx, op.getBuffer(), offset);
    const std::string box = boxText(emitter, ptx, op, origin);
    const std::string barrier = addressText(emitter, ptx, fullBarrier(emitter, op.getQueue(), op.getSlot()), 32);
    ptx.emit(fmt::format("{}cp.async.bulk.tensor.{}d.shared::{}.global.mbarrier::complete_tx::bytes{} {}, {}, {}{};",
                         guard, op.getSizes().size(), space, toBoth ? ".multicast::cluster" : "", buffer, box, barrier,
                         toBoth ? ", " + ptx.in(builder.getInt16(0b11)) : ""));
  };
  Value* isCommon = op.getCommon() ? emitter.valueAt(op.getCommon(), 0) : builder.getFalse();
  emitter.onlyIf(isCommon, {}, [&] {
    const Index rank =
        indexer.of(builder.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_cluster_ctarank, {}), {0, 1});
    for (int64_t first = 0; first < count; first += 2) copy(first, rank, /*toBoth=*/true);
    return Values();
  });
  emitter.onlyIf(indexer.negate(isCommon), {}, [&] {
    for (const int64_t piece : llvm::seq(count)) copy(piece, Index(), /*toBoth=*/false);
    return Values();
  });
}

void emitFlush(PtxEmitter& emitter) {
  emitter.effect("cp.async.bulk.wait_group 0;");
  emitter.effect("fence.proxy.async.global;");
}

/// Whether the block of `op` meets the range of those in flight. That range grows by the block, or starts again from
/// it.
Value* meetsEarlierStores(PtxEmitter& emitter, tgpu::StoreTensorOp op) {
  llvm::IRBuilder<>& builder = emitter.builder;
  auto [entry, isNew] = emitter.storedRanges.try_emplace(emitter.tensorMaps.numbers.at(op));
  if (isNew) {
    llvm::IRBuilder<> start(&builder.GetInsertBlock()->getParent()->front().front());
    for (auto [bound, empty] : llvm::zip(entry->second, std::array{INT64_MAX, INT64_MIN})) {
      bound = start.CreateAlloca(builder.getInt64Ty());
      start.CreateStore(builder.getInt64(empty), bound);
    }
  }
  const auto wide = [&](mlir::Value value) { return emitter.indexer.toInteger(emitter.indexAt(value, 0), 64); };
  const layout::Shape shape = op.getValue().getType().getShape();
  Value* first = wide(op.getCoordinates().front());
  for (auto [coordinate, stride] : llvm::zip(op.getCoordinates().drop_front(), op.getStrides()))
    first = builder.CreateAdd(first, builder.CreateMul(wide(coordinate), wide(stride)));
  Value* span = builder.CreateMul(wide(op.getStrides().front()), builder.getInt64(shape[1 - op.getInner()] - 1));
  Value* last = builder.CreateAdd(first, builder.CreateAdd(span, builder.getInt64(shape[op.getInner()] - 1)));
  // Addresses wrap round in bytes.
  for (Value** bound : {&first, &last})
    *bound = builder.CreateMul(*bound, builder.getInt64(tgpu::bytesOf(op.getValue().getType())));

  const auto [low, high] = entry->second;
  Value *lowest = builder.CreateLoad(builder.getInt64Ty(), low),
        *highest = builder.CreateLoad(builder.getInt64Ty(), high);
  Value *isAbove = builder.CreateICmpSGT(first, highest), *isBelow = builder.CreateICmpSLT(last, lowest);
  builder.CreateStore(builder.CreateSelect(builder.CreateAnd(isAbove, builder.CreateNot(isBelow)), lowest, first), low);
  builder.CreateStore(builder.CreateSelect(builder.CreateAnd(isBelow, builder.CreateNot(isAbove)), highest, last),
                      high);
  return builder.CreateNot(builder.CreateOr(isAbove, isBelow));
}

/// What a warp stores with one copy, and where that starts in its part of the accumulator.
struct Chunk {
  int64_t number, row, column;
};

std::vector<Chunk> chunksOf(tgpu::StoreTensorOp op, const layout::Layout& accumulator) {
  std::vector<Chunk> chunks;
  int64_t count = 0;
  for (const int64_t reg : llvm::seq(accumulator.registerCount())) {
    const Point start = layout::pointOf(accumulator.registers(), reg, 2);
    if (start[0] % kWarpRows != 0 || start[1] % op.getScratch().getType().getShape()[1] != 0) continue;
    const int64_t number = count++;
    if (const auto share = op.getPartAttr(); !share || number * share[1] / panelsOfWarp(op) == share[0])
      chunks.push_back({number, start[0], start[1]});
  }
  return chunks;
}

/// Points are those of the accumulator, unless they are turned.
void emitStore(PtxEmitter& emitter, tgpu::StoreTensorOp op) {
  Indexer& indexer = emitter.indexer;
  const StoredAccumulator stored(op);
  const auto turned = [&]<class Coordinate>(Coordinate row, Coordinate column) {
    return stored.isTransposed ? std::array{column, row} : std::array{row, column};
  };
  const layout::Layout& whole = tgpu::layoutOf(stored.type);
  const tgpu::BufferType scratch = op.getScratch().getType();
  const int64_t panel = scratch.getShape()[1];
  const layout::Layout part = layout::accumulator(scratch.getShape(), {whole.warpCount()}, whole.warpCount());
  const Indices corner = emitter.warpPoint(whole, 2, 1);
  const Index ownRows = indexer.add(emitter.indexAt(op.getScratch(), 0),
                                    indexer.scale(emitter.warp(), kWarpRows * panel * scratch.getElementBytes()));
  const auto order = [&] {
    emitFlush(emitter);
    emitter.barrier();
    return Values();
  };
  if (op.getOrdered()) order();
  emitter.onlyIf(indexer.negate(indexer.less(emitter.indexAt(op.getCoordinates().front(), 0), Index())), {}, [&] {
    if (op.getFollowsItself()) emitter.onlyIf(meetsEarlierStores(emitter, op), {}, order);
    Value* isLeader = emitter.elect();
    // One fence for several chunks is slower, since their copies then start late and together.
    for (const Chunk& chunk : chunksOf(op, whole)) {
      const Values values = llvm::map_to_vector<4>(llvm::seq(part.registerCount()), [&](int64_t own) {
        const Point within = layout::pointOf(part.registers(), own, 2);
        const auto point = turned(chunk.row + within[0], chunk.column + within[1]);
        return emitter.valueAt(op.getValue(), layout::numberOf(tgpu::layoutOf(op.getValue()).registers(), point));
      });
      const Index slot = Indexer::constant(chunk.number % scratch.getSlots() * scratch.getSlotBytes());
      emitter.effect(fmt::format("cp.async.bulk.wait_group.read {};", scratch.getSlots() - 1));
      emitter.warpBarrier();
      storeSharedTile(emitter, op.getScratch(), part, values, slot);
      emitter.proxyFence();
      emitter.warpBarrier();
      Assembly ptx(emitter.builder);
      const std::string guard = ptx.guard(isLeader);
      const std::string box = boxText(emitter, ptx, op,
                                      turned(indexer.add(corner[0], Indexer::constant(chunk.row)),
                                             indexer.add(corner[1], Indexer::constant(chunk.column))));
      ptx.emit(fmt::format("{}cp{}.async.bulk.tensor.{}d.global.shared::cta{}.bulk_group {}, {};", guard,
                           op.getAdds() ? ".reduce" : "", op.getSizes().size(), op.getAdds() ? ".add.tile" : "", box,
                           addressText(emitter, ptx, indexer.add(ownRows, slot), 32)));
      emitter.effect("cp.async.bulk.commit_group;");
    }
    return Values();
  });
}

}  // namespace

bool emitTensorCopy(PtxEmitter& emitter, mlir::Operation* op) {
  if (!emitter.target.has_tma) return false;
  return llvm::TypeSwitch<mlir::Operation*, bool>(op)
      .Case([&](tgpu::CopyTensorOp copy) {
        inLeader(emitter, copy, {}, [&] { return emitCopy(emitter, copy), Values(); });
        return true;
      })
      .Case([&](tgpu::StoreTensorOp store) { return emitStore(emitter, store), true; })
      .Case([&](tgpu::FlushOp) { return emitFlush(emitter), true; })
      .Case([&](tgpu::DrainOp) { return emitter.effect("cp.async.bulk.wait_group.read 0;"), true; })
      .Case([&](tgpu::ProxyFenceOp) { return emitter.proxyFence(), true; })
      .Default(false);
}

}  // namespace tw::compiler
