#include "compiler/passes/schedule/specialize_warps/queues.h"

#include "compiler/analysis/budget.h"
#include "compiler/analysis/shared_accesses.h"
#include "compiler/analysis/tensor_copies.h"
#include "compiler/options.h"
#include "compiler/passes/schedule/staged_gathers.h"
#include "dialects/layout/families.h"

using namespace mlir;

namespace tw::compiler {
namespace {

void noteUses(ProducerLoad& load, Value buffer) {
  for (Operation* user : buffer.getUsers()) {
    Operation* here = load.op->getBlock()->findAncestorOpInBlock(*user);
    if (load.lastUse->isBeforeInBlock(here)) load.lastUse = here;
    if (isa<tgpu::ReinterpretOp>(user)) noteUses(load, user->getResult(0));
    if (auto mma = dyn_cast<tgpu::MmaOp>(user)) load.isReadByThreads |= mma.getUnit() != tgpu::Unit::Wgmma;
  }
}

bool canFill(Operation* op, tgpu::BufferType buffer) {
  const layout::Shape shape = tile::shapeOf(op->getResult(0).getType());
  if (auto load = dyn_cast<tgpu::LoadTensorOp>(op))
    return buffer.getShape() == shape && std::cmp_equal(buffer.getLayout().order[0], load.getInner()) &&
           piecesOf(shape, buffer.getLayout(), buffer.getElementBytes());
  const tgpu::Vectors vectors = tgpu::vectorsOf(op);
  return !cast<tile::LoadOp>(op).getOther() && takesVectors(buffer.getLayout(), vectors) &&
         buffer.getShape()[vectors.dim] % vectors.length == 0;
}

/// For a tile that threads read back.
tgpu::BufferType ownSlotFor(Operation* op) {
  const auto type = cast<RankedTensorType>(op->getResult(0).getType());
  const auto slotOf = [&](const layout::SharedLayout& shared) {
    return tgpu::BufferType::get(op->getContext(), 1, type.getShape(), type.getElementType(), shared);
  };
  if (auto load = dyn_cast<tgpu::LoadTensorOp>(op))
    return slotOf(tensorBufferLayout(type.getShape(), static_cast<int64_t>(load.getInner()), tgpu::bytesOf(type)));
  const int64_t inner = tgpu::vectorsOf(op).dim, length = type.getDimSize(inner);
  const layout::Point order = layout::orderFrom(inner, type.getRank());
  const bool canSwizzle = length * tgpu::bytesOf(type) % kVectorBytes == 0 && length < type.getNumElements();
  return slotOf(canSwizzle ? layout::SharedLayout::standard(type.getShape(), order, tgpu::bytesOf(type))
                           : layout::SharedLayout{order, length});
}

auto opsBetween(Operation* first, Operation* last) {
  return llvm::make_range(std::next(first->getIterator()), last->getIterator());
}

/// A group's copies start, and are received, at its last load. So no earlier one may be used or overwritten by then.
bool canStartWith(const ProducerLoad& earlier, Operation* later, const MemoryOrder& order) {
  const auto isLater = [&](Operation* write) {
    return later->isBeforeInBlock(later->getBlock()->findAncestorOpInBlock(*write));
  };
  return llvm::all_of(earlier.writes, isLater) && llvm::none_of(opsBetween(earlier.op, later), [&](Operation& op) {
           return order.mayOverwrite(&op, earlier.op);
         });
}

/// A load that threads read into registers may share the barriers of the load before it, if it is small or if both are
/// copied by threads. It is then received early, so the producer must reach it without the consumers.
bool canRideWith(const LoadGroup& group, const ProducerLoad& later) {
  const ProducerLoad& earlier = group.loads.back();
  if (!later.writes.empty() || earlier.op->getBlock() != later.op->getBlock()) return false;
  const bool suits = later.isTma() ? group.slots > 1 && bytesOfTile(later.op->getResult(0)) <= kMostSmallBytes
                                   : !earlier.isTma() && earlier.writes.empty();
  const auto stopsProducer = [](Operation* op) { return isa<tgpu::SendOp>(op) || bindsProducer(op); };
  return suits &&
         llvm::none_of(opsBetween(earlier.op, later.op), [&](Operation& op) { return hasOp(&op, stopsProducer); });
}

bool encloses(const LoadGroup& outer, const LoadGroup& inner) {
  return outer.loads.front().op->getBlock()->findAncestorOpInBlock(*inner.lastUse) != nullptr;
}

/// Groups of one kind in blocks that never run at the same time, such as two loops in a row, share a queue.
bool canShareQueue(const LoadGroup& a, const LoadGroup& b) {
  const auto isAlike = [](const ProducerLoad& x, const ProducerLoad& y) {
    return x.slot == y.slot && x.isTma() == y.isTma();
  };
  return a.slots == b.slots && llvm::equal(a.loads, b.loads, isAlike) && !encloses(a, b) && !encloses(b, a);
}

/// The bytes of a queue's multi-buffers, one after another, in the arena that queues share.
struct Extent {
  int64_t begin = 0, end = 0;
  bool overlaps(const Extent& other) const { return begin < other.end && other.begin < end; }
};

/// A row of the arena. It has the widest swizzle, so that it is aligned for any buffer.
constexpr int64_t kArenaRow = 128, kArenaAlignment = 8 * kArenaRow;

int64_t roomFor(tgpu::BufferType ring) {
  return llvm::divideCeilSigned(ring.getBytes(), kArenaAlignment) * kArenaAlignment;
}

SmallVector<tgpu::BufferType> ringsOf(const Queue& queue) {
  const LoadGroup& group = *queue.groups.front();
  return llvm::map_to_vector(group.loads, [&](const ProducerLoad& load) { return load.slot.withSlots(group.slots); });
}

bool meetInLoop(const Queue& a, const Queue& b) {
  return llvm::any_of(a.groups, [&](const LoadGroup* x) {
    return llvm::any_of(b.groups, [&](const LoadGroup* y) {
      return loopAround(x->loads.front().op) == loopAround(y->loads.front().op);
    });
  });
}

/// Lets the queues of different inner loops overlap, if shared memory is short: a loop's first copies must then wait
/// for the end of the loop before. A queue that overlaps none keeps its own buffers, and gets an empty extent.
SmallVector<Extent> shareMemory(MutableArrayRef<Queue> queues, int64_t room) {
  SmallVector<Extent> extents(queues.size());
  for (const Queue& queue : queues)
    for (const tgpu::BufferType ring : ringsOf(queue)) room -= ring.getBytes();
  if (room >= 0) return extents;
  for (auto [number, queue] : llvm::enumerate(queues)) {
    if (queue.groups.front()->slots == 1) continue;
    Extent& extent = extents[number];
    for (const size_t other : llvm::seq(number))
      if (meetInLoop(queue, queues[other])) extent.begin = std::max(extent.begin, extents[other].end);
    extent.end = extent.begin;
    for (const tgpu::BufferType ring : ringsOf(queue)) extent.end += roomFor(ring);
    for (const size_t other : llvm::seq(number))
      if (extent.overlaps(extents[other])) {
        queue.rivals.push_back(other);
        queues[other].rivals.push_back(number);
      }
  }
  if (llvm::all_of(queues, [](const Queue& queue) { return queue.rivals.empty(); })) llvm::fill(extents, Extent());
  return extents;
}

void allocate(Rewriter& rewriter, MutableArrayRef<Queue> queues) {
  const int64_t room = sharedForRings(&*rewriter.getInsertionPoint());
  const SmallVector<Extent> extents = shareMemory(queues, room);
  Value arena;
  if (const int64_t bytes = *llvm::max_element(llvm::map_to_vector(extents, std::mem_fn(&Extent::end))); bytes > 0) {
    const layout::Point shape{bytes / kArenaRow, kArenaRow};
    rewriter.setLoc(queues.front().groups.front()->loads.front().op->getLoc());
    arena = rewriter.allocate(shape, rewriter.getI8Type(), layout::SharedLayout::standard(shape, {1, 0}, 1));
  }
  for (auto [queue, extent] : llvm::zip(queues, extents)) {
    const LoadGroup& group = *queue.groups.front();
    int64_t offset = extent.begin;
    for (auto [load, ring] : llvm::zip(group.loads, ringsOf(queue))) {
      rewriter.setLoc(load.op->getLoc());
      if (extent.end == 0)
        queue.rings.push_back(tgpu::AllocOp::create(rewriter, ring, IntegerAttr()));
      else
        queue.rings.push_back(
            tgpu::ReinterpretOp::create(rewriter, ring, arena, std::exchange(offset, offset + roomFor(ring))));
    }
    const layout::Point shape{group.slots, 2};
    queue.barriers = rewriter.allocate(shape, rewriter.getI64Type(), rowMajor(shape));
  }
}

bool multicasts(const Queue& queue) {
  return llvm::any_of(queue.groups, [](const LoadGroup* group) {
    return llvm::any_of(group->loads, [](const ProducerLoad& load) {
      return load.isTma() && cast<tgpu::LoadTensorOp>(load.op).getCommon();
    });
  });
}

}  // namespace

ProducerLoad ProducerLoad::of(Operation* op) {
  ProducerLoad load{.op = op, .lastUse = op};
  for (Operation* user : op->getUsers()) {
    auto write = dyn_cast<tgpu::WriteOp>(user);
    const tgpu::BufferType buffer = write ? write.getBuffer().getType() : nullptr;
    if (!write || write.getOrigin() || (load.slot && load.slot != buffer) || !canFill(op, buffer)) {
      load.writes.clear();
      break;
    }
    load.slot = buffer;
    load.writes.push_back(write);
    noteUses(load, write.getBuffer());
  }
  if (!load.writes.empty()) return load;
  Operation* gather = isa<tgpu::LoadTensorOp>(op) ? lastGatherFrom(op->getResult(0)) : nullptr;
  return {op, ownSlotFor(op), {}, gather ? gather : op, true};
}

SmallVector<LoadGroup, 0> groupLoads(func::FuncOp kernel, ArrayRef<ProducerLoad> loads, const MemoryOrder& order) {
  const DenseMap<Operation*, int64_t> slots = slotsOfLoads(kernel);
  SmallVector<LoadGroup, 0> groups;
  DenseMap<Operation*, SmallVector<size_t, 1>> groupsByLastUse;
  size_t number = 0;
  for (const ProducerLoad& load : loads) {
    if (!groups.empty() && canRideWith(groups[number], load)) {
      LoadGroup& group = groups[number];
      llvm::erase(groupsByLastUse[group.lastUse], number);
      group.loads.push_back(load);
      if (group.lastUse->isBeforeInBlock(load.lastUse)) group.lastUse = load.lastUse;
      continue;
    }
    SmallVector<size_t, 1>& peers = groupsByLastUse[load.lastUse];
    const auto* peer = llvm::find_if(peers, [&](size_t other) {
      return llvm::all_of(groups[other].loads,
                          [&](const ProducerLoad& earlier) { return canStartWith(earlier, load.op, order); });
    });
    number = peer != peers.end() ? *peer : peers.emplace_back(groups.size());
    if (number == groups.size()) groups.push_back({.slots = slots.at(load.op), .lastUse = load.lastUse});
    groups[number].loads.push_back(load);
    groups[number].receivedAt = load.op;
  }
  return groups;
}

SmallVector<Queue, 0> assignQueues(Rewriter& rewriter, MutableArrayRef<LoadGroup> groups) {
  SmallVector<Queue, 0> queues;
  for (LoadGroup& group : groups) {
    const auto* found = llvm::find_if(queues, [&](const Queue& queue) {
      return llvm::all_of(queue.groups, [&](const LoadGroup* other) { return canShareQueue(*other, group); });
    });
    group.queue = found - queues.begin();
    if (found == queues.end()) queues.emplace_back();
    queues[group.queue].groups.push_back(&group);
  }
  allocate(rewriter, queues);
  // A multicast also overwrites the peer's stages of any rival.
  for (Queue& queue : queues)
    queue.spansCluster =
        multicasts(queue) || llvm::any_of(queue.rivals, [&](size_t rival) { return multicasts(queues[rival]); });
  return queues;
}

}  // namespace tw::compiler
