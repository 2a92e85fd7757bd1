#include "compiler/analysis/dots.h"

#include "compiler/analysis/accesses.h"
#include "compiler/analysis/budget.h"
#include "compiler/options.h"
#include "dialects/layout/families.h"

using namespace mlir;

namespace tw::compiler {
namespace {

using layout::Layout;

bool usesTensorCores(tile::DotOp dot) { return tile::bitsOf(dot.getLhs().getType()) < 32 || dot.getTf32(); }

double registersAlong(const Layout& layout, int64_t dim) {
  return static_cast<double>(layout.registerCount()) / static_cast<double>(layout.collapsed({dim}).registerCount());
}

/// Whether a right operand comes from memory with neighbours along K together, as it then lies in shared memory.
bool isDenseAlongDepth(Value operand, const AxisAnalysis& axisInfo) {
  int64_t dim = std::ssize(tile::shapeOf(operand.getType())) - 2;
  while (auto permute = operand.getDefiningOp<tile::PermuteOp>()) {
    dim = permute.getOrder()[dim];
    operand = permute->getOperand(0);
  }
  if (auto load = operand.getDefiningOp<tgpu::LoadTensorOp>()) return std::cmp_equal(load.getInner(), dim);
  auto load = operand.getDefiningOp<tile::LoadOp>();
  return load && axisInfo[pointersOf(load)].runs[dim].length > 1 &&
         axisInfo[pointersOf(load)].runs[dim].step == tgpu::bytesOf(load.getType());
}

/// Neighbouring lanes take two rows. Lanes then read each operand in pairs, which halves the passes of a wide load.
Layout withPairedLanes(const Layout& layout, int64_t m) {
  layout::Digits lanes = layout.lanes();
  auto* rows = llvm::find_if(lanes, [&](layout::Digit digit) { return digit.isAlong(m); });
  if (rows == lanes.end()) return layout;
  const layout::Digit pair{2, m, rows->stride};
  *rows = {rows->radix / 2, m, 2 * rows->stride};
  lanes.insert(lanes.begin(), pair);
  return {layout.registers(), lanes, layout.warps()};
}

std::vector<DotPlan> fmaPlans(tile::DotOp dot, bool rhsIsAlongDepth) {
  const layout::Shape shape = dot.getType().getShape();
  const int64_t n = std::ssize(shape) - 1;
  const auto depth = static_cast<double>(dot.getLhs().getType().getShape().back());
  std::vector<DotPlan> plans;
  for (const int64_t run : {4, 2, 1})
    for (const int64_t lanes : {8, 16}) {
      layout::Point runs(shape.size(), 1);
      runs[n] = std::min(run, shape[n]);
      const Layout layout = withPairedLanes(
          layout::blocked(shape, runs, layout::orderFrom(n, shape.size()), warpsOf(dot), 1, lanes), n - 1);
      // Along K, a thread's columns are rows of the buffer, and lanes that are a run of rows apart meet in a bank.
      const auto together = static_cast<double>(runs[n]);
      const double reads = registersAlong(layout, n - 1) / 4 +
                           registersAlong(layout, n) * (rhsIsAlongDepth ? together / 4 : 1 / together);
      plans.push_back({tgpu::Unit::Fma, layout, depth * (static_cast<double>(layout.registerCount()) + 4 * reads)});
    }
  return plans;
}

/// `wgmma` cannot spill its accumulator.
bool fitsRegisters(tile::DotOp dot, const Layout& accumulator) {
  const int64_t own = accumulator.registerCount(), depth = dot.getLhs().getType().getShape().back();
  int64_t partial = tile::isFp8(dot.getLhs().getType()) && !dot.getFastAccumulate() ? own : 0;
  if (depth <= kPromotionDepth && startsFromZero(dot)) partial = 0;
  // In a loop, split-accumulators promotes a half at a time.
  const bool isOnlyAccumulated = isa<scf::ForOp>(dot->getParentOp()) && isa<BlockArgument>(dot.getAcc()) &&
                                 dot.getAcc().hasOneUse() && dot->hasOneUse() &&
                                 *dot->user_begin() == dot->getBlock()->getTerminator();
  if (depth == kPromotionDepth && isOnlyAccumulated) partial /= 2;
  return own + partial <= registersFor(Counted::Accumulator, dot);
}

std::vector<DotPlan> tensorCorePlans(tile::DotOp dot, tgpu::Unit unit) {
  const layout::Shape shape = dot.getType().getShape();
  const int64_t n = std::ssize(shape) - 1, m = n - 1, warps = warpsOf(dot);
  const auto steps = static_cast<double>(
      llvm::divideCeilSigned(dot.getLhs().getType().getShape().back(),
                             depthOfStep(targetOf(dot), unit, tgpu::bytesOf(dot.getLhs().getType()))));
  const auto shares = [&](int64_t left, int64_t units) {
    return llvm::filter_to_vector(llvm::seq_inclusive<int64_t>(1, left),
                                  [&](int64_t share) { return left % share == 0 && share < 2 * units; });
  };
  std::vector<DotPlan> plans;
  for (const int64_t batch : shares(warps, m > 0 ? shape[0] : 1))
    for (const int64_t down : shares(warps / batch, llvm::divideCeilSigned(shape[m], targetOf(dot).mma.m)))
      for (const int64_t across : shares(warps / batch / down, llvm::divideCeilSigned(shape[n], targetOf(dot).mma.n))) {
        Layout layout = layout::accumulator(shape, {down, across, batch}, warps);
        const double rows = registersAlong(layout, m) / 2, columns = registersAlong(layout, n) / 2;
        const double batches = m > 0 ? registersAlong(layout, 0) : 1;
        if (unit == tgpu::Unit::MmaSync)
          plans.push_back({unit, layout, steps * batches * (2 * rows * columns + 4 * rows + 2 * columns)});
        else if (down % targetOf(dot).wgmma.warps == 0 && fitsRegisters(dot, layout))
          plans.push_back({unit, layout, steps * batches * rows * (columns + 4)});
      }
  return plans;
}

std::vector<DotPlan> tensorCorePlans(tile::DotOp dot) {
  return tensorCorePlans(dot, usesWgmma(dot) ? tgpu::Unit::Wgmma : tgpu::Unit::MmaSync);
}

}  // namespace

bool startsFromZero(tile::DotOp dot) {
  auto splat = dot.getAcc().getDefiningOp<tile::SplatOp>();
  return tile::isZero(splat ? splat.getSource() : dot.getAcc());
}

bool couldUseWgmma(tile::DotOp dot) {
  return targetOf(dot).has_wgmma && usesTensorCores(dot) && allows(dot, tile::kSwizzle);
}

StringRef wgmmaObstacle(tile::DotOp dot) {
  if (warpsOf(dot) % targetOf(dot).wgmma.warps != 0) return "the kernel's warps are not a multiple of 4; use 4 or 8";
  if (dot.getType().getShape().drop_back().back() <= targetOf(dot).wgmma.m / 2)
    return "it has 32 rows or fewer, and wgmma takes 64; use a taller tile, or transpose the matmul";
  return tensorCorePlans(dot, tgpu::Unit::Wgmma).empty()
             ? "its result does not fit in registers; use more warps or a smaller tile"
             : "";
}

std::vector<DotPlan> plansFor(tile::DotOp dot, const AxisAnalysis& axisInfo) {
  return usesTensorCores(dot) ? tensorCorePlans(dot) : fmaPlans(dot, isDenseAlongDepth(dot.getRhs(), axisInfo));
}

tgpu::Unit unitFor(tile::DotOp dot) {
  if (usesTensorCores(dot))
    for (const DotPlan& plan : tensorCorePlans(dot))
      if (plan.accumulator == tgpu::layoutOf(dot.getType())) return plan.unit;
  return tgpu::Unit::Fma;
}

int64_t columnsOfWarp(RankedTensorType accumulator) {
  const Layout& layout = tgpu::layoutOf(accumulator);
  return 4 * layout.registerCount() / layout.collapsed({accumulator.getRank() - 1}).registerCount();
}

int64_t depthOfStep(const TargetInfo& target, tgpu::Unit unit, int64_t elementBytes) {
  if (unit == tgpu::Unit::Fma) return kVectorBytes / elementBytes;
  return (unit == tgpu::Unit::Wgmma ? target.wgmma : target.mma).k_bytes / elementBytes;
}

std::optional<Layout> lhsFragmentsFor(tile::DotOp dot, const Layout& accumulator) {
  const RankedTensorType lhs = dot.getLhs().getType();
  if (!usesTensorCores(dot) || accumulator.lanes() != layout::accumulator(dot.getType().getShape(), {}, 1).lanes())
    return std::nullopt;
  // A sum along K may go in any order, if both operands agree. So `mma.sync` takes tf32 in pairs, as an accumulator has
  // it.
  const bool inPairs = dot.getTf32() && lhs.getShape().back() % 16 == 0 && !usesWgmma(dot);
  return layout::lhsFragments(accumulator, lhs.getRank(), lhs.getShape().back(), inPairs ? 2 : 4 / tgpu::bytesOf(lhs));
}

}  // namespace tw::compiler
