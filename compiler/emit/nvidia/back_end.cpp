#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Linker/Linker.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include "compiler/emit/back_end.h"
#include "compiler/emit/nvidia/assembly.h"
#include "compiler/emit/nvidia/entry_name.h"
#include "compiler/emit/nvidia/libdevice.h"
#include "compiler/emit/nvidia/linear_time.h"
#include "compiler/emit/nvidia/negations.h"
#include "compiler/emit/nvidia/ptx_emitter.h"
#include "compiler/emit/nvidia/ptxas_faults.h"
#include "compiler/options.h"
#include "compiler/passes/rewriting.h"

using namespace llvm;

namespace tw::compiler {
namespace {

/// For a later GPU, LLVM would pick instructions that neither `sim` nor an H100 can check.
std::string processorFor(const TargetInfo& target) {
  constexpr int kNewestChecked = 90;
  return fmt::format("sm_{}{}", std::min(target.compute_capability, kNewestChecked), target.is_portable ? "" : "a");
}

/// Puts the target's own compute capability in the header.
std::string retargeted(std::string ptx, const TargetInfo& target) {
  const std::string written = ".target " + processorFor(target);
  return ptx.replace(ptx.find(written), written.size(),
                     fmt::format(".target sm_{}{}", target.compute_capability, target.is_portable ? "" : "a"));
}

std::unique_ptr<TargetMachine> createMachine(const Triple& triple, const TargetInfo& target) {
  static const llvm::Target* const backEnd = [&] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    std::string error;
    return TargetRegistry::lookupTarget(triple, error);
  }();
  const TargetOptions options;
  return std::unique_ptr<TargetMachine>(
      backEnd->createTargetMachine(triple, processorFor(target), "+ptx" + std::to_string(target.ptx_version), options,
                                   std::nullopt, std::nullopt, CodeGenOptLevel::Less));
}

Error runPasses(Module& module, TargetMachine& machine, StringRef pipeline) {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager graphs;
  ModuleAnalysisManager modules;
  PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(graphs);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, graphs, modules);
  ModulePassManager passes;
  if (Error error = builder.parsePassPipeline(passes, pipeline)) return error;
  passes.run(module, modules);
  return Error::success();
}

Error linkLibdevice(Module& module, TargetMachine& machine) {
  // A long function that a thread calls for each of many elements would swamp the compilers and the instruction cache.
  constexpr size_t kMostInlinedInstructions = 4000, kAlwaysWorthInlining = 60;
  if (none_of(module, [](const Function& function) { return function.getName().starts_with("__nv_"); }))
    return Error::success();
  const Function* kernel = &*module.begin();
  auto library = getLazyBitcodeModule({libdeviceBitcode(), "libdevice"}, module.getContext());
  if (!library) return library.takeError();
  (*library)->setTargetTriple(module.getTargetTriple());
  (*library)->setDataLayout(module.getDataLayout());
  if (Linker::linkModules(module, std::move(*library), Linker::LinkOnlyNeeded))
    return createStringError("cannot link libdevice");
  for (GlobalValue& value : module.global_values())
    if (&value != kernel && !value.isDeclaration()) value.setLinkage(GlobalValue::InternalLinkage);
  module.addModuleFlag(Module::Override, "nvvm-reflect-ftz", uint32_t{0});
  if (Error error = runPasses(module, machine, "nvvm-reflect,function(sroa,early-cse,simplifycfg)")) return error;
  for (Function& function : module) {
    const size_t size = function.getInstructionCount();
    const size_t budget = size <= kAlwaysWorthInlining ? kMostInstructions / 10 : kMostInlinedInstructions;
    if (size * function.getNumUses() <= budget) continue;
    function.removeFnAttr(Attribute::AlwaysInline);
    function.addFnAttr(Attribute::NoInline);
  }
  return runPasses(module, machine, "always-inline,globaldce");
}

int ptxVersionOf(mlir::func::FuncOp kernel, const TargetInfo& target) {
  constexpr int kMixedSigns = 84;
  const auto mixesSigns = [](tgpu::MmaOp mma) {
    return mma.getUnit() == tgpu::Unit::Wgmma && mma.getLhsUnsigned() != mma.getRhsUnsigned();
  };
  return llvm::any_of(collect<tgpu::MmaOp>(kernel), mixesSigns) ? kMixedSigns : target.ptx_version;
}

void aimAtPtx(Module& module, const TargetInfo& target) {
  module.setTargetTriple(Triple("nvptx64-nvidia-cuda"));
  // All targets have the same. Not "shortptr": with that, LLVM aborts on a stack slot, which libdevice's sine has.
  static const std::string layout =
      createMachine(module.getTargetTriple(), target)->createDataLayout().getStringRepresentation();
  module.setDataLayout(layout);
}

/// Loop strength reduction would otherwise repeat, in every iteration, a division that an address starts from.
void freezeQuotients(Function& kernel) {
  for (BasicBlock& block : kernel)
    for (Instruction& division : block) {
      if (!division.isIntDivRem() || isa<Constant>(division.getOperand(1))) continue;
      Value* frozen = IRBuilder<>(division.getNextNode()).CreateFreeze(&division);
      division.replaceUsesWithIf(frozen, [&](Use& use) { return use.getUser() != frozen; });
    }
}

Expected<std::string> emitPtx(Module& module, const TargetInfo& target, bool hasWgmma, std::string* optimized) {
  std::string faults;
  if (raw_string_ostream stream(faults); verifyModule(module, &stream)) return createStringError(faults);
  const std::unique_ptr<TargetMachine> machine = createMachine(module.getTargetTriple(), target);
  if (Error error = linkLibdevice(module, *machine)) return error;
  // The emitter has already shared and narrowed the index arithmetic, and the driver's compiler does the rest.
  // But if ptxas 13.0 is the first to find that a `wgmma` never runs, it drops the zeros of its accumulator too.
  if (Error error = runPasses(module, *machine,
                              fmt::format("function(mem2reg,early-cse,{}simplifycfg,adce)", hasWgmma ? "sccp," : "")))
    return error;
  // What a long kernel could hoist would never fit in registers, and each such value is live in every block.
  Function& kernel = *module.begin();
  if (!kernel.hasFnAttribute(kKeepInLoops) && !isLong(kernel))
    if (Error error = runPasses(module, *machine, "function(loop-mssa(licm))")) return error;
  freezeQuotients(kernel);
  spellOutNegations(kernel);
  if (optimized) raw_string_ostream(*optimized) << module;

  SmallString<0> ptx;
  raw_svector_ostream stream(ptx);
  legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, stream, nullptr, CodeGenFileType::AssemblyFile))
    return createStringError("cannot emit PTX");
  keepBackEndLinear(kernel);
  passes.run(module);
  return retargeted(avoidPtxasFaults(ptx), target);
}

class NvidiaBackEnd final : public BackEnd {
 public:
  std::unique_ptr<Emitter> createEmitter(mlir::func::FuncOp kernel, const TensorMaps& tensorMaps,
                                         Module& module) const override {
    aimAtPtx(module, targetOf(kernel));
    return std::make_unique<PtxEmitter>(kernel, tensorMaps, module);
  }

  Expected<Code> finish(mlir::func::FuncOp kernel, Module& module, std::string* optimized) const override {
    TargetInfo target = targetOf(kernel);
    target.ptx_version = ptxVersionOf(kernel, target);
    const auto isWgmma = [](tgpu::MmaOp mma) { return mma.getUnit() == tgpu::Unit::Wgmma; };
    Expected<std::string> ptx = emitPtx(module, target, llvm::any_of(collect<tgpu::MmaOp>(kernel), isWgmma), optimized);
    if (!ptx) return ptx.takeError();
    return Code{entryNameFor(kernel.getName()), std::move(*ptx), target.ptx_version};
  }
};

}  // namespace

const BackEnd& nvidiaBackEnd() {
  static const auto* const backEnd = new NvidiaBackEnd;
  return *backEnd;
}

}  // namespace tw::compiler
