#include "tools/tw/registry/add.h"

namespace tw::cli {
namespace {

constexpr float kEpsilon = 1e-5F;

enum class Norm : uint8_t { rms, layer };

/// The rows of a norm before its weight, and the 1 / deviation of each.
struct Normalized {
  Normalized(const Table& x, Norm norm) : unit{x}, scales(x.rows) {
    const auto count = static_cast<double>(x.cols);
    for (int64_t row = 0; row < x.rows; ++row) {
      double mean = 0, magnitude = 0, variance = 0;
      for (int64_t col = 0; col < x.cols && norm == Norm::layer; ++col) {
        mean += x(row, col) / count;
        magnitude += std::abs(x(row, col)) / count;
      }
      for (int64_t col = 0; col < x.cols; ++col) variance += std::pow(x(row, col) - mean, 2) / count;
      scales[row] = 1 / std::sqrt(variance + kEpsilon);
      for (int64_t col = 0; col < x.cols; ++col) {
        unit.exact(row, col) = (x(row, col) - mean) * scales[row];
        unit.slack(row, col) = sum_error(x.cols) * (std::abs(x(row, col) - mean) + magnitude) * scales[row];
      }
    }
  }

  Expected unit;
  std::vector<double> scales;
};

Expected rms_norm_of(const Table& x, const Table& weight) {
  const Expected unit = Normalized(x, Norm::rms).unit;
  return tabulate(x.rows, x.cols, [&](int64_t row, int64_t col) {
    return Bounded{unit.exact(row, col) * weight(0, col), unit.slack(row, col) * std::abs(weight(0, col))};
  });
}

Expected input_gradient(const Table& x, const Table& d_out, const Table& weight, Norm norm) {
  const Normalized normal(x, norm);
  const Expected& unit = normal.unit;
  const auto count = static_cast<double>(x.cols);
  Expected d_x{x};
  for (int64_t row = 0; row < x.rows; ++row) {
    const auto d_unit = [&](int64_t col) { return d_out(row, col) * weight(0, col); };
    // The means of d_unit and of d_unit * unit.
    Bounded mean{0}, overlap{0};
    for (int64_t col = 0; col < x.cols; ++col) {
      const double share = d_unit(col) / count;
      if (norm == Norm::layer) mean = {mean.exact + share, mean.slack + std::abs(share) * sum_error(x.cols)};
      overlap = {overlap.exact + share * unit.exact(row, col),
                 overlap.slack + 2 * std::abs(share) * unit.slack(row, col)};
    }
    for (int64_t col = 0; col < x.cols; ++col) {
      const double own_error = std::abs(d_unit(col)) * sum_error(x.cols);
      const double overlap_error =
          std::abs(unit.exact(row, col)) * overlap.slack + std::abs(overlap.exact) * unit.slack(row, col);
      d_x.exact(row, col) = (d_unit(col) - mean.exact - unit.exact(row, col) * overlap.exact) * normal.scales[row];
      d_x.slack(row, col) = (own_error + mean.slack + overlap_error) * normal.scales[row];
    }
  }
  return d_x;
}

/// The sum down each column of `d_out * factor`.
Expected column_sums(const Table& d_out, const Expected& factor) {
  Expected sums{{1, d_out.cols}};
  for (int64_t row = 0; row < d_out.rows; ++row)
    for (int64_t col = 0; col < d_out.cols; ++col) {
      const double term = d_out(row, col) * factor.exact(row, col);
      sums.exact(0, col) += term;
      sums.slack(0, col) += std::abs(term) * sum_error(d_out.rows) + std::abs(d_out(row, col)) * factor.slack(row, col);
    }
  return sums;
}

void layer_norm_problem(Problem& p) {
  const Array x = p.matrix(p.size("rows"), p.size("cols")), out = p.matrix(x.rows, x.cols);
  const Array weight = p.vector(x.cols), bias = p.vector(x.cols);
  p.pass({out, x, weight, bias, kEpsilon});
  p.expect(out, [=] { return reference::layer_norm(x.initial(), weight.initial(), bias.initial(), kEpsilon); });
}

void rms_norm_problem(Problem& p) {
  const Array x = p.matrix(p.size("rows"), p.size("cols")), out = p.matrix(x.rows, x.cols), weight = p.vector(x.cols);
  p.pass({out, x, weight, kEpsilon});
  p.expect(out, [=] { return rms_norm_of(x.initial(), weight.initial()); });
}

void add_rms_norm_problem(Problem& p) {
  const Array residual = p.matrix(p.size("rows"), p.size("cols"));
  p.bytes *= 2;
  const Array x = p.matrix(residual.rows, residual.cols), out = p.matrix(x.rows, x.cols), weight = p.vector(x.cols);
  const auto stored_sum = [=] {
    const Table before = residual.initial(), added = x.initial();
    return tabulate(x.rows, x.cols, [&](int64_t row, int64_t col) {
      return Bounded{round_to(x.dtype, before(row, col) + added(row, col))};
    });
  };
  p.pass({out, residual, x, weight, kEpsilon});
  p.expect(out, [=] { return rms_norm_of(stored_sum().exact, weight.initial()); });
  p.expect(residual, stored_sum);
}

template <Norm kNorm>
void backward_problem(Problem& p) {
  const Array x = p.matrix(p.size("rows"), p.size("cols")), d_out = p.matrix(x.rows, x.cols), weight = p.vector(x.cols);
  const Array d_x = p.matrix(x.rows, x.cols), d_weight = p.vector(x.cols, DType::f32);
  p.expect(d_x, [=] { return input_gradient(x.initial(), d_out.initial(), weight.initial(), kNorm); });
  p.expect(d_weight, [=] { return column_sums(d_out.initial(), Normalized(x.initial(), kNorm).unit); });
  if (kNorm == Norm::rms) return p.pass({d_x, d_weight, d_out, x, weight, kEpsilon});

  const Array d_bias = p.vector(x.cols, DType::f32);
  p.expect(d_bias, [=] {
    return column_sums(d_out.initial(), tabulate(x.rows, x.cols, [](int64_t, int64_t) { return Bounded{1}; }));
  });
  p.pass({d_x, d_weight, d_bias, d_out, x, weight, kEpsilon});
}

}  // namespace

void add_norms(Registry& all) {
  const std::string settings = "rows=64 cols=1024 dtype=f32|f16|bf16";
  add(all,
      {"layer_norm(out, x, weight, bias, epsilon=1e-5)", "Each row normalised, scaled and shifted.", settings,
       layer_norm_problem},
      TW_MIXED(layer_norm, Matrix<void>), TW_MIXED(layer_norm, TensorRef<void, 3>));
  add(all,
      {"rms_norm(out, x, weight, epsilon=1e-5)", "Each row over its root mean square, scaled.", settings,
       rms_norm_problem},
      TW_MIXED(rms_norm, Matrix<void>), TW_MIXED(rms_norm, TensorRef<void, 3>));
  add(all,
      {"add_rms_norm(out, residual, x, weight, epsilon=1e-5)", "residual += x, and then out = rms_norm(residual).",
       settings, add_rms_norm_problem},
      &kernels::add_rms_norm);
  add(all,
      {"layer_norm_backward(d_x, d_weight, d_bias, d_out, x, weight, epsilon=1e-5)", "The gradients of layer_norm.",
       settings, backward_problem<Norm::layer>},
      TW_EACH(layer_norm_backward, Matrix<T>));
  all.back().main_kernel = "norm_backward";
  add(all,
      {"rms_norm_backward(d_x, d_weight, d_out, x, weight, epsilon=1e-5)", "The gradients of rms_norm.", settings,
       backward_problem<Norm::rms>},
      TW_EACH(rms_norm_backward, Matrix<T>));
  all.back().main_kernel = "norm_backward";
}

}  // namespace tw::cli
