// The model's own fused kernels. Only their forward passes are written.
#pragma once

#include <tilewright/kernels/epilogue.h>
#include <tilewright/tilewright.h>

namespace gpt2 {

using tw::bf16;

/// `residual = before + branch + branch_bias`, and `out` is its layer norm. The views are [batch, tokens, width].
inline void add_norm(tw::View<bf16, 3> residual, tw::View<bf16, 3> out, tw::View<const bf16, 3> before,
                     tw::View<const bf16, 3> branch, tw::View<const bf16, 1> branch_bias,
                     tw::View<const bf16, 1> weight, tw::View<const bf16, 1> bias, int width) {
  auto token = tw::program_id(0), sequence = tw::program_id(1);
  auto sum = tw::cast<bf16>(tw::cast<float>(before.load({sequence, token, 0}, {width})) +
                            branch.load({sequence, token, 0}, {width}) + branch_bias.load({0}, {width}));
  residual.store({sequence, token, 0}, sum);
  auto centred = sum - tw::sum(sum) * (1.0 / width);
  auto unit = centred * tw::rsqrt(tw::sum(centred * centred) * (1.0 / width) + 1e-5);
  out.store({sequence, token, 0}, tw::cast<bf16>(unit * weight.load({0}, {width}) + bias.load({0}, {width})));
}

inline tw::Tile<float> gelu(const tw::Tile<float>& x) {
  constexpr double kLinear = 0.7978845608028654, kCubic = 0.044715 * kLinear;
  return 0.5 * x * (1 + tw::fast::tanh(x * (kLinear + kCubic * x * x)));
}

/// A matmul's epilogue, which also saves GELU's input.
inline tw::Tile<float> bias_gelu(tw::View<bf16, 2> saved, tw::View<bf16, 1> bias, tw::Tile<float> acc,
                                 const tw::kernels::Corner& at) {
  auto x = tw::cast<bf16>(acc + bias.load({at.col}, {acc.size(1)}));
  saved.store({at.row, at.col}, x);
  return gelu(x);
}

/// The epilogue of the matmul that gives the gradient of GELU's output.
inline tw::Tile<float> through_gelu(tw::View<bf16, 2> saved, tw::Tile<float> acc, const tw::kernels::Corner& at) {
  auto [y, pullback] = tw::vjp(gelu, tw::cast<float>(saved.load({at.row, at.col}, acc.shape())));
  return pullback(acc);
}

}  // namespace gpt2
