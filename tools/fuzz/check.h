#pragma once

#include <string>

#include "tools/fuzz/case.h"

namespace tw::fuzz {

enum class Outcome : uint8_t {
  same,
  /// The device's compiler refused the kernel for a stated limit.
  refused,
  /// The interpreter refused it or reported a fault, so the case says nothing about the device.
  invalid,
  different,
  /// The device reported a fault.
  faulted,
  internal_error,
  crashed,
  hung,
};

const char* name_of(Outcome outcome);

struct Verdict {
  Outcome outcome = Outcome::same;
  std::string message;
};

/// Runs the case that `text` holds on `interp` and on `device`, and compares all of their buffers.
Verdict check(const std::string& text, const std::string& file, const std::string& device);

}  // namespace tw::fuzz
