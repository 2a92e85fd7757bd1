// Walks the kernel with the accesses made since the last barrier, and puts a new one before any that conflicts.
// What is left at the end of a loop's body is then checked against the start of the next iteration.
// A write to an operand of `wgmma` also gets a fence. Queues and tensor stores order their own accesses.

#include <deque>

#include "compiler/analysis/memory_order.h"
#include "compiler/analysis/spans.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

using namespace mlir;

namespace tw::compiler {
namespace {

/// Each access is compared with all that are pending, so more than this are merged. That may cost one barrier.
constexpr size_t kMostPending = 256;

struct Access {
  /// Null for several that have been merged.
  Operation* op;
  bool writes;
  /// Shared memory is a range of bytes, and global memory a set of parameters.
  int64_t begin = 0, end = 0;
  /// The index of the stage, in a multi-buffer.
  Value slot;
  uint64_t aliasSet = 0;
  std::optional<Span> span;
};

using Accesses = SmallVector<Access, 0>;

/// The accesses since the last barrier, by their numbers in program order.
using Pending = SmallVector<size_t, 0>;

Access sharedAccess(Operation* op, Value buffer, bool writes) {
  tgpu::AllocOp alloc = tgpu::allocationOf(buffer);
  const auto begin = static_cast<int64_t>(alloc.getOffset().value_or(0));
  return {op, writes, begin, begin + alloc.getType().getBytes(), tgpu::slotIndexOf(buffer)};
}

auto sharedAccessesOf(Operation* op) { return accessesOf(op, tile::SharedMemory::get()); }

bool isAsynchronous(Operation* op) {
  auto async = dyn_cast<tile::AsyncOpInterface>(op);
  return async && async.isAsynchronous();
}

/// Whether `op` starts to fill a buffer from global memory.
bool startsCopy(Operation* op) { return op && isAsynchronous(op) && pointersOf(op) && !writesGlobal(op); }

/// Whether two accesses to the same parameter are made by one thread, or to different addresses. With `loop`, the
/// earlier one was made in an earlier iteration of that.
bool needNoBarrier(const Access& earlier, const Access& later, Operation* loop) {
  if (!earlier.span || !later.span) return false;
  Value pointers = pointersOf(later.op);
  if (pointersOf(earlier.op) == pointers && isTile(pointers) && !tgpu::layoutOf(pointers).isReplicated() &&
      earlier.span->high == later.span->high && !(loop && loop->isAncestor(pointers.getParentBlock()->getParentOp())))
    return true;
  if (!loop) return earlier.span->isApartFrom(*later.span);
  return isa<scf::ForOp>(loop) && earlier.span->isApartAcrossSteps(*later.span, cast<scf::ForOp>(loop));
}

/// A copy never fills a stage that its own iteration uses under another index.
bool fillsAnotherSlot(const Access& earlier, const Access& later) {
  return startsCopy(later.op) && earlier.slot && later.slot && earlier.slot != later.slot &&
         isa<scf::ForOp>(later.op->getParentOp()) && loopAround(earlier.op) == later.op->getParentOp();
}

bool conflict(const Access& earlier, const Access& later, Operation* loop) {
  if (!earlier.writes && !later.writes) return false;
  if (earlier.begin < later.end && later.begin < earlier.end) return loop || !fillsAnotherSlot(earlier, later);
  if (earlier.op && onlyAccumulates(earlier.op) && onlyAccumulates(later.op) && dataOf(earlier.op) &&
      dataOf(later.op) && getElementTypeOrSelf(dataOf(earlier.op)) == getElementTypeOrSelf(dataOf(later.op)))
    return false;
  return (earlier.aliasSet & later.aliasSet) != 0 && !needNoBarrier(earlier, later, loop);
}

Pending unionOf(const Pending& a, const Pending& b) {
  Pending both;
  std::ranges::set_union(a, b, std::back_inserter(both));
  return both;
}

bool isBarrier(Operation* op) { return op->hasTrait<tile::IsBarrier>(); }

bool endsWithBarrier(Operation* op) {
  auto scan = dyn_cast<tgpu::ScanOp>(op);
  return isBarrier(op) || (scan && !scan.getScratch().empty());
}

bool ordersItself(Operation* op) { return op->hasTrait<tile::OrdersItself>(); }

/// `wgmma` reads by another path than threads write by.
void fenceWritesToOperands(func::FuncOp kernel) {
  const auto allocationOf = [](const OperandEffect& access) -> Operation* {
    return tgpu::allocationOf(access.operand->get());
  };
  DenseSet<Operation*> operands;
  for (tgpu::MmaOp mma : collect<tgpu::MmaOp>(kernel))
    if (mma.getUnit() == tgpu::Unit::Wgmma) operands.insert_range(llvm::map_range(sharedAccessesOf(mma), allocationOf));
  const auto writesOperand = [&](const OperandEffect& access) {
    return access.writes && operands.contains(allocationOf(access));
  };
  // An asynchronous write lands at its wait, which declares it again.
  kernel.walk([&](Operation* op) {
    if (isAsynchronous(op) || ordersItself(op) || llvm::none_of(sharedAccessesOf(op), writesOperand)) return;
    Rewriter rewriter = Rewriter::after(op);
    tgpu::ProxyFenceOp::create(rewriter);
  });
}

/// A fence that is there for a release is needless if another comes before any release.
void dropCoveredFences(ArrayRef<tgpu::ProxyFenceOp> ofReleases) {
  for (Operation* fence : ofReleases) {
    Operation* next = fence->getNextNode();
    while (next && !isa<tgpu::ProxyFenceOp>(next) && !hasOp(next, llvm::IsaPred<tgpu::ReleaseOp>))
      next = next->getNextNode();
    if (isa_and_present<tgpu::ProxyFenceOp>(next)) fence->erase();
  }
}

class Hazards {
 public:
  explicit Hazards(func::FuncOp kernel) : axisInfo(kernel) {
    kernel.walk([&](Operation* op) {
      if (startsCopy(op) && !ordersItself(op)) copiedAliases |= axisInfo[pointersOf(op)].aliasSet;
    });
  }

  void visit(Block& block, Pending& pending) {
    for (Operation& op : block) {
      if (isa<scf::IfOp>(op))
        visitBranches(&op, pending);
      else if (isa<scf::ForOp, scf::WhileOp>(op))
        visitLoop(&op, pending);
      else if (isa<tile::ExitOp>(op))
        pending.clear();
      else if (auto roles = dyn_cast<tgpu::SpecializeOp>(op))
        visit(roles.getConsumers().front(), pending);
      else if (auto store = dyn_cast<tgpu::StoreTensorOp>(op); store && store.getScratch())
        visitScratch(store, pending);
      else if (!ordersItself(&op) && !op.hasAttr(tgpu::kReadOnly))
        visitAccess(&op, pending);
      if (pending.size() > kMostPending) merge(pending);
    }
  }

 private:
  /// The scratch may take the bytes of an earlier buffer.
  void visitScratch(tgpu::StoreTensorOp store, Pending& pending) {
    guarded[store] = {sharedAccess(store, store.getScratch(), /*writes=*/true)};
    if (orderAfter(store, pending, /*loop=*/nullptr)) pending.clear();
  }

  void visitBranches(Operation* op, Pending& pending) {
    Pending otherwise = pending;
    visit(op->getRegion(0).front(), pending);
    for (Block& block : op->getRegion(1)) visit(block, otherwise);
    pending = unionOf(pending, otherwise);
  }

  void visitLoop(Operation* loop, Pending& pending) {
    const size_t firstInside = made.size();
    const bool isWhile = isa<scf::WhileOp>(loop);
    const Pending skipping = isWhile ? Pending() : pending;
    openLoops.emplace_back(loop, firstInside);
    // Both kinds of loop are left from the end of their first region.
    visit(loop->getRegion(0).front(), pending);
    Pending leaving = unionOf(skipping, pending);
    if (isWhile) visit(loop->getRegion(1).front(), pending);
    openLoops.pop_back();

    const bool isIndependent = loop->hasAttr(tile::kIndependent);
    llvm::erase_if(pending, [&](size_t number) {
      const Access& access = made[number];
      return number < firstInside || (isIndependent && access.op && access.aliasSet != 0 && !synchronizes(access.op));
    });
    if (!pending.empty() && carryThrough(loop->getRegion(0), pending, loop) && isWhile) {
      leaving = unionOf(leaving, pending);
      carryThrough(loop->getRegion(1), pending, loop);
    }
    pending = std::move(leaving);
  }

  /// Orders `region` after the accesses of an earlier iteration of `loop`, and says whether they may still be pending
  /// at its end. They are the same in every iteration of an inner loop, so one walk will do.
  bool carryThrough(Region& region, const Pending& earlier, Operation* loop) {
    for (Operation& op : region.getOps()) {
      if (isa<scf::IfOp, scf::ForOp>(op)) {
        bool survives = isa<scf::ForOp>(op);
        for (Region& inner : op.getRegions()) survives |= carryThrough(inner, earlier, loop);
        if (!survives) return false;
      } else if (auto inner = dyn_cast<scf::WhileOp>(op)) {
        if (!carryThrough(inner.getBefore(), earlier, loop)) return false;
        carryThrough(inner.getAfter(), earlier, loop);
      } else if (orderAfter(&op, earlier, loop) || endsWithBarrier(&op)) {
        return false;
      }
    }
    return true;
  }

  /// Puts a barrier before `op` if it conflicts with any of `earlier`, and says whether it did.
  bool orderAfter(Operation* op, const Pending& earlier, Operation* loop) {
    const auto found = guarded.find(op);
    const auto conflicts = [&](const Access& later) {
      return llvm::any_of(earlier, [&](size_t number) { return conflict(made[number], later, loop); });
    };
    if (found == guarded.end() || llvm::none_of(found->second, conflicts)) return false;
    Rewriter rewriter(op);
    tgpu::BarrierOp::create(rewriter);
    return true;
  }

  /// Leaves one read and one write, each of all that any of them touched.
  void merge(Pending& pending) {
    std::array<Access, 2> hulls{{{nullptr, /*writes=*/false, INT64_MAX}, {nullptr, /*writes=*/true, INT64_MAX}}};
    for (const size_t number : pending) {
      const Access& access = made[number];
      Access& hull = hulls[access.writes ? 1 : 0];
      hull.aliasSet |= access.aliasSet;
      if (access.begin >= access.end) continue;
      hull.begin = std::min(hull.begin, access.begin);
      hull.end = std::max(hull.end, access.end);
    }
    pending.clear();
    add(hulls, pending);
  }

  void add(ArrayRef<Access> accesses, Pending& pending) {
    for (const Access& access : accesses) {
      pending.push_back(made.size());
      made.push_back(access);
    }
  }

  /// What `op` must not overtake (`before`), and what later ops must not overtake (`after`).
  void describe(Operation* op, Accesses& before, Accesses& after) const {
    const bool isWait = op->hasTrait<tile::WaitsForAsync>();
    bool endsCopies = false;
    for (const auto [buffer, writes] : sharedAccessesOf(op)) {
      // An asynchronous copy may land as soon as it starts, and has landed only at its wait.
      if (!isWait) before.push_back(sharedAccess(op, buffer->get(), writes));
      if (!writes || !isAsynchronous(op))
        after.push_back(sharedAccess(op, buffer->get(), writes && !endsWithBarrier(op)));
      endsCopies |= isWait && writes;
    }
    if (endsCopies && copiedAliases != 0) after.push_back({.op = op, .writes = false, .aliasSet = copiedAliases});
    const Value pointers = pointersOf(op);
    if (!pointers) return;
    Access global{.op = op, .writes = writesGlobal(op), .aliasSet = axisInfo[pointers].aliasSet};
    if (dataOf(op) && !op->hasAttr(tgpu::kReadOnly))
      global.span = Span::of(pointers, tgpu::bytesOf(dataOf(op).getType()));
    const Access everything{.op = op, .writes = true, .aliasSet = kAllMemory};
    auto ordering = dyn_cast<tile::SynchronizingOpInterface>(op);
    before.push_back(ordering && ordering.releases() ? everything : global);
    after.push_back(ordering && ordering.acquires() ? everything : global);
  }

  /// If `accesses` conflict only with ones from before a loop around them, one barrier before that loop will do. In
  /// shared memory that pays only for an MMA's operand: most other loops have a barrier there anyway.
  void orderBeforeLoop(const Accesses& accesses, Pending& pending) {
    const auto latest = llvm::find_if(llvm::reverse(pending), [&](size_t number) {
      return llvm::any_of(accesses, [&](const Access& later) { return conflict(made[number], later, nullptr); });
    });
    if (latest == pending.rend() || (made[*latest].aliasSet == 0 && !isa<tgpu::MmaOp>(accesses.front().op))) return;
    const auto* open = llvm::find_if(openLoops, [&](const auto& each) { return each.second > *latest; });
    if (open == openLoops.end()) return;
    if (Operation* previous = open->first->getPrevNode(); !previous || !isBarrier(previous)) {
      Rewriter rewriter(open->first);
      tgpu::BarrierOp::create(rewriter);
    }
    llvm::erase_if(pending, [&](size_t number) { return number < open->second; });
  }

  void visitAccess(Operation* op, Pending& pending) {
    Accesses before, after;
    describe(op, before, after);
    orderBeforeLoop(before, pending);
    if (!before.empty()) guarded[op] = std::move(before);
    if (orderAfter(op, pending, /*loop=*/nullptr) || endsWithBarrier(op)) pending.clear();
    add(after, pending);
  }

  AxisAnalysis axisInfo;
  std::deque<Access> made;
  /// For each op, the accesses that must not overtake others.
  DenseMap<Operation*, Accesses> guarded;
  /// The loops around the op being visited, outermost first, each with the number of its first access.
  SmallVector<std::pair<Operation*, size_t>> openLoops;
  uint64_t copiedAliases = 0;
};

}  // namespace

LogicalResult insertBarriers(func::FuncOp kernel) {
  const auto ofReleases = collect<tgpu::ProxyFenceOp>(kernel);
  fenceWritesToOperands(kernel);
  dropCoveredFences(ofReleases);
  Pending pending;
  Hazards(kernel).visit(kernel.front(), pending);
  return success();
}

}  // namespace tw::compiler
