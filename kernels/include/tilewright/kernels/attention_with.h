// Attention with a `score_mod`, which is compiled into the library's kernels. See docs/reference/attention.md.
#pragma once

#include <tilewright/kernels/attention.h>
#include <tilewright/kernels/detail/attention.h>
#include <tilewright/kernels/score_mod.h>
#include <tilewright/tilewright.h>

namespace tw::kernels {

/// `attention`, with `score_mod(scores, place)` in place of each tile of scaled scores. `score_mod` is a function, a
/// lambda without captures or a result of `tw::bind`. It masks a key by returning -infinity.
template <class ScoreMod>
void attention_with(const Stream& stream, TensorRef<void, 4> out, TensorRef<const void, 4> q,
                    TensorRef<const void, 4> k, TensorRef<const void, 4> v, ScoreMod score_mod,
                    const AttentionOptions& options = {}, const Config& config = {}) {
  detail::launch(stream, detail::AttentionCall(out, q, k, v, options), config, score_mod);
}

/// The same for a varlen batch.
template <class ScoreMod>
void attention_with(const Stream& stream, TensorRef<void, 3> out, TensorRef<const void, 3> q,
                    TensorRef<const void, 3> k, TensorRef<const void, 3> v, const PackedBatch& batch,
                    ScoreMod score_mod, const AttentionOptions& options = {}, const Config& config = {}) {
  detail::launch(stream, detail::AttentionCall(out, q, k, v, batch, options), config, score_mod);
}

/// `paged_attention`, with a `score_mod`.
template <class ScoreMod>
void paged_attention_with(const Stream& stream, TensorRef<void, 3> out, TensorRef<const void, 3> q,
                          const AnyPagedCache& cache, Vector<const std::int32_t> lengths, ScoreMod score_mod,
                          const AttentionOptions& options = {}, const Config& config = {}) {
  detail::launch(stream, detail::AttentionCall(out, q, cache, std::nullopt, lengths, options), config, score_mod);
}

/// The same for any number of queries in each sequence.
template <class ScoreMod>
void paged_attention_with(const Stream& stream, TensorRef<void, 3> out, TensorRef<const void, 3> q,
                          const AnyPagedCache& cache, Vector<const std::int32_t> query_starts,
                          Vector<const std::int32_t> lengths, ScoreMod score_mod, const AttentionOptions& options = {},
                          const Config& config = {}) {
  detail::launch(stream, detail::AttentionCall(out, q, cache, query_starts, lengths, options), config, score_mod);
}

}  // namespace tw::kernels
