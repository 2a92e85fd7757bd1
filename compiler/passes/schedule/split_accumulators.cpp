// In `acc = f(acc, dot(a, b))`, as with block scales, the dot's result is live beside the accumulator. If both do not
// fit in registers, the dot and `f` run in parts, one after another, and only one part's result is live at a time.

#include "compiler/analysis/budget.h"
#include "compiler/analysis/dots.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

using namespace mlir;

namespace tw::compiler {
namespace {

/// The elementwise ops from `mma` to the end of its iteration, if nothing else uses any of them.
SmallVector<Operation*> chainFrom(tgpu::MmaOp mma) {
  SmallVector<Operation*> chain;
  for (Operation* op = mma; op->hasOneUse();) {
    op = *op->user_begin();
    if (op == mma->getBlock()->getTerminator()) return chain;
    if (!op->hasTrait<OpTrait::Elementwise>() || !isMemoryEffectFree(op) || op->getNumResults() != 1 ||
        op->getBlock() != mma->getBlock())
      break;
    chain.push_back(op);
  }
  return {};
}

class Splitter {
 public:
  Splitter(tgpu::MmaOp mma, ArrayRef<Operation*> chain, int64_t dim, int64_t parts)
      : mma(mma), chain(chain), dim(dim), parts(parts), shape(mma.getType().getShape()) {
    shape[dim] /= parts;
  }

  /// Whether each part is some registers of every thread, and its operand is contiguous in shared memory.
  bool isPossible() {
    const layout::Layout& whole = tgpu::layoutOf(mma);
    const layout::Layout part = whole.resized(shape);
    const auto buffer = dyn_cast<tgpu::BufferType>(operand().get().getType());
    if (!buffer || whole.hasPadding(mma.getType().getShape()) || part.hasPadding(shape) ||
        part.threads() != whole.threads() || shape[dim] % (dim == 0 ? 64 : 16) != 0 ||
        buffer.getShape()[dim] != parts * shape[dim])
      return false;
    const layout::SharedLayout& shared = buffer.getLayout();
    return shared.order.front() == dim ? shape[dim] % shared.panel == 0 : buffer.getShape()[1 - dim] == shared.panel;
  }

  void rewrite() {
    auto loop = cast<scf::ForOp>(mma->getParentOp());
    const unsigned position = chain.back()->use_begin()->getOperandNumber();
    holdStages();
    Rewriter rewriter(loop);
    const auto starts = llvm::map_to_vector(
        llvm::seq(parts), [&](int64_t part) { return sliceOf(rewriter, loop.getInitArgs()[position], part); });
    const SmallVector<BlockArgument> carried(addCarriedValues(loop, starts));
    const BlockArgument whole = loop.getRegionIterArgs()[position];
    for (auto [part, accumulator] : llvm::enumerate(carried))
      loop.getTiedLoopYieldedValue(accumulator)->set(clonePart(static_cast<int64_t>(part), whole, accumulator));
    loop.getTiedLoopYieldedValue(whole)->set(whole);
    rewriter.setInsertionPointAfter(loop);
    loop.getResult(position).replaceAllUsesWith(join(rewriter, loop.getResults().take_back(parts), whole.getType()));
  }

 private:
  OpOperand& operand() { return dim == 0 ? mma.getLhsMutable() : mma.getRhsMutable(); }

  /// The parts run where the chain ends, so the MMA's stages are needed until then.
  void holdStages() {
    for (const Value buffer : {mma.getLhs(), Value(mma.getRhs())})
      if (const Value index = tgpu::slotIndexOf(buffer))
        for (Operation* user : index.getUsers())
          if (isa<tgpu::ReleaseOp>(user) && user->getBlock() == mma->getBlock() && user->isBeforeInBlock(chain.back()))
            user->moveAfter(chain.back());
  }

  RankedTensorType partOf(Type tile) {
    return tgpu::withLayout(RankedTensorType::get(shape, getElementTypeOrSelf(tile)),
                            tgpu::layoutOf(tile).resized(shape));
  }

  AffineMap shiftBy(int64_t offset) {
    auto coordinates = llvm::to_vector(AffineMap::getMultiDimIdentityMap(2, mma.getContext()).getResults());
    coordinates[dim] = coordinates[dim] + offset;
    return AffineMap::get(2, 0, coordinates, mma.getContext());
  }

  /// A broadcast stays one, so that it still takes no registers.
  Value sliceOf(Rewriter& rewriter, Value tile, int64_t part) {
    if (!isTile(tile)) return tile;
    const RankedTensorType type = partOf(tile.getType());
    if (SplatElementsAttr splat; matchPattern(tile, m_Constant(&splat)))
      return rewriter.constant(type, splat.getSplatValue<TypedAttr>());
    if (auto splat = tile.getDefiningOp<tile::SplatOp>()) return rewriter.splat(splat.getSource(), type);
    const AffineMap shift = shiftBy(part * shape[dim]);
    if (auto move = tile.getDefiningOp<tgpu::MoveOp>(); move && !move.getShuffle())
      return tgpu::MoveOp::create(rewriter, type, move.getSource(), move.getMap().compose(shift));
    return tgpu::MoveOp::create(rewriter, type, tile, shift);
  }

  Value clonePart(int64_t part, Value whole, Value accumulator) {
    Rewriter rewriter(chain.back());
    rewriter.setLoc(mma.getLoc());
    const auto buffer = cast<tgpu::BufferType>(operand().get().getType());
    layout::Point extents(buffer.getShape());
    extents[dim] = shape[dim];
    const auto type = tgpu::BufferType::get(mma.getContext(), 1, extents, buffer.getElementType(), buffer.getLayout());
    const Value window = tgpu::ReinterpretOp::create(rewriter, type, operand().get(), part * type.getSlotBytes());
    const Value zero = sliceOf(rewriter, mma.getAcc(), part);
    auto copy = cast<tgpu::MmaOp>(rewriter.clone(*mma));
    copy->setOperand(operand().getOperandNumber(), window);
    copy.getAccMutable().set(zero);
    if (part != 0) copy->setAttr(kReusesRegisters, rewriter.getUnitAttr());
    copy.getResult().setType(partOf(mma.getType()));

    IRMapping values;
    values.map(mma.getResult(), copy.getResult());
    values.map(whole, accumulator);
    for (Operation* op : chain) {
      rewriter.setLoc(op->getLoc());
      for (const Value input : op->getOperands())
        if (!values.contains(input)) values.map(input, sliceOf(rewriter, input, part));
      rewriter.clone(*op, values)->getResult(0).setType(partOf(op->getResult(0).getType()));
    }
    return values.lookup(chain.back()->getResult(0));
  }

  Value join(Rewriter& rewriter, ValueRange pieces, Type type) {
    Value joined;
    for (auto [part, piece] : llvm::enumerate(pieces)) {
      const int64_t first = static_cast<int64_t>(part) * shape[dim];
      const Value placed = tgpu::MoveOp::create(rewriter, type, piece, shiftBy(-first));
      const Value position = rewriter.arange(type, dim);
      const Value isEarlier = arith::CmpIOp::create(rewriter, arith::CmpIPredicate::slt, position,
                                                    rewriter.integer(position.getType(), first));
      joined = joined ? arith::SelectOp::create(rewriter, isEarlier, joined, placed) : placed;
    }
    return joined;
  }

  tgpu::MmaOp mma;
  ArrayRef<Operation*> chain;
  int64_t dim, parts;
  /// Of one part.
  layout::Point shape;
};

/// Whether nothing between `mma` and `later` may overwrite its operands, or need their stages to have been released.
bool canMoveTo(tgpu::MmaOp mma, Operation* later) {
  for (Operation* op = mma->getNextNode(); op != later; op = op->getNextNode()) {
    auto receive = dyn_cast<tgpu::ReceiveOp>(op);
    const bool isHarmless =
        receive ? !receive.getOrdered() : isa<tgpu::ReleaseOp, tgpu::ProxyFenceOp, tgpu::ReadOp, tile::LoadOp>(op);
    if (!isHarmless && !isMemoryEffectFree(op)) return false;
  }
  return true;
}

bool trySplit(tgpu::MmaOp mma) {
  auto loop = dyn_cast<scf::ForOp>(mma->getParentOp());
  if (!loop || !canRunAsynchronously(mma) || !tile::isZero(mma.getAcc()) || mma.getType().getRank() != 2) return false;
  int64_t spare = registersFor(Counted::Mma, mma) - (isTile(mma.getLhs()) ? registersOf(mma.getLhs()) : 0);
  for (const Value carried : loop.getRegionIterArgs())
    if (isTile(carried) && !carried.use_empty()) spare -= registersOf(carried);
  const SmallVector<Operation*> chain = chainFrom(mma);
  if (registersOf(mma) <= spare || chain.empty() || !canMoveTo(mma, chain.back())) return false;
  const Value accumulator = loop.getRegionIterArgs()[chain.back()->use_begin()->getOperandNumber()];
  if (!llvm::all_of(accumulator.getUsers(), [&](Operation* user) { return llvm::is_contained(chain, user); }))
    return false;
  for (const int64_t parts : {2, 4})
    for (const int64_t dim : {0, 1}) {
      if (mma.getType().getDimSize(dim) % parts != 0 || registersOf(mma) > parts * spare) continue;
      Splitter splitter(mma, chain, dim, parts);
      if (!splitter.isPossible()) continue;
      splitter.rewrite();
      return true;
    }
  return false;
}

}  // namespace

LogicalResult splitAccumulators(func::FuncOp kernel) {
  if (llvm::count_if(collect<tgpu::MmaOp>(kernel), trySplit) != 0) eraseDeadOps(kernel);
  return success();
}

}  // namespace tw::compiler
