// Trains GPT-2 from random weights to repeat one batch of random tokens. `gpt2 124m` has the real sizes and a batch of
// 16 x 1024, and needs 10 GB; the default is tiny, and also runs without a GPU.
//   c++ -std=c++20 main.cpp $(pkg-config --cflags --libs build/tilewright.pc) -o gpt2
#include <algorithm>
#include <cstdio>
#include <numeric>
#include <random>
#include <string>

#include "network.h"

namespace {

using tw::bf16;

std::vector<bf16> initial_weights(const gpt2::Sizes& sizes, std::mt19937& random) {
  std::vector<bf16> all(sizes.elements());
  std::normal_distribution<float> normal(0, 0.02F);
  std::generate_n(all.begin(), sizes.matrix_elements(), [&] { return bf16(normal(random)); });
  const auto tensors = gpt2::Tensors::in(tw::view(all.data(), all.size()), sizes);
  std::fill(tensors.tokens.data() + std::int64_t{sizes.vocabulary} * sizes.width, tensors.positions.data(), bf16(0));
  std::fill_n(tensors.final_norm.weight.data(), sizes.width, bf16(1));
  for (const gpt2::Layer& layer : tensors.layers)
    for (const gpt2::Norm& norm : {layer.attention_norm, layer.mlp_norm})
      std::fill_n(norm.weight.data(), sizes.width, bf16(1));
  return all;
}

/// Says whether the loss fell.
bool train(const gpt2::Sizes& sizes, int batch, int steps) {
  const tw::Device device = tw::Device::open("auto");
  const tw::Stream stream = device.create_stream();
  const std::int64_t count = sizes.elements(), rows = std::int64_t{batch} * sizes.context;
  std::mt19937 random(1);
  const std::vector<bf16> initial = initial_weights(sizes, random);
  std::vector<std::int32_t> text(rows + 1);
  for (std::int32_t& token : text) token = static_cast<std::int32_t>(random() % sizes.vocabulary);

  const auto tokens = device.upload(text).view(rows + 1);
  const auto weights = device.upload(initial).view(count), gradients = device.allocate<bf16>(count).view(count);
  const auto zeros = [&](std::int64_t size) { return device.upload(std::vector<float>(size)).view(size); };
  // The learning rate, the two betas, epsilon, the weight decay and the greatest norm.
  const std::vector<double> settings{6e-4, 0.9, 0.95, 1e-8, 0.1, 1, 6e-4, 0.9, 0.95, 1e-8, 0, 1};
  const gpt2::Optimizer optimizer{device.upload(std::vector<float>(initial.begin(), initial.end())).view(count),
                                  zeros(count),
                                  zeros(count),
                                  zeros(1),
                                  device.upload(std::vector<std::int64_t>(2)).view(2, 1),
                                  device.upload(settings).view(2, 6)};
  const gpt2::Network network(device, sizes, batch, sizes.context);
  const auto losses = device.allocate<float>(rows);
  device.synchronize();

  std::vector<double> history;
  for (int step = 1; step <= steps; ++step) {
    const tw::Event start = stream.record();
    network.run(stream, losses.view(rows), gpt2::Tensors::in(gradients, sizes), gpt2::Tensors::in(weights, sizes),
                tokens.narrow(0, 0, rows), tokens.narrow(0, 1, rows));
    optimizer.update(stream, weights, gradients, sizes);
    const double milliseconds = stream.record().milliseconds_since(start);
    const std::vector<float> each = losses.download(stream);
    history.push_back(std::accumulate(each.begin(), each.end(), 0.0) / static_cast<double>(rows));
    std::printf("step %d: loss %.4f, %.2f ms\n", step, history.back(), milliseconds);
  }
  return history.back() < history.front() - 0.1;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string size = argc > 1 ? argv[1] : "tiny";
  if (argc > 2 || (size != "tiny" && size != "124m")) {
    std::fprintf(stderr, "usage: gpt2 [tiny|124m]\n");
    return 2;
  }
  try {
    const gpt2::Sizes tiny{.layers = 2, .width = 64, .heads = 2, .vocabulary = 100, .context = 16};
    if (size == "124m" ? train({}, 16, 20) : train(tiny, 2, 4)) return 0;
    std::fprintf(stderr, "the loss did not fall\n");
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
  }
  return 1;
}
