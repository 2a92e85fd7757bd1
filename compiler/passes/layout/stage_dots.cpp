// Each `tile.dot` becomes a `tgpu.mma` of new buffers, to which its operands are written. Where an operand comes
// straight from a load, specialize-warps or pipeline-loads then puts a stage of a multi-buffer in place of its buffer.

#include "compiler/analysis/accesses.h"
#include "compiler/analysis/budget.h"
#include "compiler/analysis/dots.h"
#include "compiler/diagnostics.h"
#include "compiler/options.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"
#include "dialects/layout/families.h"

using namespace mlir;

namespace tw::compiler {
namespace {

using layout::Point;

/// The outermost op around `user`, or `user` itself, before which `value` is known.
Operation* earliestUse(Value value, Operation* user) {
  Operation* position = user;
  for (Operation* around = user; around->getBlock() != value.getParentBlock();) {
    around = around->getParentOp();
    if (isa<scf::ForOp, scf::WhileOp>(around)) position = around;
  }
  return position;
}

/// The dimension in which a tile arrives from memory in one piece, with ties going to `preferred`.
int64_t contiguousDim(const layout::Layout& layout, int64_t rank, int64_t preferred) {
  const int64_t other = preferred == rank - 1 ? rank - 2 : rank - 1;
  if (layout.run(other) == 1 && layout.run(preferred) == 1)
    return layout.lanes().front().isAlong(other) ? other : preferred;
  return layout.run(other) > layout.run(preferred) ? other : preferred;
}

/// The dimension along which an operand arrives.
int64_t arrivalDim(Value operand, int64_t depth) {
  const int64_t rank = std::ssize(tile::shapeOf(operand.getType()));
  if (auto load = operand.getDefiningOp<tgpu::LoadTensorOp>();
      load && std::cmp_greater_equal(load.getInner(), rank - 2))
    return static_cast<int64_t>(load.getInner());
  return contiguousDim(tgpu::layoutOf(operand), rank, depth);
}

/// For an operand that arrives along `inner` and is written along `depth`. If it comes by TMA for this dot alone, it
/// is read in a layout that suits both: lanes read neighbours, and each then writes a whole vector.
void prepareTransposition(tile::DotOp dot, Value operand, int64_t inner, int64_t depth) {
  remark(dot, Missed::wgmma, "an operand of this dot is transposed through registers",
         "wgmma needs it to be contiguous along K, unless it is f16 or bf16; store it with K as its last dimension");
  if (!operand.getDefiningOp<tgpu::LoadTensorOp>() || !operand.hasOneUse() || *operand.user_begin() != dot) return;
  const auto type = cast<RankedTensorType>(operand.getType());
  Point runs(type.getRank(), 1);
  runs[depth] = kVectorBytes / tgpu::bytesOf(type);
  runs[inner] = 4 / tgpu::bytesOf(type);
  operand.setType(tgpu::withLayout(
      type, layout::blocked(type.getShape(), runs, layout::orderFrom(inner, runs.size()), warpsOf(dot), 1)));
}

/// The buffers that hold tiles whole, by the tile and the buffer's type.
struct Staged {
  struct Entry {
    Value buffer;
    /// The number of the last dot that may use it.
    int64_t until = 0;
  };
  DenseMap<std::pair<Value, Type>, Entry> entries;
  int64_t dots = 0;
};

/// Puts an operand, or with `start` the part of it from there along K, in a buffer of `shape`, which may be larger.
/// Transposing it there is free.
Value stageOperand(tile::DotOp dot, tgpu::Unit unit, Value operand, layout::Shape shape, int64_t depthDim,
                   std::optional<int64_t> start, Staged& staged) {
  const int64_t rank = std::ssize(shape);
  Point toOperand = llvm::to_vector<4>(llvm::seq(rank)), toSource = toOperand;
  while (isa_and_present<tile::PermuteOp, tgpu::ConvertOp>(operand.getDefiningOp())) {
    if (auto permute = operand.getDefiningOp<tile::PermuteOp>()) {
      if (rank == 3 && permute.getOrder().front() != 0) break;
      for (int64_t& dim : toSource) dim = permute.getOrder()[dim];
    }
    operand = operand.getDefiningOp()->getOperand(0);
  }
  Point sourceShape(rank);
  for (const int64_t dim : llvm::seq(rank)) sourceShape[toSource[dim]] = shape[dim];
  const int64_t depth = toSource[depthDim], bytes = tgpu::bytesOf(operand.getType());
  int64_t inner = arrivalDim(operand, depth);
  if (unit == tgpu::Unit::Wgmma && inner != depth && bytes != 2) {
    prepareTransposition(dot, operand, inner, depth);
    inner = depth;
  }
  const Point order = layout::orderFrom(inner, rank);
  // A warpgroup's columns start at a panel.
  Point share = sourceShape;
  if (unit == tgpu::Unit::Wgmma && inner == toSource[rank - 1] && depthDim != rank - 1)
    share[inner] = columnsOfWarp(dot.getType());
  const auto shared = allows(dot, tile::kSwizzle) ? layout::SharedLayout::standard(share, order, bytes)
                                                  : layout::SharedLayout{order, sourceShape[inner]};

  Rewriter rewriter(dot);
  if (!start) rewriter.setInsertionPoint(earliestUse(operand, dot));
  const Type type = tgpu::BufferType::get(dot.getContext(), 1, sourceShape, getElementTypeOrSelf(operand), shared);
  const Staged::Entry known = start ? Staged::Entry() : staged.entries.lookup({operand, type});
  Value buffer = known.until >= staged.dots ? known.buffer : Value();
  if (buffer && buffer.getParentBlock()->findAncestorOpInBlock(*dot)) {
    rewriter.setInsertionPoint(dot);
  } else {
    buffer = tgpu::AllocOp::create(rewriter, type, IntegerAttr());
    Point origin(rank, 0), available(tile::shapeOf(operand.getType()));
    origin[depth] = start.value_or(0);
    available[depth] -= origin[depth];
    if (!llvm::all_of_zip(sourceShape, available, std::less_equal<>())) tgpu::ClearOp::create(rewriter, buffer);
    tgpu::WriteOp::create(rewriter, operand, buffer, start ? rewriter.getDenseI64ArrayAttr(origin) : nullptr);
  }
  // A computed tile is kept only for the next few dots, since its buffer adds to all that they need.
  constexpr int64_t kNearDots = 2;
  if (!start)
    staged.entries[{operand, type}] = {buffer,
                                       operand.getDefiningOp<tile::LoadOp>() ? INT64_MAX : staged.dots + kNearDots};
  if (toSource == toOperand) return buffer;
  const auto transposed =
      tgpu::BufferType::get(dot.getContext(), 1, shape, getElementTypeOrSelf(operand), shared.permuted(toSource));
  return tgpu::ReinterpretOp::create(rewriter, transposed, buffer);
}

/// An fp8 `wgmma` that is promoted just once becomes one from zero and an addition, which can be scheduled apart.
Value multiply(tile::DotOp dot, tgpu::Unit unit, Value lhs, Value rhs, Value sum) {
  Rewriter rewriter(dot);
  auto mma = tgpu::MmaOp::create(rewriter, unit, lhs, rhs, sum, dot.getLhsUnsigned(), dot.getRhsUnsigned(),
                                 dot.getFastAccumulate());
  const int64_t depth = mma.getRhs().getType().getShape().drop_back().back();
  if (unit != tgpu::Unit::Wgmma || !mma.needsPromotion() || depth > kPromotionDepth) return mma;
  mma.setFastAccumulate(true);
  if (tile::isZero(sum)) return mma;
  Rewriter before(mma);
  mma.getAccMutable().set(before.zero(sum.getType()));
  return arith::AddFOp::create(rewriter, sum, mma);
}

void stage(tile::DotOp dot, Staged& staged) {
  ++staged.dots;
  const layout::Layout& accumulator = tgpu::layoutOf(dot.getType());
  const tgpu::Unit unit = unitFor(dot);
  if (unit != tgpu::Unit::Wgmma && couldUseWgmma(dot))
    remark(dot, Missed::wgmma, "this dot does not use wgmma", wgmmaObstacle(dot));
  if (unit == tgpu::Unit::Fma)
    remark(dot, Missed::tensor_cores, "this dot does not use tensor cores",
           dot.getType().getElementType().isF64()
               ? "its operands are f64; use a narrower type if that is precise enough"
               : "its operands are exact f32; pass tw::tf32, as Triton does by default, or tw::tf32x3");
  const RankedTensorType lhsType = dot.getLhs().getType();
  const int64_t n = lhsType.getRank() - 1, m = n - 1, step = depthOfStep(targetOf(dot), unit, tgpu::bytesOf(lhsType));
  Point lhsShape = llvm::map_to_vector<4>(llvm::seq(n + 1), [&](int64_t dim) { return accumulator.cover(dim); });
  Point rhsShape = lhsShape;
  lhsShape[n] = rhsShape[m] = step;
  const int64_t stepBytes =
      (ShapedType::getNumElements(lhsShape) + ShapedType::getNumElements(rhsShape)) * tgpu::bytesOf(lhsType);
  const int64_t steps = llvm::divideCeilSigned(lhsType.getDimSize(n), step);
  // Operands that would crowd out everything else go through shared memory a part of K at a time.
  const std::optional<int64_t> chunk = chunkOfOperands(dot, steps * stepBytes);
  const bool isWhole = !chunk;
  const int64_t stepsAtOnce =
      chunk ? static_cast<int64_t>(llvm::bit_floor<uint64_t>(std::max<int64_t>(*chunk / stepBytes, 1))) : steps;
  const bool isInFragments =
      isWhole && unit != tgpu::Unit::Fma && lhsFragmentsFor(dot, accumulator) == tgpu::layoutOf(lhsType);

  Value sum = dot.getAcc();
  for (int64_t done = 0; done < steps; done += stepsAtOnce) {
    lhsShape[n] = rhsShape[m] = std::min(stepsAtOnce, steps - done) * step;
    const std::optional<int64_t> start = isWhole ? std::nullopt : std::optional(done * step);
    const Value lhs = isInFragments ? dot.getLhs() : stageOperand(dot, unit, dot.getLhs(), lhsShape, n, start, staged);
    const Value rhs = stageOperand(dot, unit, dot.getRhs(), rhsShape, m, start, staged);
    sum = multiply(dot, unit, lhs, rhs, sum);
  }
  replaceOp(dot, sum);
}

}  // namespace

LogicalResult stageDots(func::FuncOp kernel) {
  Staged staged;
  for (const tile::DotOp dot : collect<tile::DotOp>(kernel)) stage(dot, staged);
  eraseDeadOps(kernel);
  return success();
}

}  // namespace tw::compiler
