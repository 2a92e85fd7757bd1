// What the forward passes of the norms share.
#pragma once

#include "kernels/norm/statistics.h"

namespace tw::kernels {

/// The kernels take a stack of matrices, and y counts those.
template <class Void>
TensorRef<Void, 3> as_matrices(const Matrix<Void>& rows) {
  return rows.template as_strided<3>({1, rows.size(0), rows.size(1)}, {0, rows.stride(0), rows.stride(1)});
}

/// The larger of the first two dimensions becomes the rows, so that tiles are full and the grid holds the other.
template <class Void>
TensorRef<Void, 3> as_matrices(const TensorRef<Void, 3>& heads) {
  return heads.size(0) > heads.size(1) ? heads.transposed(0, 1) : heads;
}

template <class Void>
View<Void, 2> own_matrix(const View<Void, 3>& all) {
  return all[program_id(1)];
}

/// If the f32 statistics are not accurate, the program stores `affine(normalized x, first column)` from those of f64,
/// and ends. So no register of the usual path has to outlive that work.
template <class Affine>
void finish_if_inaccurate(Norm norm, const View<void, 2>& out, const View<const void, 2>& in, const RowTile& tile,
                          const Tile<float>& mean, const Tile<float>& variance, const Scalar<float>& epsilon,
                          Affine affine) {
  RowSource rows(tile.own_part(in), tile.top(), tile.cols);
  rows.cluster = tile.cluster();
  row_statistics(norm, rows, mean, variance, epsilon, [&](const RowStatistics& exact) {
    const Shape shape{tile.rows, rows.width};
    const View<void, 2> own = tile.own_part(out);
    for (auto left : range(0, rows.cols, shape[1]).stages(1).independent())
      own.store({tile.top(), left}, affine(exact.normalized(rows.load(left, shape)), tile.left() + left));
    return_if(true);
  });
}

class NormPlan {
 public:
  NormPlan(const Stream& stream, const TensorRef<const void, 3>& in, int max_held_cols, Config overrides,
           RowStep streamed)
      : matrices_(in.size(0)), is_aligned_(in.stride(2) == 1 && (in.stride(0) | in.stride(1) | in.size(2)) % 8 == 0) {
    // A row that needs f64 takes the other rows of its tile along.
    if (overrides.batch_invariant) {
      overrides.tile_rows = overrides.splits = 1;
      if (overrides.warps == 0 && in.size(2) <= 256) overrides.warps = 1;
    }
    rows_ = plan_cluster_rows(stream, in.size(1), in.size(2), max_held_cols, overrides, streamed);
  }

  bool holds_row() const { return rows_.tile.holds_row; }

  /// Launches `kernel(arrays..., epsilon, tile)`.
  template <class Signature, class... Arrays>
  void launch(const Kernel<Signature>& kernel, const Stream& stream, const std::tuple<Arrays...>& arrays,
              float epsilon) const {
    const auto run = [&](const Arrays&... each) {
      const Grid grid(rows_.grid.x, matrices_);
      // The compiler rotates an unaligned row to find vectors in it, so its sum depends on where it starts.
      if (rows_.config.batch_invariant && !(is_aligned(each) && ...))
        return kernel.launch(stream, grid, options_of(rows_.config), unspecialized(each)..., epsilon, rows_.tile);
      const bool is_narrow = is_aligned_ && ((size_of(each.dtype()) == 2) && ...);
      kernel.launch(stream, grid, options(is_narrow, *stream.device().info().target), each..., epsilon, rows_.tile);
    };
    std::apply(run, arrays);
  }

 private:
  template <class Array>
  static bool is_aligned(const Array& array) {
    auto bytes = reinterpret_cast<uintptr_t>(array.data());
    for (int d = 0; d + 1 < array.rank(); ++d) bytes |= array.stride(d) * size_of(array.dtype());
    return bytes % 16 == 0;
  }

  /// Long, aligned rows of 16 bits need few enough registers for 32 warps to be resident.
  Options options(bool is_narrow, const TargetInfo& target) const {
    constexpr int kMaxWarpElements = 1024, kResidentWarps = 32;
    const auto& [grid, config, tile] = rows_;
    Options chosen = options_of(config);
    if (is_narrow && (config.warps > 8 || tile.programs > 1) && config.warps <= kResidentWarps &&
        tile.rows * tile.cols <= config.warps * kMaxWarpElements)
      chosen.max_registers = registers_for(kResidentWarps / config.warps, config.warps, target);
    return chosen;
  }

  RowPlan rows_ = {};
  int64_t matrices_;
  bool is_aligned_;
};

}  // namespace tw::kernels
