#include "frontend/jit/traced_ir.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/Builders.h>

#include "compiler/analysis/reach/computed_addresses.h"
#include "compiler/analysis/reach/reach.h"
#include "compiler/analysis/reach/strides.h"
#include "compiler/analysis/reach/unused_divisors.h"
#include "compiler/compile.h"
#include "compiler/emit/nvidia/entry_name.h"
#include "dialects/tile/tile.h"
#include "frontend/aot/recording.h"
#include "frontend/trace/call_log.h"
#include "frontend/trace/trace.h"
#include "runtime/profile/phase.h"

namespace tw::detail {
namespace {

void attach_settings(mlir::func::FuncOp function, const Settings& settings) {
  auto builder = mlir::OpBuilder::atBlockBegin(&function.front());
  function->setAttr(tile::kWarps, builder.getI32IntegerAttr(settings.warps));
  if (settings.stages != 0) function->setAttr(tile::kStages, builder.getI32IntegerAttr(settings.stages));
  if (settings.fast_math) function->setAttr(tile::kFastMath, builder.getUnitAttr());
  if (!settings.fma) function->setAttr(tile::kNoFma, builder.getUnitAttr());
  if (settings.max_registers != 0)
    function->setAttr(tile::kMaxRegisters, builder.getI32IntegerAttr(settings.max_registers));
  for (const auto& [name, hint] : {std::pair{tile::kCluster, settings.cluster},
                                   {tile::kPersistent, settings.persistent},
                                   {tile::kTma, settings.tma},
                                   {tile::kSwizzle, settings.swizzle},
                                   {tile::kSchedule, settings.schedule}})
    if (hint != Settings::kUnset) function->setAttr(name, builder.getI32IntegerAttr(hint));
  if (settings.dependent_launch &&
      !function.walk([](tile::WaitForPriorGridOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted())
    tile::WaitForPriorGridOp::create(builder, function.getLoc());
}

void attach_assumptions(mlir::func::FuncOp function, std::span<const Assumption> assumptions) {
  if (function.getNumArguments() != assumptions.size())
    throw InternalError(fmt::format("kernel '{}' was traced with {} parameters, but its launch has {}",
                                    function.getName().str(), function.getNumArguments(), assumptions.size()));
  mlir::Builder builder(function.getContext());
  for (unsigned i = 0; i < assumptions.size(); ++i) {
    if (assumptions[i].divisor > 1)
      function.setArgAttr(i, tile::kDivisor, builder.getI64IntegerAttr(assumptions[i].divisor));
    if (assumptions[i].range == Assumption::small)
      function.setArgAttr(i, tile::kRange, builder.getDenseI64ArrayAttr({0, INT32_MAX}));
    if (assumptions[i].range == Assumption::one)
      function.setArgAttr(i, tile::kRange, builder.getDenseI64ArrayAttr({1, 1}));
    if (!function.getArgument(i).getType().isIntOrFloat())
      function.setArgAttr(
          i, tile::kAlias,
          builder.getI32IntegerAttr(assumptions[i].alias != 0 ? assumptions[i].alias - 1 : static_cast<int>(i)));
  }
}

mlir::OwningOpRef<mlir::ModuleOp> specialize(mlir::MLIRContext& context, const CompileRequest& request) {
  auto module = compiler::parse(context, request.ir.text, "traced.mlir");
  auto function = *module->getOps<mlir::func::FuncOp>().begin();
  attach_settings(function, request.settings);
  attach_assumptions(function, request.assumptions);
  return module;
}

/// As "file:line: ", of the first op of `now` that `before` has otherwise.
std::string first_difference(mlir::ModuleOp now, mlir::ModuleOp before) {
  const auto ops_of = [](mlir::ModuleOp module) {
    std::vector<mlir::Operation*> ops;
    module.walk([&](mlir::Operation* op) { ops.push_back(op); });
    return ops;
  };
  const auto is_alike = [](mlir::Operation* a, mlir::Operation* b) {
    return a->getName() == b->getName() && a->getLoc() == b->getLoc() &&
           a->getAttrDictionary() == b->getAttrDictionary() && a->getResultTypes() == b->getResultTypes();
  };
  const std::vector<mlir::Operation*> ops = ops_of(now);
  const auto different = std::ranges::mismatch(ops, ops_of(before), is_alike).in1;
  for (mlir::Operation* op : std::ranges::subrange(std::min(different, ops.end() - 1), ops.end()))
    if (auto place = op->getLoc()->findInstanceOf<mlir::FileLineColLoc>())
      return fmt::format("{}:{}: ", place.getFilename().str(), place.getLine());
  return {};
}

/// From a trace of their own, since the first runs the kernel and its bodies several times.
RecordedCalls calls_of(std::string_view name, const Call& call, const TracedIr& ir) {
  CallLog log(name, call);
  const CallLog::Current current(&log);
  check_same_trace(name, call, ir);
  return log.result();
}

}  // namespace

TracedIr trace_kernel(std::string_view name, const Call& call) {
  const Phase phase("trace", compiler::entryNameFor(name));
  const auto context = compiler::createContext();
  auto module = tracer::trace(*context, compiler::entryNameFor(name), call.trace);
  llvm::SmallVector<unsigned> pointers, integers, integers_and_sizes;
  for (unsigned word = 0; const RunTimeValue& value : call) {
    if (value.is_pointer && value.rank == 0) pointers.push_back(word);
    if (!value.is_pointer && is_integer(static_cast<DType>(value.dtype))) integers.push_back(word);
    for (int dim = 0; dim < value.rank; ++dim) integers_and_sizes.push_back(word + 1 + dim);
    word += flat_count(value);
  }
  integers_and_sizes.append(integers);
  auto kernel = *module->getOps<mlir::func::FuncOp>().begin();
  TracedIr ir{compiler::print(*module, /*withLocations=*/true), compiler::writesComputedAddresses(kernel),
              compiler::reachOf(kernel, pointers), compiler::strideArgumentsOf(kernel, integers),
              compiler::unusedDivisorsOf(kernel, integers_and_sizes)};
  if (recording_folder()) ir.calls = calls_of(name, call, ir);
  return ir;
}

void check_same_trace(std::string_view name, const Call& call, const TracedIr& ir) {
  const auto context = compiler::createContext();
  const auto module = tracer::trace(*context, compiler::entryNameFor(name), call.trace, tracer::Checks::none);
  if (compiler::print(*module, /*withLocations=*/true) == ir.text) return;
  throw KernelError(fmt::format(
      "{}error: kernel '{}' reads a C++ value that has changed since it was traced, such as a global or a field\n"
      "  the compiled code has the old value; pass the value as a parameter of the kernel",
      first_difference(*module, *compiler::parse(*context, ir.text, "traced.mlir")), name));
}

std::string specialized_text(const CompileRequest& request) {
  const auto context = compiler::createContext();
  return compiler::print(*specialize(*context, request), /*withLocations=*/true);
}

compiler::CompileOptions compile_options() {
  const char* words = std::getenv("TW_PASSES");
  return compiler::CompileOptions::parse(words ? words : "");
}

bool passes_are_watched() {
  const compiler::CompileOptions options = compile_options();
  return options.time || options.print;
}

Image compile_image(const CompileRequest& request) {
  const auto context = compiler::createContext();
  return compiler::compile(*specialize(*context, request), request.target, nullptr, compile_options());
}

std::string compile_to_text(const CompileRequest& request, Stage stage) {
  if (stage != Stage::tile && request.target == "interp")
    throw LaunchError("code for 'interp' has only the stage 'tile'; compile for a target such as sm_90a");
  const auto context = compiler::createContext();
  compiler::StageTexts texts;
  Image image = compiler::compile(*specialize(*context, request), request.target,
                                  stage == Stage::ptx ? nullptr : &texts, compile_options());
  return std::move(stage == Stage::tile   ? texts.tile
                   : stage == Stage::tgpu ? texts.tgpu
                   : stage == Stage::llvm ? texts.llvm
                                          : image.code);
}

}  // namespace tw::detail
