// Copies and elementwise kernels. docs/reference/kernels.md describes each function.
#pragma once

#include <tilewright/kernels/config.h>

namespace tw::kernels {

/// Copies `in`, cast to the type of `out` as by `tw::cast`. The two may have any element types.
TW_API void copy(const Stream& stream, Vector<void> out, Vector<const void> in, const Config& config = {});
TW_API void copy(const Stream& stream, Matrix<void> out, Matrix<const void> in, const Config& config = {});
TW_API void copy(const Stream& stream, TensorRef<void, 3> out, TensorRef<const void, 3> in, const Config& config = {});
TW_API void copy(const Stream& stream, TensorRef<void, 4> out, TensorRef<const void, 4> in, const Config& config = {});

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TW_DECLARE_KERNELS(T)                                                                                \
  TW_API void transpose(const Stream& stream, Matrix<T> out, Matrix<const T> in, const Config& config = {}); \
  /* max(x + y, 0) */                                                                                        \
  TW_API void relu_add(const Stream& stream, Vector<T> out, Vector<const T> x, Vector<const T> y,            \
                       const Config& config = {});                                                           \
  TW_API void relu_add(const Stream& stream, Matrix<T> out, Matrix<const T> x, Matrix<const T> y,            \
                       const Config& config = {});
// NOLINTEND(bugprone-macro-parentheses)

TW_DECLARE_KERNELS(f16)
TW_DECLARE_KERNELS(bf16)
TW_DECLARE_KERNELS(float)
#undef TW_DECLARE_KERNELS

}  // namespace tw::kernels
