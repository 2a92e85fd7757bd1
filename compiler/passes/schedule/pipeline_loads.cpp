// With S stages, step i of a loop waits for its own copies, computes, and starts the copies of step i + S - 1 into the
// slot that step i - 1 has finished with. The copies of the first S - 1 steps start before the loop.
//
// A `wgmma` may still run during the next step, so with one the copies go a step less far ahead if they can afford to.

#include "compiler/analysis/memory_order.h"
#include "compiler/diagnostics.h"
#include "compiler/options.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/schedule/hoist_prologue.h"
#include "compiler/passes/schedule/lookahead.h"
#include "compiler/passes/schedule/staged_gathers.h"
#include "dialects/layout/families.h"

using namespace mlir;

namespace tw::compiler {
namespace {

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
      : stages(stagesOf(loop)), lookahead(loop, axisInfo, stages, Lookahead::Sources::ArithmeticAndLoads) {
    const llvm::SetVector<Operation*> wanted = loadsOfProducts(loop);
    for (tile::LoadOp load : ownOps<tile::LoadOp>(loop)) {
      const bool isAskedFor = loop->hasAttr(tile::kStages) && load->getParentOp() == loop;
      if (!isTile(load) || !(wanted.contains(load) || isAskedFor)) continue;
      if (const StringRef reason = obstacle(load); !reason.empty()) {
        remark(load, Missed::pipelining, "this load is not pipelined", reason);
        continue;
      }
      copies.push_back({load});
      lookahead.add(load);
    }
    // An index that is loaded ahead for another load's sake stays a plain load.
    llvm::erase_if(copies, [&](const Copy& copy) { return lookahead.isNeeded(copy.load); });
  }

  bool hasCopies() const { return !copies.empty(); }

  void rewrite() {
    scf::ForOp& loop = lookahead.loop;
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
    SmallVector<Value> state = lookahead.firstState();
    for (const int64_t step : llvm::seq(ahead))
      state = startCopies(rewriter, loop.getLowerBound(), step, slotNumber(step), state);
    if (ownOps<tgpu::MmaOp>(loop).empty()) hoistPrologue(rings.front().getDefiningOp(), loop);

    // The slot to read, and the slot to fill.
    state.append({slotNumber(0), slotNumber(ahead)});
    const auto added = addCarriedValues(loop, state), slots = added.take_back(2), fetched = added.drop_back(2);
    rewriter.setInsertionPoint(loop.getBody()->getTerminator());
    for (const BlockArgument slot : slots) {
      const Value next = arith::AddIOp::create(rewriter, slot, slotNumber(1));
      const Value wraps = arith::CmpIOp::create(rewriter, arith::CmpIPredicate::eq, next, slotNumber(stages));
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

  StringRef obstacle(tile::LoadOp load) {
    if (const StringRef reason = lookahead.orderObstacle(load); !reason.empty()) return reason;
    if (load->hasAttr(tgpu::kChecked) || tgpu::vectorsOf(load).length * tgpu::bytesOf(load.getType()) < kLeastCopyBytes)
      return "its elements are not known to form aligned, contiguous vectors of 4 bytes; give one axis a stride of 1 "
             "and the others multiples of 16 bytes, or say so with tw::assume_multiple_of";
    if (tgpu::vectorsOf(load).mask == tgpu::MaskKind::Any)
      return "its mask may have holes within a vector; mask with a bound, as in k < size";
    return lookahead.operandObstacle(load);
  }

  /// Its stage then has no swizzle, which each gathered index would have to go through.
  static bool isOnlyGathered(tile::LoadOp load) { return !load.getOther() && lastGatherFrom(load); }

  void allocateRing(Rewriter& rewriter, Copy& copy) {
    const auto type = cast<RankedTensorType>(copy.load.getType());
    const layout::Point order = layout::orderFrom(tgpu::vectorsOf(copy.load).dim, type.getRank());
    auto slot = tgpu::BufferType::get(type.getContext(), 1, type.getShape(), type.getElementType(),
                                      layout::SharedLayout::standard(type.getShape(), order, tgpu::bytesOf(type)));
    if (isOnlyGathered(copy.load) && type.getDimSize(order[0]) * tgpu::bytesOf(type) % kVectorBytes == 0)
      slot = tgpu::BufferType::get(type.getContext(), 1, type.getShape(), type.getElementType(),
                                   layout::SharedLayout{order, type.getDimSize(order[0])});
    auto write = copy.load->hasOneUse() ? dyn_cast<tgpu::WriteOp>(*copy.load->user_begin()) : nullptr;
    if (write && !write.getOrigin() && !copy.load.getOther() &&
        loopAround(write.getBuffer().getDefiningOp()) == lookahead.loop &&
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

  /// Starts the copies of the step that is `distance` after the one at `from`, if there is such a step. `state` is what
  /// the loop carries into that step, and the result what it carries out.
  SmallVector<Value> startCopies(Rewriter& rewriter, Value from, int64_t distance, Value slot, ValueRange state) {
    const Lookahead::Iteration iteration = lookahead.compute(rewriter, from, distance, state);
    for (Copy& copy : copies) {
      rewriter.setLoc(copy.load.getLoc());
      const Value mask = lookahead.maskIn(rewriter, iteration, copy.load);
      auto op = tgpu::CopyAsyncOp::create(rewriter, iteration.values.lookupOrDefault(copy.load.getPointers()), mask,
                                          tgpu::SlotOp::create(rewriter, copy.ring, slot));
      tgpu::setVectors(op, tgpu::vectorsOf(copy.load));
    }
    tgpu::CommitOp::create(rewriter);
    return iteration.state;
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

  int64_t stages;
  Lookahead lookahead;
  SmallVector<Copy> copies;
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
    if (!wantsPipeline || stagesOf(loop) < 2 || ownOps<tile::LoadOp>(loop).empty() || aroundPipelines.contains(loop))
      continue;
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
