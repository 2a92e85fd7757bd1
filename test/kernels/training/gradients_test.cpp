// What the registry's problems leave out: extreme values, many steps and bad input.
#include <tilewright/buffer.h>
#include <tilewright/kernels/gradients.h>

#include <cmath>
#include <numeric>

#include "test/support/devices.h"

namespace tw::test {
namespace {

using Catch::Contains;

template <class T>
Buffer<T> filled(const Device& device, int count, double value) {
  return device.upload(std::vector<T>(count, static_cast<T>(value)));
}

template <class T>
double mean_of(const Buffer<T>& buffer) {
  const std::vector<T> values = buffer.download();
  return std::accumulate(values.begin(), values.end(), 0.0, [](double sum, T x) { return sum + double{x}; }) /
         static_cast<double>(values.size());
}

TEST_CASE("updates that are too small for bf16 add up") {
  // With a constant gradient, each step subtracts the learning rate, which is a sixteenth of bf16's spacing.
  constexpr int kCount = 1024, kSteps = 32;
  constexpr double kRate = 0x1p-12;
  on_each_device([&](const Device& device) {
    const auto gradient = filled<bf16>(device, kCount, 1).view(kCount);
    const auto train = [&](auto update) {
      const auto parameters = filled<bf16>(device, kCount, 1);
      const auto mean = filled<float>(device, kCount, 0).view(kCount),
                 square = filled<float>(device, kCount, 0).view(kCount);
      const auto counter = filled<int64_t>(device, 1, 0).view(1);
      for (int step = 1; step <= kSteps; ++step) update(parameters.view(kCount), mean, square, counter, step);
      return parameters;
    };
    const auto plain = train([&](auto parameters, auto mean, auto square, auto, int step) {
      kernels::adamw(device, parameters, mean, square, gradient,
                     {.step = step, .learning_rate = kRate, .weight_decay = 0});
    });
    // The mean has a standard deviation of 2^-8 * sqrt(32 * 15 / 256 / 1024), which is 1.7e-4.
    CHECK(mean_of(plain) == Approx(1 - kSteps * kRate).margin(7e-4).epsilon(0));
    const auto counted = train([&](auto parameters, auto mean, auto square, auto counter, int) {
      kernels::adamw_capturable(device, parameters, mean, square, counter, gradient,
                                {.learning_rate = kRate, .weight_decay = 0});
    });
    CHECK(mean_of(counted) == mean_of(plain));
    const auto masters = filled<float>(device, kCount, 1).view(kCount);
    const auto settings = device.upload(std::vector{kRate, 0.9, 0.999, 1e-8, 0.0, 0.0}).view(6);
    CHECK(mean_of(train([&](auto parameters, auto mean, auto square, auto counter, int) {
            kernels::adamw_master(device, parameters, masters, mean, square, counter, gradient, settings,
                                  {nullptr, {0}});
          })) == 1 - kSteps * kRate);
  });
}

/// Each step adds `share` of T's spacing to parameters that start at `start`. The number of spacings that one has moved
/// by is then binomial, if the rounding is unbiased and independent between steps and between elements.
template <class T>
void check_stochastic_rounding(double start, double spacing, double share) {
  constexpr int kCount = 4096, kSteps = 4;
  CAPTURE(start, share);
  const Device device = devices().front();
  const auto parameters = filled<T>(device, kCount, start);
  const auto mean = filled<float>(device, kCount, 0), square = filled<float>(device, kCount, 0);
  for (int step = 1; step <= kSteps; ++step)
    kernels::adamw(device, parameters.view(kCount), mean.view(kCount), square.view(kCount),
                   filled<T>(device, kCount, -1).view(kCount),
                   {.step = step, .learning_rate = share * spacing, .weight_decay = 0});
  const std::vector<T> values = parameters.download();
  int64_t found = 0;
  for (int moves = 0; const int ways : {1, 4, 6, 4, 1}) {
    const double chance = ways * std::pow(share, moves) * std::pow(1 - share, kSteps - moves);
    const int64_t count = std::ranges::count_if(values, [&](T x) { return double{x} == start + moves * spacing; });
    CHECK(std::abs(count - kCount * chance) < 4 * std::sqrt(kCount * chance * (1 - chance)));
    found += count;
    ++moves;
  }
  CHECK(found == kCount);
  CHECK(!std::equal(values.begin(), values.begin() + kCount / 2, values.begin() + kCount / 2));
}

TEST_CASE("adamw rounds to a neighbour, without bias") {
  check_stochastic_rounding<bf16>(1.5, 0x1p-7, 0.25);
  check_stochastic_rounding<bf16>(-1.5, 0x1p-7, 0.625);
  check_stochastic_rounding<f16>(-3, 0x1p-9, 0.25);
  check_stochastic_rounding<f16>(-0x1p-23, 0x1p-24, 0.625);
}

TEST_CASE("adamw_master reports a wrong setting, and leaves the masters alone", "[faults]") {
  on_each_device([&](const Device& device) {
    const auto ones = [&] { return filled<float>(device, 4, 1).view(4); };
    const auto masters = filled<float>(device, 4, 3);
    const auto update = [&] {
      kernels::adamw_master(device, ones(), masters.view(4), ones(), ones(), filled<int64_t>(device, 1, 0).view(1),
                            ones(), device.upload(std::vector{0.1, 0.9, 1.0, 1e-8, 0.0, 1.0}).view(6), {nullptr, {0}});
      device.synchronize();
    };
    CHECK_THROWS_WITH(update(), Contains("settings[2] is 1"));
    CHECK(mean_of(masters) == 3);
  });
}

TEST_CASE("global_norm has the range of f32") {
  on_each_device([&](const Device& device) {
    const auto norm = device.allocate<float>(1);
    for (const double size : {0.0, 0x1p-140, 0x1p-100, 3.0, 0x1p120, double{INFINITY}}) {
      kernels::global_norm(device, norm.view(1), filled<float>(device, 2500, size).view(2500));
      CHECK(norm.download()[0] == 50 * size);
    }
  });
}

TEST_CASE("gelu_backward is finite far from 0") {
  on_each_device([&](const Device& device) {
    for (const auto form : {kernels::GeluForm::erf, kernels::GeluForm::tanh}) {
      const auto x = device.upload(std::vector{-1e30F, -300.0F, -30.0F, 0.0F, 30.0F, 300.0F, 1e30F});
      kernels::gelu_backward(device, x.view(1, 7), filled<float>(device, 7, 2).view(1, 7), x.view(1, 7), form);
      CHECK(x.download() == std::vector<float>{0, 0, 0, 1, 2, 2, 2});
    }
  });
}

TEST_CASE("embedding_backward sums across its batches, and checks its tokens", "[faults]") {
  constexpr int kTokens = 2100;
  std::vector<int> tokens(kTokens);
  for (int i = 0; i < kTokens; ++i) tokens[i] = i % 700;
  const Device device = devices().front();
  const auto table = filled<float>(device, 700, 1);
  const auto add = [&] {
    kernels::embedding_backward(device, table.view(700, 1), filled<float>(device, kTokens, 2).view(kTokens, 1),
                                device.upload(tokens).view(kTokens));
    device.synchronize();
  };
  add();
  CHECK(table.download() == std::vector<float>(700, 7));
  tokens[0] = 700;
  CHECK_THROWS_WITH(add(), Contains("token 700 is outside a table of 700"));
}

}  // namespace
}  // namespace tw::test
