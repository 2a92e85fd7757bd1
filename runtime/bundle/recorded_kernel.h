// What a bundle holds of a kernel that a program's run compiled. frontend/trace/call_log.h says how it is found again.
#pragma once

#include <tilewright/detail/image.h>

#include <string>
#include <vector>

#include "runtime/launch/flat_arguments.h"

namespace tw::detail {

/// A shape or a size that the kernel's function asked the tracer for.
struct RecordedAnswer {
  /// The hash of its calls up to that one.
  uint64_t question = 0;
  std::vector<int64_t> numbers;
};

struct RecordedCalls {
  /// The hash of all its calls, in hex.
  std::string fingerprint;
  int64_t count = 0;
  std::vector<RecordedAnswer> answers;
};

struct RecordedVariant {
  std::string options;
  std::vector<Assumption> assumptions;
  Image image;
};

/// One trace, with the variants that were compiled from it.
struct RecordedKernel {
  /// Only for messages.
  std::string name;
  RecordedCalls calls;
  /// These three are those of its TracedIr.
  bool writes_computed_addresses = false;
  Reach reach;
  std::vector<unsigned> strides;
  /// Never empty.
  std::vector<RecordedVariant> variants;
};

}  // namespace tw::detail
