#include "compiler/pipeline.h"

#include "compiler/passes/passes.h"
#include "dialects/tgpu/tgpu.h"

namespace tw::compiler {
namespace {

constexpr auto kPipeline = std::to_array<Pass>({
    {"legalize", legalize, "Rewrites the rare forms of ops into the usual ones, so that later passes meet fewer"},
    {"rewrite-carried-offsets", rewriteCarriedOffsets,
     "Computes an offset that a loop advances from the loop's counter, so that it needs no registers and can be known "
     "for a later step"},
    {"use-tensor-copies", useTensorCopies,
     "Gives TMA the views that feed a dot or store one, while they are still views, or remarks on why not"},
    {"persist-programs", persistPrograms,
     "Makes a kernel that loads by TMA loop over its grid, in clusters that share loads"},
    {"expand-views", expandViews, "Turns a view's loads and stores into pointers and masks"},
    {"recompute-indices", recomputeIndices,
     "Replaces shape ops on index arithmetic by that arithmetic in the final shape, which any layout can compute"},
    {"simplify", simplify,
     "Folds what the facts prove constant, masks included, and merges equal ops. It follows the passes that add "
     "arithmetic, and precedes layouts, whose choice counts what is left"},
    {"realign-rows", realignRows,
     "Rotates rows that may be misaligned so that they get vectors, before layouts are chosen for those"},
    {"assign-layouts", assignLayouts, "Gives every tile a layout, by cost, and converts between layouts that differ"},
    {"guard-padding", guardPadding,
     "Keeps a layout's padding out of accesses, reductions, scans and dots, and its replicas out of "
     "effects"},
    {"vectorize", vectorize, "Picks each access's vector, now that masks are final, and says how its mask can cut one"},
    {"split-reductions", splitReductions, "Splits reductions and scans into work within warps and between them"},
    {"stage-dots", stageDots,
     "Puts the operands of dots in swizzled shared memory, and picks the unit that multiplies"},
    {"specialize-warps", specializeWarps,
     "Moves TMA loads into a producer warp, which fills rings in the layouts that the dots have chosen"},
    {"pipeline-loads", pipelineLoads,
     "Turns the other loads that feed a loop's dots into copies that run several steps ahead"},
    {"plan-moves", planMoves,
     "Makes each conversion and shape op a move of registers, shuffles, or a trip through shared memory. It comes late "
     "since the passes before it add conversions and look through them"},
    {"defer-products", deferProducts,
     "Moves a loop's last wgmma into the next step, where it runs during the work that leads to its operand"},
    {"stage-stores", stageStores, "Gives TMA stores the shared memory that everything else has left"},
    {"defer-stores", deferStores, "Moves a persistent program's TMA store into the loop of the next program"},
    {"overlap-products", overlapProducts, "Starts each wgmma in the background, and awaits it as late as it can"},
    {"allocate-shared", allocateShared,
     "Places buffers by their lifetimes, which for the operands of a wgmma last until it is awaited"},
    {"insert-barriers", insertBarriers,
     "Orders accesses of different threads that may meet, now that places are known"},
    {"take-turns", takeTurns,
     "Makes warpgroups start a deferred product in turn. It comes last, since a loop with a barrier can have no turns"},
});

}  // namespace

llvm::ArrayRef<Pass> pipeline() { return kPipeline; }

llvm::ArrayRef<Pass> remainingPasses(mlir::func::FuncOp kernel) {
  if (kernel->hasAttr(tgpu::kSharedBytes)) return {};
  const auto hasLayout = [](mlir::Type type) {
    auto tensor = dyn_cast<mlir::RankedTensorType>(type);
    return tensor && tensor.getEncoding();
  };
  bool isTgpu = false;
  kernel.walk([&](mlir::Operation* op) { isTgpu |= llvm::any_of(op->getResultTypes(), hasLayout); });
  return pipeline().drop_until([&](const Pass& pass) { return !isTgpu || pass.run == planMoves; });
}

}  // namespace tw::compiler
