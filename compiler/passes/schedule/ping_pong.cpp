// In a loop whose schedule has ping-pong, the warpgroups take turns to start each run of MMAs. One warpgroup's vector
// work then falls during another's MMAs.

#include "compiler/analysis/warp_roles.h"
#include "compiler/diagnostics.h"
#include "compiler/options.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

using namespace mlir;

namespace tw::compiler {
namespace {

/// A barrier keeps warpgroups in step whatever they do, and one within a turn would never be reached by the others.
bool makesWarpgroupsMeet(scf::ForOp loop) {
  return hasOp(loop, [](Operation* op) { return op->hasTrait<tile::IsBarrier>() || isa<tgpu::ScanOp>(op); });
}

/// A turn must be short. It must hold no release, which a receive later in the turn could need from all warpgroups.
bool canBeWithinTurn(Operation* op) {
  return isa<tgpu::ReceiveOp, tgpu::MoveOp>(op) ||
         (isMemoryEffectFree(op) && (op->getNumOperands() == 0 || llvm::none_of(op->getResults(), isTile)));
}

void addTurns(scf::ForOp loop) {
  Operation* last = nullptr;
  for (Operation* op : llvm::to_vector(llvm::make_pointer_range(*loop.getBody()))) {
    Rewriter rewriter(op);
    if (isa<tgpu::MmaOp>(op)) {
      if (!last) tgpu::TurnOp::create(rewriter, tgpu::TurnStep::Take);
      last = op;
    } else if (last && (isa<scf::YieldOp>(op) || !canBeWithinTurn(op))) {
      rewriter.setInsertionPointAfter(std::exchange(last, nullptr));
      tgpu::TurnOp::create(rewriter, tgpu::TurnStep::Pass);
    }
  }
  // Without the barrier, the last warpgroup could begin this loop's turns before the first had ended those of the loop
  // before, and the two would deadlock.
  Rewriter rewriter(loop);
  tgpu::BarrierOp::create(rewriter);
  tgpu::TurnOp::create(rewriter, tgpu::TurnStep::Begin);
  rewriter.setInsertionPointAfter(loop);
  tgpu::TurnOp::create(rewriter, tgpu::TurnStep::End);
}

}  // namespace

LogicalResult pingPong(func::FuncOp kernel) {
  const bool canTakeTurns =
      targetOf(kernel).has_wgmma && warpsOf(kernel) > kGroupWarps && warpsOf(kernel) % kGroupWarps == 0;
  for (const scf::ForOp loop : collect<scf::ForOp>(kernel)) {
    if (!loop->hasAttr(tgpu::kPingPong)) continue;
    if (canTakeTurns && !makesWarpgroupsMeet(loop)) {
      addTurns(loop);
    } else if (loop->hasAttr(tile::kPinnedSchedule)) {
      remark(loop, Missed::overlap, "this loop does not use ping-pong",
             canTakeTurns ? "its warpgroups meet at a barrier; keep its tiles in registers"
                          : "it needs wgmma and two warpgroups or more; use 8 warps on sm_90a");
    }
  }
  return success();
}

}  // namespace tw::compiler
