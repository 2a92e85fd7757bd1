// A block of threads runs one program after another, so that the producer loads for the next while the consumers finish
// this one. In a cluster, programs 2i and 2i + 1 run in step, and a box that both load is read once.

#include "compiler/analysis/accesses.h"
#include "compiler/analysis/dots.h"
#include "compiler/analysis/scalar_slice.h"
#include "compiler/analysis/warp_roles.h"
#include "compiler/options.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

using namespace mlir;

namespace tw::compiler {
namespace {

using Predicate = arith::CmpIPredicate;
using Place = std::array<Value, 3>;

/// The runtime refuses a larger grid.
constexpr int64_t kMostPrograms = INT32_MAX - 1;

/// Whether every program loads the same number of boxes.
bool hasEvenWork(ArrayRef<tgpu::LoadTensorOp> loads) {
  ScalarSlice control;
  for (Operation* load : loads) control.addControlOf(load);
  return !control.dependsOnProgram();
}

StringRef clusterObstacle(func::FuncOp kernel, ArrayRef<tgpu::LoadTensorOp> loads) {
  if (!hasEvenWork(loads)) return "its programs may not all make the same loads";
  // A last program with no partner is run twice, and only stores can be left out of the second run.
  const WalkResult effects = kernel.walk([](Operation* op) {
    const bool isOther =
        isa<tile::AtomicOp, tile::AtomicCasOp, scf::WhileOp>(op) || (synchronizes(op) && !bindsProducer(op));
    return isOther ? WalkResult::interrupt() : WalkResult::advance();
  });
  return effects.wasInterrupted() ? "it has atomics, barriers or a loop that may wait" : "";
}

class Persister {
 public:
  Persister(func::FuncOp kernel, int64_t cluster)
      : kernel(kernel), cluster(cluster), rewriter(&kernel.front().front()) {
    rewriter.setLoc(kernel.getLoc());
  }

  void run(ArrayRef<tgpu::LoadTensorOp> loads) {
    const auto ids = collect<tile::ProgramIdOp>(kernel);
    const auto counts = collect<tile::NumProgramsOp>(kernel);
    for (Value& count : grid) count = within(addParameter(), 1, kMostPrograms);
    const Value total = within(multiply(multiply(grid[0], grid[1]), grid[2]), 1, kMostPrograms);
    const Value end =
        arith::AddIOp::create(rewriter, total, arith::RemSIOp::create(rewriter, total, rewriter.index(cluster)));
    const Value last = arith::SubIOp::create(rewriter, total, rewriter.index(1));
    const Value block = tile::ProgramIdOp::create(rewriter, 0), blocks = tile::NumProgramsOp::create(rewriter, 0);
    auto loop = scf::ForOp::create(rewriter, block, end, blocks);
    loop->setAttr(tile::kIndependent, rewriter.getUnitAttr());
    Block& body = *loop.getBody();
    body.getOperations().splice(body.begin(), kernel.front().getOperations(), std::next(loop->getIterator()),
                                kernel.front().getTerminator()->getIterator());

    rewriter.setInsertionPointToStart(&body);
    const Value number = loop.getInductionVar();
    const Place own = placeOf(arith::MinSIOp::create(rewriter, number, last));
    if (cluster > 1) {
      const Value other = arith::XOrIOp::create(rewriter, number, rewriter.index(1));
      const Place partner = placeOf(arith::MinSIOp::create(rewriter, other, last));
      const Value isReal = arith::CmpIOp::create(rewriter, Predicate::slt, number, total);
      for (const tgpu::LoadTensorOp load : loads) compareWithPartner(load, partner);
      for (Operation* store : collect<tile::StoreOp, tile::StoreViewOp, tgpu::StoreTensorOp>(kernel))
        guard(store, isReal);
    }
    for (tile::ProgramIdOp id : ids) replaceOp(id, own[id.getAxis()]);
    for (tile::NumProgramsOp count : counts) replaceOp(count, grid[count.getAxis()]);
    kernel->setAttr(tgpu::kPersistentCluster, rewriter.getI32IntegerAttr(static_cast<int>(cluster)));
  }

 private:
  Value addParameter() {
    const unsigned position = kernel.getNumArguments();
    (void)kernel.insertArgument(position, rewriter.getI32Type(), {}, kernel.getLoc());
    return arith::ExtSIOp::create(rewriter, rewriter.getI64Type(), kernel.getArgument(position));
  }

  Value within(Value value, int64_t low, int64_t high) {
    auto assume = tile::AssumeOp::create(rewriter, value.getType(), value);
    assume.setMin(low);
    assume.setMax(high);
    return assume;
  }

  Value multiply(Value a, Value b) { return arith::MulIOp::create(rewriter, a, b); }

  Place placeOf(Value number) {
    const Value row = arith::DivSIOp::create(rewriter, number, grid[0]);
    return {arith::RemSIOp::create(rewriter, number, grid[0]), arith::RemSIOp::create(rewriter, row, grid[1]),
            arith::DivSIOp::create(rewriter, row, grid[1])};
  }

  /// `value` as the program at `place` computes it. Each new op follows its original, so that it runs as often.
  Value asSeenFrom(Value value, const Place& place) {
    Operation* op = value.getDefiningOp();
    if (!op) return value;
    if (auto id = dyn_cast<tile::ProgramIdOp>(op)) return place[id.getAxis()];
    if (const Value known = partnerValues.lookup(value)) return known;
    const auto operands =
        llvm::map_to_vector(op->getOperands(), [&](Value operand) { return asSeenFrom(operand, place); });
    if (llvm::equal(operands, op->getOperands())) return partnerValues[value] = value;
    Rewriter after(op->getNextNode());
    Operation* copy = after.clone(*op);
    copy->setOperands(operands);
    return partnerValues[value] = copy->getResult(cast<OpResult>(value).getResultNumber());
  }

  void compareWithPartner(tgpu::LoadTensorOp load, const Place& partner) {
    Rewriter before(load);
    Value isCommon;
    for (const Value coordinate : load.getCoordinates())
      isCommon = before.both(isCommon,
                             arith::CmpIOp::create(before, Predicate::eq, coordinate, asSeenFrom(coordinate, partner)));
    load.getCommonMutable().assign(isCommon);
  }

  static void guard(Operation* store, Value condition) {
    Rewriter before(store);
    store->moveBefore(scf::IfOp::create(before, condition).thenYield());
  }

  func::FuncOp kernel;
  int64_t cluster;
  Rewriter rewriter;
  Place grid;
  DenseMap<Value, Value> partnerValues;
};

}  // namespace

LogicalResult persistPrograms(func::FuncOp kernel) {
  const auto loads = collect<tgpu::LoadTensorOp>(kernel);
  if (loads.empty()) return success();
  const int64_t askedCluster = integerOption(kernel, tile::kCluster, 0);
  // Programs of uneven length are better handed out by the GPU, as blocks fall idle.
  if (integerOption(kernel, tile::kPersistent, askedCluster > 1 || hasEvenWork(loads)) == 0) return success();
  if (const auto exits = collect<tile::ExitOp>(kernel); !exits.empty()) {
    emitRemark(exits.front()->getLoc()) << "the kernel is not persistent: a program may end here";
    return success();
  }
  const bool isLarge = warpsOf(kernel) > kGroupWarps && llvm::any_of(collect<tile::DotOp>(kernel), usesWgmma);
  int64_t cluster = askedCluster != 0 ? askedCluster : isLarge ? 2 : 1;
  if (const StringRef reason = cluster > 1 ? clusterObstacle(kernel, loads) : ""; !reason.empty()) {
    if (askedCluster > 1) emitRemark(loads.front()->getLoc()) << "the kernel has no clusters: " << reason;
    cluster = 1;
  }
  Persister(kernel, cluster).run(loads);
  return success();
}

}  // namespace tw::compiler
