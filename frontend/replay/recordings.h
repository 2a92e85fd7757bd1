// The recorded kernels of the bundles that this process uses. They are never dropped, and any thread may look them up.
#pragma once

#include <optional>
#include <string_view>

#include "runtime/bundle/recorded_kernel.h"

namespace tw::detail::recordings {

// Unless tw::use_bundle has named a bundle, these open the default one, and throw LaunchError if they cannot.

std::optional<std::vector<int64_t>> answer_to(uint64_t question);
/// That any kernel makes to the language.
int64_t most_calls();
/// One for each bundle that has the trace.
std::vector<const RecordedKernel*> find(const std::string& fingerprint);
bool has_kernel_named(std::string_view name);

/// As "the bundle model.twb (recorded on sm_90a with 132 multiprocessors)".
std::string description();

}  // namespace tw::detail::recordings
