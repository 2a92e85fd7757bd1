#include "compiler/analysis/warp_roles.h"

#include "compiler/options.h"

namespace tw::compiler {

WarpRoles WarpRoles::of(mlir::Operation* op) {
  // Each of a multiprocessor's four schedulers has 512 registers for each lane, handed out eight at a time.
  constexpr int64_t kPool = 512, kMostWarps = 32, kMostRegisters = 255, kLeastForProducer = 32;
  const auto roundedDown = [](int64_t registers) { return registers / 8 * 8; };
  const int64_t warps = warpsOf(op), groups = warps / kGroupWarps;
  const int64_t cap = integerOption(kernelOf(op), tile::kMaxRegisters, 0);
  const int64_t most = std::min(roundedDown(kPool / (groups + 1)), kMostRegisters);
  if (warps >= kMostWarps || cap > most) return {warps, 1};
  const int64_t consumer = groups < 2 ? 0 : roundedDown((most * (groups + 1) - kLeastForProducer) / groups);
  if (cap == 0 && warps % kGroupWarps == 0 && consumer > most)
    return {warps, kGroupWarps, most, consumer, most * (groups + 1) - consumer * groups};
  const int64_t each = cap != 0 ? cap : most;
  return {warps, 1, each, each, each};
}

bool hasProducer(mlir::func::FuncOp kernel) { return !kernel.getOps<tgpu::SpecializeOp>().empty(); }

int64_t threadsOf(mlir::func::FuncOp kernel) {
  return layout::kLanes * (warpsOf(kernel) + (hasProducer(kernel) ? WarpRoles::of(kernel).producerWarps : 0));
}

}  // namespace tw::compiler
