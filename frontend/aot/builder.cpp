#include <list>
#include <set>

#include "frontend/aot/export_state.h"

namespace tw {
namespace detail {

class BundleDraft {
 public:
  explicit BundleDraft(std::vector<std::string> targets) : targets(std::move(targets)) {}

  BundleBuilder builder{*this};
  const std::vector<std::string> targets;
  std::list<ExportState> exports;
};

BuiltBundle build_bundle(void (*define)(BundleBuilder&), const std::vector<std::string>& targets) {
  const std::set distinct(targets.begin(), targets.end());
  BundleDraft draft({distinct.begin(), distinct.end()});
  define(draft.builder);
  if (draft.exports.empty()) throw LaunchError("TW_BUNDLE adds no kernel");
  BuiltBundle bundle;
  for (ExportState& each : draft.exports) each.finish(bundle);
  return bundle;
}

ExportBase ExportBase::only(const std::string& target) const {
  state_->check_target(target);
  ExportBase narrowed = *this;
  narrowed.only_ = target;
  return narrowed;
}

std::vector<Candidate> ExportBase::configs(const std::vector<ExampleArgument>& example) const {
  return state_->configs(example);
}

void ExportBase::add(const std::vector<ExampleArgument>& example, int config, const Prepare& prepare) const {
  state_->add(example, config, only_, prepare);
}

}  // namespace detail

detail::ExportBase BundleBuilder::start(const detail::KernelBase& kernel, const ExportOptions& options,
                                        const std::optional<detail::ConfigSource>& source, const char* file, int line) {
  return detail::ExportBase(draft_.exports.emplace_back(kernel.name(), options, source, draft_.targets, file, line));
}

}  // namespace tw
