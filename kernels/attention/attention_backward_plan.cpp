// The host side of `attention_backward`: checks, tile sizes and the grid.
#include "kernels/attention/attention_backward.h"
#include "kernels/attention/checks.h"
#include "kernels/attention/planning.h"
#include "kernels/common/segments.h"
#include "kernels/common/tiling.h"

namespace tw::kernels {
namespace {

constexpr const char* kName = "attention_backward";

/// dK, dV and two tiles of scores must fit in registers together. With `wgmma`, a warpgroup owns 64 keys.
/// The pullback of a `score_mod` needs about one more tile.
Config backward_config(int head_size, const DeviceInfo& device, const detail::ErasedScoreMod& score_mod) {
  if (head_size > 128) return {.tile_rows = 16, .tile_cols = 32, .warps = 4, .stages = 2};
  if (!device.target->has_wgmma)
    return {.tile_rows = head_size > 64 ? 16 : 64, .tile_cols = 64, .warps = 4, .stages = 2};
  if (head_size <= 64 && score_mod) return {.tile_rows = 64, .tile_cols = 128, .warps = 8, .stages = 4, .cluster = 1};
  return {.tile_rows = head_size > 64 ? 64 : 128, .tile_cols = 128, .warps = 8, .stages = 2, .cluster = 1};
}

template <class T>
void plan_and_launch(const Stream& stream, const BackwardViews<T>& views, const std::optional<PackedBatch>& batch,
                     const AttentionOptions& options, const Config& overrides,
                     const detail::ErasedScoreMod& score_mod) {
  const DeviceInfo& device = stream.device().info();
  const int64_t heads = views.q.size(1), queries = views.q.size(2), key_heads = views.k.size(1), keys = views.k.size(2);
  check_lengths(kName, queries, keys);
  expect_plain_scores(kName, options);
  const int64_t group = heads_in_group(kName, heads, key_heads);
  expect_setting(heads <= Grid::kMaxYZ, kName, "heads", static_cast<double>(heads), "at most 65535");
  const int true_size = checked_head_size(kName, views.q.size(3));
  const int head_size = padded<T>(true_size), value_size = padded<T>(checked_head_size(kName, views.v.size(3)));
  const float scale = checked_scale(kName, options, true_size);
  const Config config = overridden(backward_config(std::max(head_size, value_size), device, score_mod), overrides);

  const int64_t sequences = batch ? batch->query_starts.size(0) - 1 : 0;
  const auto blocks_of = [&](int64_t length, int rows) {
    return batch ? count_blocks(length, sequences, rows) : ceil_div(length, rows);
  };
  const int64_t key_blocks = blocks_of(keys, config.tile_cols);
  const Vector<const int32_t> none(nullptr, {0});
  launch_backward(
      stream, views,
      {.batch = batch.value_or(PackedBatch{none, none}),
       .scale = scale,
       .window = checked_window(kName, options, std::max(queries, keys)),
       .constants = {config.tile_rows, config.tile_cols, head_size, value_size, static_cast<int>(group), options.causal,
                     options.window > 0, scale > 0 && !score_mod, batch ? count_search_steps(sequences) : 0},
       .query_blocks = blocks_of(queries, config.tile_rows),
       .key_blocks = key_blocks,
       .head_group = options.causal ? head_group_size(key_heads, key_blocks, config.group, device) : 1,
       .config = config,
       .score_mod = score_mod});
}

}  // namespace

template <class T, int N>
void detail::run_attention_backward(const Stream& stream, TensorRef<T, N> d_q, TensorRef<T, N> d_k, TensorRef<T, N> d_v,
                                    TensorRef<const T, N> d_out, TensorRef<const T, N> out,
                                    TensorRef<const float, N - 1> lse, TensorRef<const T, N> q, TensorRef<const T, N> k,
                                    TensorRef<const T, N> v, const std::optional<PackedBatch>& batch,
                                    const AttentionOptions& options, const Config& config,
                                    const ErasedScoreMod& score_mod) {
  const auto with_head_size = [](std::array<int64_t, N> sizes, int64_t size) {
    sizes.back() = size;
    return sizes;
  };
  auto key_sizes = with_head_size(k.sizes(), q.size(-1));
  if (N == 4) key_sizes[0] = q.size(0);
  expect_sizes(kName, "k", k.sizes(), key_sizes);
  expect_sizes(kName, "v", v.sizes(), with_head_size(key_sizes, v.size(-1)));
  expect_sizes(kName, "out", out.sizes(), with_head_size(q.sizes(), v.size(-1)));
  expect_sizes(kName, "d_out", d_out.sizes(), out.sizes());
  expect_sizes(kName, "d_q", d_q.sizes(), q.sizes());
  expect_sizes(kName, "d_k", d_k.sizes(), k.sizes());
  expect_sizes(kName, "d_v", d_v.sizes(), v.sizes());
  const Vector<const int32_t> none(nullptr, {0});
  const auto [query_starts, key_starts] = batch.value_or(PackedBatch{none, none});
  expect_no_overlap(kName, {{"d_q", d_q}, {"d_k", d_k}, {"d_v", d_v}},
                    {{"d_out", d_out},
                     {"out", out},
                     {"lse", lse},
                     {"q", q},
                     {"k", k},
                     {"v", v},
                     {"query_starts", query_starts},
                     {"key_starts", key_starts}});
  if constexpr (N == 4) {
    expect_sizes(kName, "lse", lse.sizes(), std::array{q.size(0), q.size(1), q.size(2)});
    plan_and_launch<T>(stream, {d_q, d_k, d_v, d_out, out, as_columns(lse), q, k, v}, batch, options, config,
                       score_mod);
  } else {
    expect_sizes(kName, "lse", lse.sizes(), std::array{q.size(1), q.size(0)});
    check_batch(kName, *batch);
    plan_and_launch<T>(stream,
                       {as_one_batch(d_q), as_one_batch(d_k), as_one_batch(d_v), as_one_batch(d_out), as_one_batch(out),
                        as_columns(lse), as_one_batch(q), as_one_batch(k), as_one_batch(v)},
                       batch, options, config, score_mod);
  }
}

#define TW_INSTANTIATE(T, N)                                                                                          \
  template TW_API void detail::run_attention_backward(                                                                \
      const Stream&, TensorRef<T, N>, TensorRef<T, N>, TensorRef<T, N>, TensorRef<const T, N>, TensorRef<const T, N>, \
      TensorRef<const float, (N) - 1>, TensorRef<const T, N>, TensorRef<const T, N>, TensorRef<const T, N>,           \
      const std::optional<PackedBatch>&, const AttentionOptions&, const Config&, const ErasedScoreMod&);

#define TW_DEFINE(T)                                                                                               \
  TW_INSTANTIATE(T, 3)                                                                                             \
  TW_INSTANTIATE(T, 4)                                                                                             \
  void attention_backward(const Stream& stream, TensorRef<T, 4> d_q, TensorRef<T, 4> d_k, TensorRef<T, 4> d_v,     \
                          TensorRef<const T, 4> d_out, TensorRef<const T, 4> out, TensorRef<const float, 3> lse,   \
                          TensorRef<const T, 4> q, TensorRef<const T, 4> k, TensorRef<const T, 4> v,               \
                          const AttentionOptions& options, const Config& config) {                                 \
    detail::run_attention_backward<T, 4>(stream, d_q, d_k, d_v, d_out, out, lse, q, k, v, {}, options, config);    \
  }                                                                                                                \
  void attention_backward(const Stream& stream, TensorRef<T, 3> d_q, TensorRef<T, 3> d_k, TensorRef<T, 3> d_v,     \
                          TensorRef<const T, 3> d_out, TensorRef<const T, 3> out, Matrix<const float> lse,         \
                          TensorRef<const T, 3> q, TensorRef<const T, 3> k, TensorRef<const T, 3> v,               \
                          const PackedBatch& batch, const AttentionOptions& options, const Config& config) {       \
    detail::run_attention_backward<T, 3>(stream, d_q, d_k, d_v, d_out, out, lse, q, k, v, batch, options, config); \
  }
TW_FOR_EACH_HALF(TW_DEFINE)

}  // namespace tw::kernels
