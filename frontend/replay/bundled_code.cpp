// Finds a kernel's trace and its variants in the recorded bundles.
#include <fmt/ranges.h>

#include <set>

#include "frontend/jit/code_source.h"
#include "frontend/replay/recordings.h"
#include "frontend/trace/call_log.h"

namespace tw::detail {
namespace {

/// Runs the kernel's function. Empty if no bundle has what it does.
std::vector<const RecordedKernel*> replay(std::string_view name, const Call& call) try {
  CallLog log(name, call, {recordings::answer_to, recordings::most_calls()});
  const CallLog::Current current(&log);
  call.trace();
  return recordings::find(log.result().fingerprint);
} catch (const NotRecorded&) {
  return {};
}

/// The library picks its kernels by the sizes, so they are what tells a user which call to add.
[[noreturn]] void refuse(const RunTimeValues& call, std::string_view lack) {
  std::vector<std::string> views;
  for (const RunTimeValue& value : call)
    if (value.rank > 0) views.push_back(fmt::format("{}", fmt::join(std::span(value.extents, value.rank), "x")));
  throw LaunchError(fmt::format(
      "{} {}\n  this program has no compiler: record it again with tw aot, in a run that makes this call{}",
      recordings::description(), lack, views.empty() ? "" : fmt::format(", on views of {}", fmt::join(views, ", "))));
}

bool runs_on(const Image& image, std::string_view target) {
  const TargetInfo *made_for = find_target(image.target), *wanted = find_target(target);
  return made_for && wanted && made_for->runs_on(wanted->compute_capability) &&
         image.shared_bytes <= wanted->shared_bytes;
}

std::vector<const RecordedVariant*> variants_of(const TracedIr& ir) {
  std::vector<const RecordedVariant*> variants;
  for (const RecordedKernel* kernel : recordings::find(ir.calls.fingerprint))
    for (const RecordedVariant& variant : kernel->variants) variants.push_back(&variant);
  return variants;
}

/// Of those that are right for the request, the most specialised one of the newest target.
const RecordedVariant* best_variant(const CompileRequest& request) {
  const std::string options = to_string(request.settings);
  const auto merit = [&](const RecordedVariant& variant) {
    return std::tuple(variant.image.target == request.target, find_target(variant.image.target)->compute_capability,
                      strength(variant.assumptions));
  };
  const RecordedVariant* best = nullptr;
  for (const RecordedVariant* variant : variants_of(request.ir))
    if (variant->options == options && runs_on(variant->image, request.target) &&
        serves(variant->assumptions, request.assumptions) && (!best || merit(*variant) > merit(*best)))
      best = variant;
  return best;
}

std::string why_none_fits(const CompileRequest& request, const Call& call) {
  const std::string wanted = to_string(request.settings);
  std::set<std::string> targets, options;
  std::optional<std::vector<std::string>> fewest;
  for (const RecordedVariant* variant : variants_of(request.ir)) {
    targets.insert(variant->image.target);
    if (!runs_on(variant->image, request.target)) continue;
    options.insert(variant->options);
    if (variant->options != wanted) continue;
    auto broken = broken_assumptions(call, variant->assumptions, request.assumptions);
    if (!fewest || broken.size() < fewest->size()) fewest = std::move(broken);
  }
  if (options.empty()) return fmt::format("has it for {}, but not for {}", fmt::join(targets, ", "), request.target);
  if (!options.contains(wanted))
    return fmt::format("has it with the options {}, but not with {}", fmt::join(options, "; "), wanted);
  if (!fewest || fewest->empty()) return "has it only for more specialised arguments";
  return fmt::format("has no variant for these arguments: against the nearest, {}", fmt::join(*fewest, "; "));
}

}  // namespace

TracedIr trace_kernel(std::string_view name, const Call& call) {
  const std::vector<const RecordedKernel*> found = replay(name, call);
  if (found.empty())
    refuse(call, !recordings::has_kernel_named(name)
                     ? "does not have this kernel"
                     : "has this kernel only for other types or compile-time values, such as the tiles for other "
                       "sizes, or from before a change to its code or to a value that it reads");
  size_t words = 0;
  for (const RunTimeValue& value : call) words += flat_count(value);
  for (const RecordedKernel* kernel : found)
    if (kernel->variants.front().assumptions.size() != words) refuse(call, "has it with other parameters");
  const RecordedKernel& kernel = *found.front();
  return {.text = kernel.calls.fingerprint,
          .writes_computed_addresses = kernel.writes_computed_addresses,
          .reach = kernel.reach,
          .strides = kernel.strides,
          .calls = {.fingerprint = kernel.calls.fingerprint}};
}

void check_same_trace(std::string_view name, const Call& call, const TracedIr& ir) {
  const std::vector<const RecordedKernel*> found = replay(name, call);
  if (found.empty() || found.front()->calls.fingerprint != ir.calls.fingerprint)
    throw KernelError(fmt::format(
        "error: kernel '{}' reads a C++ value that has changed since its first launch, such as a global or a field\n"
        "  the compiled code has the old value; pass the value as a parameter of the kernel",
        name));
}

std::vector<Assumption> assumptions_to_use(const CompileRequest& request, const Call& call) {
  const RecordedVariant* variant = best_variant(request);
  if (!variant) refuse(call, why_none_fits(request, call));
  return variant->assumptions;
}

Image image_of(const Variant& variant) {
  if (const RecordedVariant* recorded = best_variant(variant.request())) return recorded->image;
  // Only a stand-in is asked for unchecked. After this error its launch waits for its own variant.
  throw KernelError(
      fmt::format("error: {} has no general variant of kernel '{}'", recordings::description(), variant.trace->name()));
}

}  // namespace tw::detail
