// Plain matmuls with weights in ggml's quantised blocks, as they lie in a model file. See docs/reference/weights.md.
#pragma once

#include <tilewright/kernels/ggml_formats.h>
#include <tilewright/kernels/linear.h>

namespace tw::kernels {

/// `y = w * x`, where each row of `w` has as many weights as `x` has elements.
TW_API void quantized_matvec(const Stream& stream, Vector<void> y, const Weights& w, Vector<const void> x,
                             const Config& config = {});

/// The same for each row of `x` and of `y`: `linear` with no options.
TW_API void quantized_matmul(const Stream& stream, Matrix<void> y, const Weights& w, Matrix<const void> x,
                             const Config& config = {});

}  // namespace tw::kernels
