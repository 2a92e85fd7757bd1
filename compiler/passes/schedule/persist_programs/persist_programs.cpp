// A block of threads runs one program after another, so that the producer loads for the next while the consumers finish
// this one. The two programs of a cluster run in step, and a box that both load is read once.

#include "compiler/analysis/dots.h"
#include "compiler/analysis/memory_order.h"
#include "compiler/analysis/warp_roles.h"
#include "compiler/diagnostics.h"
#include "compiler/options.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/schedule/persist_programs/partners.h"

using namespace mlir;

namespace tw::compiler {
namespace {

/// The runtime refuses a larger grid.
constexpr int64_t kMostPrograms = INT32_MAX - 1;

/// Whether every program loads the same number of boxes.
bool hasEvenWork(ArrayRef<tgpu::LoadTensorOp> loads) {
  ScalarSlice control;
  for (Operation* load : loads) control.addControlOf(load);
  return !control.dependsOnProgram();
}

uint64_t writtenAliases(func::FuncOp kernel, const AxisAnalysis& axisInfo) {
  uint64_t written = 0;
  kernel.walk([&](Operation* op) { written |= writesGlobal(op) ? axisInfo[pointersOf(op)].aliasSet : 0; });
  return written;
}

/// The loads, other than by TMA, of memory that the kernel writes.
SmallVector<Operation*> loadsOfWritten(func::FuncOp kernel) {
  const auto loads = collect<tile::LoadOp, tile::LoadViewOp>(kernel);
  if (loads.empty()) return {};
  const AxisAnalysis axisInfo(kernel);
  const uint64_t written = writtenAliases(kernel, axisInfo);
  return llvm::filter_to_vector(loads,
                                [&](Operation* load) { return (axisInfo[pointersOf(load)].aliasSet & written) != 0; });
}

/// A loop that may go round until another program acts, as in a grid barrier, a lock or a look-back. Null if none.
Operation* findWait(func::FuncOp kernel) {
  for (tile::InlinePtxOp ptx : collect<tile::InlinePtxOp>(kernel))
    if (!ptx.getPure() && ptx.getText().contains("bra")) return ptx;
  if (collect<scf::WhileOp>(kernel).empty()) return nullptr;
  const AxisAnalysis axisInfo(kernel);
  const uint64_t written = writtenAliases(kernel, axisInfo);
  Operation* wait = nullptr;
  kernel.walk([&](Operation* op) {
    const bool readsWritten =
        pointersOf(op) && op->getNumResults() != 0 && (axisInfo[pointersOf(op)].aliasSet & written) != 0;
    if (!wait && (readsWritten || (synchronizes(op) && !bindsProducer(op)))) wait = op->getParentOfType<scf::WhileOp>();
  });
  return wait;
}

/// Whether a loop or branch of the slice passes on a value that may differ between programs.
bool carriesProgramId(const ScalarSlice& slice) {
  ScalarSlice carried;
  for (Operation* op : slice.ops())
    for (const Value result : op->getResults())
      if (op->getNumRegions() != 0 && slice.contains(result)) carried.addValue(result);
  return carried.dependsOnProgram();
}

/// Whether any float becomes an integer, and so perhaps an index.
bool turnsFloatsIntoIndices(func::FuncOp kernel) {
  return hasOp(kernel, [](Operation* op) {
    return op->getNumOperands() == 1 && op->getNumResults() == 1 &&
           isa<FloatType>(getElementTypeOrSelf(op->getOperand(0))) &&
           isa<IntegerType>(getElementTypeOrSelf(op->getResult(0))) && tile::bitsOf(op->getResult(0).getType()) > 1;
  });
}

StringRef clusterObstacle(func::FuncOp kernel, ArrayRef<tgpu::LoadTensorOp> loads) {
  if (!targetOf(kernel).has_multicast) return "the target has no multicast; leave `cluster` unset";
  if (!hasEvenWork(loads))
    return "its programs may not all make the same loads; give every program the same loop bounds";
  // A repeat gets made-up values for these, which must not become addresses.
  if (llvm::any_of(loadsOfWritten(kernel), [&](Operation* load) {
        return !isa<FloatType>(getElementTypeOrSelf(load->getResult(0))) || turnsFloatsIntoIndices(kernel);
      }))
    return "it loads integers from memory that it may write; write to another buffer, or leave `cluster` unset";
  // A cluster that the grid does not fill repeats the last program, and only stores can be left out of a repeat.
  if (hasOp(kernel, [](Operation* op) {
        return isa<tile::AtomicOp, tile::AtomicCasOp, scf::WhileOp>(op) || (synchronizes(op) && !bindsProducer(op));
      }))
    return "it has atomics, barriers or a while loop; remove them, or leave `cluster` unset";
  // The peer multicasts without waiting for this program's consumers, and each works out the other's position.
  const AxisAnalysis axisInfo(kernel);
  const MemoryOrder order(kernel, axisInfo);
  if (llvm::any_of(loads, [&](Operation* load) { return order.mayOverwrite(kernel, load); }))
    return "it may write what TMA reads; write to another buffer, or leave `cluster` unset";
  const ScalarSlice slice = order.producerSlice();
  return slice.messages().empty() && !carriesProgramId(slice)
             ? ""
             : "a load's position depends on a tile or on an earlier iteration; compute it from the loop's counter, or "
               "leave `cluster` unset";
}

Value addGridParameter(Rewriter& rewriter, func::FuncOp kernel) {
  const unsigned position = kernel.getNumArguments();
  (void)kernel.insertArgument(position, rewriter.getI32Type(), {}, kernel.getLoc());
  const Value count = arith::ExtSIOp::create(rewriter, rewriter.getI64Type(), kernel.getArgument(position));
  return rewriter.within(count, 1, kMostPrograms);
}

void guardStores(func::FuncOp kernel, Value condition) {
  for (Operation* store : collect<tile::StoreOp, tile::StoreViewOp, tgpu::StoreTensorOp>(kernel)) {
    Rewriter before(store);
    store->moveBefore(scf::IfOp::create(before, condition).thenYield());
  }
}

/// A repeat would race with the stores of the program that it repeats.
void guardLoads(ArrayRef<Operation*> loads, Value condition) {
  for (Operation* load : loads) {
    Rewriter before(load);
    if (auto plain = dyn_cast<tile::LoadOp>(load))
      plain.getMaskMutable().assign(before.both(plain.getMask(), before.splat(condition, plain.getType())));
    else if (auto sizes = cast<tile::LoadViewOp>(load).getSizesMutable(); !sizes.empty())
      sizes[0].set(arith::SelectOp::create(before, condition, sizes[0].get(), before.index(0)));
  }
}

void persist(func::FuncOp kernel, ArrayRef<tgpu::LoadTensorOp> loads, int64_t cluster) {
  const auto ids = collect<tile::ProgramIdOp>(kernel);
  const auto counts = collect<tile::NumProgramsOp>(kernel);
  const GridOrder order(loads);
  const auto unstable = cluster > 1 ? loadsOfWritten(kernel) : SmallVector<Operation*>();
  Rewriter rewriter(&kernel.front().front());
  rewriter.setLoc(kernel.getLoc());
  Place grid;
  Value total = rewriter.index(1);
  for (Value& count : grid) {
    count = addGridParameter(rewriter, kernel);
    total = rewriter.within(arith::MulIOp::create(rewriter, total, count), 1, kMostPrograms);
  }
  const Value last = arith::SubIOp::create(rewriter, total, rewriter.index(1));
  const Value lastOfCluster = arith::OrIOp::create(rewriter, last, rewriter.index(cluster - 1));
  const Value end = arith::AddIOp::create(rewriter, lastOfCluster, rewriter.index(1));
  const Value block = tile::ProgramIdOp::create(rewriter, 0), blocks = tile::NumProgramsOp::create(rewriter, 0);
  auto loop = scf::ForOp::create(rewriter, block, end, blocks);
  loop->setAttr(tile::kIndependent, rewriter.getUnitAttr());
  Block& body = *loop.getBody();
  body.getOperations().splice(body.begin(), kernel.front().getOperations(), std::next(loop->getIterator()),
                              kernel.front().getTerminator()->getIterator());

  rewriter.setInsertionPointToStart(&body);
  SmallVector<Place> places;
  for (const int64_t bits : llvm::seq(cluster)) {
    const Value number = arith::XOrIOp::create(rewriter, loop.getInductionVar(), rewriter.index(bits));
    places.push_back(order.placeOf(rewriter, arith::MinSIOp::create(rewriter, number, last), grid));
  }
  if (cluster > 1) {
    const Value isNoRepeat = arith::CmpIOp::create(rewriter, arith::CmpIPredicate::slt, loop.getInductionVar(), total);
    guardStores(kernel, isNoRepeat);
    guardLoads(unstable, isNoRepeat);
    compareWithPartner(loads, places.back());
  }
  for (tile::ProgramIdOp id : ids) replaceOp(id, places.front()[id.getAxis()]);
  for (tile::NumProgramsOp count : counts) replaceOp(count, grid[count.getAxis()]);
  kernel->setAttr(tgpu::kPersistentCluster, rewriter.getI32IntegerAttr(static_cast<int>(cluster)));
}

}  // namespace

LogicalResult persistPrograms(func::FuncOp kernel) {
  const auto loads = collect<tgpu::LoadTensorOp>(kernel);
  // Programs that meet must run at the same time, and so each needs a block of its own.
  if (loads.empty() || !collect<tile::GridBarrierOp, tile::ClusterGatherOp>(kernel).empty()) return success();
  const int64_t askedCluster = integerOption(kernel, tile::kCluster, 0);
  // Programs of uneven length are better handed out by the GPU, as blocks fall idle.
  if (integerOption(kernel, tile::kPersistent, askedCluster > 1 || hasEvenWork(loads)) == 0) return success();
  if (const auto exits = collect<tile::ExitOp>(kernel); !exits.empty()) {
    remark(exits.front(), Missed::persistence, "the kernel is not persistent",
           "a program may end here; launch only programs that have work, or mask their stores");
    return success();
  }
  // The program that is waited for might be queued behind this one, in the same block.
  if (Operation* wait = findWait(kernel)) {
    remark(wait, Missed::persistence, "the kernel is not persistent",
           "a program may wait for another here; combine their results with atomics or in a second kernel");
    return success();
  }
  const bool isLarge = warpsOf(kernel) > kGroupWarps && llvm::any_of(collect<tile::DotOp>(kernel), usesWgmma);
  int64_t cluster = askedCluster != 0 ? askedCluster : isLarge ? 2 : 1;
  if (const StringRef reason = cluster > 1 ? clusterObstacle(kernel, loads) : ""; !reason.empty()) {
    if (askedCluster > 1) remark(loads.front(), Missed::persistence, "the kernel has no clusters", reason);
    cluster = 1;
  }
  persist(kernel, loads, cluster);
  return success();
}

}  // namespace tw::compiler
