// A .ttir file, as Triton's cache holds it and as `tilewright.triton.export` writes it, for `tw`.
#pragma once

#include <tilewright/detail/triton_kernel.h>

#include "frontend/aot/aot.h"

namespace tw::detail {

/// A `constexpr` parameter whose value is an integer.
struct TritonConstant {
  std::string name;
  int64_t value = 0;
};

struct TritonFile {
  TritonSource source;
  /// Of its function in a bundle. Files with one name are variants of one kernel.
  std::string name;
  /// If not, its constants are not known.
  bool is_exported = false;
  /// Those that the caller passes, and those that autotuning chose.
  std::vector<TritonConstant> constants, config;
  /// The integer parameters that were 1.
  std::vector<std::string> ones;
  /// The problems that autotuning chose this config for. It is set, if empty, for each kernel that is tuned.
  std::optional<std::vector<StoredChoice>> choices;
};

/// `metadata` is the JSON that lies beside the file, or empty. Throws KernelError if that is malformed.
TW_API TritonFile read_triton_file(const std::string& path, std::string text, const std::string& metadata);

/// The `tile` IR of the usual launch on `target`, with its options and its Python lines.
TW_API std::string tile_text_of(const TritonSource& source, const std::string& target);

/// Adds a kernel for each name among `files`.
TW_API void add_triton_kernels(BuiltBundle& bundle, const std::vector<TritonFile>& files,
                               const std::vector<std::string>& targets);

}  // namespace tw::detail
