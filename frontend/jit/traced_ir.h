// The kernel cache's way to the tracer and the compiler. Traced IR is kept as text, since it serves every variant
// and each compile has an MLIR context of its own.
#pragma once

#include <tilewright/compiled_kernel.h>
#include <tilewright/detail/call.h>
#include <tilewright/detail/image.h>

#include <span>
#include <string>
#include <string_view>

#include "frontend/jit/settings.h"
#include "runtime/bundle/recorded_kernel.h"
#include "runtime/launch/flat_arguments.h"

namespace tw::compiler {
struct CompileOptions;
}

namespace tw::detail {

struct TracedIr {
  /// With source locations, and without options or assumptions. With no tracer, it is only the fingerprint.
  std::string text;
  /// It may store through an address that it loaded or made from a number, so its arguments do not show all that it
  /// writes.
  bool writes_computed_addresses = false;
  /// Of its `Ptr` parameters.
  Reach reach;
  /// The argument words of the integers that it uses as strides.
  std::vector<unsigned> strides;
  /// The words whose divisibility is of no use to it, each with the words that must not be 1 for that to hold.
  std::vector<std::pair<unsigned, std::vector<unsigned>>> unused_divisors;
  /// Only while a bundle is recorded or used.
  RecordedCalls calls;
};

TracedIr trace_kernel(std::string_view name, const Call& call);

/// Traces again, and throws a KernelError with the line that differs unless that gives `ir`.
void check_same_trace(std::string_view name, const Call& call, const TracedIr& ir);

struct CompileRequest {
  const TracedIr& ir;
  const Settings& settings;
  std::span<const Assumption> assumptions;
  std::string_view target;
};

/// The `tile` IR that is compiled: with its options, assumptions and source locations.
std::string specialized_text(const CompileRequest& request);
/// From TW_PASSES.
compiler::CompileOptions compile_options();
/// Whether TW_PASSES asks for output that an image from the disk cache would not give.
bool passes_are_watched();
Image compile_image(const CompileRequest& request);
std::string compile_to_text(const CompileRequest& request, Stage stage);

/// "interp", "sm_80", "sm_90a", ...
inline std::string target_of(const Device& device) { return std::string(device.info().target->name); }

}  // namespace tw::detail
