// Derived backward passes against central differences of their forward kernels, in f64.
#include <cmath>
#include <numeric>

#include "test/frontend/autodiff/finite_differences.h"
#include "test/support/devices.h"

namespace tw::test {
namespace {

using Catch::Contains;
using Out = View<double, 2>;
using In = View<const double, 2>;
using Body = void (*)(Out, In, In);
using Sizes = std::array<int64_t, 2>;

struct Problem {
  Grid grid;
  Sizes out, x, w;
};

double inner(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// Checks each input's gradient along a random direction. `sim` also finds any race, which an unordered sum would be.
void check_backward(Body body, const Problem& p) {
  const Kernel forward("subject", body);
  const Backward backward("subject", body);
  const auto random = [](Sizes sizes, unsigned seed) { return random_values(sizes[0] * sizes[1], -1, 1, seed); };
  const auto on = [](const Device& device, const std::vector<double>& values, Sizes sizes) {
    return device.upload(values).view(sizes[0], sizes[1]);
  };
  const std::array inputs{random(p.x, 1), random(p.w, 2)}, directions{random(p.x, 3), random(p.w, 4)};
  const std::vector<double> d_out = random(p.out, 5);
  const auto loss = [&](int which, double step) {
    const Device device = Device::open("interp");
    auto moved = inputs;
    for (size_t i = 0; i < moved[which].size(); ++i) moved[which][i] += step * directions[which][i];
    const auto out = device.upload(std::vector<double>(d_out.size()));
    forward.launch(device, p.grid, out.view(p.out[0], p.out[1]), on(device, moved[0], p.x), on(device, moved[1], p.w));
    return inner(out.download(), d_out);
  };
  const std::array slopes{(loss(0, 1e-6) - loss(0, -1e-6)) / 2e-6, (loss(1, 1e-6) - loss(1, -1e-6)) / 2e-6};

  for (const Device& device : devices()) {
    INFO("on " << device.name());
    if (device.name() == "sim:sm_80") continue;
    const auto d_x = device.upload(std::vector<double>(inputs[0].size(), NAN));
    const auto d_w = device.upload(std::vector<double>(inputs[1].size(), NAN));
    backward.launch(device, p.grid, with_grad(on(device, d_out, p.out), on(device, d_out, p.out)),
                    with_grad(on(device, inputs[0], p.x), d_x.view(p.x[0], p.x[1])),
                    with_grad(on(device, inputs[1], p.w), d_w.view(p.w[0], p.w[1])));
    CHECK(inner(d_x.download(), directions[0]) == Approx(slopes[0]).epsilon(1e-6).margin(1e-7));
    CHECK(inner(d_w.download(), directions[1]) == Approx(slopes[1]).epsilon(1e-6).margin(1e-7));
  }
}

/// With no epsilon, the rows past the last are NaN.
void normalize(Out out, In x, In w) {
  auto top = program_id(0) * 2;
  auto scaled = x.load({top, 0}, {2, 16}) * w.load({0, 0}, {16});
  out.store({top, 0}, scaled * rsqrt(sum(scaled * scaled, axis(1), keep_dims)) * w.load({1, 0}, {16}));
}

Real product_of(const Index& row, const Index& col, In x, In w, Real (*prologue)(const Real&, Location)) {
  auto acc = zeros<double>({8, 4});
  for (auto k : range(0, x.size(1), 4)) {
    auto a = x.load({row, k}, {8, 4});
    acc += dot(prologue ? prologue(a, Location::here()) : a, w.load({k, col}, {4, 4}));
  }
  return acc;
}

TEST_CASE("the backward pass of row-wise kernels") {
  check_backward(normalize, {3, {5, 13}, {5, 13}, {2, 13}});
  check_backward(normalize, {300, {599, 3}, {599, 3}, {3, 3}});
  check_backward(normalize, {1, {2, 16}, {2, 16}, {2, 16}});
  // Some rows are left out, and then all.
  check_backward(normalize, {2, {7, 13}, {7, 13}, {2, 13}});
  check_backward(normalize, {0, {7, 13}, {7, 13}, {2, 13}});
}

TEST_CASE("the backward pass of kernels that loop over rows, or over parts of a row") {
  check_backward(
      [](Out out, In x, In w) {
        for (auto row : range(program_id(0), x.size(0), num_programs(0))) {
          auto z = x[row].load({0}, {8}, -INFINITY) + w[0].load({0}, {8});
          auto e = exp(z - max(z));
          out[row].store({0}, e / sum(e));
        }
      },
      {3, {7, 6}, {7, 6}, {1, 6}});
  check_backward(
      [](Out out, In x, In w) {
        auto row = program_id(0);
        return_if(row >= x.size(0));
        Real squares = 0;
        for (auto k : range(0, x.size(1), 4)) squares += sum(pow(x.load({row, k}, {4}), 2));
        for (auto k : range(0, x.size(1), 4))
          out.store({row, k}, x.load({row, k}, {4}) * w.load({0, k}, {4}) * rsqrt(squares));
      },
      {6, {5, 11}, {5, 11}, {1, 11}});
}

TEST_CASE("the backward pass of inputs that programs share in different ways") {
  // By rows and by columns.
  check_backward(
      [](Out out, In x, In w) {
        auto top = program_id(1) * 2, left = program_id(0) * 4;
        out.store({top, left}, sin(x.load({top, 0}, {2, 1}) * w.load({0, left}, {1, 4}) + x.load({top, 1})));
      },
      {{3, 4}, {7, 10}, {7, 2}, {1, 10}});
  // Windows that overlap, and a branch.
  check_backward(
      [](Out out, In x, In w) {
        auto row = program_id(1), left = program_id(0) * 4;
        auto y = zeros<double>({4});
        for (int tap = 0; tap < 3; ++tap) y += x.load({row, left + tap - 1}, {4}) * w.load({0, tap});
        when(row == 1, [&] { out.store({row, left}, tanh(y)); }).otherwise([&] { out.store({row, left}, y); });
      },
      {{4, 3}, {3, 15}, {3, 15}, {1, 3}});
  // Rows that the data choose, and an output that is a sum.
  check_backward(
      [](Out out, In x, In w) {
        auto own = x.load({program_id(0), 0}, {4});
        out.atomic_add({program_id(0) % 2, 0}, own * w.load({argmax(own), 0}, {4}));
      },
      {9, {2, 4}, {9, 4}, {5, 4}});
  // A loop that counts down, a store that one program makes, and a custom rule.
  check_backward(
      [](Out out, In x, In w) {
        const auto sine =
            custom_vjp([](const Real& a) { return sin(a); }, [](auto dy, auto, auto a) { return dy * cos(a); });
        for (auto left : range(4, -1, -4))
          out.store({program_id(0), left}, sine(x.load({program_id(0), left}, {4}) * w.load({0, left}, {4})));
        when(program_id(0) == 1, [&] { out.store({3, 0}, sine(w.load({0, 0}, {8}))); });
      },
      {3, {4, 7}, {3, 7}, {1, 7}});
  // Each side of a branch stores in other iterations.
  check_backward(
      [](Out out, In x, In w) {
        for (auto row : range(x.size(0))) {
          auto y = x.load({row, 0}, {4}) * w.load({0, 0}, {4});
          when(sum(y) > 0, [&] { out.store({row, 0}, sin(y)); }).otherwise([&] { out.store({row, 0}, y); });
        }
      },
      {1, {5, 4}, {5, 4}, {1, 4}});
  // Two halves of one array, and an input that is not used.
  check_backward(
      [](Out out, In x, In) {
        auto row = num_programs(0) - 1 - program_id(0), half = x.size(1) / 2;
        auto a = x.narrow(1, 0, half).load({row, 0}, {8}), b = x.narrow(1, half, half).load({row, 0}, {8});
        out.narrow(1, 0, half).store({row, 0}, a * sigmoid(b));
        out.narrow(1, half, half).store({row, 0}, a - b);
      },
      {3, {3, 10}, {3, 10}, {1, 1}});
}

TEST_CASE("many shared inputs each get their own sum") {
  using Weights = View<const float, 1>;
  const Backward backward(
      "subject", [](View<float, 2> out, Weights a, Weights b, Weights shorter, Weights c, Weights d, Weights e) {
        auto y = zeros<float>({40});
        int factor = 0;
        for (const Weights& each : {a, b, shorter, c, d, e}) y += ++factor * each.load({0}, {40});
        out.store({program_id(0), 0}, y);
      });
  constexpr int64_t kCols = 37, kShort = 35;
  for (const int64_t rows : {3, 100, 200, 2200}) {
    // Small integers, whose sums are exact in any order.
    std::vector<float> d_out(rows * kCols), totals(kCols);
    for (size_t i = 0; i < d_out.size(); ++i) totals[i % kCols] += d_out[i] = static_cast<float>(i * i % 11);
    std::vector<float> expected(7 * kCols, -1);
    for (int64_t col = 0; col < kCols; ++col) {
      for (const int which : {0, 1, 3, 4}) expected[which * kCols + col] = static_cast<float>(which + 1) * totals[col];
      if (col < kShort) expected[2 * kCols + col] = 3 * totals[col];
      expected[5 * kCols + 2 * col] = 6 * totals[col];
    }
    for (const Device& device : devices()) {
      CAPTURE(rows, device.name());
      const auto values = device.upload(totals), gradients = device.upload(std::vector<float>(7 * kCols, -1));
      const auto input = [&](int which, int64_t size = kCols, int64_t stride = 1) {
        return with_grad(view(values.data(), size), view(gradients.data() + which * kCols, {size}, {stride}));
      };
      const auto matrix = device.upload(d_out).view(rows, kCols);
      backward.launch(device, rows, with_grad(matrix, matrix), input(0), input(1), input(2, kShort), input(3), input(4),
                      input(5, kCols, 2));
      CHECK(gradients.download() == expected);
    }
  }
}

TEST_CASE("the backward pass of matmuls") {
  const Body grouped = [](Out out, In x, In w) {
    auto [row, col] = grouped_order(program_id(0), ceil_div(out.size(0), 8), ceil_div(out.size(1), 4), 2);
    out.store({row * 8, col * 4}, tanh(product_of(row * 8, col * 4, x, w, nullptr)));
  };
  check_backward(grouped, {9, {21, 10}, {21, 9}, {9, 10}});
  // A grid that ends early, and a right operand that is longer than the loop.
  check_backward(grouped, {7, {21, 10}, {21, 8}, {11, 10}});
  // A prologue that is not 0 at 0, and an epilogue that loads an operand again.
  check_backward(
      [](Out out, In x, In w) {
        auto row = program_id(1) * 8, col = program_id(0) * 4;
        out.store({row, col}, sin(product_of(row, col, x, w, cos<double>) + w.load({0, col}, {4})));
      },
      {{3, 2}, {13, 10}, {13, 9}, {9, 10}});
  // A norm before two dots that share an operand.
  check_backward(
      [](Out out, In x, In w) {
        auto row = program_id(0) / 2 * 8, col = program_id(0) % 2 * 4;
        auto squares = zeros<double>({8, 1}), gate = zeros<double>({8, 4}), up = gate;
        for (auto k : range(0, x.size(1), 4)) squares += sum(pow(x.load({row, k}, {8, 4}), 2), axis(1), keep_dims);
        for (auto k : range(0, x.size(1), 4)) {
          auto a = x.load({row, k}, {8, 4}) * rsqrt(squares);
          gate = dot(a, transpose(w.load({col, k}, {4, 4})), gate);
          up = dot(a, w.transposed().load({k, col + 8}, {4, 4}), up);
        }
        out.store({row, col}, sigmoid(gate) * up);
      },
      {4, {13, 8}, {13, 9}, {16, 9}});
}

/// The backward pass cuts a tile this large, by columns unless the epilogue mixes them.
template <bool kMixesColumns>
void large_tile(Out out, In x, In w) {
  auto acc = zeros<double>({72, 256});
  for (auto k : range(0, x.size(1), 2)) acc += dot(x.load({0, k}, {72, 2}), w.load({k, 0}, {2, 256}));
  acc = acc * sin(cast<double>(arange(256) + 3 * arange(72).as_column())) + w.load({0, 0}, {256});
  out.store({0, 0}, kMixesColumns ? acc * sum(acc, axis(1), keep_dims) : acc * acc);
}

TEST_CASE("the backward pass of a matmul with a large tile") {
  check_backward(large_tile<false>, {1, {50, 140}, {50, 3}, {3, 140}});
  check_backward(large_tile<true>, {1, {50, 140}, {50, 3}, {3, 140}});
}

template <class T>
void linear(View<T, 3> out, View<T, 3> before, View<const T, 3> x, View<const T, 3> w, View<const T, 1> bias) {
  auto batch = program_id(2), row = program_id(1) * 128, col = program_id(0) * 64;
  auto acc = zeros<float>({128, 64});
  for (auto k : range(0, x.size(2), 32))
    acc = dot(x[batch].load({row, k}, {128, 32}), w[batch].load({k, col}, {32, 64}), acc);
  acc += bias.load({col}, {64});
  before.store({batch, row, col}, cast<T>(acc));
  out.store({batch, row, col}, cast<T>(maximum(acc, 0)));
}

TEST_CASE("a batched matmul in bf16 reads its saved result, or computes it again") {
  constexpr int kBatch = 2, kRows = 72, kCols = 80, kDepth = 48;
  const auto integers = [](int count, unsigned seed) {
    std::vector<bf16> values;
    for (const double value : random_values(count, -1.5, 1.5, seed)) values.emplace_back(std::round(value));
    return values;
  };
  const auto x = integers(kBatch * kRows * kDepth, 1), w = integers(kBatch * kDepth * kCols, 2);
  const auto bias = integers(kCols, 3), d_out = integers(kBatch * kRows * kCols, 4);
  std::vector<float> d_x(x.size()), d_w(w.size()), d_bias(kCols);
  for (int at = 0; at < std::ssize(d_out); ++at) {
    const int row = at / kCols, col = at % kCols, first = row / kRows * kDepth * kCols + col;
    float total = bias[col];
    for (int k = 0; k < kDepth; ++k) total += x[row * kDepth + k] * w[first + k * kCols];
    const float gradient = total > 0 ? static_cast<float>(d_out[at]) : 0;
    d_bias[col] += gradient;
    for (int k = 0; k < kDepth; ++k) {
      d_x[row * kDepth + k] += gradient * w[first + k * kCols];
      d_w[first + k * kCols] += gradient * x[row * kDepth + k];
    }
  }
  const Kernel forward("linear", linear<bf16>);
  const Backward backward("linear", linear<bf16>);
  on_each_device([&](const Device& device) {
    const auto result = [&] { return device.allocate<bf16>(d_out.size()).view(kBatch, kRows, kCols); };
    const auto out = result(), before = result(), dy = device.upload(d_out).view(kBatch, kRows, kCols);
    const auto a = device.upload(x).view(kBatch, kRows, kDepth), b = device.upload(w).view(kBatch, kDepth, kCols);
    const auto shift = device.upload(bias).view(kCols);
    const Grid grid(2, 1, kBatch);
    forward.launch(device, grid, out, before, a, b, shift);
    const auto check = [&](const auto& second, bool has_dot) {
      const auto d_a = device.allocate<bf16>(x.size());
      const auto d_b = device.allocate<float>(w.size()), d_shift = device.allocate<float>(kCols);
      const auto arguments =
          std::tuple(with_grad(out, dy), second, with_grad(a, d_a.view(kBatch, kRows, kDepth)),
                     with_grad(b, d_b.view(kBatch, kDepth, kCols)), with_grad(shift, d_shift.view(kCols)));
      std::apply([&](const auto&... each) { backward.launch(device, grid, each...); }, arguments);
      CHECK(std::ranges::equal(d_a.download(), d_x, [](bf16 got, float wanted) { return float{got} == wanted; }));
      CHECK(d_b.download() == d_w);
      CHECK(d_shift.download() == d_bias);
      const auto kernels =
          std::apply([&](const auto&... each) { return backward.compile(device, grid, each...); }, arguments);
      REQUIRE(kernels.size() == 1);
      CHECK((kernels[0].text(Stage::tile).find("tile.dot") != std::string::npos) == has_dot);
    };
    check(before, true);
    check(saved(before), false);
  });
}

using Floats = std::vector<float>;

/// The gradient of the sum of `out`, for a kernel of one program that also stores `kept`, which is saved.
template <class T>
Floats slopes_with_saved(void (*body)(View<float, 1>, View<T, 1>, View<const float, 1>), const Floats& values,
                         int64_t kept_size) {
  const Device device = Device::open("interp");
  const int64_t size = std::ssize(values);
  const auto x = device.upload(values).view(size), out = device.allocate<float>(size).view(size);
  const auto kept = device.allocate<T>(kept_size).view(kept_size);
  const auto d_x = device.allocate<float>(size);
  Kernel("saving", body).launch(device, 1, out, kept, x);
  Backward("saving", body)
      .launch(device, 1, with_grad(out, device.upload(Floats(size, 1)).view(size)), saved(kept),
              with_grad(x, d_x.view(size)));
  return d_x.download();
}

TEST_CASE("a maximum that was rounded to be saved still finds its operand") {
  const auto relu = [](View<float, 1> out, View<bf16, 1> kept, View<const float, 1> x) {
    auto y = maximum(x.load({0}, {2}), 0);
    kept.store({0}, cast<bf16>(y));
    out.store({0}, y);
  };
  CHECK(slopes_with_saved(+relu, {-1, 0.1F}, 2) == Floats{0, 1});
  const auto largest = [](View<float, 1> out, View<bf16, 1> kept, View<const float, 1> x) {
    auto y = max(x.load({0}, {2}), axis(0), keep_dims);
    kept.store({0}, cast<bf16>(y));
    out.store({0}, y);
  };
  CHECK(slopes_with_saved(+largest, {-1, 0.1F}, 1) == Floats{0, 1});
}

TEST_CASE("a saved tile is computed again if memory does not hold all that matters of it") {
  const auto log_sum_exp = [](View<float, 1> out, View<float, 1> kept, View<const float, 1> x) {
    auto z = x.load({0}, {4}, -INFINITY) * 2;
    kept.store({0}, z);
    out.store({0}, log(sum(exp(z))));
  };
  CHECK(slopes_with_saved(+log_sum_exp, {0, 0}, 2) == Floats{1, 1});
  const auto overwritten = [](View<float, 1> out, View<float, 1> kept, View<const float, 1> x) {
    auto z = x.load({0}, {2}) + 1;
    kept.store({0}, z);
    kept.store({1}, 0);
    out.store({0}, z * z);
  };
  CHECK(slopes_with_saved(+overwritten, {1, 2}, 2) == Floats{4, 6});
}

TEST_CASE("a kernel may not read back what it stored through a pointer that a loop advances") {
  const Backward backward("staged", [](View<float, 1> out, Ptr<float> staged, View<const float, 1> x) {
    auto next = staged;
    for (auto i : range(2)) {
      store(next, x.load({i}));
      next += 1;
    }
    out.store({0}, load(staged + arange(2)));
  });
  const Device device = Device::open("interp");
  const auto array = [&] { return device.allocate<float>(2).view(2); };
  CHECK_THROWS_WITH(
      backward.launch(device, 1, with_grad(array(), array()), device.allocate<float>(2), with_grad(array(), array())),
      Contains("also writes"));
}

TEST_CASE("new sizes compile nothing, and an integer that places a block is heeded") {
  const Backward backward("shifted", [](View<float, 1> out, View<const float, 1> x, Index shift) {
    auto at = program_id(0) * 16;
    out.store({at}, 2 * x.load({at + shift}, {16}));
  });
  const Device device = Device::open("sim");
  const auto run = [&](int size, int shift) {
    const auto ones = device.upload(std::vector<float>(size, 1)).view(size);
    const auto gradient = device.upload(std::vector<float>(size, 7));
    backward.launch(device, size / 16, with_grad(view(static_cast<float*>(nullptr), size), ones),
                    with_grad(ones, gradient.view(size)), shift);
    std::vector<float> expected(size, 2);
    std::fill_n(expected.begin(), shift, 0);
    CHECK(gradient.download() == expected);
  };
  run(32, 0);
  const int64_t traces = compile_counts().traces;
  run(80, 0);
  CHECK(compile_counts().traces == traces);
  run(80, 16);
}

/// The error must name the line of this call.
void refuses(const std::string& words, Body body, int line = __builtin_LINE()) {
  const Device device = Device::open("interp");
  const auto pair = [&] {
    return with_grad(device.allocate<double>(16).view(4, 4), device.allocate<double>(16).view(4, 4));
  };
  CHECK_THROWS_WITH(Backward("refused", body).launch(device, 2, pair(), pair(), pair()),
                    Contains(words) && Contains("backward_test.cpp:" + std::to_string(line) + ": error"));
}

// clang-format off

TEST_CASE("a kernel whose backward pass cannot be derived is refused at its line") {
  refuses("stored twice", [](Out out, In x, In) { out.store({0, 0}, x.load({0, 0}, {4})); });
  refuses("stored twice", [](Out out, In x, In) { out.store({0, program_id(0)}, x.load({0, 0}, {2})); });
  refuses("stored twice", [](Out out, In x, In) { for (auto i : range(2)) out.store({program_id(0), 0}, x.load({i, 0})); });
  refuses("stored twice", [](Out out, In x, In) { for (int i : {0, 1}) out.store({program_id(0), i}, x.load({i, 0}, {2})); });
  refuses("stored twice", [](Out out, In x, In) { out.store({0, minimum(program_id(0) * 3, 1)}, x.load({0, 0}, {3})); });
  refuses("stored twice", [](Out out, In x, In) { when(program_id(0) < 2, [&] { out.store({0, 0}, x.load({0, 0})); }); });
  refuses("stored twice", [](Out out, In x, In) { for (auto i : range(2)) when(x.load({i, 0}) > 0, [&] { out.store({program_id(0), 0}, x.load({i, 0})); }); });
  refuses("stored twice", [](Out out, In x, In) { for (auto i : range(2)) when(i == 0, [&] { out.store({program_id(0), 0}, x.load({0, 0})); }).otherwise([&] { out.store({program_id(0), 0}, x.load({1, 0})); }); });
  refuses("also writes", [](Out out, In x, In) { out.store({program_id(0), 0}, out.load({program_id(0), 0})); });
  refuses("only be accessed as a view", [](Out out, In x, In) { out.store({program_id(0), 0}, load(x.data())); });
  refuses("made from a pointer", [](Out out, In x, In) { out.store({program_id(0), 0}, In(x.data(), {2, 8}).load({0, 0})); });
  refuses("work together", [](Out, In, In) { grid_barrier(); });
  refuses("returns from inside", [](Out, In, In) { for (auto i : range(2)) return_if(i == 1); });
  refuses("a carried tile", [](Out out, In x, In) { Real y = 1; for (auto i : range(2)) y *= x.load({i, 0}); out.store({program_id(0), 0}, y); });
}

// clang-format on

TEST_CASE("a backward launch checks its gradients") {
  const Device device = Device::open("interp");
  const Backward backward("normalize", normalize);
  const auto array = [&](int rows) { return device.allocate<double>(rows * 4).view(rows, 4); };
  const auto out = array(2), x = array(2), dy = array(2), w = array(2);
  const auto launch = [&](const auto& y, const auto& d_x) {
    backward.launch(device, 1, with_grad(y, dy), with_grad(x, d_x), w);
  };
  CHECK_THROWS_WITH(launch(out, array(3)), Contains("argument 2 has sizes [2, 4], but its gradient has [3, 4]"));
  CHECK_THROWS_WITH(launch(out, device.allocate<float>(8).view(2, 4)), Contains("its gradient cannot be f32"));
  CHECK_THROWS_WITH(launch(out, TensorRef<const double, 2>(array(2))), Contains("cannot be const"));
  CHECK_THROWS_WITH(launch(out, dy), Contains("`gradient 2` overlaps `gradient 1`"));
  CHECK_THROWS_WITH(launch(x, array(2)), Contains("`argument 1` overlaps `argument 2`"));
  const Backward two("two", [](Out first, Out second) {
    first.store({0, 0}, 1);
    second.store({0, 0}, 2);
  });
  CHECK_THROWS_WITH(two.launch(device, 1, out, saved(out)), Contains("`argument 1` overlaps `argument 2`"));
}

}  // namespace
}  // namespace tw::test
