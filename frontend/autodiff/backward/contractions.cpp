#include "frontend/autodiff/backward/contractions.h"

#include <mlir/IR/IRMapping.h>

#include <cmath>

#include "frontend/autodiff/activity.h"
#include "frontend/autodiff/backward/accesses.h"
#include "frontend/autodiff/markers.h"

namespace tw::autodiff {
namespace {

namespace arith = mlir::arith;
namespace scf = mlir::scf;

/// The start of the accumulator to which `dot` is added, and nothing else.
mlir::OpOperand* accumulator_of(scf::ForOp loop, tile::DotOp dot) {
  for (Value sum = dot; sum.hasOneUse();) {
    mlir::OpOperand& use = *sum.use_begin();
    if (use.getOwner() == loop.getBody()->getTerminator()) {
      const mlir::BlockArgument carried = loop.getRegionIterArg(use.getOperandNumber());
      return is_accumulator(carried) ? loop.getTiedLoopInit(carried) : nullptr;
    }
    if (!llvm::isa<arith::AddFOp>(use.getOwner()) &&
        !(llvm::isa<tile::DotOp>(use.getOwner()) && use.getOperandNumber() == 2))
      break;
    sum = use.getOwner()->getResult(0);
  }
  return nullptr;
}

std::optional<DType> matmul_type(Type element) {
  if (element.isF16()) return DType::f16;
  if (element.isBF16()) return DType::bf16;
  if (element.isF32()) return DType::f32;
  return element.isF64() ? std::optional(DType::f64) : std::nullopt;
}

/// One dimension of a batch of matrices: tiles of `extent`, numbered by some axes.
struct Tiling {
  Values axes;
  int64_t extent;
};
using Tilings = std::array<Tiling, 3>;

class Extractor {
 public:
  Extractor(Forward& forward, scf::ForOp loop, tile::DotOp dot)
      : forward_(forward), positions_(forward.positions), loop_(loop), dot_(dot) {
    const auto left = sources_of(dot.getLhs()), right = sources_of(dot.getRhs());
    rows_.extent = shape_of(dot)[0];
    cols_.extent = shape_of(dot)[1];
    depth_ = {{loop.getInductionVar()}, shape_of(dot.getLhs())[1]};
    for (const Value axis : forward.main.axes)
      (!right.contains(axis) ? rows_ : left.contains(axis) ? batch_ : cols_).axes.push_back(axis);
  }

  Contraction describe(const Activity& activity) {
    const Factor lhs = factor(dot_.getLhs(), {batch_, rows_, depth_}, activity);
    const Factor rhs = factor(dot_.getRhs(), {batch_, depth_, cols_}, activity);
    gradient_ = add_matrices({batch_, rows_, cols_});
    return {lhs, rhs, gradient_, dot_.getTf32(), dot_};
  }

  /// The accumulator now seems to start from a scratch array, so that its gradient is stored there.
  void cut() {
    forward_.set_gradient(gradient_.array, gradient_.array);
    Builder builder(dot_.getLoc(), loop_);
    const Window at = window(builder, gradient_.array, {batch_, rows_, cols_}, {});
    const Value load = builder.make<tile::LoadViewOp>(tile::withElement(dot_.getType(), element_of(dot_.getLhs())),
                                                      at.base, at.sizes, at.strides, at.offsets, Value());
    mlir::OpOperand* start = accumulator_of(loop_, dot_);
    start->set(mark(builder, Marker::tap, {start->get(), load}, dot_.getType())->getResult(0));
    builder.setInsertionPoint(dot_);
    Operation* stopped = mark(builder, Marker::stop, {dot_.getLhs(), dot_.getRhs()});
    dot_->setOperands(0, 2, stopped->getResults());
  }

 private:
  struct Window {
    Value base;
    Values sizes, strides, offsets;
  };

  int64_t size_of(const Tiling& tiling) const {
    int64_t size = tiling.extent;
    for (const Value axis : tiling.axes) size *= positions_.count(axis);
    return size;
  }

  Matrices add_matrices(const Tilings& tilings) {
    const std::array sizes{size_of(tilings[0]), size_of(tilings[1]), size_of(tilings[2])};
    return {forward_.add_scratch(*matmul_type(element_of(dot_.getLhs())), sizes), {0, 1, 2}, sizes};
  }

  /// `iteration` stands for the loop's counter.
  Window window(Builder& builder, int array, const Tilings& tilings, Value iteration) {
    Values starts;
    for (const Tiling& tiling : tilings) {
      Value number;
      for (const Value axis : llvm::reverse(tiling.axes)) {
        const Value digit = axis == loop_.getInductionVar() ? iteration : axis;
        if (number) number = builder.make<arith::MulIOp>(number, forward_.add_number(positions_.count(axis)));
        number = number ? builder.make<arith::AddIOp>(number, digit) : digit;
      }
      starts.push_back(number ? builder.make<arith::MulIOp>(number, builder.index(tiling.extent)) : builder.index(0));
    }
    const Values words = forward_.words[array];
    const Value offset = builder.make<arith::MulIOp>(builder.make<tile::ViewPlaceOp>(starts[0], words[1]), words[4]);
    return {builder.make<tile::AddPtrOp>(words[0], offset, forward_.operands[array].value.element_bytes),
            {words[2], words[3]},
            {words[5], words[6]},
            {starts[1], starts[2]}};
  }

  Factor factor(Value operand, const Tilings& tilings, const Activity& activity) {
    const Matrices scratch = add_matrices(tilings);
    return {prologue(operand, tilings, scratch.array), argument(operand, tilings).value_or(scratch), scratch,
            activity.contains(operand)};
  }

  /// The loop's iterations run in parallel, unless each would then repeat an earlier loop.
  Stage prologue(Value operand, const Tilings& tilings, int array) {
    Stage stage{forward_.add_block()};
    for (const Tiling& tiling : llvm::reverse(tilings))
      for (const Value axis : tiling.axes)
        if (axis != loop_.getInductionVar()) stage.axes.push_back(axis);
    Builder builder = forward_.builder_for(stage.body);
    builder.setLoc(dot_.getLoc());
    mlir::IRMapping copies;
    for (const Value axis : forward_.main.axes)
      if (!llvm::is_contained(stage.axes, axis)) copies.map(axis, builder.index(0));
    for (Operation& op : llvm::make_range(forward_.main.body->begin(), loop_->getIterator())) builder.clone(op, copies);

    const int64_t iterations = positions_.count(loop_.getInductionVar());
    Value iteration;
    if (llvm::any_of(sources_of(operand), [](Value value) { return value.getDefiningOp<scf::ForOp>() != nullptr; })) {
      const Value first = builder.index(0), step = builder.index(1);
      auto again = builder.make<scf::ForOp>(first, forward_.add_number(iterations), step);
      builder.setInsertionPointToStart(again.getBody());
      iteration = again.getInductionVar();
    } else if (iterations > 1) {
      iteration = *stage.axes.insert(stage.axes.begin(), forward_.add_axis(iterations));
    } else {
      iteration = builder.index(0);
    }
    const Value distance = builder.make<arith::MulIOp>(iteration, copies.lookupOrDefault(loop_.getStep()));
    copies.map(loop_.getInductionVar(),
               builder.make<arith::AddIOp>(copies.lookupOrDefault(loop_.getLowerBound()), distance));
    for (auto [carried, start] : llvm::zip(loop_.getRegionIterArgs(), loop_.getInitArgs()))
      copies.map(carried, copies.lookupOrDefault(start));
    for (Operation& op : llvm::make_range(loop_.getBody()->begin(), dot_->getIterator())) builder.clone(op, copies);
    stage.body->walk([](tile::StoreViewOp store) { store.erase(); });

    // Rows that the kernel masks out of its result may hold anything, and the matmul would spread a NaN.
    const Expr tile{&builder, copies.lookupOrDefault(operand)};
    const Value finite = builder.masked(tile.call("math.absf") < INFINITY, tile.value);
    const Window at = window(builder, array, tilings, iteration);
    builder.make<tile::StoreViewOp>(finite, at.base, at.sizes, at.strides, at.offsets);
    return stage;
  }

  std::optional<Matrices> argument(Value operand, const Tilings& tilings) {
    auto permute = operand.getDefiningOp<tile::PermuteOp>();
    auto load = (permute ? permute.getSource() : operand).getDefiningOp<tile::LoadViewOp>();
    const std::optional<int> array = load ? forward_.operand_of(load.getBase()) : std::nullopt;
    if (!array || load.getFill() || !is_of_argument(load, *array)) return {};
    const Access access(forward_, load);
    if (!access.unknowns.empty() || access.dims.size() != 2 + tilings[0].axes.size()) return {};
    Matrices matrices{*array, {-1, access.tile_dims[permute ? 1 : 0], access.tile_dims[permute ? 0 : 1]}, {1}};
    if (access.dims.size() == 3) matrices.dims[0] = 3 - matrices.dims[1] - matrices.dims[2];
    for (auto [tiling, dim, size] : llvm::zip(tilings, matrices.dims, matrices.sizes)) {
      if (dim < 0) continue;
      Linear start;
      if (size_of(tiling) > tiling.extent) start.terms[tiling.axes[0]] = tiling.extent;
      if (tiling.axes.size() > 1 || access.dims[dim].start != start || access.dims[dim].begin != 0) return {};
      size = std::min(access.dims[dim].end, size_of(tiling));
    }
    return matrices;
  }

  /// An input with no gradient may be any view, such as one that the kernel makes from a pointer.
  bool is_of_argument(tile::LoadViewOp load, int array) const {
    const auto strides = llvm::ArrayRef(forward_.words[array]).take_back(forward_.operands[array].value.rank);
    const bool is_whole = load.getBase() == forward_.words[array][0] && strides.size() == 2 &&
                          std::ranges::is_permutation(Values(load.getStrides()), strides);
    return is_whole || forward_.gradient_of(array);
  }

  Forward& forward_;
  Positions& positions_;
  scf::ForOp loop_;
  tile::DotOp dot_;
  Tiling batch_{{}, 1}, rows_, cols_, depth_;
  Matrices gradient_;
};

}  // namespace

Values active_pointers(const Forward& forward) {
  Values pointers;
  for (int operand = 0; operand < std::ssize(forward.operands); ++operand)
    if (forward.gradient_of(operand) && !llvm::is_contained(forward.plan.outputs, operand))
      pointers.push_back(forward.words[operand][0]);
  return pointers;
}

std::vector<Contraction> extract_contractions(Forward& forward) {
  Activity activity;
  for (const Value pointer : active_pointers(forward)) activity.insert(pointer);
  activity.spread(*forward.main.body);
  std::vector<Extractor> found;
  for (scf::ForOp loop : forward.main.body->getOps<scf::ForOp>()) {
    for (tile::DotOp dot : loop.getOps<tile::DotOp>()) {
      const auto sources = sources_of({dot.getLhs(), dot.getRhs()});
      if ((activity.contains(dot.getLhs()) || activity.contains(dot.getRhs())) && shape_of(dot).size() == 2 &&
          matmul_type(element_of(dot.getLhs())) && accumulator_of(loop, dot) != nullptr &&
          forward.positions.trip_count(loop).value_or(0) > 0 &&
          llvm::none_of(loop.getRegionIterArgs(), [&](Value carried) { return sources.contains(carried); }))
        found.emplace_back(forward, loop, dot);
    }
  }
  // A prologue may copy an earlier loop, which must still be whole then.
  std::vector<Contraction> contractions;
  for (Extractor& each : found) contractions.push_back(each.describe(activity));
  for (Extractor& each : found) each.cut();
  return contractions;
}

}  // namespace tw::autodiff
