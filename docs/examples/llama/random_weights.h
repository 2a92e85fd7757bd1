// A model of any size, with no file.
#pragma once

#include <cmath>

#include "model.h"

namespace llama {

template <class T>
void fill_normal(tw::Ptr<T> out, tw::Index count, tw::Scalar<float> mean, tw::Scalar<float> deviation,
                 tw::Scalar<std::uint64_t> seed, int block) {
  auto i = tw::program_id(0) * block + tw::arange(block);
  tw::store(out + i, tw::cast<T>(mean + deviation * tw::randn(seed, i)), i < count);
}

/// Gains are about 1, and each matrix keeps the size of its inputs.
template <class T>
Checkpoint random_checkpoint(tw::Device device, const Sizes& sizes) {
  const auto read = [device, seed = std::uint64_t{0}](const Tensor& tensor, void* memory) mutable {
    static const tw::Kernel kernel("fill_normal", fill_normal<T>);
    constexpr int kBlock = 512;
    const int64_t count = tensor.rows * tensor.cols;
    const bool is_gains = tensor.rows == 1;
    kernel.launch(device, {tw::ceil_div(count, kBlock)}, static_cast<T*>(memory), count, is_gains ? 1 : 0,
                  is_gains ? 0.2 : 1 / std::sqrt(tensor.cols), tw::unspecialized(++seed), kBlock);
  };
  return {sizes, [](const Tensor&) { return tw::kernels::format_of<T>(); }, read};
}

}  // namespace llama
