// A loop of dots often loads a few values beside its operands: scales, a page number, or the indices of a gather. Each
// such load runs one iteration early, into registers that the loop carries, so that no iteration waits for memory.
// So do the loads of a recurrence, which ptxas would leave to wait for one after another.

#include "compiler/analysis/budget.h"
#include "compiler/options.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/schedule/lookahead.h"

using namespace mlir;

namespace tw::compiler {
namespace {

/// What the prefetched values of one loop may take together.
constexpr int64_t kRegistersBesideDots = 8, kRegistersOfRecurrence = 32;

/// A recurrence updates a state that is larger than what each step loads.
int64_t registersToSpare(scf::ForOp loop) {
  if (!ownOps<tgpu::MmaOp>(loop).empty()) return stagesOf(loop) > 1 ? kRegistersBesideDots : 0;
  // A loop with `stages` of its own is pipelined through shared memory, and is slower with both.
  if (loop->hasAttr(tile::kStages)) return 0;
  const auto elementsOf = [](Value value) { return ShapedType::getNumElements(tile::shapeOf(value.getType())); };
  int64_t loaded = 0, largestState = 0, carried = 0;
  for (tile::LoadOp load : loop.getOps<tile::LoadOp>()) loaded += elementsOf(load);
  for (const Value state : loop.getRegionIterArgs()) {
    if (!isTile(state) || !isa<FloatType>(getElementTypeOrSelf(state))) continue;
    largestState = std::max(largestState, elementsOf(state));
    carried += registersOf(state);
  }
  // The state needs as many registers again while it is updated.
  return largestState > loaded ? std::min(kRegistersOfRecurrence, registersFor(Counted::Loop, loop) - 2 * carried) : 0;
}

class Prefetcher {
 public:
  /// Picks the loads that fit in the registers that are `left`. The kernel is not changed.
  Prefetcher(scf::ForOp loop, const AxisAnalysis& axisInfo, int64_t left)
      : ahead(loop, axisInfo, 1, Lookahead::Sources::Arithmetic) {
    for (tile::LoadOp load : loop.getOps<tile::LoadOp>()) {
      const int64_t registers = isTile(load) ? registersOf(load) : 1;
      if (registers > left || load->hasAttr(tgpu::kChecked) || !ahead.orderObstacle(load).empty() ||
          !ahead.operandObstacle(load).empty() || !ahead.canRunAhead(load.getOther()))
        continue;
      left -= registers;
      loads.push_back(load);
      ahead.add(load, load.getOther());
    }
  }

  void rewrite() {
    if (loads.empty()) return;
    scf::ForOp& loop = ahead.loop;
    Rewriter rewriter(loop);
    const auto added = addCarriedValues(loop, fetch(rewriter, loop.getLowerBound(), 0, ahead.firstState()));
    rewriter.setInsertionPoint(loads.back());
    const SmallVector<Value> next = fetch(rewriter, loop.getInductionVar(), 1, added.drop_back(loads.size()));
    for (auto [argument, value] : llvm::zip(added, next)) loop.getTiedLoopYieldedValue(argument)->set(value);
    for (auto [load, argument] : llvm::zip(loads, added.take_back(loads.size()))) replaceOp(load, argument);
  }

 private:
  /// Gives the state after that iteration, and then its loaded values.
  SmallVector<Value> fetch(Rewriter& rewriter, Value from, int64_t distance, ValueRange state) {
    Lookahead::Iteration iteration = ahead.compute(rewriter, from, distance, state);
    SmallVector<Value> values = iteration.state;
    for (const tile::LoadOp load : loads) values.push_back(ahead.loadIn(rewriter, iteration, load));
    return values;
  }

  Lookahead ahead;
  SmallVector<tile::LoadOp> loads;
};

}  // namespace

LogicalResult prefetchLoads(func::FuncOp kernel) {
  // A table does not outlive a rewrite, so all plans come first.
  std::optional<AxisAnalysis> axisInfo;
  std::vector<Prefetcher> plans;
  for (scf::ForOp loop : collect<scf::ForOp>(kernel)) {
    const bool isInnermost = collect<scf::ForOp, scf::WhileOp>(loop).size() == 1;
    if (!isInnermost || loop.getOps<tile::LoadOp>().empty()) continue;
    if (const int64_t spare = registersToSpare(loop); spare > 0)
      plans.emplace_back(loop, axisInfo ? *axisInfo : axisInfo.emplace(kernel), spare);
  }
  for (Prefetcher& plan : plans) plan.rewrite();
  if (!plans.empty()) eraseDeadOps(kernel);
  return success();
}

}  // namespace tw::compiler
