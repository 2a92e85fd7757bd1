#include "compiler/analysis/budget.h"

#include "compiler/analysis/shared_placement.h"
#include "compiler/analysis/tensor_copies.h"
#include "compiler/analysis/warp_roles.h"
#include "compiler/options.h"

using namespace mlir;

namespace tw::compiler {
namespace {

/// For addresses, descriptors and counters, and for the tiles that were not counted.
int64_t reserveBeside(Counted tiles) {
  switch (tiles) {
    case Counted::Loop:
      return 14;
    case Counted::Mma:
      return 20;
    case Counted::Accumulator:
      return 32;
    case Counted::LoopAndStore:
      return 36;
  }
  llvm_unreachable("every count has a reserve");
}

/// The driver keeps as much of each program's shared memory, and a swizzled buffer may lose as much to alignment.
constexpr int64_t kPageBytes = 1024;

/// TMA stores are slow through less.
constexpr int64_t kStagingBytes = 16 << 10;

/// Whether `buffer`, or any view of it, is used by the consumers from `op` on.
bool isUsedFrom(Value buffer, Operation* op) {
  return llvm::any_of(buffer.getUsers(), [&](Operation* user) {
    Operation* position = op->getBlock()->findAncestorOpInBlock(*user);
    const bool isView = isa<tgpu::SlotOp, tgpu::ReinterpretOp>(user);
    return (position && !position->isBeforeInBlock(op)) || (isView && isUsedFrom(user->getResult(0), op));
  });
}

}  // namespace

int64_t registersFor(Counted tiles, Operation* op) {
  return WarpRoles::of(op).consumerRegisters - reserveBeside(tiles);
}

int64_t registersForInstruction(Operation* op) {
  return WarpRoles::of(op).entryRegisters - reserveBeside(Counted::Accumulator);
}

int64_t sharedForRings(Operation* op) { return targetOf(op).shared_bytes - kStagingBytes; }

std::optional<int64_t> sharedBesideRings(func::FuncOp kernel) {
  int64_t bytes = 0;
  if (hasProducer(kernel)) {
    for (tgpu::AllocOp ring : kernel.getOps<tgpu::AllocOp>()) bytes += ring.getType().getBytes();
  } else {
    // The multi-buffers are yet to be made. Those of different blocks may share memory.
    DenseMap<Block*, int64_t> rings;
    for (auto [load, stages] : slotsOfLoads(kernel))
      bytes = std::max(bytes, rings[load->getBlock()] += stages * bytesOfTile(load->getResult(0)));
  }
  return bytes == 0 ? std::nullopt : std::optional(targetOf(kernel).shared_bytes - bytes);
}

int64_t sharedBesideBuffers(func::FuncOp kernel) {
  int64_t left = targetOf(kernel).shared_bytes;
  kernel.walk([&](tgpu::AllocOp alloc) { left -= alloc.getType().getBytes(); });
  return left;
}

int64_t sharedForStaging(func::FuncOp kernel) {
  return std::max(sharedBesideBuffers(kernel),
                  targetOf(kernel).shared_bytes - SharedPlacement(kernel).total - kPageBytes);
}

bool fitsInShared(func::FuncOp kernel) {
  return SharedPlacement(kernel).total + kPageBytes <= targetOf(kernel).shared_bytes;
}

tgpu::AllocOp ringForStaging(func::FuncOp kernel) {
  SmallVector<Operation*> stores;
  kernel.walk([&](tgpu::StoreTensorOp store) { stores.push_back(store); });
  tgpu::AllocOp largest;
  if (stores.size() != 1 || !isa<tgpu::SpecializeOp>(stores[0]->getParentOp())) return largest;
  for (tgpu::AllocOp ring : kernel.getOps<tgpu::AllocOp>())
    if (ring.getType().getAlignment() == kPageBytes && !isUsedFrom(ring, stores[0]) &&
        ring.getType().getBytes() >= (largest ? largest.getType().getBytes() : kStagingBytes))
      largest = ring;
  return largest;
}

std::optional<int64_t> chunkOfOperands(Operation* dot, int64_t bytes) {
  const int64_t all = targetOf(dot).shared_bytes;
  return bytes > all * 3 / 4 ? std::optional(all / 2) : std::nullopt;
}

std::optional<int64_t> chunkOfConversion(Operation* conversion, int64_t bytes) {
  const int64_t all = targetOf(conversion).shared_bytes;
  if (conversion->getParentOfType<tgpu::SpecializeOp>()) {
    const int64_t left = sharedBesideRings(kernelOf(conversion)).value_or(all);
    if (bytes > left && left - kPageBytes >= kLeastChunkBytes) return std::min(left - kPageBytes, all / 3);
  }
  return bytes > all * 2 / 3 ? std::optional(all / 3) : std::nullopt;
}

LoopBudget::LoopBudget(func::FuncOp kernel) : warps(threadsOf(kernel) / layout::kLanes) {
  // Earlier passes must allow for a producer. By now it is known whether there is one.
  const int64_t own = integerOption(kernel, tile::kMaxRegisters, mostRegisters(kernel, warps));
  registers = hasProducer(kernel) ? registersFor(Counted::Loop, kernel) : own - reserveBeside(Counted::Loop);
  const TargetInfo& target = targetOf(kernel);
  const bool stores = kernel.walk([](tgpu::StoreTensorOp) { return WalkResult::interrupt(); }).wasInterrupted();
  const int64_t left = sharedBesideBuffers(kernel), staging = stores && !ringForStaging(kernel) ? kStagingBytes : 0;
  hasSpareShared = left >= staging;
  registersOfScheduler = target.resident_registers / target.lanes / kGroupWarps;
  const int64_t taken = target.shared_bytes - left + staging + kPageBytes;
  mostPrograms = std::min(
      {(target.shared_bytes + kPageBytes) / taken, target.resident_warps / warps, int64_t{target.resident_programs}});
  // `setmaxnreg` hands out all of a multiprocessor's registers.
  if (hasProducer(kernel) && WarpRoles::of(kernel).movesRegisters()) mostPrograms = 1;
}

bool LoopBudget::maySpill(int64_t tileRegisters) const {
  constexpr int64_t kMargin = 4;
  return tileRegisters > registers - kMargin;
}

bool LoopBudget::surelySpills(int64_t tileRegisters) const {
  return tileRegisters >= registers + reserveBeside(Counted::Loop);
}

int64_t LoopBudget::residentPrograms(int64_t tileRegisters) const {
  const int64_t each = llvm::divideCeilSigned(std::min(tileRegisters, registers) + reserveBeside(Counted::Loop), 8) * 8;
  return std::max<int64_t>(std::min(mostPrograms, registersOfScheduler / each * kGroupWarps / warps), 1);
}

}  // namespace tw::compiler
