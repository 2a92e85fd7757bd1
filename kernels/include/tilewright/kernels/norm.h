// Normalisation of each row. docs/reference/kernels.md describes each function.
#pragma once

#include <tilewright/kernels/config.h>

namespace tw::kernels {

TW_API void layer_norm(const Stream& stream, Matrix<void> out, Matrix<const void> in, Vector<const void> weight,
                       Vector<const void> bias, float epsilon = 1e-5F, const Config& config = {});
TW_API void rms_norm(const Stream& stream, Matrix<void> out, Matrix<const void> in, Vector<const void> weight,
                     float epsilon = 1e-5F, const Config& config = {});
/// residual += in, and then out = rms_norm(residual)
TW_API void add_rms_norm(const Stream& stream, Matrix<void> out, Matrix<void> residual, Matrix<const void> in,
                         Vector<const void> weight, float epsilon = 1e-5F, const Config& config = {});

/// These two normalise each head of [tokens, heads, D].
TW_API void layer_norm(const Stream& stream, TensorRef<void, 3> out, TensorRef<const void, 3> in,
                       Vector<const void> weight, Vector<const void> bias, float epsilon = 1e-5F,
                       const Config& config = {});
TW_API void rms_norm(const Stream& stream, TensorRef<void, 3> out, TensorRef<const void, 3> in,
                     Vector<const void> weight, float epsilon = 1e-5F, const Config& config = {});

}  // namespace tw::kernels
