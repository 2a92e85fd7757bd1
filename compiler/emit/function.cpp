// The kernel's function, around the ops of its body.
#include <llvm/IR/DIBuilder.h>

#include "compiler/analysis/accesses.h"
#include "compiler/analysis/dots.h"
#include "compiler/emit/back_end.h"
#include "compiler/emit/emitter.h"
#include "compiler/options.h"
#include "compiler/passes/rewriting.h"

namespace tw::compiler {
namespace {

constexpr int64_t kMostHoistedAccesses = 24, kLargestSharedAddress = 1 << 24;

/// Makes the back end write `.file` and `.loc`, and no other debugging data.
void attachLineTable(llvm::Function& function) {
  llvm::Module& module = *function.getParent();
  module.addModuleFlag(llvm::Module::Warning, "Debug Info Version", llvm::DEBUG_METADATA_VERSION);
  llvm::DIBuilder builder(module);
  llvm::DIFile* file = builder.createFile("<kernel>", "");
  llvm::DICompileUnit* unit = builder.createCompileUnit(llvm::dwarf::DW_LANG_C, file, "tilewright", true, "", 0, "",
                                                        llvm::DICompileUnit::DebugDirectivesOnly);
  function.setSubprogram(builder.createFunction(unit, function.getName(), "", file, 0, builder.createSubroutineType({}),
                                                0, llvm::DINode::FlagZero, llvm::DISubprogram::SPFlagDefinition));
  builder.finalize();
}

/// The most global accesses that a thread makes in one loop iteration. Each has an address and a mask to hoist.
int64_t mostAccessesInLoop(mlir::func::FuncOp kernel) {
  llvm::DenseMap<mlir::Operation*, int64_t> counts;
  int64_t most = 0;
  kernel.walk([&](mlir::Operation* op) {
    auto loop = op->getParentOfType<mlir::LoopLikeOpInterface>();
    if (!loop || !pointersOf(op) || isa<tgpu::CopyTensorOp>(op)) return;
    // A checked vector has a branch with an address and a mask for each element, and more for its pieces.
    const int64_t elements = Emitter::registerCount(pointersOf(op));
    counts[loop] += op->hasAttr(tgpu::kChecked) ? 4 * elements : elements / tgpu::vectorsOf(op).length;
    most = std::max(most, counts[loop]);
  });
  return most;
}

}  // namespace

const BackEnd& backEndFor(const TargetInfo& target) {
  switch (target.maker) {
    case Maker::nvidia:
      return nvidiaBackEnd();
    case Maker::none:
      break;
  }
  llvm_unreachable("only the interpreter has no maker, and it takes no code");
}

std::unique_ptr<llvm::Module> emitLlvm(mlir::func::FuncOp kernel, const TensorMaps& tensorMaps,
                                       llvm::LLVMContext& context) {
  auto module = std::make_unique<llvm::Module>("kernel", context);
  const std::unique_ptr<Emitter> owner = backEndFor(targetOf(kernel)).createEmitter(kernel, tensorMaps, *module);
  Emitter& emitter = *owner;
  llvm::IRBuilder<>& builder = emitter.builder;
  llvm::Function* function =
      emitter.declareKernel(llvm::map_to_vector(kernel.getArgumentTypes(), [&](mlir::Type type) -> llvm::Type* {
        return builder.getIntNTy(8 * tgpu::bytesOf(type));
      }));
  if (mostAccessesInLoop(kernel) > kMostHoistedAccesses ||
      hasOp(kernel, [](mlir::Operation* op) { return op->hasAttr(kFillsRegisters); }))
    function->addFnAttr(kKeepInLoops);
  attachLineTable(*function);
  builder.SetInsertPoint(llvm::BasicBlock::Create(context, "entry", function));
  builder.SetCurrentDebugLocation(llvm::DILocation::get(context, 0, 0, function->getSubprogram()));
  emitter.setLine(kernel.getLoc());
  emitter.thread = emitter.threadId();
  if (integerOption(kernel, tgpu::kSharedBytes, 0) > 0)
    emitter.sharedBase = emitter.indexer.ofSteady(emitter.declareSharedMemory(), {0, kLargestSharedAddress});
  for (auto [argument, parameter] : llvm::zip(kernel.getArguments(), function->args())) {
    llvm::Type* type = emitter.typeOf(argument.getType());
    if (type->isIntegerTy(64))
      emitter.bind(argument, Indices{emitter.indexer.ofSteady(&parameter, emitter.rangeOf(argument))});
    else
      emitter.bind(argument, emitter.unpack(&parameter, type, 1));
  }
  emitter.emit(kernel.front());
  emitter.endProgram();
  builder.CreateRetVoid();
  return emitter.hasFailed ? nullptr : std::move(module);
}

}  // namespace tw::compiler
