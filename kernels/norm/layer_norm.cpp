#include <tilewright/kernels/norm.h>

#include "kernels/common/tiling.h"
#include "kernels/norm/statistics.h"

namespace tw::kernels {
namespace {

constexpr int kMaxHeldCols = 16384;

/// The moments of some elements of each row. An exact division is a call, for which the widest rows have no registers.
struct Moments {
  Tile<float> count, mean;
  /// The sum of squared distances from the mean, which keeps its precision when the mean is large.
  Tile<float> squares;

  /// Of the first `count` columns of `x`. The others are zero.
  static Moments of(const Tile<float>& x, const Index& count) {
    auto mean = fast::divide(sum(x, axis(1), keep_dims), cast<float>(count));
    auto centred = where(arange(x.size(1)) < count, x - mean, 0);
    return {cast<float>(count), mean, sum(centred * centred, axis(1), keep_dims)};
  }

  Tile<float> variance() const { return fast::divide(squares, count); }

  /// The parallel update of Chan, Golub and LeVeque (1979).
  void add(const Moments& part) {
    auto gap = part.mean - mean, step = gap * (part.count / (count + part.count));
    squares += part.squares + gap * (step * count);
    mean += step;
    count += part.count;
  }

  /// Of whole rows of `length`, from those of each program's part.
  Moments across_cluster(const RowTile& tile, const Index& length) const {
    if (tile.programs == 1) return *this;
    const std::vector<Tile<float>> means = tile.cluster().gather(mean);
    Moments row{cast<float>(length), means[0], tile.cluster().sum(squares)};
    const auto count_of = [&](int rank) { return cast<float>(minimum(length - rank * tile.cols, tile.cols)); };
    auto offset = zeros<float>(mean.shape());
    for (int rank = 1; rank < tile.programs; ++rank) offset += (means[rank] - means[0]) * count_of(rank);
    row.mean += offset / row.count;
    for (int rank = 0; rank < tile.programs; ++rank) {
      auto gap = means[rank] - row.mean;
      row.squares += gap * gap * count_of(rank);
    }
    return row;
  }
};

Tile<float> normalized(const Tile<float>& x, const Moments& row, const Scalar<float>& epsilon) {
  return (x - row.mean) * rsqrt(row.variance() + epsilon);
}

template <class T>
struct Affine {
  View<const T, 1> weight, bias;

  /// `x_hat` is the part of its rows from column `left`.
  Tile<float> operator()(const Tile<float>& x_hat, const Index& left) const {
    return x_hat * weight.load({left}, {x_hat.size(1)}) + bias.load({left}, {x_hat.size(1)});
  }
};

template <class T>
void held_layer_norm(View<T, 2> out, View<const T, 2> in, View<const T, 1> weight, View<const T, 1> bias,
                     Scalar<float> epsilon, RowTile tile) {
  auto top = tile.top(), left = tile.left();
  auto x = cast<float>(in.load({top, left}, tile.shape()));
  const Moments row = Moments::of(x, tile.own_cols(in.size(1))).across_cluster(tile, in.size(1));
  const Affine<T> affine{weight, bias};
  finish_if_inaccurate(Norm::layer, out, in, tile, row.mean, row.variance(), epsilon, affine);
  out.store({top, left}, cast<T>(affine(normalized(x, row, epsilon), left)));
}

/// Reads a row twice, the second time from its end, which is the likeliest part to be in the L2 cache still.
template <class T>
void streamed_layer_norm(View<T, 2> out, View<const T, 2> in, View<const T, 1> weight, View<const T, 1> bias,
                         Scalar<float> epsilon, RowTile tile) {
  auto top = tile.top(), cols = in.size(1);
  Moments row{0, zeros<float>({tile.rows, 1}), zeros<float>({tile.rows, 1})};
  for (auto left : range(0, cols, tile.cols))
    row.add(Moments::of(cast<float>(in.load({top, left}, tile.shape())), minimum(cols - left, tile.cols)));
  const Affine<T> affine{weight, bias};
  finish_if_inaccurate(Norm::layer, out, in, tile, row.mean, row.variance(), epsilon, affine);
  auto last = (cols - 1) / tile.cols * tile.cols;
  for (auto done : range(0, cols, tile.cols)) {
    auto left = maximum(last - done, 0);
    auto x = cast<float>(in.load({top, left}, tile.shape(), Eviction::first));
    out.store({top, left}, cast<T>(affine(normalized(x, row, epsilon), left)), Cache::streaming);
  }
}

template <class T>
void run(const Stream& stream, Matrix<T> out, Matrix<const T> in, Vector<const T> weight, Vector<const T> bias,
         float epsilon, const Config& overrides) {
  static const Kernel held("layer_norm", unchanging(held_layer_norm<T>));
  // Leaves room for two programs on a multiprocessor.
  static const Kernel streamed("streamed_layer_norm", unchanging(streamed_layer_norm<T>), {.max_registers = 64});
  expect_sizes("layer_norm", "out", out.sizes(), in.sizes());
  expect_sizes("layer_norm", "weight", weight.sizes(), std::array{in.size(1)});
  expect_sizes("layer_norm", "bias", bias.sizes(), std::array{in.size(1)});
  expect_finite_and_not_negative("layer_norm", "epsilon", epsilon);
  expect_no_overlap("layer_norm", {{"out", out}}, {{"in", in, "out"}, {"weight", weight}, {"bias", bias}});
  const RowStep step{512, in.size(0) > stream.device().info().multiprocessors ? 16 : 32};
  // A row of 16 bits is held packed, if it is read in vectors.
  const bool is_packed = sizeof(T) == 2 && in.stride(1) == 1 && (in.stride(0) | in.size(1)) % 16 == 0;
  const RowPlan plan =
      plan_cluster_rows(stream, in.size(0), in.size(1), kMaxHeldCols * (is_packed ? 2 : 1), overrides, step);
  const auto& kernel = plan.tile.holds_row ? held : streamed;
  kernel.launch(stream, plan.grid, forward_options(plan, in, stream), out, in, weight, bias, epsilon, plan.tile);
}

}  // namespace

#define TW_DEFINE(T)                                                                               \
  void layer_norm(const Stream& stream, Matrix<T> out, Matrix<const T> in, Vector<const T> weight, \
                  Vector<const T> bias, float epsilon, const Config& config) {                     \
    run(stream, out, in, weight, bias, epsilon, config);                                           \
  }
TW_FOR_EACH_FLOAT(TW_DEFINE)

}  // namespace tw::kernels
