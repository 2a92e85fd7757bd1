// What the kernels of `linear` share: their arguments, and the steps before and after the matmul.
#pragma once

#include "kernels/matmul/routing.h"
#include "kernels/quantized/chunks.h"

namespace tw::kernels {

using detail::LinearFusion;
using detail::LinearTile;

inline constexpr int kLanes = 32;
/// The plain weights that a thread of a matvec loads at once.
inline constexpr int kMatvecVector = 8;

/// A tile of `x * w'`, and one of `x * gate'` if there is a gate.
using Products = std::vector<Tile<float>>;

/// What is combined with a tile of products, if the call has it.
struct Terms {
  std::optional<Tile<float>> scales, gate_scales, bias, addend;
};

struct LinearKernel : detail::LinearViews {
  LinearKernel(const detail::LinearConstants& constants, const detail::LinearViews& views)
      : LinearViews(views), constants(constants), fusion(constants.fusion), tile(constants.tile) {}

  const BlockFormat& format() const { return constants.weights.format; }
  /// The weights, and then the gate's.
  std::vector<WeightRows> matrices(const Index& expert) const;
  /// `at.batch` is the expert.
  Terms load_terms(const Corner& at, const Shape& shape) const;
  /// Applies all that follows the matmul.
  Tile<float> finished(Products products, const Corner& at, const Terms& terms) const;

  const detail::LinearConstants& constants;
  const LinearFusion& fusion;
  const LinearTile& tile;
};

/// The given columns of one row. What lies outside `x` is 0.
Tile<float> load_columns(const View<const void, 2>& x, const Index& row, const Index& columns);
Tile<float> load_columns(const View<const void, 1>& x, const Index& columns);

/// A step reads each norm's gains once, so they have long left the L2 cache.
void prefetch_gains(const View<const void, 1>& gains);

/// The RMS norm of one row, from its sum of squares in f32.
struct RowNorm {
  RowNorm(const Scalar<float>& squares, const Index& cols, const Scalar<float>& epsilon);

  Scalar<float> factor;
  /// The squares have neither overflowed nor vanished.
  Scalar<bool> is_accurate;
};

/// The same factor by way of f64.
Scalar<float> accurate_norm_factor(const View<const void, 2>& x, const Index& row, const Scalar<float>& epsilon);

void trace_matvec(const LinearKernel& kernel);
void trace_matmul(const LinearKernel& kernel);
void trace_reduce(const LinearKernel& kernel);

}  // namespace tw::kernels
