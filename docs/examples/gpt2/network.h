// GPT-2's loss and gradients for a batch of a fixed size, in bf16.
#pragma once

#include <tilewright/kernels/attention.h>
#include <tilewright/kernels/gradients.h>
#include <tilewright/kernels/matmul.h>

#include "fused.h"
#include "model.h"

namespace gpt2 {

using Tokens = tw::kernels::Vector<const std::int32_t>;

/// It owns the activations. A step allocates nothing and never waits for the device, so it can be a CUDA graph.
class Network {
 public:
  Network(const tw::Device& device, const Sizes& sizes, int batch, int length)
      : device_(device), sizes_(sizes), batch_(batch), length_(length) {
    if (length > sizes.context || sizes.width % sizes.heads != 0)
      throw std::invalid_argument("the length must fit the context, and the heads must divide the width");
    const int width = sizes.width;
    for (int layer = 0; layer < sizes.layers; ++layer)
      layers_.push_back({stream_of(width), matrix(3 * width), matrix(width),
                         device.allocate<float>(rows() * sizes.heads).view(batch, sizes.heads, length),
                         stream_of(width), matrix(4 * width), matrix(4 * width)});
  }

  /// Gives each token's loss, and the gradient of their mean.
  void run(const tw::Stream& stream, tw::kernels::Vector<float> losses, const Tensors& gradients,
           const Tensors& weights, Tokens tokens, Tokens targets) const {
    forward(stream, weights, tokens);
    // The logits become their own gradients. Those of the padding are 0 and stay so.
    const Matrix logits = logits_.narrow(1, 0, sizes_.vocabulary);
    tw::kernels::cross_entropy(stream, losses, logits, logits, targets, 1.0F / static_cast<float>(rows()));
    backward(stream, gradients, weights, tokens);
  }

 private:
  /// The residual stream at one point, and its layer norm.
  struct Normed {
    Matrix residual, out;
  };

  struct Activations {
    Normed for_attention;
    Matrix qkv, attended;
    tw::TensorRef<float, 3> lse;
    Normed for_mlp;
    Matrix before_gelu, hidden;
  };

  std::int64_t rows() const { return std::int64_t{batch_} * length_; }
  Matrix matrix(int cols) const { return device_.allocate<bf16>(rows() * cols).view(rows(), cols); }
  Normed stream_of(int width) const { return {matrix(width), matrix(width)}; }

  tw::TensorRef<bf16, 3> by_sequence(const Matrix& x) const { return tw::view(x.data(), batch_, length_, x.size(1)); }

  /// Part `part` of each row, as [batch, heads, length, head size].
  tw::TensorRef<bf16, 4> by_head(const Matrix& x, int part = 0) const {
    const int size = sizes_.width / sizes_.heads;
    return tw::view(x.data() + std::int64_t{part} * sizes_.width, {batch_, sizes_.heads, length_, size},
                    {length_ * x.size(1), size, x.size(1), 1});
  }

  void forward(const tw::Stream& stream, const Tensors& weights, Tokens tokens) const {
    namespace kernels = tw::kernels;
    static const tw::Kernel kernel("add_norm", add_norm, {.dependent_launch = true});
    const int width = sizes_.width;
    // The first sum is of the two embeddings.
    auto before = tw::view(weights.positions.data(), {batch_, length_, width}, {0, width, 1});
    Vector branch_bias(nullptr, {0});
    const auto add_branch = [&](const Normed& to, const Norm& norm) {
      kernel.launch(stream, {length_, batch_}, {.warps = tw::ceil_div(width, 256)}, by_sequence(to.residual),
                    by_sequence(to.out), before, by_sequence(branch_), branch_bias, norm.weight, norm.bias, width);
      before = by_sequence(to.residual);
    };

    kernels::embedding(stream, branch_, weights.tokens.narrow(0, 0, sizes_.vocabulary), tokens);
    for (int layer = 0; layer < sizes_.layers; ++layer) {
      const Layer& w = weights.layers[layer];
      const Activations& x = layers_[layer];
      add_branch(x.for_attention, w.attention_norm);
      kernels::matmul_bias(stream, x.qkv, x.for_attention.out, w.qkv.weight, w.qkv.bias);
      kernels::attention(stream, by_head(x.attended), x.lse, by_head(x.qkv, 0), by_head(x.qkv, 1), by_head(x.qkv, 2),
                         {.causal = true});
      kernels::matmul(stream, branch_, x.attended, w.attention_out.weight);
      branch_bias = w.attention_out.bias;
      add_branch(x.for_mlp, w.mlp_norm);
      kernels::matmul(stream, x.hidden, x.for_mlp.out, w.up.weight, tw::bind(bias_gelu, x.before_gelu, w.up.bias));
      kernels::matmul(stream, branch_, x.hidden, w.down.weight);
      branch_bias = w.down.bias;
    }
    add_branch(last_, weights.final_norm);
    kernels::matmul(stream, logits_, last_.out, weights.tokens.transposed());
  }

  void backward(const tw::Stream& stream, const Tensors& gradients, const Tensors& weights, Tokens tokens) const {
    namespace kernels = tw::kernels;
    static const tw::Backward derived("add_norm", add_norm);
    // The gradient of the residual stream, which is also that of the branch that was last added to it.
    Matrix d_residual = d_residuals_[0], spare = d_residuals_[1];
    stream.fill_bytes(d_residual.data(), 0, rows() * sizes_.width * sizeof(bf16));
    // The sum is saved, so its terms are not read. `branch_` holds the gradient of the norm's output.
    const auto through_norm = [&](const Normed& x, const Norm& norm, const Norm& d_norm, const Vector& d_branch_bias) {
      const tw::TensorRef<const bf16, 3> unread(nullptr, {batch_, length_, sizes_.width});
      derived.launch(stream, {length_, batch_}, tw::saved(by_sequence(x.residual), by_sequence(d_residual)),
                     tw::with_grad(by_sequence(x.out), by_sequence(branch_)), tw::with_grad(unread, by_sequence(spare)),
                     unread, tw::with_grad(Vector(nullptr, d_branch_bias.sizes()), d_branch_bias),
                     tw::with_grad(norm.weight, d_norm.weight), tw::with_grad(norm.bias, d_norm.bias), sizes_.width);
      std::swap(d_residual, spare);
    };
    const auto through_matmul = [&](const Matrix& d_out, const Matrix& in, const Matrix& weight,
                                    const Matrix& d_weight) {
      kernels::matmul(stream, d_weight, in.transposed(), d_out);
      kernels::matmul(stream, branch_, d_out, weight.transposed());
    };

    kernels::matmul(stream, gradients.tokens, logits_.transposed(), last_.out);
    kernels::matmul(stream, branch_, logits_, weights.tokens);
    const auto bias_before = [&](int layer) {
      return layer > 0 ? gradients.layers[layer - 1].down.bias : Vector(nullptr, {0});
    };
    through_norm(last_, weights.final_norm, gradients.final_norm, bias_before(sizes_.layers));
    for (int layer = sizes_.layers - 1; layer >= 0; --layer) {
      const Layer &w = weights.layers[layer], &d = gradients.layers[layer];
      const Activations& x = layers_[layer];
      kernels::matmul(stream, d.down.weight, x.hidden.transposed(), d_residual);
      kernels::matmul(stream, d_hidden_, d_residual, w.down.weight.transposed(), tw::bind(through_gelu, x.before_gelu));
      kernels::bias_backward(stream, d.up.bias, d_hidden_);
      through_matmul(d_hidden_, x.for_mlp.out, w.up.weight, d.up.weight);
      through_norm(x.for_mlp, w.mlp_norm, d.mlp_norm, d.attention_out.bias);

      through_matmul(d_residual, x.attended, w.attention_out.weight, d.attention_out.weight);
      kernels::attention_backward(stream, by_head(d_qkv_, 0), by_head(d_qkv_, 1), by_head(d_qkv_, 2), by_head(branch_),
                                  by_head(x.attended), x.lse, by_head(x.qkv, 0), by_head(x.qkv, 1), by_head(x.qkv, 2),
                                  {.causal = true});
      kernels::bias_backward(stream, d.qkv.bias, d_qkv_);
      through_matmul(d_qkv_, x.for_attention.out, w.qkv.weight, d.qkv.weight);
      through_norm(x.for_attention, w.attention_norm, d.attention_norm, bias_before(layer));
    }

    kernels::embedding_backward(stream, gradients.tokens, d_residual, tokens);
    const std::int64_t used = std::int64_t{length_} * sizes_.width, all = std::int64_t{sizes_.context} * sizes_.width;
    kernels::bias_backward(stream, tw::view(gradients.positions.data(), used),
                           tw::view(d_residual.data(), batch_, used));
    stream.fill_bytes(gradients.positions.data() + used, 0, (all - used) * sizeof(bf16));
  }

  tw::Device device_;
  Sizes sizes_;
  int batch_, length_;
  std::vector<Activations> layers_;
  Normed last_ = stream_of(sizes_.width);
  Matrix branch_ = matrix(sizes_.width), logits_ = matrix(sizes_.padded_vocabulary());
  Matrix d_residuals_[2] = {matrix(sizes_.width), matrix(sizes_.width)};
  Matrix d_hidden_ = matrix(4 * sizes_.width), d_qkv_ = matrix(3 * sizes_.width);
};

/// AdamW's state. `steps` and `settings` have a row for the matrices, and one for the vectors.
struct Optimizer {
  tw::kernels::Vector<float> masters, mean, mean_square, norm;
  tw::kernels::Matrix<std::int64_t> steps;
  tw::kernels::Matrix<const double> settings;

  void update(const tw::Stream& stream, const Vector& weights, const Vector& gradients, const Sizes& sizes) const {
    tw::kernels::global_norm(stream, norm, gradients);
    const std::int64_t ends[] = {0, sizes.matrix_elements(), sizes.elements()};
    for (int group = 0; group < 2; ++group) {
      const auto own = [&](const auto& all) { return all.narrow(0, ends[group], ends[group + 1] - ends[group]); };
      tw::kernels::adamw_master(stream, own(weights), own(masters), own(mean), own(mean_square), steps[group],
                                own(gradients), settings[group], norm);
    }
  }
};

}  // namespace gpt2
