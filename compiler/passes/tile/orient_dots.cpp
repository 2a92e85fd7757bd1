// `wgmma` takes its left operand from registers, but its right one only from shared memory. So a loop that computes its
// right operand, as from quantised weights, and only loads its left one, accumulates the transposed product instead.
// The computed tile then never leaves its threads, and few rows on the left no longer rule `wgmma` out.
//
// `wgmma` also takes rows 64 at a time, but columns 8 at a time. So a tile whose rows would be padded is transposed
// too.

#include "compiler/analysis/dots.h"
#include "compiler/options.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

using namespace mlir;

namespace tw::compiler {
namespace {

Value beforeTransposes(Value tile) {
  while (auto permute = tile.getDefiningOp<tile::PermuteOp>()) tile = permute->getOperand(0);
  return tile;
}

bool isLoaded(Value tile) {
  return isa_and_present<tile::LoadOp, tile::LoadViewOp>(beforeTransposes(tile).getDefiningOp());
}

bool gainsFromTransposing(tile::DotOp dot) {
  auto loop = dyn_cast<scf::ForOp>(dot->getParentOp());
  if (!loop || dot.getType().getRank() != 2 || !couldUseWgmma(dot) || tile::bitsOf(dot.getLhs().getType()) != 16)
    return false;
  const bool isOnlyAccumulated = dot->hasOneUse() && *dot->user_begin() == loop.getBody()->getTerminator() &&
                                 dot.getAcc().hasOneUse() &&
                                 dot.getAcc() == loop.getRegionIterArgs()[dot->use_begin()->getOperandNumber()];
  // Every warpgroup must get rows of its own, or they would all compute the same operand.
  const MmaShape& wgmma = targetOf(dot).wgmma;
  const bool fillsWarps = warpsOf(dot) % wgmma.warps == 0 && dot.getType().getDimSize(0) % wgmma.n == 0 &&
                          dot.getType().getDimSize(1) % (wgmma.m * warpsOf(dot) / wgmma.warps) == 0;
  const Value rhs = beforeTransposes(dot.getRhs());
  const bool isComputed = !isLoaded(rhs) && !loop.isDefinedOutsideOfLoop(rhs) && rhs.hasOneUse();
  const int64_t rows = dot.getType().getDimSize(0);
  const bool wouldBePadded = isLoaded(rhs) && rows > wgmma.m && rows % wgmma.m != 0;
  return isOnlyAccumulated && fillsWarps && isLoaded(dot.getLhs()) && (isComputed || wouldBePadded) &&
         llvm::hasSingleElement(loop.getOps<tile::DotOp>());
}

Value transposed(Rewriter& rewriter, Value tile) {
  if (auto permute = tile.getDefiningOp<tile::PermuteOp>(); permute && permute.getOrder().front() == 1)
    return permute->getOperand(0);
  const layout::Shape shape = tile::shapeOf(tile.getType());
  const auto type = RankedTensorType::get({shape[1], shape[0]}, getElementTypeOrSelf(tile));
  if (tile::isZero(tile)) return rewriter.zero(type);
  return tile::PermuteOp::create(rewriter, type, tile, ArrayRef<int64_t>{1, 0});
}

void transpose(tile::DotOp dot) {
  auto loop = cast<scf::ForOp>(dot->getParentOp());
  auto accumulator = cast<BlockArgument>(dot.getAcc());
  Rewriter before(loop), here(dot), after = Rewriter::after(loop);
  OpOperand& start = *loop.getTiedLoopInit(accumulator);
  start.set(transposed(before, start.get()));
  const auto type = cast<RankedTensorType>(start.get().getType());
  OpResult result = loop.getTiedLoopResult(accumulator);
  accumulator.setType(type);
  result.setType(type);
  dot.getResult().setType(type);
  const Value lhs = transposed(here, dot.getRhs()), rhs = transposed(here, dot.getLhs());
  dot.getLhsMutable().set(lhs);
  dot.getRhsMutable().set(rhs);
  const Value restored = transposed(after, result);
  result.replaceAllUsesExcept(restored, restored.getDefiningOp());
}

}  // namespace

LogicalResult orientDots(func::FuncOp kernel) {
  for (const tile::DotOp dot : collect<tile::DotOp>(kernel))
    if (gainsFromTransposing(dot)) transpose(dot);
  return success();
}

}  // namespace tw::compiler
