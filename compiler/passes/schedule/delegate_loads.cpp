// Marks the operands of a loop that gathers, which TMA cannot copy but the producer's threads can, with `cp.async`. The
// consumers then neither wait for them nor meet at a barrier. A load that is not marked is left to pipeline-loads,
// which has the remarks.
//
// Small loads such as scales stay with the consumers: each queue costs the producer more time than those loads take.

#include "compiler/analysis/budget.h"
#include "compiler/analysis/dots.h"
#include "compiler/analysis/memory_order.h"
#include "compiler/analysis/shared_accesses.h"
#include "compiler/analysis/tensor_copies.h"
#include "compiler/analysis/warp_roles.h"
#include "compiler/diagnostics.h"
#include "compiler/options.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"
#include "compiler/passes/schedule/specialize_warps/addresses.h"
#include "compiler/passes/schedule/withheld_remark.h"

using namespace mlir;

namespace tw::compiler {
namespace {

constexpr int64_t kMostSmallVectors = 8 * layout::kLanes;
/// That one warp copies in an iteration. Their addresses must fit in its registers.
constexpr int64_t kMostVectors = 32 * layout::kLanes;

struct Copy {
  tile::LoadOp load;
  tgpu::Vectors vectors;
  /// Whether its addresses come from a loaded tile.
  bool gathers = false;
};

int64_t vectorCount(Copy copy) {
  return ShapedType::getNumElements(tile::shapeOf(copy.load.getType())) / copy.vectors.length;
}

bool isSmall(const Copy& copy) {
  return bytesOfTile(copy.load->getResult(0)) <= kMostSmallBytes && vectorCount(copy) <= kMostSmallVectors;
}

/// The widest that the mask can only cut short.
tgpu::Vectors widestCopies(tile::LoadOp load, const AxisAnalysis& axisInfo) {
  const AxisInfo pointers = axisInfo[load.getPointers()];
  tgpu::Vectors widest;
  for (auto [dim, extent] : llvm::enumerate(tile::shapeOf(load.getType()))) {
    tgpu::Vectors vectors{static_cast<int64_t>(dim),
                          std::min(widestVector(pointers, dim, tgpu::bytesOf(load.getType())), powerOfTwoIn(extent))};
    if (load.getMask()) {
      const Run run = axisInfo[load.getMask()].runs[dim];
      vectors.length = std::min(vectors.length, std::max(run.constancy(), run.prefix));
      if (run.constancy() < vectors.length) vectors.mask = tgpu::MaskKind::Prefix;
    }
    if (vectors.length > widest.length || (widest.length == 1 && extent > 1)) widest = vectors;
  }
  return widest;
}

class Delegator {
 public:
  explicit Delegator(func::FuncOp kernel)
      : kernel(kernel), axisInfo(kernel), order(kernel, axisInfo), operands(sourcesOfDots(kernel)) {}

  void run() {
    llvm::MapVector<Operation*, SmallVector<tile::LoadOp>> loops;
    kernel.walk([&](tile::LoadOp load) {
      if (Operation* loop = order.innerLoopAround(load); loop && stagesOf(loop) > 1) loops[loop].push_back(load);
    });
    for (auto& [loop, loads] : loops) takeOperands(loop, loads);
    if (copies.empty()) return;
    setProducerWarps(warps);
    for (Copy& copy : copies) {
      if (copy.gathers) copy.load->removeAttr(kWhyNotTma);
      copy.load->setAttr(tgpu::kByProducer, UnitAttr::get(kernel.getContext()));
      tgpu::setVectors(copy.load, copy.vectors);
    }
  }

 private:
  std::optional<Copy> plan(tile::LoadOp load, Operation* loop) const {
    Copy copy{load, widestCopies(load, axisInfo)};
    if (copy.vectors.length * tgpu::bytesOf(load.getType()) < kLeastCopyBytes || load->hasAttr(tgpu::kChecked) ||
        synchronizes(load) || order.waitsInEachIteration(load))
      return std::nullopt;
    const auto canReload = [&](Operation* other) { return order.canReload(other); };
    if (!canReaddress(load, canReload)) return std::nullopt;
    ScalarSlice address(canReload);
    address.addValue(load.getPointers());
    if (load.getMask()) address.addValue(load.getMask());
    copy.gathers =
        llvm::any_of(address.ops(), [](Operation* op) { return isa<tile::LoadOp>(op) && isTile(op->getResult(0)); });
    address.addControlOf(load);
    if (llvm::any_of(address.messages(), [&](Value message) { return loop->isAncestor(message.getDefiningOp()); }))
      return std::nullopt;
    return copy;
  }

  /// Takes the large operands if it can take all, since one that stayed would keep the loop's barrier.
  void takeOperands(Operation* loop, ArrayRef<tile::LoadOp> loads) {
    SmallVector<Copy> large;
    for (const tile::LoadOp load : loads) {
      if (!operands.contains(load)) continue;
      const std::optional<Copy> copy = plan(load, loop);
      if (!copy && bytesOfTile(load->getResult(0)) > kMostSmallBytes) return;
      if (copy && (copy->gathers || !isSmall(*copy))) large.push_back(*copy);
    }
    if (llvm::none_of(large, std::mem_fn(&Copy::gathers)) || !llvm::all_of(collect<tile::DotOp>(loop), usesWgmma))
      return;
    int64_t vectors = 0;
    for (const Copy& copy : large) vectors += vectorCount(copy);
    // A warpgroup that only hands over its registers is there already. Otherwise it may cost a resident program.
    if (WarpRoles::of(kernel).movesRegisters() || vectors > kMostVectors) {
      if (vectors > kGroupWarps * kMostVectors || !hasRoomForWarpgroup()) return;
      warps = kGroupWarps;
    }
    copies.append(large);
  }

  /// A producer warpgroup takes registers from the consumers, which must not cost a dot its `wgmma`.
  bool hasRoomForWarpgroup() {
    if (warpsOf(kernel) % kGroupWarps != 0) return false;
    if (!isWarpgroupHarmless) {
      const auto dots = collect<tile::DotOp>(kernel);
      const auto before = llvm::count_if(dots, usesWgmma);
      setProducerWarps(kGroupWarps);
      isWarpgroupHarmless = llvm::count_if(dots, usesWgmma) == before;
      kernel->removeAttr(tgpu::kProducerWarps);
    }
    return *isWarpgroupHarmless;
  }

  void setProducerWarps(int count) { kernel->setAttr(tgpu::kProducerWarps, Builder(kernel).getI32IntegerAttr(count)); }

  func::FuncOp kernel;
  AxisAnalysis axisInfo;
  MemoryOrder order;
  llvm::SetVector<Operation*> operands;
  int warps = 1;
  std::optional<bool> isWarpgroupHarmless;
  SmallVector<Copy> copies;
};

}  // namespace

LogicalResult delegateLoads(func::FuncOp kernel) {
  const auto isInLoop = [](Operation* op) { return loopAround(op) != nullptr; };
  if (allowsTma(kernel) && llvm::any_of(collect<tile::DotOp>(kernel), isInLoop) &&
      llvm::any_of(collect<tile::LoadOp>(kernel), isInLoop) && producerObstacle(kernel).empty())
    Delegator(kernel).run();
  kernel.walk([](tile::LoadOp load) {
    if (auto reason = dyn_cast_if_present<StringAttr>(load->removeAttr(kWhyNotTma)))
      remark(load, Missed::tma, "this load does not use TMA", reason.getValue());
  });
  return success();
}

}  // namespace tw::compiler
