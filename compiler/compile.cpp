#include "compiler/compile.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FileSystem.h>
#include <mlir/IR/Verifier.h>
#include <tilewright/error.h>

#include "compiler/analysis/accesses.h"
#include "compiler/analysis/warp_roles.h"
#include "compiler/diagnostics.h"
#include "compiler/emit/back_end.h"
#include "compiler/options.h"
#include "compiler/pass_manager.h"
#include "compiler/passes/rewriting.h"
#include "dialects/tile/cooperative.h"
#include "runtime/launch/whole_program.h"

using namespace mlir;

namespace tw::compiler {
namespace {

std::vector<detail::ImageParameter> parametersOf(func::FuncOp kernel) {
  const AxisAnalysis axisInfo(kernel);
  uint64_t written = 0;
  kernel.walk([&](Operation* op) {
    if (writesGlobal(op)) written |= axisInfo[pointersOf(op)].aliasSet;
    if (isa<tile::InlinePtxOp>(op) && synchronizes(op)) written = ~uint64_t{0};
  });
  std::vector<detail::ImageParameter> parameters;
  const size_t gridParameters = kernel->hasAttr(tgpu::kPersistentCluster) ? std::min(kernel.getNumArguments(), 3U) : 0;
  for (const BlockArgument argument : kernel.getArguments().drop_back(gridParameters)) {
    const bool isPointer = isa<tile::PointerType>(argument.getType());
    parameters.push_back({static_cast<int>(tgpu::bytesOf(argument.getType())), isPointer,
                          isPointer && (axisInfo[argument].aliasSet & written) != 0});
  }
  return parameters;
}

std::vector<std::string> tracerRemarksOf(func::FuncOp kernel) {
  std::vector<std::string> remarks;
  if (auto list = kernel->getAttrOfType<ArrayAttr>(tile::kRemarks))
    for (const Attribute remark : list)
      if (auto text = dyn_cast<StringAttr>(remark)) remarks.push_back(text.str());
  return remarks;
}

/// One kernel's way from `tile` to PTX.
class Compilation {
 public:
  Compilation(ModuleOp module, func::FuncOp kernel, const CompileOptions& options)
      : module(module), kernel(kernel), diagnostics(module.getContext()), passes(module, options) {}

  /// Runs the passes that every target needs, and gives the messages of the kernel's prints and asserts.
  std::vector<detail::ImageMessage> prepare() {
    if (failed(passes.prepare())) fail(passes.report.step, diagnostics.errors);
    return std::move(passes.report.messages);
  }

  void run(const TargetInfo& target, detail::Image& image, StageTexts* stages) {
    if (stages) kernel->setAttr(tgpu::kTimelines, ArrayAttr::get(kernel.getContext(), {}));
    if (failed(passes.lower())) fail(passes.report.step, diagnostics.errors);
    if (failed(verify(kernel))) fail(passThatBreaksIr(), diagnostics.errors);
    TensorMaps& tensorMaps = passes.report.tensorMaps;
    if (stages) {
      for (const Attribute timeline : cast<ArrayAttr>(kernel->removeAttr(tgpu::kTimelines)))
        stages->timelines.push_back(cast<StringAttr>(timeline).str());
      stages->tgpu = print(module, false);
    }
    llvm::LLVMContext context;
    context.setDiscardValueNames(stages == nullptr);
    TimingScope timer = passes.time("LLVM IR");
    const std::unique_ptr<llvm::Module> ir = emitLlvm(kernel, tensorMaps, context);
    if (!ir) fail("emitting LLVM IR", diagnostics.errors);
    timer = passes.time("PTX");
    llvm::Expected<Code> code = backEndFor(target).finish(kernel, *ir, stages ? &stages->llvm : nullptr);
    if (!code) fail("generating code", llvm::toString(code.takeError()));
    image.entry = std::move(code->entry);
    image.code = std::move(code->text);
    if (kernel->hasAttr(detail::kWholeProgramAttribute)) image.code += detail::kWholeProgramMark;
    image.ptx_version = code->version;
    image.threads = static_cast<int>(threadsOf(kernel));
    image.tensor_maps = std::move(tensorMaps.maps);
    image.persistent = kernel->hasAttr(tgpu::kPersistentCluster);
    if (image.persistent) image.cluster = static_cast<int>(clusterOf(kernel));
    image.shared_bytes = static_cast<int>(integerOption(kernel, tgpu::kSharedBytes, 0));
    llvm::append_range(image.remarks, diagnostics.remarks);
  }

 private:
  /// Lowers the kernel again, with the verifier on after each pass.
  StringRef passThatBreaksIr() {
    const Diagnostics repeated(module.getContext());
    const OwningOpRef<ModuleOp> copy = passes.report.input->clone();
    PassRunner again(*copy, {.verify = true});
    return failed(again.lower()) ? again.report.step : "a pass";
  }

  [[noreturn]] void fail(StringRef step, const std::string& errors) {
    if (diagnostics.blamesKernel) throw KernelError(errors);
    int file = -1;
    SmallString<128> path;
    std::string advice;
    if (passes.report.input && !llvm::sys::fs::createTemporaryFile("tilewright", "mlir", file, path)) {
      llvm::raw_fd_ostream stream(file, /*shouldClose=*/true);
      stream << print(*passes.report.input, true);
      stream.close();
      if (!stream.has_error()) advice = fmt::format("\n  `tw-opt --pipeline {}` reproduces it", path.c_str());
      stream.clear_error();
    }
    throw InternalError(
        fmt::format("Tilewright failed in {} on kernel {}: {}{}", step.str(), kernel.getName().str(), errors, advice));
  }

  ModuleOp module;
  func::FuncOp kernel;
  Diagnostics diagnostics;
  PassRunner passes;
};

}  // namespace

CompileOptions CompileOptions::parse(std::string_view words) {
  CompileOptions options;
  for (const StringRef spaced : llvm::split(words, ',')) {
    const StringRef word = spaced.trim();
    if (word == "verify")
      options.verify = true;
    else if (word == "time")
      options.time = true;
    else if (word == "print")
      options.print = true;
    else if (!word.empty())
      throw LaunchError(fmt::format("unknown pass option \"{}\"; the options are verify, time and print", word.str()));
  }
  return options;
}

detail::Image compile(ModuleOp module, std::string_view targetName, StageTexts* stages, const CompileOptions& options) {
  const TargetInfo* target = find_target(targetName);
  if (!target && targetName != "interp")
    throw LaunchError(fmt::format("unknown target \"{}\"; the targets are {}", targetName, gpu_target_names()));
  if (!llvm::hasSingleElement(module.getOps<func::FuncOp>()))
    throw KernelError("a module must hold exactly one kernel");
  func::FuncOp kernel = *module.getOps<func::FuncOp>().begin();
  if (stages) stages->tile = print(module, false);
  if (target) kernel->setAttr(tgpu::kTarget, StringAttr::get(module.getContext(), target->name));
  Compilation compilation(module, kernel, options);

  detail::Image image{.entry = kernel.getName().str(), .target = std::string(targetName)};
  image.remarks = tracerRemarksOf(kernel);
  image.messages = compilation.prepare();
  image.parameters = parametersOf(kernel);
  image.cooperative = kernel->hasAttr(tile::kCooperative) || !collect<tile::GridBarrierOp>(kernel).empty();
  image.cluster = static_cast<int>(integerOption(kernel, tgpu::kProgramCluster, 1));
  kernel.walk([&](tile::ClusterGatherOp gather) { image.cluster = static_cast<int>(gather.getNumResults()); });
  if (target)
    compilation.run(*target, image, stages);
  else
    image.code = print(module, true);
  return image;
}

}  // namespace tw::compiler
