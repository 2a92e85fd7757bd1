// An iteration takes at least as long as one warpgroup needs for its tasks in order, with their waits; as the busiest
// unit needs for all warpgroups; and as TMA needs to refill the stages that the schedule leaves it.

#include "compiler/passes/schedule/schedule_loops/estimate.h"

#include <cmath>

using namespace mlir;

namespace tw::compiler {
namespace {

/// A spilled register is stored and loaded in each iteration, and ptxas may then serialise every `wgmma`.
constexpr double kSpillCycles = 32;
/// Of two schedules that are close, the one with fewer registers leaves ptxas more freedom, and the one with fewer
/// tasks in stage 1 is the plainer. ptxas keeps less of the order with each more of those.
constexpr double kRegisterCycles = 1, kLateTaskCycles = 8;
/// From the L2 cache to one multiprocessor.
constexpr double kRefillBytesPerCycle = 64;
/// The prologue and epilogue of a loop of two stages overlap nothing and take room in the instruction cache.
constexpr double kStagedOverhead = 1.02;
/// For the indices and addresses that such a loop keeps for two iterations.
constexpr int64_t kStagedRegisters = 12;

/// Warpgroups that run freely often want one unit at the same time, so two bounds that are close add up in part. With
/// ping-pong they do so less.
double softMaximum(double a, double b, bool isPingPong) {
  const double power = isPingPong ? 6 : 3;
  return a * std::pow(1 + std::pow(b / a, power), 1 / power);
}

class Model {
 public:
  Model(const TaskGraph& graph, const Schedule& schedule, Estimate& result)
      : graph(graph), schedule(schedule), result(result), count(graph.tasks.size()), positions(count), waits(count) {
    for (auto [position, task] : llvm::enumerate(schedule.order)) positions[task] = position;
    result.issues.resize(count);
    result.runs.resize(count);
  }

  void run(const LoopBudget& budget) {
    walk();
    // Loads of the iteration before may still be on their way, and the first walk has told when they started.
    if (schedule.lateTasks != 0 &&
        llvm::is_contained(llvm::map_range(graph.tasks, std::mem_fn(&Task::kind)), Task::Load))
      walk();
    Cost total{.alu = countRegisters()};
    for (const Task& task : graph.tasks) total += task.cost;
    const auto programs = static_cast<double>(budget.residentPrograms(result.registers));
    const double busy = programs * static_cast<double>(graph.warpgroups) * total.busiest();
    double period = softMaximum(result.alone, busy, schedule.isPingPong) + result.bursts * kMmaLatency;
    if (schedule.lateTasks != 0) period *= kStagedOverhead;
    result.unconstrained = period / programs;
    const auto spilled = static_cast<double>(std::max<int64_t>(result.registers - budget.registers, 0));
    result.cycles = withRefills(period) / programs + spilled * kSpillCycles +
                    static_cast<double>(result.registers) * kRegisterCycles +
                    std::pow(llvm::popcount(schedule.lateTasks), 2) * kLateTaskCycles;
  }

 private:
  bool isAsyncDot(size_t task) const { return graph.tasks[task].isAsync && graph.tasks[task].kind == Task::Dot; }

  /// Gives the end of a wait just before `position`. Dots end in order, so a wait for one is a wait for all before it.
  double waitFor(size_t dot, size_t position) {
    for (const size_t earlier : ArrayRef(schedule.order).take_front(positions[dot] + 1))
      waits[earlier] = std::min(waits[earlier], position);
    return result.runs[dot].end + kMmaLatency;
  }

  /// Whether place-waits follows `dot` with a wait for `earlier`, so that only two left operands are in registers.
  bool continuesChain(size_t dot, size_t earlier) const {
    return graph.tasks[dot].readsRegisters && graph.tasks[earlier].readsRegisters && waits[earlier] == count &&
           llvm::any_of(graph.edges[dot],
                        [&](const TaskGraph::Edge& edge) { return edge.from == earlier && !edge.waits; });
  }

  /// When the task at `position` can start.
  double readyAt(size_t position) {
    const size_t task = schedule.order[position];
    double ready = 0;
    for (const TaskGraph::Edge& edge : graph.edges[task]) {
      if (!edge.waits || !graph.tasks[edge.from].isAsync) continue;
      const int slack = schedule.slackOf(edge.from, task, edge.distance);
      if (!isAsyncDot(edge.from)) {
        ready = std::max(ready, result.runs[edge.from].end - slack * result.alone);
      } else if (slack == 0) {
        ready = std::max(ready, waitFor(edge.from, position));
      }
    }
    return ready;
  }

  void walk() {
    // Warpgroups that meet at barriers do the same thing at the same time.
    const double share = graph.hasBarrier ? static_cast<double>(graph.warpgroups) : 1;
    double now = 0, tensorFree = 0, tensorBusy = 0;
    size_t lastDot = count;
    result.bursts = 0;
    llvm::fill(waits, count);
    for (auto [position, task] : llvm::enumerate(schedule.order)) {
      const Cost& cost = graph.tasks[task].cost;
      const double begin = std::max(now, readyAt(position)), length = share * cost.busiest() + cost.latency;
      if (isAsyncDot(task)) {
        if (position == 0 || begin > now || !isAsyncDot(schedule.order[position - 1])) ++result.bursts;
        now = begin + 1;
        result.runs[task] = {std::max(now, tensorFree), std::max(now, tensorFree) + length};
        tensorFree = result.runs[task].end;
        tensorBusy += length;
      } else {
        now = begin + length;
        result.runs[task] = {now, now + (graph.tasks[task].isAsync ? kLoadLatency : 0)};
      }
      result.issues[task] = {begin, now};
      if (!isAsyncDot(task)) continue;
      if (lastDot != count && continuesChain(task, lastDot)) now = std::max(now, waitFor(lastDot, position + 1));
      lastDot = task;
    }
    const double drained = tensorBusy == 0 ? 0 : tensorFree + kMmaLatency;
    result.alone = std::max({now, graph.staysInFlight ? tensorBusy : drained, 1.0});
  }

  /// Finds the most registers that are live between two tasks. Gives the copies of tiles that outlive an iteration.
  double countRegisters() {
    SmallVector<int64_t, 32> live(count);
    double copies = 0;
    for (const TaskGraph::Tile& tile : graph.tiles) {
      const size_t born = positions[tile.producer];
      size_t dies = born;
      for (const TaskGraph::Edge& use : tile.uses) {
        const auto slack = static_cast<size_t>(schedule.slackOf(tile.producer, use.from, use.distance));
        dies = std::max(dies, (use.waits ? waits[use.from] : positions[use.from]) + slack * count);
      }
      for (const size_t position : llvm::seq(born, dies)) live[position % count] += tile.registers;
      if (dies > born + count) copies += static_cast<double>(tile.registers);
    }
    result.registers =
        graph.invariantRegisters + *llvm::max_element(live) + (schedule.lateTasks != 0 ? kStagedRegisters : 0);
    return copies;
  }

  /// When a task has finished with its stages.
  double doneAt(size_t task) const {
    if (!isAsyncDot(task)) return result.issues[task].end;
    return waits[task] == count ? result.alone : result.issues[schedule.order[waits[task]]].begin;
  }

  double withRefills(double period) {
    double longest = period;
    for (const TaskGraph::Ring& ring : graph.rings) {
      Estimate::Interval& hold = result.holds.emplace_back(Estimate::Interval{ring.users.empty() ? 0 : HUGE_VAL, 0});
      for (const size_t user : ring.users) {
        hold.begin = std::min(hold.begin, result.issues[user].begin + schedule.stageOf(user) * result.alone);
        hold.end = std::max(hold.end, doneAt(user) + schedule.stageOf(user) * result.alone);
      }
      const double held = (hold.end - hold.begin) / result.alone * period;
      const double refill = kRefillLatency + static_cast<double>(ring.stageBytes) / kRefillBytesPerCycle;
      longest = std::max(longest, (held + refill) / static_cast<double>(ring.stages));
    }
    return longest;
  }

  const TaskGraph& graph;
  const Schedule& schedule;
  Estimate& result;
  size_t count;
  /// For each task, its position in the order, and that of the first task that waits for it.
  SmallVector<size_t, 32> positions, waits;
};

}  // namespace

Estimate::Estimate(const TaskGraph& graph, const Schedule& schedule, const LoopBudget& budget) {
  Model(graph, schedule, *this).run(budget);
}

}  // namespace tw::compiler
