// Throughputs are from "Arithmetic Instructions" in the CUDA Programming Guide. A warpgroup has one warp on each of a
// multiprocessor's four schedulers, and each of those issues one instruction in a cycle.

#include "compiler/passes/schedule/schedule_loops/costs.h"

#include <mlir/Dialect/Math/IR/Math.h>

#include "compiler/analysis/accesses.h"
#include "compiler/analysis/budget.h"
#include "compiler/analysis/dots.h"
#include "compiler/analysis/warp_roles.h"
#include "compiler/options.h"
#include "compiler/passes/rewriting.h"

using namespace mlir;

namespace tw::compiler {
namespace {

/// The special function unit of a scheduler serves 4 lanes in a cycle.
constexpr double kSfuCycles = 8;
constexpr double kSharedBytesPerCycle = 128;
constexpr double kShuffleLatency = 24;
/// For a loop whose length is not known.
constexpr double kIterations = 8;
/// Of iterations in which a branch is taken. Most branches in a loop of dots handle its edges.
constexpr double kShareOfBranch = 0.125;

double elementsOf(Value value) {
  return isTile(value) ? static_cast<double>(tgpu::layoutOf(value).registerCount()) : 1;
}

double wordsOf(Value value) { return isTile(value) ? static_cast<double>(registersOf(value)) : 1; }

/// Of moving a tile between registers and memory, in vectors.
Cost ofTransfer(Value tile, double latency) {
  const double words = wordsOf(tile);
  return {
      .alu = words / 2, .shared = words * 4 * layout::kLanes * kGroupWarps / kSharedBytesPerCycle, .latency = latency};
}

Cost ofMma(tgpu::MmaOp mma) {
  const tgpu::BufferType rhs = mma.getRhs().getType();
  const auto depth = static_cast<double>(rhs.getShape().drop_back().back());
  const double elements = elementsOf(mma), depthBytes = depth * static_cast<double>(rhs.getElementBytes());
  if (mma.getUnit() == tgpu::Unit::Fma) return {.alu = elements * depth};
  const bool isWgmma = mma.getUnit() == tgpu::Unit::Wgmma;
  const MmaShape& shape = isWgmma ? targetOf(mma).wgmma : targetOf(mma).mma;
  const double outputs = elements * layout::kLanes * kGroupWarps;
  const auto columns = static_cast<double>(columnsOfWarp(mma.getType()));
  const double rows = outputs / columns, lhsRows = isTile(mma.getLhs()) ? 0 : rows;
  // Each `wgmma` reads its columns of the right operand again; with `mma.sync` each warp does, once.
  const double rhsColumns = columns * (isWgmma ? rows / shape.m : kGroupWarps);
  return {.tensor = outputs * depthBytes / shape.flops_per_cycle,
          .shared = (lhsRows + rhsColumns) * depthBytes / kSharedBytesPerCycle};
}

bool isFusedIntoAdd(Operation* op) {
  return isa<arith::MulFOp>(op) && op->hasOneUse() && isa<arith::AddFOp, arith::SubFOp>(*op->user_begin());
}

Cost ofArithmetic(Operation* op) {
  const Value result = op->getResult(0);
  if (isa<tgpu::BufferType>(result.getType())) return {};
  // The emitter keeps one base for all the elements of a tile of indices.
  const bool isIndex = tile::bitsOf(result.getType()) == 64 && !isa<FloatType>(getElementTypeOrSelf(result));
  if (isIndex || op->getNumOperands() == 0 || isa<arith::BitcastOp, tile::SplatOp>(op) || isFusedIntoAdd(op)) return {};
  const bool isFunction = isa<math::MathDialect>(op->getDialect()) && !isa<math::FmaOp, math::AbsFOp>(op);
  if (isFunction || isa<arith::DivFOp, tile::MathOp>(op))
    return {.alu = 2 * elementsOf(result), .sfu = kSfuCycles * elementsOf(result)};
  // Only arithmetic takes two narrow floats at once.
  const bool isPacked = isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, math::FmaOp>(op);
  return {.alu = isPacked ? wordsOf(result) : elementsOf(result)};
}

}  // namespace

Cost& Cost::operator+=(const Cost& other) {
  tensor += other.tensor;
  alu += other.alu;
  sfu += other.sfu;
  shared += other.shared;
  // The waits within one task mostly overlap.
  latency = std::max(latency, other.latency);
  return *this;
}

Cost Cost::of(Operation* op) {
  if (auto mma = dyn_cast<tgpu::MmaOp>(op)) return ofMma(mma);
  if (auto move = dyn_cast<tgpu::MoveOp>(op)) return move.getShuffle() ? ofTransfer(move, kShuffleLatency) : Cost();
  if (isa<tgpu::WarpReduceOp, tgpu::ScanOp>(op))
    return {.alu = elementsOf(op->getOperand(0)) * op->getNumResults(), .latency = 2 * kShuffleLatency};
  if (isa<tgpu::ReadOp, tgpu::GatherOp>(op)) return ofTransfer(op->getResult(0), kShuffleLatency);
  if (isa<tgpu::WriteOp, tgpu::StoreTensorOp>(op)) return ofTransfer(op->getOperand(0), kBarrierLatency);
  // Nothing waits for a store, nor for a load that only the next iteration uses.
  if (const Value data = dataOf(op))
    return ofTransfer(data, llvm::all_of(op->getUsers(), llvm::IsaPred<scf::YieldOp>) ? 0 : kLoadLatency);
  if (op->getNumRegions() == 0) return op->getNumResults() == 0 ? Cost{.alu = 1} : ofArithmetic(op);
  Cost inner;
  for (Region& region : op->getRegions())
    for (Operation& each : region.getOps()) inner += of(&each);
  const double times = isa<LoopLikeOpInterface>(op) ? kIterations : kShareOfBranch;
  return {times * inner.tensor, times * inner.alu, times * inner.sfu, times * inner.shared, times * inner.latency};
}

}  // namespace tw::compiler
