// Every `wgmma` becomes asynchronous, and is awaited as late as it can be: before the first op that needs it, or in the
// next iteration of its loop. The stages that it reads are released only then. No other op moves.

#include "compiler/analysis/accesses.h"
#include "compiler/analysis/axis_info.h"
#include "compiler/analysis/dots.h"
#include "compiler/diagnostics.h"
#include "compiler/options.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

using namespace mlir;

namespace tw::compiler {
namespace {

/// Every op is compared with all that are running, and a wait once in this many costs next to nothing.
constexpr size_t kMostRunning = 32;

/// Whether `op` makes what a loop's next iteration has as `carried`, and so would take its registers.
bool replaces(Operation* op, Value carried) {
  auto argument = dyn_cast<BlockArgument>(carried);
  auto loop = argument ? dyn_cast<scf::ForOp>(argument.getOwner()->getParentOp()) : nullptr;
  if (!loop) return false;
  Operation* maker = loop.getTiedLoopYieldedValue(argument)->get().getDefiningOp();
  while (isa_and_present<tgpu::MoveOp>(maker)) maker = maker->getOperand(0).getDefiningOp();
  return maker == op;
}

/// Whether the threads write `buffer` at `op`. Asynchronous copies only fill stages that no MMA is reading.
bool overwrites(Operation* op, Value buffer) {
  if (!isa<tgpu::StoreTensorOp>(op) && (isa<tile::AsyncOpInterface>(op) || op->hasTrait<tile::WaitsForAsync>()))
    return false;
  return llvm::any_of(accessesOf(op, tile::SharedMemory::get()), [&](const OperandEffect& access) {
    return access.writes && tgpu::allocationOf(access.operand->get()) == tgpu::allocationOf(buffer);
  });
}

struct Running {
  tgpu::MmaOp mma;
  SmallVector<tgpu::ReleaseOp, 1> releases;
  /// A later MMA has taken it as its accumulator.
  bool isContinued = false;

  SmallVector<Value, 2> buffers() const {
    return llvm::filter_to_vector<2>(mma->getOperands(), [](Value value) { return !isTile(value); });
  }
};

class WaitPlacer {
 public:
  WaitPlacer(Block& block, bool mayPeel) : block(block), mayPeel(mayPeel) {}

  void run() {
    for (Operation* op : llvm::to_vector(llvm::make_pointer_range(block.without_terminator()))) visit(op);
    if (running.empty()) return;
    if (auto loop = dyn_cast<scf::ForOp>(block.getParentOp()); loop && canCarry(loop) && startsSettled(loop))
      return carry(loop);
    Rewriter rewriter(running.back().mma);
    rewriter.setInsertionPoint(&block, block.without_terminator().end());
    await(rewriter, running.size());
  }

 private:
  void visit(Operation* op) {
    if (auto release = dyn_cast<tgpu::ReleaseOp>(op)) return postpone(release);
    auto mma = dyn_cast<tgpu::MmaOp>(op);
    const bool starts = mma && canRunAsynchronously(mma);
    if (starts && running.size() == kMostRunning) {
      Rewriter rewriter(op);
      await(rewriter, running.size());
    }
    size_t needed = 0;
    for (auto [position, earlier] : llvm::enumerate(running)) {
      if (starts && mma.getAcc() == earlier.mma && earlier.mma->hasOneUse())
        earlier.isContinued = true;
      else if (mustFollow(op, earlier))
        needed = position + 1;
    }
    Rewriter rewriter(op);
    await(rewriter, needed);
    if (!starts) return;
    mma.setAsync(true);
    running.push_back({mma});
    // Along a chain of MMAs, two left operands in registers are enough to make the next while one is read.
    if (const size_t count = running.size(); count > 1 && running[count - 2].mma == mma.getAcc().getDefiningOp() &&
                                             isTile(mma.getLhs()) && isTile(running[count - 2].mma.getLhs())) {
      rewriter.setInsertionPointAfter(op);
      await(rewriter, count - 1);
    }
  }

  static bool mustFollow(Operation* outer, const Running& earlier) {
    if (replaces(outer, earlier.mma->getOperand(0))) return true;
    const auto follows = [&](Operation* op) {
      if (llvm::is_contained(op->getOperands(), earlier.mma->getResult(0))) return true;
      // The next stage of a queue may be the very one that is still held.
      if (auto receive = dyn_cast<tgpu::ReceiveOp>(op))
        return op != outer || llvm::any_of(earlier.releases, [&](tgpu::ReleaseOp release) {
                 return release.getQueue() == receive.getQueue() && tgpu::slotsOfQueue(receive.getQueue()) == 1;
               });
      // The producer may need that stage before it can accept a message.
      if (isa<tgpu::SendOp>(op) && !earlier.releases.empty()) return true;
      if (llvm::any_of(earlier.buffers(), [&](Value buffer) { return overwrites(op, buffer); })) return true;
      // A new buffer may need the room of an operand that was staged just before.
      if (isa<tgpu::AllocOp>(op))
        return llvm::any_of(earlier.buffers(),
                            [&](Value buffer) { return tgpu::allocationOf(buffer)->getBlock() == outer->getBlock(); });
      auto mma = dyn_cast<tgpu::MmaOp>(op);
      return isa<tile::ExitOp>(op) || (mma && (op != outer || mma.needsPromotion()));
    };
    return hasOp(outer, follows);
  }

  void postpone(tgpu::ReleaseOp release) {
    for (Running& earlier : llvm::reverse(running))
      if (llvm::any_of(earlier.buffers(), [&](Value buffer) { return tgpu::slotIndexOf(buffer) == release.getSlot(); }))
        return earlier.releases.push_back(release);
  }

  /// Awaits the `count` oldest MMAs.
  void await(Rewriter& rewriter, size_t count) {
    if (count == 0) return;
    // A stage is released as soon as its own MMA has finished.
    const auto* holder = llvm::find_if(running, [](const Running& each) { return !each.releases.empty(); });
    if (const size_t first = holder - running.begin() + 1; first < count) {
      await(rewriter, first);
      return await(rewriter, count - first);
    }
    SmallVector<Value> products, factors;
    for (Running& done : MutableArrayRef(running).take_front(count)) {
      if (!done.isContinued) products.push_back(done.mma);
      factors.append({done.mma.getLhs(), done.mma.getRhs()});
    }
    auto op =
        tgpu::AwaitOp::create(rewriter, TypeRange(ValueRange(products)), products, factors, running.size() - count);
    for (auto [mma, result] : llvm::zip(products, op.getResults())) mma.replaceAllUsesExcept(result, op);
    for (const Running& done : ArrayRef(running).take_front(count))
      for (Operation* release : done.releases) release->moveAfter(op);
    running.erase(running.begin(), running.begin() + static_cast<ptrdiff_t>(count));
    hasAwaited = true;
  }

  /// Whether an iteration's MMAs can all still run when the next one starts its own.
  bool canCarry(scf::ForOp loop) {
    const auto isSteady = [&](Value operand) {
      if (isTile(operand)) return false;
      if (tgpu::AllocOp alloc = tgpu::allocationOf(operand);
          loop.isDefinedOutsideOfLoop(alloc) && !tgpu::slotIndexOf(operand))
        return llvm::none_of(alloc->getUsers(),
                             [&](Operation* user) { return loop->isAncestor(user) && overwrites(user, operand); });
      const Value index = tgpu::slotIndexOf(operand);
      auto receive = index ? index.getDefiningOp<tgpu::ReceiveOp>() : nullptr;
      if (!receive) return index && loop->hasAttr(tgpu::kSpareSlot);
      return loop.isDefinedOutsideOfLoop(receive) || tgpu::slotsOfQueue(receive.getQueue()) > 1;
    };
    const auto isOnlyAccumulated = [&](Value mma) {
      if (!mma.hasOneUse() || *mma.user_begin() != block.getTerminator()) return false;
      const Value carried = loop.getRegionIterArgs()[mma.use_begin()->getOperandNumber()];
      return carried.hasOneUse() && llvm::any_of(running, [&](Running& each) { return each.mma.getAcc() == carried; });
    };
    return !hasAwaited && collect<tile::ExitOp, tgpu::MmaOp>(loop).size() == running.size() &&
           llvm::all_of(running, [&](Running& each) {
             return isSteady(each.mma.getLhs()) && isSteady(each.mma.getRhs()) &&
                    (each.isContinued || isOnlyAccumulated(each.mma));
           });
  }

  /// ptxas runs every `wgmma` of a kernel alone if an accumulator that stays in flight starts from a choice between
  /// another `wgmma`'s result and a plain value.
  bool startsSettled(scf::ForOp loop) {
    for (Running& each : running) {
      auto carried = dyn_cast<BlockArgument>(each.mma.getAcc());
      Operation* source = carried ? loop.getTiedLoopInit(carried)->get().getDefiningOp() : nullptr;
      if (!source || source->getNumRegions() == 0 || collect<tgpu::MmaOp>(source).empty()) continue;
      remark(each.mma, Missed::overlap, "this dot does not overlap the next iteration",
             "its accumulator comes from a branch or from another kind of loop; start it from zero, and add the two");
      return false;
    }
    return true;
  }

  void carry(scf::ForOp loop) {
    SmallVector<tgpu::ReleaseOp> releases;
    for (const Running& each : running) releases.append(each.releases);
    Rewriter rewriter(loop);
    const SmallVector<Value> none(releases.size(), rewriter.integer(rewriter.getI32Type(), -1));
    const SmallVector<BlockArgument> held(addCarriedValues(loop, none));
    rewriter.setInsertionPointAfter(running.back().mma);
    Operation* inside = tgpu::AwaitOp::create(rewriter, TypeRange(), ValueRange(), ValueRange(), running.size());

    SmallVector<Value> sums, buffers;
    for (const Running& each : running) {
      if (!each.isContinued) sums.push_back(loop.getResult(each.mma->use_begin()->getOperandNumber()));
      for (const Value buffer : each.buffers()) buffers.push_back(tgpu::allocationOf(buffer));
    }
    rewriter.setInsertionPointAfter(loop);
    auto after = tgpu::AwaitOp::create(rewriter, TypeRange(ValueRange(sums)), sums, buffers, 0);
    for (auto [sum, result] : llvm::zip(sums, after.getResults())) sum.replaceAllUsesExcept(result, after);
    for (auto [release, previous] : llvm::zip(releases, held)) {
      loop.getTiedLoopYieldedValue(previous)->set(release.getSlot());
      release.getSlotMutable().set(previous);
      release->moveAfter(inside);
      tgpu::ReleaseOp::create(rewriter, release.getQueue(), loop.getTiedLoopResult(previous));
    }
    const auto startsAtConstant = [&](Value sum) {
      return matchPattern(loop.getTiedLoopInit(cast<OpResult>(sum))->get(), m_Constant());
    };
    // Peeling leaves zeros that no wait follows. If a later loop adds to those, ptxas runs every `wgmma` alone.
    const bool isContinued = llvm::any_of(after->getUsers(), llvm::IsaPred<scf::ForOp>);
    const bool isFromConstants = llvm::all_of(sums, startsAtConstant);
    if (isContinued || (isFromConstants && !mayPeel) ||
        llvm::range_size(loop->getUsers()) != sums.size() + releases.size())
      return;
    skipIfEmpty(loop, after, &*rewriter.getInsertionPoint());
    if (isFromConstants) peelFirstIteration(loop);
  }

  /// ptxas may run every `wgmma` alone if a loaded accumulator can reach the wait with no MMA before it. The ops up to
  /// `end` only finish the loop's MMAs, and `sums` gives all that later ones use.
  static void skipIfEmpty(scf::ForOp loop, tgpu::AwaitOp sums, Operation* end) {
    Rewriter rewriter(loop);
    const auto initOf = [&](Value sum) { return loop.getTiedLoopInit(cast<OpResult>(sum))->get(); };
    auto branch = rewriter.ifHasSteps(loop, llvm::map_to_vector(sums.getProducts(), initOf));
    sums.replaceAllUsesWith(branch);
    Block& taken = *branch.thenBlock();
    taken.getOperations().splice(taken.end(), end->getBlock()->getOperations(), loop->getIterator(),
                                 end->getIterator());
    rewriter.setInsertionPointToEnd(&taken);
    scf::YieldOp::create(rewriter, sums.getResults());
  }

  /// An MMA that starts from zero needs no registers cleared while the tensor cores wait.
  static void peelFirstIteration(scf::ForOp loop) {
    Rewriter rewriter(loop);
    IRMapping first;
    first.map(loop.getInductionVar(), loop.getLowerBound());
    first.map(loop.getRegionIterArgs(), loop.getInitArgs());
    for (Operation& op : loop.getBody()->without_terminator())
      if (!isa<tgpu::AwaitOp>(op)) rewriter.clone(op, first);
    for (auto [init, next] : llvm::zip(loop.getInitArgsMutable(), loop.getYieldedValues()))
      init.set(first.lookupOrDefault(next));
    loop.setLowerBound(arith::AddIOp::create(rewriter, loop.getLowerBound(), loop.getStep()));
  }

  Block& block;
  /// Whether the block is the body of an inner loop, whose second counter cannot overflow.
  bool mayPeel;
  SmallVector<Running> running;
  bool hasAwaited = false;
};

}  // namespace

LogicalResult placeWaits(func::FuncOp kernel) {
  // A schedule that is written by hand stays as it is.
  if (!collect<tgpu::AwaitOp>(kernel).empty()) return success();
  // A block is found by one of its ops, since carrying replaces a loop.
  llvm::SetVector<Block*> seen;
  SmallVector<std::pair<Operation*, bool>> members;
  std::optional<AxisAnalysis> axisInfo;
  for (Operation* mma : collect<tgpu::MmaOp>(kernel)) {
    if (!seen.insert(mma->getBlock())) continue;
    auto loop = dyn_cast<scf::ForOp>(mma->getParentOp());
    const bool isInner = loop && isa<scf::ForOp>(loop->getParentOp());
    if (isInner && !axisInfo) axisInfo.emplace(kernel);
    members.emplace_back(mma, isInner && !axisInfo->mayOverflow(loop, 1));
  }
  for (auto [member, mayPeel] : members) WaitPlacer(*member->getBlock(), mayPeel).run();
  return success();
}

}  // namespace tw::compiler
