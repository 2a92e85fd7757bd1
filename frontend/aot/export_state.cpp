#include "frontend/aot/export_state.h"

#include <fmt/ranges.h>

#include <filesystem>
#include <set>

#include "frontend/autotuner/tuning_file.h"
#include "frontend/jit/variant.h"
#include "runtime/bundle/header_signature.h"

namespace tw::detail {
namespace {

StoredParameter parameter_for(const RunTimeValue& value, std::string name) {
  return {.name = std::move(name),
          .kind = value.rank > 0     ? StoredParameter::view
                  : value.is_pointer ? StoredParameter::pointer
                                     : StoredParameter::scalar,
          .element = value.dtype < 0 ? "struct" : name_of(static_cast<DType>(value.dtype)),
          .element_bytes = value.element_bytes,
          .alignment = value.alignment,
          .count = value.rank,
          .writable = value.writable};
}

std::vector<RunTimeValue> values_of(const std::vector<ExampleArgument>& example) {
  std::vector<RunTimeValue> values;
  for (const ExampleArgument& argument : example)
    values.insert(values.end(), argument.values.begin(), argument.values.end());
  return values;
}

/// The examples' divisibility chooses among a bundle's variants, which may differ in their options, even where the code
/// makes no use of it.
std::vector<Assumption> with_divisors_of(const std::vector<ExampleArgument>& example, std::vector<Assumption> assumed) {
  std::vector<RunTimeValue> values = values_of(example);
  const FlatArguments flat({values.data(), static_cast<int>(values.size())}, kUnknownMemory);
  for (size_t word = 0; word < assumed.size(); ++word) assumed[word].divisor = flat.assumptions()[word].divisor;
  return assumed;
}

}  // namespace

ExportState::ExportState(std::string kernel_name, ExportOptions options, std::optional<ConfigSource> source,
                         std::vector<std::string> targets, const char* file, int line)
    : kernel_name_(std::move(kernel_name)),
      options_(std::move(options)),
      source_(std::move(source)),
      targets_(std::move(targets)),
      file_(file),
      line_(line),
      stored_{.name = options_.name.empty() ? kernel_name_ : options_.name} {
  check_name("its function", stored_.name);
}

void ExportState::fail(std::string_view what) const {
  throw LaunchError(fmt::format("{}:{}: error: kernel '{}': {}", file_, line_, kernel_name_, what));
}

void ExportState::check_name(std::string_view what, const std::string& name) const {
  if (const std::string problem = find_name_problem(name); !problem.empty())
    fail(fmt::format("the header cannot call {} '{}': {}\n  give it another name in the ExportOptions", what, name,
                     problem));
}

void ExportState::check_target(const std::string& target) const {
  if (!find_target(target))
    fail(fmt::format("only() names '{}', which is not a target such as sm_80 or sm_90a", target));
}

std::vector<Candidate> ExportState::configs(const std::vector<ExampleArgument>& example) {
  if (!candidates_.empty()) return candidates_;
  const auto index_of = [&](const Candidate& candidate) {
    const StoredConfig config{candidate.value, to_string(candidate.options)};
    for (int i = 0; i < std::ssize(candidates_); ++i)
      if (stored_.configs[i].values == config.values && stored_.configs[i].options == config.options) return i;
    stored_.configs.push_back(config);
    candidates_.push_back(candidate);
    return static_cast<int>(candidates_.size()) - 1;
  };

  if (const std::string& file = source_->file; !file.empty()) {
    if (std::error_code error; !std::filesystem::exists(file, error))
      fail(fmt::format("there is no tuning file {}", std::filesystem::absolute(file, error).native()));
    std::vector<RunTimeValue> values = values_of(example);
    const std::string types = types_of({values.data(), static_cast<int>(values.size())});
    for (const auto& [problem, choice] : TuningFile(file).find_all(kernel_name_, types, source_->fits))
      stored_.choices.push_back({problem.device, problem.key, index_of(choice)});
    if (stored_.choices.empty()) fail(fmt::format("{} has no choice for it with the types \"{}\"", file, types));
  }
  if (source_->fallback) stored_.fallback = index_of(*source_->fallback);
  if (candidates_.empty()) fail("it is tuned, so it needs a tuning file or a fallback config");
  return candidates_;
}

void ExportState::declare_parameters(std::span<const ExampleArgument> arguments) {
  if (!options_.parameters.empty() && options_.parameters.size() != arguments.size())
    fail(fmt::format("it needs {} names of parameters, but has {}", arguments.size(), options_.parameters.size()));
  first_keys_.emplace();
  for (size_t i = 0; i < arguments.size(); ++i) {
    const ExampleArgument& argument = arguments[i];
    const std::string name = options_.parameters.empty() ? default_parameter_name(i) : options_.parameters[i];
    for (int part = 1; const RunTimeValue& value : argument.values)
      stored_.parameters.push_back(
          parameter_for(value, argument.values.size() == 1 ? name : fmt::format("{}_{}", name, part++)));
    if (!argument.numbers.empty())
      stored_.parameters.push_back({.name = name,
                                    .kind = argument.is_aggregate ? StoredParameter::numbers : StoredParameter::number,
                                    .count = static_cast<int>(argument.numbers.size())});
    first_keys_->push_back(argument.key);
  }

  std::set<std::string> taken = {"bundle", "stream", "grid", "config", "arguments"};
  for (const StoredParameter& parameter : stored_.parameters) {
    check_name("a parameter", parameter.name);
    std::vector<std::string> names = {parameter.name};
    if (parameter.kind == StoredParameter::view)
      names.insert(names.end(), {names[0] + "_sizes", names[0] + "_strides"});
    for (const std::string& name : names)
      if (!taken.insert(name).second)
        fail(fmt::format("its function in the header would use the name '{}' twice", name));
  }
}

std::vector<int64_t> ExportState::match_parameters(std::span<const ExampleArgument> arguments) {
  std::vector<int64_t> constants;
  auto parameter = stored_.parameters.begin();
  for (size_t i = 0; i < arguments.size(); ++i) {
    const ExampleArgument& argument = arguments[i];
    for (const RunTimeValue& value : argument.values) (parameter++)->specialized |= value.specialize;
    if (!argument.numbers.empty()) {
      constants.insert(constants.end(), argument.numbers.begin(), argument.numbers.end());
      ++parameter;
    } else if (argument.key != (*first_keys_)[i]) {
      fail(
          fmt::format("argument {} is compiled in and is not made of integers, so a launch could not choose between "
                      "its values\n  add the kernel once for each value, each time with another name",
                      i + 1));
    }
  }
  return constants;
}

void ExportState::add(const std::vector<ExampleArgument>& example, int config, const std::optional<std::string>& only,
                      const ExportBase::Prepare& prepare) {
  const auto arguments = std::span(example).first(example.size() - (source_ && source_->has_value));
  if (!first_keys_) declare_parameters(arguments);
  const std::vector<int64_t> constants = match_parameters(arguments);
  for (const std::string& target : targets_) {
    if (only && *only != target) continue;
    const Target at(target, file_, line_);
    const CompiledKernel specialized = prepare(at, false);
    keep({constants, config, /*general=*/false, specialized,
          with_divisors_of(example, specialized.loaded_->variant->assumptions)});
    const bool has_general = std::ranges::any_of(pending_, [&](const Pending& each) {
      return each.general && each.constants == constants && each.config == config &&
             each.compiled.loaded_->variant->target == target;
    });
    if (!options_.general || has_general) continue;
    const CompiledKernel general = prepare(at, true);
    keep({constants, config, /*general=*/true, general, general.loaded_->variant->assumptions});
  }
}

void ExportState::keep(Pending pending) {
  const Variant& variant = *pending.compiled.loaded_->variant;
  for (const Pending& each : pending_) {
    const Variant& other = *each.compiled.loaded_->variant;
    if (each.constants != pending.constants || each.config != pending.config || other.target != variant.target ||
        each.assumptions != pending.assumptions)
      continue;
    if (other.settings == variant.settings || pending.general) return;
    fail(
        fmt::format("two variants differ only in their options, {} and {}, so a launch could not choose\n  add the "
                    "kernel once for each, each time with another name",
                    to_string(other.settings), to_string(variant.settings)));
  }
  pending_.push_back(std::move(pending));
}

/// A config that was chosen on one GPU may be too large for another, whose launches then take the fallback.
void ExportState::drop_failed_configs(BuiltBundle& bundle) {
  for (int config = 0; config < std::ssize(candidates_); ++config) {
    size_t failures = 0;
    for (const std::string& target : targets_) {
      const auto is_of_both = [&](const Pending& each) {
        return each.config == config && each.compiled.loaded_->variant->target == target;
      };
      try {
        for (const Pending& each : pending_)
          if (is_of_both(each)) each.compiled.wait();
      } catch (const KernelError& error) {
        // `finish` then meets the error again, and reports it.
        if (config == stored_.fallback || ++failures == targets_.size()) return;
        bundle.warnings.push_back(fmt::format("kernel '{}' has no code for {} with the config {} {}: {}", stored_.name,
                                              target, stored_.configs[config].values, stored_.configs[config].options,
                                              error.what()));
        std::erase_if(pending_, is_of_both);
      }
    }
  }
}

void ExportState::finish(BuiltBundle& bundle) {
  if (pending_.empty()) fail("it has no variant for these targets; call variant(arguments...) on what add() gives");
  drop_failed_configs(bundle);
  for (const Pending& each : pending_) {
    const Variant& variant = *each.compiled.loaded_->variant;
    try {
      stored_.variants.push_back({each.constants, each.config, to_string(variant.settings),
                                  variant.settings.dependent_launch, each.assumptions, each.compiled.loaded_->finish(),
                                  variant.trace->ir().reach});
    } catch (const KernelError& error) {
      throw KernelError(fmt::format("{}\n  in {} variant of '{}' for {} with {}, added at {}:{}", error.what(),
                                    each.general ? "the general" : "a", stored_.name, variant.target,
                                    to_string(variant.settings), file_, line_));
    }
  }
  if (const std::string problem = find_inconsistency(stored_); !problem.empty()) fail(problem);

  const auto functions_of = [](const StoredKernel& kernel) {
    return kernel.configs.empty() ? std::vector{kernel.name} : std::vector{kernel.name, kernel.name + "_config"};
  };
  for (const StoredKernel& other : bundle.contents.kernels)
    for (const std::string& name : functions_of(other))
      if (std::ranges::count(functions_of(stored_), name) > 0)
        fail(fmt::format("the header has a function '{}' already\n  give it another name in the ExportOptions", name));

  bundle.contents.kernels.push_back(std::move(stored_));
  if (source_ && !source_->file.empty()) bundle.inputs.push_back(source_->file);
}

}  // namespace tw::detail
