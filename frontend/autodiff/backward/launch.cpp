// `tw::Backward`: checks a launch, finds or makes its plan, and runs that.
#include <fmt/ranges.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <tilewright/kernels/detail/checks.h>
#include <tilewright/scratch.h>

#include <deque>
#include <map>
#include <mutex>

#include "compiler/compile.h"
#include "frontend/autodiff/backward/plan.h"
#include "frontend/jit/settings.h"
#include "frontend/trace/tracer.h"
#include "runtime/device/backend.h"

namespace tw::detail {
namespace {

using autodiff::LaunchStep;
using autodiff::Plan;
using Operands = std::span<const autodiff::Operand>;

/// Older plans are made again if they are needed. That compiles nothing.
constexpr size_t kMostPlans = 64;

/// A kernel whose trace is given as IR.
class DerivedKernel : public KernelBase {
 public:
  DerivedKernel(const std::string& name, const std::string& ir)
      : KernelBase(
            name, {}, new std::string(ir), [](const void* text) { delete static_cast<const std::string*>(text); },
            Reads::unchanging, {}, "", 0) {}

  void launch(const Stream& stream, const GridAt& at, const LaunchStep& step, Operands operands) const {
    with_call(step, operands, [&](const Call& call) {
      KernelBase::launch(stream, {Grid(step.programs), at.file, at.line}, step.options, call);
    });
  }

  CompiledKernel compile(const Device& device, const LaunchStep& step, Operands operands) const {
    std::optional<CompiledKernel> compiled;
    with_call(step, operands,
              [&](const Call& call) { compiled = prepare(device, step.options, call, Assume::arguments); });
    compiled->wait();
    return *compiled;
  }

 private:
  void with_call(const LaunchStep& step, Operands operands, Callback<const Call&> use) const {
    const auto trace = [this] {
      tracer::Tracer& tracer = *tracer::Tracer::current();
      const auto module = compiler::parse(tracer.context, *static_cast<const std::string*>(function_), "derived.mlir");
      mlir::Block &from = llvm::cast<mlir::func::FuncOp>(module.get().getBody()->front()).front(),
                  &to = *tracer.scope().block;
      for (mlir::BlockArgument word : from.getArguments())
        word.replaceAllUsesWith(to.addArgument(word.getType(), word.getLoc()));
      to.getOperations().splice(to.end(), from.getOperations(), from.begin(), from.back().getIterator());
    };
    llvm::SmallVector<RunTimeValue, 16> values;
    for (const int index : step.operands)
      values.emplace_back(operands[index].value).extents = operands[index].extents.data();
    Call call(trace);
    call.values = values.data();
    call.value_count = static_cast<int>(values.size());
    use(call);
  }
};

/// The launch's values, and then their gradients.
std::vector<autodiff::Operand> operands_of(const Call& call, const GradientArgument* gradients) {
  std::vector<autodiff::Operand> operands(2 * static_cast<size_t>(call.value_count));
  for (auto [index, value] : llvm::enumerate(call)) {
    const GradientArgument& given = gradients[value.parameter];
    autodiff::Operand &own = operands[index], &gradient = operands[call.value_count + index];
    own = {value, {}, given.is_saved};
    std::copy_n(value.extents, 2 * value.rank, own.extents.begin());
    if (given.view.rank == 0) continue;
    gradient = {given.view, given.extents};
    gradient.value.parameter = value.parameter;
    if (!std::ranges::equal(gradient.sizes(), own.sizes()))
      throw LaunchError(fmt::format("argument {} has sizes {}, but its gradient has {}", value.parameter + 1,
                                    own.sizes(), gradient.sizes()));
    const DType wide = own.dtype() == DType::f64 ? DType::f64 : DType::f32;
    if (gradient.dtype() != wide && gradient.dtype() != promote(own.dtype()))
      throw LaunchError(fmt::format("argument {} holds {}, so its gradient cannot be {}", value.parameter + 1,
                                    name_of(own.dtype()), name_of(gradient.dtype())));
  }
  return operands;
}

/// All that a plan depends on, but for integer arguments.
std::string key_of(const DeviceInfo& device, const Grid& grid, const Call& call, Operands operands) {
  std::string key(call.constants.view());
  const auto add = [&](int64_t number) { key.append(reinterpret_cast<const char*>(&number), sizeof number); };
  for (const int64_t number : {grid.x, grid.y, grid.z, int64_t{device.multiprocessors}, int64_t{device.shared_bytes}})
    add(number);
  for (const autodiff::Operand& operand : operands) {
    add(2 * operand.value.dtype + (operand.is_saved ? 1 : 0));
    for (const int64_t size : operand.sizes()) add(size);
  }
  return key;
}

/// The inputs and the saved outputs are read again, so neither the forward launch nor this one may have written over
/// them.
void check_overlap(const Plan& plan, Operands operands) {
  const int given = static_cast<int>(operands.size() / 2);
  const auto is_output = [&](int index) { return llvm::is_contained(plan.outputs, index % given); };
  const auto argument = [&](int index, const std::string& name) {
    kernels::detail::Argument view(name.c_str(), tw::view(static_cast<char*>(nullptr), 0));
    const autodiff::Operand& operand = operands[index];
    view.data = std::bit_cast<const void*>(operand.value.bits);
    view.sizes = operand.sizes().data();
    view.strides = operand.strides().data();
    view.rank = operand.value.rank;
    view.element_bytes = operand.value.element_bytes;
    return view;
  };
  const auto check = [&](int written, int other) {
    const auto name_of = [&](int index) {
      return (index < given ? "argument " : "gradient ") + std::to_string(operands[index].value.parameter + 1);
    };
    try {
      if (other == written) return kernels::detail::expect_no_overlap("", {argument(written, name_of(written))}, {});
      kernels::detail::expect_no_overlap("", {argument(written, name_of(written))}, {argument(other, name_of(other))});
    } catch (const LaunchError& error) {
      throw LaunchError(std::strchr(error.what(), '`'));
    }
  };
  for (int written = 0; written < 2 * given; ++written) {
    if (operands[written].value.rank == 0 || is_output(written) != (written < given)) continue;
    if (!operands[written].value.writable)
      throw LaunchError(fmt::format("argument {} is an input, so its gradient cannot be const",
                                    operands[written].value.parameter + 1));
    for (int other = 0; other < 2 * given; ++other) {
      const bool is_input = other < given && !is_output(other);
      if (operands[other].value.rank > 0 &&
          (is_input || operands[other].is_saved || (written >= given && other >= given)))
        check(written, other);
    }
  }
}

}  // namespace

class BackwardState {
 public:
  struct Prepared {
    std::string key;
    Plan plan;
    /// For each step that launches one.
    std::vector<const DerivedKernel*> kernels;
  };

  BackwardState(std::string name, const Options& options) : name_(std::move(name)), options_(options) {}

  /// Checks the launch, and fills `operands`.
  std::shared_ptr<const Prepared> prepare(const Device& device, const GridAt& grid, const Call& call,
                                          const GradientArgument* gradients, std::vector<autodiff::Operand>& operands) {
    try {
      check_options(options_);
      checked_grid(grid.grid);
      operands = operands_of(call, gradients);
      auto prepared = find_or_make(device.info(), grid.grid, call, operands);
      check_overlap(prepared->plan, operands);
      // No step writes an argument of the forward launch.
      for (int index = 0; index < call.value_count; ++index) operands[index].value.writable = false;
      llvm::append_range(operands, prepared->plan.operands);
      return prepared;
    } catch (const LaunchError& error) {
      throw LaunchError(
          fmt::format("{}:{}: error: the backward pass of '{}': {}", grid.file, grid.line, name_, error.what()));
    }
  }

 private:
  std::shared_ptr<const Prepared> find_or_make(const DeviceInfo& device, const Grid& grid, const Call& call,
                                               Operands operands) {
    std::string key = key_of(device, grid, call, operands);
    const auto holds = [&](const auto& entry) { return operands[entry.first].value.bits == entry.second; };
    const std::lock_guard lock(mutex_);
    for (const auto& known : plans_)
      if (known->key == key && llvm::all_of(known->plan.consulted, holds)) return known;

    auto made = std::make_shared<Prepared>(
        Prepared{std::move(key), autodiff::make_plan({call.trace, operands, grid, options_, device})});
    for (autodiff::Step& step : made->plan.steps) {
      auto* launch = std::get_if<LaunchStep>(&step);
      if (launch == nullptr) continue;
      made->kernels.push_back(&kernels_.try_emplace(launch->ir, name_ + "_" + launch->role, launch->ir).first->second);
      launch->ir = {};
    }
    if (plans_.size() == kMostPlans) plans_.pop_back();
    return plans_.emplace_front(made);
  }

  const std::string name_;
  const Options options_;
  std::mutex mutex_;
  std::deque<std::shared_ptr<const Prepared>> plans_;
  /// By their IR, in which no size appears, so that plans share them.
  std::map<std::string, DerivedKernel> kernels_;
};

BackwardBase::BackwardBase(std::string_view name, const Options& options)
    : state_(std::make_shared<BackwardState>(std::string(name), options)) {}

void BackwardBase::launch(const Stream& stream, const GridAt& grid, const Call& call,
                          const GradientArgument* gradients) const {
  std::vector<autodiff::Operand> operands;
  const auto prepared = state_->prepare(stream.device(), grid, call, gradients, operands);
  const Scratch scratch(stream, prepared->plan.scratch_bytes);
  for (autodiff::Operand& operand : operands)
    if (operand.scratch_offset) operand.value.bits = std::bit_cast<uint64_t>(scratch.data()) + *operand.scratch_offset;

  auto kernel = prepared->kernels.begin();
  for (const autodiff::Step& step : prepared->plan.steps) {
    if (const auto* clear = std::get_if<autodiff::ClearStep>(&step)) {
      const autodiff::Operand& array = operands[clear->array];
      stream.fill_bytes(std::bit_cast<void*>(array.value.bits), 0,
                        array.sizes()[0] * array.strides()[0] * array.value.element_bytes);
    } else if (const auto* derived = std::get_if<LaunchStep>(&step)) {
      (*kernel++)->launch(stream, grid, *derived, operands);
    } else if (const auto* matmul = std::get_if<autodiff::MatmulStep>(&step)) {
      run_step(stream, *matmul, operands);
    } else {
      run_step(stream, std::get<autodiff::SumStep>(step), operands);
    }
  }
}

std::vector<CompiledKernel> BackwardBase::compile(const Device& device, const GridAt& grid, const Call& call,
                                                  const GradientArgument* gradients) const {
  std::vector<autodiff::Operand> operands;
  const auto prepared = state_->prepare(device, grid, call, gradients, operands);
  std::vector<CompiledKernel> compiled;
  for (const autodiff::Step& step : prepared->plan.steps)
    if (const auto* derived = std::get_if<LaunchStep>(&step))
      compiled.push_back(prepared->kernels[compiled.size()]->compile(device, *derived, operands));
  return compiled;
}

}  // namespace tw::detail
