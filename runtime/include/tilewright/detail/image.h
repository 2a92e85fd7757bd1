#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tw::detail {

/// One run-time parameter of a kernel: a pointer or a scalar. A view is its pointer, then its sizes, then its strides.
struct ImageParameter {
  int bytes = 8;
  bool is_pointer = false;
  /// The kernel may store through this pointer.
  bool is_written = false;
};

/// What one `device_print` or `device_assert` says. The kernel logs the id and the values: see runtime/log_layout.h.
struct ImageMessage {
  std::uint64_t id = 0;
  /// "file:line".
  std::string place;
  std::string format;
  /// A letter for each value: `b`ool, `i`nteger, `u`nsigned, `f`loat or `d`ouble.
  std::string kinds;
  std::vector<std::int64_t> shape;
};

/// A compiled kernel as plain data.
struct Image {
  std::string entry;
  /// "sm_80", "sm_90a", ..., or "interp".
  std::string target;
  /// PTX, or for "interp" the text of the `tile` IR with its source locations.
  std::string code;
  /// The version of `code`, as 80 for PTX 8.0.
  int ptx_version = 0;
  std::vector<ImageParameter> parameters;
  int threads = 0;
  /// Dynamic shared memory for one program.
  int shared_bytes = 0;
  /// Why the compiler declined a fast path, each as "file:line: remark: ...".
  std::vector<std::string> remarks;
  /// If there are any, the last parameter is the log, which the runtime supplies.
  std::vector<ImageMessage> messages;
};

}  // namespace tw::detail
