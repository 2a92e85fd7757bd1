// Replaces accesses of views by `tgpu.load_tensor` and `tgpu.store_tensor`, where describe_view.h says that TMA can
// make them. specialize-warps and order-stores keep those in order with other accesses, which in an inner loop would
// not pay.

#include <llvm/ADT/MapVector.h>
#include <mlir/IR/Dominance.h>
#include <mlir/Transforms/CSE.h>

#include "compiler/analysis/dots.h"
#include "compiler/analysis/memory_order.h"
#include "compiler/analysis/tensor_copies.h"
#include "compiler/analysis/warp_roles.h"
#include "compiler/diagnostics.h"
#include "compiler/options.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"
#include "compiler/passes/schedule/use_tensor_copies/describe_view.h"
#include "compiler/passes/schedule/use_tensor_copies/raise_view.h"
#include "compiler/passes/schedule/withheld_remark.h"

using namespace mlir;

namespace tw::compiler {
namespace {

/// Whether `tile` comes from the whole result of a dot, or of its transpose.
bool isResultOfDot(Value tile) {
  const layout::Shape shape = tile::shapeOf(tile.getType());
  return llvm::any_of(sourcesOf(tile, /*pastLoops=*/true), [&](Operation* op) {
    auto dot = dyn_cast<tile::DotOp>(op);
    return dot && (dot.getType().getShape() == shape || llvm::equal(llvm::reverse(dot.getType().getShape()), shape));
  });
}

/// The loads that feed a dot, and then the stores and sums of a dot's result, through views or through pointers.
template <class Load, class... Stores>
SmallVector<Operation*> accessesOfDots(func::FuncOp kernel) {
  const llvm::SetVector<Operation*> sources = sourcesOfDots(kernel);
  SmallVector<Operation*> found;
  for (Operation* load : collect<Load>(kernel))
    if (sources.contains(load)) found.push_back(load);
  (llvm::for_each(collect<Stores>(kernel),
                  [&](Stores store) {
                    if (isResultOfDot(store.getValue())) found.push_back(store);
                  }),
   ...);
  return found;
}

void remarkOn(Operation* access, StringRef reason) {
  if (isa<tile::LoadOp>(access)) return access->setAttr(kWhyNotTma, StringAttr::get(access->getContext(), reason));
  remark(access, Missed::tma, writesGlobal(access) ? "this store does not use TMA" : "this load does not use TMA",
         reason);
}

/// A vector beside a dot's operands loses little without TMA.
bool deservesRemark(Operation* access) { return tile::shapeOf(dataOf(access).getType()).size() > 1; }

/// For each view that stands in for an access through pointers, that access, which has been taken out of the kernel.
using Originals = llvm::MapVector<Operation*, Operation*>;

/// A producer takes a warp's registers and keeps its buffers throughout, so fewer programs fit on a multiprocessor. On
/// an H100 that repaid only a long loop of dots, or a short one in which `wgmma` accumulates.
bool repaysProducer(func::FuncOp kernel, const AxisAnalysis& axisInfo) {
  constexpr int64_t kShortLoop = 4;
  const auto isLong = [&](Operation* op) {
    auto loop = dyn_cast<scf::ForOp>(op);
    return !loop || __int128{axisInfo[loop.getUpperBound()].max} - axisInfo[loop.getLowerBound()].min >
                        __int128{axisInfo[loop.getStep()].min} * kShortLoop;
  };
  return llvm::any_of(collect<tile::DotOp>(kernel), [&](tile::DotOp dot) {
    for (Operation* loop = loopAround(dot); loop; loop = loopAround(loop))
      if (isLong(loop) || (usesWgmma(dot) && isa<BlockArgument>(dot.getAcc()))) return true;
    return false;
  });
}

Originals raisePointers(func::FuncOp kernel) {
  const auto candidates = [&] {
    auto accesses = accessesOfDots<tile::LoadOp, tile::StoreOp, tile::AtomicOp>(kernel);
    llvm::erase_if(accesses, [](Operation* op) {
      if (auto atomic = dyn_cast<tile::AtomicOp>(op))
        return !onlyAccumulates(op) || atomic.getScope() == tile::Scope::System;
      return !deservesRemark(op) && !loopAround(op);
    });
    return accesses;
  };
  Originals originals;
  if (candidates().empty()) return originals;
  // An index that the address and the mask each work out must be one value.
  IRRewriter rewriter(kernel.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, kernel);
  const AxisAnalysis axisInfo(kernel);
  if (!kernel->hasAttr(tile::kTma) && !repaysProducer(kernel, axisInfo)) return originals;
  AffineForms forms(axisInfo);
  for (Operation* access : candidates()) {
    const auto [view, reason] = raiseToView(access, forms, axisInfo);
    if (!view) {
      if (deservesRemark(access)) remarkOn(access, reason);
      continue;
    }
    if (isa<tile::LoadOp>(access)) access->replaceAllUsesWith(view);
    access->remove();
    originals[view] = access;
  }
  return originals;
}

class Chooser {
 public:
  explicit Chooser(func::FuncOp kernel)
      : kernel(kernel), axisInfo(kernel), order(kernel, axisInfo), noProducer(producerObstacle(kernel)) {}

  /// A raised access that TMA cannot make goes back to its pointers.
  void run(const Originals& originals) {
    llvm::SetVector<Operation*> replaced;
    const SmallVector<Operation*> candidates = accessesOfDots<tile::LoadViewOp, tile::StoreViewOp>(kernel);
    const auto isInLoop = [](Operation* op) { return loopAround(op) != nullptr; };
    // One load before a loop that the consumers feed themselves does not repay a producer warp, so such loads are
    // decided last. A view's load beside a loop of `wgmma` always gets one.
    const auto dotsInLoops = llvm::filter_to_vector(collect<tile::DotOp>(kernel), isInLoop);
    const bool hasWgmma = llvm::any_of(dotsInLoops, usesWgmma);
    const auto isOptional = [&](Operation* op) {
      return isa<tile::LoadViewOp>(op) && !isInLoop(op) && (originals.contains(op) || !hasWgmma);
    };
    auto ordered = llvm::filter_to_vector(candidates, std::not_fn(isOptional));
    llvm::append_range(ordered, llvm::make_filter_range(candidates, isOptional));
    for (Operation* op : ordered) {
      if (isOptional(op) && !dotsInLoops.empty() && llvm::none_of(replaced, llvm::IsaPred<tile::LoadViewOp>)) continue;
      auto load = dyn_cast<tile::LoadViewOp>(op);
      const StringRef reason = load ? convert(load, originals.contains(op)) : convert(cast<tile::StoreViewOp>(op));
      if (reason.empty())
        replaced.insert(op);
      else if (Operation* original = originals.lookup(op); !original || deservesRemark(original))
        remarkOn(original ? original : op, reason);
    }
    for (auto [view, original] : originals) {
      if (replaced.contains(view)) {
        original->erase();
        continue;
      }
      OpBuilder(view).insert(original);
      replaceOp(view, original->getResults().take_front(view->getNumResults()));
    }
    for (Operation* op : replaced) op->erase();
    eraseDeadOps(kernel);
  }

 private:
  StringRef convert(tile::LoadViewOp load, bool isRaised) {
    if (load.getFill() && !tile::isZero(load.getFill()))
      return "its fill value is not zero; fill with zero, and apply tw::where after the load";
    if (synchronizes(load)) return "it is volatile; wait on a flag with an atomic, and then load plainly";
    if (order.waitsInEachIteration(load))
      return (order.effectsOf(loopAround(load)).written & order.aliasesOf(load)) != 0
                 ? "its loop may write what it reads; write to another buffer, or mark the loop independent"
                 : "its loop has a barrier, an acquiring atomic or a volatile load; move that out of the loop, or make "
                   "the atomic relaxed";
    if (!noProducer.empty()) return noProducer;
    TensorBox box;
    if (const StringRef reason = describeView(load, axisInfo, box, isRaised); !reason.empty()) return reason;
    const layout::Shape shape = load.getType().getShape();
    const int64_t bytes = tgpu::bytesOf(load.getType());
    if (!piecesOf(shape, tensorBufferLayout(shape, box.inner, bytes), bytes))
      return "its rows are not a multiple of 16 bytes, or its shape cannot be cut into boxes of up to 256; use extents "
             "that are powers of 2";
    Rewriter rewriter(load);
    load.replaceAllUsesWith(tgpu::LoadTensorOp::create(rewriter, load.getType(), box.base, box.sizes, box.strides,
                                                       box.coordinates, box.inner, Value())
                                .getResult());
    return {};
  }

  /// Why each iteration of the inner loop around `store` would have to wait for it to land. Empty if it need not.
  StringRef waitInLoop(tile::StoreViewOp store) const {
    GlobalEffects others;
    for (Operation *loop = order.innerLoopAround(store), *around = store; loop && around != loop;
         around = around->getParentOp())
      for (Region& region : around->getParentOp()->getRegions())
        for (Operation& op : region.getOps())
          if (&op != around) others |= order.effectsOf(&op);
    if (others.publishes)
      return "its loop has a barrier or a release; move that out of the loop, or make the atomic relaxed";
    const uint64_t conflicting = others.accessed | (store.getAdds() ? 0 : others.summed);
    return (conflicting & order.aliasesOf(store)) != 0
               ? "its loop may read the same memory, or write it elsewhere; store to a buffer of its own"
               : "";
  }

  StringRef convert(tile::StoreViewOp store) {
    if (kernel->hasAttr(tgpu::kNoStaging)) return "shared memory has no room to stage it; use smaller tiles";
    if (const StringRef reason = waitInLoop(store); !reason.empty()) return reason;
    if (store.getAdds() && getElementTypeOrSelf(store.getValue()).isF64()) return "TMA cannot add f64; add in f32";
    TensorBox box;
    if (const StringRef reason = describeView(store, axisInfo, box); !reason.empty()) return reason;
    if (tile::shapeOf(store.getValue().getType()).size() != 2)
      return "it is not a matrix; store a two-dimensional tile";
    if (tensorStoreLayouts(store.getValue().getType(), box.inner, warpsOf(kernel)).empty())
      return "its shape does not give each warp whole blocks of 16 rows by 16 bytes; use a larger tile or fewer warps";
    Rewriter rewriter(store);
    tgpu::StoreTensorOp::create(rewriter, store.getValue(), box.base, box.sizes, box.strides, box.coordinates,
                                box.inner, Value(), /*ordered=*/false, nullptr, store.getAdds(),
                                /*follows_itself=*/false);
    return {};
  }

  func::FuncOp kernel;
  AxisAnalysis axisInfo;
  MemoryOrder order;
  StringRef noProducer;
};

}  // namespace

LogicalResult useTensorCopies(func::FuncOp kernel) {
  if (allowsTma(kernel) && !collect<tile::DotOp>(kernel).empty()) {
    const Originals originals = raisePointers(kernel);
    Chooser(kernel).run(originals);
  }
  return success();
}

}  // namespace tw::compiler
