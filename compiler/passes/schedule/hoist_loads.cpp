// ptxas starts a load only a little before its use, since it moves none across a barrier, a loop or a `wgmma`. Kernels
// with dots have many of those, and few warps to hide a load behind. So each load that is still plain moves up its
// block for as long as the kernel needs no more registers for that.
#include "compiler/analysis/accesses.h"
#include "compiler/analysis/budget.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

using namespace mlir;

namespace tw::compiler {
namespace {

/// The registers that loads may take whatever the kernel's peak is, and of which one that is small takes at most half.
constexpr int64_t kSmallRegisters = 8;
/// The most ops that a load moves past, which keeps the pass linear in the kernel.
constexpr size_t kFarthest = 600;

/// The tile whose registers `value` is.
Value holderOf(Value value) {
  for (auto move = value.getDefiningOp<tgpu::MoveOp>(); move && !move.getShuffle();
       move = value.getDefiningOp<tgpu::MoveOp>())
    value = move.getSource();
  return value;
}

/// Indices, masks and uniform tiles are computed where they are used.
int64_t weightOf(Value value) {
  if (value.getDefiningOp<tile::LoadOp>()) return isTile(value) ? registersOf(value) : 1;
  if (!isTile(value)) return 0;
  const unsigned bits = tile::bitsOf(value.getType());
  const bool isIndex = !isa<FloatType>(getElementTypeOrSelf(value)) && (bits == 1 || bits == 64);
  const bool isUniform = isa_and_present<arith::ConstantOp, tile::SplatOp>(value.getDefiningOp());
  return isIndex || isUniform || holderOf(value) != value ? 0 : registersOf(value);
}

bool isPlainArithmetic(Operation* op) {
  return op->getNumRegions() == 0 && op->getNumResults() == 1 && isMemoryEffectFree(op) &&
         !isa<tile::InlinePtxOp>(op) && !isa<tgpu::BufferType>(op->getResult(0).getType()) &&
         weightOf(op->getResult(0)) == 0;
}

/// The registers that tiles take at each op, or at the worst place within it.
class Pressure {
 public:
  explicit Pressure(func::FuncOp kernel) : peak(measure(kernel.front(), 0)) {}

  DenseMap<Operation*, int64_t> at;
  const int64_t peak;

 private:
  int64_t measure(Block& block, int64_t live) {
    DenseMap<Value, Operation*> lastUsers;
    for (Operation& op : block)
      op.walk([&](Operation* inner) {
        for (const Value operand : inner->getOperands())
          if (Value holder = holderOf(operand); holder.getParentBlock() == &block) lastUsers[holder] = &op;
      });
    DenseMap<Operation*, int64_t> freed;
    for (auto [value, user] : lastUsers) freed[user] += weightOf(value);
    const auto weightOfUsed = [&](ValueRange values) {
      int64_t sum = 0;
      for (const Value value : values) sum += lastUsers.contains(value) ? weightOf(value) : 0;
      return sum;
    };
    live += weightOfUsed(block.getArguments());
    int64_t most = live;
    for (Operation& op : block) {
      const int64_t after = live - freed.lookup(&op) + weightOfUsed(op.getResults());
      int64_t worst = std::max(live, after), handedOver = 0;
      for (const Value operand : op.getOperands())
        handedOver += lastUsers.lookup(operand) == &op ? weightOf(operand) : 0;
      for (Region& region : op.getRegions())
        for (Block& inner : region) worst = std::max(worst, measure(inner, live - handedOver));
      at[&op] = worst;
      most = std::max(most, worst);
      live = after;
    }
    return most;
  }
};

class Hoister {
 public:
  explicit Hoister(func::FuncOp kernel) : axisInfo(kernel), pressure(kernel) {}

  void hoist(tile::LoadOp load, int64_t available) {
    const int64_t weight = weightOf(load);
    const int64_t limit = std::min(pressure.peak + (2 * weight <= kSmallRegisters ? kSmallRegisters : 0), available);
    DenseSet<Operation*> needed;
    const auto need = [&](Operation* op) {
      for (const Value operand : op->getOperands()) needed.insert(operand.getDefiningOp());
    };
    need(load);
    SmallVector<Operation*> passed;
    size_t worthwhile = 0;
    for (Operation* op = load->getPrevNode(); op && passed.size() < kFarthest; op = op->getPrevNode()) {
      if (needed.contains(op) ? !isPlainArithmetic(op) : !canPass(load, op) || pressure.at[op] + weight > limit) break;
      if (needed.contains(op)) need(op);
      passed.push_back(op);
      if (!isa<tile::LoadOp, tgpu::AllocOp>(op) && (op->getNumRegions() != 0 || !isMemoryEffectFree(op)))
        worthwhile = passed.size();
    }
    if (worthwhile == 0) return;
    passed.truncate(worthwhile);
    Operation* first = passed.back();
    pressure.at[load] = pressure.at[first] + weight;
    for (Operation* op : llvm::reverse(passed)) {
      if (needed.contains(op))
        op->moveBefore(first);
      else
        op->walk([&](Operation* inner) { pressure.at[inner] += weight; });
    }
    load->moveBefore(first);
  }

 private:
  bool canPass(tile::LoadOp load, Operation* outer) const {
    const auto check = [&](Operation* op) {
      if (synchronizes(op) || isa<tile::ExitOp, tile::WaitForPriorGridOp>(op)) return false;
      if (load->hasAttr(tgpu::kReadOnly) || op->getNumRegions() != 0 || isMemoryEffectFree(op)) return true;
      if (isa<tile::StoreOp>(op))
        return (axisInfo[pointersOf(op)].aliasSet & axisInfo[load.getPointers()].aliasSet) == 0;
      return isa<tile::LoadOp, tgpu::AllocOp, tgpu::ReadOp, tgpu::WriteOp, tgpu::MmaOp, tgpu::AwaitOp>(op);
    };
    return !outer->walk([&](Operation* op) { return check(op) ? WalkResult::advance() : WalkResult::interrupt(); })
                .wasInterrupted();
  }

  const AxisAnalysis axisInfo;
  Pressure pressure;
};

}  // namespace

LogicalResult hoistLoads(func::FuncOp kernel) {
  if (collect<tgpu::MmaOp>(kernel).empty()) return success();
  // The producer runs ahead anyway.
  auto roles = collect<tgpu::SpecializeOp>(kernel);
  const auto isProducers = [&](Operation* op) {
    return !roles.empty() && roles[0].getProducer().isAncestor(op->getParentRegion());
  };
  const auto loads = llvm::filter_to_vector(collect<tile::LoadOp>(kernel), [&](Operation* load) {
    return !isProducers(load) && !synchronizes(load) && !load->hasAttr(tgpu::kChecked);
  });
  if (loads.empty()) return success();
  // ptxas keeps addresses and masks beside the tiles, and a spill costs more than a late load.
  constexpr int64_t kMargin = 32;
  const int64_t available = LoopBudget(kernel).registers - kMargin;
  Hoister hoister(kernel);
  for (const tile::LoadOp load : loads) hoister.hoist(load, available);
  return success();
}

}  // namespace tw::compiler
