// Random functions of tiles against finite differences. TW_FUZZ_SEEDS sets how many.
#include <catch2/catch.hpp>
#include <cstdlib>
#include <random>

#include "test/frontend/autodiff/finite_differences.h"

namespace tw::test {
namespace {

constexpr int kRows = 3, kCols = 4;

/// Every value has one shape and stays near 1. Each piece is continuous, or jumps only where the inputs are unlikely.
class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {}

  Real function(std::vector<Real> values, int ops, int depth) {
    for (int op = 0; op < ops; ++op) {
      const Real x = pick(values), y = pick(values);
      const int kind = below(depth < 2 ? 9 : 7);
      values.push_back(broadcast_to(kind < 3   ? elementwise(x, y)
                                    : kind < 5 ? rearranged(x, y)
                                    : kind < 7 ? combined(x, y)
                                    : kind < 8 ? branch(values, depth)
                                               : loop(values, depth),
                                    {kRows, kCols}));
    }
    return values.back() + pick(values);
  }

 private:
  int below(int count) { return static_cast<int>(random_() % count); }
  Real pick(const std::vector<Real>& values) {
    const int count = static_cast<int>(values.size());
    return values[count - 1 - std::min(below(count), below(count))];
  }

  // clang-format off
  Real elementwise(const Real& x, const Real& y) {
    switch (below(9)) {
      case 0: return x * cos(y);
      case 1: return x / (1 + y * y);
      case 2: return maximum(x, y * 0.7 + 0.1);
      case 3: return where(x > 0.123, log(x - 0.123 + 1) * sqrt(x), y);
      case 4: return tanh(fma(x, y, x));
      case 5: return sigmoid(x) - erf(y);
      case 6: return atan2(x, 2 + sin(y));
      case 7: return custom_vjp([](const Real& a) { return sin(a); }, [](auto dy, auto, auto a) { return dy * cos(a); })(x);
      default: return pow(1.5 + sin(x), tanh(y));
    }
  }

  Real rearranged(const Real& x, const Real& y) {
    const int dim = below(2), extent = dim == 0 ? kRows : kCols, cut = 1 + below(extent - 1);
    switch (below(6)) {
      case 0: return flip(x, dim);
      case 1: return reshape(transpose(x), {kRows, kCols});
      case 2: return concat(slice(x, axis(dim), cut, extent), slice(y, axis(dim), 0, cut), dim);
      case 3: return slice(x, axis(dim), cut, cut + 1);
      case 4: return interleave(slice(x, axis(1), 1, kCols, 2), slice(y, axis(1), 0, kCols, 3));
      default: return gather(x, reshape(arange(kRows * kCols) * cut % 5, {kRows, kCols}), dim);
    }
  }

  Real combined(const Real& x, const Real& y) {
    const Axis along = axis(below(2));
    const Direction direction = below(2) == 0 ? Direction::forward : reversed;
    const auto chain = [](auto a1, auto b1, auto a2, auto b2) { return std::tuple{a1 * a2, b1 * a2 + b2}; };
    switch (below(7)) {
      case 0: return sum(x, along, keep_dims) / 3;
      case 1: return max(x, along, keep_dims);
      case 2: return sum(x) / 8;
      case 3: return product(cos(x), along, keep_dims);
      case 4: return cumsum(x, along, direction) / 2;
      case 5: return std::get<1>(scan(std::tuple{sin(x), y}, along, chain, direction));
      default: return tanh(dot(dot(x, transpose(y)) / 4, y, x));
    }
  }
  // clang-format on

  // The tracer repeats and skips bodies, so each has a generator of its own.
  Real branch(const std::vector<Real>& values, int depth) {
    const unsigned first = random_(), second = random_();
    Real result = pick(values);
    when(sum(pick(values)) > 0.123, [&] { result = Generator(first).function(values, 2, depth + 1); }).otherwise([&] {
      if (second % 2 == 0) result = Generator(second).function(values, 1, depth + 1);
    });
    return result;
  }

  Real loop(const std::vector<Real>& values, int depth) {
    const unsigned seed = random_();
    Real total = pick(values);
    for (auto i : range(below(3))) total += Generator(seed).function(values, 2, depth + 1) / cast<double>(i + 2);
    return total;
  }

  std::mt19937 random_;
};

TEST_CASE("the gradients of random functions") {
  const char* asked = std::getenv("TW_FUZZ_SEEDS");
  const int seeds = asked != nullptr ? std::atoi(asked) : 60;
  for (int seed = 0; seed < seeds; ++seed) {
    INFO("seed " << seed);
    const Function function = [&](const Real& a, const Real& b) {
      return Generator(seed).function({a, broadcast_to(b, a.shape())}, 7, 0);
    };
    const Inputs inputs{.a = {kRows, kCols}, .b = {kCols}, .seed = static_cast<unsigned>(seed)};
    check_gradients(function, inputs, Device::open(seed % 10 == 0 ? "sim" : "interp"));
  }
}

}  // namespace
}  // namespace tw::test
