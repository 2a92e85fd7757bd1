#include "compiler/analysis/accesses.h"

using namespace mlir;

namespace tw::compiler {

Value pointersOf(Operation* op) {
  return TypeSwitch<Operation*, Value>(op)
      .Case<tile::LoadOp, tile::StoreOp, tile::AtomicOp, tile::AtomicCasOp, tgpu::CopyAsyncOp>(
          [](auto access) { return access.getPointers(); })
      .Case<tile::LoadViewOp, tile::StoreViewOp, tgpu::StoreTensorOp>([](auto access) { return access.getBase(); })
      .Default(Value());
}

Value dataOf(Operation* op) {
  if (auto store = dyn_cast<tile::StoreOp>(op)) return store.getValue();
  return isa<tile::LoadOp, tile::AtomicOp, tile::AtomicCasOp>(op) ? op->getResult(0) : Value();
}

MutableOperandRange maskOf(Operation* access) {
  if (auto load = dyn_cast<tile::LoadOp>(access)) return load.getMaskMutable();
  if (auto store = dyn_cast<tile::StoreOp>(access)) return store.getMaskMutable();
  if (auto atomic = dyn_cast<tile::AtomicOp>(access)) return atomic.getMaskMutable();
  return cast<tile::AtomicCasOp>(access).getMaskMutable();
}

bool writesGlobal(Operation* op) {
  return isa<tile::StoreOp, tile::StoreViewOp, tgpu::StoreTensorOp, tile::AtomicOp, tile::AtomicCasOp>(op);
}

bool synchronizes(Operation* op) {
  return TypeSwitch<Operation*, bool>(op)
      .Case<tile::BarrierOp, tile::WaitForPriorGridOp>([](auto) { return true; })
      .Case<tile::AtomicOp, tile::AtomicCasOp>([](auto atomic) { return atomic.getOrder() != tile::Order::Relaxed; })
      .Case<tile::LoadOp, tile::LoadViewOp>([](auto load) { return load.getCache() == tile::Cache::Volatile; })
      .Case([](tile::InlinePtxOp ptx) { return !ptx.getPure(); })
      .Default(false);
}

uint64_t unstableRoots(Operation* scope, const FactTable& facts) {
  uint64_t roots = 0;
  scope->walk([&](Operation* op) {
    if (synchronizes(op)) roots = ~uint64_t{0};
    if (writesGlobal(op)) roots |= facts[pointersOf(op)].roots;
  });
  return roots;
}

Facts usualAddresses(Operation* access, const FactTable& facts) {
  Facts pointers = facts[pointersOf(access)];
  if (access->hasAttr(tgpu::kChecked))
    pointers.runs[tgpu::vectorsOf(access).dim] = {kUnbounded, tgpu::bytesOf(dataOf(access).getType()), kVectorBytes};
  return pointers;
}

int64_t widestVector(const Facts& pointers, size_t dim, int64_t bytes) {
  const Run& run = pointers.runs[dim];
  if (run.step != bytes) return 1;
  return std::max<int64_t>(std::min({run.length, kVectorBytes / bytes, run.divisor / bytes}), 1);
}

}  // namespace tw::compiler
