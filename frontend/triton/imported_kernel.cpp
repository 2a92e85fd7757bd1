#include "frontend/triton/imported_kernel.h"

#include "compiler/analysis/accesses.h"
#include "compiler/analysis/reach/computed_addresses.h"
#include "compiler/analysis/reach/reach.h"
#include "compiler/compile.h"
#include "frontend/triton/importer.h"
#include "frontend/triton/index_facts.h"

namespace tw::detail {
namespace {

void find_written(mlir::func::FuncOp kernel, std::vector<TritonParameter>& parameters) {
  const compiler::AxisAnalysis axis_info(kernel);
  uint64_t written = 0;
  kernel.walk([&](mlir::Operation* op) {
    if (compiler::writesGlobal(op)) written |= axis_info[compiler::pointersOf(op)].aliasSet;
    if (isa<tile::InlinePtxOp>(op) && compiler::synchronizes(op)) written = ~uint64_t{0};
  });
  for (auto [parameter, argument] : llvm::zip(parameters, kernel.getArguments()))
    parameter.is_written = parameter.is_pointer && (axis_info[argument].aliasSet & written) != 0;
}

std::shared_ptr<const Trace> trace_of(const std::string& name, const ttir::Imported& imported) {
  return std::make_shared<Trace>(
      name, TracedIr{.text = compiler::print(*imported.module, /*withLocations=*/true),
                     .writes_computed_addresses = compiler::writesComputedAddresses(imported.kernel)});
}

}  // namespace

ImportedKernel::ImportedKernel(TritonSource given) : source(std::move(given)) {
  check_options(source.options);
  const auto context = compiler::createContext();
  ttir::Imported imported = ttir::import(*context, source);
  name = imported.kernel.getName();
  parameters = std::move(imported.parameters);
  if (parameters.size() > kMaxFlatArguments)
    throw KernelError(fmt::format("{}: error: kernel '{}' takes more than {} numbers and pointers", source.file, name,
                                  kMaxFlatArguments));
  find_written(imported.kernel, parameters);
  imported.kernel.walk(
      [&](tile::DotOp dot) { most_rows_ = std::max(most_rows_, dot.getType().getShape().drop_back().back()); });
  llvm::SmallVector<unsigned> pointers;
  for (unsigned word = 0; word < parameters.size(); ++word)
    if (parameters[word].is_pointer) pointers.push_back(word);
  reach = compiler::reachOf(imported.kernel, pointers);
  ttir::IndexFacts facts(imported.kernel);
  bounds = facts.bounds();
  facts.apply(bounds.wanted());
  usual_trace_ = trace_of(name, imported);
}

std::vector<Assumption> ImportedKernel::usual_assumptions() const {
  std::vector<Assumption> assumptions;
  for (const TritonParameter& parameter : parameters)
    assumptions.push_back(
        {.divisor = parameter.is_multiple_of_16 || parameter.is_row_length ? uint8_t{16} : uint8_t{1}});
  return assumptions;
}

std::shared_ptr<const Trace> ImportedKernel::trace_for(const std::optional<IndexLevels>& levels) const {
  if (levels == bounds.wanted()) return usual_trace_;
  const auto context = compiler::createContext();
  const ttir::Imported imported = ttir::import(*context, source);
  if (levels) ttir::IndexFacts(imported.kernel).apply(*levels);
  return trace_of(name, imported);
}

/// Without `wgmma`, Triton's stages have one buffer fewer than ours, and its configs are tuned for that much memory.
Settings ImportedKernel::settings_for(const std::string& name_of_target, int warps) const {
  Settings settings = resolve(source.options, {});
  if (warps != 0) settings.warps = warps;
  const TargetInfo* target = find_target(name_of_target);
  if (!target || most_rows_ == 0 ||
      (target->has_wgmma && settings.warps % target->wgmma.warps == 0 && most_rows_ >= target->wgmma.m))
    return settings;
  const int asked = settings.stages == 0 ? kTritonStages : settings.stages;
  settings.stages = std::max(asked - 1, std::min(asked, 2));
  return settings;
}

std::shared_ptr<Variant> ImportedKernel::compile(const std::string& target, std::span<const Assumption> assumptions,
                                                 const std::optional<IndexLevels>& levels, int warps) const {
  const std::shared_ptr<const Trace> trace = trace_for(levels);
  for (Settings settings = settings_for(target, warps);; settings.stages = 0) {
    try {
      const auto variant = std::make_shared<Variant>(trace, target, settings, assumptions);
      variant->image();
      return variant;
    } catch (const KernelError&) {
      if (settings.stages == 0) throw;
    }
  }
}

}  // namespace tw::detail
