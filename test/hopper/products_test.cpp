// The plain loop of a matrix product and its usual variations: each is right, and keeps Hopper's fast paths.
#include "test/hopper/support.h"

namespace tw::test {
namespace {

template <class C, class A, class B>
void plain_loop(View<C, 2> c, View<const A, 2> a, View<const B, 2> b, Tiling tile, Precision precision) {
  auto row = program_id(1) * tile.m, col = program_id(0) * tile.n;
  auto sum = zeros<std::conditional_t<std::is_integral_v<A>, int, float>>({tile.m, tile.n});
  for (auto k : range(0, a.size(1), tile.k))
    sum = dot(a.load({row, k}, {tile.m, tile.k}), b.load({k, col}, {tile.k, tile.n}), sum, precision);
  c.store({row, col}, cast<C>(sum));
}

struct Product {
  Tiling sizes, tile;
  Options options;
  bool transposes_a = false, transposes_b = true;
  Precision precision = Precision::exact;
};

template <class C, class A, class B = A>
void check_product(const Product& p, const std::function<void(const Code&)>& check_code) {
  static const Kernel kernel("plain_loop", plain_loop<C, A, B>);
  CAPTURE(p.sizes.m, p.sizes.n, p.sizes.k, p.tile.m, p.tile.n, p.tile.k, p.transposes_a, p.transposes_b);
  const HostMatrix<A> a(p.sizes.m, p.sizes.k, 1, p.transposes_a);
  const HostMatrix<B> b(p.sizes.k, p.sizes.n, 2, p.transposes_b);
  const auto expected =
      tabulate<double>(a.rows * b.cols, [&](int i) { return product_at(a, b, i / b.cols, i % b.cols); });
  on_each_device([&](const Device& device) {
    const auto left = device.upload(a.values);
    const auto right = device.upload(b.values);
    const auto c = device.upload(std::vector<C>(expected.size(), C(7)));
    check_code(run(kernel, device, {ceil_div(b.cols, p.tile.n), ceil_div(a.rows, p.tile.m)}, p.options,
                   c.view(a.rows, b.cols), a.view(left), b.view(right), p.tile, p.precision));
    check_elements(c.download(), [&](int i) { return expected[i]; });
  });
}

void is_fast(const Code& code) { code.has(kTensorLoad).has(kTensorStore).has(kInFlight).declines_nothing(); }

TEST_CASE("the plain loop gets a producer, clusters and products in flight") {
  const bool a = GENERATE(false, true), b = GENERATE(false, true);
  // Nine programs, so that blocks go round their loop and the last has no partner.
  check_product<bf16, bf16>({{272, 528, 208}, {128, 256, 64}, {.warps = 8}, a, b}, [](const Code& code) {
    is_fast(code);
    code.has("m64n256k16").has("setmaxnreg").has("multicast").has(".reqnctapercluster 2");
  });
}

TEST_CASE("a grid of any shape is taken in bands, alone or in pairs") {
  const int cluster = GENERATE(1, 2);
  for (const auto& [down, across] : {std::pair{1, 1}, {2, 2}, {3, 5}, {19, 2}, {2, 19}})
    for (const int columns : {32, 96})
      check_product<f16, f16>({{64 * down - 8, columns * across, 48}, {64, columns, 16}, {.cluster = cluster}},
                              is_fast);
}

void add_product(View<bf16, 2> c, View<const bf16, 2> a, View<const bf16, 2> b, View<const bf16, 2> addend) {
  auto sum = zeros<float>({128, 256});
  for (auto k : range(0, a.size(1), 64)) sum = dot(a.load({0, k}, {128, 64}), b.load({k, 0}, {64, 256}), sum);
  c.store({0, 0}, cast<bf16>(sum + addend.load({0, 0}, sum.shape())));
}

TEST_CASE("an epilogue that loads a whole tile leaves the rings their room") {
  static const Kernel kernel("add_product", add_product);
  const bool in_place = GENERATE(false, true);
  const HostMatrix<bf16> a(112, 80, 1), b(80, 240, 2), addend(112, 240, 3);
  on_each_device([&](const Device& device) {
    const auto left = device.upload(a.values), right = device.upload(b.values), old = device.upload(addend.values);
    const auto c = in_place ? old : device.allocate<bf16>(old.size());
    const int stages = device.info().compute_capability == 90 ? 4 : 2;
    run(kernel, device, {1}, {.warps = 8, .stages = stages}, c.view(a.rows, b.cols), a.view(left), b.view(right),
        addend.view(old))
        .has(kTensorLoad);
    check_elements(c.download(),
                   [&](int i) { return product_at(a, b, i / b.cols, i % b.cols) + addend.at(i / b.cols, i % b.cols); });
  });
}

TEST_CASE("a result is stored during the next program, if that has steps enough") {
  const int depth = GENERATE(16, 64, 80, 112), cluster = GENERATE(1, 2);
  check_product<f16, f16>({{328, 656, depth}, {64, 256, 16}, {.cluster = cluster}}, is_fast);
  check_product<float, f16>({{328, 336, depth}, {128, 112, 16}, {.warps = 8, .cluster = cluster}}, is_fast);
}

TEST_CASE("wgmma takes any multiple of 8 columns, split among warpgroups either way") {
  const bool b = GENERATE(false, true);
  for (const auto& [tile, warps] : {std::pair{Tiling{128, 96, 32}, 4},
                                    {{64, 8, 16}, 4},
                                    {{64, 176, 48}, 8},
                                    {{192, 72, 64}, 12},
                                    {{192, 256, 16}, 12},
                                    {{64, 320, 32}, 4},
                                    {{320, 40, 64}, 4},
                                    {{256, 64, 16}, 16}})
    check_product<float, f16>({{208, 336, 80}, tile, {.warps = warps, .stages = 2}, false, b},
                              [&](const Code& code) { code.has(kTensorLoad).has(kInFlight); });
}

TEST_CASE("every schedule gives the same product") {
  for (const Options& options : std::vector<Options>{{.stages = 1},
                                                     {.stages = 7, .cluster = 2},
                                                     {.warps = 8, .cluster = 1},
                                                     {.persistent = false},
                                                     {.max_registers = 128},
                                                     {.dependent_launch = true}})
    check_product<f16, f16>({{144, 208, 112}, {64, 64, 32}, options},
                            [](const Code& code) { code.has(kTensorLoad).has(kWgmma); });
  check_product<f16, f16>({{144, 208, 112}, {64, 64, 32}, {.tma = false}},
                          [](const Code& code) { code.lacks("cp.async.bulk").has("cp.async.cg").has(kWgmma); });
}

TEST_CASE("products stay in flight without TMA, given a stage to spare") {
  const int depth = GENERATE(16, 64, 208), stages = GENERATE(4, 5);
  check_product<f16, f16>({{144, 80, depth}, {128, 64, 32}, {.warps = 8, .stages = stages, .tma = false}},
                          [](const Code& code) { code.has("cp.async.cg").has(kInFlight); });
}

TEST_CASE("tf32, int8 and fp8 use wgmma") {
  const Tiling sizes{144, 176, 336};
  check_product<float, float>({sizes, {128, 64, 32}, {.warps = 8}, false, true, tf32}, is_fast);
  check_product<std::int32_t, std::int8_t, std::uint8_t>({sizes, {64, 88, 64}, {}},
                                                         [](const Code& code) { is_fast(code.has(".version 8.4")); });
  check_product<bf16, f8e4m3, f8e5m2>({sizes, {128, 64, 128}, {}, false, true, Precision::fast_accumulate}, is_fast);
  for (const int depth : {64, 320})
    check_product<float, f8e4m3>({sizes, {64, 64, depth}, {.stages = 2}},
                                 [](const Code& code) { code.has("e4m3.e4m3").declines_nothing(); });

  const auto is_transposed = [](const Code& code) {
    code.has(kTensorLoad).has(kWgmma).remarks("transposed through registers");
  };
  check_product<float, float>({sizes, {64, 64, 32}, {}, true, false, tf32}, is_transposed);
  check_product<std::int32_t, std::int8_t>({sizes, {64, 64, 64}, {}, true, false}, is_transposed);
}

TEST_CASE("fp8 sums are accurate unless they may be fast") {
  // After one large term, each small one is below the bits that the tensor cores keep.
  constexpr int kDepth = 1024;
  const auto values = tabulate<f8e4m3>(64 * kDepth, [](int i) {
    return i % kDepth == 0 ? 256 : i % kDepth < 128 ? 0 : 1;
  });
  const Kernel kernel("plain_loop", plain_loop<float, f8e4m3, f8e4m3>);
  on_each_device([&](const Device& device) {
    const auto a = device.upload(values);
    const auto c = device.allocate<float>(64 * 64);
    kernel.launch(device, {1}, c.view(64, 64), a.view(64, kDepth), a.view(64, kDepth).transposed(), Tiling{64, 64, 256},
                  Precision::exact);
    check_elements(c.download(), [](int) { return 256 * 256 + kDepth - 128; });
  });
}

TEST_CASE("a path that is declined leaves a remark with its line, and the rest of the fast path") {
  const auto keeps_wgmma = [](const Code& code) {
    code.has(kWgmma).remarks("products_test.cpp:").remarks("this load does not use TMA: its strides");
  };
  check_product<float, f16>({{70, 64, 50}, {64, 64, 32}, {}}, keeps_wgmma);
  check_product<float, f16>({{16, 80, 96}, {16, 64, 32}, {}},
                            [](const Code& code) { code.has(kTensorLoad).remarks("32 rows or fewer"); });
  check_product<float, f16>({{80, 80, 96}, {96, 64, 32}, {.warps = 6}},
                            [](const Code& code) { code.has(kTensorLoad).remarks("multiple of 4"); });
  check_product<float, f16>({{112, 80, 96}, {100, 52, 24}, {}},
                            [](const Code& code) { code.has(kTensorLoad).has(kWgmma); });
  check_product<float, float>({{80, 80, 48}, {64, 64, 16}, {}, false, false},
                              [](const Code& code) { code.has(kTensorLoad).lacks(kWgmma); });
}

TEST_CASE("an empty product is zero") {
  check_product<float, f16>({{80, 64, 0}, {64, 64, 32}, {}}, [](const Code& code) { code.has(kWgmma); });
}

constexpr int kRows = 144, kCols = 128, kDepth = 160, kSide = 64, kStep = 32;

TEST_CASE("two dots share an operand, and an epilogue has a bias and a residual") {
  const Kernel kernel("gated", [](View<float, 2> c, View<const f16, 2> a, View<const f16, 2> gate,
                                  View<const f16, 2> up, View<const float, 1> bias, View<const float, 2> residual) {
    auto row = program_id(0) * kSide, col = program_id(1) * kSide;
    auto g = zeros<float>({kSide, kSide}), u = g;
    for (auto k : range(0, a.size(1), kStep)) {
      auto x = a.load({row, k}, {kSide, kStep});
      g = dot(x, gate.load({k, col}, {kStep, kSide}), g);
      u = dot(x, up.load({k, col}, {kStep, kSide}), u);
    }
    c.store({row, col}, maximum(g + bias.load({col}, {kSide}), 0) * u + residual.load({row, col}, {kSide, kSide}));
  });
  const HostMatrix<f16> a(kRows, kDepth, 1), gate(kDepth, kCols, 2), up(kDepth, kCols, 3);
  const HostMatrix<float> bias(1, kCols, 4), residual(kRows, kCols, 5);
  const bool in_place = GENERATE(false, true);
  on_each_device([&](const Device& device) {
    const auto x = device.upload(a.values), g = device.upload(gate.values), u = device.upload(up.values);
    const auto b = device.upload(bias.values), r = device.upload(residual.values);
    const auto c = in_place ? r : device.allocate<float>(kRows * kCols);
    const Code code = run(kernel, device, {3, 2}, {.cluster = 2}, c.view(kRows, kCols), a.view(x), gate.view(g),
                          up.view(u), b.view(kCols), residual.view(r));
    code.has(kTensorLoad).has("wgmma.wait_group.sync.aligned 2");
    code.has(kTensorStore).declines_nothing();
    check_elements(c.download(), [&](int i) {
      const int row = i / kCols, col = i % kCols;
      return std::max(product_at(a, gate, row, col) + bias.at(0, col), 0.0) * product_at(a, up, row, col) +
             residual.at(row, col);
    });
  });
}

TEST_CASE("an operand is dequantised first") {
  const Kernel kernel("dequantised", [](View<float, 2> c, View<const std::int8_t, 2> a, View<const std::int8_t, 2> b) {
    auto row = program_id(0) * kSide, col = program_id(1) * kSide;
    auto sum = zeros<float>({kSide, kSide});
    for (auto k : range(0, a.size(1), kStep))
      sum = dot(cast<f16>(a.load({row, k}, {kSide, kStep})) * 0.5, cast<f16>(b.load({k, col}, {kStep, kSide})), sum);
    c.store({row, col}, sum);
  });
  const HostMatrix<std::int8_t> a(kRows, kDepth, 1), b(kDepth, kCols, 2);
  on_each_device([&](const Device& device) {
    const auto left = device.upload(a.values), right = device.upload(b.values);
    const auto c = device.allocate<float>(kRows * kCols);
    run(kernel, device, {3, 2}, {}, c.view(kRows, kCols), a.view(left), b.view(right))
        .has(kTensorLoad)
        .has(kWgmma)
        .declines_nothing();
    check_elements(c.download(), [&](int i) { return product_at(a, b, i / kCols, i % kCols) / 2; });
  });
}

TEST_CASE("an operand is gathered first") {
  const Kernel kernel("gathered", [](View<float, 2> c, Ptr<const f16> a, Ptr<const int> rows, View<const f16, 2> b) {
    auto row = program_id(0) * kSide, col = program_id(1) * kSide;
    auto chosen = expand_dims(cast<std::int64_t>(load(rows + row + arange(kSide))), 1);
    auto sum = zeros<float>({kSide, kSide});
    for (auto k : range(0, kDepth, kStep))
      sum = dot(load(a + chosen * kDepth + k + arange(kStep)), b.load({k, col}, {kStep, kSide}), sum);
    c.store({row, col}, sum);
  });
  const HostMatrix<f16> a(kRows, kDepth, 1), b(kDepth, kCols, 2);
  const auto rows = whole<int>(3 * kSide, 0, kRows - 1);
  on_each_device([&](const Device& device) {
    const auto left = device.upload(a.values), right = device.upload(b.values);
    const auto c = device.allocate<float>(rows.size() * kCols);
    run(kernel, device, {3, 2}, {}, c.view(rows.size(), kCols), left, device.upload(rows), b.view(right))
        .has(kTensorLoad)
        .has("cp.async.cg")
        .has(kWgmma);
    check_elements(c.download(), [&](int i) { return product_at(a, b, rows[i / kCols], i % kCols); });
  });
}

TEST_CASE("a kernel's own loop over tiles gets the same schedule") {
  const Kernel kernel("own_loop", [](View<f16, 2> c, View<const f16, 2> a, View<const f16, 2> b) {
    auto down = ceil_div(c.size(0), kSide), across = ceil_div(c.size(1), kSide);
    for (auto number : range(program_id(0), down * across, num_programs(0))) {
      auto place = grouped_order(number, down, across, 2);
      auto row = place.row * kSide, col = place.col * kSide;
      auto sum = zeros<float>({kSide, kSide});
      for (auto k : range(0, a.size(1), kStep))
        sum = dot(a.load({row, k}, {kSide, kStep}), b.load({k, col}, {kStep, kSide}), sum);
      c.store({row, col}, cast<f16>(sum));
    }
  });
  const int programs = GENERATE(1, 4);
  const HostMatrix<f16> a(kRows, kDepth, 1), b(kDepth, kCols, 2);
  on_each_device([&](const Device& device) {
    const auto left = device.upload(a.values), right = device.upload(b.values);
    const auto c = device.allocate<f16>(kRows * kCols);
    is_fast(run(kernel, device, {programs}, {}, c.view(kRows, kCols), a.view(left), b.view(right)));
    check_elements(c.download(), [&](int i) { return product_at(a, b, i / kCols, i % kCols); });
  });
}

TEST_CASE("a kernel's own loop over tiles may store twice to one place") {
  const Kernel kernel("twice", [](View<float, 2> c, View<const f16, 2> a, View<const f16, 2> b) {
    for (auto k : range(0, a.size(1), kStep))
      c.store({0, 0}, dot(a.load({0, k}, {kSide, kStep}), b.load({k, 0}, {kStep, kSide})));
  });
  const HostMatrix<f16> a(kSide, kDepth, 1), b(kDepth, kSide, 2);
  on_each_device([&](const Device& device) {
    const auto left = device.upload(a.values), right = device.upload(b.values);
    const auto c = device.allocate<float>(kSide * kSide);
    run(kernel, device, {1}, {}, c.view(kSide, kSide), a.view(left), b.view(right)).has(kTensorStore);
    check_elements(c.download(), [&](int i) {
      double sum = 0;
      for (int k = kDepth - kStep; k < kDepth; ++k) sum += a.at(i / kSide, k) * b.at(k, i % kSide);
      return sum;
    });
  });
}

TEST_CASE("a kernel whose rings would not all fit goes without TMA") {
  const Kernel kernel("crowded", [](View<float, 2> c, View<const f16, 2> a, View<const f16, 2> b) {
    auto sum = zeros<float>({128, 128});
    for (const int step : {64, 80})
      for (auto k : range(0, a.size(1), step)) sum = dot(a.load({0, k}, {128, step}), b.load({k, 0}, {step, 128}), sum);
    c.store({0, 0}, sum);
  });
  const HostMatrix<f16> a(128, kDepth, 1), b(kDepth, 128, 2);
  on_each_device([&](const Device& device) {
    const auto left = device.upload(a.values), right = device.upload(b.values);
    const auto c = device.allocate<float>(128 * 128);
    run(kernel, device, {1}, {.warps = 8, .stages = 4}, c.view(128, 128), a.view(left), b.view(right))
        .has(kWgmma)
        .remarks("would not fit");
    check_elements(c.download(), [&](int i) { return 2 * product_at(a, b, i / 128, i % 128); });
  });
}

}  // namespace
}  // namespace tw::test
