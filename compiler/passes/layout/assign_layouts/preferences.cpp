#include "compiler/passes/layout/assign_layouts/preferences.h"

#include "compiler/analysis/accesses.h"
#include "compiler/analysis/dots.h"
#include "compiler/analysis/tensor_copies.h"
#include "compiler/options.h"
#include "compiler/passes/layout/assign_layouts/problem.h"
#include "dialects/layout/families.h"

using namespace mlir;

namespace tw::compiler {
namespace {

using layout::Layout;

/// Prices an access by its instructions, and by the sectors and cache lines that each touches.
struct AccessModel {
  double operator()(const Layout& layout) const {
    int64_t vector = 1;
    bool halvesSectors = false;
    for (auto [dim, widest] : llvm::enumerate(vectors)) {
      vector = std::max(vector, std::min(widest, powerOfTwoIn(layout.run(dim))));
      halvesSectors |= widest * storedBytes == kVectorBytes && layout.run(dim) % (2 * widest) == 0;
    }
    std::array<int64_t, layout::kLanes> addresses{};
    int64_t filled = 1;
    for (const layout::Digit& digit : layout.lanes()) {
      for (int64_t lane = filled; lane < filled * digit.radix; ++lane)
        addresses[lane] = addresses[lane - filled] + digit.stride * strides[digit.dim];
      filled *= digit.radix;
    }
    llvm::sort(addresses);
    const auto distinct = [&](int64_t bytes) {
      double count = 1;
      for (size_t lane = 1; lane < addresses.size(); ++lane)
        count += addresses[lane] / bytes != addresses[lane - 1] / bytes;
      return count;
    };
    const int64_t instructions = layout.registerCount() / vector;
    // The L1 cache serves a load the other half of a sector, but each half of a store goes to L2 alone. Storing runs of
    // 64 bytes from each lane took an H100 twice as long as a trip through shared memory.
    return static_cast<double>(instructions) * (2 + distinct(32) * (halvesSectors ? 0.75 : 0.25) + distinct(128) / 2);
  }

  layout::Point vectors, strides;
  /// Of an element; 0 for any access but a store.
  int64_t storedBytes = 0;
};

}  // namespace

Preference::Option Preference::decide(const Layout& around) const {
  Option best{around, costIn ? costIn(around) : std::numeric_limits<double>::infinity()};
  for (const Option& option : options) {
    double cost = option.cost;
    for (const int64_t bytes : convertedBytes) cost += conversionCost(around, option.layout, bytes);
    if (cost < best.cost) best = {option.layout, cost};
  }
  return best;
}

Preference accessPreference(Operation* access, const AxisInfo& pointers) {
  const Type type = dataOf(access).getType();
  const layout::Shape shape = tile::shapeOf(type);
  const int64_t bytes = tgpu::bytesOf(type);
  const bool canVectorize = isa<tile::LoadOp, tile::StoreOp>(access);
  AccessModel model{.storedBytes = isa<tile::StoreOp>(access) ? bytes : 0};
  std::optional<int64_t> fastest;
  for (auto [dim, run] : llvm::enumerate(pointers.runs)) {
    model.vectors.push_back(canVectorize ? widestVector(pointers, dim, bytes) : 1);
    const bool isKnown = run.length > 1 && run.step > -kUnbounded && run.step < kUnbounded;
    // An unknown stride is taken to be far, and unlike that of any other dimension.
    model.strides.push_back(isKnown ? std::abs(run.step)
                                    : kUnbounded * static_cast<int64_t>(dim + 1) + 4096 * dim * dim);
    if (isKnown && run.step != 0 && (!fastest || model.strides[dim] <= model.strides[*fastest])) fastest = dim;
  }
  if (!fastest) {
    // With nothing known, neighbours in the last dimension are the likeliest to be near one another.
    fastest = std::ssize(shape) - 1;
    while (*fastest > 0 && model.strides[*fastest] == 0) --*fastest;
    if (model.strides[*fastest] != 0) model.strides[*fastest] = 2 * bytes;
  }
  Preference preference{.costIn = model, .hasVectors = model.vectors[*fastest] > 1};
  for (int64_t vector = model.vectors[*fastest]; vector >= 1; vector /= 2) {
    if (vector >= 2 * shape[*fastest]) continue;
    const Layout layout = layout::coalesced(shape, *fastest, vector, bytes, warpsOf(access));
    preference.options.push_back({layout, model(layout)});
  }
  return preference;
}

Preference dotPreference(tile::DotOp dot, const AxisAnalysis& axisInfo) {
  Preference preference;
  for (const DotPlan& plan : plansFor(dot, axisInfo)) preference.options.push_back({plan.accumulator, plan.cost});
  return preference;
}

Preference tensorStorePreference(tgpu::StoreTensorOp store) {
  Preference preference;
  for (const Layout& layout :
       tensorStoreLayouts(store.getValue().getType(), static_cast<int64_t>(store.getInner()), warpsOf(store)))
    preference.options.push_back({layout, 0});
  return preference;
}

MutableArrayRef<OpOperand> preferringUses(Operation* op) {
  if (isa<tgpu::StoreTensorOp>(op)) return op->getOpOperands().take_front();
  return isa<tile::DotOp>(op) ? op->getOpOperands().take_back() : op->getOpOperands();
}

double combiningCost(const Layout& layout, layout::Shape axes, bool isScan) {
  const auto isCombined = [&](const layout::Digit& digit) { return digit.isAlongAny(axes); };
  const int64_t values =
      isScan ? layout.registerCount() / layout.run(axes.front()) : layout.collapsed(axes).registerCount();
  double cost = 0;
  for (const layout::Digit& digit : layout.lanes())
    if (isCombined(digit)) cost += static_cast<double>(3 * values * llvm::Log2_64(digit.radix));
  if (llvm::any_of(layout.warps(), isCombined)) cost += static_cast<double>(24 + 6 * values);
  return cost;
}

}  // namespace tw::compiler
