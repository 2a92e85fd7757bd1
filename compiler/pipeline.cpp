#include "compiler/pipeline.h"

#include "compiler/passes/passes.h"
#include "compiler/passes/tile/expand_debug.h"
#include "dialects/tgpu/tgpu.h"

// docs/internals/passes.md is generated from these rows.

namespace tw::compiler {
namespace {

constexpr auto kPreparation = std::to_array<Pass>({
    {"check-limits", checkLimits, "Refuses a kernel that exceeds a stated limit, so that no later pass need check"},
    {"expand-debug", expandDebug, "Turns prints and asserts into stores to a log, which becomes the last parameter"},
});

constexpr auto kLowering = std::to_array<Pass>({
    {"form-clusters", formClusters,
     "Gives a kernel that exchanges tiles among programs its cluster size, or refuses it on a target without clusters"},
    {"fold-accumulators", foldAccumulators,
     "Turns `acc + dot(a, b)` into `dot(a, b, acc)`, so that the tensor cores accumulate in place"},
    {"orient-dots", orientDots,
     "Transposes a loop's dot if its right operand is computed, as from quantised weights, so that wgmma takes that "
     "from registers; or if wgmma would pad its rows and not its columns"},
    {"sink-reductions", sinkReductions,
     "Moves a reduction whose result a loop only accumulates to after that loop, which accumulates element by element "
     "instead"},
    {"relax-atomics", relaxAtomics,
     "Weakens the memory order of atomics where no program could tell, so that loads can be prefetched across them"},
    {"legalize", legalize,
     "Rewrites rare forms of ops into usual ones. Scalar stores and atomics become tiles of one element, fp8 dots "
     "become f16 ones where there is no wgmma, and constant tables become selects"},
    {"count-iterations", countIterations,
     "Turns a while loop of dots into a for loop, if scalars alone decide when it ends: a copy with only those scalars "
     "runs first and counts. A loop with break_if can then be pipelined"},
    {"rewrite-carried-offsets", rewriteCarriedOffsets,
     "Computes a pointer or offset that a loop advances from the induction variable instead. It then needs no "
     "registers across iterations, and can be computed early for prefetching"},
    {"use-tensor-copies", useTensorCopies,
     "Chooses the Tensor Memory Accelerator (TMA) for the accesses that feed a dot or store its result, or leaves a "
     "remark on why not. Pointers and masks that describe a block are first raised to a view"},
    {"persist-programs", persistPrograms,
     "Makes a kernel that loads by TMA persistent: it loops over its grid, in clusters that multicast shared loads"},
    {"expand-views", expandViews, "Turns the remaining loads and stores of views into pointers and masks"},
    {"recompute-indices", recomputeIndices,
     "Rematerialises index arithmetic in its final shape, in place of reshaping or broadcasting it, so that it needs "
     "no layout conversion"},
    {"simplify", simplify,
     "Folds what the axis info proves constant, masks included, and eliminates common subexpressions. It follows the "
     "passes that add arithmetic, and precedes layout assignment, whose cost model counts what is left"},
    {"shrink-loads", shrinkLoads,
     "Loads a dot's operand without the elements that its addresses repeat, and broadcasts it, so that less is "
     "prefetched"},
    {"realign-rows", realignRows,
     "Rotates rows that may be unaligned so that most of each can be vectorised. It precedes layout assignment, which "
     "then sees those vectors"},
    {"delegate-loads", delegateLoads,
     "Marks the gathered operands that the producer's threads will copy with cp.async. It precedes layout assignment, "
     "since the consumers can then read them in any layout"},
    {"assign-layouts", assignLayouts,
     "Gives every tile a layout by a cost model, and inserts conversions where layouts differ. From here on the "
     "kernel is tgpu"},
    {"guard-padding", guardPadding,
     "Masks a layout's padding out of loads, stores, reductions, scans and dots, and lets only one copy of a "
     "replicated element be stored"},
    {"vectorize", vectorize,
     "Picks the vector width of each load and store, now that masks are final, and records how the mask can cut a "
     "vector. It also marks loads of memory that the kernel never writes"},
    {"carry-partial-sums", carryPartialSums,
     "Lets each thread carry its own part of a running sum, such as online softmax's, and adds the parts after the "
     "loop"},
    {"split-reductions", splitReductions, "Splits reductions and scans into a part within warps and one across them"},
    {"stage-dots", stageDots,
     "Puts the operands of each dot in swizzled shared memory, and picks wgmma, mma.sync or FMA"},
    {"specialize-warps", specializeWarps,
     "Warp specialization: moves TMA loads and marked loads into a producer, which fills multi-buffers in the layouts "
     "that the dots have chosen. It waits for the consumers only where memory order or a scalar demands it"},
    {"order-stores", orderStores,
     "Orders each TMA store after the earlier accesses that it conflicts with, and waits for it before the first "
     "access, barrier or release that must follow it"},
    {"pipeline-loads", pipelineLoads,
     "Software pipelining: turns the other loads that feed a loop's dots into cp.async copies that run several "
     "iterations ahead, or leaves a remark on why not"},
    {"prefetch-loads", prefetchLoads,
     "Runs small loads one iteration early: the scales and page numbers in a loop of dots, and the inputs of a "
     "recurrence"},
    {"lower-conversions", lowerConversions,
     "Lowers each layout conversion and shape op to register moves, warp shuffles, or a round trip through shared "
     "memory. It comes late, since earlier passes add conversions and look through them"},
    {"split-accumulators", splitAccumulators,
     "Runs a dot in parts if its result would not fit in registers beside the accumulator that it is scaled into"},
    {"schedule-loops", scheduleLoops,
     "Orders the dots, loads and vector work of each loop so that they overlap, and software-pipelines it where that "
     "pays. In attention the second dot moves into the next iteration, where it overlaps the softmax"},
    {"stage-stores", stageStores, "Gives TMA stores their staging buffers, in the shared memory that is still free"},
    {"defer-stores", deferStores,
     "Overlaps a persistent kernel's epilogue with its main loop: one tile's TMA store moves into the first "
     "iterations of the next tile"},
    {"place-waits", placeWaits, "Makes each wgmma asynchronous, and waits for it as late as possible"},
    {"hoist-loads", hoistLoads,
     "Starts the plain loads of a kernel with dots further up their block, where there are registers to spare"},
    {"allocate-shared", allocateShared,
     "Gives each buffer an offset in shared memory, by live ranges. The operands of a wgmma are live until its wait"},
    {"insert-barriers", insertBarriers,
     "Inserts a barrier wherever accesses of different threads could race, now that offsets are known"},
    {"ping-pong", pingPong,
     "Makes the warpgroups issue a loop's MMAs in turn, as in FlashAttention-3, if its schedule says so. "
     "It comes last, since it cannot apply to a loop with a barrier"},
});

}  // namespace

llvm::ArrayRef<Pass> preparationPasses() { return kPreparation; }

llvm::ArrayRef<Pass> loweringPasses() { return kLowering; }

llvm::ArrayRef<Pass> remainingPasses(mlir::func::FuncOp kernel) {
  if (kernel->hasAttr(tgpu::kSharedBytes)) return {};
  const auto hasLayout = [](mlir::Type type) {
    auto tensor = dyn_cast<mlir::RankedTensorType>(type);
    return tensor && tensor.getEncoding();
  };
  bool isTgpu = false;
  kernel.walk([&](mlir::Operation* op) { isTgpu |= llvm::any_of(op->getResultTypes(), hasLayout); });
  return loweringPasses().drop_until([&](const Pass& pass) { return !isTgpu || pass.name == "lower-conversions"; });
}

}  // namespace tw::compiler
