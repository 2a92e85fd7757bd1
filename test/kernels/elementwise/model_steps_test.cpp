// swiglu, gelu, embedding and quantize_fp8.
#include <tilewright/kernels/model.h>

#include <numbers>

#include "test/kernels/tables.h"

namespace tw::test {
namespace {

using Catch::Contains;
using kernels::Config;

template <class T>
void check_activations(const Table& x, Layout layout) {
  CAPTURE(x.rows, x.cols, layout);
  const Table up = random_table(x.rows, x.cols, 2);
  // Each is x times a gate from 0 to 1.
  const auto gated = [&](auto gate, bool times_up) {
    return tabulate(x.rows, x.cols, [&](int64_t row, int64_t col) {
      const double factor = x(row, col) * (times_up ? up(row, col) : 1);
      return std::pair{factor * gate(x(row, col)), std::abs(factor) * 8 * kRounding};
    });
  };
  on_each_device([&](Device device) {
    const Operand<T> in(device, x, layout), other(device, up), out(device, x.rows, x.cols, layout);
    kernels::swiglu(device, out.matrix(), in.matrix(), other.matrix());
    out.expect(gated([](double v) { return 1 / (1 + std::exp(-v)); }, true));
    kernels::gelu(device, out.matrix(), in.matrix());
    out.expect(gated([](double v) { return std::erfc(-v / std::numbers::sqrt2) / 2; }, false));
    kernels::gelu(device, in.matrix(), in.matrix(), kernels::GeluForm::tanh);
    in.expect(gated(
        [](double v) { return (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (v + 0.044715 * v * v * v))) / 2; },
        false));
  });
}

template <class T>
void check_embedding(const std::vector<int32_t>& tokens, int64_t cols, Layout layout, const Config& config = {}) {
  CAPTURE(cols, layout);
  const Table table = random_table(7, cols);
  on_each_device([&](Device device) {
    const Operand<T> in(device, table, layout), out(device, std::ssize(tokens), cols, layout);
    const Indices picks(device, tokens);
    kernels::embedding(device, out.matrix(), in.matrix(), picks.vector(), config);
    out.expect(tabulate(std::ssize(tokens), cols, [&](int64_t row, int64_t col) {
      return std::pair{tokens[row] < 0 ? 0 : table(tokens[row], col), 0.0};
    }));
  });
}

template <class T>
void check_quantize(const Table& x, Layout layout, const Config& config = {}) {
  CAPTURE(x.rows, x.cols, layout);
  const cli::Expected scales = tabulate(1, x.rows, [&](int64_t, int64_t row) {
    double scale = 0x1p-126;
    for (int64_t col = 0; col < x.cols; ++col) scale = std::fmax(scale, std::abs(x(row, col)) / 448);
    return std::pair{scale, 0.0};
  });
  const auto divided_by = [&](auto scale) {
    return tabulate(x.rows, x.cols, [&](int64_t row, int64_t col) {
      const double exact = x(row, col) / scale(row);
      return std::pair{exact, 4 * kRounding * std::abs(exact)};
    });
  };
  on_each_device([&](Device device) {
    const Operand<T> in(device, x, layout);
    const Operand<f8e4m3> out(device, x.rows, x.cols, layout);
    const Operand<float> chosen(device, 1, x.rows, layout);
    kernels::quantize_fp8_rows(device, out.matrix(), chosen.vector(), in.matrix(), config);
    chosen.expect(scales);
    out.expect(divided_by([&](int64_t row) { return scales.exact(0, row); }));
    constexpr float kSaturating = 0.007F;
    kernels::quantize_fp8(device, out.matrix(), in.matrix(), kSaturating);
    out.expect(divided_by([&](int64_t) { return kSaturating; }));
  });
}

}  // namespace

TEST_CASE("swiglu and gelu") {
  check_activations<bf16>(random_table(2, 2304), Layout::dense);
  check_activations<f16>(random_table(70, 9), Layout::column_major);
  check_activations<float>(random_table(5, 131), Layout::padded);
  check_activations<float>({1, 8, {-1e30, -100, -9, -1e-20, 9, 1e30, INFINITY, NAN}}, Layout::backward);
  check_activations<float>(random_table(0, 3), Layout::dense);
}

TEST_CASE("activations keep their relative accuracy far out on the negative side") {
  const auto grid = [](double end) {
    return tabulate(1, 256, [&](int64_t, int64_t i) { return std::pair{end * (i + 1) / 256, 0.0}; }).exact;
  };
  const auto expect = [](const Operand<float>& out, const Table& x, double error, auto gate) {
    out.expect(tabulate(1, x.cols, [&](int64_t, int64_t i) {
      const double exact = x(0, i) * gate(x(0, i));
      return std::pair{exact, error * std::abs(exact)};
    }));
  };
  const auto normal_cdf = [](double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; };
  on_each_device([&](Device device) {
    const Operand<float> out(device, 1, 256), ones(device, Table{1, 256, std::vector(256, 1.0)});
    for (const auto& [end, error] : {std::pair{-6.0, 2e-5}, {-12.5, 1e-3}}) {
      const Operand<float> in(device, grid(end));
      kernels::gelu(device, out.matrix(), in.matrix());
      expect(out, grid(end), error, normal_cdf);
    }
    const Operand<float> near(device, grid(-9)), far(device, grid(-80));
    kernels::gelu(device, out.matrix(), near.matrix(), kernels::GeluForm::tanh);
    expect(out, grid(-9), 2e-5, [](double x) {
      return 1 / (1 + std::exp(-2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    });
    kernels::swiglu(device, out.matrix(), far.matrix(), ones.matrix());
    expect(out, grid(-80), 2e-5, [](double x) { return 1 / (1 + std::exp(-x)); });
  });
}

TEST_CASE("embedding") {
  check_embedding<bf16>({6, 0, -1, 6}, 4096, Layout::dense);
  check_embedding<f16>({1, 2, -7, 5, 0}, 37, Layout::padded);
  check_embedding<float>({4, 2, 6}, 100, Layout::backward, {.tile_rows = 2, .tile_cols = 32});
  check_embedding<float>({}, 5, Layout::dense);
}

TEST_CASE("quantize_fp8") {
  check_quantize<bf16>(random_table(3, 4096), Layout::dense);
  check_quantize<f16>(random_table(19, 93), Layout::padded);
  check_quantize<float>(random_table(5, 300), Layout::backward, {.tile_rows = 2, .tile_cols = 96});
  check_quantize<float>({3, 2, {0, 0, NAN, -3, 0x1p-130, 0x1p-140}}, Layout::dense);
  check_quantize<float>({3, 2, {0x1p127, -0x1p120, 0x1p-100, 0x1p-103, 0x1p100, 0x1p-100}}, Layout::dense);
}

TEST_CASE("a token outside the embedding table is reported") {
  on_each_device([&](Device device) {
    const Operand<float> table(device, random_table(7, 8)), out(device, 2, 8);
    const Indices tokens(device, {6, 7});
    CHECK_THROWS_WITH((kernels::embedding(device, out.matrix(), table.matrix(), tokens.vector()), device.synchronize()),
                      Contains("token 7 is outside a table of 7"));
  });
}

TEST_CASE("the elementwise steps of a model refuse wrong sizes and settings") {
  const Device device = devices().front();
  const Operand<float> a(device, 2, 6), b(device, 2, 5);
  const Operand<f8e4m3> bytes(device, 2, 6);
  const Indices two(device, {0, 1});
  CHECK_THROWS_WITH(kernels::swiglu(device, a.matrix(), a.matrix(), b.matrix()), Contains("`up`"));
  CHECK_THROWS_WITH(kernels::embedding(device, a.matrix(), b.matrix(), two.vector()), Contains("`out`"));
  CHECK_THROWS_WITH(kernels::quantize_fp8(device, bytes.matrix(), a.matrix(), 0.0F), Contains("`scale` is 0"));
}

}  // namespace tw::test
