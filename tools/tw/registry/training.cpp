#include <tilewright/kernels/gradients.h>

#include "tools/tw/registry/activations.h"
#include "tools/tw/registry/add.h"

namespace tw::cli {
namespace {

void gelu_backward_problem(Problem& p) {
  const Array x = p.matrix(p.size("rows"), p.size("cols")), d_out = p.matrix(x.rows, x.cols),
              d_x = p.matrix(x.rows, x.cols);
  const std::string_view activation = p.choice("form") == "tanh" ? "gelu_tanh" : "gelu";
  p.pass({d_x, d_out, x, p.choice("form")});
  p.expect(d_x, [=] {
    const Table in = x.initial(), gradient = d_out.initial();
    return tabulate(x.rows, x.cols, [&](int64_t row, int64_t col) {
      // The derivative of a fitted gate is less accurate than the gate.
      constexpr double kStep = 1e-5, kSlopeError = 8 * kGateError;
      const double rise = activated(in(row, col) + kStep, activation) - activated(in(row, col) - kStep, activation);
      return Bounded{gradient(row, col) * rise / (2 * kStep), std::abs(gradient(row, col)) * kSlopeError};
    });
  });
}

void add_row(Expected& sums, int64_t to, const Table& terms, int64_t from) {
  for (int64_t col = 0; col < terms.cols; ++col) {
    sums.exact(to, col) += terms(from, col);
    sums.slack(to, col) += std::abs(terms(from, col)) * sum_error(terms.rows + 1);
  }
}

void bias_backward_problem(Problem& p) {
  const Array d_out = p.matrix(p.size("rows"), p.size("cols")), d_bias = p.vector(d_out.cols);
  p.pass({d_bias, d_out});
  p.expect(d_bias, [=] {
    const Table terms = d_out.initial();
    Expected sums{{1, terms.cols}};
    for (int64_t row = 0; row < terms.rows; ++row) add_row(sums, 0, terms, row);
    return sums;
  });
}

void embedding_backward_problem(Problem& p) {
  const Array tokens = p.indices(p.size("tokens"), "vocabulary"), d_out = p.matrix(tokens.cols, p.size("cols"));
  const double read = p.bytes;
  const Array d_table = p.matrix(p.size("vocabulary"), d_out.cols);
  p.bytes = 3 * read;
  p.pass({d_table, d_out, tokens});
  p.expect(d_table, [=] {
    const Table before = d_table.initial(), terms = d_out.initial(), picked = tokens.initial();
    Expected sums{{before.rows, before.cols}};
    for (int64_t row = 0; row < before.rows; ++row) add_row(sums, row, before, row);
    for (int64_t row = 0; row < terms.rows; ++row) {
      const auto token = static_cast<int64_t>(picked(0, row));
      add_row(sums, token, terms, row);
      // The table is rounded after each 2,048 rows.
      for (int64_t col = 0; col < terms.cols && terms.rows > 2048; ++col)
        sums.slack(token, col) += std::ldexp(std::abs(sums.exact(token, col)), -detail::digits_of(d_table.dtype));
    }
    return sums;
  });
}

void global_norm_problem(Problem& p) {
  const Array gradient = p.vector(p.size("n")), norm = p.vector(1, DType::f32);
  p.pass({norm, gradient});
  p.expect(norm, [=] {
    double squares = 0;
    for (const double value : gradient.initial().values) squares += value * value;
    return Expected{{1, 1, {std::sqrt(squares)}}, {1, 1, {8 * kF32Error * std::sqrt(squares)}}};
  });
}

void adamw_master_problem(Problem& p) {
  constexpr double kBeta1 = 0.9, kBeta2 = 0.95, kEpsilon = 1e-8, kDecay = 0.1, kNorm = 4;
  const int64_t n = p.size("n"), count = p.size("step", 1);
  const double rate = p.real("learning_rate");
  const Array masters = p.vector(n, DType::f32), mean = p.vector(n, DType::f32);
  const Array mean_square = p.vector(n, DType::f32, [random = p.random()](int64_t i) { return std::abs(random(i)); });
  p.bytes *= 2;
  const Array parameters = p.vector(n), gradient = p.vector(n);
  const Array step = p.vector(1, DType::i64, [=](int64_t) { return count - 1; });
  const std::array values{rate, kBeta1, kBeta2, kEpsilon, kDecay, 1.0};
  p.pass({parameters, masters, mean, mean_square, step, gradient,
          p.vector(values.size(), DType::f64, [=](int64_t i) { return values[i]; }),
          p.vector(1, DType::f32, [](int64_t) { return kNorm; })});
  const auto moment = [=](const Array& before, double beta, int power) {
    const Table old = before.initial(), g = gradient.initial();
    return tabulate(1, n, [&](int64_t, int64_t i) {
      const double kept = beta * old(0, i), added = (1 - beta) * std::pow(g(0, i) / (kNorm + 1e-6), power);
      return Bounded{kept + added, 8 * kF32Error * (std::abs(kept) + std::abs(added))};
    });
  };
  const auto updated = [=] {
    const Table before = masters.initial(), v = moment(mean_square, kBeta2, 2).exact;
    const Expected m = moment(mean, kBeta1, 1);
    return tabulate(1, n, [&](int64_t, int64_t i) {
      const double size =
          rate / (1 - std::pow(kBeta1, count)) / (std::sqrt(v(0, i) / (1 - std::pow(kBeta2, count))) + kEpsilon);
      return Bounded{before(0, i) * (1 - rate * kDecay) - size * m.exact(0, i),
                     3 * (kF32Error * std::abs(before(0, i)) + size * m.slack(0, i))};
    });
  };
  p.expect(masters, updated);
  p.expect(parameters, updated);
  p.expect(mean, [=] { return moment(mean, kBeta1, 1); });
  p.expect(mean_square, [=] { return moment(mean_square, kBeta2, 2); });
  p.expect(step, [=] { return Expected{{1, 1, {static_cast<double>(count)}}}; });
}

}  // namespace

void add_training(Registry& all) {
  add(all,
      {"gelu_backward(d_x, d_out, x, form='erf')", "The gradient of gelu.",
       "rows=64 cols=1024 dtype=f32|f16|bf16 form=erf|tanh", gelu_backward_problem},
      TW_EACH(gelu_backward, Matrix<T>));
  add(all,
      {"bias_backward(d_bias, d_out)", "The sum of the rows.", "rows=64 cols=1024 dtype=f32|f16|bf16",
       bias_backward_problem},
      TW_EACH(bias_backward, Vector<T>));
  add(all,
      {"embedding_backward(d_table, d_out, tokens)", "d_table[tokens[i]] += d_out[i], in a fixed order.",
       "tokens=128 cols=256 vocabulary=16 dtype=f32|f16|bf16", embedding_backward_problem},
      TW_EACH(embedding_backward, Matrix<T>));
  add(all,
      {"global_norm(norm, gradient)", "The Euclidean norm of a vector.", "n=65536 dtype=f32|f16|bf16",
       global_norm_problem},
      TW_EACH(global_norm, Vector<float>, Vector<const T>));
  all.back().main_kernel = "global_norm";
  add(all,
      {"adamw_master(parameters, masters, mean, mean_square, step, gradient, settings, norm)",
       "AdamW on f32 masters, with clipping and its settings on the device.",
       "n=65536 step=3 learning_rate=0.1 dtype=f32|f16|bf16", adamw_master_problem},
      TW_EACH(adamw_master, Vector<T>));
  all.back().main_kernel = "adamw_master";
}

}  // namespace tw::cli
