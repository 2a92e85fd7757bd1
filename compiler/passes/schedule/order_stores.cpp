// A TMA store goes by another path than the threads' own accesses, and lands late. So it is `ordered` if an earlier
// access conflicts with it, and a `tgpu.flush` goes before the first op that must see it, or that publishes it.
// One that conflicts only with itself, in earlier iterations, mostly moves on through its array, and checks that it
// does.

#include "compiler/analysis/memory_order.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

using namespace mlir;

namespace tw::compiler {
namespace {

/// What may have happened by some point of the kernel.
struct History {
  void add(const GlobalEffects& effects) {
    earlier |= effects;
    stored |= effects.stored;
    added |= effects.added;
    isInFlight |= (effects.stored | effects.added) != 0;
    if (effects.hasBarrier && (earlier.accessed | earlier.written) != 0) earlier.accessed = kAllMemory;
  }

  void join(const History& other) {
    earlier |= other.earlier;
    stored |= other.stored;
    added |= other.added;
    isInFlight |= other.isInFlight;
  }

  void flush() { *this = {earlier}; }

  bool needsFlushBefore(const GlobalEffects& next) const {
    return (stored & (next.accessed | next.summed)) != 0 || (added & next.accessed) != 0 ||
           (isInFlight && next.publishes);
  }

  /// `own` is the memory that no other TMA store writes.
  bool needsOrderBefore(const GlobalEffects& store, uint64_t own) const {
    const uint64_t touched = earlier.acquires ? kAllMemory : earlier.accessed | (earlier.stored & ~own);
    return (store.added & touched) != 0 || (store.stored & (touched | earlier.summed | earlier.added)) != 0;
  }

  GlobalEffects earlier;
  /// The TMA stores that may not have landed. Those of independent iterations are in flight, but meet no access.
  uint64_t stored = 0, added = 0;
  bool isInFlight = false;
};

void visit(Block& block, const MemoryOrder& order, uint64_t own, History& history) {
  for (Operation& op : block) {
    const GlobalEffects effects = order.effectsOf(&op);
    if (isa<tgpu::FlushOp>(op)) history.flush();
    if (!isa<scf::IfOp>(op) && history.needsFlushBefore(effects)) {
      Rewriter rewriter(&op);
      tgpu::FlushOp::create(rewriter);
      if (!op.hasTrait<tile::IsBarrier>()) tgpu::BarrierOp::create(rewriter);
      history.flush();
    }
    if (auto store = dyn_cast<tgpu::StoreTensorOp>(op)) {
      store.setOrdered(history.needsOrderBefore(effects, own));
      store.setFollowsItself(!store.getOrdered() && history.needsOrderBefore(effects, 0));
    }
    if (!isa<scf::IfOp, scf::ForOp, scf::WhileOp>(op)) {
      history.add(effects);
      continue;
    }
    History entry = history;
    if (!isa<scf::IfOp>(op)) {
      const GlobalEffects carried = order.carriedBy(&op);
      entry.add(carried);
      entry.isInFlight |= carried.publishes && (effects.stored | effects.added) != 0;
    }
    for (Region& region : op.getRegions())
      for (Block& inner : region) {
        History inside = entry;
        visit(inner, order, own, inside);
        history.join(inside);
      }
  }
}

}  // namespace

LogicalResult orderStores(func::FuncOp kernel) {
  const auto stores = collect<tgpu::StoreTensorOp>(kernel);
  if (stores.empty()) return success();
  const AxisAnalysis axisInfo(kernel);
  const MemoryOrder order(kernel, axisInfo);
  uint64_t once = 0, again = 0;
  for (Operation* store : stores) {
    again |= once & order.aliasesOf(store);
    once |= order.aliasesOf(store);
  }
  auto roles = kernel.getOps<tgpu::SpecializeOp>();
  History history;
  visit(roles.empty() ? kernel.front() : (*roles.begin()).getConsumers().front(), order, ~again, history);
  return success();
}

}  // namespace tw::compiler
