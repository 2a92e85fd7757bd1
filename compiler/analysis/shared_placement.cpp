#include "compiler/analysis/shared_placement.h"

#include <llvm/ADT/MapVector.h>

#include "compiler/options.h"

using namespace mlir;

namespace tw::compiler {
namespace {

using Buffer = SharedPlacement::Buffer;

/// A buffer lives from its `alloc` to the end of the last op of that block that uses it.
SmallVector<Buffer> lifetimes(func::FuncOp kernel) {
  DenseMap<Operation*, int64_t> ends;
  llvm::MapVector<Operation*, Buffer> buffers;
  kernel.walk([&](Operation* op) { ends.try_emplace(op, ends.size()); });
  kernel.walk([&](Operation* op) {
    if (auto alloc = dyn_cast<tgpu::AllocOp>(op)) buffers[op] = {alloc, alloc.getType().getBytes(), ends[op], ends[op]};
    for (const Value operand : op->getOperands()) {
      tgpu::AllocOp alloc = isa<tgpu::BufferType>(operand.getType()) ? tgpu::allocationOf(operand) : nullptr;
      if (alloc) buffers[alloc].dies = ends[alloc->getBlock()->findAncestorOpInBlock(*op)];
    }
  });
  return llvm::to_vector(llvm::make_second_range(buffers));
}

}  // namespace

SharedPlacement::SharedPlacement(func::FuncOp kernel) : buffers(lifetimes(kernel)) {
  // Reusing memory takes a barrier, which a few small buffers are not worth.
  int64_t spareBytes = 2048;
  for (Buffer& buffer : buffers)
    if (buffer.bytes <= 512 && (spareBytes -= buffer.bytes) >= 0) buffer.dies = INT64_MAX;
  llvm::sort(buffers,
             [](const Buffer& a, const Buffer& b) { return std::pair(b.bytes, a.born) < std::pair(a.bytes, b.born); });

  // Placing thousands of buffers that all live together would take long, only to refuse them.
  const int64_t hopeless = 8 * int64_t{targetOf(kernel).shared_bytes};
  SmallVector<const Buffer*> neighbours;
  for (auto [index, buffer] : llvm::enumerate(buffers)) {
    neighbours.clear();
    for (const Buffer& placed : ArrayRef(buffers).take_front(index))
      if (placed.born <= buffer.dies && buffer.born <= placed.dies) neighbours.push_back(&placed);
    llvm::sort(neighbours, [](const Buffer* a, const Buffer* b) { return a->offset < b->offset; });
    const int64_t alignment = buffer.op.getType().getAlignment();
    for (const Buffer* placed : neighbours)
      if (placed->offset < buffer.offset + buffer.bytes)
        buffer.offset =
            std::max(buffer.offset, llvm::divideCeilSigned(placed->offset + placed->bytes, alignment) * alignment);
    total = std::max(total, buffer.offset + buffer.bytes);
    wasGivenUp = total > hopeless;
    if (wasGivenUp) break;
  }
}

}  // namespace tw::compiler
