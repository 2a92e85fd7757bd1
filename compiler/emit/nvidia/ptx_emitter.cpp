// The kernel's entry, and what its threads do together.
#include "compiler/emit/nvidia/ptx_emitter.h"

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/NVPTXAddrSpace.h>

#include "compiler/analysis/warp_roles.h"
#include "compiler/emit/nvidia/entry_name.h"
#include "compiler/options.h"
#include "compiler/passes/rewriting.h"

namespace tw::compiler {
namespace {

using llvm::Value;
namespace ids = llvm::Intrinsic;

void guideRegisterUse(mlir::func::FuncOp kernel, llvm::Function& function) {
  if (const WarpRoles roles = WarpRoles::of(kernel); hasProducer(kernel) && roles.movesRegisters())
    return function.addFnAttr("nvvm.maxnreg", std::to_string(roles.entryRegisters));
  if (const int64_t limit = integerOption(kernel, tile::kMaxRegisters, 0))
    return function.addFnAttr("nvvm.maxnreg", std::to_string(limit));
  // ptxas starts all the loads of small FMA dots at once, and takes every register for that. A loop, such as a
  // matvec's, hides its loads behind those registers.
  constexpr int64_t kSmallDotRegisters = 8, kEnoughRegisters = 128;
  bool hasDots = false, areSmall = true;
  kernel.walk([&](tgpu::MmaOp mma) {
    hasDots = true;
    areSmall &= mma.getUnit() == tgpu::Unit::Fma && tgpu::layoutOf(mma).registerCount() <= kSmallDotRegisters &&
                !mma->getParentOfType<mlir::LoopLikeOpInterface>();
  });
  if (hasDots && areSmall && threadsOf(kernel) <= 256)
    return function.addFnAttr("nvvm.maxnreg", std::to_string(kEnoughRegisters));
  // ptxas spills a little to fit one more program on a multiprocessor, which does not pay where most values stay live.
  kernel.walk([&](mlir::Operation* op) {
    if (isa<tgpu::MmaOp, tgpu::ScanOp>(op)) function.addFnAttr("nvvm.minctasm", "1");
  });
}

bool emitGridControl(PtxEmitter& emitter, mlir::Operation* op) {
  if (!isa<tile::ExitOp, tile::WaitForPriorGridOp, tile::ReleaseNextGridOp>(op)) return false;
  if (isa<tile::ExitOp>(op)) {
    // The producer has a copy of each exit, and a program must count as ended only once.
    auto roles = op->getParentOfType<tgpu::SpecializeOp>();
    if (!roles || roles.getConsumers().isAncestor(op->getParentRegion())) emitter.endProgram();
    emitter.effect("exit;");
  } else if (emitter.target.has_dependent_launch) {  // without it, each launch already waits for the one before
    emitter.effect(isa<tile::WaitForPriorGridOp>(op) ? "griddepcontrol.wait;" : "griddepcontrol.launch_dependents;");
  }
  return true;
}

bool emitClusterBarrier(PtxEmitter& emitter, mlir::Operation* op) {
  if (!isa<tgpu::ClusterBarrierOp>(op) || !emitter.target.has_clusters) return false;
  emitter.effect("barrier.cluster.arrive.release.aligned;\n\tbarrier.cluster.wait.acquire.aligned;");
  return true;
}

}  // namespace

PtxEmitter::PtxEmitter(mlir::func::FuncOp kernel, const TensorMaps& tensorMaps, llvm::Module& module)
    : Emitter(kernel, module), tensorMaps(tensorMaps), hasGridBarrier(!collect<tile::GridBarrierOp>(kernel).empty()) {}

llvm::Function* PtxEmitter::declareKernel(llvm::ArrayRef<llvm::Type*> arguments) {
  llvm::SmallVector<llvm::Type*> parameters(arguments);
  parameters.append(tensorMaps.maps.size(), builder.getPtrTy());
  auto* function = llvm::Function::Create(llvm::FunctionType::get(builder.getVoidTy(), parameters, false),
                                          llvm::Function::ExternalLinkage, entryNameFor(kernel.getName()), module);
  function->setCallingConv(llvm::CallingConv::PTX_Kernel);
  function->setConvergent();
  function->setDoesNotThrow();
  function->addFnAttr("nvvm.reqntid", std::to_string(threadsOf(kernel)));
  if (const int64_t cluster = integerOption(kernel, tgpu::kProgramCluster, clusterOf(kernel)); cluster > 1)
    function->addFnAttr("nvvm.cluster_dim", std::to_string(cluster));
  for (llvm::Argument& map : llvm::drop_begin(function->args(), kernel.getNumArguments())) {
    llvm::AttrBuilder inPlace(function->getContext());
    inPlace.addByValAttr(llvm::ArrayType::get(builder.getInt8Ty(), kTensorMapBytes));
    map.addAttrs(inPlace.addAlignmentAttr(64).addAttribute("nvvm.grid_constant"));
    descriptors.push_back(&map);
  }
  guideRegisterUse(kernel, *function);
  return function;
}

Value* PtxEmitter::declareSharedMemory() {
  auto* memory = new llvm::GlobalVariable(module, llvm::ArrayType::get(builder.getInt8Ty(), 0), false,
                                          llvm::GlobalValue::ExternalLinkage, nullptr, "__shared", nullptr,
                                          llvm::GlobalValue::NotThreadLocal, llvm::NVPTXAS::ADDRESS_SPACE_SHARED);
  memory->setAlignment(llvm::Align(1024));
  return builder.Insert(new llvm::PtrToIntInst(memory, builder.getInt32Ty()));
}

bool PtxEmitter::emitOwnOp(mlir::Operation* op) {
  constexpr std::array kFamilies{emitAccesses,       emitAtomic, emitInlinePtx, emitGridControl, emitGridBarrier,
                                 emitClusterBarrier, emitMma,    emitWgmma,     emitQueues,      emitTensorCopy};
  return llvm::any_of(kFamilies, [&](auto family) { return family(*this, op); });
}

void PtxEmitter::endProgram() {
  if (hasGridBarrier) leaveGrid(*this);
}

Value* PtxEmitter::threadId() { return builder.CreateIntrinsic(ids::nvvm_read_ptx_sreg_tid_x, {}); }

Value* PtxEmitter::programId(unsigned axis) {
  constexpr std::array kIds{ids::nvvm_read_ptx_sreg_ctaid_x, ids::nvvm_read_ptx_sreg_ctaid_y,
                            ids::nvvm_read_ptx_sreg_ctaid_z};
  return builder.CreateIntrinsic(kIds[axis], {});
}

Value* PtxEmitter::programCount(unsigned axis) {
  constexpr std::array kCounts{ids::nvvm_read_ptx_sreg_nctaid_x, ids::nvvm_read_ptx_sreg_nctaid_y,
                               ids::nvvm_read_ptx_sreg_nctaid_z};
  return builder.CreateIntrinsic(kCounts[axis], {});
}

Value* PtxEmitter::shuffleWord(Value* word, Shuffle mode, Value* lane) {
  constexpr std::array kInOrder{ids::nvvm_shfl_sync_idx_i32, ids::nvvm_shfl_sync_up_i32, ids::nvvm_shfl_sync_down_i32,
                                ids::nvvm_shfl_sync_bfly_i32};
  Value* clamp = builder.getInt32(mode == Shuffle::FromBelow ? 0 : layout::kLanes - 1);
  return builder.CreateIntrinsic(kInOrder[static_cast<size_t>(mode)], {builder.getInt32(~0U), word, lane, clamp});
}

Value* PtxEmitter::reduceWarp(mlir::Operation* combine, Value* value) {
  namespace arith = mlir::arith;
  const char* operation = llvm::TypeSwitch<mlir::Operation*, const char*>(combine)
                              .Case([](arith::AddIOp) { return "add.s32"; })
                              .Case([](arith::MinSIOp) { return "min.s32"; })
                              .Case([](arith::MaxSIOp) { return "max.s32"; })
                              .Case([](arith::MinUIOp) { return "min.u32"; })
                              .Case([](arith::MaxUIOp) { return "max.u32"; })
                              .Default([](mlir::Operation*) { return nullptr; });
  if (!operation || !value->getType()->isIntegerTy(32)) return nullptr;
  Assembly ptx(builder);
  const std::string total = ptx.out(value->getType());
  return ptx.emit(fmt::format("redux.sync.{} {}, {}, 0xffffffff;", operation, total, ptx.in(value))).front();
}

Value* PtxEmitter::elect() {
  Assembly ptx(builder);
  return ptx.emit(fmt::format("elect.sync _|{}, 0xffffffff;", ptx.out(builder.getInt1Ty()))).front();
}

std::string PtxEmitter::barrierOperands() const {
  return cursors.empty() ? "0" : fmt::format("1, {}", layout::kLanes * warpsOf(kernel));
}

void PtxEmitter::barrier() { effect(fmt::format("bar.sync {};", barrierOperands())); }

void PtxEmitter::warpBarrier() { effect("bar.warp.sync 0xffffffff;"); }

void PtxEmitter::proxyFence() { effect("fence.proxy.async.shared::cta;"); }

}  // namespace tw::compiler
