// Training through attention with a `score_mod`, whose gradient is derived. See docs/reference/attention.md.
#pragma once

#include <tilewright/bind_grad.h>
#include <tilewright/kernels/attention_with.h>
#include <tilewright/kernels/detail/checks.h>
#include <tilewright/kernels/detail/erased_score_mod.h>

namespace tw::kernels {
namespace detail {

/// Tilewright's name for T: `f16` for CUDA's `half`, for example. A parameter of this type does not help to deduce T.
template <class T>
using OwnType = typename tw::detail::OwnName<T>::type;

/// Views of rank 3 are a varlen batch.
template <class T, int N>
TW_API void run_attention_backward(const Stream& stream, TensorRef<T, N> d_q, TensorRef<T, N> d_k, TensorRef<T, N> d_v,
                                   TensorRef<const T, N> d_out, TensorRef<const T, N> out,
                                   TensorRef<const float, N - 1> lse, TensorRef<const T, N> q, TensorRef<const T, N> k,
                                   TensorRef<const T, N> v, const std::optional<PackedBatch>& batch,
                                   const AttentionOptions& options, const Config& config,
                                   const ErasedScoreMod& score_mod = {});

}  // namespace detail

/// `attention_with`, which also saves each query's log-sum-exp, [batch, heads, queries].
template <class ScoreMod>
void attention_with(const Stream& stream, TensorRef<void, 4> out, TensorRef<float, 3> lse, TensorRef<const void, 4> q,
                    TensorRef<const void, 4> k, TensorRef<const void, 4> v, ScoreMod score_mod,
                    const AttentionOptions& options = {}, const Config& config = {}) {
  detail::AttentionCall call(out, q, k, v, options);
  call.save_lse(lse);
  detail::launch(stream, call, config, score_mod);
}

/// The same for a varlen batch, with an `lse` of [heads, tokens].
template <class ScoreMod>
void attention_with(const Stream& stream, TensorRef<void, 3> out, Matrix<float> lse, TensorRef<const void, 3> q,
                    TensorRef<const void, 3> k, TensorRef<const void, 3> v, const PackedBatch& batch,
                    ScoreMod score_mod, const AttentionOptions& options = {}, const Config& config = {}) {
  detail::AttentionCall call(out, q, k, v, batch, options);
  call.save_lse(lse);
  detail::launch(stream, call, config, score_mod);
}

/// The gradients of `attention_with`, in f16 or bf16, from the `out` and `lse` that it gave. Data that `score_mod`
/// binds through `tw::accumulate_grad` have their gradients added to memory.
template <class T, class ScoreMod>
void attention_backward_with(const Stream& stream, TensorRef<T, 4> d_q, TensorRef<detail::OwnType<T>, 4> d_k,
                             TensorRef<detail::OwnType<T>, 4> d_v, TensorRef<const detail::OwnType<T>, 4> d_out,
                             TensorRef<const detail::OwnType<T>, 4> out, TensorRef<const float, 3> lse,
                             TensorRef<const detail::OwnType<T>, 4> q, TensorRef<const detail::OwnType<T>, 4> k,
                             TensorRef<const detail::OwnType<T>, 4> v, ScoreMod score_mod,
                             const AttentionOptions& options = {}, const Config& config = {}) {
  static_assert(sizeof(T) == 2, "the backward pass of attention takes f16 or bf16");
  detail::run_attention_backward<detail::OwnType<T>, 4>(stream, d_q, d_k, d_v, d_out, out, lse, q, k, v, {}, options,
                                                        config, detail::ErasedScoreMod(score_mod));
}

/// The same for a varlen batch.
template <class T, class ScoreMod>
void attention_backward_with(const Stream& stream, TensorRef<T, 3> d_q, TensorRef<detail::OwnType<T>, 3> d_k,
                             TensorRef<detail::OwnType<T>, 3> d_v, TensorRef<const detail::OwnType<T>, 3> d_out,
                             TensorRef<const detail::OwnType<T>, 3> out, Matrix<const float> lse,
                             TensorRef<const detail::OwnType<T>, 3> q, TensorRef<const detail::OwnType<T>, 3> k,
                             TensorRef<const detail::OwnType<T>, 3> v, const PackedBatch& batch, ScoreMod score_mod,
                             const AttentionOptions& options = {}, const Config& config = {}) {
  static_assert(sizeof(T) == 2, "the backward pass of attention takes f16 or bf16");
  detail::run_attention_backward<detail::OwnType<T>, 3>(stream, d_q, d_k, d_v, d_out, out, lse, q, k, v, batch, options,
                                                        config, detail::ErasedScoreMod(score_mod));
}

}  // namespace tw::kernels
