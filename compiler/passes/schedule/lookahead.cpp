#include "compiler/passes/schedule/lookahead.h"

#include "compiler/analysis/accesses.h"

using namespace mlir;

namespace tw::compiler {

using Predicate = arith::CmpIPredicate;

Lookahead::Lookahead(scf::ForOp loop, const AxisAnalysis& axisInfo, int64_t farthest, Sources sources)
    : loop(loop),
      sources(sources),
      mayOverflow(axisInfo.mayOverflow(loop, farthest)),
      mayExit(!collect<tile::ExitOp>(loop).empty()) {
  findStableLoads(axisInfo);
  // Every carried value is taken to run ahead until what it comes from does not. Few lead far through others.
  constexpr int kMostRounds = 4;
  auto hoped = llvm::to_vector(loop.getRegionIterArgs());
  for (int round = 1;; ++round) {
    runsAhead = DenseSet<Value>(hoped.begin(), hoped.end());
    survey(*loop.getBody());
    const size_t count = hoped.size();
    llvm::erase_if(hoped, [&](BlockArgument each) { return !canRunAhead(loop.getTiedLoopYieldedValue(each)->get()); });
    if (hoped.size() == count) return;
    if (round == kMostRounds) hoped.clear();
  }
}

void Lookahead::findStableLoads(const AxisAnalysis& axisInfo) {
  loop.walk([&](Operation* op) { waitsForOthers |= holdsBackLoads(op); });
  // Of independent iterations, only what comes earlier in the same one can write what a load reads.
  const bool isIndependent = loop->hasAttr(tile::kIndependent);
  uint64_t unstable = isIndependent ? 0 : rootsThatChange(loop, axisInfo);
  for (Operation& op : *loop.getBody()) {
    if (isIndependent && op.getNumRegions() != 0) unstable |= rootsThatChange(&op, axisInfo);
    op.walk([&](tile::LoadOp load) {
      if (!synchronizes(load) && (axisInfo[load.getPointers()].aliasSet & unstable) == 0) stableLoads.insert(load);
    });
    if (isIndependent) unstable |= rootsThatChange(&op, axisInfo);
  }
}

void Lookahead::survey(Block& block) {
  for (Operation& op : block) {
    if (!llvm::all_of(op.getOperands(), [&](Value operand) { return canRunAhead(operand); })) continue;
    if (auto branch = dyn_cast<scf::IfOp>(op)) {
      for (Region& region : branch->getRegions())
        for (Block& side : region) survey(side);
      for (auto [number, result] : llvm::enumerate(branch.getResults()))
        if (canRunAhead(branch.thenYield().getOperand(number)) && canRunAhead(branch.elseYield().getOperand(number)))
          runsAhead.insert(result);
    } else if (isa<tile::LoadOp>(op) ? sources == Sources::ArithmeticAndLoads && stableLoads.contains(&op)
                                     : op.getNumRegions() == 0 && isMemoryEffectFree(&op)) {
      runsAhead.insert_range(op.getResults());
    }
  }
}

bool Lookahead::canRunAhead(Value value) const {
  scf::ForOp around = loop;
  return !value || value == around.getInductionVar() || around.isDefinedOutsideOfLoop(value) ||
         runsAhead.contains(value);
}

StringRef Lookahead::orderObstacle(tile::LoadOp load) const {
  if (mayExit) return "the loop may end the program; move the return or assert out of the loop";
  if (stableLoads.contains(load)) return {};
  return waitsForOthers ? "the loop has a barrier, an acquiring atomic or a volatile load; move that out of the loop, "
                          "or make the atomic relaxed"
                        : "the loop may write what it reads; write to another buffer, or mark the loop independent";
}

StringRef Lookahead::operandObstacle(tile::LoadOp load) const {
  if (!canRunAhead(load.getPointers()) || !canRunAhead(load.getMask()))
    return "its addresses or mask depend on a dot, a reduction or an inner loop; compute them from the loop's "
           "counter, other loads and arithmetic";
  for (Operation* branch = load->getParentOp(); branch != loop; branch = branch->getParentOp())
    if (!canRunAhead(branch->getOperand(0)))
      return "whether it runs depends on a dot, a reduction or an inner loop; move it out of the branch";
  return {};
}

void Lookahead::add(tile::LoadOp load, Value more) {
  SmallVector<Value> open{load.getPointers(), load.getMask(), more};
  const auto addConditionsOf = [&](Operation* op) {
    while ((op = op->getParentOp()) != loop) open.push_back(op->getOperand(0));
  };
  for (addConditionsOf(load); !open.empty();) {
    const Value value = open.pop_back_val();
    if (!value || !runsAhead.contains(value)) continue;
    Operation* op = value.getDefiningOp();
    if (auto argument = dyn_cast<BlockArgument>(value)) {
      if (carried.insert(argument.getArgNumber() - 1)) open.push_back(loop.getTiedLoopYieldedValue(argument)->get());
      continue;
    }
    if (isa<scf::IfOp>(op) && merged.insert(value).second)
      for (Region& side : op->getRegions())
        open.push_back(side.front().back().getOperand(cast<OpResult>(value).getResultNumber()));
    if (!needed.insert(op).second) continue;
    llvm::append_range(open, op->getOperands());
    if (isa<tile::LoadOp>(op)) addConditionsOf(op);
  }
}

SmallVector<Value> Lookahead::firstState() {
  return llvm::map_to_vector(carried, [&](unsigned number) -> Value { return loop.getInitArgs()[number]; });
}

Value Lookahead::hasStepsLeft(Rewriter& rewriter, Value from, int64_t count) {
  const Value length = arith::SubIOp::create(rewriter, loop.getUpperBound(), from);
  const Value beyond = arith::SubIOp::create(rewriter, length, rewriter.index(1));
  const Value left = arith::DivUIOp::create(rewriter, beyond, loop.getStep());
  const Value hasAny = arith::CmpIOp::create(rewriter, Predicate::slt, from, loop.getUpperBound());
  return rewriter.both(hasAny, arith::CmpIOp::create(rewriter, Predicate::uge, left, rewriter.index(count)));
}

Lookahead::Iteration Lookahead::compute(Rewriter& rewriter, Value from, int64_t distance, ValueRange state) {
  SmallVector<Operation*> ordered;
  loop.walk([&](Operation* op) {
    if (needed.contains(op)) ordered.push_back(op);
  });
  const Value advance = rewriter.createOrFold<arith::MulIOp>(loop.getStep(), rewriter.index(distance));
  const Value at = rewriter.createOrFold<arith::AddIOp>(from, advance);
  Iteration iteration;
  iteration.exists = mayOverflow ? hasStepsLeft(rewriter, from, distance)
                                 : arith::CmpIOp::create(rewriter, Predicate::slt, at, loop.getUpperBound());
  iteration.values.map(loop.getInductionVar(), at);
  for (auto [number, value] : llvm::zip(carried, state)) iteration.values.map(loop.getRegionIterArg(number), value);
  for (Operation* op : ordered) {
    if (auto branch = dyn_cast<scf::IfOp>(op))
      merge(rewriter, branch, iteration.values);
    else if (auto load = dyn_cast<tile::LoadOp>(op))
      loadIn(rewriter, iteration, load);
    else
      rewriter.clone(*op, iteration.values);
  }
  for (const unsigned number : carried)
    iteration.state.push_back(iteration.values.lookupOrDefault(loop.getYieldedValues()[number]));
  return iteration;
}

Value Lookahead::maskIn(Rewriter& rewriter, const Iteration& iteration, tile::LoadOp load) const {
  Value isReached;
  for (Operation* op = load; op->getParentOp() != loop; op = op->getParentOp()) {
    auto branch = cast<scf::IfOp>(op->getParentOp());
    Value taken = iteration.values.lookupOrDefault(branch.getCondition());
    if (op->getBlock() != branch.thenBlock())
      taken = arith::XOrIOp::create(rewriter, taken, rewriter.integer(taken.getType(), 1));
    isReached = rewriter.both(isReached, taken);
  }
  return rewriter.both(load.getMask() ? iteration.values.lookupOrDefault(load.getMask()) : Value(),
                       rewriter.splat(rewriter.both(iteration.exists, isReached), load.getType()));
}

Value Lookahead::loadIn(Rewriter& rewriter, Iteration& iteration, tile::LoadOp load) const {
  const Value mask = maskIn(rewriter, iteration, load);
  Operation* copy = rewriter.clone(*load, iteration.values);
  maskOf(copy).assign(mask);
  return copy->getResult(0);
}

/// Both sides of a branch have been computed, with their loads masked.
void Lookahead::merge(Rewriter& rewriter, scf::IfOp branch, IRMapping& values) const {
  for (auto [number, result] : llvm::enumerate(branch.getResults()))
    if (merged.contains(result))
      values.map(result, arith::SelectOp::create(rewriter, values.lookupOrDefault(branch.getCondition()),
                                                 values.lookupOrDefault(branch.thenYield().getOperand(number)),
                                                 values.lookupOrDefault(branch.elseYield().getOperand(number)))
                             .getResult());
}

}  // namespace tw::compiler
