// Tutorial 7: a fused kernel, its derived backward pass, and gradient descent through both.
#include <tilewright/tilewright.h>

#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

namespace {

constexpr int kRows = 48, kCols = 100, kWidth = 128;

void norm_silu(tw::View<float, 2> out, tw::View<const float, 2> in, tw::View<const float, 1> gain, int width) {
  auto row = tw::program_id(0);
  auto x = in.load({row, 0}, {width});
  auto y = x * tw::rsqrt(tw::sum(x * x) / tw::cast<float>(in.size(1)) + 1e-5) * gain.load({0}, {width});
  out.store({row, 0}, y * tw::sigmoid(y));
}

void squared_error(tw::View<float, 1> losses, tw::View<float, 2> d_out, tw::View<const float, 2> out,
                   tw::View<const float, 2> target, int width) {
  auto row = tw::program_id(0);
  const auto error = [&](tw::Tile<float> y) {
    auto gap = y - target.load({row, 0}, {width});
    return tw::sum(gap * gap) / tw::cast<float>(out.size(0));
  };
  auto [loss, pullback] = tw::vjp(error, out.load({row, 0}, {width}));
  losses.store({row}, loss);
  d_out.store({row, 0}, pullback(1));
}

void descend(tw::View<float, 1> values, tw::View<const float, 1> gradient, int width) {
  values.store({0}, values.load({0}, {width}) - 0.5 * gradient.load({0}, {width}));
}

}  // namespace

int main() {
  const tw::Device device = tw::Device::open("auto");
  std::mt19937 random(1);
  std::vector<float> data(kRows * kCols), hidden(kCols);
  for (float& value : data) value = std::normal_distribution<float>()(random);
  for (float& value : hidden) value = std::uniform_real_distribution<float>(0.5F, 2)(random);
  const auto matrix = [&] { return device.allocate<float>(data.size()).view(kRows, kCols); };
  const auto in = device.upload(data).view(kRows, kCols), target = matrix(), out = matrix(), d_out = matrix();
  const auto learnt = device.upload(std::vector<float>(kCols, 1)), losses = device.allocate<float>(kRows);
  const auto gain = learnt.view(kCols), d_gain = device.allocate<float>(kCols).view(kCols);

  const tw::Kernel forward("norm_silu", norm_silu);
  const tw::Kernel loss("squared_error", squared_error);
  const tw::Kernel update("descend", descend);
  const tw::Backward backward("norm_silu", norm_silu);
  forward.launch(device, kRows, target, in, device.upload(hidden), kWidth);
  for (int step = 0; step < 30; ++step) {
    forward.launch(device, kRows, out, in, gain, kWidth);
    loss.launch(device, kRows, losses, d_out, out, target, kWidth);
    backward.launch(device, kRows, tw::with_grad(out, d_out), in, tw::with_grad(gain, d_gain), kWidth);
    update.launch(device, 1, gain, d_gain, kWidth);

    float total = 0;
    for (const float each : losses.download()) total += each;
    if (step % 10 == 0) std::printf("step %d: loss %.6f\n", step, total);
  }

  float furthest = 0;
  const std::vector<float> found = learnt.download();
  for (int col = 0; col < kCols; ++col) furthest = std::fmax(furthest, std::abs(found[col] - hidden[col]));
  std::printf("every gain is within %.5f of the hidden one\n", furthest);
  return furthest < 0.02F ? 0 : 1;
}
