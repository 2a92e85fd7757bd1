#include <cmath>

#include "test/frontend/autodiff/finite_differences.h"
#include "test/support/devices.h"

namespace tw::test {
namespace {

using Catch::Contains;

#define TW_CHECK(formula, ...)                                                                    \
  {                                                                                               \
    INFO(#formula);                                                                               \
    check_gradients([](const Real& a, const Real& b) -> Real { return formula; }, {__VA_ARGS__}); \
  }

/// The gradient of `sum(function(x))`, in f32.
template <class F>
std::vector<float> slopes(const Device& device, const std::vector<float>& values, F function) {
  const Kernel kernel("slopes", unchanging([&](View<float, 1> data) {
                        data.store({0}, vjp(function, data.load({0}, {values.size()})).second(1));
                      }));
  const auto data = device.upload(values);
  kernel.launch(device, 1, data);
  return data.download();
}

/// The error must name the line of this call.
template <class F>
void refuses(const std::string& words, F function, int line = __builtin_LINE()) {
  const Kernel kernel("refused", unchanging([&](Ptr<float> data) {
                        const auto bound = [&](const Tile<float>& x) { return function(x, data); };
                        store(data + arange(4), vjp(bound, load(data + arange(4))).second(1));
                      }));
  CHECK_THROWS_WITH(kernel.compile("sm_80", nullptr),
                    Contains(words) && Contains("vjp_test.cpp:" + std::to_string(line) + ": error"));
}

// clang-format off

TEST_CASE("the gradients of arithmetic") {
  TW_CHECK(a * b - a / (b * b + 1) + -a * 3 + a / 7)
  TW_CHECK(fma(a, b, a) + abs(b) + copysign(a, b) + fdim(a, b))
  TW_CHECK(maximum(a, b) * minimum(a, 0.5) + clamp(b, -1, 1, keep_nan))
  TW_CHECK(where(a < b, a * a, b) + where(signbit(a), b, 2))
  TW_CHECK(fmod(a * 3, b) + remainder(a * 3, b) + nextafter(a, b) + ldexp(a, 3))
  TW_CHECK(a * (floor(b) + ceil(b) + trunc(b) + round(b) + rint(b) + logb(b) + cast<double>(cast<int>(b))))
}

TEST_CASE("the gradients of math functions") {
#define TW_UNARY(name, low_end, high_end) TW_CHECK(name(a) * b, .a = {4}, .b = {}, .low = low_end, .high = high_end)
  TW_UNARY(sqrt, 0.1, 3) TW_UNARY(rsqrt, 0.1, 3) TW_UNARY(cbrt, -2, 2) TW_UNARY(rcbrt, -2, 2) TW_UNARY(exp, -2, 2)
  TW_UNARY(exp2, -2, 2) TW_UNARY(exp10, -2, 1) TW_UNARY(expm1, -2, 2) TW_UNARY(log, 0.1, 3) TW_UNARY(log2, 0.1, 3)
  TW_UNARY(log10, 0.1, 3) TW_UNARY(log1p, -0.9, 3) TW_UNARY(sin, -4, 4) TW_UNARY(cos, -4, 4) TW_UNARY(tan, -1, 1)
  TW_UNARY(sinpi, -2, 2) TW_UNARY(cospi, -2, 2) TW_UNARY(asin, -0.9, 0.9) TW_UNARY(acos, -0.9, 0.9) TW_UNARY(atan, -3, 3)
  TW_UNARY(sinh, -2, 2) TW_UNARY(cosh, -2, 2) TW_UNARY(tanh, -2, 2) TW_UNARY(asinh, -3, 3) TW_UNARY(acosh, 1.1, 3)
  TW_UNARY(atanh, -0.9, 0.9) TW_UNARY(erf, -2, 2) TW_UNARY(erfc, -2, 2) TW_UNARY(erfcx, -1, 3) TW_UNARY(erfinv, -0.9, 0.9)
  TW_UNARY(erfcinv, 0.1, 1.9) TW_UNARY(normcdf, -2, 2) TW_UNARY(normcdfinv, 0.1, 0.9) TW_UNARY(lgamma, -3, 0)
  TW_UNARY(lgamma, 0.1, 30) TW_UNARY(tgamma, 0.1, 4) TW_UNARY(j0, -4, 4) TW_UNARY(j1, -4, 4) TW_UNARY(y0, 0.5, 4)
  TW_UNARY(y1, 0.5, 4) TW_UNARY(cyl_bessel_i0, -2, 2) TW_UNARY(cyl_bessel_i1, -2, 2) TW_UNARY(sigmoid, -5, 5)
#undef TW_UNARY
  TW_CHECK(pow(a, b), .low = 0.2)
  TW_CHECK(pow(a, 3) + atan2(a, b) + hypot(a, b) + rhypot(a, b))
}

TEST_CASE("the gradients of shape ops") {
  TW_CHECK(a * b, .a = {3, 1}, .b = {2, 1, 4})
  TW_CHECK(a * b, .a = {}, .b = {3, 4})
  TW_CHECK(reshape(permute(a, {2, 0, 1}), {4, 6}) * transpose(b), .a = {2, 3, 4}, .b = {6, 4})
  TW_CHECK(concat(flip(a), b * b, 1), .b = {3, 2})
  TW_CHECK(interleave(a, b) * split(join(a, b)).second.size())
  for (const int begin : {0, 1, 4}) for (const int end : {5, 9, 11}) for (const int step : {1, 2, 3})
    check_gradients([&](const Real& a, const Real& b) { return slice(a, axis(1), begin, end, step) * b; }, {{2, 11, 2}, {}});
  TW_CHECK(gather(a, (arange(7) * 3 % 8 - 1).as_row(), 1) * b, .b = {})
  TW_CHECK(gather(a, cast<int>(b * 2), 0), .a = {4, 5}, .b = {6, 5})
  TW_CHECK(gather(a, arange(300) * 7 % 41) * b, .a = {40}, .b = {})
  TW_CHECK(sort(a) * b)
}

TEST_CASE("the gradients of reductions, scans and dots") {
  TW_CHECK(sum(a * b, axis(0)) * sum(b) + max(a, axis(0)) * min(b))
  TW_CHECK(product(a * where(arange(5) == 2, 0.0, b), axis(1)) + product(b))
  TW_CHECK(cumsum(a, axis(1)) * cumsum(b, axis(0), reversed) + cumprod(a, axis(1), reversed))
  TW_CHECK(a * cast<double>(argmax(b)))
  TW_CHECK(dot(a, tanh(b), sum(a)), .b = {5, 4})
  TW_CHECK(dot(a, b), .a = {2, 3, 5}, .b = {5, 4})
  check_gradients([](const Real& a, const Real& b) {
    const auto chain = [](auto a1, auto b1, auto a2, auto b2) { return std::tuple{a1 * a2, b1 * a2 + b2}; };
    return std::get<1>(scan(std::tuple{a, b}, axis(1), chain)) + std::get<1>(scan(std::tuple{a, b}, axis(0), chain, reversed));
  });
  check_gradients([](const Real& a, const Real& b) {
    return reduce(a, axis(1), [&](auto x, auto y) { return log(exp(b * x) + exp(b * y)) / b; });
  }, {{3, 7}, {}, 0.5, 2});
}

// clang-format on

TEST_CASE("the gradients of branches, and of loops that accumulate") {
  const Function function = [](const Real& a, const Real& b) {
    Real y = a, total = b, offset = 0;
    when(sum(a) > 0, [&] { y = sin(a) * b; }).otherwise([&] { y = exp(b); });
    when(max(b) > 1.8, [&] { y *= y; });
    for (auto i : range(3)) {
      offset = offset * 0.5 + 1;
      continue_if(i == 1);
      for (auto j : range(i + 1)) total += tanh(y * offset + cast<double>(j));
      total -= a;
    }
    return total * y;
  };
  for (unsigned seed = 0; seed < 6; ++seed) check_gradients(function, {.seed = seed});
  on_each_device([&](const Device& device) { check_gradients(function, {}, device); });
}

TEST_CASE("a pullback can be differentiated, and called in a loop") {
  check_gradients([](const Real& a, const Real& b) {
    const auto [y, pullback] = vjp([](const Real& x) { return sin(x) * sum(x * x); }, a);
    Real total = y;
    for (auto i : range(2)) total += pullback(b * cast<double>(i));
    return total;
  });
}

TEST_CASE("only its inputs vary in a differentiated function") {
  const Device device = Device::open("interp");
  const std::vector<float> x{1, 2, 3};
  CHECK(slopes(device, x, [](auto a) { return a * stop_gradient(a); }) == x);
  CHECK(slopes(device, x, [](auto a) { return vjp([&](auto b) { return a * b * b; }, a).second(1); }) ==
        std::vector<float>{4, 8, 12});
  CHECK(slopes(device, x, [](auto) { return Tile<float>(2); }) == std::vector<float>(3));
}

TEST_CASE("a custom rule replaces the derived one") {
  const auto rounded = custom_vjp([](auto x) { return rint(x); }, [](auto dy, auto, auto) { return dy; });
  const auto both = custom_vjp(
      [](auto x, auto w) { return std::tuple{x * w, bitcast<float>(bitcast<int>(x))}; },
      [](auto dy, auto y, auto x, auto) { return std::tuple{std::get<1>(dy) * std::get<0>(y), std::get<0>(dy) * x}; });
  on_each_device([&](const Device& device) {
    CHECK(slopes(device, {0.9F, 2.2F}, [&](auto x) { return rounded(x) * rounded(x); }) == std::vector<float>{2, 4});
    CHECK(slopes(device, {2, 3}, [&](auto x) {
            auto y = zeros_like(x);
            when(sum(x) > 0, [&] { y = std::get<0>(both(x, x)) + 10 * std::get<1>(both(x, x + 1)); });
            return y;
          }) == std::vector<float>{62, 123});
    CHECK(slopes(device, {2, 3}, [](auto x) {
            return custom_vjp([&](auto a) { return a * x; }, [](auto dy, auto, auto) { return 100 * dy; })(x);
          }) == std::vector<float>{102, 103});
  });
}

TEST_CASE("ties, masked elements and overflow have finite gradients") {
  on_each_device([](const Device& device) {
    CHECK(slopes(device, {-1, 0, 4}, [](auto x) { return where(x > 0, sqrt(x), 0); }) == std::vector{0.F, 0.F, .25F});
    CHECK(slopes(device, {-200, 0, 200}, [](auto x) { return sigmoid(x); }) == std::vector{0.F, .25F, 0.F});
    CHECK(slopes(device, {-1, 0, 1}, [](auto x) { return maximum(x, 0); }) == std::vector{0.F, 0.F, 1.F});
    CHECK(slopes(device, {5, 1, 5}, [](auto x) { return max(x); }) == std::vector{.5F, 0.F, .5F});
    CHECK(slopes(device, {-1, 4}, [](auto x) {
            auto y = dot(sqrt(stop_gradient(x)).as_column(), x.as_row());
            return where(x.as_column() > 0, y, 0);
          }) == std::vector<float>{2, 2});
  });
}

TEST_CASE("gradients pass through casts, and through dots of narrow floats") {
  std::vector<float> x(256), expected(256);
  for (int i = 0; i < 256; ++i) x[i] = static_cast<float>(i * 7 % 5 - 2);
  for (int i = 0; i < 256; ++i)
    for (int j = 0; j < 16; ++j) expected[i] += x[i % 16 * 16 + j] + x[j * 16 + i / 16];
  on_each_device([&](const Device& device) {
    const auto check = [&](auto narrow, Precision precision) {
      CHECK(expected == slopes(device, x, [&](auto all) {
              auto square = narrow(reshape(all, {16, 16}));
              return dot(square, square, precision);
            }));
    };
    check([](auto a) { return cast<bf16>(a); }, Precision::exact);
    check([](auto a) { return cast<f16>(a, Rounding::zero); }, Precision::exact);
    check([](auto a) { return cast<f8e4m3>(a, Rounding::up); }, Precision::exact);
    check([](auto a) { return a; }, tf32x3);
  });
}

TEST_CASE("a pullback adds the gradients of loads to memory") {
  const Kernel kernel("lookup", [](Ptr<float> d_table, Ptr<const bf16> table) {
    const auto function = [&](const Tile<float>& x) {
      auto data = accumulate_grad(table, d_table);
      auto picked = load(data + cast<int>(arange(4)) / 2, arange(4) < 3);
      return x * picked + View<const bf16, 1>(data, {4}).load({2}, {4});
    };
    vjp(function, cast<float>(arange(4)) + 1).second(2);
  });
  on_each_device([&](const Device& device) {
    const auto gradient = device.upload(std::vector<float>(5));
    kernel.launch(device, 2, gradient, device.upload(std::vector<bf16>(4, bf16(1))));
    CHECK(gradient.download() == std::vector<float>{12, 12, 4, 4, 0});
  });
}

// clang-format off

TEST_CASE("what has no gradient is an error at its line") {
  using X = Tile<float>;
  using Data = Ptr<float>;
  refuses("from the bits of another", [](X x, Data) { return bitcast<float>(bitcast<int>(x) & 255); });
  refuses("inline PTX", [](X x, Data) { return inline_ptx<float>("mov.b32 %0, %1;", x); });
  refuses("does more with a carried tile", [](X x, Data) { for (auto i : range(3)) x = sin(x); return x; });
  refuses("does more with a carried tile", [](X x, Data) { for (auto i : range(3)) x = x + x; return x; });
  refuses("does more with a carried tile", [](X x, Data) { X y = x; for (auto i : range(3)) when(i == 1, [&] { y = x; }); return y; });
  refuses("while loop", [](X x, Data) { X y = x; while_loop([&] { return sum(y) < 9; }, [&] { y += x; }); return y; });
  refuses("cannot store", [](X x, Data p) { store(p + arange(4), x); return load(p + arange(4)); });
  refuses("the fill", [](X x, Data p) { return View<float, 1>(p, {2}).load({0}, {4}, sum(x)); });
  refuses("may have changed", [](X x, Data p) { when(sum(x) > 0, [&] { x *= load(p); }); store(p, 1); return x; });
  refuses("gradient of shape [] for input 1", [](X x, Data) { return custom_vjp([](X a) { return a; }, [](X dy, X, X) { return sum(dy); })(x); });
  refuses("does not fit output 1", [](X x, Data) { return vjp([](X a) { return sum(a); }, x).second(x); });
  refuses("cannot find the gradient", [](X x, Data p) { return load(where(x > 0, accumulate_grad(p, p), Ptr<const float>(p))); });
}

// clang-format on

}  // namespace
}  // namespace tw::test
