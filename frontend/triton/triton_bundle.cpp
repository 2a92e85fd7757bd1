// Triton kernels in a bundle. Each file gives two variants for each target: the one for its usual launch, under a guard
// on its indices, and a general one that assumes nothing.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "frontend/triton/imported_kernel.h"
#include "frontend/triton/triton_file.h"

namespace tw::detail {
namespace {

std::vector<int64_t> values_of(const std::vector<TritonConstant>& constants) {
  std::vector<int64_t> values;
  for (const TritonConstant& constant : constants) values.push_back(constant.value);
  return values;
}

/// Python allows names that the header cannot have.
std::vector<StoredParameter> parameters_of(const ImportedKernel& kernel, const TritonFile& file) {
  std::set<std::string> taken = {"bundle", "stream", "grid", "config", "arguments"};
  const auto unique = [&](std::string name) {
    std::ranges::replace_if(name, [](char c) { return !is_identifier(std::string("a") + c); }, '_');
    if (!find_name_problem(name).empty()) name = "the_" + name;
    while (!taken.insert(name).second) name += '_';
    return name;
  };
  std::vector<StoredParameter> parameters;
  for (const TritonParameter& parameter : kernel.parameters)
    parameters.push_back({.name = unique(parameter.name),
                          .kind = parameter.is_pointer ? StoredParameter::pointer : StoredParameter::scalar,
                          .element = name_of(parameter.dtype),
                          .element_bytes = size_of(parameter.dtype),
                          .alignment = parameter.is_pointer ? size_of(parameter.dtype) : 1,
                          .writable = parameter.is_written,
                          .specialized = true});
  for (const TritonConstant& constant : file.constants)
    parameters.push_back({.name = unique(constant.name), .kind = StoredParameter::number, .count = 1});
  return parameters;
}

std::vector<Assumption> assumptions_of(const ImportedKernel& kernel, const TritonFile& file) {
  std::vector<Assumption> assumptions = kernel.usual_assumptions();
  for (size_t i = 0; i < assumptions.size(); ++i)
    if (is_integer(kernel.parameters[i].dtype) && !kernel.parameters[i].is_pointer &&
        std::ranges::count(file.ones, kernel.parameters[i].name) > 0)
      assumptions[i] = {.range = Assumption::one};
  return assumptions;
}

std::vector<Assumption> general_assumptions_of(const ImportedKernel& kernel) {
  std::vector<RunTimeValue> values;
  for (const TritonParameter& parameter : kernel.parameters)
    values.push_back({.is_pointer = parameter.is_pointer, .writable = parameter.is_written});
  return general_assumptions({values.data(), static_cast<int>(values.size())});
}

class KernelBuilder {
 public:
  KernelBuilder(BuiltBundle& bundle, const std::vector<std::string>& targets)
      : bundle_(bundle), targets_(targets.begin(), targets.end()) {}

  void add(const TritonFile& file) {
    const ImportedKernel kernel(file.source);
    match_parameters(kernel, file);
    const int config = config_of(file);
    const std::vector<int64_t> constants = values_of(file.constants);
    const std::vector<Assumption> usual = assumptions_of(kernel, file), general = general_assumptions_of(kernel);
    const auto is_akin = [&](const StoredVariant& other) {
      return other.constants == constants && other.config == config;
    };
    const bool is_first = std::ranges::none_of(stored_.variants, is_akin);
    size_t failures = 0;
    for (const std::string& target : targets_) {
      const auto keep = [&](const std::vector<Assumption>& assumptions, bool is_guarded) {
        const auto variant =
            kernel.compile(target, assumptions, is_guarded ? std::optional(kernel.bounds.wanted()) : std::nullopt);
        stored_.variants.push_back({constants, config, to_string(variant->settings), variant->settings.dependent_launch,
                                    assumptions, variant->image(), kernel.reach,
                                    is_guarded ? kernel.bounds.guard_of_wanted() : Guard()});
      };
      // A config that was chosen on one GPU may be too large for another.
      try {
        keep(usual, /*is_guarded=*/true);
        if (is_first) keep(general, /*is_guarded=*/false);
      } catch (const KernelError& error) {
        if (++failures == targets_.size()) throw;
        bundle_.warnings.push_back(fmt::format("{} lacks code for {}: {}", file.source.file, target, error.what()));
      }
    }
  }

  StoredKernel finish() {
    if (const std::string problem = find_inconsistency(stored_); !problem.empty()) fail(*first_, problem);
    const auto clashes = [&](const StoredKernel& other) {
      return other.name == stored_.name || other.name == stored_.name + "_config" ||
             other.name + "_config" == stored_.name;
    };
    if (std::ranges::any_of(bundle_.contents.kernels, clashes))
      fail(*first_, "the bundle has a function of that name already");
    return std::move(stored_);
  }

 private:
  [[noreturn]] static void fail(const TritonFile& file, std::string_view what) {
    throw LaunchError(fmt::format("{}: error: kernel '{}': {}", file.source.file, file.name, what));
  }

  void match_parameters(const ImportedKernel& kernel, const TritonFile& file) {
    const std::vector<StoredParameter> own = parameters_of(kernel, file);
    if (!first_) {
      if (const std::string problem = find_name_problem(file.name); !problem.empty())
        fail(file, fmt::format("the header cannot have that name: {}\n  rename the file", problem));
      first_ = &file;
      stored_ = {.name = file.name, .parameters = own};
      return;
    }
    const auto is_alike = [](const StoredParameter& a, const StoredParameter& b) {
      return a.name == b.name && a.kind == b.kind && a.element == b.element;
    };
    // Triton's cache does not say which constants a file was made for.
    if (!std::ranges::equal(own, stored_.parameters, is_alike) ||
        file.choices.has_value() != first_->choices.has_value() || !file.is_exported || !first_->is_exported)
      fail(file,
           fmt::format("a launch could not choose between it and {}\n  give each file a name of its own, or write them "
                       "with tilewright.triton.export",
                       first_->source.file));
    for (size_t i = 0; i < own.size(); ++i) stored_.parameters[i].writable |= own[i].writable;
  }

  int config_of(const TritonFile& file) {
    if (!file.choices) return -1;
    const StoredConfig config{values_of(file.config), to_string(file.source.options)};
    const auto found = std::ranges::find_if(stored_.configs, [&](const StoredConfig& other) {
      return other.values == config.values && other.options == config.options;
    });
    const auto number = static_cast<int>(found - stored_.configs.begin());
    if (found == stored_.configs.end()) stored_.configs.push_back(config);
    for (const StoredChoice& choice : *file.choices) stored_.choices.push_back({choice.device, choice.key, number});
    return number;
  }

  BuiltBundle& bundle_;
  const std::set<std::string> targets_;
  const TritonFile* first_ = nullptr;
  StoredKernel stored_;
};

}  // namespace

void add_triton_kernels(BuiltBundle& bundle, const std::vector<TritonFile>& files,
                        const std::vector<std::string>& targets) {
  std::map<std::string, KernelBuilder> kernels;
  for (const TritonFile& file : files) kernels.try_emplace(file.name, bundle, targets).first->second.add(file);
  for (auto& [name, kernel] : kernels) bundle.contents.kernels.push_back(kernel.finish());
}

}  // namespace tw::detail
