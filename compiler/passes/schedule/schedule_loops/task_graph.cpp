// Each dot is a task, and so are the early loads together. The other ops are grouped by which of those they follow and
// precede, which gives a graph with no cycle within an iteration.

#include "compiler/passes/schedule/schedule_loops/task_graph.h"

#include <map>

#include "compiler/analysis/accesses.h"
#include "compiler/analysis/budget.h"
#include "compiler/analysis/dots.h"
#include "compiler/analysis/warp_roles.h"
#include "compiler/options.h"
#include "compiler/passes/rewriting.h"

using namespace mlir;

namespace tw::compiler {
namespace {

constexpr uint32_t kLoadBit = 1U << kMostDots;

/// Nodes with equal keys are one task. Along an edge, each field changes in one direction only.
struct Key {
  /// The bit of a dot or of the early loads, or 0.
  uint32_t own = 0;
  uint32_t above = 0, below = 0;
  /// With those that the node follows in the iteration before.
  uint32_t aboveOrEarlier = 0;
  /// Whether the node overwrites an operand, and so must wait for the dot that still reads the last one.
  bool makesOperand = false;

  auto fields() const { return std::tie(own, above, below, aboveOrEarlier, makesOperand); }
};

bool isConversion(Operation* op) { return isa<tgpu::MoveOp, tile::ConvertOp, arith::TruncFOp>(op); }

/// The last steps of each dot's operands: a write to shared memory, or the narrowing of a tile in registers.
DenseSet<Operation*> makersOfOperands(scf::ForOp loop) {
  DenseSet<Operation*> makers;
  for (tgpu::MmaOp mma : loop.getOps<tgpu::MmaOp>()) {
    for (const auto [buffer, writes] : accessesOf(mma, tile::SharedMemory::get()))
      for (Operation* user : tgpu::allocationOf(buffer->get())->getUsers())
        if (isa<tgpu::WriteOp, tgpu::ClearOp>(user) && user->getParentOp() == loop) makers.insert(user);
    if (!isTile(mma.getLhs())) continue;
    bool isOnlyMoved = true;
    for (Operation* op = mma.getLhs().getDefiningOp(); op && op->getNumOperands() != 0;
         op = op->getOperand(0).getDefiningOp()) {
      if (!isOnlyMoved && !(isConversion(op) && op->hasOneUse())) break;
      makers.insert(op);
      isOnlyMoved &= isa<tgpu::MoveOp>(op);
      if (!isConversion(op)) break;
    }
  }
  return makers;
}

/// Whether `node` makes a vector of which each thread holds much, as it does of one value for each column.
bool makesWideVector(Operation* node) {
  constexpr int64_t kWide = 8;
  if (node->getNumResults() != 1 || !isTile(node->getResult(0)) || isa<tile::LoadOp>(node)) return false;
  const Value tile = node->getResult(0);
  return tgpu::layoutOf(tile).isReplicated() && registersOf(tile) >= kWide;
}

/// A wide vector that follows no dot joins the one task that uses it. Read sooner, it would only take registers.
void sinkWideVectors(MutableArrayRef<Key> keys, const Dependences& dependences) {
  SmallVector<SmallVector<size_t, 2>, 0> after(keys.size());
  for (const Dependences::Edge& edge : dependences.edges)
    if (edge.distance == 0) after[edge.from].push_back(edge.to);
  for (const size_t node : llvm::reverse(llvm::seq(keys.size()))) {
    if (keys[node].own != 0 || keys[node].aboveOrEarlier != 0 || after[node].empty() ||
        !makesWideVector(dependences.nodes[node]))
      continue;
    const Key user = keys[after[node].front()];
    const auto isOfUser = [&](size_t other) { return keys[other].fields() == user.fields(); };
    if (user.own == 0 && llvm::all_of(after[node], isOfUser)) keys[node] = user;
  }
}

SmallVector<Key, 0> keysOf(const Dependences& dependences, const DenseSet<Operation*>& makers) {
  const size_t count = dependences.nodes.size();
  SmallVector<SmallVector<size_t, 2>, 0> before(count), carried(count);
  for (const Dependences::Edge& edge : dependences.edges)
    (edge.distance == 0 ? before : carried)[edge.to].push_back(edge.from);

  SmallVector<Key, 0> keys(count);
  uint32_t nextDot = 1;
  for (auto [node, key, sources] : llvm::zip(dependences.nodes, keys, before)) {
    if (isa<tgpu::MmaOp>(node)) key.own = std::exchange(nextDot, 2 * nextDot);
    if (isa<tile::LoadOp>(node) && node->hasAttr(tgpu::kReadOnly) && sources.empty()) key.own = kLoadBit;
    for (const size_t source : sources) key.above |= keys[source].above | keys[source].own;
  }
  for (const size_t node : llvm::reverse(llvm::seq(count)))
    for (const size_t source : before[node]) keys[source].below |= keys[node].below | keys[node].own;

  for (const size_t node : llvm::seq(count)) {
    Key& key = keys[node];
    key.aboveOrEarlier = key.above;
    for (const size_t source : carried[node]) key.aboveOrEarlier |= keys[source].above | keys[source].own;
    for (const size_t source : before[node]) key.aboveOrEarlier |= keys[source].aboveOrEarlier;
    key.makesOperand =
        makers.contains(dependences.nodes[node]) || llvm::any_of(before[node], [&](size_t source) {
          return keys[source].makesOperand && keys[source].above == key.above && keys[source].below == key.below;
        });
  }
  for (Key& key : keys)
    if (key.own != 0) key = {.own = key.own};
  sinkWideVectors(keys, dependences);
  return keys;
}

/// For each node its task. Of the tasks that are ready, the one that ends first in the source gets the next number.
SmallVector<size_t, 0> numberTasks(ArrayRef<Key> keys, const Dependences& dependences) {
  std::map<decltype(Key().fields()), size_t> lastNodes;
  for (auto [node, key] : llvm::enumerate(keys)) lastNodes[key.fields()] = node;
  const auto groupOf = llvm::map_to_vector<0>(keys, [&](const Key& key) { return lastNodes[key.fields()]; });
  std::map<size_t, DenseSet<size_t>> waiting;
  for (const size_t group : groupOf) waiting[group];
  for (const Dependences::Edge& edge : dependences.edges)
    if (edge.distance == 0 && groupOf[edge.from] != groupOf[edge.to])
      waiting[groupOf[edge.to]].insert(groupOf[edge.from]);
  DenseMap<size_t, size_t> numbers;
  while (!waiting.empty()) {
    const size_t group = llvm::find_if(waiting, [](const auto& entry) { return entry.second.empty(); })->first;
    numbers.try_emplace(group, numbers.size());
    waiting.erase(group);
    for (auto& sources : llvm::make_second_range(waiting)) sources.erase(group);
  }
  return llvm::map_to_vector<0>(groupOf, [&](size_t group) { return numbers[group]; });
}

bool makesWarpgroupsMeet(Operation* op) {
  return !collect<tgpu::WriteOp, tgpu::WaitOp, tgpu::CountOp, tgpu::ScanOp>(op).empty() ||
         llvm::any_of(collect<tgpu::StoreTensorOp>(op),
                      [](tgpu::StoreTensorOp store) { return store.getOrdered() || store.getFollowsItself(); });
}

bool touchesOwnCopies(Operation* node) {
  const auto isWaitedFor = [](const OperandEffect& access) {
    return llvm::any_of(tgpu::allocationOf(access.operand->get())->getUsers(), llvm::IsaPred<tgpu::WaitOp>);
  };
  return hasOp(node, [&](Operation* op) {
    return isa<tgpu::CommitOp>(op) || llvm::any_of(accessesOf(op, tile::SharedMemory::get()), isWaitedFor);
  });
}

/// Whether `mma` adds operands that no thread writes to a carried accumulator, which nothing else uses.
bool onlyAccumulates(tgpu::MmaOp mma, const DenseSet<Operation*>& makers) {
  const auto isWritten = [&](const OperandEffect& access) {
    return llvm::any_of(tgpu::allocationOf(access.operand->get())->getUsers(),
                        [&](Operation* user) { return makers.contains(user); });
  };
  const bool isChained = isa<BlockArgument>(mma.getAcc()) || mma.getAcc().getDefiningOp<tgpu::MmaOp>();
  return canRunAsynchronously(mma) && !isTile(mma.getLhs()) && isChained && mma.getAcc().hasOneUse() &&
         mma->hasOneUse() && isa<scf::YieldOp, tgpu::MmaOp>(*mma->user_begin()) &&
         llvm::none_of(accessesOf(mma, tile::SharedMemory::get()), isWritten);
}

template <class Vector, class Element>
void addOnce(Vector& vector, const Element& element) {
  if (!llvm::is_contained(vector, element)) vector.push_back(element);
}

void addTasks(TaskGraph& graph, const Dependences& dependences, ArrayRef<Key> keys, ArrayRef<size_t> taskOf) {
  graph.tasks.resize(*llvm::max_element(taskOf) + 1);
  for (auto [node, key, number] : llvm::zip(dependences.nodes, keys, taskOf)) {
    Task& task = graph.tasks[number];
    task.kind = key.own == 0 ? Task::Work : key.own == kLoadBit ? Task::Load : Task::Dot;
    task.isAsync = task.kind == Task::Dot ? canRunAsynchronously(cast<tgpu::MmaOp>(node)) : task.kind == Task::Load;
    task.ops.push_back(node);
    task.cost += Cost::of(node);
    task.mustBeEarly |= touchesOwnCopies(node);
    graph.hasBarrier |= makesWarpgroupsMeet(node);
    if (task.kind != Task::Dot) continue;
    task.name = "dot" + std::to_string(llvm::countr_zero(key.own));
    task.readsRegisters = isTile(cast<tgpu::MmaOp>(node).getLhs());
  }
  int works = 0;
  for (Task& task : graph.tasks) {
    if (task.kind == Task::Work) task.name = "work" + std::to_string(works++);
    if (task.kind != Task::Load) continue;
    task.name = "load";
    task.cost.latency = 0;
  }
}

void addEdges(TaskGraph& graph, const Dependences& dependences, ArrayRef<size_t> taskOf) {
  graph.edges.resize(graph.tasks.size());
  DenseMap<Value, size_t> tileOf;
  for (const Dependences::Edge& edge : dependences.edges) {
    const size_t from = taskOf[edge.from], to = taskOf[edge.to];
    if (from == to && edge.distance == 0) continue;
    auto mma = dyn_cast<tgpu::MmaOp>(dependences.nodes[edge.to]);
    const bool isOfAsyncDot = mma && graph.tasks[to].isAsync;
    const bool accumulates = isOfAsyncDot && edge.operand == &mma.getAccMutable();
    const bool isFromDot = graph.tasks[from].kind == Task::Dot;
    addOnce(graph.edges[to], TaskGraph::Edge{from, edge.distance, !(accumulates && isFromDot)});
    if (!edge.value || !isTile(edge.value)) continue;

    const bool isReadThroughout = isOfAsyncDot && !accumulates;
    const auto [entry, isNew] = tileOf.try_emplace(edge.value, graph.tiles.size());
    if (isNew) graph.tiles.push_back({from, registersOf(edge.value)});
    addOnce(graph.tiles[entry->second].uses, TaskGraph::Edge{to, edge.distance, isReadThroughout});
    // The registers that a dot reads or writes cannot be copied while it runs, so they hold one iteration's tile only.
    if (edge.distance == 0 && (isReadThroughout || isFromDot))
      addOnce(graph.edges[from], TaskGraph::Edge{to, 1, isReadThroughout});
  }
}

}  // namespace

TaskGraph::TaskGraph(scf::ForOp loop, const Dependences& dependences)
    : invariantRegisters(dependences.invariantRegisters),
      warpgroups(llvm::divideCeilSigned(warpsOf(loop), kGroupWarps)) {
  const DenseSet<Operation*> makers = makersOfOperands(loop);
  const SmallVector<Key, 0> keys = keysOf(dependences, makers);
  const SmallVector<size_t, 0> taskOf = numberTasks(keys, dependences);
  addTasks(*this, dependences, keys, taskOf);
  addEdges(*this, dependences, taskOf);
  for (Dependences::Stage stage : dependences.stages) {
    Ring& ring = rings.emplace_back(Ring{tgpu::slotsOfQueue(stage.receive.getQueue())});
    for (Operation* user : stage.receive->getUsers())
      if (auto slot = dyn_cast<tgpu::SlotOp>(user)) ring.stageBytes += slot.getType().getBytes();
    for (const size_t user : stage.users) addOnce(ring.users, taskOf[user]);
  }
  staysInFlight =
      llvm::all_of(loop.getOps<tgpu::MmaOp>(), [&](tgpu::MmaOp mma) { return onlyAccumulates(mma, makers); });
}

}  // namespace tw::compiler
