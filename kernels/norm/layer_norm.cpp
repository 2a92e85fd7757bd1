#include <tilewright/kernels/norm.h>

#include "kernels/norm/forward.h"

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

struct Affine {
  View<const void, 1> weight, bias;

  /// `x_hat` is the part of its rows from column `left`.
  Tile<float> operator()(const Tile<float>& x_hat, const Index& left) const {
    return x_hat * weight.load<float>({left}, {x_hat.size(1)}) + bias.load<float>({left}, {x_hat.size(1)});
  }
};

void held_layer_norm(View<void, 3> all_out, View<const void, 3> all_in, View<const void, 1> weight,
                     View<const void, 1> bias, Scalar<float> epsilon, RowTile tile) {
  const View<void, 2> out = own_matrix(all_out);
  const View<const void, 2> in = own_matrix(all_in);
  auto top = tile.top(), left = tile.left();
  auto x = in.load<float>({top, left}, tile.shape());
  const Moments row = Moments::of(x, tile.own_cols(in.size(1))).across_cluster(tile, in.size(1));
  const Affine affine{weight, bias};
  finish_if_inaccurate(Norm::layer, out, in, tile, row.mean, row.variance(), epsilon, affine);
  out.store({top, left}, affine(normalized(x, row, epsilon), left));
}

/// Reads a row twice, the second time from its end, which is the likeliest part to be in the L2 cache still.
void streamed_layer_norm(View<void, 3> all_out, View<const void, 3> all_in, View<const void, 1> weight,
                         View<const void, 1> bias, Scalar<float> epsilon, RowTile tile) {
  const View<void, 2> out = own_matrix(all_out);
  const View<const void, 2> in = own_matrix(all_in);
  auto top = tile.top(), cols = in.size(1);
  Moments row{0, zeros<float>({tile.rows, 1}), zeros<float>({tile.rows, 1})};
  for (auto left : range(0, cols, tile.cols))
    row.add(Moments::of(in.load<float>({top, left}, tile.shape()), minimum(cols - left, tile.cols)));
  const Affine affine{weight, bias};
  finish_if_inaccurate(Norm::layer, out, in, tile, row.mean, row.variance(), epsilon, affine);
  auto last = (cols - 1) / tile.cols * tile.cols;
  for (auto done : range(0, cols, tile.cols)) {
    auto left = maximum(last - done, 0);
    auto x = in.load<float>({top, left}, tile.shape(), 0, Eviction::first);
    out.store({top, left}, affine(normalized(x, row, epsilon), left), Cache::streaming);
  }
}

template <int N>
void run(const Stream& stream, const TensorRef<void, N>& out, const TensorRef<const void, N>& in,
         const Vector<const void>& weight, const Vector<const void>& bias, float epsilon, const Config& overrides) {
  constexpr const char* kName = "layer_norm";
  static const Kernel held(kName, unchanging(held_layer_norm));
  // Leaves room for two programs on a multiprocessor.
  static const Kernel streamed("streamed_layer_norm", unchanging(streamed_layer_norm), {.max_registers = 64});
  expect_floats(kName, {{"out", out.dtype()}, {"in", in.dtype()}, {"weight", weight.dtype()}, {"bias", bias.dtype()}});
  expect_sizes(kName, "out", out.sizes(), in.sizes());
  expect_sizes(kName, "weight", weight.sizes(), {in.size(-1)});
  expect_sizes(kName, "bias", bias.sizes(), {in.size(-1)});
  expect_finite_and_not_negative(kName, "epsilon", epsilon);
  expect_no_overlap(kName, {{"out", out}}, {{"in", in, "out"}, {"weight", weight}, {"bias", bias}});
  const TensorRef<const void, 3> rows = as_matrices(in);
  const bool has_many_rows = rows.size(0) * rows.size(1) > stream.device().info().multiprocessors;
  // A row of 16 bits is held packed, if it is read in vectors.
  const bool is_packed = size_of(in.dtype()) == 2 && size_of(out.dtype()) == 2 && rows.stride(2) == 1 &&
                         (rows.stride(0) | rows.stride(1) | rows.size(2)) % 16 == 0;
  const NormPlan plan(stream, rows, kMaxHeldCols * (is_packed && !overrides.batch_invariant ? 2 : 1), overrides,
                      {512, has_many_rows || overrides.batch_invariant ? 16 : 32});
  plan.launch(plan.holds_row() ? held : streamed, stream, std::tuple{as_matrices(out), rows, weight, bias}, epsilon);
}

}  // namespace

void layer_norm(const Stream& stream, Matrix<void> out, Matrix<const void> in, Vector<const void> weight,
                Vector<const void> bias, float epsilon, const Config& config) {
  run(stream, out, in, weight, bias, epsilon, config);
}

void layer_norm(const Stream& stream, TensorRef<void, 3> out, TensorRef<const void, 3> in, Vector<const void> weight,
                Vector<const void> bias, float epsilon, const Config& config) {
  run(stream, out, in, weight, bias, epsilon, config);
}

}  // namespace tw::kernels
