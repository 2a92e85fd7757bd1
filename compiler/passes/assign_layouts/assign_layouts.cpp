#include "compiler/analysis/accesses.h"
#include "compiler/analysis/cheap.h"
#include "compiler/analysis/dots.h"
#include "compiler/analysis/shape_maps.h"
#include "compiler/analysis/tensor_copies.h"
#include "compiler/diagnostics.h"
#include "compiler/options.h"
#include "compiler/passes/assign_layouts/problem.h"
#include "compiler/passes/assign_layouts/wishes.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"
#include "dialects/layout/families.h"

using namespace mlir;

namespace tw::compiler {
namespace {

using layout::Layout;
using layout::Shape;

constexpr int64_t kMaxValuesPerThread = 1024;

/// How often `op` is likely to run.
double weightOf(Operation* op) {
  double weight = 1;
  while ((op = op->getParentOp()))
    if (isa<scf::ForOp, scf::WhileOp>(op)) weight *= 16;
  return weight;
}

int64_t threadsAlong(const Layout& layout, int64_t dim) {
  return layout::countOf(
      llvm::filter_to_vector(layout.threads(), [&](const layout::Digit& digit) { return digit.isAlong(dim); }));
}

int64_t bytesOfTile(Value tile) {
  return llvm::product_of(tile::shapeOf(tile.getType())) * tgpu::bytesOf(tile.getType());
}

/// At most this much shared memory is left beside the rings of TMA loads, which are held throughout.
int64_t roomBesideRings(func::FuncOp kernel) {
  DenseMap<Block*, int64_t> rings;
  int64_t most = 0;
  for (tgpu::LoadTensorOp load : collect<tgpu::LoadTensorOp>(kernel))
    most = std::max(most, rings[load->getBlock()] += slotsFor(load) * bytesOfTile(load));
  return most == 0 ? INT64_MAX : targetOf(kernel).sharedBytes - most;
}

bool isPiecedTogether(Value tile) {
  Operation* op = tile.getDefiningOp();
  while (op && op->getNumOperands() > 0 &&
         (op->hasTrait<OpTrait::Elementwise>() || isa<tile::ReshapeOp, tile::PermuteOp>(op)))
    op = op->getOperand(0).getDefiningOp();
  return isa_and_present<tile::ConcatOp>(op);
}

class Assigner {
 public:
  explicit Assigner(func::FuncOp kernel) : kernel(kernel), facts(kernel), room(roomBesideRings(kernel)) {}

  LogicalResult run() {
    kernel.walk<WalkOrder::PreOrder>([&](Operation* op) {
      cheap.note(op);
      if (op->getNumResults() != 1 || !cheap.contains(op->getResult(0))) ops.push_back(op);
    });
    for (Operation* op : ops) group(op);
    for (Operation* op : ops) describe(op);
    problem.solve(warpsOf(kernel));
    for (auto [value, node] : valueNodes) value.setType(tgpu::withLayout(value.getType(), problem.layoutOf(node)));
    for (Operation* op : ops) rewrite(op);
    eraseDeadOps(kernel);
    return failure(kernel.walk([](Operation* op) { return WalkResult(checkSize(op)); }).wasInterrupted());
  }

 private:
  int newNode(Value tile) { return problem.addNode(tile::shapeOf(tile.getType()), tgpu::bytesOf(tile.getType())); }

  int nodeOf(Value tile) {
    auto [entry, isNew] = valueNodes.try_emplace(tile);
    return isNew ? entry->second = newNode(tile) : entry->second;
  }

  /// A cheap tile has no layout of its own: each use of it has one.
  int nodeOf(OpOperand& use) {
    if (!cheap.contains(use.get())) return nodeOf(use.get());
    auto [entry, isNew] = useNodes.try_emplace(&use);
    return isNew ? entry->second = newNode(use.get()) : entry->second;
  }

  void unite(MutableArrayRef<OpOperand> uses, ValueRange values) {
    SmallVector<int> nodes;
    for (OpOperand& use : uses)
      if (isTile(use.get())) nodes.push_back(nodeOf(use));
    for (const Value value : values)
      if (isTile(value)) nodes.push_back(nodeOf(value));
    for (const int node : nodes) problem.unite(nodes.front(), node);
  }

  void unitePairs(MutableArrayRef<OpOperand> uses, ValueRange values) {
    for (auto [use, value] : llvm::zip(uses, values)) unite(use, value);
  }

  /// Unites the tiles that `op` needs in one layout.
  void group(Operation* op) {
    for (OpOperand& use : op->getOpOperands()) unite(use, {});
    for (const Value result : op->getResults()) unite({}, result);
    if (op->hasTrait<OpTrait::Elementwise>() || dataOf(op) || isa<tile::ScanOp>(op))
      return unite(op->getOpOperands(), op->getResults());
    TypeSwitch<Operation*>(op)
        .Case([&](tile::ReduceOp) {
          unite(op->getOpOperands(), {});
          unite({}, op->getResults());
        })
        .Case([&](tile::DotOp dot) { unite(dot.getAccMutable(), dot.getResult()); })
        .Case([&](tile::GatherOp gather) { unite(gather.getIndicesMutable(), gather.getResult()); })
        .Case([&](scf::ForOp loop) {
          unitePairs(loop.getInitsMutable(), loop.getRegionIterArgs());
          unitePairs(loop.getInitsMutable(), loop.getResults());
        })
        .Case([&](scf::WhileOp loop) { unitePairs(loop.getInitsMutable(), loop.getBeforeArguments()); })
        .Case([&](scf::ConditionOp condition) {
          unitePairs(condition.getArgsMutable(), condition.getParentOp().getAfterArguments());
          unitePairs(condition.getArgsMutable(), condition.getParentOp().getResults());
        })
        .Case([&](scf::YieldOp) {
          auto loop = dyn_cast<scf::WhileOp>(op->getParentOp());
          unitePairs(op->getOpOperands(),
                     loop ? ValueRange(loop.getBeforeArguments()) : op->getParentOp()->getResults());
        });
  }

  /// The tiles that an op with a wish converts when it works in a layout other than theirs.
  static MutableArrayRef<OpOperand> wishedUses(Operation* op) {
    if (isa<tgpu::StoreTensorOp>(op)) return op->getOpOperands().take_front();
    return isa<tile::DotOp>(op) ? op->getOpOperands().take_back() : op->getOpOperands();
  }

  void addWish(Operation* op, Wish wish) {
    for (OpOperand& use : wishedUses(op))
      if (!cheap.contains(use.get())) wish.convertedBytes.push_back(tgpu::bytesOf(use.get().getType()));
    for (const Value result : op->getResults())
      if (!result.use_empty()) wish.convertedBytes.push_back(tgpu::bytesOf(result.getType()));
    const int node = nodeOf(wishedUses(op).front());
    for (const Wish::Option& option : wish.options) problem.propose(node, option.layout);
    // An access that could be coalesced only by giving up the rings, such as an epilogue's, takes its tile as it lies.
    if (dataOf(op) && bytesOfTile(dataOf(op)) > room) wish.options.clear();
    problem.addCost(node,
                    [wish, weight = weightOf(op)](const Layout& layout) { return weight * wish.decide(layout).cost; });
    wishes.try_emplace(op, std::move(wish));
  }

  void link(OpOperand& source, LayoutProblem::Transfer forward, LayoutProblem::Transfer backward) {
    Operation* op = source.getOwner();
    problem.addLink({nodeOf(source), nodeOf(op->getResult(0)), std::move(forward), std::move(backward), weightOf(op)});
  }

  /// The result of another dot is near its fragments already, what is computed from a TMA load in each step can be
  /// read in them, and what is unpacked from pieces may be made in them. All else is best read from shared memory.
  bool prefersFragments(tile::DotOp dot) {
    const int node = nodeOf(dot.getLhsMutable());
    const auto isComputedFrom = [&](Value tile) {
      return tile != dot.getLhs() && problem.areUnited(nodeOf(tile), node);
    };
    return isPiecedTogether(dot.getLhs()) ||
           llvm::any_of(dotNodes, [&](int other) { return problem.areUnited(other, node); }) ||
           llvm::any_of(dot->getBlock()->getOps<tgpu::LoadTensorOp>(), isComputedFrom);
  }

  void describe(Operation* op) {
    const double weight = weightOf(op);
    for (const Value result : op->getResults())
      if (isTile(result) && op->hasTrait<OpTrait::Elementwise>()) problem.addWork(nodeOf(result), weight);
    if (auto load = dyn_cast<tgpu::LoadTensorOp>(op)) {
      const int64_t bytes = tgpu::bytesOf(load.getType());
      problem.propose(nodeOf(load.getResult()),
                      layout::coalesced(load.getType().getShape(), static_cast<int64_t>(load.getInner()),
                                        kVectorBytes / bytes, bytes, warpsOf(op)));
    }
    if (op->getNumOperands() == 0 || !isTile(op->getOperand(0))) return;
    if (dataOf(op)) return addWish(op, accessWish(op, usualAddresses(op, facts)));
    OpOperand& source = op->getOpOperand(0);
    const Shape from = tile::shapeOf(source.get().getType());
    const Shape to = op->getNumResults() == 0 ? Shape() : tile::shapeOf(op->getResult(0).getType());
    const auto none = [](const Layout&) { return std::optional<Layout>(); };
    TypeSwitch<Operation*>(op)
        .Case([&](tile::DotOp dot) {
          addWish(dot, dotWish(dot, facts));
          dotNodes.push_back(nodeOf(dot.getResult()));
          if (prefersFragments(dot))
            link(source, none, [dot](const Layout& layout) { return lhsFragmentsFor(dot, layout); });
        })
        .Case([&](tgpu::StoreTensorOp) { addWish(op, tensorStoreWish(op)); })
        .Case([&](tile::ReduceOp reduce) {
          const Shape axes = reduce.getAxes();
          problem.addWork(nodeOf(source), weight);
          problem.addCost(nodeOf(source),
                          [=](const Layout& layout) { return weight * combiningCost(layout, axes, false); });
          link(source, [=](const Layout& layout) { return layout.collapsed(axes); }, none);
        })
        .Case([&](tile::ScanOp scan) {
          problem.addWork(nodeOf(source), 2 * weight);
          problem.addCost(nodeOf(source), [weight, axis = int64_t{scan.getAxis()}](const Layout& layout) {
            return weight * combiningCost(layout, axis, true);
          });
        })
        .Case([&](tile::ItemOp) {
          const Layout everywhere = layout::replicated(from, warpsOf(op));
          problem.addCost(nodeOf(source),
                          [=](const Layout& layout) { return weight * conversionCost(layout, everywhere, 4); });
        })
        .Case([&](tile::BroadcastOp) {
          link(source, none, [dims = broadcastDims(op)](const Layout& layout) { return layout.collapsed(dims); });
        })
        .Case([&](tile::ReshapeOp) {
          link(
              source, [=](const Layout& layout) { return layout.reshaped(from, to); },
              [=](const Layout& layout) { return layout.reshaped(to, from); });
        })
        .Case([&](tile::PermuteOp permute) {
          layout::Point inverse(to.size());
          for (auto [dim, origin] : llvm::enumerate(permute.getOrder())) inverse[origin] = static_cast<int64_t>(dim);
          link(
              source, [order = permute.getOrder()](const Layout& layout) { return layout.permuted(order); },
              [=](const Layout& layout) { return layout.permuted(inverse); });
        })
        .Case([&](tile::SliceOp slice) {
          const int64_t axis = slice.getAxis(), step = to[axis] == 1 ? 1 : std::abs(slice.getStep());
          const auto forward = [=](const Layout& layout) {
            const Layout cut = layout.thinned(axis, step).value_or(layout).resized(to);
            // A thread whose own elements are all cut away would have to fetch another's.
            return threadsAlong(cut, axis) == threadsAlong(layout, axis) ? std::optional(cut) : std::nullopt;
          };
          link(source, forward, [=](const Layout& layout) { return layout.thickened(axis, step).resized(from); });
        })
        .Case([&](tile::ConcatOp) {
          for (OpOperand& part : op->getOpOperands())
            link(
                part, [=](const Layout& layout) { return layout.resized(to); },
                [shape = tile::shapeOf(part.get().getType())](const Layout& layout) { return layout.resized(shape); });
        });
  }

  Value recompute(Value tile, Type like) {
    if (const Value known = recomputed.lookup({tile, like})) return known;
    const Value copy = cloneCheap(tile.getDefiningOp(), like, [&](Value operand) { return recompute(operand, like); });
    return recomputed[{tile, like}] = copy;
  }

  void supply(OpOperand& use, const Layout& layout) {
    if (!cheap.contains(use.get())) return use.set(Rewriter(use.getOwner()).convert(use.get(), layout));
    const Type mask = tile::withElement(use.get().getType(), IntegerType::get(kernel.getContext(), 1));
    use.set(recompute(use.get(), tgpu::withLayout(mask, layout)));
  }

  /// Makes `op` give its results in `layout`, and converts them to the one that their users expect.
  static void produce(Operation* op, const Layout& layout) {
    Rewriter rewriter(op);
    rewriter.setInsertionPointAfter(op);
    for (Value result : op->getResults()) {
      const Layout& expected = tgpu::layoutOf(result);
      if (expected == layout) continue;
      result.setType(tgpu::withLayout(result.getType(), layout));
      const Value converted = rewriter.convert(result, expected);
      result.replaceAllUsesExcept(converted, converted.getDefiningOp());
    }
  }

  const Layout& layoutOf(OpOperand& use) {
    return cheap.contains(use.get()) ? problem.layoutOf(nodeOf(use)) : tgpu::layoutOf(use.get());
  }

  void rewrite(Operation* op) {
    if (const auto wish = wishes.find(op); wish != wishes.end()) {
      const Layout layout = wish->second.decide(layoutOf(wishedUses(op).front())).layout;
      for (OpOperand& use : wishedUses(op)) supply(use, layout);
      produce(op, layout);
    } else if (isa<tile::BroadcastOp>(op)) {
      supply(op->getOpOperand(0), tgpu::layoutOf(op->getResult(0)).collapsed(broadcastDims(op)));
    } else if (isa<tile::ItemOp>(op)) {
      supply(op->getOpOperand(0), layout::replicated(tile::shapeOf(op->getOperand(0).getType()), warpsOf(op)));
    } else if (auto reduce = dyn_cast<tile::ReduceOp>(op)) {
      produce(op, layoutOf(op->getOpOperand(0)).collapsed(reduce.getAxes()));
    }
    for (OpOperand& use : op->getOpOperands())
      if (cheap.contains(use.get())) supply(use, layoutOf(use));
  }

  static LogicalResult checkSize(Operation* op) {
    for (const Value result : op->getResults()) {
      const int64_t values = isTile(result) ? tgpu::layoutOf(result).registerCount() : 1;
      if (values > kMaxValuesPerThread)
        return refuse(op) << "a tile of shape [" << tile::shapeOf(result.getType()) << "] is too large for "
                          << warpsOf(op) << " warps: each thread would hold " << values << " values, and the limit is "
                          << kMaxValuesPerThread << "\n  use more warps, or loop over smaller tiles";
    }
    return success();
  }

  func::FuncOp kernel;
  FactTable facts;
  int64_t room;
  CheapTiles cheap;
  SmallVector<Operation*> ops;
  LayoutProblem problem;
  llvm::MapVector<Value, int> valueNodes;
  DenseMap<OpOperand*, int> useNodes;
  SmallVector<int> dotNodes;
  DenseMap<Operation*, Wish> wishes;
  DenseMap<std::pair<Value, Type>, Value> recomputed;
};

}  // namespace

LogicalResult assignLayouts(func::FuncOp kernel) { return Assigner(kernel).run(); }

}  // namespace tw::compiler
