#include "test/frontend/autodiff/finite_differences.h"

#include <catch2/catch.hpp>
#include <cmath>
#include <numeric>
#include <random>

namespace tw::test {
namespace {

std::int64_t count_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

Real weights_for(const Real& y) { return reshape(sin(cast<double>(arange(y.size())) * 1.7 + 0.4), y.shape()); }

}  // namespace

std::vector<double> random_values(std::int64_t count, double low, double high, unsigned seed) {
  std::mt19937_64 random(seed);
  std::vector<double> values(count);
  for (double& value : values) value = low + (high - low) * std::ldexp(static_cast<double>(random() >> 11), -53);
  return values;
}

void check_gradients(const Function& function, const Inputs& inputs, const Device& device) {
  const std::int64_t first = count_of(inputs.a), count = first + count_of(inputs.b);
  const auto split_up = [&](const Real& all) {
    return std::pair(reshape(slice(all, axis(0), 0, first), inputs.a),
                     reshape(slice(all, axis(0), first, count), inputs.b));
  };
  const Kernel derived("derived", unchanging([&](Ptr<double> out, Ptr<const double> in) {
                         const auto [a, b] = split_up(load(in + arange(count)));
                         const auto [y, pullback] = vjp(function, a, b);
                         const auto [da, db] = pullback(weights_for(y));
                         store(out + arange(count), concat(ravel(da), ravel(db)));
                       }));
  constexpr double kStep = 1e-6;
  const Kernel nudged("nudged", unchanging([&](Ptr<double> out, Ptr<const double> in) {
                        auto step = cast<double>(2 * program_id(1) - 1) * kStep;
                        const auto [a, b] =
                            split_up(load(in + arange(count)) + where(arange(count) == program_id(0), step, 0));
                        auto y = function(a, b);
                        store(out + 2 * program_id(0) + program_id(1), sum(y * weights_for(y)));
                      }));

  const std::vector<double> values = random_values(count, inputs.low, inputs.high, inputs.seed);
  const Device interp = Device::open("interp");
  const auto gradients = device.allocate<double>(count), losses = interp.allocate<double>(2 * count);
  derived.launch(device, 1, gradients, device.upload(values));
  nudged.launch(interp, {count, 2}, losses, interp.upload(values));
  const std::vector<double> actual = gradients.download(), ends = losses.download();
  for (std::int64_t i = 0; i < count; ++i) {
    INFO("element " << i << " of " << first << " + " << count - first);
    const double expected = (ends[2 * i + 1] - ends[2 * i]) / (2 * kStep);
    REQUIRE(actual[i] == Approx(expected).epsilon(1e-6).margin(1e-8 * (10 + std::abs(ends[2 * i]))));
  }
}

}  // namespace tw::test
