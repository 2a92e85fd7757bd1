// Gives each `tgpu.store_tensor` its scratch, and drains those before the program ends. All other buffers must exist
// by now.

#include <numeric>

#include "compiler/analysis/budget.h"
#include "compiler/analysis/dots.h"
#include "compiler/analysis/tensor_copies.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"
#include "dialects/layout/families.h"

using namespace mlir;

namespace tw::compiler {
namespace {

/// The widest panels, and then the most of them, that fit in `room`. A stage holds one panel for each warp.
tgpu::BufferType scratchFor(tgpu::StoreTensorOp store, int64_t room) {
  constexpr int64_t kMostSlots = 4, kMostColumns = 64;
  const StoredAccumulator stored(store);
  const RankedTensorType type = stored.type;
  const layout::Layout& layout = tgpu::layoutOf(type);
  const int64_t bytes = tgpu::bytesOf(type), rows = kWarpRows * layout.warpCount();
  const int64_t warpElements = layout.registerCount() * layout::kLanes;
  const int64_t warpColumns = columnsOfWarp(type);
  const auto sharedFor = [&](int64_t panel) {
    return layout::SharedLayout::standard({kWarpRows, panel}, layout::orderFrom(stored.isAlongRows ? 1 : 0, 2), bytes);
  };
  const auto typeOf = [&](int64_t slots, int64_t panel) {
    return tgpu::BufferType::get(type.getContext(), slots, {rows, panel}, type.getElementType(), sharedFor(panel));
  };
  const int64_t narrowest = narrowestPanel(type, stored.isAlongRows);
  const int64_t widest = stored.isAlongRows ? sharedFor(warpColumns).panel : std::gcd(warpColumns, kMostColumns);
  for (int64_t panel = widest; panel >= narrowest; panel /= 2)
    for (int64_t slots = kMostSlots; slots >= 1; --slots)
      if (warpElements / (kWarpRows * panel) % slots == 0 && typeOf(slots, panel).getBytes() <= room)
        return typeOf(slots, panel);
  return typeOf(1, narrowest);
}

/// Returns the ops that it made, users last.
SmallVector<Operation*> stageIn(int64_t room, func::FuncOp kernel, ArrayRef<tgpu::StoreTensorOp> stores) {
  tgpu::AllocOp ring = ringForStaging(kernel);
  const auto roles = collect<tgpu::SpecializeOp>(kernel);
  Block& block = roles.empty() ? kernel.front() : tgpu::SpecializeOp(roles.front()).getConsumers().front();
  Rewriter rewriter(&block.front());
  // Stores of one type and order share their scratch: each goes round it a whole number of times.
  llvm::MapVector<std::pair<Type, uint64_t>, Value> scratches;
  for (tgpu::StoreTensorOp store : stores) scratches[{store.getValue().getType(), store.getInner()}];
  int64_t left = std::ssize(scratches);
  for (tgpu::StoreTensorOp store : stores) {
    Value& scratch = scratches[{store.getValue().getType(), store.getInner()}];
    if (ring) {
      Rewriter before(store);
      scratch = tgpu::ReinterpretOp::create(before, scratchFor(store, ring.getType().getBytes()), ring);
    } else if (!scratch) {
      const tgpu::BufferType type = scratchFor(store, room / left--);
      room -= type.getBytes();
      rewriter.setLoc(store.getLoc());
      // Allocated late, it can take the bytes of a buffer that only an earlier loop needs.
      const OpBuilder::InsertionGuard guard(rewriter);
      if (room < 0 && store->getBlock() == &block && collect<tile::ExitOp>(kernel).empty())
        rewriter.setInsertionPoint(store);
      scratch = tgpu::AllocOp::create(rewriter, type, IntegerAttr());
    }
    store.getScratchMutable().assign(scratch);
  }
  const auto buffers = llvm::to_vector(llvm::make_second_range(scratches));
  auto made = llvm::map_to_vector(buffers, [](Value buffer) { return buffer.getDefiningOp(); });
  block.walk([&](tile::ExitOp exit) {
    if (ring && block.findAncestorOpInBlock(*exit)->isBeforeInBlock(stores.front())) return;
    Rewriter before(exit);
    made.push_back(tgpu::DrainOp::create(before, buffers));
  });
  rewriter.setInsertionPoint(&block, block.without_terminator().end());
  made.push_back(tgpu::DrainOp::create(rewriter, buffers));
  return made;
}

}  // namespace

LogicalResult stageStores(func::FuncOp kernel) {
  auto stores = collect<tgpu::StoreTensorOp>(kernel);
  llvm::erase_if(stores, [](tgpu::StoreTensorOp store) { return store.getScratch() != nullptr; });
  if (stores.empty()) return success();
  const int64_t surely = sharedBesideBuffers(kernel), hopefully = sharedForStaging(kernel);
  const auto made = stageIn(hopefully, kernel, stores);
  if (hopefully == surely || fitsInShared(kernel)) return success();
  // A scratch can cost more than its size, by coming between buffers that shared their bytes.
  for (tgpu::StoreTensorOp store : stores) store.getScratchMutable().clear();
  for (Operation* op : llvm::reverse(made)) op->erase();
  stageIn(surely, kernel, stores);
  return success();
}

}  // namespace tw::compiler
