#pragma once

#include <tilewright/tensor_ref.h>

#include <cstdint>

namespace tw::detail {

/// One run-time argument: a scalar, a pointer or a view.
struct RunTimeValue {
  /// An address, or a scalar's bits. An integer is extended to 64.
  std::uint64_t bits = 0;
  /// How many bytes lie behind a pointer, or -1 if that is not known.
  std::int64_t known_bytes = -1;
  /// A view's `rank` sizes, then its strides.
  const std::int64_t* extents = nullptr;
  int rank = 0;
  int memory = kUnknownMemory;
  /// Of the scalar or the element; -1 for a struct.
  int dtype = -1;
  int element_bytes = 0, alignment = 1;
  /// The kernel parameter that it belongs to, from 0.
  int parameter = 0;
  bool is_pointer = false, writable = false, specialize = true;
  /// If not, `bits` is the double that was passed.
  bool fits = true;
};

/// All those of one launch.
struct RunTimeValues {
  RunTimeValue* values = nullptr;
  int value_count = 0;

  const RunTimeValue* begin() const { return values; }
  const RunTimeValue* end() const { return values + value_count; }
};

}  // namespace tw::detail
