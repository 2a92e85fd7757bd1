// GPT-2's sizes, and where each of its tensors lies in one flat array. The gradients have the same layout.
#pragma once

#include <tilewright/kernels/config.h>

#include <cstdint>
#include <stdexcept>
#include <vector>

namespace gpt2 {

using tw::bf16;
using Vector = tw::kernels::Vector<bf16>;
using Matrix = tw::kernels::Matrix<bf16>;

struct Sizes {
  int layers = 12, width = 768, heads = 12, vocabulary = 50257, context = 1024;

  /// The embedding has more rows, of zeros, so that the rows of the logits are aligned.
  int padded_vocabulary() const { return (vocabulary + 63) / 64 * 64; }
  std::int64_t matrix_elements() const {
    return std::int64_t{width} * (padded_vocabulary() + context + 12 * layers * width);
  }
  std::int64_t elements() const { return matrix_elements() + std::int64_t{width} * (13 * layers + 2); }
};

struct Norm {
  Vector weight, bias;
};

/// `x * weight + bias`, as in Hugging Face's checkpoints.
struct Linear {
  Matrix weight;
  Vector bias;
};

struct Layer {
  Norm attention_norm;
  Linear qkv, attention_out;
  Norm mlp_norm;
  Linear up, down;
};

/// The matrices come first, since only they have weight decay. Each kind is in the order of the fields here.
struct Tensors {
  Matrix tokens, positions;
  std::vector<Layer> layers;
  Norm final_norm;

  static Tensors in(const Vector& all, const Sizes& sizes) {
    if (all.size(0) != sizes.elements() || all.stride(0) != 1)
      throw std::invalid_argument("this array does not hold the tensors of such a model");
    bf16 *next_matrix = all.data(), *next_vector = all.data() + sizes.matrix_elements();
    const auto matrix = [&](std::int64_t rows, std::int64_t cols) {
      return tw::view(std::exchange(next_matrix, next_matrix + rows * cols), rows, cols);
    };
    const auto vector = [&](std::int64_t size) {
      return tw::view(std::exchange(next_vector, next_vector + size), size);
    };
    const int width = sizes.width;
    const auto norm = [&] { return Norm{vector(width), vector(width)}; };
    const auto linear = [&](int inputs, int outputs) { return Linear{matrix(inputs, outputs), vector(outputs)}; };

    const Matrix tokens = matrix(sizes.padded_vocabulary(), width), positions = matrix(sizes.context, width);
    std::vector<Layer> layers;
    for (int layer = 0; layer < sizes.layers; ++layer)
      layers.push_back({norm(), linear(width, 3 * width), linear(width, width), norm(), linear(width, 4 * width),
                        linear(4 * width, width)});
    return {tokens, positions, layers, norm()};
  }
};

}  // namespace gpt2
