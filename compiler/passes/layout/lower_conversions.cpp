// Replaces each op that takes elements from other places by the cheapest means that reaches them: the thread's own
// registers, shuffles, or a new buffer. Buffers get their offsets and barriers from later passes.

#include "compiler/analysis/accesses.h"
#include "compiler/analysis/budget.h"
#include "compiler/analysis/layout_conversions.h"
#include "compiler/analysis/shape_maps.h"
#include "compiler/analysis/shared_accesses.h"
#include "compiler/options.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

using namespace mlir;

namespace tw::compiler {
namespace {

/// The usual cases, which the layout algebra settles without following each element.
bool staysInThreads(Operation* op, RankedTensorType from, RankedTensorType to) {
  const layout::Layout &source = tgpu::layoutOf(from), &target = tgpu::layoutOf(to);
  if (auto permute = dyn_cast<tile::PermuteOp>(op)) return source.permuted(permute.getOrder()) == target;
  if (isa<tile::ReshapeOp>(op)) return source.reshaped(from.getShape(), to.getShape()) == target;
  return isa<tile::BroadcastOp>(op) && target.collapsed(broadcastDims(op)) == source;
}

/// A shuffle moves one value, where shared memory moves a vector but costs a barrier.
LayoutConversion::Reach cheapestReach(RankedTensorType from, RankedTensorType to, AffineMap map) {
  constexpr size_t kShufflesPerBarrier = 16;
  const LayoutConversion conversion = analyzeConversion(from, to, map);
  if (conversion.reach != LayoutConversion::Warp) return conversion.reach;
  size_t shuffles = 0;
  for (const auto& sources : conversion.sources) shuffles += sources.size();
  const bool isOneForOne = shuffles <= conversion.sources.size() && tile::bitsOf(from) >= 32;
  return shuffles <= kShufflesPerBarrier || isOneForOne ? LayoutConversion::Warp : LayoutConversion::Program;
}

/// Writes `tile` to a new buffer. The write goes before any reads that stand just ahead, to share their barrier.
Value spill(Rewriter& rewriter, Value tile, const layout::SharedLayout& layout) {
  const OpBuilder::InsertionGuard guard(rewriter);
  Operation* position = &*rewriter.getInsertionPoint();
  while (isa_and_present<tgpu::ReadOp>(position->getPrevNode()) && position->getPrevNode() != tile.getDefiningOp())
    position = position->getPrevNode();
  rewriter.setInsertionPoint(position);
  const Value buffer = rewriter.allocate(tile::shapeOf(tile.getType()), getElementTypeOrSelf(tile), layout);
  tgpu::WriteOp::create(rewriter, tile, buffer);
  return buffer;
}

layout::SharedLayout slabLayout(layout::Shape chunk, int64_t bytes) {
  const layout::SharedLayout plain = rowMajor(chunk);
  const bool canSwizzle = plain.rows(chunk) > 1 && chunk.back() * bytes % kVectorBytes == 0;
  return canSwizzle ? layout::SharedLayout::standard(chunk, plain.order, bytes) : plain;
}

/// For a tile that would take too much of shared memory: it goes through one chunk at a time.
Value convertInChunks(Rewriter& rewriter, Value source, RankedTensorType to, AffineMap map, int64_t slabBytes) {
  const layout::Shape shape = tile::shapeOf(source.getType());
  const size_t dim = llvm::max_element(shape) - shape.begin();
  const int64_t sliceBytes = ShapedType::getNumElements(shape) / shape[dim] * tgpu::bytesOf(to);
  layout::Point chunk(shape), origin(shape.size(), 0);
  const auto thickness = static_cast<int64_t>(llvm::bit_floor<uint64_t>(std::max<int64_t>(slabBytes / sliceBytes, 1)));
  Value result;
  for (; origin[dim] < shape[dim]; origin[dim] += thickness) {
    chunk[dim] = std::min(thickness, shape[dim] - origin[dim]);
    const Value buffer = rewriter.allocate(chunk, to.getElementType(), slabLayout(chunk, tgpu::bytesOf(to)));
    tgpu::WriteOp::create(rewriter, source, buffer, rewriter.getDenseI64ArrayAttr(origin));
    auto sources = llvm::to_vector(map.getResults());
    sources[dim] = sources[dim] - origin[dim];
    result = tgpu::ReadOp::create(rewriter, to, buffer, AffineMap::get(map.getNumDims(), 0, sources, map.getContext()),
                                  result);
  }
  return result;
}

class Planner {
 public:
  void plan(Operation* op) {
    Rewriter rewriter(op);
    Value result = move(rewriter, op, 0);
    if (auto concat = dyn_cast<tile::ConcatOp>(op)) {
      const Value second = move(rewriter, op, 1);
      const Value position = rewriter.arange(concat.getType(), concat.getAxis());
      const Value seam = rewriter.integer(position.getType(), concat.getLhs().getType().getDimSize(concat.getAxis()));
      const Value isFirst = arith::CmpIOp::create(rewriter, arith::CmpIPredicate::slt, position, seam);
      result = arith::SelectOp::create(rewriter, isFirst, result, second);
    }
    replaceOp(op, result);
  }

 private:
  Value move(Rewriter& rewriter, Operation* op, unsigned operand) {
    const Value source = op->getOperand(operand);
    const auto from = cast<RankedTensorType>(source.getType()), to = cast<RankedTensorType>(op->getResult(0).getType());
    const AffineMap map = sourceMap(op, operand);
    auto [entry, isNew] = plans.try_emplace({from, to, map});
    auto& [reach, shared] = entry->second;
    if (isNew) reach = staysInThreads(op, from, to) ? LayoutConversion::Thread : cheapestReach(from, to, map);
    if (reach != LayoutConversion::Program)
      return tgpu::MoveOp::create(rewriter, to, source, map, reach == LayoutConversion::Warp);
    if (const auto slabBytes = chunkOfConversion(op, from.getNumElements() * tgpu::bytesOf(from)))
      return convertInChunks(rewriter, source, to, map, *slabBytes);
    if (isNew) shared = bestSharedLayout(from, to, map, targetOf(op).has_stmatrix);
    return tgpu::ReadOp::create(rewriter, to, spill(rewriter, source, shared), map, Value());
  }

  DenseMap<std::tuple<Type, Type, AffineMap>, std::pair<LayoutConversion::Reach, layout::SharedLayout>> plans;
};

/// Gathers from one tile share its buffer while they follow one another in a block. Keeping those of several tiles
/// could take too much shared memory.
void planGathers(ArrayRef<tile::GatherOp> gathers) {
  Value source, buffer;
  for (tile::GatherOp gather : gathers) {
    Rewriter rewriter(gather);
    if (gather.getSource() != source || gather->getBlock() != buffer.getParentBlock()) {
      source = gather.getSource();
      buffer = spill(rewriter, source, rowMajor(gather.getSource().getType().getShape()));
    }
    replaceOp(
        gather,
        tgpu::GatherOp::create(rewriter, gather.getType(), buffer, gather.getIndices(), gather.getAxis()).getResult());
  }
}

void planHistogram(tile::HistogramOp histogram) {
  Rewriter rewriter(histogram);
  const layout::Shape bins = tile::shapeOf(histogram.getType());
  const Value buffer = rewriter.allocate(bins, rewriter.getI32Type(), rowMajor(bins));
  tgpu::ClearOp::create(rewriter, buffer);
  tgpu::CountOp::create(rewriter, histogram.getSource(), buffer);
  replaceOp(histogram, rewriter.read(buffer, histogram.getType()));
}

/// Whether `later` can share the barriers of `earlier`: its tile is known by then, and only arithmetic lies between.
bool canJoin(tile::ClusterGatherOp earlier, tile::ClusterGatherOp later) {
  for (Operation* op = earlier; op != later; op = op->getNextNode())
    if (!op || op == later.getSource().getDefiningOp() || !(isa<tile::ClusterGatherOp>(op) || isMemoryEffectFree(op)))
      return false;
  return true;
}

void planExchange(ArrayRef<tile::ClusterGatherOp> gathers) {
  Rewriter rewriter(gathers.front());
  const auto buffers = llvm::map_to_vector(gathers, [&](tile::ClusterGatherOp gather) {
    const RankedTensorType type = gather.getSource().getType();
    const AffineMap identity = rewriter.getMultiDimIdentityMap(type.getRank());
    return spill(rewriter, gather.getSource(), bestSharedLayout(type, type, identity, targetOf(gather).has_stmatrix));
  });
  tgpu::ClusterBarrierOp::create(rewriter);
  for (auto [gather, buffer] : llvm::zip(gathers, buffers))
    for (OpResult part : gather->getResults())
      if (!part.use_empty())
        part.replaceAllUsesWith(tgpu::ReadPeerOp::create(rewriter, part.getType(), buffer, part.getResultNumber()));
  tgpu::ClusterBarrierOp::create(rewriter);
  for (Operation* gather : gathers) gather->erase();
}

void planExchanges(ArrayRef<tile::ClusterGatherOp> gathers) {
  while (!gathers.empty()) {
    size_t count = 1;
    while (count < gathers.size() && canJoin(gathers.front(), gathers[count])) ++count;
    planExchange(gathers.take_front(count));
    gathers = gathers.drop_front(count);
  }
}

}  // namespace

LogicalResult lowerConversions(func::FuncOp kernel) {
  Planner planner;
  for (Operation* op :
       collect<tile::BroadcastOp, tile::ReshapeOp, tile::PermuteOp, tile::SliceOp, tile::ConcatOp, tgpu::ConvertOp>(
           kernel))
    planner.plan(op);
  planGathers(collect<tile::GatherOp>(kernel));
  llvm::for_each(collect<tile::HistogramOp>(kernel), planHistogram);
  planExchanges(collect<tile::ClusterGatherOp>(kernel));
  return success();
}

}  // namespace tw::compiler
