// A linear layer on weights of any format, with the steps before and after it fused in. See docs/reference/weights.md.
#pragma once

#include <tilewright/kernels/epilogue.h>
#include <tilewright/kernels/grouped_matmul.h>
#include <tilewright/kernels/weights.h>

namespace tw::kernels {

/// The steps around the matmul, in their order. Each is optional.
struct LinearOptions {
  /// The gains of an RMS norm of each row of `x`.
  std::optional<Vector<const void>> norm = {};
  float epsilon = 1e-5F;
  /// For a mixture of experts: which rows go to which.
  std::optional<Routing> routing = {};
  /// Allows `x` and the weights to be rounded to this type; by default they keep that of `x`. Only 16 bits use the
  /// tensor cores. For blocks `f16` is the fastest: their scales are rounded too, and no `x` overflows.
  std::optional<DType> operands = {};
  /// One for each output or, with experts, for each output of each in turn.
  std::optional<Vector<const void>> bias = {};
  /// The result is multiplied by `activation(x * gate')`, as in SwiGLU. It has the format and sizes of the weights.
  std::optional<Weights> gate = {};
  /// Of the gate if there is one, where it is `silu` by default. Otherwise of the result.
  std::optional<Activation> activation = {};
  /// Is added last, as a residual is. It may be `y` itself.
  std::optional<Matrix<const void>> addend = {};
};

/// `y = x * w'`, for a row of `x` and of `y` for each token.
TW_API void linear(const Stream& stream, Matrix<void> y, const Weights& w, Matrix<const void> x,
                   const LinearOptions& options = {}, const Config& config = {});

}  // namespace tw::kernels
