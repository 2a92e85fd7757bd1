#pragma once

#include "dialects/tgpu/tgpu.h"

// How the hardware can compute a `tile.dot`.

namespace tw::compiler {

struct DotPlan {
  tgpu::Unit unit;
  layout::Layout accumulator;
  /// In instruction slots for each thread.
  double cost;
};

/// Every sensible way to share the product among the warps.
std::vector<DotPlan> plansFor(tile::DotOp dot);

/// The unit for a dot whose accumulator has the layout of one of its plans.
tgpu::Unit unitFor(tile::DotOp dot);

/// How much of K one instruction takes.
int64_t depthOfStep(tgpu::Unit unit, int64_t elementBytes);

/// The layout in which the left operand can stay in registers, if there is one.
std::optional<layout::Layout> lhsFragmentsFor(tile::DotOp dot, const layout::Layout& accumulator);

}  // namespace tw::compiler
