// A reduction becomes one within each warp and, if several warps hold parts, a conversion and a second one. A scan
// gets the buffers in which its warps meet. Padding is combined too, so guard-padding must have run.

#include <numeric>

#include "compiler/analysis/shared_accesses.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

using namespace mlir;

namespace tw::compiler {
namespace {

using layout::Digit;
using layout::Digits;
using layout::Layout;

SmallVector<Value> warpReduce(Rewriter& rewriter, tile::ReduceOp reduce, ValueRange sources, layout::Shape shape,
                              const Layout& layout) {
  const auto types = llvm::map_to_vector(sources, [&](Value source) {
    return Type(tgpu::withLayout(RankedTensorType::get(shape, getElementTypeOrSelf(source)), layout));
  });
  auto op = tgpu::WarpReduceOp::create(rewriter, types, sources, reduce.getAxes());
  IRMapping mapping;
  reduce.getCombiner().cloneInto(&op.getCombiner(), mapping);
  return op.getResults();
}

/// The conversions in which the warps of a reduction exchange their results. Those that are adjacent share a barrier.
struct Exchange {
  Operation *first = nullptr, *last = nullptr;
};

bool isCheap(Operation* op) {
  return isMemoryEffectFree(op) && (op->hasTrait<OpTrait::Elementwise>() || op->getNumOperands() == 0 ||
                                    isa<tgpu::WarpReduceOp, tile::SplatOp, tile::BroadcastOp, tile::ReshapeOp>(op));
}

/// Moves `later` up to `earlier`, with the arithmetic that it needs, unless that depends on `earlier`.
bool join(Exchange& earlier, const Exchange& later) {
  constexpr int kFarthest = 200;
  if (!earlier.last || earlier.last->getBlock() != later.first->getBlock()) return false;
  SmallVector<Operation*> conversions, arithmetic;
  DenseSet<Operation*> needed;
  const auto take = [&](Operation* op, SmallVector<Operation*>& list) {
    list.push_back(op);
    op->walk([&](Operation* inner) {
      for (const Value operand : inner->getOperands()) needed.insert(operand.getDefiningOp());
    });
  };
  Operation* op = later.last;
  for (; op != later.first->getPrevNode(); op = op->getPrevNode()) take(op, conversions);
  for (int distance = 0; op != earlier.first->getPrevNode(); op = op->getPrevNode()) {
    if (++distance > kFarthest || (needed.contains(op) && !isCheap(op))) return false;
    if (needed.contains(op)) take(op, arithmetic);
  }
  for (Operation* each : llvm::reverse(arithmetic)) each->moveBefore(earlier.first);
  for (Operation* each : conversions) each->moveAfter(earlier.last);
  earlier.last = later.last;
  return true;
}

/// Each warp reduces its share. If several have one, every warp then takes all their results and reduces those.
void split(tile::ReduceOp reduce, Exchange& previous) {
  Rewriter rewriter(reduce);
  const layout::Shape axes = reduce.getAxes();
  const Layout& source = tgpu::layoutOf(reduce.getSources().front());
  const Layout reduced = source.collapsed(axes);
  const layout::Shape shape = tile::shapeOf(reduce->getResult(0).getType());
  SmallVector<Value> values = reduce.getSources();

  int64_t partials = 1;
  Digits warps = source.warps();
  for (Digit& digit : warps)
    if (digit.isAlongAny(axes)) digit = {digit.radix, axes.front(), std::exchange(partials, partials * digit.radix)};
  if (partials > 1) {
    layout::Point partialShape(shape);
    partialShape[axes.front()] = partials;
    values = warpReduce(rewriter, reduce, values, partialShape, {reduced.registers(), reduced.lanes(), warps});
    // A few partial results are quicker to read as one vector than to shuffle.
    int64_t spread = std::gcd<int64_t>(partials, 4);
    Digits registers = reduced.registers(), lanes;
    registers.push_back({spread, axes.front(), 1});
    for (const Digit& digit : reduced.lanes()) {
      const int64_t taken = digit.replicates() ? std::gcd(digit.radix, partials / spread) : 1;
      lanes.append({{taken, axes.front(), std::exchange(spread, spread * taken)},
                    {digit.radix / taken, digit.dim, digit.stride}});
    }
    registers.push_back({partials / spread, axes.front(), spread});
    for (Value& value : values) value = rewriter.convert(value, {registers, lanes, reduced.warps()});
    const Exchange own{values.front().getDefiningOp(), values.back().getDefiningOp()};
    if (!join(previous, own)) previous = own;
  }
  replaceOp(reduce, warpReduce(rewriter, reduce, values, shape, reduced));
}

void split(tile::ScanOp scan) {
  Rewriter rewriter(scan);
  SmallVector<Value> scratch;
  if (const int64_t elements = scanScratchElements(tgpu::layoutOf(scan.getSources().front()), scan.getAxis()))
    for (const Value source : scan.getSources())
      scratch.push_back(rewriter.allocate(elements, getElementTypeOrSelf(source), rowMajor(elements)));
  auto op = tgpu::ScanOp::create(rewriter, scan.getResultTypes(), scan.getSources(), scratch, scan.getAxis(),
                                 scan.getReverse());
  op.getCombiner().takeBody(scan.getCombiner());
  replaceOp(scan, op.getResults());
}

}  // namespace

LogicalResult splitReductions(func::FuncOp kernel) {
  Exchange previous;
  for (const tile::ReduceOp reduce : collect<tile::ReduceOp>(kernel)) split(reduce, previous);
  for (const tile::ScanOp scan : collect<tile::ScanOp>(kernel)) split(scan);
  return success();
}

}  // namespace tw::compiler
