// The norms and their gradients compute each row's mean and variance in f32. Where that is not enough, because the
// squares overflow or underflow or the mean dwarfs the spread, a program computes them again in f64.
#pragma once

#include <functional>

#include "kernels/common/tiling.h"

namespace tw::kernels {

enum class Norm : uint8_t { rms, layer };

/// Each field is [rows, 1]. With f32 statistics, `prescale` is 1 and `residue` is 0.
struct RowStatistics {
  Norm norm;
  /// A power of 2 that brings the row into range. The other fields describe `x * prescale`.
  Tile<float> prescale;
  /// The mean is `mean + residue`.
  Tile<float> mean, residue;
  Tile<float> inverse_deviation;

  /// `normalized(x)`, before it is multiplied by `inverse_deviation`.
  Tile<float> centred(const Tile<float>& x) const;
  /// `(x - mean) / sqrt(variance + epsilon)`
  Tile<float> normalized(const Tile<float>& x) const;
  /// `1 / sqrt(variance + epsilon)` of the row itself.
  Tile<float> rstd() const { return inverse_deviation * prescale; }
};

/// The rows of a tile, for reading again.
struct RowSource {
  /// The tiles for that are a small part of `tile_cols`, since the caller may have few registers to spare.
  template <class T>
  RowSource(const View<T, 2>& in, const Index& top, int tile_cols)
      : cols(in.size(1)), width(extent_for(tile_cols / 32, 1, tile_cols)) {
    if constexpr (std::is_void_v<T>) {
      is_f16 = in.dtype() == DType::f16;
      load = [in, top](const Index& left, const Shape& shape) { return in.template load<float>({top, left}, shape); };
    } else {
      is_f16 = dtype_of<T> == DType::f16;
      load = [in, top](const Index& left, const Shape& shape) { return cast<float>(in.load({top, left}, shape)); };
    }
  }

  Index cols;
  int width;
  bool is_f16;
  std::function<Tile<float>(const Index& left, const Shape& shape)> load;
  /// Its other programs have the rest of each row.
  Cluster cluster{1};
};

/// Takes the f32 `mean` and `variance` of the rows; for `Norm::rms` they are 0 and the mean square. If they are not
/// accurate, the program runs `on_recompute` with the statistics from f64. Returns the statistics that hold.
RowStatistics row_statistics(Norm norm, const RowSource& rows, const Tile<float>& mean, const Tile<float>& variance,
                             const Scalar<float>& epsilon,
                             const std::function<void(const RowStatistics&)>& on_recompute);

}  // namespace tw::kernels
