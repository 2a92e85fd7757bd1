#include <tilewright/kernels/norm.h>

#include "kernels/norm/forward.h"

namespace tw::kernels {
namespace {

constexpr int kMaxHeldCols = 16384;

/// `first_pass(left)` gives each part of the rows once. After that, they can be read from `in`.
template <class Weight, class FirstPass>
void normalize(const View<void, 2>& out, const View<const void, 2>& in, const Weight& weight,
               const Scalar<float>& epsilon, RowTile tile, FirstPass first_pass) {
  auto top = tile.top(), cols = out.size(1);
  // It stays in its own type, which may take half the registers.
  auto gain = reloader(tile, [&](const Index& left) { return weight.load({left}, {tile.cols}); });
  auto part = reloader(tile, first_pass);
  auto squares = zeros<float>({tile.rows, 1});
  for_each_part(tile, cols, [&](const Index& left) {
    auto x = part(left);
    squares += sum(x * x, axis(1), keep_dims);
  });
  auto mean_square = tile.cluster().sum(squares) / cast<float>(cols);
  finish_if_inaccurate(
      Norm::rms, out, in, tile, 0, mean_square, epsilon,
      [&](const Tile<float>& x_hat, const Index& left) { return x_hat * weight.load({left}, {x_hat.size(1)}); });
  auto rstd = rsqrt(mean_square + epsilon);
  for_each_part(tile, cols, [&](const Index& left) {
    auto x = tile.holds_row ? part(left) : in.load<float>({top, left}, tile.shape());
    out.store({top, left}, x * rstd * gain(left));
  });
}

void rms_norm_kernel(View<void, 3> out, View<const void, 3> in, View<const void, 1> weight, Scalar<float> epsilon,
                     RowTile tile) {
  const View<const void, 2> rows = own_matrix(in);
  weight.visit<f16, bf16, float>([&](const auto& gain) {
    normalize(own_matrix(out), rows, gain, epsilon, tile,
              [&](const Index& left) { return rows.load<float>({tile.top(), left}, tile.shape()); });
  });
}

/// Returns the sum as it was stored.
Tile<float> add_to_residual(const View<void, 2>& residual, const View<const void, 2>& in, const Index& left,
                            RowTile tile) {
  auto top = tile.top();
  return residual.visit<f16, bf16, float>([&]<class T>(const View<T, 2>& sums) {
    auto before = sums.load({top, left}, tile.shape());
    auto total = in.dtype() == dtype_of<T> ? before + in.load<T>({top, left}, tile.shape())
                                           : cast<T>(before + in.load<float>({top, left}, tile.shape()));
    sums.store({top, left}, total);
    return cast<float>(total);
  });
}

void add_rms_norm_kernel(View<void, 3> out, View<void, 3> residual, View<const void, 3> in, View<const void, 1> weight,
                         Scalar<float> epsilon, RowTile tile) {
  const View<void, 2> sums = own_matrix(residual);
  weight.visit<f16, bf16, float>([&](const auto& gain) {
    normalize(own_matrix(out), sums, gain, epsilon, tile,
              [&](const Index& left) { return add_to_residual(sums, own_matrix(in), left, tile); });
  });
}

template <int N>
NormPlan checked_plan(const char* name, const Stream& stream, const TensorRef<void, N>& out,
                      const TensorRef<const void, N>& in, const Vector<const void>& weight, float epsilon,
                      const Config& overrides) {
  expect_floats(name, {{"out", out.dtype()}, {"in", in.dtype()}, {"weight", weight.dtype()}});
  expect_finite_and_not_negative(name, "epsilon", epsilon);
  expect_sizes(name, "out", out.sizes(), in.sizes());
  expect_sizes(name, "weight", weight.sizes(), {in.size(-1)});
  // A streamed tile fills a multiprocessor, so few rows are in flight and the L2 cache holds them for the second pass.
  return {stream, as_matrices(in), kMaxHeldCols, overrides, {32 * 64 / size_of(in.dtype()), 32}};
}

template <int N>
void run(const Stream& stream, const TensorRef<void, N>& out, const TensorRef<const void, N>& in,
         const Vector<const void>& weight, float epsilon, const Config& overrides) {
  static const Kernel kernel = chained_kernel("rms_norm", rms_norm_kernel);
  const NormPlan plan = checked_plan("rms_norm", stream, out, in, weight, epsilon, overrides);
  expect_no_overlap("rms_norm", {{"out", out}}, {{"in", in, "out"}, {"weight", weight}});
  plan.launch(kernel, stream, std::tuple{as_matrices(out), as_matrices(in), weight}, epsilon);
}

}  // namespace

void rms_norm(const Stream& stream, Matrix<void> out, Matrix<const void> in, Vector<const void> weight, float epsilon,
              const Config& config) {
  run(stream, out, in, weight, epsilon, config);
}

void rms_norm(const Stream& stream, TensorRef<void, 3> out, TensorRef<const void, 3> in, Vector<const void> weight,
              float epsilon, const Config& config) {
  run(stream, out, in, weight, epsilon, config);
}

void add_rms_norm(const Stream& stream, Matrix<void> out, Matrix<void> residual, Matrix<const void> in,
                  Vector<const void> weight, float epsilon, const Config& config) {
  static const Kernel kernel = chained_kernel("add_rms_norm", add_rms_norm_kernel);
  expect_floats("add_rms_norm", {{"residual", residual.dtype()}});
  expect_sizes("add_rms_norm", "residual", residual.sizes(), in.sizes());
  const NormPlan plan = checked_plan("add_rms_norm", stream, out, in, weight, epsilon, config);
  expect_no_overlap("add_rms_norm", {{"out", out}, {"residual", residual}},
                    {{"in", in, in.data() == residual.data() ? "residual" : "out"}, {"weight", weight}});
  plan.launch(kernel, stream, std::tuple{as_matrices(out), as_matrices(residual), as_matrices(in), weight}, epsilon);
}

}  // namespace tw::kernels
