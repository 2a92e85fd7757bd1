#pragma once

#include <tilewright/target_info.h>

#include "dialects/tgpu/tgpu.h"

// How the hardware can compute a `tile.dot`.

namespace tw::compiler {

class AxisAnalysis;

struct DotPlan {
  tgpu::Unit unit;
  layout::Layout accumulator;
  /// In instructions per thread.
  double cost;
};

/// The most of K that fp8 `wgmma` accumulates at reduced precision, before promotion to an f32 accumulator.
inline constexpr int64_t kPromotionDepth = 128;

/// On a `tgpu.mma`, a unit attribute: it takes the registers of the one before, whose users must therefore come first.
inline constexpr llvm::StringLiteral kReusesRegisters = "tgpu.reuses_registers";

/// On an `scf.for` of dots, a unit attribute: its tiles leave no registers for values that are hoisted out of it.
inline constexpr llvm::StringLiteral kFillsRegisters = "tgpu.fills_registers";

bool startsFromZero(tile::DotOp dot);

/// Whether the target has `wgmma` for these types.
bool couldUseWgmma(tile::DotOp dot);
/// Why such a dot does not use it; empty if it does.
llvm::StringRef wgmmaObstacle(tile::DotOp dot);
inline bool usesWgmma(tile::DotOp dot) { return couldUseWgmma(dot) && wgmmaObstacle(dot).empty(); }

/// Every sensible way to divide the matmul among the warps.
std::vector<DotPlan> plansFor(tile::DotOp dot, const AxisAnalysis& axisInfo);

/// The unit for a dot whose accumulator has the layout of one of its plans.
tgpu::Unit unitFor(tile::DotOp dot);

/// Whether an MMA can run asynchronously.
inline bool canRunAsynchronously(tgpu::MmaOp mma) {
  return mma.getUnit() == tgpu::Unit::Wgmma && !mma.needsPromotion();
}

/// The columns that each warp holds of a tile in the tensor cores' accumulator layout.
int64_t columnsOfWarp(mlir::RankedTensorType accumulator);

/// How much of K one instruction takes.
int64_t depthOfStep(const TargetInfo& target, tgpu::Unit unit, int64_t elementBytes);

/// The layout in which the left operand can stay in registers, if there is one.
std::optional<layout::Layout> lhsFragmentsFor(tile::DotOp dot, const layout::Layout& accumulator);

}  // namespace tw::compiler
