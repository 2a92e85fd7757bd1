// The two halves of a training step as host functions, for `tilewright.load`.
#include <map>

#include "network.h"

void loss_and_gradients(const tw::Stream& stream, tw::kernels::Vector<float> losses, gpt2::Vector gradients,
                        gpt2::Vector weights, gpt2::Tokens tokens, gpt2::Tokens targets, int length,
                        gpt2::Sizes sizes) {
  // The activations stay for the next step.
  static auto& networks = *new std::map<std::pair<std::string, std::array<int, 7>>, gpt2::Network>;
  if (length < 1 || tokens.size(0) % length != 0) throw std::invalid_argument("the length must divide the tokens");
  const auto batch = static_cast<int>(tokens.size(0) / length);
  const std::array key{sizes.layers, sizes.width, sizes.heads, sizes.vocabulary, sizes.context, batch, length};
  const gpt2::Network& network =
      networks.try_emplace({stream.device().name(), key}, stream.device(), sizes, batch, length).first->second;
  network.run(stream, losses, gpt2::Tensors::in(gradients, sizes), gpt2::Tensors::in(weights, sizes), tokens, targets);
}

void update(const tw::Stream& stream, gpt2::Vector weights, gpt2::Vector gradients, gpt2::Optimizer optimizer,
            gpt2::Sizes sizes) {
  optimizer.update(stream, weights, gradients, sizes);
}
