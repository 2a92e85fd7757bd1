// Gives each buffer its offset. Ordering the accesses of two that share bytes is left to insert-barriers.

#include "compiler/analysis/shared_placement.h"
#include "compiler/diagnostics.h"
#include "compiler/options.h"
#include "compiler/passes/passes.h"

using namespace mlir;

namespace tw::compiler {

LogicalResult allocateShared(func::FuncOp kernel) {
  SharedPlacement placement(kernel);
  const TargetInfo& target = targetOf(kernel);
  if (placement.total > target.shared_bytes)
    return refuse(placement.buffers.front().op)
           << "the kernel needs " << (placement.wasGivenUp ? "at least " : "") << placement.total
           << " bytes of shared memory, " << placement.buffers.front().bytes << " of them here, and "
           << StringRef(target.name) << " has " << target.shared_bytes << "\n  use smaller tiles or fewer stages";
  for (SharedPlacement::Buffer& buffer : placement.buffers) buffer.op.setOffset(buffer.offset);
  kernel->setAttr(tgpu::kSharedBytes, Builder(kernel).getI64IntegerAttr(placement.total));
  return success();
}

}  // namespace tw::compiler
