#include "compiler/pass_manager.h"
#include "compiler/diagnostics.h"

#include <mlir/Pass/Pass.h>

#include <map>

#include "compiler/options.h"
#include "compiler/passes/rewriting.h"

using namespace mlir;

namespace tw::compiler {
namespace {

void addDialects(DialectRegistry& registry) {
  registry.insert<tgpu::TgpuDialect, scf::SCFDialect, math::MathDialect>();
}

/// One row of the table.
class KernelPass : public OperationPass<func::FuncOp> {
 public:
  /// MLIR tells passes apart by an address, and each row has its own.
  KernelPass(const compiler::Pass& row, PassReport* report)
      : OperationPass(TypeID::getFromOpaquePointer(&row)), row(row), report(report) {}

  StringRef getName() const override { return row.name; }
  StringRef getArgument() const override { return row.name; }
  StringRef getDescription() const override { return row.description; }
  void getDependentDialects(DialectRegistry& registry) const override { addDialects(registry); }
  std::unique_ptr<mlir::Pass> clonePass() const override { return createPass(row, report); }

  void runOnOperation() override {
    if (report) report->step = row.name;
    if (const auto* rewrite = std::get_if<compiler::Pass::Rewrite>(&row.run)) {
      if (failed((*rewrite)(getOperation()))) signalPassFailure();
      return;
    }
    auto messages = std::get<compiler::Pass::Logging>(row.run)(getOperation());
    if (report) report->messages = std::move(messages);
  }

 private:
  const compiler::Pass& row;
  PassReport* report;
};

struct Fallback {
  enum Tma : uint8_t { None, Loads, All } tma;
  int stagesGivenUp;
};

/// A stage goes before TMA does, but for the last one, without which nothing is prefetched.
constexpr auto kFallbacks = std::to_array<Fallback>({{Fallback::All, 1},
                                                     {Fallback::Loads, 1},
                                                     {Fallback::None, 0},
                                                     {Fallback::None, 1},
                                                     {Fallback::All, 2},
                                                     {Fallback::None, 2}});

/// Runs the lowering passes that each kernel has yet to go through.
///
/// Whether the buffers fit in shared memory, and whether the host can compute TMA's descriptors, is known only after
/// the passes. If not, they start again with a fallback.
class Lowering : public PassWrapper<Lowering, OperationPass<ModuleOp>> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Lowering)

  explicit Lowering(PassReport* report) : report(report ? *report : unreadReport) {}
  Lowering(const Lowering& other) : Lowering(&other.report == &other.unreadReport ? nullptr : &other.report) {}

  StringRef getName() const override { return "lower"; }
  StringRef getArgument() const override { return "lower"; }
  void getDependentDialects(DialectRegistry& registry) const override { addDialects(registry); }

  void runOnOperation() override {
    for (const func::FuncOp kernel : getOperation().getOps<func::FuncOp>())
      if (failed(lower(kernel))) return signalPassFailure();
  }

 private:
  LogicalResult lower(func::FuncOp kernel) {
    func::FuncOp input = kernel.clone();
    report.input = ModuleOp::create(getOperation().getLoc());
    report.input->push_back(input);
    if (remainingPasses(kernel).size() != loweringPasses().size()) return attempt(kernel);

    // The errors and remarks of an attempt that is dropped go with it.
    std::vector<Diagnostic> diagnostics;
    LogicalResult result = attemptQuietly(kernel, diagnostics);
    const auto copies = collect<tgpu::CopyTensorOp, tgpu::StoreTensorOp, tgpu::ArriveOp>(kernel);
    const StringRef reason = copies.empty() ? "" : reasonAgainstDescriptors(kernel, result);
    if (!reason.empty() || isOutOfMemory(kernel, result))
      result = retry(kernel, input, copies.empty() ? std::nullopt : std::optional(copies.front()->getLoc()), reason,
                     diagnostics);
    for (Diagnostic& diagnostic : diagnostics) getContext().getDiagEngine().emit(std::move(diagnostic));
    return result;
  }

  /// Tries each fallback until one fits. `firstCopy` is where the first attempt used TMA, and `reason` is why no
  /// attempt may. If none fits, `diagnostics` keeps the error of the last.
  LogicalResult retry(func::FuncOp kernel, func::FuncOp input, std::optional<Location> firstCopy, StringRef reason,
                      std::vector<Diagnostic>& diagnostics) {
    const bool mayUseTma = firstCopy && reason.empty();
    const bool storesByTma = !collect<tgpu::StoreTensorOp>(kernel).empty();
    SmallVector<std::pair<Fallback::Tma, SmallVector<int64_t>>> tried{
        {firstCopy ? Fallback::All : Fallback::None, stagesOfLoops(input)}};
    for (const auto [tma, stagesGivenUp] : kFallbacks) {
      const bool usesTma = tma != Fallback::None;
      if ((usesTma && !mayUseTma) || (tma == Fallback::Loads && !storesByTma)) continue;
      restore(kernel, input);
      Builder builder(kernel);
      if (!usesTma) kernel->setAttr(tile::kTma, builder.getI32IntegerAttr(0));
      if (tma == Fallback::Loads) kernel->setAttr(tgpu::kNoStaging, builder.getUnitAttr());
      if (stagesGivenUp != 0) kernel->setAttr(tgpu::kStagesGivenUp, builder.getI32IntegerAttr(stagesGivenUp));
      const SmallVector<int64_t> stages = stagesOfLoops(kernel);
      if (llvm::is_contained(tried, std::pair(tma, stages))) continue;
      tried.emplace_back(tma, stages);

      diagnostics.clear();
      const ScopedDiagnosticHandler handler = divertTo(diagnostics);
      if (firstCopy && !usesTma)
        remark(
            *firstCopy, Missed::tma, "the kernel does not use TMA",
            reason.empty() ? "its buffers would not fit in shared memory; use fewer stages or smaller tiles" : reason);
      remarkOnStages(kernel, tried.front().second);
      const LogicalResult result = attempt(kernel);
      if (!isOutOfMemory(kernel, result) && (!usesTma || reasonAgainstDescriptors(kernel, result).empty()))
        return result;
    }
    return failure();
  }

  static SmallVector<int64_t> stagesOfLoops(func::FuncOp kernel) {
    return llvm::map_to_vector(pipelinedLoops(kernel), stagesOf);
  }

  static SmallVector<Operation*> pipelinedLoops(func::FuncOp kernel) {
    llvm::SetVector<Operation*> loops;
    kernel.walk([&](tile::DotOp dot) {
      Operation* loop = dot->getParentOfType<LoopLikeOpInterface>();
      while (loop && loops.insert(loop)) loop = loop->getParentOfType<LoopLikeOpInterface>();
    });
    kernel.walk([&](LoopLikeOpInterface loop) {
      if (loop->hasAttr(tile::kStages)) loops.insert(loop);
    });
    return llvm::to_vector(loops);
  }

  /// A default that shrinks to 2 still prefetches, and deserves no remark.
  static void remarkOnStages(func::FuncOp kernel, ArrayRef<int64_t> wanted) {
    for (auto [loop, stages] : llvm::zip(pipelinedLoops(kernel), wanted)) {
      const bool wasAsked = loop->hasAttr(tile::kStages) || kernel->hasAttr(tile::kStages);
      if (stagesOf(loop) == stages || (!wasAsked && stagesOf(loop) > 1)) continue;
      return remark(loop, Missed::pipelining,
                    "this loop has " + Twine(stagesOf(loop)) + " of its " + Twine(stages) + " stages",
                    "more would not fit in shared memory; use smaller tiles, or ask for fewer stages");
    }
  }

  LogicalResult attempt(func::FuncOp kernel) {
    if (failed(runPipeline(pipelineOf(remainingPasses(kernel)), kernel))) return failure();
    report.step = kDescribingTensors;
    std::optional<TensorMaps> tensorMaps = TensorMaps::of(kernel);
    if (tensorMaps) report.tensorMaps = std::move(*tensorMaps);
    return success(tensorMaps.has_value());
  }

  ScopedDiagnosticHandler divertTo(std::vector<Diagnostic>& diagnostics) {
    return {&getContext(), [&diagnostics](Diagnostic& diagnostic) {
              diagnostics.push_back(std::move(diagnostic));
              return success();
            }};
  }

  LogicalResult attemptQuietly(func::FuncOp kernel, std::vector<Diagnostic>& diagnostics) {
    const ScopedDiagnosticHandler handler = divertTo(diagnostics);
    return attempt(kernel);
  }

  bool isOutOfMemory(func::FuncOp kernel, LogicalResult result) const {
    return failed(result) && report.step == "allocate-shared" && !kernel->hasAttr(tgpu::kSharedBytes);
  }

  /// Empty if an attempt with TMA worked, or failed for another reason.
  StringRef reasonAgainstDescriptors(func::FuncOp kernel, LogicalResult result) const {
    if (failed(result))
      return report.step == kDescribingTensors
                 ? "a launch cannot compute its descriptors from its arguments; pass the sizes and strides as arguments"
                 : "";
    // No other parameter takes more than 8 bytes, and aligning the descriptors less than one more of them.
    const int64_t bytes =
        8 * int64_t{kernel.getNumArguments()} + kTensorMapBytes * (std::ssize(report.tensorMaps.maps) + 1);
    return bytes > targetOf(kernel).parameter_bytes
               ? "its descriptors would not fit among the parameters; use fewer views"
               : "";
  }

  /// In place, since the caller holds `kernel`.
  static void restore(func::FuncOp kernel, func::FuncOp input) {
    OwningOpRef<func::FuncOp> copy = input.clone();
    kernel.getBody().takeBody(copy->getBody());
    kernel.getProperties() = copy->getProperties();
    kernel->setDiscardableAttrs(input->getDiscardableAttrDictionary());
  }

  /// MLIR's timers know a pass by its address, so each pipeline is kept for as long as this pass.
  OpPassManager& pipelineOf(ArrayRef<compiler::Pass> rows) {
    auto [entry, isNew] = pipelines.try_emplace(rows.size(), func::FuncOp::getOperationName());
    if (isNew)
      for (const compiler::Pass& row : rows) entry->second.addPass(createPass(row, &report));
    return entry->second;
  }

  static constexpr StringLiteral kDescribingTensors = "describing tensors";

  PassReport unreadReport;
  PassReport& report;
  std::map<size_t, OpPassManager> pipelines;
};

}  // namespace

std::unique_ptr<mlir::Pass> createPass(const Pass& row, PassReport* report) {
  return std::make_unique<KernelPass>(row, report);
}

void addPreparation(OpPassManager& manager, PassReport* report) {
  OpPassManager& kernels = manager.nest<func::FuncOp>();
  for (const Pass& row : preparationPasses()) kernels.addPass(createPass(row, report));
}

void addLowering(OpPassManager& manager, PassReport* report) { manager.addPass(std::make_unique<Lowering>(report)); }

PassRunner::PassRunner(ModuleOp module, const CompileOptions& options)
    : module(module), preparation(module->getName()), lowering(module->getName()) {
  raw_ostream& log = options.log ? *options.log : llvm::errs();
  if (options.time) {
    timing.setEnabled(true);
    timing.setOutput(createOutputStrategy(DefaultTimingManager::OutputFormat::Text, log));
    total = timing.getRootScope();
  }
  addPreparation(preparation, &report);
  addLowering(lowering, &report);
  const auto never = [](mlir::Pass*, Operation*) { return false; };
  const auto isRow = [](mlir::Pass*, Operation* op) { return isa<func::FuncOp>(op); };
  for (PassManager* manager : {&preparation, &lowering}) {
    manager->enableVerifier(options.verify);
    if (options.print)
      manager->enableIRPrinting(never, isRow, /*printModuleScope=*/true, /*printAfterOnlyOnChange=*/false,
                                /*printAfterOnlyOnFailure=*/false, log);
    if (options.time) manager->enableTiming(total);
  }
}

}  // namespace tw::compiler
