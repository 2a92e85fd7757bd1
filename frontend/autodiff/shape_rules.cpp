// The transposes of the ops that rearrange elements.
#include <numeric>

#include "frontend/autodiff/reverse.h"

namespace tw::autodiff {
namespace {

namespace arith = mlir::arith;
namespace scf = mlir::scf;

/// The most comparisons that the transpose of a gather makes at once.
constexpr int64_t kMostComparisons = 8192;

int64_t product(llvm::ArrayRef<int64_t> extents) {
  return std::accumulate(extents.begin(), extents.end(), int64_t{1}, std::multiplies());
}

Value zeros_along(Builder& builder, Value like, int axis, int64_t extent) {
  Extents shape(shape_of(like));
  shape[axis] = extent;
  return builder.constant(mlir::RankedTensorType::get(shape, element_of(like)), 0);
}

Value unslice(Builder& builder, tile::SliceOp op, Value dy) {
  const int axis = static_cast<int>(op.getAxis());
  const int64_t count = shape_of(dy)[axis], step = std::abs(op.getStep()), extent = shape_of(op.getSource())[axis];
  int64_t start = op.getStart();
  if (op.getStep() < 0) {
    dy = builder.slice(dy, axis, count - 1, count, -1);
    start -= (count - 1) * step;
  }
  if (step > 1) {
    // Each element becomes a group of `step`, in which it lies as it did in the source.
    Extents shape(shape_of(dy));
    const Extents groups{product(shape_of(dy).take_front(axis + 1)), 1, product(shape_of(dy).drop_front(axis + 1))};
    const int64_t place = start % step;
    dy = builder.reshape(dy, groups);
    if (place > 0) dy = builder.concat(zeros_along(builder, dy, 1, place), dy, 1);
    if (place + 1 < step) dy = builder.concat(dy, zeros_along(builder, dy, 1, step - place - 1), 1);
    start -= place;
    shape[axis] *= step;
    dy = builder.slice(builder.reshape(dy, shape), axis, 0, std::min(shape[axis], extent - start));
  }
  if (start > 0) dy = builder.concat(zeros_along(builder, dy, axis, start), dy, axis);
  const int64_t rest = extent - shape_of(dy)[axis];
  return rest > 0 ? builder.concat(dy, zeros_along(builder, dy, axis, rest), axis) : dy;
}

/// Each element of the source sums the gradients whose index is its own. That fixes the order of the sums.
Value scatter_add(Builder& builder, tile::GatherOp op, Value indices, Value dy) {
  const llvm::ArrayRef<int64_t> shape = shape_of(op.getSource());
  const int64_t outer = product(shape.take_front(op.getAxis())), inner = product(shape.drop_front(op.getAxis() + 1));
  const int64_t extent = shape[op.getAxis()], picks = shape_of(dy)[op.getAxis()];
  const int64_t chunk = std::clamp<int64_t>(kMostComparisons / product(shape), 1, picks);
  const auto index_tile = [&](llvm::ArrayRef<int64_t> extents) {
    return mlir::RankedTensorType::get(extents, builder.getI64Type());
  };
  indices = builder.make<arith::MaxSIOp>(indices, builder.constant(indices.getType(), 0));
  indices = builder.make<arith::MinSIOp>(indices, builder.constant(indices.getType(), static_cast<double>(extent - 1)));
  const auto narrowed = [&](Value wide) -> Value {
    return builder.make<arith::TruncIOp>(tile::withElement(wide.getType(), builder.getI32Type()), wide);
  };
  indices = builder.reshape(narrowed(indices), {outer, 1, picks, inner});
  dy = builder.reshape(dy, {outer, 1, picks, inner});
  const auto scatter = [&](Value own_indices, Value terms) {
    const Extents all{outer, extent, chunk, inner};
    const Value places = narrowed(builder.make<tile::ArangeOp>(index_tile(all), 1));
    const Value is_own =
        builder.make<arith::CmpIOp>(arith::CmpIPredicate::eq, places, builder.broadcast(own_indices, all));
    const Value sums = builder.sum_to(builder.masked(is_own, builder.broadcast(terms, all)), {outer, extent, 1, inner});
    return builder.reshape(sums, shape);
  };
  if (chunk == picks) return scatter(indices, dy);

  const Value zero = builder.constant(gradient_type(op.getSource().getType()), 0);
  const Value begin = builder.index(0), end = builder.index(picks), step = builder.index(chunk);
  auto loop = builder.make<scf::ForOp>(begin, end, step, mlir::ValueRange{zero});
  const mlir::OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToEnd(loop.getBody());
  const Extents part{outer, 1, chunk, inner};
  const Value first = builder.broadcast(loop.getInductionVar(), part);
  const Value at = builder.make<arith::AddIOp>(first, builder.make<tile::ArangeOp>(index_tile(part), 2));
  const auto pick = [&](Value all) -> Value {
    return builder.make<tile::GatherOp>(tile::withElement(at.getType(), element_of(all)), all, at, 2);
  };
  const Value is_inside = builder.make<arith::CmpIOp>(arith::CmpIPredicate::slt, at, builder.broadcast(end, part));
  const Value own_indices = pick(indices);
  const Value sums = scatter(own_indices, builder.masked(is_inside, pick(dy)));
  builder.make<scf::YieldOp>(Value(builder.make<arith::AddFOp>(loop.getRegionIterArg(0), sums)));
  return loop.getResult(0);
}

}  // namespace

bool reverse_shape_op(Reverse& reverse, Operation* op) {
  if (!llvm::isa<tile::SplatOp, tile::BroadcastOp, tile::ItemOp, tile::ReshapeOp, tile::PermuteOp, tile::SliceOp,
                 tile::ConcatOp, tile::GatherOp>(op))
    return false;
  Builder& builder = reverse.builder;
  const Value source = op->getOperand(0), dy = reverse.gradient(op->getResult(0));
  if (llvm::isa<tile::SplatOp, tile::BroadcastOp>(op)) {
    reverse.add(source, builder.sum_to(dy, shape_of(source)));
  } else if (auto permute = llvm::dyn_cast<tile::PermuteOp>(op)) {
    Extents inverse(permute.getOrder());
    for (auto [dim, from] : llvm::enumerate(permute.getOrder())) inverse[from] = static_cast<int64_t>(dim);
    reverse.add(source, builder.permute(dy, inverse));
  } else if (auto slice = llvm::dyn_cast<tile::SliceOp>(op)) {
    reverse.add(source, unslice(builder, slice, dy));
  } else if (auto concat = llvm::dyn_cast<tile::ConcatOp>(op)) {
    const int axis = static_cast<int>(concat.getAxis());
    const int64_t first = shape_of(source)[axis];
    reverse.add(source, builder.slice(dy, axis, 0, first));
    reverse.add(concat.getRhs(), builder.slice(dy, axis, first, shape_of(dy)[axis] - first));
  } else if (auto gather = llvm::dyn_cast<tile::GatherOp>(op)) {
    reverse.add(source, scatter_add(builder, gather, reverse.primal(gather.getIndices()), dy));
  } else {
    reverse.add(source, builder.reshape(dy, shape_of(source)));
  }
  return true;
}

}  // namespace tw::autodiff
