// Each load of the producer becomes a copy into a ring, in the producer, and a slot of that ring, in the consumers. The
// producer is a copy of the kernel with only the loops, branches and addresses that lead to those loads. A scalar that
// it cannot compute, and the word that it may go on, come from the consumers through a mailbox.
//
// Both sides meet their queues and the mailbox in the kernel's own order, and each waits only for what the other does
// earlier in that order. So they cannot deadlock.

#include "compiler/analysis/shared_accesses.h"
#include "compiler/analysis/tensor_copies.h"
#include "compiler/diagnostics.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/schedule/specialize_warps/gates.h"
#include "compiler/passes/schedule/specialize_warps/queues.h"
#include "compiler/passes/schedule/staged_gathers.h"
#include "compiler/passes/slice_cloner.h"

using namespace mlir;

namespace tw::compiler {
namespace {

/// Adds the addresses of the copies that threads make to the kernel, whose consumers will not use them.
SmallVector<ProducerLoad> planLoads(func::FuncOp kernel) {
  SmallVector<ProducerLoad> loads;
  kernel.walk([&](Operation* op) {
    if (isProducerLoad(op)) loads.push_back(ProducerLoad::of(op));
  });
  Readdresser readdress;
  for (ProducerLoad& load : loads)
    if (!load.isTma()) load.addresses = readdress(cast<tile::LoadOp>(load.op), load.slot.getShape());
  return loads;
}

class Specializer {
 public:
  Specializer(func::FuncOp kernel, SmallVector<ProducerLoad> loads)
      : kernel(kernel),
        loads(std::move(loads)),
        rewriter(&kernel.front().front()),
        axisInfo(kernel),
        order(kernel, axisInfo),
        slice(order.producerSlice()) {}

  void run() {
    for (const ProducerLoad& load : loads) {
      if (load.isTma()) continue;
      slice.addControlOf(load.op);
      slice.addValue(load.addresses.pointers);
      slice.addValue(load.addresses.mask);
    }
    remarkOnWaits();
    send();
    groups = groupLoads(kernel, loads, order);
    queues = assignQueues(rewriter, groups);
    rewriter.setLoc(kernel.getLoc());
    auto roles = tgpu::SpecializeOp::create(
        rewriter, llvm::map_to_vector(queues, std::mem_fn(&Queue::barriers)),
        llvm::map_to_vector(queues, [](const Queue& queue) { return queue.spansCluster; }), mailboxes);
    Block& consumers = roles.getConsumers().emplaceBlock();
    consumers.getOperations().splice(consumers.end(), kernel.front().getOperations(), std::next(roles->getIterator()),
                                     kernel.front().getTerminator()->getIterator());
    rewriter.setInsertionPointToStart(&roles.getProducer().emplaceBlock());
    produce(consumers);
    // The table is read before the first load is erased.
    const auto isOrdered =
        llvm::map_to_vector(groups, [&](const LoadGroup& group) { return isOverwrittenInLoop(group); });
    for (auto [group, ordered] : llvm::zip(groups, isOrdered)) receive(group).setOrdered(ordered);
    eraseDeadOps(kernel);
  }

 private:
  void remarkOnWaits() {
    DenseSet<Operation*> waiting;
    for (const Value message : slice.messages())
      for (Operation* loop = loopAround(message.getDefiningOp()); loop; loop = loopAround(loop)) waiting.insert(loop);
    for (const ProducerLoad& load : loads)
      if (waiting.contains(order.innerLoopAround(load.op)))
        remark(load.op, Missed::pipelining, "this load is not pipelined",
               "its position, or whether its loop goes on, depends on a tile, an atomic or memory that the kernel "
               "writes; compute both from arguments, loop counters and loads of other memory");
  }

  void send() {
    llvm::SetVector<Operation*> reads;
    for (const ProducerLoad& load : loads) reads.insert(load.op);
    reads.insert_range(llvm::make_filter_range(slice.ops(), llvm::IsaPred<tile::LoadOp>));
    const SmallVector<Operation*> gates = placeGates(kernel, order, reads.getArrayRef());
    if (gates.empty() && slice.messages().empty()) return;
    const layout::Point shape{1, 3};
    mailboxes.push_back(rewriter.allocate(shape, rewriter.getI64Type(), rowMajor(shape)));
    for (Operation* gate : gates) {
      Rewriter before(gate);
      tgpu::FlushOp::create(before);
      tgpu::BarrierOp::create(before);
      tgpu::SendOp::create(before, mailboxes.front(), Value());
    }
    for (const Value message : slice.messages()) {
      Rewriter after = Rewriter::after(message.getDefiningOp());
      tgpu::SendOp::create(after, mailboxes.front(), message);
    }
  }

  void produce(Block& consumers) {
    DenseMap<Operation*, const LoadGroup*> endingAt;
    DenseMap<Operation*, llvm::SetVector<size_t>> reclaimedBefore;
    for (const LoadGroup& group : groups) {
      endingAt[group.loads.back().op] = &group;
      reclaimedBefore[loopAround(group.loads.back().op)].insert_range(queues[group.queue].rivals);
    }
    const auto intercept = [&](Operation* op) {
      if (const auto found = reclaimedBefore.find(op); found != reclaimedBefore.end())
        for (const size_t rival : found->second) tgpu::ReclaimOp::create(rewriter, queues[rival].barriers);
      if (const LoadGroup* group = endingAt.lookup(op)) copy(*group);
      if (auto message = dyn_cast<tgpu::SendOp>(op)) accept(message);
      if (isa<tile::ExitOp>(op) && slice.ops().contains(op)) awaitOwnCopies();
      return isProducerLoad(op);
    };
    SliceCloner{slice, rewriter, twins, intercept}.clone(consumers);
    awaitOwnCopies();
  }

  void accept(tgpu::SendOp message) {
    const Value value = message.getValue();
    auto op = tgpu::AcceptOp::create(rewriter, value ? value.getType() : Type(), message.getMailbox());
    if (value) twins.map(value, op.getValue());
  }

  /// A thread outlives its `cp.async`, and the arrivals that follow them.
  void awaitOwnCopies() {
    SmallVector<Value> rings;
    for (const Queue& queue : queues)
      for (auto [each, ring] : llvm::zip(queue.groups.front()->loads, queue.rings))
        if (!each.isTma()) rings.push_back(ring);
    if (rings.empty()) return;
    tgpu::CommitOp::create(rewriter);
    tgpu::WaitOp::create(rewriter, rings, 0);
  }

  /// A group's copies start together, at its last load, where all their addresses are known. TMA's go first.
  void copy(const LoadGroup& group) {
    const Queue& queue = queues[group.queue];
    int64_t bytes = 0;
    for (const ProducerLoad& each : group.loads)
      if (each.isTma()) bytes += ShapedType::getNumElements(each.slot.getShape()) * each.slot.getElementBytes();
    const Value slot = tgpu::ReserveOp::create(rewriter, queue.barriers, bytes);
    const auto twinsOf = [&](ValueRange values) {
      return llvm::map_to_vector(values, [&](Value value) { return twins.lookupOrDefault(value); });
    };
    for (auto [each, ring] : llvm::zip(group.loads, queue.rings)) {
      auto op = dyn_cast<tgpu::LoadTensorOp>(each.op);
      if (!op) continue;
      rewriter.setLoc(op.getLoc());
      tgpu::CopyTensorOp::create(rewriter, twins.lookupOrDefault(op.getBase()), twinsOf(op.getSizes()),
                                 twinsOf(op.getStrides()), twinsOf(op.getCoordinates()), op.getInner(),
                                 twins.lookupOrDefault(op.getCommon()), tgpu::SlotOp::create(rewriter, ring, slot),
                                 queue.barriers, slot);
    }
    for (auto [each, ring] : llvm::zip(group.loads, queue.rings)) {
      if (each.isTma()) continue;
      rewriter.setLoc(each.op->getLoc());
      auto op = tgpu::CopyAsyncOp::create(rewriter, twins.lookupOrDefault(each.addresses.pointers),
                                          twins.lookupOrDefault(each.addresses.mask),
                                          tgpu::SlotOp::create(rewriter, ring, slot));
      tgpu::setVectors(op, tgpu::vectorsOf(each.op));
    }
    if (!llvm::all_of(group.loads, std::mem_fn(&ProducerLoad::isTma)))
      tgpu::ArriveOp::create(rewriter, queue.barriers, slot);
  }

  bool isOverwrittenInLoop(const LoadGroup& group) const {
    Operation* loop = loopAround(group.loads.front().op);
    return loop &&
           llvm::any_of(group.loads, [&](const ProducerLoad& load) { return order.mayOverwrite(loop, load.op); });
  }

  tgpu::ReceiveOp receive(LoadGroup& group) {
    const Queue& queue = queues[group.queue];
    Rewriter here(group.receivedAt);
    auto index = tgpu::ReceiveOp::create(here, queue.barriers);
    index.setFenced(
        llvm::any_of(group.loads, [](const ProducerLoad& load) { return !load.isTma() && !load.writes.empty(); }));
    Rewriter after = Rewriter::after(group.lastUse);
    // A thread's own reads may still be under way when it releases, and TMA does not queue behind them.
    const auto needsFence = [&](const ProducerLoad& load) {
      return load.isReadByThreads && (load.isTma() || !queue.rivals.empty());
    };
    if (llvm::any_of(group.loads, needsFence)) tgpu::ProxyFenceOp::create(after);
    tgpu::ReleaseOp::create(after, queue.barriers, index);
    for (auto [load, ring] : llvm::zip(group.loads, queue.rings)) {
      here.setInsertionPointAfter(index);
      const Value slot = tgpu::SlotOp::create(here, ring, index);
      if (load.writes.empty() && load.lastUse != load.op)
        gatherInPlace(load.op->getResult(0), slot);
      else if (load.writes.empty())
        read(load.op, slot);
      for (tgpu::WriteOp write : load.writes) {
        const Value buffer = write.getBuffer();
        write.erase();
        // The copy brings the padding too.
        for (Operation* user : llvm::to_vector(buffer.getUsers()))
          if (isa<tgpu::ClearOp>(user)) user->erase();
        replaceOp(buffer.getDefiningOp(), slot);
      }
      load.op->erase();
    }
    return index;
  }

  static void read(Operation* op, Value slot) {
    Rewriter before(op);
    Value tile = before.read(slot, op->getResult(0).getType());
    if (auto load = dyn_cast<tile::LoadOp>(op); load && load.getOther() && load.getMask())
      tile = arith::SelectOp::create(before, load.getMask(), tile, load.getOther());
    op->getResult(0).replaceAllUsesWith(tile);
  }

  func::FuncOp kernel;
  SmallVector<ProducerLoad> loads;
  Rewriter rewriter;
  AxisAnalysis axisInfo;
  MemoryOrder order;
  ScalarSlice slice;
  SmallVector<LoadGroup, 0> groups;
  SmallVector<Queue, 0> queues;
  /// One, if there is anything to send.
  SmallVector<Value, 1> mailboxes;
  IRMapping twins;
};

}  // namespace

LogicalResult specializeWarps(func::FuncOp kernel) {
  if (SmallVector<ProducerLoad> loads = planLoads(kernel); !loads.empty()) Specializer(kernel, std::move(loads)).run();
  return success();
}

}  // namespace tw::compiler
