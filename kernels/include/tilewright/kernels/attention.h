// Attention over whole sequences and over a paged KV cache. docs/reference/attention.md describes each function.
#pragma once

#include <tilewright/kernels/config.h>

#include <cstdint>
#include <optional>

namespace tw::kernels {

struct BlockQ8_0;  // NOLINT(readability-identifier-naming): in <tilewright/kernels/quantized.h>

/// The last query stands at the position of the last key, and the others before it.
struct AttentionOptions {
  /// A query sees no key after its own position.
  bool causal = false;
  /// A sliding window. If not 0, a query sees only the keys that are fewer than this many positions from its own.
  std::int64_t window = 0;
  /// Multiplies each dot product of a query and a key; 1 / sqrt(head size) by default.
  std::optional<float> scale = {};
  /// If not 0, each scaled score `s` becomes `softcap * tanh(s / softcap)`.
  float softcap = 0;
  /// Attention sinks: for each head, the score of one more key, whose value is 0.
  std::optional<Vector<const float>> sinks = {};
  /// Is added to the scores: [batch, heads, queries, keys], where each of the first three sizes may be 1.
  std::optional<TensorRef<const void, 4>> mask = {};
  /// What `summarize_mask` gave for that mask. Tiles that it hides are then skipped, and its zeros are not read.
  std::optional<TensorRef<const std::int32_t, 3>> mask_summary = {};
};

inline constexpr int kMaskSummaryQueries = 32;

/// `summary` is [the mask's batch, its queries over `kMaskSummaryQueries` rounded up, 4].
TW_API void summarize_mask(const Stream& stream, TensorRef<std::int32_t, 3> summary, TensorRef<const void, 4> mask);

/// A varlen batch, whose sequences lie end to end: sequence `s` has the tokens from `starts[s]` up to `starts[s + 1]`.
/// The two vectors are FlashAttention's `cu_seqlens_q` and `cu_seqlens_k`.
struct PackedBatch {
  Vector<const std::int32_t> query_starts, key_starts;
};

/// Position `p` of sequence `s` lies in page `page_table[s][p / page size]`, at `p % page size`.
template <class T>
struct PagedCache {
  /// [pages, key heads, page size, head size]
  TensorRef<T, 4> keys, values;
  /// [sequences, most pages per sequence]
  Matrix<const std::int32_t> page_table;
};

/// A key is its stored value times `key_scale`, and likewise a value.
template <>
struct PagedCache<f8e4m3> {
  TensorRef<f8e4m3, 4> keys, values;
  Matrix<const std::int32_t> page_table;
  float key_scale = 1, value_scale = 1;
};

/// What the functions take: a PagedCache of `f16`, `bf16`, `float`, `f8e4m3` or `BlockQ8_0` converts to it.
struct TW_API AnyPagedCache {
  AnyPagedCache(TensorRef<void, 4> keys, TensorRef<void, 4> values, Matrix<const std::int32_t> page_table,
                float key_scale = 1, float value_scale = 1)
      : keys(std::move(keys)),
        values(std::move(values)),
        page_table(std::move(page_table)),
        key_scale(key_scale),
        value_scale(value_scale) {}
  /// The last dimension counts blocks, which must be contiguous.
  AnyPagedCache(const TensorRef<BlockQ8_0, 4>& keys, const TensorRef<BlockQ8_0, 4>& values,
                Matrix<const std::int32_t> page_table);
  template <class T>
  AnyPagedCache(const PagedCache<T>& cache) : AnyPagedCache(cache.keys, cache.values, cache.page_table) {}
  AnyPagedCache(const PagedCache<f8e4m3>& cache)
      : AnyPagedCache(cache.keys, cache.values, cache.page_table, cache.key_scale, cache.value_scale) {}

  /// A block of Q8_0 is 17 elements of 16 bits here.
  TensorRef<void, 4> keys, values;
  Matrix<const std::int32_t> page_table;
  float key_scale = 1, value_scale = 1;
  bool is_q8_0 = false;
};

/// softmax(q k' scale) v, for [batch, heads, length, head size]. `k` and `v` may have fewer heads.
TW_API void attention(const Stream& stream, TensorRef<void, 4> out, TensorRef<const void, 4> q,
                      TensorRef<const void, 4> k, TensorRef<const void, 4> v, const AttentionOptions& options = {},
                      const Config& config = {});
/// The same for keys and values in Q8_0. Their last dimension counts blocks, which must be contiguous.
TW_API void attention(const Stream& stream, TensorRef<void, 4> out, TensorRef<const void, 4> q,
                      TensorRef<const BlockQ8_0, 4> k, TensorRef<const BlockQ8_0, 4> v,
                      const AttentionOptions& options = {}, const Config& config = {});
/// The same for a varlen batch, [tokens, heads, head size].
TW_API void attention(const Stream& stream, TensorRef<void, 3> out, TensorRef<const void, 3> q,
                      TensorRef<const void, 3> k, TensorRef<const void, 3> v, const PackedBatch& batch,
                      const AttentionOptions& options = {}, const Config& config = {});
/// These two also save each query's log-sum-exp, [batch, heads, queries] or [heads, tokens].
TW_API void attention(const Stream& stream, TensorRef<void, 4> out, TensorRef<float, 3> lse, TensorRef<const void, 4> q,
                      TensorRef<const void, 4> k, TensorRef<const void, 4> v, const AttentionOptions& options = {},
                      const Config& config = {});
TW_API void attention(const Stream& stream, TensorRef<void, 3> out, Matrix<float> lse, TensorRef<const void, 3> q,
                      TensorRef<const void, 3> k, TensorRef<const void, 3> v, const PackedBatch& batch,
                      const AttentionOptions& options = {}, const Config& config = {});

/// Puts token `t` of `k` and `v`, [tokens, key heads, head size], at `positions[t]` of `sequences[t]`.
TW_API void write_cache(const Stream& stream, const AnyPagedCache& cache, TensorRef<const void, 3> k,
                        TensorRef<const void, 3> v, Vector<const std::int32_t> sequences,
                        Vector<const std::int32_t> positions, const Config& config = {});
/// One query for each sequence, [sequences, heads, head size], against its first `lengths[s]` keys.
TW_API void paged_attention(const Stream& stream, TensorRef<void, 3> out, TensorRef<const void, 3> q,
                            const AnyPagedCache& cache, Vector<const std::int32_t> lengths,
                            const AttentionOptions& options = {}, const Config& config = {});
/// Any number of queries for each sequence, [tokens, heads, head size]. Sequence `s` has those from `query_starts[s]`
/// up to `query_starts[s + 1]`, which stand at the last of its `lengths[s]` positions.
TW_API void paged_attention(const Stream& stream, TensorRef<void, 3> out, TensorRef<const void, 3> q,
                            const AnyPagedCache& cache, Vector<const std::int32_t> query_starts,
                            Vector<const std::int32_t> lengths, const AttentionOptions& options = {},
                            const Config& config = {});

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TW_DECLARE_ATTENTION_BACKWARD(T)                                                                              \
  /* The gradients of `attention`, from the `out` and `lse` that it gave with the same options. */                    \
  TW_API void attention_backward(const Stream& stream, TensorRef<T, 4> d_q, TensorRef<T, 4> d_k, TensorRef<T, 4> d_v, \
                                 TensorRef<const T, 4> d_out, TensorRef<const T, 4> out,                              \
                                 TensorRef<const float, 3> lse, TensorRef<const T, 4> q, TensorRef<const T, 4> k,     \
                                 TensorRef<const T, 4> v, const AttentionOptions& options = {},                       \
                                 const Config& config = {});                                                          \
  /* The same for a varlen batch. */                                                                                  \
  TW_API void attention_backward(const Stream& stream, TensorRef<T, 3> d_q, TensorRef<T, 3> d_k, TensorRef<T, 3> d_v, \
                                 TensorRef<const T, 3> d_out, TensorRef<const T, 3> out, Matrix<const float> lse,     \
                                 TensorRef<const T, 3> q, TensorRef<const T, 3> k, TensorRef<const T, 3> v,           \
                                 const PackedBatch& batch, const AttentionOptions& options = {},                      \
                                 const Config& config = {});
// NOLINTEND(bugprone-macro-parentheses)

TW_DECLARE_ATTENTION_BACKWARD(f16)
TW_DECLARE_ATTENTION_BACKWARD(bf16)
#undef TW_DECLARE_ATTENTION_BACKWARD

}  // namespace tw::kernels
