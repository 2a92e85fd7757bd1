// Tries each way to divide the tasks into two stages. For each, a first order starts loads and dots as early as they
// can be, and then one task at a time is moved for as long as that makes the estimate better. That
// seldom changes the order of the dots, so with one stage the best few of those orders are starts as well.

#include "compiler/passes/schedule/schedule_loops/search.h"

#include <cmath>
#include <map>

using namespace mlir;

namespace tw::compiler {
namespace {

/// Bounds the time of a search, whatever the graph.
constexpr int kMostEstimates = 4000;
constexpr size_t kMostRanked = 8, kMostDotOrders = 48, kStartsOfOneStage = 3;
/// The model is too coarse to change a loop for less.
constexpr double kLeastGain = 1.02;

class Search {
 public:
  Search(const TaskGraph& graph, const LoopBudget& budget, bool hasTwoStages, const Pin* pin)
      : graph(graph), budget(budget), hasTwoStages(hasTwoStages), pin(pin), count(graph.tasks.size()) {
    if (!pin) return;
    for (const auto& [name, stage] : pin->tasks) {
      const size_t task =
          llvm::find_if(graph.tasks, [&](const Task& each) { return each.name == name; }) - graph.tasks.begin();
      pinnedOrder.push_back(task);
      (stage == 1 ? pinnedLate : pinnedEarly) |= 1U << task;
    }
  }

  SearchResult run() && {
    if (!pin || pin->isAsWritten)
      addBothWays({.order = llvm::to_vector_of<uint8_t>(llvm::seq(count)), .isAsWritten = true});
    if (!pin || !pin->isAsWritten) chooseStages(0, 0);
    for (Candidate& candidate : llvm::make_second_range(found)) {
      const auto isAlike = [&](const Candidate& better) { return outlineOf(better) == outlineOf(candidate); };
      const bool spills = !pin && candidate.estimate.registers > std::max(budget.registers, writtenRegisters);
      if (result.ranked.size() < kMostRanked && !spills && llvm::none_of(result.ranked, isAlike))
        result.ranked.push_back(std::move(candidate));
    }
    return std::move(result);
  }

 private:
  /// What tells two schedules apart for a user: the order and stages of dots and loads, which of them start together,
  /// and ping-pong.
  SmallVector<int> outlineOf(const Candidate& candidate) const {
    const Schedule& schedule = candidate.schedule;
    SmallVector<int> outline{schedule.isPingPong ? 1 : 0};
    for (const uint8_t task : schedule.order) {
      const bool isWork = graph.tasks[task].kind == Task::Work;
      if (!isWork || outline.back() != -1) outline.push_back(isWork ? -1 : 2 * task + schedule.stageOf(task));
    }
    // Work at either end is the same in a loop.
    if (outline[1] == -1) outline.erase(outline.begin() + 1);
    if (outline.back() == -1) outline.pop_back();
    return outline;
  }

  /// Warpgroups that run freely fill one another's gaps better than the model says. On an H100, only ping-pong round
  /// one run of dots beat the source's order reliably, so no other schedule goes ahead of that unless it spills.
  double scoreOf(const Candidate& candidate) const {
    const Schedule& schedule = candidate.schedule;
    const double cycles = candidate.estimate.cycles / (schedule.isAsWritten ? kLeastGain : 1);
    const bool alternates = candidate.estimate.bursts == 1 && (!schedule.isAsWritten || hasWorkToHide());
    const bool isTrusted = !canPingPong() || (schedule.isPingPong ? alternates : schedule.isAsWritten);
    return isTrusted || budget.surelySpills(writtenRegisters) ? cycles : writtenCycles + cycles;
  }

  /// With less vector work, turns cost more than they hide.
  bool hasWorkToHide() const {
    Cost total;
    for (const Task& task : graph.tasks) total += task.cost;
    return 3 * std::max(total.alu, total.sfu) >= total.tensor;
  }

  bool canPingPong() const {
    const auto isAsyncDot = [](const Task& task) { return task.kind == Task::Dot && task.isAsync; };
    return graph.warpgroups > 1 && !graph.hasBarrier && !graph.staysInFlight && llvm::any_of(graph.tasks, isAsyncDot);
  }

  /// The tasks before `task` have their stages. Tasks are numbered so that those include all that it follows.
  void chooseStages(size_t task, uint32_t late) {
    if (estimates >= kMostEstimates) return;
    if (task == count) return chooseOrder({.lateTasks = late});
    const uint32_t bit = 1U << task;
    const bool mustBeLate = llvm::any_of(
        graph.edges[task], [&](const TaskGraph::Edge& edge) { return edge.distance == 0 && (late >> edge.from & 1); });
    if (!mustBeLate && (pinnedLate & bit) == 0) chooseStages(task + 1, late);
    if (!graph.staysInFlight && !graph.tasks[task].mustBeEarly && (pinnedEarly & bit) == 0)
      chooseStages(task + 1, late | bit);
  }

  /// The producer fills rings in order. So while a ring of one stage is held, none from there on gets its next stage.
  bool wouldDeadlock(const Schedule& schedule) const {
    bool isHeld = false;
    for (const TaskGraph::Ring& ring : graph.rings) {
      const auto isLate = [&](size_t user) { return schedule.stageOf(user) == 1; };
      isHeld |= ring.stages == 1 && llvm::any_of(ring.users, isLate);
      if (isHeld && (ring.users.empty() || !llvm::all_of(ring.users, isLate))) return true;
    }
    return false;
  }

  /// For each task, the bits of those that must come before it in the order.
  SmallVector<uint32_t, 32> predecessorsIn(const Schedule& schedule) const {
    SmallVector<uint32_t, 32> predecessors(count);
    for (const size_t task : llvm::seq(count))
      for (const TaskGraph::Edge& edge : graph.edges[task])
        if (schedule.slackOf(edge.from, task, edge.distance) == 0) predecessors[task] |= 1U << edge.from;
    for (auto [earlier, later] : llvm::zip(pinnedOrder, llvm::drop_begin(pinnedOrder, pinnedOrder.empty() ? 0 : 1)))
      predecessors[later] |= 1U << earlier;
    return predecessors;
  }

  void chooseOrder(Schedule schedule) {
    if (std::cmp_equal(llvm::popcount(schedule.lateTasks), count) || wouldDeadlock(schedule)) return;
    const SmallVector<uint32_t, 32> predecessors = predecessorsIn(schedule);
    uint32_t placed = 0;
    while (schedule.order.size() < count) {
      const auto ready = llvm::filter_to_vector<32>(llvm::seq(count), [&](size_t task) {
        return (placed >> task & 1) == 0 && (predecessors[task] & ~placed) == 0;
      });
      if (ready.empty()) return;
      const auto* async = llvm::find_if(ready, [&](size_t task) { return graph.tasks[task].isAsync; });
      schedule.order.push_back(async != ready.end() ? *async : ready.front());
      placed |= 1U << schedule.order.back();
    }
    schedule.isPingPong = pin ? pin->isPingPong : canPingPong();
    SmallVector<Candidate, 0> starts{evaluate(schedule)};
    if (schedule.lateTasks == 0) {
      schedule.order.clear();
      addDotOrders(schedule, 0, predecessors, starts);
      llvm::sort(llvm::drop_begin(starts), [](const Candidate& a, const Candidate& b) {
        return std::tie(a.estimate.cycles, a.schedule.order) < std::tie(b.estimate.cycles, b.schedule.order);
      });
    }
    for (Candidate& best : MutableArrayRef(starts).take_front(starts.size() > 2 ? 1 + kStartsOfOneStage : 1)) {
      while (improve(best, predecessors)) {
      }
      // One stage is tried first. Two that gain nothing on it are mostly the same loop, started at another task.
      if (schedule.lateTasks == 0) bestOfOneStage = std::min(bestOfOneStage, best.estimate.cycles);
      if (schedule.lateTasks == 0 || (hasTwoStages && best.estimate.cycles < bestOfOneStage))
        addBothWays(best.schedule);
    }
  }

  /// Completes `schedule` with each order of the dots that are not `placed`. Other tasks come just before they are
  /// needed.
  void addDotOrders(const Schedule& schedule, uint32_t placed, ArrayRef<uint32_t> predecessors,
                    SmallVectorImpl<Candidate>& orders) {
    const auto isOpenDot = [&](size_t task) {
      return graph.tasks[task].kind == Task::Dot && (placed >> task & 1) == 0;
    };
    const auto place = [&](const auto& self, Schedule& longer, uint32_t& done, size_t task) -> void {
      if (std::exchange(done, done | 1U << task) >> task & 1) return;
      for (const size_t earlier : llvm::seq(count))
        if (predecessors[task] >> earlier & 1) self(self, longer, done, earlier);
      longer.order.push_back(task);
    };
    for (const size_t dot : llvm::make_filter_range(llvm::seq(count), isOpenDot)) {
      Schedule longer = schedule;
      uint32_t done = placed;
      place(place, longer, done, dot);
      if (orders.size() <= kMostDotOrders && llvm::count_if(longer.order, isOpenDot) == 1)
        addDotOrders(longer, done, predecessors, orders);
    }
    if (llvm::any_of(llvm::seq(count), isOpenDot)) return;
    Schedule whole = schedule;
    for (const size_t task : llvm::seq(count)) place(place, whole, placed, task);
    orders.push_back(evaluate(whole));
  }

  /// Slides each task up and down the order as far as the dependences allow, and says whether that helped.
  bool improve(Candidate& best, ArrayRef<uint32_t> predecessors) {
    bool hasImproved = false;
    for (const size_t task : llvm::seq(count))
      for (const bool isUp : {true, false}) {
        Schedule trial = best.schedule;
        for (size_t at = llvm::find(trial.order, task) - trial.order.begin(); isUp ? at > 0 : at + 1 < count;) {
          const size_t first = isUp ? --at : at++;
          if ((predecessors[trial.order[first + 1]] >> trial.order[first] & 1) || estimates >= kMostEstimates) break;
          std::swap(trial.order[first], trial.order[first + 1]);
          Candidate candidate = evaluate(trial);
          if (candidate.estimate.cycles + 1 > best.estimate.cycles) continue;
          best = std::move(candidate);
          hasImproved = true;
        }
      }
    return hasImproved;
  }

  Candidate evaluate(const Schedule& schedule) {
    ++estimates;
    Candidate candidate{schedule, Estimate(graph, schedule, budget)};
    if (schedule.isAsWritten && !schedule.isPingPong) {
      writtenRegisters = candidate.estimate.registers;
      writtenCycles = candidate.estimate.cycles;
    }
    if (!result.unconstrained || candidate.estimate.unconstrained < result.unconstrained->estimate.unconstrained)
      result.unconstrained = candidate;
    return candidate;
  }

  /// With and without ping-pong.
  void addBothWays(Schedule schedule) {
    for (const bool isPingPong : {false, true}) {
      schedule.isPingPong = isPingPong;
      if (pin ? isPingPong != pin->isPingPong : isPingPong && !canPingPong()) continue;
      const Candidate candidate = evaluate(schedule);
      found.emplace(scoreOf(candidate), candidate);
    }
  }

  const TaskGraph& graph;
  const LoopBudget& budget;
  bool hasTwoStages;
  const Pin* pin;
  size_t count;
  SmallVector<size_t> pinnedOrder;
  uint32_t pinnedEarly = 0, pinnedLate = 0;
  int estimates = 0;
  int64_t writtenRegisters = 0;
  double writtenCycles = 0, bestOfOneStage = HUGE_VAL;
  std::multimap<double, Candidate> found;
  SearchResult result;
};

}  // namespace

SearchResult searchSchedules(const TaskGraph& graph, const LoopBudget& budget, bool hasTwoStages, const Pin* pin) {
  return Search(graph, budget, hasTwoStages, pin).run();
}

}  // namespace tw::compiler
