// The kernels behind <tilewright/kernels/attention_with.h>, and their launch.
#pragma once

#include <tilewright/any_view.h>
#include <tilewright/kernel.h>
#include <tilewright/kernels/attention.h>
#include <tilewright/kernels/detail/kernel.h>
#include <tilewright/kernels/score_mod.h>
#include <tilewright/scratch.h>

#include <functional>

namespace tw::kernels::detail {

struct NoScoreMod {};

template <>
inline constexpr bool is_library_code<NoScoreMod> = true;

/// Empty if the scores stay as they are.
using AnyScoreMod = std::function<Tile<float>(const Tile<float>&, const ScorePlace&)>;

template <class ScoreMod>
AnyScoreMod erased(const ScoreMod& score_mod) {
  if constexpr (std::is_same_v<ScoreMod, NoScoreMod>) {
    return {};
  } else {
    static_assert(std::is_invocable_r_v<Tile<float>, const ScoreMod&, const Tile<float>&, const ScorePlace&>,
                  "a score_mod takes (tw::Tile<float>, tw::kernels::ScorePlace) and returns a tw::Tile<float>");
    return std::cref(score_mod);
  }
}

/// How keys and values are stored.
struct KeyFormat {
  /// 0 if there are no pages.
  int page_size = 0;
  bool is_q8_0 = false;
  /// Rows of Q8_0 are whole, aligned words of 32 bits.
  bool has_words = false;
  /// As in MLA, a value is the first elements of its key, and so is loaded once for both.
  bool is_latent = false;
};

/// What happens to the scores, beside a `score_mod`.
struct ScoreSteps {
  bool is_causal = false, has_window = false, has_softcap = false, has_mask = false, has_sinks = false;
  bool has_mask_summary = false;
  /// The scale can be folded into the exponent, as `OnlineSoftmax` describes.
  bool can_fold_scale = false;
};

/// What is compiled into a kernel.
struct AttentionConstants {
  KeyFormat format;
  ScoreSteps steps;
  /// What the dots multiply.
  DType operand_type = DType::f32;
  int head_size = 0, value_size = 0;
  bool is_varlen = false, saves_lse = false, is_split = false;
  /// The tile of scores. When decoding, its rows are heads, and each warp has such a tile.
  int queries = 0, keys = 0;
  /// If not 0, the kernel is that for decoding, with this many warps.
  int decoding_warps = 0;
  /// It starts to bring its first keys and values into the L2 cache while the prior kernel runs.
  bool prefetches = false;
  /// If not 0, a tile's rows are the pairs of a query and one of this many heads, which share a key head.
  int packed_heads = 0;
  /// Those rows are all of one query, and so a block of an array. That is worth a kernel of its own for wide heads.
  bool has_one_query = false;
  /// The sizes of the heads have been rounded up, so gathers must mask their columns.
  bool is_padded = false;
};

/// Checked arguments, in one form for every entry point. An array that a call lacks is empty.
struct TW_API AttentionCall {
  AttentionCall(const TensorRef<void, 4>& out, const TensorRef<const void, 4>& q, const TensorRef<const void, 4>& k,
                const TensorRef<const void, 4>& v, const AttentionOptions& options, bool is_q8_0 = false);
  AttentionCall(const TensorRef<void, 3>& out, const TensorRef<const void, 3>& q, const TensorRef<const void, 3>& k,
                const TensorRef<const void, 3>& v, const PackedBatch& batch, const AttentionOptions& options);
  AttentionCall(const TensorRef<void, 3>& out, const TensorRef<const void, 3>& q, const AnyPagedCache& cache,
                const std::optional<Vector<const std::int32_t>>& query_starts,
                const Vector<const std::int32_t>& lengths, const AttentionOptions& options);

  /// `to` is [batch, heads, queries], or for a varlen batch [heads, tokens].
  template <int N>
  void save_lse(const TensorRef<float, N>& to);

  std::int64_t sequences() const { return constants.is_varlen ? query_starts.size(0) - 1 : q.size(0); }
  /// The most keys that a query can see.
  std::int64_t most_keys() const;

  const char* function = "attention";
  /// [batch, heads, queries, head size]. A varlen batch has a batch size of 1.
  TensorRef<void, 4> out;
  TensorRef<const void, 4> q;
  /// [batch or pages, key heads, keys or page size, head size]
  TensorRef<const void, 4> k, v;
  Vector<const std::int32_t> query_starts{nullptr, {0}};
  /// With pages, the length of each sequence. Otherwise the `key_starts` of a varlen batch.
  Vector<const std::int32_t> key_bounds{nullptr, {0}};
  Matrix<const std::int32_t> page_table{nullptr, {0, 0}};
  TensorRef<const void, 4> mask{nullptr, DType::f32, {}, {}};
  TensorRef<const std::int32_t, 3> mask_summary{nullptr, {}, {}};
  Vector<const float> sinks{nullptr, {0}};
  /// Shaped as `out`, with one element in each head.
  TensorRef<float, 4> lse{nullptr, {}, {}};
  float scale = 1, value_scale = 1, softcap = 0;
  std::int64_t window = 0;
  /// Without the tiles.
  AttentionConstants constants;

 private:
  void take(const AttentionOptions& options);
};

struct TW_API AttentionPlan {
  static AttentionPlan of(const AttentionCall& call, const DeviceInfo& device, const Config& config);

  AttentionConstants constants;
  /// How many programs share the keys of a query.
  std::int64_t splits;
  Grid grid;
  Options options;
};

/// The partial results of split-KV. If the keys are not split, the extent of the splits is 0.
class TW_API Partials {
  std::optional<Scratch> memory_;

 public:
  /// `out_sizes` is [tokens, heads, value size].
  Partials(const Stream& stream, const std::array<std::int64_t, 3>& out_sizes, std::int64_t splits);

  /// `out` is [batch, heads, queries, value size]. Given `query_starts`, tokens outside them are left as they were.
  void merge(const Stream& stream, const TensorRef<void, 4>& out,
             const Vector<const std::int32_t>& query_starts = {nullptr, {0}}) const;

  /// [tokens, heads, splits, value size]
  TensorRef<float, 4> values;
  /// [2, tokens, heads, splits]: the row max and the row sum of each.
  TensorRef<float, 4> statistics;
};

/// An AttentionCall and its Partials, inside a kernel.
struct AttentionArguments {
  View<void, 4> out;
  View<const void, 4> q, k, v;
  View<const std::int32_t, 1> query_starts, key_bounds;
  View<const std::int32_t, 2> page_table;
  View<const void, 4> mask;
  View<const std::int32_t, 3> mask_summary;
  View<const float, 1> sinks;
  View<float, 4> lse, partials, statistics;
  Scalar<float> scale, value_scale, softcap;
  Index window;
  AttentionConstants constants;
  AnyScoreMod score_mod;
};

TW_API void trace_attention(const AttentionArguments& arguments);
TW_API void trace_decoding(const AttentionArguments& arguments);

template <class ScoreMod>
void attention_kernel(View<void, 4> out, View<const void, 4> q, View<const void, 4> k, View<const void, 4> v,
                      View<const std::int32_t, 1> query_starts, View<const std::int32_t, 1> key_bounds,
                      View<const std::int32_t, 2> page_table, View<const void, 4> mask,
                      View<const std::int32_t, 3> mask_summary, View<const float, 1> sinks, View<float, 4> lse,
                      View<float, 4> partials, View<float, 4> statistics, Scalar<float> scale,
                      Scalar<float> value_scale, Scalar<float> softcap, Index window, AttentionConstants constants,
                      ScoreMod score_mod) {
  const auto trace = constants.decoding_warps > 0 ? trace_decoding : trace_attention;
  trace({out, q, k, v, query_starts, key_bounds, page_table, mask, mask_summary, sinks, lse, partials, statistics,
         scale, value_scale, softcap, window, constants, erased(score_mod)});
}

template <class ScoreMod>
void launch(const Stream& stream, const AttentionCall& call, const Config& config, const ScoreMod& score_mod) {
  static const auto tiled = kernel_calling<ScoreMod>("attention", attention_kernel<ScoreMod>);
  static const auto decoding = kernel_calling<ScoreMod>("paged_attention", attention_kernel<ScoreMod>);
  const AttentionPlan plan = AttentionPlan::of(call, stream.device().info(), config);
  const auto [batch, heads, queries, size] = call.out.sizes();
  const Partials partials(stream, {batch * queries, heads, size}, plan.constants.is_split ? plan.splits : 0);
  // The numbers of sequences and of splits should cause no compile.
  (plan.constants.decoding_warps > 0 ? decoding : tiled)
      .launch(stream, plan.grid, plan.options, call.out, call.q, call.k, call.v, unspecialized(call.query_starts),
              unspecialized(call.key_bounds), call.page_table, call.mask, unspecialized(call.mask_summary), call.sinks,
              call.lse, partials.values, unspecialized(partials.statistics), call.scale, call.value_scale, call.softcap,
              call.window, plan.constants, score_mod);
  if (plan.constants.is_split) partials.merge(stream, call.out, call.query_starts);
}

}  // namespace tw::kernels::detail
