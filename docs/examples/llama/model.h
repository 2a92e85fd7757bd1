// The weights of a Llama-style model.
#pragma once

#include <functional>
#include <string>

#include "layer.h"

namespace llama {

struct Sizes {
  int layers, vocabulary, width, heads, key_heads, head_size, hidden;
  double rope_base;
  float epsilon = 1e-5F;

  int qkv() const { return (heads + 2 * key_heads) * head_size; }
};

constexpr Sizes kTiny{2, 100, 48, 4, 2, 16, 80, 10000};
constexpr Sizes kLlama3_1B{16, 128256, 2048, 32, 8, 64, 8192, 500000};
constexpr Sizes kLlama3_8B{32, 128256, 4096, 32, 8, 128, 14336, 500000};

inline int64_t bytes_of(const Weights& matrix) { return matrix.sizes[1] * matrix.sizes[2] * matrix.format.bytes; }

/// A matrix by its name in GGUF. A vector is one row.
struct Tensor {
  std::string name;
  int64_t rows, cols;
};

/// Where a model's tensors come from.
struct Checkpoint {
  Sizes sizes;
  std::function<tw::kernels::BlockFormat(const Tensor&)> format_of;
  /// Fills the tensor's memory on the device.
  std::function<void(const Tensor&, void* memory)> read;
  /// The head is the table of embeddings.
  bool is_tied = false;
  /// What divides each frequency of RoPE, as in Llama 3.1; empty for none.
  std::vector<float> rope_factors = {};
};

class Model {
 public:
  Model(tw::Device device, const Checkpoint& from)
      : device(device),
        sizes(from.sizes),
        rope_factors(from.rope_factors),
        embeddings(matrix(from, "token_embd", sizes.vocabulary, sizes.width)),
        head(from.is_tied ? embeddings : matrix(from, "output", sizes.vocabulary, sizes.width)),
        final_norm(gains(from, "output_norm")) {
    const int queries = sizes.heads * sizes.head_size, keys = sizes.key_heads * sizes.head_size;
    for (int layer = 0; layer < sizes.layers; ++layer) {
      const std::string prefix = "blk." + std::to_string(layer) + ".";
      const auto input = [&](const char* name, int rows) {
        return Tensor{prefix + name + ".weight", rows, sizes.width};
      };
      layers.push_back({gains(from, prefix + "attn_norm"),
                        stacked(from, {input("attn_q", queries), input("attn_k", keys), input("attn_v", keys)}),
                        matrix(from, prefix + "attn_output", sizes.width, queries), gains(from, prefix + "ffn_norm"),
                        matrix(from, prefix + "ffn_gate", sizes.hidden, sizes.width),
                        matrix(from, prefix + "ffn_up", sizes.hidden, sizes.width),
                        matrix(from, prefix + "ffn_down", sizes.width, sizes.hidden), sizes.epsilon});
    }
    device.synchronize();
  }

  const tw::Device device;
  const Sizes sizes;
  const std::vector<float> rope_factors;

 private:
  std::vector<tw::Buffer<std::uint8_t>> memory_;

  /// Neighbours of one format become one matrix, and so take one launch.
  std::vector<Weights> stacked(const Checkpoint& from, const std::vector<Tensor>& tensors) {
    std::vector<Weights> matrices;
    for (auto first = tensors.begin(), last = first; first != tensors.end(); first = last) {
      const tw::kernels::BlockFormat format = from.format_of(*first);
      int64_t rows = 0;
      while (last != tensors.end() && from.format_of(*last) == format) rows += last++->rows;
      Weights all(format, nullptr, rows, first->cols);
      std::uint8_t* next = memory_.emplace_back(device.allocate<std::uint8_t>(bytes_of(all))).data();
      all.data = next;
      for (; first != last; next += bytes_of(all) / rows * first++->rows) from.read(*first, next);
      matrices.push_back(all);
    }
    return matrices;
  }

  Weights matrix(const Checkpoint& from, const std::string& name, int64_t rows, int64_t cols) {
    return stacked(from, {{name + ".weight", rows, cols}}).front();
  }

  Vector<const void> gains(const Checkpoint& from, const std::string& name) {
    const Weights row = matrix(from, name, 1, sizes.width);
    return {row.data, row.format.element, {sizes.width}, {1}};
  }

 public:
  const Weights embeddings, head;
  const Vector<const void> final_norm;
  std::vector<LayerWeights> layers;
};

}  // namespace llama
