#pragma once

#include <tilewright/aot.h>

#include "frontend/aot/aot.h"

namespace tw::detail {

/// One kernel that is being added to a bundle. Its variants compile in the background until `finish`.
class ExportState {
 public:
  ExportState(std::string kernel_name, ExportOptions options, std::optional<ConfigSource> source,
              std::vector<std::string> targets, const char* file, int line);

  std::vector<Candidate> configs(const std::vector<ExampleArgument>& example);
  void add(const std::vector<ExampleArgument>& example, int config, const std::optional<std::string>& only,
           const ExportBase::Prepare& prepare);
  void check_target(const std::string& target) const;
  void finish(BuiltBundle& bundle);

 private:
  struct Pending {
    std::vector<int64_t> constants;
    int config;
    bool general;
    CompiledKernel compiled;
    /// When a launch takes it.
    std::vector<Assumption> assumptions;
  };

  /// Throws LaunchError, with the line of the kernel's `add`.
  [[noreturn]] void fail(std::string_view what) const;
  void check_name(std::string_view what, const std::string& name) const;

  void declare_parameters(std::span<const ExampleArgument> arguments);
  /// Returns the numbers that are compiled in.
  std::vector<int64_t> match_parameters(std::span<const ExampleArgument> arguments);
  void keep(Pending pending);
  void drop_failed_configs(BuiltBundle& bundle);

  std::string kernel_name_;
  ExportOptions options_;
  std::optional<ConfigSource> source_;
  std::vector<std::string> targets_;
  const char* file_;
  int line_;

  StoredKernel stored_;
  std::vector<Candidate> candidates_;
  /// The key of each argument of the first variant; unset until there is one.
  std::optional<std::vector<std::string>> first_keys_;
  std::vector<Pending> pending_;
};

}  // namespace tw::detail
