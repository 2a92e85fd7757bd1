#include "compiler/analysis/dots.h"

#include "compiler/analysis/warp_roles.h"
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

std::vector<DotPlan> fmaPlans(tile::DotOp dot) {
  const layout::Shape shape = dot.getType().getShape();
  const int64_t n = std::ssize(shape) - 1;
  const auto depth = static_cast<double>(dot.getLhs().getType().getShape().back());
  std::vector<DotPlan> plans;
  for (const int64_t run : {4, 2, 1})
    for (const int64_t lanes : {8, 16}) {
      layout::Point runs(shape.size(), 1);
      runs[n] = std::min(run, shape[n]);
      Layout layout = layout::blocked(shape, runs, layout::orderFrom(n, shape.size()), warpsOf(dot), 1, lanes);
      const double reads = registersAlong(layout, n - 1) / 4 + registersAlong(layout, n) / static_cast<double>(runs[n]);
      plans.push_back({tgpu::Unit::Fma, layout, depth * (static_cast<double>(layout.registerCount()) + 4 * reads)});
    }
  return plans;
}

/// `wgmma` cannot spill its accumulator.
bool fitsRegisters(tile::DotOp dot, const Layout& accumulator) {
  constexpr int64_t kOtherRegisters = 32;
  const Type element = dot.getLhs().getType().getElementType();
  const bool isPromoted = isa<FloatType>(element) && tile::bitsOf(element) == 8 && !dot.getFastAccumulate();
  return accumulator.registerCount() * (isPromoted ? 2 : 1) + kOtherRegisters <= WarpRoles::of(dot).consumerRegisters;
}

std::vector<DotPlan> tensorCorePlans(tile::DotOp dot, tgpu::Unit unit) {
  const layout::Shape shape = dot.getType().getShape();
  const int64_t n = std::ssize(shape) - 1, m = n - 1, warps = warpsOf(dot);
  const auto steps = static_cast<double>(llvm::divideCeilSigned(
      dot.getLhs().getType().getShape().back(), depthOfStep(unit, tgpu::bytesOf(dot.getLhs().getType()))));
  const auto shares = [&](int64_t left, int64_t units) {
    return llvm::filter_to_vector(llvm::seq_inclusive<int64_t>(1, left),
                                  [&](int64_t share) { return left % share == 0 && share < 2 * units; });
  };
  std::vector<DotPlan> plans;
  for (const int64_t batch : shares(warps, m > 0 ? shape[0] : 1))
    for (const int64_t down : shares(warps / batch, llvm::divideCeilSigned(shape[m], 16)))
      for (const int64_t across : shares(warps / batch / down, llvm::divideCeilSigned(shape[n], 8))) {
        Layout layout = layout::accumulator(shape, {down, across, batch}, warps);
        const double rows = registersAlong(layout, m) / 2, columns = registersAlong(layout, n) / 2;
        const double batches = m > 0 ? registersAlong(layout, 0) : 1;
        if (unit == tgpu::Unit::MmaSync)
          plans.push_back({unit, layout, steps * batches * (2 * rows * columns + 4 * rows + 2 * columns)});
        else if (down % kGroupWarps == 0 && fitsRegisters(dot, layout))
          plans.push_back({unit, layout, steps * batches * rows * (columns + 4)});
      }
  return plans;
}

}  // namespace

bool couldUseWgmma(tile::DotOp dot) {
  return targetOf(dot).isHopper() && usesTensorCores(dot) && allows(dot, tile::kSwizzle);
}

StringRef wgmmaObstacle(tile::DotOp dot) {
  if (warpsOf(dot) % kGroupWarps != 0) return "the kernel's warps are not a multiple of 4";
  if (dot.getType().getShape().drop_back().back() <= 32) return "it has 32 rows or fewer, and wgmma takes 64";
  return tensorCorePlans(dot, tgpu::Unit::Wgmma).empty() ? "its result does not fit in registers" : "";
}

std::vector<DotPlan> plansFor(tile::DotOp dot) {
  if (!usesTensorCores(dot)) return fmaPlans(dot);
  return tensorCorePlans(dot, usesWgmma(dot) ? tgpu::Unit::Wgmma : tgpu::Unit::MmaSync);
}

tgpu::Unit unitFor(tile::DotOp dot) {
  for (const DotPlan& plan : plansFor(dot))
    if (plan.accumulator == tgpu::layoutOf(dot.getType())) return plan.unit;
  return tgpu::Unit::Fma;
}

int64_t depthOfStep(tgpu::Unit unit, int64_t elementBytes) {
  return (unit == tgpu::Unit::Fma ? 16 : 32) / elementBytes;
}

std::optional<Layout> lhsFragmentsFor(tile::DotOp dot, const Layout& accumulator) {
  const RankedTensorType lhs = dot.getLhs().getType();
  if (!usesTensorCores(dot) || accumulator.lanes() != layout::accumulator(dot.getType().getShape(), {}, 1).lanes())
    return std::nullopt;
  return layout::lhsFragments(accumulator, lhs.getRank(), lhs.getShape().back(), 4 / tgpu::bytesOf(lhs));
}

}  // namespace tw::compiler
