// Moving rows by index. docs/reference/kernels.md describes each function.
#pragma once

#include <tilewright/kernels/config.h>

/// The first two dimensions are a batch, along which `indices` may have a size of 1. They are `int32_t` or `int64_t`.
namespace tw::kernels {

/// `out[a][b][i] = in[a][b][indices[a][b][i]]`, or zeros for a negative index.
TW_API void gather_rows(const Stream& stream, TensorRef<void, 4> out, TensorRef<const void, 4> in,
                        TensorRef<const void, 3> indices, const Config& config = {});
/// `out[a][b][indices[a][b][i]] = in[a][b][i]`, or nothing for a negative index.
TW_API void scatter_rows(const Stream& stream, TensorRef<void, 4> out, TensorRef<const void, 4> in,
                         TensorRef<const void, 3> indices, const Config& config = {});

}  // namespace tw::kernels
