// Forward kernels as a user would write them, whose backward passes the benchmarks derive.
#include <tilewright/kernels/attention_backward_with.h>
#include <tilewright/tilewright.h>

#include <cmath>

using tw::bf16;
using Out = tw::View<bf16, 2>;
using In = tw::View<const bf16, 2>;
using Weights = tw::View<const bf16, 1>;

void softmax(Out out, In in, int width) {
  auto x = tw::cast<float>(in.load({tw::program_id(0), 0}, {width}, -INFINITY));
  auto e = tw::fast::exp(x - tw::stop_gradient(tw::max(x)));
  out.store({tw::program_id(0), 0}, tw::cast<bf16>(e * (1 / tw::sum(e))));
}

void rms_norm(Out out, In in, Weights weight, int width) {
  auto x = tw::cast<float>(in.load({tw::program_id(0), 0}, {width}));
  auto scale = tw::rsqrt(tw::sum(x * x) / tw::cast<float>(in.size(1)) + 1e-5);
  out.store({tw::program_id(0), 0}, tw::cast<bf16>(x * scale * weight.load({0}, {width})));
}

void layer_norm(Out out, In in, Weights weight, Weights bias, int width) {
  auto x = tw::cast<float>(in.load({tw::program_id(0), 0}, {width})), count = tw::cast<float>(in.size(1));
  auto centred = tw::where(tw::arange(width) < in.size(1), x - tw::sum(x) / count, 0);
  auto unit = centred * tw::rsqrt(tw::sum(centred * centred) / count + 1e-5);
  out.store({tw::program_id(0), 0}, tw::cast<bf16>(unit * weight.load({0}, {width}) + bias.load({0}, {width})));
}

void swiglu(Out out, In gate, In up, int width) {
  auto x = tw::cast<float>(gate.load({tw::program_id(0), 0}, {width}));
  out.store({tw::program_id(0), 0},
            tw::cast<bf16>(x * tw::fast::sigmoid(x) * up.load({tw::program_id(0), 0}, {width})));
}

void linear_gelu(Out out, Out before, In a, In b, Weights bias) {
  auto tile = tw::grouped_order(tw::program_id(0), tw::ceil_div(out.size(0), 128), tw::ceil_div(out.size(1), 256), 8);
  auto row = tile.row * 128, col = tile.col * 256;
  auto x = tw::zeros<float>({128, 256});
  for (auto k : tw::range(0, a.size(1), 64)) x += tw::dot(a.load({row, k}, {128, 64}), b.load({k, col}, {64, 256}));
  x += bias.load({col}, {256});
  before.store({row, col}, tw::cast<bf16>(x));
  out.store({row, col}, tw::cast<bf16>(0.5 * x * (1 + tw::fast::tanh(x * (0.7978845608 + 0.0356774081 * x * x)))));
}

using Heads = tw::TensorRef<bf16, 4>;
using tw::kernels::ScorePlace;

/// Calls `use` with ALiBi, or with soft capping if there are no slopes. Its tanh is the precise one, as the peer's is.
template <class Use>
void with_score_mod(const float* slopes, Use use) {
  const auto alibi = [](tw::Ptr<const float> own, tw::Tile<float> score, const ScorePlace& at) {
    return score + tw::load(own + at.head) * tw::cast<float>(at.key - at.query);
  };
  if (slopes != nullptr) return use(tw::bind(alibi, slopes));
  use([](tw::Tile<float> score, const ScorePlace&) { return 20 * tw::tanh(score * 0.05); });
}

void attention(const tw::Stream& stream, Heads out, tw::TensorRef<float, 3> lse, Heads q, Heads k, Heads v,
               const float* slopes) {
  with_score_mod(slopes,
                 [&](auto mod) { tw::kernels::attention_with(stream, out, lse, q, k, v, mod, {.causal = true}); });
}

void attention_backward(const tw::Stream& stream, Heads d_q, Heads d_k, Heads d_v, Heads d_out, Heads out,
                        tw::TensorRef<float, 3> lse, Heads q, Heads k, Heads v, const float* slopes) {
  with_score_mod(slopes, [&](auto mod) {
    tw::kernels::attention_backward_with(stream, d_q, d_k, d_v, d_out, out, lse, q, k, v, mod, {.causal = true});
  });
}
