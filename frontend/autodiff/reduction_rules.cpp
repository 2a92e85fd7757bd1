// The derivatives of dots, reductions and scans.
#include "frontend/autodiff/markers.h"
#include "frontend/autodiff/reverse.h"

namespace tw::autodiff {
namespace {

namespace arith = mlir::arith;

/// Whether a tile is as it was loaded, so that what lies outside its view is 0.
bool is_plain_load(Value value) {
  Operation* op = value.getDefiningOp();
  if (auto load = llvm::dyn_cast_if_present<tile::LoadViewOp>(op)) return !load.getFill();
  if (auto load = llvm::dyn_cast_if_present<tile::LoadOp>(op)) return !load.getOther();
  if (marker_of(op) == Marker::copy || marker_of(op) == Marker::stop)
    return is_plain_load(op->getOperand(llvm::cast<mlir::OpResult>(value).getResultNumber()));
  return llvm::isa_and_present<tile::PermuteOp, tile::ReshapeOp, tile::BroadcastOp, arith::ExtFOp, arith::TruncFOp,
                               tile::ConvertOp>(op) &&
         is_plain_load(op->getOperand(0));
}

void reverse_dot(Reverse& reverse, tile::DotOp dot) {
  Builder& builder = reverse.builder;
  const Value dy = reverse.gradient(dot);
  reverse.add(dot.getAcc(), dy);
  // fp8 has too few bits for a gradient.
  const Type element = tile::isFp8(dot.getLhs().getType()) ? builder.getBF16Type() : element_of(dot.getLhs());
  const auto rank = static_cast<int64_t>(shape_of(dy).size());
  const auto transposed = [&](Value value, int64_t free_axis) {
    Value operand = builder.convert(reverse.primal(value), element);
    // A row of `lhs` or a column of `rhs` that was masked out of the result may hold anything.
    if (reverse.derivation.has_strong_zeros && !is_plain_load(value)) {
      const Value magnitude = builder.reduce(builder.apply("math.absf", dy), free_axis, "arith.addf");
      operand = builder.masked(builder.is_nonzero(builder.broadcast(magnitude, shape_of(operand))), operand);
    }
    return builder.permute(operand, rank == 3 ? Extents{0, 2, 1} : Extents{1, 0});
  };
  const auto add_product = [&](Value operand, Value a, Value b) {
    const Value zero = builder.constant(gradient_type(operand.getType()), 0);
    reverse.add(operand, builder.make<tile::DotOp>(zero.getType(), a, b, zero, dot.getTf32(), /*fastAccumulate=*/false,
                                                   /*lhsUnsigned=*/false, /*rhsUnsigned=*/false));
  };
  const Value narrow = builder.convert(dy, element);
  if (reverse.is_active(dot.getLhs())) add_product(dot.getLhs(), narrow, transposed(dot.getRhs(), rank - 2));
  if (reverse.is_active(dot.getRhs())) add_product(dot.getRhs(), transposed(dot.getLhs(), rank - 1), narrow);
}

/// The op of a combiner that applies just that to its two arguments.
Operation* only_op(mlir::Block& combiner) {
  Operation& first = combiner.front();
  const bool is_plain = combiner.getNumArguments() == 2 && combiner.getOperations().size() == 2 &&
                        std::ranges::is_permutation(Values(first.getOperands()), Values(combiner.getArguments())) &&
                        combiner.back().getOperand(0) == first.getResult(0);
  return is_plain ? &first : nullptr;
}

/// The elements that equal a maximum or a minimum share its gradient.
void reverse_extreme(Reverse& reverse, tile::ReduceOp op, Operation* combiner) {
  Builder& builder = reverse.builder;
  const Value source = op.getSources()[0], result = op->getResult(0);
  Value extreme = reverse.primal(result);
  // One that was rounded to be saved equals no element.
  if (!extreme.getDefiningOp<tile::ReduceOp>())
    extreme = builder.reduce(reverse.primal(source), op.getAxes(), combiner->getName().getStringRef());
  const Value is_chosen = builder.make<arith::CmpFOp>(arith::CmpFPredicate::OEQ, reverse.primal(source),
                                                      builder.broadcast(extreme, shape_of(source)));
  const Value ones = builder.masked(is_chosen, builder.constant(gradient_type(source.getType()), 1));
  const Value count = builder.sum_to(ones, shape_of(result));
  const Value share = builder.make<arith::DivFOp>(reverse.gradient(result), count);
  reverse.add(source, builder.masked(is_chosen, builder.broadcast(share, shape_of(source))));
}

/// Any other combiner is written out as a tree of elementwise ops, whose derivatives are known.
class Tree {
 public:
  Tree(Builder& builder, mlir::Block& combiner) : builder_(builder), combiner_(combiner) {}

  void pull_back(Reverse& reverse) {
    Operation* op = combiner_.getParentOp();
    Values operands(op->getOperands());
    for (Operation& inner : combiner_)
      for (Value operand : inner.getOperands())
        if (operand.getParentBlock() != &combiner_ && !llvm::is_contained(operands, operand))
          operands.push_back(operand);
    Operation* first =
        mark(builder_, Marker::copy, llvm::map_to_vector(operands, [&](Value value) { return reverse.primal(value); }));
    for (auto [operand, input] : llvm::zip(operands, first->getResults())) {
      if (reverse.is_active(operand)) reverse.derivation.activity.insert(input);
      scalars_[operand] = input;
    }
    Values tiles(first->getResults().take_front(op->getNumOperands()));
    if (auto scan = llvm::dyn_cast<tile::ScanOp>(op)) {
      tiles = scanned(tiles, static_cast<int>(scan.getAxis()), scan.getReverse());
    } else {
      for (const int64_t axis : llvm::cast<tile::ReduceOp>(op).getAxes())
        tiles = reduced(tiles, static_cast<int>(axis));
    }

    const Ops ops(std::next(first->getIterator()), mark(builder_, Marker::copy, tiles)->getIterator());
    reverse.derivation.activity.spread(ops);
    Reverse tree(reverse.derivation);
    for (auto [tile, result] : llvm::zip(tiles, op->getResults()))
      if (reverse.has_gradient(result)) tree.add(tile, reverse.lazy_gradient(result));
    tree.run(ops);
    for (auto [operand, input] : llvm::zip(operands, first->getResults()))
      if (tree.has_gradient(input)) reverse.add(operand, tree.lazy_gradient(input));
  }

 private:
  Values combine(const Values& earlier, const Values& later) {
    const llvm::ArrayRef<int64_t> shape = shape_of(earlier[0]);
    mlir::IRMapping tiles;
    tiles.map(combiner_.getArguments().take_front(earlier.size()), earlier);
    tiles.map(combiner_.getArguments().take_back(later.size()), later);
    for (Operation& op : combiner_) {
      for (const Value operand : op.getOperands())
        if (!tiles.contains(operand)) tiles.map(operand, builder_.broadcast(scalars_.at(operand), shape));
      if (llvm::isa<tile::YieldOp>(op)) break;
      Operation* made = builder_.clone(op, tiles);
      if (llvm::isa<arith::ConstantOp>(op)) {
        tiles.map(op.getResult(0), builder_.broadcast(made->getResult(0), shape));
      } else {
        for (Value result : made->getResults()) result.setType(mlir::RankedTensorType::get(shape, result.getType()));
      }
    }
    return llvm::map_to_vector(combiner_.back().getOperands(), [&](Value value) { return tiles.lookup(value); });
  }

  Values slice(const Values& tiles, int axis, int64_t start, int64_t count) {
    return llvm::map_to_vector(tiles, [&](Value tile) { return builder_.slice(tile, axis, start, count); });
  }

  Values concat(Values first, const Values& second, int axis) {
    for (auto [tile, other] : llvm::zip(first, second)) tile = builder_.concat(tile, other, axis);
    return first;
  }

  Values reduced(Values tiles, int axis) {
    for (int64_t count = shape_of(tiles[0])[axis]; count > 1; count -= count / 2) {
      const Values left = slice(tiles, axis, 0, count / 2);
      const Values pairs = combine(left, slice(tiles, axis, count / 2, count / 2));
      tiles = count % 2 == 0 ? pairs : concat(pairs, slice(tiles, axis, count - 1, 1), axis);
    }
    return tiles;
  }

  // The scan of Hillis and Steele (1986).
  Values scanned(Values tiles, int axis, bool is_reversed) {
    const int64_t count = shape_of(tiles[0])[axis];
    for (int64_t gap = 1; gap < count; gap *= 2) {
      const Values low = slice(tiles, axis, 0, count - gap), high = slice(tiles, axis, gap, count - gap);
      const Values done = slice(tiles, axis, is_reversed ? count - gap : 0, gap);
      tiles = is_reversed ? concat(combine(high, low), done, axis) : concat(done, combine(low, high), axis);
    }
    return tiles;
  }

  Builder& builder_;
  mlir::Block& combiner_;
  /// What stands for the scalars that the combiner takes from outside.
  llvm::DenseMap<Value, Value> scalars_;
};

}  // namespace

bool reverse_reduction(Reverse& reverse, Operation* op) {
  if (auto dot = llvm::dyn_cast<tile::DotOp>(op)) {
    reverse_dot(reverse, dot);
    return true;
  }
  if (!llvm::isa<tile::ReduceOp, tile::ScanOp>(op)) return false;
  Builder& builder = reverse.builder;
  Operation* combiner = only_op(op->getRegion(0).front());
  const Value source = op->getOperand(0);
  auto scan = llvm::dyn_cast<tile::ScanOp>(op);
  const bool is_sum = llvm::isa_and_present<arith::AddFOp>(combiner);
  if (is_sum && !scan) {
    reverse.add(source, builder.broadcast(reverse.gradient(op->getResult(0)), shape_of(source)));
  } else if (is_sum) {
    const Value dy = reverse.gradient(op->getResult(0));
    auto sums = builder.make<tile::ScanOp>(mlir::TypeRange{dy.getType()}, mlir::ValueRange{dy}, scan.getAxis(),
                                           !scan.getReverse());
    builder.fill_combiner(sums, "arith.addf");
    reverse.add(source, sums->getResult(0));
  } else if (!scan && llvm::isa_and_present<arith::MaxNumFOp, arith::MinNumFOp, arith::MaximumFOp, arith::MinimumFOp>(
                          combiner)) {
    reverse_extreme(reverse, llvm::cast<tile::ReduceOp>(op), combiner);
  } else {
    Tree(builder, op->getRegion(0).front()).pull_back(reverse);
  }
  return true;
}

}  // namespace tw::autodiff
