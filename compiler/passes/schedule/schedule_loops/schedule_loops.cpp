// Schedules each loop that has dots: finds its tasks, searches for their order and stages, verifies the result and
// expands it. The dots still run one at a time, until place-waits.

#include "compiler/analysis/axis_info.h"
#include "compiler/analysis/dots.h"
#include "compiler/diagnostics.h"
#include "compiler/options.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"
#include "compiler/passes/schedule/schedule_loops/expand.h"
#include "compiler/passes/schedule/schedule_loops/timeline.h"
#include "compiler/passes/schedule/schedule_loops/verify.h"

using namespace mlir;

namespace tw::compiler {
namespace {

/// What a shortage must cost, by the model, to deserve a remark.
constexpr double kNotableLoss = 1.25;

constexpr const char* kUncounted =
    "its iterations cannot be counted before it starts; let only scalars decide when it ends";

/// Whether the dots of `block` are asynchronous, and one needs another's result, so that their order matters.
bool hasDotsToOverlap(Block& block) {
  const auto dots = llvm::filter_to_vector(block.getOps<tgpu::MmaOp>(), canRunAsynchronously);
  const auto isOnlyAccumulated = [](tgpu::MmaOp dot) {
    return llvm::all_of(dot->getUsers(), llvm::IsaPred<tgpu::MmaOp, scf::YieldOp>);
  };
  return dots.size() > 1 && !llvm::all_of(dots, isOnlyAccumulated);
}

/// Whether what LLVM would hoist out of `loop` needs more than the `spare` registers: swizzled addresses, the terms of
/// a mask, and each copy's two addresses. Those of a load into registers take more to compute again than to keep.
bool fillsRegisters(scf::ForOp loop, int64_t spare) {
  constexpr int64_t kForAnyLoop = 32, kForEachCopy = 4;
  for (tgpu::CopyAsyncOp copy : loop.getOps<tgpu::CopyAsyncOp>())
    spare -= kForEachCopy * tgpu::layoutOf(copy.getPointers()).registerCount() / tgpu::vectorsOf(copy).length;
  return spare < kForAnyLoop && loop.getOps<tile::LoadOp>().empty();
}

void remarkOnOrder(Operation* loop, const Twine& reason) {
  remark(loop, Missed::overlap, "this loop's dots do not overlap its other work", reason);
}

void remarkOnPin(Operation* loop, const Twine& reason) {
  remark(loop, Missed::overlap, "this loop's pinned schedule is not used", reason);
}

class LoopScheduler {
 public:
  LoopScheduler(scf::ForOp loop, const LoopBudget& budget) : loop(loop), budget(budget) {
    if (auto text = loop->getAttrOfType<StringAttr>(tile::kPinnedSchedule))
      pin = llvm::expectedToOptional(Pin::parse(text));
  }

  /// `mayOverflow` is as for expandSchedule.
  LogicalResult run(bool mayOverflow, SmallVectorImpl<Attribute>* timelines) {
    if (const StringRef reason = reasonToKeepOrder(loop); !reason.empty()) return keepOrder(reason);
    if (llvm::hasNItemsOrMore(loop.getOps<tgpu::MmaOp>(), kMostDots + 1))
      return keepOrder("it has more than " + Twine(kMostDots) +
                       " dots; unroll it less, or divide it into several loops");
    const Dependences dependences(loop, !budget.hasSpareShared);
    const TaskGraph graph(loop, dependences);
    if (graph.tasks.size() > kMostTasks)
      return keepOrder("its dots divide it into more than " + Twine(kMostTasks) +
                       " tasks; divide it into several loops");

    const SearchResult found = searchSchedules(graph, budget, reasonForOneStage().empty(), nullptr);
    const auto rank = static_cast<size_t>(integerOption(kernelOf(loop), tile::kSchedule, 0));
    const std::optional<Candidate> pinned = followPin(graph, found.ranked.front());
    const Candidate& chosen = pinned ? *pinned : found.ranked[std::min(rank, found.ranked.size() - 1)];
    if (budget.maySpill(chosen.estimate.registers) && llvm::any_of(loop.getOps<tgpu::MmaOp>(), canRunAsynchronously))
      remark(loop, Missed::overlap, "this loop may spill registers, and its dots may run one at a time",
             "its tiles take " + Twine(chosen.estimate.registers) + " registers, and " + Twine(budget.registers) +
                 " are free; use more warps or smaller tiles, or raise max_registers");
    else if (!pinned && found.unconstrained)
      remarkOnShortage(found.ranked.front(), *found.unconstrained);
    if (timelines)
      timelines->push_back(
          StringAttr::get(loop.getContext(), describeTimeline(loop, graph, dependences, chosen, found.ranked, budget)));

    const Schedule& schedule = chosen.schedule;
    if (!schedule.isAsWritten) {
      const SmallVector<Step, 0> steps = stepsOf(schedule, graph, dependences);
      if (failed(verifySchedule(loop, steps))) return failure();
      // A buffer that keeps its own bytes can be filled while a dot reads another, and can pass between stages.
      if (budget.hasSpareShared)
        for (Operation* alloc : llvm::to_vector(loop.getOps<tgpu::AllocOp>())) alloc->moveBefore(loop);
      loop = expandSchedule(loop, steps, mayOverflow);
      loop->setAttr(tgpu::kSchedule, StringAttr::get(loop.getContext(), schedule.text(graph)));
    }
    if (fillsRegisters(loop, budget.registers - chosen.estimate.registers))
      loop->setAttr(kFillsRegisters, UnitAttr::get(loop.getContext()));
    if (schedule.isPingPong) loop->setAttr(tgpu::kPingPong, UnitAttr::get(loop.getContext()));
    return success();
  }

 private:
  LogicalResult keepOrder(const Twine& reason) {
    if (pin && (!pin->isAsWritten || pin->isPingPong))
      remarkOnPin(loop, reason);
    else if (!pin && hasDotsToOverlap(*loop.getBody()))
      remarkOnOrder(loop, reason);
    return success();
  }

  StringRef reasonForOneStage() {
    if (!budget.hasSpareShared && !collect<tgpu::AllocOp>(loop).empty())
      return "shared memory is too short for its buffers to outlast an iteration; use fewer stages or smaller tiles";
    return {};
  }

  /// A pin is a hint, since the tasks depend on the target and on what is known of the arguments.
  std::optional<Candidate> followPin(const TaskGraph& graph, const Candidate& best) {
    if (!pin) return std::nullopt;
    const Schedule listed{.order = best.schedule.order, .lateTasks = best.schedule.lateTasks};
    const std::string cure = "; start from \"" + listed.text(graph) + "\", which tw explain draws";
    for (const auto& [name, stage] : pin->tasks) {
      const Task* task = llvm::find_if(graph.tasks, [&](const Task& each) { return each.name == name; });
      if (task == graph.tasks.end()) {
        remarkOnPin(loop, "the loop has no task " + name + cure);
        return std::nullopt;
      }
      if (stage == 1 && task->mustBeEarly) {
        remarkOnPin(loop, name + " uses what its own warps copy with cp.async, and must stay in its iteration" + cure);
        return std::nullopt;
      }
      if (stage == 1 && !reasonForOneStage().empty()) {
        remarkOnPin(loop, reasonForOneStage());
        return std::nullopt;
      }
    }
    SearchResult found = searchSchedules(graph, budget, reasonForOneStage().empty(), &*pin);
    if (!found.ranked.empty()) return std::move(found.ranked.front());
    remarkOnPin(loop,
                "it would run a task before one that it depends on, or hold a stage that the producer needs" + cure);
    return std::nullopt;
  }

  void remarkOnShortage(const Candidate& best, const Candidate& unconstrained) {
    if (!hasDotsToOverlap(*loop.getBody()) ||
        best.estimate.unconstrained < kNotableLoss * unconstrained.estimate.unconstrained)
      return;
    if (unconstrained.schedule.lateTasks != 0 && !reasonForOneStage().empty())
      remarkOnOrder(loop, reasonForOneStage());
    else if (unconstrained.estimate.registers > budget.registers)
      remarkOnOrder(loop, "their tiles would take " + Twine(unconstrained.estimate.registers) + " registers, and " +
                              Twine(budget.registers) + " are free; use more warps or smaller tiles");
    else
      remarkOnOrder(loop, "they would hold their operands for too long to have the next ones loaded; use more stages");
  }

  scf::ForOp loop;
  const LoopBudget& budget;
  std::optional<Pin> pin;
};

/// Only the body of a `for` loop is scheduled.
void remarkOnOtherBodies(func::FuncOp kernel) {
  for (Operation* op : collect<scf::WhileOp, scf::IfOp>(kernel)) {
    const bool isWhile = isa<scf::WhileOp>(op);
    if (op->hasAttr(tile::kPinnedSchedule)) {
      remarkOnPin(op, kUncounted);
      continue;
    }
    if (!isWhile && !op->getParentOfType<LoopLikeOpInterface>()) continue;
    for (Region& region : op->getRegions())
      for (Block& block : region)
        if (hasDotsToOverlap(block))
          remarkOnOrder(op, isWhile ? kUncounted
                                    : "they are in a branch, or after break_if or continue_if; mask them instead, or "
                                      "narrow the loop's range");
  }
}

}  // namespace

LogicalResult scheduleLoops(func::FuncOp kernel) {
  // A schedule that is written by hand stays as it is.
  if (!collect<tgpu::AwaitOp>(kernel).empty()) return success();
  remarkOnOtherBodies(kernel);
  auto loops = collect<scf::ForOp>(kernel);
  llvm::erase_if(loops, [](scf::ForOp loop) {
    if (!loop.getOps<tgpu::MmaOp>().empty()) return false;
    if (loop->hasAttr(tile::kPinnedSchedule)) remarkOnPin(loop, "its body has no dot; pin the loop that has them");
    return true;
  });
  if (loops.empty()) return success();
  const LoopBudget budget(kernel);
  // A table does not outlive a rewrite, so it is asked about every loop first.
  const AxisAnalysis axisInfo(kernel);
  const auto mayOverflow = llvm::map_to_vector(loops, [&](scf::ForOp loop) { return axisInfo.mayOverflow(loop, 1); });
  const bool wantsTimelines = kernel->hasAttr(tgpu::kTimelines);
  SmallVector<Attribute> timelines;
  for (auto [loop, overflows] : llvm::zip(loops, mayOverflow))
    if (failed(LoopScheduler(loop, budget).run(overflows, wantsTimelines ? &timelines : nullptr))) return failure();
  if (wantsTimelines) kernel->setAttr(tgpu::kTimelines, ArrayAttr::get(kernel.getContext(), timelines));
  return success();
}

}  // namespace tw::compiler
