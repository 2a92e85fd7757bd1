#include <tilewright/graph.h>
#include <tilewright/kernels/training.h>

#include "test/kernels/tables.h"

namespace tw::test {
namespace {

using Catch::Contains;

template <class T>
void check_adamw(int64_t size, Layout layout, const kernels::AdamW& s, double gradient_size = 1) {
  CAPTURE(size, layout, s.step);
  const Table p = random_table(1, size), m = random_table(1, size, 2),
              g = scaled(random_table(1, size, 3), gradient_size);
  Table v = random_table(1, size, 4);
  for (double& value : v.values) value = std::abs(value);
  const cli::Expected mean = tabulate(1, size, [&](int64_t, int64_t i) {
    const double kept = s.beta1 * m(0, i), added = (1 - s.beta1) * s.gradient_scale * g(0, i);
    return std::pair{kept + added, 6 * kRounding * (std::abs(kept) + std::abs(added))};
  });
  const cli::Expected square = tabulate(1, size, [&](int64_t, int64_t i) {
    const double exact = s.beta2 * v(0, i) + (1 - s.beta2) * std::pow(s.gradient_scale * g(0, i), 2);
    return std::pair{exact, 8 * kRounding * exact};
  });
  const cli::Expected updated = tabulate(1, size, [&](int64_t, int64_t i) {
    const double rate = s.learning_rate / (1 - std::pow(s.beta1, s.step)) /
                        (std::sqrt(square.exact(0, i) / (1 - std::pow(s.beta2, s.step))) + s.epsilon);
    const double exact = p(0, i) - s.learning_rate * s.weight_decay * p(0, i) - rate * mean.exact(0, i);
    return std::pair{exact, 3 * (kRounding * std::abs(p(0, i)) + rate * mean.slack(0, i)) +
                                cli::stochastic_slack(dtype_of<T>, exact)};
  });
  on_each_device([&](Device device) {
    const auto check = [&](auto update) {
      const Operand<T> parameters(device, p, layout), gradient(device, g, layout);
      const Operand<float> first(device, m, layout), second(device, v, layout);
      update(parameters.vector(), first.vector(), second.vector(), gradient.vector());
      first.expect(mean);
      second.expect(square);
      parameters.expect(updated);
    };
    check([&](auto... views) { kernels::adamw(device, views..., s); });
    const auto step = device.upload(std::vector{s.step - 1});
    kernels::AdamW without_step = s;
    without_step.step = 0;
    check([&](auto parameters, auto first, auto second, auto gradient) {
      kernels::adamw_capturable(device, parameters, first, second, step.view(1), gradient, without_step);
    });
    CHECK(step.download()[0] == s.step);
  });
}

/// One parameter with a gradient of 1. Without weight decay, each update moves it by the learning rate.
struct Optimizer {
  explicit Optimizer(const Device& device)
      : state(device.upload(std::vector{0.0F, 0.0F, 0.0F, 1.0F, 0.5F})), step(device.allocate<int64_t>(1)) {}

  kernels::Vector<float> at(int i) const { return state.narrow(i, 1).view(1); }
  void update(const Stream& stream) const {
    kernels::adamw_capturable(stream, at(0), at(1), at(2), step.view(1), at(3), at(4), {.weight_decay = 0});
  }

  /// The parameter, its two moments, the gradient and the learning rate.
  Buffer<float> state;
  Buffer<int64_t> step;
};

}  // namespace

TEST_CASE("adamw") {
  check_adamw<float>(2500, Layout::dense, {.step = 1});
  check_adamw<bf16>(2048, Layout::dense, {.step = 7, .learning_rate = 0.5, .weight_decay = 0.2, .gradient_scale = 0.3});
  check_adamw<f16>(77, Layout::backward,
                   {.step = 100000, .learning_rate = 0.1, .beta1 = 0, .beta2 = 0.95, .epsilon = 0.1});
  for (const double size : {0x1p64, 0x1p-100}) check_adamw<float>(64, Layout::dense, {.step = 3}, size);
  check_adamw<float>(0, Layout::dense, {.step = 1});
}

TEST_CASE("adamw_capturable reads its step and its learning rate on the device") {
  on_each_device([&](Device device) {
    const Optimizer optimizer(device);
    for (int i = 0; i < 3; ++i) optimizer.update(device);
    optimizer.state.narrow(4, 1).upload(std::vector{2.0F});
    optimizer.update(device);
    CHECK(optimizer.state.download()[0] == Approx(-3.5));
    CHECK(optimizer.step.download()[0] == 4);
    optimizer.step.upload(std::vector<int64_t>{-1});
    CHECK_THROWS_WITH((optimizer.update(device), device.synchronize()), Contains("`step` holds -1"));
    CHECK(optimizer.state.download()[0] == Approx(-3.5));
  });
}

TEST_CASE("a graph refuses adamw, and each replay of adamw_capturable is the next step") {
  if (Device::gpu_count() == 0) return;
  const Device device = Device::open("cuda:0");
  const Stream stream = device.create_stream();
  const Optimizer optimizer(device);
  device.synchronize();
  const Graph graph(stream, [&] {
    CHECK_THROWS_WITH(
        kernels::adamw(stream, optimizer.at(0), optimizer.at(1), optimizer.at(2), optimizer.at(3), {.step = 1}),
        Contains("adamw_capturable"));
    optimizer.update(stream);
  });
  for (int i = 0; i < 10; ++i) graph.replay();
  CHECK(optimizer.state.download(stream)[0] == Approx(-5));
}

TEST_CASE("adamw refuses wrong settings") {
  const Device device = devices().front();
  const auto v = view<float>(nullptr, 6);
  CHECK_THROWS_WITH(kernels::adamw(device, v, v, v, v, {}), Contains("`step` is 0"));
  CHECK_THROWS_WITH(kernels::adamw(device, v, v, v, v, {.step = 1, .beta2 = 1}), Contains("`beta2` is 1"));
  CHECK_THROWS_WITH(kernels::adamw_capturable(device, v, v, v, view<int64_t>(nullptr, 1), v, {.step = 1}),
                    Contains("`settings.step` is 1"));
  CHECK_THROWS_WITH(kernels::adamw_capturable(device, v, v, v, view<int64_t>(nullptr, 6), v),
                    Contains("`step` has sizes"));
}

}  // namespace tw::test
