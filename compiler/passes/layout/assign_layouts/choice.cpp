#include "compiler/passes/layout/assign_layouts/choice.h"

#include "compiler/analysis/accesses.h"
#include "compiler/analysis/budget.h"
#include "compiler/analysis/dots.h"
#include "compiler/analysis/flows.h"
#include "compiler/analysis/shape_maps.h"
#include "compiler/analysis/shared_accesses.h"
#include "compiler/analysis/tensor_copies.h"
#include "compiler/options.h"
#include "compiler/passes/rewriting.h"
#include "dialects/layout/families.h"

using namespace mlir;

namespace tw::compiler {
namespace {

using layout::Layout;
using layout::Shape;

/// How often `op` is likely to run. Deep nests level off, since a double would lose every other cost, then overflow.
double weightOf(Operation* op) {
  constexpr double kIterations = 16, kMostWeight = 0x1p32;
  double weight = 1;
  while ((op = op->getParentOp()) && weight < kMostWeight)
    if (isa<scf::ForOp, scf::WhileOp>(op)) weight *= kIterations;
  return weight;
}

int64_t threadsAlong(const Layout& layout, int64_t dim) {
  return layout::countOf(
      llvm::filter_to_vector(layout.threads(), [&](const layout::Digit& digit) { return digit.isAlong(dim); }));
}

bool isPiecedTogether(Value tile) {
  Operation* op = tile.getDefiningOp();
  while (op && op->getNumOperands() > 0 &&
         (op->hasTrait<OpTrait::Elementwise>() || isa<tile::ReshapeOp, tile::PermuteOp>(op)))
    op = op->getOperand(0).getDefiningOp();
  return isa_and_present<tile::ConcatOp>(op);
}

}  // namespace

LayoutChoice::LayoutChoice(func::FuncOp kernel)
    : axisInfo(kernel), room(sharedBesideRings(kernel).value_or(INT64_MAX)) {
  kernel.walk<WalkOrder::PreOrder>([&](Operation* op) {
    rematerializable.note(op);
    if (op->getNumResults() != 1 || !rematerializable.contains(op->getResult(0))) costlyOps.push_back(op);
  });
  for (Operation* op : costlyOps) group(op);
  for (tgpu::LoadTensorOp load : collect<tgpu::LoadTensorOp>(kernel))
    tensorLoads[{load->getBlock(), problem.find(nodeOf(load.getResult()))}].push_back(load);
  for (Operation* op : costlyOps) describe(op);
  problem.solve(warpsOf(kernel));
}

const Preference* LayoutChoice::preferenceOf(Operation* op) const {
  const auto found = preferences.find(op);
  return found == preferences.end() ? nullptr : &found->second;
}

int LayoutChoice::newNode(Value tile) {
  return problem.addNode(tile::shapeOf(tile.getType()), tgpu::bytesOf(tile.getType()));
}

int LayoutChoice::nodeOf(Value tile) {
  auto [entry, isNew] = valueNodes.try_emplace(tile);
  return isNew ? entry->second = newNode(tile) : entry->second;
}

int LayoutChoice::nodeOf(OpOperand& use) {
  if (!rematerializable.contains(use.get())) return nodeOf(use.get());
  auto [entry, isNew] = useNodes.try_emplace(&use);
  return isNew ? entry->second = newNode(use.get()) : entry->second;
}

void LayoutChoice::unite(MutableArrayRef<OpOperand> uses, ValueRange values) {
  SmallVector<int> nodes;
  for (OpOperand& use : uses)
    if (isTile(use.get())) nodes.push_back(nodeOf(use));
  for (const Value value : values)
    if (isTile(value)) nodes.push_back(nodeOf(value));
  for (const int node : nodes) problem.unite(nodes.front(), node);
}

void LayoutChoice::group(Operation* op) {
  for (OpOperand& use : op->getOpOperands()) unite(use, {});
  for (const Value result : op->getResults()) unite({}, result);
  if (op->hasTrait<OpTrait::Elementwise>() || dataOf(op) || isa<tile::ScanOp, tile::ClusterGatherOp>(op))
    return unite(op->getOpOperands(), op->getResults());
  TypeSwitch<Operation*>(op)
      .Case([&](tile::ReduceOp) {
        unite(op->getOpOperands(), {});
        unite({}, op->getResults());
      })
      .Case([&](tile::DotOp dot) { unite(dot.getAccMutable(), dot.getResult()); })
      .Case([&](tile::GatherOp gather) { unite(gather.getIndicesMutable(), gather.getResult()); });
  forEachFlow(op, [&](OpOperand& use, Value target) { unite(use, target); });
}

void LayoutChoice::addPreference(Operation* op, Preference preference) {
  for (OpOperand& use : preferringUses(op))
    if (!rematerializable.contains(use.get())) preference.convertedBytes.push_back(tgpu::bytesOf(use.get().getType()));
  for (const Value result : op->getResults())
    if (!result.use_empty()) preference.convertedBytes.push_back(tgpu::bytesOf(result.getType()));
  const int node = nodeOf(preferringUses(op).front());
  for (const Preference::Option& option : preference.options) problem.propose(node, option.layout);
  // An access that could be coalesced only by giving up the multi-buffers, as in an epilogue, keeps its tile's layout.
  // Only a store of single elements repays staging through the remaining shared memory in chunks.
  const bool repaysSlabs = isa<tile::StoreOp>(op) && !preference.hasVectors && room >= 2 * kLeastChunkBytes;
  if (dataOf(op) && bytesOfTile(dataOf(op)) > room && !repaysSlabs) preference.options.clear();
  problem.addCost(node, [preference, weight = weightOf(op)](const Layout& layout) {
    return weight * preference.decide(layout).cost;
  });
  preferences.try_emplace(op, std::move(preference));
}

void LayoutChoice::link(OpOperand& source, LayoutProblem::Transfer forward, LayoutProblem::Transfer backward) {
  Operation* op = source.getOwner();
  problem.addLink({nodeOf(source), nodeOf(op->getResult(0)), std::move(forward), std::move(backward), weightOf(op)});
}

/// The result of another dot is near its fragments already, what is computed from a TMA load in each iteration can be
/// read in them, and what is unpacked from pieces may be made in them. All else is best read from shared memory.
bool LayoutChoice::prefersFragments(tile::DotOp dot) {
  const int node = problem.find(nodeOf(dot.getLhsMutable()));
  const auto loads = tensorLoads.find({dot->getBlock(), node});
  const auto isAnother = [&](Value tile) { return tile != dot.getLhs(); };
  return isPiecedTogether(dot.getLhs()) || dotNodes.contains(node) ||
         (loads != tensorLoads.end() && llvm::any_of(loads->second, isAnother));
}

void LayoutChoice::describe(Operation* op) {
  const double weight = weightOf(op);
  for (const Value result : op->getResults())
    if (isTile(result) && op->hasTrait<OpTrait::Elementwise>()) problem.addWork(nodeOf(result), weight);
  if (auto load = dyn_cast<tgpu::LoadTensorOp>(op)) {
    const int64_t bytes = tgpu::bytesOf(load.getType());
    problem.propose(nodeOf(load.getResult()),
                    layout::coalesced(load.getType().getShape(), static_cast<int64_t>(load.getInner()),
                                      kVectorBytes / bytes, bytes, warpsOf(op)));
  }
  // What the producer copies can be read in any layout. An operand's own layout picks the order of its buffer.
  if (op->hasAttr(tgpu::kByProducer) && llvm::none_of(op->getUsers(), llvm::IsaPred<tile::DotOp, tile::PermuteOp>)) {
    const Type type = op->getResult(0).getType();
    const tgpu::Vectors vectors = tgpu::vectorsOf(op);
    return problem.propose(nodeOf(op->getResult(0)), layout::coalesced(tile::shapeOf(type), vectors.dim, vectors.length,
                                                                       tgpu::bytesOf(type), warpsOf(op)));
  }
  if (op->getNumOperands() == 0 || !isTile(op->getOperand(0))) return;
  if (dataOf(op)) return addPreference(op, accessPreference(op, usualAddresses(op, axisInfo)));
  OpOperand& source = op->getOpOperand(0);
  const Shape from = tile::shapeOf(source.get().getType());
  const Shape to = op->getNumResults() == 0 ? Shape() : tile::shapeOf(op->getResult(0).getType());
  const auto none = [](const Layout&) { return std::optional<Layout>(); };
  TypeSwitch<Operation*>(op)
      .Case([&](tile::DotOp dot) {
        addPreference(dot, dotPreference(dot, axisInfo));
        dotNodes.insert(problem.find(nodeOf(dot.getResult())));
        if (prefersFragments(dot))
          link(source, none, [dot](const Layout& layout) { return lhsFragmentsFor(dot, layout); });
      })
      .Case([&](tgpu::StoreTensorOp store) { addPreference(store, tensorStorePreference(store)); })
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

}  // namespace tw::compiler
