// How a call of `linear` divides its work.
#pragma once

#include "kernels/quantized/linear_kernel.h"

namespace tw::kernels {

struct LinearProblem {
  /// With experts, `rows` counts slots.
  int64_t rows, outputs, inputs;
  /// 0 without routing.
  int64_t experts;
  /// 2 with a gate.
  int matrices;
  BlockFormat format;
  /// As in KernelWeights, of all the matrices.
  bool is_words, is_aligned;
  /// Of a matmul's operands.
  DType operands;
  /// A matvec may round `x` to 15 bits.
  bool may_round;
  bool has_norm;
  const DeviceInfo& device;
};

struct LinearPlan {
  LinearTile tile;
  Options options;
};

bool prefers_matvec(const LinearProblem& problem, const Config& overrides);
LinearPlan plan_linear_matvec(const LinearProblem& problem, const Config& overrides);
LinearPlan plan_linear_matmul(const LinearProblem& problem, const Config& overrides);

}  // namespace tw::kernels
