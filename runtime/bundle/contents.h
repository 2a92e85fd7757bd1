// What a bundle holds. format.cpp stores each field under its name, and docs/guide/ahead-of-time.md says what may
// change.
#pragma once

#include <tilewright/detail/image.h>

#include <string>
#include <string_view>
#include <vector>

#include "runtime/bundle/recorded_kernel.h"
#include "runtime/launch/flat_arguments.h"
#include "runtime/launch/guard.h"

namespace tw::detail {

/// One parameter of a kernel's function in the header.
struct StoredParameter {
  /// The last two are compiled in: one integer, and an array or struct of them.
  enum Kind : uint8_t { scalar, pointer, view, number, numbers };

  std::string name;
  Kind kind = scalar;
  /// The `name_of` a DType, or "struct".
  std::string element;
  int element_bytes = 0, alignment = 1;
  /// A view's rank, or how many numbers.
  int count = 0;
  bool writable = false;
  /// If no variant assumes anything of it, a large value must not count against the other indices.
  bool specialized = false;

  bool is_compiled_in() const { return kind == number || kind == numbers; }
};

struct StoredConfig {
  std::vector<int64_t> values;
  std::string options;
};

/// The config that tuning chose for one problem.
struct StoredChoice {
  /// The model.
  std::string device;
  std::vector<int64_t> key;
  int config = 0;
};

struct StoredVariant {
  /// The numbers of all compiled-in parameters, in order.
  std::vector<int64_t> constants;
  /// -1 if the kernel is not tuned.
  int config = -1;
  std::string options;
  bool dependent_launch = false;
  std::vector<Assumption> assumptions;
  Image image;
  /// The same in all variants of these constants and this config.
  Reach reach;
  /// It has limits only for a Triton kernel, whose indices wrap at 32 bits.
  Guard guard = {};
};

struct StoredKernel {
  std::string name;
  std::vector<StoredParameter> parameters;
  /// Empty if it is not tuned.
  std::vector<StoredConfig> configs;
  std::vector<StoredChoice> choices;
  /// The config for a key with no choice, or -1.
  int fallback = -1;
  std::vector<StoredVariant> variants;
};

struct BundleContents {
  std::vector<StoredKernel> kernels;
  std::vector<RecordedKernel> recorded;
  /// The devices of the recorded runs, as "sm_90a with 132 multiprocessors".
  std::vector<std::string> recorded_on;
};

TW_API std::string encode_bundle(const BundleContents& contents);
/// Throws LaunchError, which starts with `origin`, unless the bundle is whole, consistent and of a known format.
TW_API BundleContents decode_bundle(std::string_view bytes, std::string_view origin);

/// As "f32*, const bf16[2], i64, number, config of 3": all that a header and its bundle must agree on.
TW_API std::string signature_of(const StoredKernel& kernel);

/// The DType of the parameter as a number, or -1.
int dtype_number_of(const StoredParameter& parameter);

/// Whether `text` is letters, digits and underscores, and starts with a letter.
bool is_identifier(std::string_view text);

/// The first thing that a launch could not rely on, or nothing.
std::string find_inconsistency(const StoredKernel& kernel);
std::string find_inconsistency(const RecordedKernel& kernel);

}  // namespace tw::detail
