// TMA stores of transposed tiles, and of one tile after another in a loop.
#include "test/compiler/hopper/support.h"

namespace tw::test {
namespace {

constexpr int kDepth = 32;

}  // namespace

TEMPLATE_TEST_CASE("a result is stored by TMA whichever way it and the memory are turned", "", f16, float, int8_t) {
  const Kernel kernel("turned", [](View<TestType, 2> out, View<const f16, 2> a, View<const f16, 2> b, bool transposes) {
    auto product = cast<TestType>(dot(a.load({0, 0}, {128, kDepth}), b.load({0, 0}, {kDepth, 48})));
    out.store({0, 0}, transposes ? transpose(product) : product);
  });
  const bool transposes = GENERATE(false, true), is_column_major = GENERATE(false, true);
  CAPTURE(transposes, is_column_major);
  const HostMatrix<f16> a(112, kDepth, 1), b(kDepth, 48, 2);
  const int rows = transposes ? b.cols : a.rows, cols = transposes ? a.rows : b.cols;
  on_each_device([&](const Device& device) {
    const auto lhs = device.upload(a.values), rhs = device.upload(b.values);
    const auto out = device.allocate<TestType>(rows * cols);
    const auto matrix = is_column_major ? out.view(cols, rows).transposed() : out.view(rows, cols);
    run(kernel, device, {1}, {}, matrix, a.view(lhs), b.view(rhs), transposes).has(kTensorStore);
    check_elements(out.download(), [&](int i) {
      return transposes == is_column_major ? product_at(a, b, i / b.cols, i % b.cols)
                                           : product_at(a, b, i % a.rows, i / a.rows);
    });
  });
}

TEST_CASE("a tile whose rows wgmma would pad is multiplied transposed") {
  const Kernel kernel("tall", [](View<f16, 2> out, View<const f16, 2> a, View<const f16, 2> b) {
    auto top = program_id(0) * 72;
    auto acc = zeros<float>({72, 128});
    for (auto k : range(0, a.size(1), kDepth))
      acc = dot(a.load({top, k}, {72, kDepth}), b.load({k, 0}, {kDepth, 128}), acc);
    out.store({top, 0}, cast<f16>(acc));
  });
  const HostMatrix<f16> a(200, 5 * kDepth, 1), b(5 * kDepth, 120, 2);
  on_each_device([&](const Device& device) {
    const auto lhs = device.upload(a.values), rhs = device.upload(b.values), out = device.allocate<f16>(200 * 120);
    is_fast(run(kernel, device, {3}, {.warps = 8}, out.view(200, 120), a.view(lhs), b.view(rhs)).has("m64n72k16"));
    check_elements(out.download(), [&](int i) { return product_at(a, b, i / 120, i % 120); });
  });
}

TEST_CASE("of two results, the last is stored during the next program, and stays where they overlap") {
  constexpr int kRows = 1024, kCols = 64, kLongDepth = 96;
  const Kernel kernel("two", [](View<float, 2> first, View<float, 2> last, View<const f16, 2> a, View<const f16, 2> b) {
    auto top = program_id(0) * 64;
    auto product = zeros<float>({64, kCols});
    for (auto k : range(0, a.size(1), 16))
      product = dot(a.load({top, k}, {64, 16}), b.load({k, 0}, {16, kCols}), product);
    first.store({top, 0}, product);
    last.store({top, 0}, -product);
  });
  const bool overlaps = GENERATE(false, true);
  const HostMatrix<f16> a(kRows, kLongDepth, 1), b(kLongDepth, kCols, 2);
  on_each_device([&](const Device& device) {
    const auto lhs = device.upload(a.values), rhs = device.upload(b.values);
    const auto first = device.allocate<float>(kRows * kCols);
    const auto last = overlaps ? first : device.allocate<float>(kRows * kCols);
    run(kernel, device, {kRows / 64}, {.persistent = true}, first.view(kRows, kCols), last.view(kRows, kCols),
        a.view(lhs), b.view(rhs))
        .has(kTensorStore);
    const auto product = [&](int i) { return product_at(a, b, i / kCols, i % kCols); };
    check_elements(last.download(), [&](int i) { return -product(i); });
    if (!overlaps) check_elements(first.download(), product);
  });
}

TEST_CASE("a kernel whose stages fill shared memory still loads by TMA") {
  constexpr int kRows = 128, kCols = 96, kStep = 256;
  const Kernel kernel(
      "full", [](View<float, 2> out, View<f16, 2> copy, View<const f16, 2> a, View<const f16, 2> b, bool copies) {
        device_assert(a.size(1) > 0, "no depth");
        auto product = zeros<float>({kRows, kCols});
        for (auto k : range(0, a.size(1), kStep))
          product = dot(a.load({0, k}, {kRows, kStep}), b.load({k, 0}, {kStep, kCols}), product);
        out.store({0, 0}, product);
        if (copies) copy.store({0, 0}, cast<f16>(product));
        device_assert(a.size(1) < 4096, "too deep");
      });
  const bool copies = GENERATE(false, true);
  const HostMatrix<f16> a(kRows, 2 * kStep, 1), b(2 * kStep, kCols, 2);
  on_each_device([&](const Device& device) {
    if (device.info().shared_bytes < 227 << 10) return;
    const auto lhs = device.upload(a.values), rhs = device.upload(b.values);
    const auto out = device.allocate<float>(kRows * kCols);
    const auto copy = device.allocate<f16>(kRows * kCols);
    const Code code = run(kernel, device, {1}, {.warps = 8, .stages = 2, .persistent = false}, out.view(kRows, kCols),
                          copy.view(kRows, kCols), a.view(lhs), b.view(rhs), copies);
    code.has(kTensorLoad);
    // A single result is staged in a buffer of the loop.
    copies ? code.remarks("no room to stage") : code.has(kTensorStore);
    check_elements(out.download(), [&](int i) { return product_at(a, b, i / kCols, i % kCols); });
  });
}

TEST_CASE("of a loop's stores to one element, the last stays") {
  const Kernel kernel("steps",
                      [](View<float, 2> out, View<const f16, 2> a, View<const f16, 2> b, View<const int, 1> tops) {
                        for (auto step : range(tops.size(0))) {
                          auto product = dot(a.load({64 * step, 0}, {64, kDepth}), b.load({0, 0}, {kDepth, 16}));
                          out.store({maximum(Index(tops.load({step})), 0), 0}, product);
                        }
                      });
  const std::vector<int> tops = GENERATE(std::vector{0, 64, 128, 192}, std::vector{192, 128, 64, 0},
                                         std::vector{0, 128, 100, 40}, std::vector{64, 64, 1, 127});
  CAPTURE(tops);
  const HostMatrix<f16> a(256, kDepth, 1), b(kDepth, 16, 2);
  on_each_device([&](const Device& device) {
    const auto lhs = device.upload(a.values), rhs = device.upload(b.values);
    const auto out = device.upload(std::vector(256 * 16, 99.0F));
    const auto places = device.upload(tops);
    run(kernel, device, {1}, {}, out.view(256, 16), a.view(lhs), b.view(rhs), places.view(4)).has(kTensorStore);
    check_elements(out.download(), [&](int i) {
      for (int step = 3; step >= 0; --step)
        if (const int row = i / 16 - tops[step]; row >= 0 && row < 64) return product_at(a, b, 64 * step + row, i % 16);
      return 99.0;
    });
  });
}

}  // namespace tw::test
