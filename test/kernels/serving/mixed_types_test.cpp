// Arrays whose types differ, and norms over heads.
#include <tilewright/any_view.h>
#include <tilewright/kernels/elementwise.h>
#include <tilewright/kernels/model.h>

#include <numeric>

#include "test/kernels/attention/problem.h"
#include "test/kernels/tables.h"

namespace tw::test {
namespace {

using Catch::Contains;

constexpr float kEpsilon = 1e-5F;

/// Values that only f32 holds.
Table fine(int64_t rows, int64_t cols, unsigned seed) { return scaled(random_table(rows, cols, seed), 1 + 0x1p-13); }

/// Of each `size` columns.
cli::Expected rms_norm_of(const Table& x, const Table& weight) {
  const int64_t size = weight.cols;
  return tabulate(x.rows, x.cols, [&](int64_t row, int64_t col) {
    const double squares = sum_over(size, [&](int64_t i) { return std::pow(x(row, col / size * size + i), 2); });
    const double exact =
        x(row, col) / std::sqrt(squares / static_cast<double>(size) + kEpsilon) * weight(0, col % size);
    return std::pair(exact, sum_error(size) * std::abs(exact));
  });
}

void doubled(View<void, 1> out, View<const void, 2> in) {
  out.store({0}, 2 * in[1].narrow(0, 1, 2).load<double>({0}, {3}, 5));
}

}  // namespace

TEST_CASE("a view of void takes any element type, and is compiled for each") {
  on_each_device([&](Device device) {
    const Kernel kernel("doubled", doubled);
    const auto bytes = device.upload(std::vector<int8_t>{0, 0, 0, 0, 1, -2, 3, 4});
    const auto halves = device.upload(std::vector{f16(0), f16(0), f16(0), f16(0), f16(0.25), f16(1.75)});
    const auto floats = device.allocate<float>(3);
    const auto whole = device.allocate<int64_t>(3);
    kernel.launch(device, {1}, floats.view(3), bytes.view(2, 4));
    CHECK(floats.download() == std::vector<float>{-4, 6, 10});
    const TensorRef<const void, 2> erased(halves.data(), DType::f16, {2, 3}, {3, 1});
    kernel.launch(device, {1}, whole.view(3), erased);
    CHECK(whole.download() == std::vector<int64_t>{0, 3, 10});

    const Kernel picky("picky", [](View<const void, 2> in) { in.visit<float, bf16>([](const auto&) {}); });
    CHECK_THROWS_WITH(picky.launch(device, {1}, erased), Contains("holds f16"));
  });
}

TEST_CASE("copy casts, and takes up to four dimensions in any order") {
  const Table x = scaled(fine(6, 35, 1), 200);
  on_each_device([&](Device device) {
    const Operand<float> in(device, x, Layout::padded);
    const auto check = [&]<class T>(T) {
      const Operand<T> out(device, x.rows, x.cols, Layout::column_major);
      kernels::copy(device, out.matrix(), in.matrix());
      out.expect(reference::copy(x));
    };
    check(bf16());
    check(f8e4m3());
    check(double());

    std::vector<int64_t> numbers(size_t{2} * 3 * 5 * 7);
    std::iota(numbers.begin(), numbers.end(), 0);
    const auto from = device.upload(numbers);
    const auto to = device.allocate<int32_t>(numbers.size());
    const std::array<int64_t, 4> strides{105, 35, 7, 1};
    for (const std::vector<int>& order : {std::vector{0, 1, 2, 3}, {0, 2, 1, 3}, {3, 2, 1, 0}, {2, 3, 0, 1}}) {
      const auto permuted = from.view(2, 3, 5, 7).permute(order);
      kernels::copy(device, TensorRef<int32_t, 4>(to.data(), permuted.sizes()), permuted);
      std::vector<int32_t> expected(numbers.size());
      for (int64_t i = 0; i < std::ssize(expected); ++i)
        for (int64_t d = 3, rest = i; d >= 0; rest /= permuted.sizes()[d--])
          expected[i] += static_cast<int32_t>(rest % permuted.sizes()[d] * strides[order[d]]);
      CHECK(to.download() == expected);
    }
  });
}

TEST_CASE("the norms take f32 gains and residuals beside narrow activations") {
  const int64_t cols = GENERATE(40, 1024);
  const Table x = random_table(3, cols), before = fine(3, cols, 2), weight = fine(1, cols, 3),
              bias = random_table(1, cols, 4);
  const Table sums = tabulate(3, cols, [&](int64_t row, int64_t col) {
                       return std::pair(cli::round_to(DType::f32, x(row, col) + before(row, col)), 0.0);
                     }).exact;
  on_each_device([&](Device device) {
    const Operand<bf16> in(device, x), biases(device, bias);
    const Operand<float> gains(device, weight), residual(device, before), wide(device, 3, cols);
    const Operand<f16> out(device, 3, cols);
    kernels::rms_norm(device, wide.matrix(), in.matrix(), gains.vector());
    wide.expect(rms_norm_of(x, weight));
    kernels::layer_norm(device, wide.matrix(), in.matrix(), gains.vector(), biases.vector());
    wide.expect(reference::layer_norm(x, weight, bias, kEpsilon));
    kernels::add_rms_norm(device, out.matrix(), residual.matrix(), in.matrix(), gains.vector());
    residual.expect({sums});
    out.expect(rms_norm_of(sums, weight));
  });
}

TEST_CASE("the norms take the heads of a fused buffer, in place") {
  constexpr int64_t kSize = 32;
  const auto [tokens, heads] = GENERATE(table<int64_t, int64_t>({{2, 5}, {37, 2}}));
  // The last head of each token is not a query.
  const Table x = random_table(tokens, (heads + 1) * kSize), weight = fine(1, kSize, 2);
  const auto of_queries = [&, heads = heads](cli::Expected all) {
    for (int64_t row = 0; row < x.rows; ++row)
      std::copy_n(&x.values[row * x.cols + heads * kSize], kSize, &all.exact.values[row * x.cols + heads * kSize]);
    return all;
  };
  cli::Expected by_layer_norm =
      reference::layer_norm({x.rows * (heads + 1), kSize, x.values}, weight, weight, kEpsilon);
  by_layer_norm = {{x.rows, x.cols, by_layer_norm.exact.values}, {x.rows, x.cols, by_layer_norm.slack.values}};
  on_each_device([&, heads = heads](Device device) {
    const Operand<bf16> fused(device, x), other(device, x);
    const Operand<float> gains(device, weight);
    const auto queries = [&](const Operand<bf16>& all) { return by_token(all, heads + 1).narrow(1, 0, heads); };
    kernels::rms_norm(device, queries(fused), queries(fused), gains.vector());
    fused.expect(of_queries(rms_norm_of(x, weight)));
    kernels::layer_norm(device, queries(other), queries(other), gains.vector(), gains.vector());
    other.expect(of_queries(by_layer_norm));
  });
}

TEST_CASE("rope, swiglu and embedding mix types, and refuse those that are not floats") {
  const Table x = random_table(2, 8), y = fine(2, 8, 2);
  on_each_device([&](Device device) {
    const Operand<bf16> narrow(device, x);
    const Operand<float> wide(device, y), out(device, 2, 8), table(device, Table{1, 8, {0, 0, 0, 0, 1, 1, 1, 1}});
    const Indices zeros(device, {0, 0}), swapped(device, {1, 0});
    const auto expect = [&](auto element) {
      out.expect(tabulate(2, 8, [&](int64_t row, int64_t col) {
        return std::pair(element(row, col), 2e-5 * std::abs(element(row, col)));
      }));
    };
    kernels::rope(device, by_token(out, 1), by_token(narrow, 1), zeros.vector(), table.matrix());
    expect([&](int64_t row, int64_t col) { return col < 4 ? -x(row, col + 4) : x(row, col - 4); });
    kernels::swiglu(device, out.matrix(), narrow.matrix(), wide.matrix());
    expect([&](int64_t row, int64_t col) { return x(row, col) / (1 + std::exp(-x(row, col))) * y(row, col); });
    kernels::embedding(device, out.matrix(), narrow.matrix(), swapped.vector());
    expect([&](int64_t row, int64_t col) { return x(1 - row, col); });
    CHECK_THROWS_WITH(kernels::gelu(device, out.matrix(), view<int32_t>(nullptr, 2, 8)), Contains("`in` holds i32"));
  });
}

}  // namespace tw::test
