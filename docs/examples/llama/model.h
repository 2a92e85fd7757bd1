// The weights of a Llama-style model.
#pragma once

#include <tilewright/tilewright.h>

#include <cmath>
#include <vector>

#include "layer.h"

namespace llama {

struct Sizes {
  int layers, vocabulary, width, heads, key_heads, head_size, hidden;
  double rope_base;

  int qkv() const { return (heads + 2 * key_heads) * head_size; }
};

constexpr Sizes kTiny{2, 100, 48, 4, 2, 16, 80, 10000};
constexpr Sizes kLlama3_8B{32, 128256, 4096, 32, 8, 128, 14336, 500000};

/// Hands out zeroed arrays, which last as long as it does.
template <class T>
class Arrays {
 public:
  explicit Arrays(tw::Device device) : device_(device) {}

  template <class... Extents>
  auto operator()(Extents... sizes) {
    return buffers_.emplace_back(device_.allocate<T>((std::size_t{1} * ... * sizes))).view(sizes...);
  }

 private:
  tw::Device device_;
  std::vector<tw::Buffer<T>> buffers_;
};

template <class T>
void fill_normal(tw::Ptr<T> out, tw::Index count, tw::Scalar<float> mean, tw::Scalar<float> deviation,
                 tw::Scalar<std::uint64_t> seed, int block) {
  auto i = tw::program_id(0) * block + tw::arange(block);
  tw::store(out + i, tw::cast<T>(mean + deviation * tw::randn(seed, i)), i < count);
}

/// Its weights are random. An engine would point these views at a checkpoint.
template <class T>
class Model {
 public:
  Model(tw::Device device, const Sizes& sizes)
      : device(device),
        sizes(sizes),
        arrays_(device),
        embeddings(matrix(sizes.vocabulary, sizes.width)),
        final_norm(gains()),
        head(matrix(sizes.vocabulary, sizes.width)) {
    for (int layer = 0; layer < sizes.layers; ++layer)
      layers.push_back({gains(), matrix(sizes.qkv(), sizes.width), matrix(sizes.width, sizes.heads * sizes.head_size),
                        gains(), matrix(sizes.hidden, sizes.width), matrix(sizes.hidden, sizes.width),
                        matrix(sizes.width, sizes.hidden)});
    device.synchronize();
  }

  const tw::Device device;
  const Sizes sizes;

 private:
  Arrays<T> arrays_;
  std::uint64_t seed_ = 0;

  T* random(int64_t count, double mean, double deviation) {
    static const tw::Kernel kernel("fill_normal", fill_normal<T>);
    constexpr int kBlock = 512;
    T* data = arrays_(count).data();
    kernel.launch(device, {tw::ceil_div(count, kBlock)}, data, count, mean, deviation, tw::unspecialized(++seed_),
                  kBlock);
    return data;
  }
  Vector<const T> gains() { return tw::view(random(sizes.width, 1, 0.2), sizes.width); }
  Matrix<const T> matrix(int64_t outputs, int64_t inputs) {
    return tw::view(random(outputs * inputs, 0, 1 / std::sqrt(inputs)), outputs, inputs);
  }

 public:
  const Matrix<const T> embeddings;
  const Vector<const T> final_norm;
  const Matrix<const T> head;
  std::vector<LayerWeights<T>> layers;
};

}  // namespace llama
