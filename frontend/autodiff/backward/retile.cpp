#include "frontend/autodiff/backward/retile.h"

#include <llvm/ADT/EquivalenceClasses.h>

#include "frontend/autodiff/markers.h"

namespace tw::autodiff {
namespace {

namespace arith = mlir::arith;
namespace scf = mlir::scf;

using Dim = std::pair<Value, size_t>;

/// Which dimensions of a block's tiles are one and the same, and which of them must stay whole.
class Dimensions {
 public:
  explicit Dimensions(mlir::Block& block) {
    block.walk([&](Operation* op) { visit(op); });
  }

  /// The dimension of each tile that is cut with `first`.
  std::optional<llvm::DenseMap<Value, size_t>> cut_with(const Dim& first) {
    llvm::DenseMap<Value, size_t> cut;
    same_.insert(first);
    for (const Dim& each : same_.members(first))
      if (whole_.contains(each) || !cut.insert(each).second) return {};
    return cut;
  }

 private:
  void join(Value a, size_t of_a, Value b, size_t of_b) { same_.unionSets({a, of_a}, {b, of_b}); }

  /// In each dimension that they share.
  void join(Value a, Value b) {
    for (auto [dim, extent, other] : llvm::enumerate(shape_of(a), shape_of(b)))
      if (extent == other) join(a, dim, b, dim);
  }

  void join_each(mlir::ValueRange first, mlir::ValueRange second) {
    for (auto [a, b] : llvm::zip(first, second)) join(a, b);
  }

  void keep_whole(Value tile) {
    for (size_t dim = 0; dim < shape_of(tile).size(); ++dim) whole_.insert({tile, dim});
  }

  /// Only dimensions of extent 1 may come and go.
  void visit_reshape(Value from, Value to) {
    const auto long_dims = [](Value tile) {
      llvm::SmallVector<size_t> dims;
      for (auto [dim, extent] : llvm::enumerate(shape_of(tile)))
        if (extent > 1) dims.push_back(dim);
      return dims;
    };
    const auto before = long_dims(from), after = long_dims(to);
    if (!std::ranges::equal(before, after, [&](size_t a, size_t b) { return shape_of(from)[a] == shape_of(to)[b]; })) {
      keep_whole(from);
      return keep_whole(to);
    }
    for (auto [a, b] : llvm::zip(before, after)) join(from, a, to, b);
  }

  void visit(Operation* op) {
    if (llvm::isa<tile::LoadViewOp, tile::StoreViewOp, tile::SplatOp, tile::ArangeOp, scf::YieldOp>(op)) return;
    if (const std::optional<Marker> marker = marker_of(op)) {
      join_each(op->getOperands(), op->getResults());
      if (marker == Marker::tap) join(op->getOperand(0), op->getOperand(1));
      if (marker != Marker::gradient) return;
      Operation* custom = op->getOperand(0).getDefiningOp();
      join_each(custom->getOperands().drop_front(custom->getNumResults()), op->getBlock()->back().getOperands());
    } else if (op->hasTrait<mlir::OpTrait::Elementwise>() || llvm::isa<tile::BroadcastOp, tile::LoadOp>(op)) {
      for (const Value other : llvm::concat<Value>(Values(op->getOperands()), Values(op->getResults())))
        join(op->getResult(0), other);
    } else if (llvm::isa<tile::ReshapeOp>(op)) {
      visit_reshape(op->getOperand(0), op->getResult(0));
    } else if (auto permute = llvm::dyn_cast<tile::PermuteOp>(op)) {
      for (auto [dim, from] : llvm::enumerate(permute.getOrder())) join(permute, dim, permute.getSource(), from);
    } else if (auto reduce = llvm::dyn_cast<tile::ReduceOp>(op)) {
      for (const Value other : llvm::concat<Value>(Values(op->getOperands()), Values(op->getResults())))
        join(op->getOperand(0), other);
      for (const int64_t axis : reduce.getAxes()) whole_.insert({op->getOperand(0), axis});
    } else if (auto dot = llvm::dyn_cast<tile::DotOp>(op); dot && shape_of(dot).size() == 2) {
      join(dot, dot.getAcc());
      join(dot, 0, dot.getLhs(), 0);
      join(dot, 1, dot.getRhs(), 1);
      whole_.insert({dot.getLhs(), 1});
      whole_.insert({dot.getRhs(), 0});
    } else if (llvm::isa<scf::ForOp, scf::IfOp>(op) || is_rule(op)) {
      for (mlir::Region& region : op->getRegions())
        for (mlir::Block& block : region) join_each(block.back().getOperands(), op->getResults());
      if (auto loop = llvm::dyn_cast<scf::ForOp>(op)) {
        join_each(loop.getInitArgs(), op->getResults());
        join_each(loop.getRegionIterArgs(), op->getResults());
      }
    } else {
      llvm::for_each(op->getOperands(), [&](Value tile) { keep_whole(tile); });
      llvm::for_each(op->getResults(), [&](Value tile) { keep_whole(tile); });
      for (mlir::Region& region : op->getRegions())
        llvm::for_each(region.getArguments(), [&](Value tile) { keep_whole(tile); });
    }
  }

  llvm::EquivalenceClasses<Dim> same_;
  llvm::DenseSet<Dim> whole_;
};

}  // namespace

bool retile(Forward& forward, Stage& stage, Value tile, int dim, int64_t parts) {
  const int64_t extent = shape_of(tile)[dim] / parts;
  const auto cut = Dimensions(*stage.body).cut_with({tile, dim});
  const auto find_whole_output = [&](tile::StoreViewOp store) {
    return cut->contains(store.getValue()) ? mlir::WalkResult::advance() : mlir::WalkResult::interrupt();
  };
  if (!cut || shape_of(tile)[dim] % parts != 0 || stage.body->walk(find_whole_output).wasInterrupted()) return false;

  for (auto [value, own] : *cut) {
    Extents shape(shape_of(value));
    shape[own] = extent;
    Value(value).setType(mlir::RankedTensorType::get(shape, element_of(value)));
  }
  const Value axis = *stage.axes.insert(stage.axes.begin(), forward.add_axis(parts));
  Builder builder = forward.builder_for(stage.body);
  const Value start = builder.make<arith::MulIOp>(axis, builder.index(extent));
  const auto shift = [&](mlir::MutableOperandRange offsets, Value moved) {
    mlir::OpOperand& offset = offsets[cut->at(moved)];
    builder.setInsertionPoint(offset.getOwner());
    offset.set(builder.make<arith::AddIOp>(offset.get(), start));
  };
  stage.body->walk([&](Operation* op) {
    if (auto store = llvm::dyn_cast<tile::StoreViewOp>(op)) shift(store.getOffsetsMutable(), store.getValue());
    if (op->getNumResults() != 1 || !cut->contains(op->getResult(0))) return;
    if (auto load = llvm::dyn_cast<tile::LoadViewOp>(op)) shift(load.getOffsetsMutable(), load);
    if (auto range = llvm::dyn_cast<tile::ArangeOp>(op); range && range.getAxis() == cut->at(range)) {
      builder.setInsertionPointAfter(op);
      auto moved = builder.make<arith::AddIOp>(range, builder.broadcast(start, shape_of(range)));
      range.getResult().replaceAllUsesExcept(moved, moved);
    }
  });
  return true;
}

}  // namespace tw::autodiff
