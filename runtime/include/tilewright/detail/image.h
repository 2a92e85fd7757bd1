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
};

}  // namespace tw::detail
