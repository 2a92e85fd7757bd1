// The host side of `attention`: checks, tile sizes and the grid.
#include <tilewright/kernels/attention_with.h>

#include "kernels/attention/checks.h"
#include "kernels/attention/planning.h"
#include "kernels/common/segments.h"
#include "kernels/common/tiling.h"

namespace tw::kernels {
namespace detail {
namespace {

constexpr const char* kName = "attention";
/// Times log2(e) it is under 1, so no finite score overflows.
constexpr float kMaxFoldedScale = 0.69F;

/// What the choice of tiles depends on. The lengths of a varlen batch are its means.
struct Workload {
  /// Over all sequences.
  int64_t heads;
  int64_t queries;
  /// How many a query sees, on average.
  int64_t keys;
  int head_size;
  bool is_causal;
};

/// A warp takes 16 queries.
Config tiles_of(int queries, int keys, int stages) {
  return {.tile_rows = queries, .tile_cols = keys, .warps = queries / 16, .stages = stages, .cluster = 1};
}

/// The limits are from sweeps of an H100.
Config wgmma_config(const Workload& work, int multiprocessors) {
  const int cols = work.head_size > 128 ? 64 : 128;
  const bool suits_one_warpgroup = work.head_size % 32 == 0 && cols == 128;
  // In a single wave the longest program sets the time. Halving it pays if a mask or a small grid leaves
  // multiprocessors idle.
  if (const int64_t programs = work.heads * ceil_div(work.queries, 128); programs <= multiprocessors) {
    const bool has_idle_time = work.is_causal || 2 * programs <= multiprocessors;
    return tiles_of(work.queries <= 64 || (has_idle_time && suits_one_warpgroup) ? 64 : 128, cols, 2);
  }
  // Several small programs fit on a multiprocessor, so one's prologue and epilogue are hidden by the others' main
  // loops.
  if (work.head_size <= 64 ? work.keys <= 1280 : work.is_causal && work.keys <= 384 && suits_one_warpgroup) {
    Config small = tiles_of(64, 64, work.head_size <= 96 && !work.is_causal ? 3 : 2);
    small.group = 4;
    small.persistent = false;
    return small;
  }
  if (work.queries <= 64) return tiles_of(64, cols, 2);
  const bool fills_three_warpgroups = 7 * ceil_div(work.queries, 192) * 192 <= 8 * ceil_div(work.queries, 64) * 64;
  if (work.head_size <= 96 && fills_three_warpgroups)
    return tiles_of(192, work.head_size == 96 && !work.is_causal ? 128 : 96, 3);
  return tiles_of(128, cols, 2);
}

Config attention_config(const Workload& work, int element_bytes, const DeviceInfo& device) {
  const bool is_wide = work.head_size > 128;
  if (element_bytes == 4) return {.tile_rows = 32, .tile_cols = is_wide ? 16 : 32, .warps = 4, .stages = 2};
  if (device.target->has_wgmma) return wgmma_config(work, device.multiprocessors);
  if (work.queries <= 64 || is_wide) return tiles_of(64, is_wide ? 32 : 64, 2);
  // Without TMA, warps meet at a barrier in every iteration, and two small programs hide each other's.
  if (work.head_size > 80) return tiles_of(device.target->has_tma ? 128 : 64, 64, 2);
  // Every warp reads all of the keys and values, so 32 queries for each halve that. No registers are left for a
  // producer.
  return {.tile_rows = 128, .tile_cols = 64, .warps = 4, .stages = 2, .tma = false};
}

int64_t mean_keys_seen(int64_t queries, int64_t keys, const AttentionOptions& options) {
  const int64_t seen = options.causal ? keys - std::min(queries, keys) / 2 : keys;
  return options.window > 0 ? std::min(seen, std::min(options.window, keys) * (options.causal ? 1 : 2)) : seen;
}

template <class T>
AttentionPlan<T> plan_for(const Device& device, TensorRef<T, 4> out, TensorRef<const T, 4> q, TensorRef<const T, 4> k,
                          TensorRef<const T, 4> v, const std::optional<PackedBatch>& batch,
                          const AttentionOptions& options, const Config& overrides) {
  const int64_t queries = q.size(2), keys = k.size(2);
  check_lengths(kName, queries, keys);
  heads_in_group(kName, q.size(1), k.size(1));
  const int true_size = checked_head_size(kName, q.size(3));
  const int head_size = padded<T>(true_size), value_size = padded<T>(checked_head_size(kName, v.size(3)));
  const int64_t sequences = batch ? batch->query_starts.size(0) - 1 : q.size(0);
  const int64_t packed = batch ? std::max<int64_t>(sequences, 1) : 1;
  const Workload work{sequences * q.size(1), queries / packed, mean_keys_seen(queries / packed, keys / packed, options),
                      std::max(head_size, value_size), options.causal};
  const Config config = overridden(attention_config(work, sizeof(T), device.info()), overrides);
  const float scale = checked_scale(kName, options, true_size);
  const AttentionConstants constants{config.tile_rows,
                                     config.tile_cols,
                                     head_size,
                                     value_size,
                                     options.causal,
                                     options.window > 0,
                                     scale > 0 && scale < kMaxFoldedScale,
                                     batch ? count_search_steps(sequences) : 0};
  const int64_t blocks =
      batch ? count_blocks(queries, sequences, constants.queries) : ceil_div(queries, constants.queries);
  const int64_t head_group = options.causal ? head_group_size(q.size(1), blocks, config.group, device.info()) : 1;
  Options compiler = options_of(config);
  compiler.dependent_launch = true;
  const Vector<const int32_t> none(nullptr, {0});
  return {out,
          q,
          k,
          v,
          batch.value_or(PackedBatch{none, none}),
          scale,
          checked_window(kName, options, std::max(queries, keys)),
          constants,
          Grid(blocks * head_group, q.size(1) / head_group, q.size(0)),
          compiler};
}

template <class T>
void lse_kernel(View<T, 4> out, View<float, 4> lse, View<const T, 4> q, View<const T, 4> k, View<const T, 4> v,
                Starts query_starts, Starts key_starts, Scalar<float> scale, Index window,
                AttentionConstants constants) {
  Attention<T>::trace(out, q, k, v, query_starts, key_starts, scale, window, constants, {}, &lse);
}

template <class T, int N>
void launch_with_lse(const Stream& stream, const AttentionPlan<T>& plan, const TensorRef<float, N>& lse) {
  static const Kernel kernel("attention_with_lse", unchanging(lse_kernel<T>));
  const auto& [query_starts, key_starts] = plan.batch;
  expect_sizes(kName, "lse", lse.sizes().data(), &plan.q.sizes()[3 - N], N);
  expect_no_overlap(kName, {{"lse", lse}},
                    {{"out", plan.out},
                     {"q", plan.q},
                     {"k", plan.k},
                     {"v", plan.v},
                     {"query_starts", query_starts},
                     {"key_starts", key_starts}});
  kernel.launch(stream, plan.grid, plan.options, plan.out, as_columns(lse), plan.q, plan.k, plan.v, query_starts,
                key_starts, plan.scale, plan.window, plan.constants);
}

}  // namespace

template <class T>
AttentionPlan<T> AttentionPlan<T>::of(const Device& device, TensorRef<T, 4> out, TensorRef<const T, 4> q,
                                      TensorRef<const T, 4> k, TensorRef<const T, 4> v, const AttentionOptions& options,
                                      const Config& config) {
  expect_sizes(kName, "k", k.sizes(), std::array{q.size(0), k.size(1), k.size(2), q.size(3)});
  expect_sizes(kName, "v", v.sizes(), std::array{q.size(0), k.size(1), k.size(2), v.size(3)});
  expect_sizes(kName, "out", out.sizes(), std::array{q.size(0), q.size(1), q.size(2), v.size(3)});
  expect_no_overlap(kName, {{"out", out}}, {{"q", q, "out"}, {"k", k}, {"v", v}});
  return plan_for(device, out, q, k, v, {}, options, config);
}

template <class T>
AttentionPlan<T> AttentionPlan<T>::of(const Device& device, TensorRef<T, 3> out, TensorRef<const T, 3> q,
                                      TensorRef<const T, 3> k, TensorRef<const T, 3> v, const PackedBatch& batch,
                                      const AttentionOptions& options, const Config& config) {
  expect_sizes(kName, "k", k.sizes(), std::array{k.size(0), k.size(1), q.size(2)});
  expect_sizes(kName, "v", v.sizes(), std::array{k.size(0), k.size(1), v.size(2)});
  expect_sizes(kName, "out", out.sizes(), std::array{q.size(0), q.size(1), v.size(2)});
  check_batch(kName, batch);
  expect_no_overlap(
      kName, {{"out", out}},
      {{"q", q, "out"}, {"k", k}, {"v", v}, {"query_starts", batch.query_starts}, {"key_starts", batch.key_starts}});
  return plan_for(device, as_one_batch(out), as_one_batch(q), as_one_batch(k), as_one_batch(v), batch, options, config);
}

template struct TW_API AttentionPlan<f16>;
template struct TW_API AttentionPlan<bf16>;
template struct TW_API AttentionPlan<float>;

}  // namespace detail

#define TW_DEFINE(T)                                                                                              \
  void attention(const Stream& stream, TensorRef<T, 4> out, TensorRef<const T, 4> q, TensorRef<const T, 4> k,     \
                 TensorRef<const T, 4> v, const AttentionOptions& options, const Config& config) {                \
    attention_with(stream, out, q, k, v, detail::NoScoreMod(), options, config);                                  \
  }                                                                                                               \
  void attention(const Stream& stream, TensorRef<T, 3> out, TensorRef<const T, 3> q, TensorRef<const T, 3> k,     \
                 TensorRef<const T, 3> v, const PackedBatch& batch, const AttentionOptions& options,              \
                 const Config& config) {                                                                          \
    attention_with(stream, out, q, k, v, batch, detail::NoScoreMod(), options, config);                           \
  }                                                                                                               \
  void attention(const Stream& stream, TensorRef<T, 4> out, TensorRef<float, 3> lse, TensorRef<const T, 4> q,     \
                 TensorRef<const T, 4> k, TensorRef<const T, 4> v, const AttentionOptions& options,               \
                 const Config& config) {                                                                          \
    detail::launch_with_lse(stream, detail::AttentionPlan<T>::of(stream.device(), out, q, k, v, options, config), \
                            lse);                                                                                 \
  }                                                                                                               \
  void attention(const Stream& stream, TensorRef<T, 3> out, Matrix<float> lse, TensorRef<const T, 3> q,           \
                 TensorRef<const T, 3> k, TensorRef<const T, 3> v, const PackedBatch& batch,                      \
                 const AttentionOptions& options, const Config& config) {                                         \
    const auto plan = detail::AttentionPlan<T>::of(stream.device(), out, q, k, v, batch, options, config);        \
    detail::launch_with_lse(stream, plan, lse);                                                                   \
  }
TW_FOR_EACH_FLOAT(TW_DEFINE)

}  // namespace tw::kernels
