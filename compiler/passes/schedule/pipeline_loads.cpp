// With S stages, step i of a loop waits for its own copies, computes, and starts the copies of step i + S - 1 into the
// slot that step i - 1 has finished with. The copies of the first S - 1 steps start before the loop.
//
// A `wgmma` may still run during the next step, so with one the copies go a step less far ahead if they can afford to.
//
// What the loop carries toward an address, it carries a second time for the step being fetched. A load under a branch
// is masked by the condition of that step.

#include "compiler/analysis/memory_order.h"
#include "compiler/diagnostics.h"
#include "compiler/options.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"
#include "compiler/passes/schedule/hoist_prologue.h"
#include "compiler/passes/schedule/staged_gathers.h"
#include "dialects/layout/families.h"

using namespace mlir;

namespace tw::compiler {
namespace {

using Predicate = arith::CmpIPredicate;

/// The ops of one kind that a loop runs itself, in its body or in branches.
template <class Op>
SmallVector<Op> ownOps(Operation* loop) {
  SmallVector<Op> found;
  loop->walk<WalkOrder::PreOrder>([&](Operation* op) {
    if (auto wanted = dyn_cast<Op>(op)) found.push_back(wanted);
    return op == loop || isa<scf::IfOp>(op) ? WalkResult::advance() : WalkResult::skip();
  });
  return found;
}

/// The loads of a loop that its products are computed from.
llvm::SetVector<Operation*> loadsOfProducts(Operation* loop) {
  llvm::SetVector<Operation*> reached, loads;
  const auto reach = [&](Value value) {
    if (Operation* op = value.getDefiningOp(); op && loopAround(op) == loop) reached.insert(op);
  };
  for (tgpu::MmaOp mma : ownOps<tgpu::MmaOp>(loop)) reach(mma.getLhs()), reach(mma.getRhs());
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation* op = reached[next];
    if (isa<tile::LoadOp>(op)) {
      loads.insert(op);
    } else if (isa<tgpu::AllocOp>(op)) {
      for (Operation* user : op->getUsers())
        if (auto write = dyn_cast<tgpu::WriteOp>(user)) reach(write.getValue());
    } else if (!isa<tgpu::MmaOp>(op)) {
      llvm::for_each(op->getOperands(), reach);
    }
  }
  return loads;
}

/// count-iterations has left only those whose end cannot be foreseen, and a load past it might fault.
void remarkOnWhileLoops(func::FuncOp kernel) {
  for (const scf::WhileOp loop : collect<scf::WhileOp>(kernel))
    for (Operation* load : loadsOfProducts(loop))
      if (isTile(load->getResult(0)))
        remark(load, Missed::pipelining, "this load is not pipelined",
               "its loop may end the program, or ends on a tile, an atomic or memory that it writes; test only "
               "arguments, loop counters and loads of other memory");
}

class Pipeliner {
 public:
  /// Decides which loads become copies. The kernel is not changed.
  Pipeliner(scf::ForOp loop, const AxisAnalysis& axisInfo)
      : loop(loop), stages(stagesOf(loop)), mayOverflow(axisInfo.mayOverflow(loop, stages)) {
    if (stages < 2) return;
    surveyBody(axisInfo);
    const llvm::SetVector<Operation*> wanted = loadsOfProducts(loop);
    for (tile::LoadOp load : ownOps<tile::LoadOp>(loop)) {
      const bool isAskedFor = loop->hasAttr(tile::kStages) && load->getParentOp() == loop;
      if (!isTile(load) || !(wanted.contains(load) || isAskedFor)) continue;
      if (const StringRef reason = obstacle(load); !reason.empty()) {
        remark(load, Missed::pipelining, "this load is not pipelined", reason);
        continue;
      }
      copies.push_back({load});
      gatherAddressing(load);
    }
    // An index that is loaded ahead for another load's sake stays a plain load.
    llvm::erase_if(copies, [&](const Copy& copy) { return addressing.contains(copy.load); });
  }

  bool hasCopies() const { return !copies.empty(); }

  void rewrite() {
    loop.walk([&](Operation* op) {
      if (addressing.contains(op)) orderedAddressing.push_back(op);
    });
    Rewriter rewriter(loop);
    for (Copy& copy : copies) allocateRing(rewriter, copy);
    const auto isWgmma = [](tgpu::MmaOp mma) { return mma.getUnit() == tgpu::Unit::Wgmma && !isTile(mma.getLhs()); };
    const auto products = loop.getOps<tgpu::MmaOp>();
    const bool sparesSlot = stages > 3 && !products.empty() && llvm::all_of(products, isWgmma) &&
                            llvm::all_of(copies, [](const Copy& copy) { return copy.write != nullptr; });
    const int64_t ahead = stages - (sparesSlot ? 2 : 1);
    if (sparesSlot) loop->setAttr(tgpu::kSpareSlot, rewriter.getUnitAttr());
    const auto slotNumber = [&](int64_t slot) { return rewriter.integer(rewriter.getI32Type(), slot); };
    const auto rings = llvm::map_to_vector(copies, [](const Copy& copy) { return copy.ring; });
    auto state =
        llvm::map_to_vector(carriedAhead, [&](unsigned number) -> Value { return loop.getInitArgs()[number]; });
    for (const int64_t step : llvm::seq(ahead))
      state = startCopies(rewriter, loop.getLowerBound(), step, slotNumber(step), state);
    if (ownOps<tgpu::MmaOp>(loop).empty()) hoistPrologue(rings.front().getDefiningOp(), loop);

    // The slot to read, and the slot to fill.
    state.append({slotNumber(0), slotNumber(ahead)});
    const auto added = addCarriedValues(loop, state), slots = added.take_back(2), fetched = added.drop_back(2);
    rewriter.setInsertionPoint(loop.getBody()->getTerminator());
    for (const BlockArgument slot : slots) {
      const Value next = arith::AddIOp::create(rewriter, slot, slotNumber(1));
      const Value wraps = arith::CmpIOp::create(rewriter, Predicate::eq, next, slotNumber(stages));
      loop.getTiedLoopYieldedValue(slot)->set(arith::SelectOp::create(rewriter, wraps, slotNumber(0), next));
    }
    if (!sparesSlot) loop.getTiedLoopYieldedValue(slots[1])->set(slots[0]);

    rewriter.setInsertionPointToStart(loop.getBody());
    tgpu::WaitOp::create(rewriter, rings, ahead - 1);
    // One here serves every branch.
    if (llvm::any_of(copies, [&](const Copy& copy) { return copy.load->getParentOp() != loop; }))
      tgpu::BarrierOp::create(rewriter);
    // After the products, the copies' address arithmetic hides among their last instructions. With two stages the
    // next step would then wait for copies that had only just started.
    if (stages > 2 && !ownOps<tgpu::MmaOp>(loop).empty()) rewriter.setInsertionPoint(loop.getBody()->getTerminator());
    state = startCopies(rewriter, loop.getInductionVar(), ahead, slots[1], fetched);
    for (auto [argument, next] : llvm::zip(fetched, state)) loop.getTiedLoopYieldedValue(argument)->set(next);
    rewriter.setInsertionPointAfter(loop);
    tgpu::WaitOp::create(rewriter, rings, 0);
    for (Copy& copy : copies) consume(copy, slots[0]);
  }

 private:
  struct Copy {
    tile::LoadOp load;
    Value ring;
    /// The write that the copy replaces, if the load has no other use.
    tgpu::WriteOp write;
  };

  /// Finds the loads that give the same if they run early, and the ops that can run for a later step.
  void surveyBody(const AxisAnalysis& axisInfo) {
    mayExit = !collect<tile::ExitOp>(loop).empty();
    loop.walk([&](Operation* op) { waitsForOthers |= holdsBackLoads(op); });
    // Of independent steps, only what comes earlier in the same one can write what a load reads.
    const bool isIndependent = loop->hasAttr(tile::kIndependent);
    uint64_t unstable = isIndependent ? 0 : rootsThatChange(loop, axisInfo);
    for (Operation& op : *loop.getBody()) {
      if (isIndependent && op.getNumRegions() != 0) unstable |= rootsThatChange(&op, axisInfo);
      op.walk([&](tile::LoadOp load) {
        if (!synchronizes(load) && (axisInfo[load.getPointers()].aliasSet & unstable) == 0) stableLoads.insert(load);
      });
      if (isIndependent) unstable |= rootsThatChange(&op, axisInfo);
    }
    // Every carried value is taken to run ahead until what it comes from does not. Few lead far through others.
    constexpr int kMostRounds = 4;
    auto hoped = llvm::to_vector(loop.getRegionIterArgs());
    for (int round = 1;; ++round) {
      runsAhead = DenseSet<Value>(hoped.begin(), hoped.end());
      survey(*loop.getBody());
      const size_t count = hoped.size();
      llvm::erase_if(hoped,
                     [&](BlockArgument carried) { return !canRunAhead(loop.getTiedLoopYieldedValue(carried)->get()); });
      if (hoped.size() == count) return;
      if (round == kMostRounds) hoped.clear();
    }
  }

  void survey(Block& block) {
    for (Operation& op : block) {
      if (!llvm::all_of(op.getOperands(), [&](Value operand) { return canRunAhead(operand); })) continue;
      if (auto branch = dyn_cast<scf::IfOp>(op)) {
        for (Region& region : branch->getRegions())
          for (Block& side : region) survey(side);
        for (auto [number, result] : llvm::enumerate(branch.getResults()))
          if (canRunAhead(branch.thenYield().getOperand(number)) && canRunAhead(branch.elseYield().getOperand(number)))
            runsAhead.insert(result);
      } else if (isa<tile::LoadOp>(op) ? stableLoads.contains(&op)
                                       : op.getNumRegions() == 0 && isMemoryEffectFree(&op)) {
        runsAhead.insert_range(op.getResults());
      }
    }
  }

  bool canRunAhead(Value value) {
    return !value || value == loop.getInductionVar() || loop.isDefinedOutsideOfLoop(value) || runsAhead.contains(value);
  }

  StringRef obstacle(tile::LoadOp load) {
    if (mayExit) return "the loop may end the program; move the return or assert out of the loop";
    if (!stableLoads.contains(load))
      return waitsForOthers ? "the loop has a barrier, an acquiring atomic or a volatile load; move that out of the "
                              "loop, or make the atomic relaxed"
                            : "the loop may write what it reads; write to another buffer, or mark the loop independent";
    if (load->hasAttr(tgpu::kChecked) || tgpu::vectorsOf(load).length * tgpu::bytesOf(load.getType()) < kLeastCopyBytes)
      return "its elements are not known to form aligned, contiguous vectors of 4 bytes; give one axis a stride of 1 "
             "and the others multiples of 16 bytes, or say so with tw::assume_multiple_of";
    if (tgpu::vectorsOf(load).mask == tgpu::MaskKind::Any)
      return "its mask may have holes within a vector; mask with a bound, as in k < size";
    if (!canRunAhead(load.getPointers()) || !canRunAhead(load.getMask()))
      return "its addresses or mask depend on a dot, a reduction or an inner loop; compute them from the loop's "
             "counter, other loads and arithmetic";
    for (Operation* branch = load->getParentOp(); branch != loop; branch = branch->getParentOp())
      if (!canRunAhead(branch->getOperand(0)))
        return "whether it runs depends on a dot, a reduction or an inner loop; move it out of the branch";
    return {};
  }

  void gatherAddressing(tile::LoadOp load) {
    SmallVector<Value> open{load.getPointers(), load.getMask()};
    const auto addConditionsOf = [&](Operation* op) {
      while ((op = op->getParentOp()) != loop) open.push_back(op->getOperand(0));
    };
    for (addConditionsOf(load); !open.empty();) {
      const Value value = open.pop_back_val();
      if (!value || !runsAhead.contains(value)) continue;
      Operation* op = value.getDefiningOp();
      if (auto carried = dyn_cast<BlockArgument>(value)) {
        if (carriedAhead.insert(carried.getArgNumber() - 1))
          open.push_back(loop.getTiedLoopYieldedValue(carried)->get());
        continue;
      }
      if (isa<scf::IfOp>(op) && merged.insert(value).second)
        for (Region& side : op->getRegions())
          open.push_back(side.front().back().getOperand(cast<OpResult>(value).getResultNumber()));
      if (!addressing.insert(op).second) continue;
      llvm::append_range(open, op->getOperands());
      if (isa<tile::LoadOp>(op)) addConditionsOf(op);
    }
  }

  /// Its stage then has no swizzle, which each gathered index would have to go through.
  static bool isOnlyGathered(tile::LoadOp load) { return !load.getOther() && lastGatherFrom(load); }

  void allocateRing(Rewriter& rewriter, Copy& copy) {
    const auto type = cast<RankedTensorType>(copy.load.getType());
    const layout::Point order = layout::orderFrom(tgpu::vectorsOf(copy.load).dim, type.getRank());
    auto slot = tgpu::BufferType::get(loop.getContext(), 1, type.getShape(), type.getElementType(),
                                      layout::SharedLayout::standard(type.getShape(), order, tgpu::bytesOf(type)));
    if (isOnlyGathered(copy.load) && type.getDimSize(order[0]) * tgpu::bytesOf(type) % kVectorBytes == 0)
      slot = tgpu::BufferType::get(loop.getContext(), 1, type.getShape(), type.getElementType(),
                                   layout::SharedLayout{order, type.getDimSize(order[0])});
    auto write = copy.load->hasOneUse() ? dyn_cast<tgpu::WriteOp>(*copy.load->user_begin()) : nullptr;
    if (write && !write.getOrigin() && !copy.load.getOther() && loopAround(write.getBuffer().getDefiningOp()) == loop &&
        takesVectors(write.getBuffer().getType().getLayout(), tgpu::vectorsOf(copy.load))) {
      copy.write = write;
      slot = write.getBuffer().getType();
    }
    rewriter.setLoc(copy.load.getLoc());
    copy.ring = tgpu::AllocOp::create(rewriter, slot.withSlots(stages), IntegerAttr());
    if (!copy.write) return;
    // No copy dirties the padding, so once is enough.
    for (Operation* user : llvm::to_vector(write.getBuffer().getUsers()))
      if (isa<tgpu::ClearOp>(user)) user->erase(), tgpu::ClearOp::create(rewriter, copy.ring);
  }

  Value hasStepsLeft(Rewriter& rewriter, Value from, int64_t count) {
    const Value length = arith::SubIOp::create(rewriter, loop.getUpperBound(), from);
    const Value beyond = arith::SubIOp::create(rewriter, length, rewriter.index(1));
    const Value left = arith::DivUIOp::create(rewriter, beyond, loop.getStep());
    const Value hasAny = arith::CmpIOp::create(rewriter, Predicate::slt, from, loop.getUpperBound());
    return rewriter.both(hasAny, arith::CmpIOp::create(rewriter, Predicate::uge, left, rewriter.index(count)));
  }

  /// Starts the copies of the step that is `distance` after the one at `from`, if there is such a step. `state` is what
  /// the loop carries into that step, and the result what it carries out.
  SmallVector<Value> startCopies(Rewriter& rewriter, Value from, int64_t distance, Value slot, ValueRange state) {
    const Value advance = rewriter.createOrFold<arith::MulIOp>(loop.getStep(), rewriter.index(distance));
    const Value at = rewriter.createOrFold<arith::AddIOp>(from, advance);
    const Value exists = mayOverflow ? hasStepsLeft(rewriter, from, distance)
                                     : arith::CmpIOp::create(rewriter, Predicate::slt, at, loop.getUpperBound());
    IRMapping ahead;
    ahead.map(loop.getInductionVar(), at);
    for (auto [number, value] : llvm::zip(carriedAhead, state)) ahead.map(loop.getRegionIterArg(number), value);
    const auto guarded = [&](tile::LoadOp load) {
      return rewriter.both(load.getMask() ? ahead.lookupOrDefault(load.getMask()) : Value(),
                           rewriter.splat(rewriter.both(exists, isReached(rewriter, load, ahead)), load.getType()));
    };
    for (Operation* op : orderedAddressing) {
      if (auto branch = dyn_cast<scf::IfOp>(op)) {
        merge(rewriter, branch, ahead);
        continue;
      }
      auto load = dyn_cast<tile::LoadOp>(op);
      const Value mask = load ? guarded(load) : Value();
      Operation* copy = rewriter.clone(*op, ahead);
      if (load) maskOf(copy).assign(mask);
    }
    for (Copy& copy : copies) {
      rewriter.setLoc(copy.load.getLoc());
      auto op = tgpu::CopyAsyncOp::create(rewriter, ahead.lookupOrDefault(copy.load.getPointers()), guarded(copy.load),
                                          tgpu::SlotOp::create(rewriter, copy.ring, slot));
      tgpu::setVectors(op, tgpu::vectorsOf(copy.load));
    }
    tgpu::CommitOp::create(rewriter);
    return llvm::map_to_vector(carriedAhead,
                               [&](unsigned number) { return ahead.lookupOrDefault(loop.getYieldedValues()[number]); });
  }

  /// Whether the branches around `op` lead to it. Null if there are none.
  Value isReached(Rewriter& rewriter, Operation* op, const IRMapping& ahead) {
    Value reached;
    for (; op->getParentOp() != loop; op = op->getParentOp()) {
      auto branch = cast<scf::IfOp>(op->getParentOp());
      Value taken = ahead.lookupOrDefault(branch.getCondition());
      if (op->getBlock() != branch.thenBlock())
        taken = arith::XOrIOp::create(rewriter, taken, rewriter.integer(taken.getType(), 1));
      reached = rewriter.both(reached, taken);
    }
    return reached;
  }

  /// Both sides of a branch have been computed, with their loads masked.
  void merge(Rewriter& rewriter, scf::IfOp branch, IRMapping& ahead) {
    for (auto [number, result] : llvm::enumerate(branch.getResults()))
      if (merged.contains(result))
        ahead.map(result, arith::SelectOp::create(rewriter, ahead.lookupOrDefault(branch.getCondition()),
                                                  ahead.lookupOrDefault(branch.thenYield().getOperand(number)),
                                                  ahead.lookupOrDefault(branch.elseYield().getOperand(number)))
                              .getResult());
  }

  static void consume(Copy& copy, Value slotIndex) {
    Rewriter rewriter(copy.load);
    const Value slot = tgpu::SlotOp::create(rewriter, copy.ring, slotIndex);
    if (copy.write) {
      const Value buffer = copy.write.getBuffer();
      copy.write.erase();
      replaceOp(buffer.getDefiningOp(), slot);
      return copy.load.erase();
    }
    if (isOnlyGathered(copy.load)) {
      gatherInPlace(copy.load, slot);
      return copy.load.erase();
    }
    Value tile = rewriter.read(slot, copy.load.getType());
    if (copy.load.getOther() && copy.load.getMask())
      tile = arith::SelectOp::create(rewriter, copy.load.getMask(), tile, copy.load.getOther());
    replaceOp(copy.load, tile);
  }

  scf::ForOp loop;
  int64_t stages;
  bool mayOverflow, mayExit = false, waitsForOthers = false;
  SmallVector<Copy> copies;
  DenseSet<Operation*> stableLoads, addressing;
  /// The values that can be computed for a later step, and the results of branches that addresses need.
  DenseSet<Value> runsAhead, merged;
  /// The numbers of the carried values that addresses need.
  llvm::SetVector<unsigned> carriedAhead;
  SmallVector<Operation*> orderedAddressing;
};

}  // namespace

LogicalResult pipelineLoads(func::FuncOp kernel) {
  remarkOnWhileLoops(kernel);
  // Groups of copies are counted in one sequence, so an inner pipeline would drain an outer one.
  DenseSet<Operation*> aroundPipelines;
  const auto markAround = [&](Operation* op) {
    while (op && aroundPipelines.insert(op).second) op = op->getParentOp();
  };
  llvm::for_each(collect<tgpu::WaitOp>(kernel), markAround);
  // A table does not outlive a rewrite, since new values may take the addresses of erased ones. So all plans come
  // first.
  std::optional<AxisAnalysis> axisInfo;
  std::vector<Pipeliner> plans;
  for (scf::ForOp loop : collect<scf::ForOp>(kernel)) {
    const bool wantsPipeline = !ownOps<tgpu::MmaOp>(loop).empty() || loop->hasAttr(tile::kStages);
    if (!wantsPipeline || ownOps<tile::LoadOp>(loop).empty() || aroundPipelines.contains(loop)) continue;
    Pipeliner plan(loop, axisInfo ? *axisInfo : axisInfo.emplace(kernel));
    if (!plan.hasCopies()) continue;
    markAround(loop);
    plans.push_back(std::move(plan));
  }
  for (Pipeliner& plan : plans) plan.rewrite();
  eraseDeadOps(kernel);
  return success();
}

}  // namespace tw::compiler
