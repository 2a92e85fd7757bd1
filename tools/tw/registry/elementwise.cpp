#include "tools/tw/registry/activations.h"
#include "tools/tw/registry/add.h"

#define TW_EACH_CAPTURABLE(AfterGradient) \
  TW_EACH(adamw_capturable, Vector<T>, Vector<float>, Vector<float>, Vector<int64_t>, Vector<const T>, AfterGradient)

namespace tw::cli {
namespace {

void copy_problem(Problem& p) {
  const Array x = p.vector(p.size("n")), out = p.vector(x.cols, p.dtype(p.choice("out") == "same" ? "dtype" : "out"));
  p.pass({out, x});
  p.expect(out, [=] { return reference::copy(x.initial()); });
}

void relu_add_problem(Problem& p) {
  const Array x = p.vector(p.size("n")), y = p.vector(x.cols), out = p.vector(x.cols);
  p.pass({out, x, y});
  p.expect(out, [=] { return reference::relu_add(x.initial(), y.initial()); });
}

void transpose_problem(Problem& p) {
  const Array x = p.matrix(p.size("rows"), p.size("cols")), out = p.matrix(x.cols, x.rows);
  p.pass({out, x});
  p.expect(out, [=] { return reference::transpose(x.initial()); });
}

/// `activation(x) * factor`.
Bounded gated(double x, std::string_view activation, double factor = 1) {
  return {activated(x, activation) * factor, kGateError * std::abs(x * factor)};
}

void swiglu_problem(Problem& p) {
  const Array gate = p.matrix(p.size("rows"), p.size("cols"));
  const Array up = p.matrix(gate.rows, gate.cols), out = p.matrix(gate.rows, gate.cols);
  p.pass({out, gate, up});
  p.expect(out, [=] {
    const Table g = gate.initial(), u = up.initial();
    return tabulate(g.rows, g.cols, [&](int64_t row, int64_t col) { return gated(g(row, col), "silu", u(row, col)); });
  });
}

void gelu_problem(Problem& p) {
  const Array in = p.matrix(p.size("rows"), p.size("cols")), out = p.matrix(in.rows, in.cols);
  const std::string_view activation = p.choice("form") == "tanh" ? "gelu_tanh" : "gelu";
  p.pass({out, in, p.choice("form")});
  p.expect(out, [=] {
    const Table x = in.initial();
    return tabulate(x.rows, x.cols, [&](int64_t row, int64_t col) { return gated(x(row, col), activation); });
  });
}

void embedding_problem(Problem& p) {
  const Array tokens = p.indices(p.size("tokens"), "vocabulary"), out = p.matrix(tokens.cols, p.size("cols"));
  const double written = p.bytes;
  const Array table = p.matrix(p.size("vocabulary"), out.cols);
  p.bytes = 2 * written;
  p.pass({out, table, tokens});
  p.expect(out, [=] {
    const std::vector<double> picked = tokens.initial().values;
    return reference::copy(table.initial(Rows(picked.begin(), picked.end())));
  });
}

Bounded quotient(double x, double scale) { return {x / scale, 4 * kF32Error * std::abs(x / scale)}; }

void quantize_fp8_problem(Problem& p) {
  const Array in = p.matrix(p.size("rows"), p.size("cols")), out = p.matrix(in.rows, in.cols, DType::f8e4m3);
  const auto scale = static_cast<float>(p.real("scale"));
  p.pass({out, in, scale});
  p.expect(out, [=] {
    const Table x = in.initial();
    return tabulate(x.rows, x.cols, [&](int64_t row, int64_t col) { return quotient(x(row, col), scale); });
  });
}

/// Each row's greatest magnitude over the greatest e4m3.
Expected row_scales(const Table& x) {
  return tabulate(1, x.rows, [&](int64_t, int64_t row) {
    double scale = 0x1p-126;
    for (int64_t col = 0; col < x.cols; ++col) scale = std::max(scale, std::abs(x(row, col)) / 448);
    return Bounded{scale};
  });
}

void quantize_fp8_rows_problem(Problem& p) {
  const Array in = p.matrix(p.size("rows"), p.size("cols")), out = p.matrix(in.rows, in.cols, DType::f8e4m3);
  const Array scales = p.vector(in.rows, DType::f32);
  p.pass({out, scales, in});
  p.expect(out, [=] {
    const Table x = in.initial(), scale = row_scales(x).exact;
    return tabulate(x.rows, x.cols, [&](int64_t row, int64_t col) { return quotient(x(row, col), scale(0, row)); });
  });
  p.expect(scales, [=] { return row_scales(in.initial()); });
}

struct AdamWState {
  Array parameters, mean, mean_square, gradient;
};

/// Makes the arrays of one update, and expects what PyTorch's AdamW does to them.
AdamWState adamw_state(Problem& p, const kernels::AdamW& s) {
  const int64_t n = p.size("n");
  const Array parameters = p.vector(n), mean = p.vector(n, DType::f32);
  const Array mean_square = p.vector(n, DType::f32, [uniform = p.random()](int64_t i) { return std::abs(uniform(i)); });
  p.bytes *= 2;
  const Array gradient = p.vector(n);

  const auto next_mean = [=] {
    const Table m = mean.initial(), g = gradient.initial();
    return tabulate(1, n, [&](int64_t, int64_t i) {
      const double kept = s.beta1 * m(0, i), added = (1 - s.beta1) * g(0, i);
      return Bounded{kept + added, 6 * kF32Error * (std::abs(kept) + std::abs(added))};
    });
  };
  const auto next_mean_square = [=] {
    const Table v = mean_square.initial(), g = gradient.initial();
    return tabulate(1, n, [&](int64_t, int64_t i) {
      const double exact = s.beta2 * v(0, i) + (1 - s.beta2) * g(0, i) * g(0, i);
      return Bounded{exact, 8 * kF32Error * exact};
    });
  };
  p.expect(parameters, [=] {
    const Table before = parameters.initial(), v = next_mean_square().exact;
    const Expected m = next_mean();
    const double step_size = s.learning_rate / (1 - std::pow(s.beta1, s.step));
    const double correction = 1 - std::pow(s.beta2, s.step);
    return tabulate(1, n, [&](int64_t, int64_t i) {
      const double rate = step_size / (std::sqrt(v(0, i) / correction) + s.epsilon);
      const double exact = before(0, i) * (1 - s.learning_rate * s.weight_decay) - rate * m.exact(0, i);
      return Bounded{exact, 3 * (kF32Error * std::abs(before(0, i)) + rate * m.slack(0, i)) +
                                stochastic_slack(parameters.dtype, exact)};
    });
  });
  p.expect(mean, next_mean);
  p.expect(mean_square, next_mean_square);
  return {parameters, mean, mean_square, gradient};
}

void adamw_problem(Problem& p) {
  const kernels::AdamW settings{.step = p.size("step", 1), .learning_rate = p.real("learning_rate")};
  const auto [parameters, mean, mean_square, gradient] = adamw_state(p, settings);
  p.pass({parameters, mean, mean_square, gradient},
         {{"step", settings.step}, {"learning_rate", settings.learning_rate}});
}

enum class Rate : uint8_t { keyword, on_device };

template <Rate kRate>
void adamw_capturable_problem(Problem& p) {
  const kernels::AdamW settings{.step = p.size("step", 1),
                                .learning_rate = static_cast<float>(p.real("learning_rate"))};
  const auto [parameters, mean, mean_square, gradient] = adamw_state(p, settings);
  const Array step = p.vector(1, DType::i64, [=](int64_t) { return settings.step - 1; });
  p.expect(step, [=] { return Expected{{1, 1, {static_cast<double>(settings.step)}}}; });
  if (kRate == Rate::keyword)
    return p.pass({parameters, mean, mean_square, step, gradient}, {{"learning_rate", settings.learning_rate}});
  const Array rate = p.vector(1, DType::f32, [=](int64_t) { return settings.learning_rate; });
  p.pass({parameters, mean, mean_square, step, gradient, rate});
}

}  // namespace

void add_elementwise(Registry& all) {
  add(all,
      {"copy(out, x)", "Copies an array of rank 1 to 4, and casts it to the type of out.",
       "n=65536 dtype=f32|f16|bf16 out=same|f8e4m3|f16|bf16|f32", copy_problem},
      TW_MIXED(copy, Matrix<void>), TW_MIXED(copy, Vector<void>), TW_MIXED(copy, TensorRef<void, 3>),
      TW_MIXED(copy, TensorRef<void, 4>));
  add(all,
      {"relu_add(out, x, y)", "max(x + y, 0), for vectors or matrices.", "n=65536 dtype=f32|f16|bf16",
       relu_add_problem},
      TW_EACH(relu_add, Vector<T>), TW_EACH(relu_add, Matrix<T>));
  add(all, {"transpose(out, x)", "out[j, i] = x[i, j].", "rows=256 cols=256 dtype=f32|f16|bf16", transpose_problem},
      TW_EACH(transpose, Matrix<T>));
  add(all,
      {"swiglu(out, gate, up)", "gate * sigmoid(gate) * up.", "rows=64 cols=1024 dtype=f32|f16|bf16", swiglu_problem},
      TW_MIXED(swiglu, Matrix<void>));
  add(all,
      {"gelu(out, x, form='erf')", "The Gaussian error linear unit.",
       "rows=64 cols=1024 dtype=f32|f16|bf16 form=erf|tanh", gelu_problem},
      TW_MIXED(gelu, Matrix<void>));
  add(all,
      {"embedding(out, table, tokens)", "out[i] = table[tokens[i]].",
       "tokens=64 vocabulary=256 cols=1024 dtype=f32|f16|bf16", embedding_problem},
      TW_MIXED(embedding, Matrix<void>));
  add(all,
      {"quantize_fp8(out, x, scale)", "x / scale, saturated.", "rows=64 cols=1024 scale=0.005 dtype=f32|f16|bf16",
       quantize_fp8_problem},
      TW_EACH(quantize_fp8, Matrix<f8e4m3>, Matrix<const T>));
  add(all,
      {"quantize_fp8_rows(out, scales, x)", "Chooses scales so that x[i] is about out[i] * scales[i].",
       "rows=64 cols=1024 dtype=f32|f16|bf16", quantize_fp8_rows_problem},
      TW_EACH(quantize_fp8_rows, Matrix<f8e4m3>, Vector<float>, Matrix<const T>));

  const std::string adamw_settings = "n=65536 step=10 learning_rate=0.1 dtype=f32|f16|bf16";
  add(all,
      {"adamw(parameters, mean, mean_square, gradient)",
       "One update of the first three. It needs step, counted from 1.", adamw_settings, adamw_problem},
      TW_EACH(adamw, Vector<T>));
  add(all,
      {"adamw_capturable(parameters, mean, mean_square, step, gradient)",
       "adamw for CUDA graphs. step is one int64 on the device, which starts at 0 and counts the updates.",
       adamw_settings, adamw_capturable_problem<Rate::keyword>},
      TW_EACH_CAPTURABLE(const kernels::AdamW&));
  all.back().main_kernel = "adamw_capturable";
  add(all,
      {"adamw_scheduled(parameters, mean, mean_square, step, gradient, learning_rate)",
       "adamw_capturable, whose learning_rate is one f32 on the device.", adamw_settings,
       adamw_capturable_problem<Rate::on_device>},
      TW_EACH_CAPTURABLE(Vector<const float>));
  all.back().main_kernel = "adamw_capturable";
}

}  // namespace tw::cli
