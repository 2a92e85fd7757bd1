// The entry points of attention's forward pass, and the checks of their arguments.
#include <tilewright/kernels/attention_with.h>

#include <cmath>

#include "kernels/attention/checks.h"
#include "kernels/attention/planning.h"
#include "kernels/attention/q8_0.h"
#include "kernels/common/checks.h"

namespace tw::kernels {
namespace detail {
namespace {

/// Times log2(e) it is under 1, so no finite score overflows.
constexpr float kMaxFoldedScale = 0.69F;

/// The tensor cores take the keys' own type, or for quantised keys one of 16 bits.
DType operand_type_for(DType queries, DType keys) {
  if (keys != DType::f8e4m3 && is_float(keys)) return keys;
  return queries == DType::bf16 ? DType::bf16 : DType::f16;
}

bool has_rows_of_words(const TensorRef<const void, 4>& halves) {
  return reinterpret_cast<uintptr_t>(halves.data()) % 4 == 0 &&
         (halves.stride(0) | halves.stride(1) | halves.stride(2) | halves.size(3)) % 2 == 0;
}

/// That of a mask with one row for all queries has one block for all.
TensorRef<const int32_t, 3> broadcast_summary(const char* function, const AttentionOptions& options,
                                              const TensorRef<const int32_t, 3>& summary, int64_t batch) {
  if (!options.mask) throw LaunchError(std::string("tw::kernels::") + function + ": `mask_summary` needs a `mask`");
  expect_sizes(function, "mask_summary", summary.sizes(),
               {options.mask->size(0), ceil_div(options.mask->size(2), kMaskSummaryQueries), 4});
  return {summary.data(),
          {batch, summary.size(1), 4},
          {summary.size(0) > 1 ? summary.stride(0) : 0, summary.stride(1), summary.stride(2)}};
}

}  // namespace

AttentionCall::AttentionCall(const TensorRef<void, 4>& out, const TensorRef<const void, 4>& q,
                             const TensorRef<const void, 4>& k, const TensorRef<const void, 4>& v,
                             const AttentionOptions& options, bool is_q8_0)
    : out(out), q(q), k(k), v(v) {
  constants.format.is_q8_0 = is_q8_0;
  check_key_types(function, k.dtype(), v.dtype(), is_q8_0);
  expect_sizes(function, "k", std::array{k.size(0), k.size(1), k.size(2), head_size_of(k, is_q8_0)},
               {q.size(0), k.size(1), k.size(2), q.size(3)});
  expect_sizes(function, "v", v.sizes(), {q.size(0), k.size(1), k.size(2), v.size(3)});
  expect_sizes(function, "out", out.sizes(), {q.size(0), q.size(1), q.size(2), head_size_of(v, is_q8_0)});
  expect_no_overlap(function, {{"out", out}}, {{"q", q, "out"}, {"k", k}, {"v", v}});
  take(options);
  if (options.mask)
    expect_setting(mask.size(3) >= k.size(2), function, "mask.size(3)", mask.size(3), "at least the number of keys");
}

AttentionCall::AttentionCall(const TensorRef<void, 3>& out, const TensorRef<const void, 3>& q,
                             const TensorRef<const void, 3>& k, const TensorRef<const void, 3>& v,
                             const PackedBatch& batch, const AttentionOptions& options)
    : out(as_one_batch(out)),
      q(as_one_batch(q)),
      k(as_one_batch(k)),
      v(as_one_batch(v)),
      query_starts(batch.query_starts),
      key_bounds(batch.key_starts) {
  constants.is_varlen = true;
  check_key_types(function, k.dtype(), v.dtype(), false);
  expect_sizes(function, "k", k.sizes(), {k.size(0), k.size(1), q.size(2)});
  expect_sizes(function, "v", v.sizes(), {k.size(0), k.size(1), v.size(2)});
  expect_sizes(function, "out", out.sizes(), {q.size(0), q.size(1), v.size(2)});
  check_batch(function, batch);
  expect_no_overlap(function, {{"out", out}},
                    {{"q", q, "out"}, {"k", k}, {"v", v}, {"query_starts", query_starts}, {"key_starts", key_bounds}});
  take(options);
}

AttentionCall::AttentionCall(const TensorRef<void, 3>& out, const TensorRef<const void, 3>& q,
                             const AnyPagedCache& cache, const std::optional<Vector<const int32_t>>& starts,
                             const Vector<const int32_t>& lengths, const AttentionOptions& options)
    : function("paged_attention"),
      out(starts ? as_one_batch(out) : as_single_queries(out)),
      q(starts ? as_one_batch(q) : as_single_queries(q)),
      k(cache.keys),
      v(cache.values),
      key_bounds(lengths),
      page_table(cache.page_table),
      scale(cache.key_scale),
      value_scale(cache.value_scale) {
  constants.format = {.page_size = checked_page_size(function, cache), .is_q8_0 = cache.is_q8_0};
  constants.is_varlen = starts.has_value();
  const int64_t count = starts ? lengths.size(0) : q.size(0);
  if (starts) {
    query_starts = *starts;
    expect_sizes(function, "query_starts", query_starts.sizes(), {count + 1});
  }
  expect_sizes(function, "q", q.sizes(), {q.size(0), q.size(1), head_size_of(k, cache.is_q8_0)});
  expect_sizes(function, "out", out.sizes(), {q.size(0), q.size(1), head_size_of(v, cache.is_q8_0)});
  expect_sizes(function, "page_table", page_table.sizes(), {count, page_table.size(1)});
  expect_sizes(function, "lengths", lengths.sizes(), {count});
  expect_no_overlap(function, {{"out", out}},
                    {{"q", q, "out"},
                     {"cache.keys", k},
                     {"cache.values", v},
                     {"cache.page_table", page_table},
                     {"query_starts", query_starts},
                     {"lengths", lengths}});
  take(options);
}

/// Checks what is the same for every entry point.
void AttentionCall::take(const AttentionOptions& options) {
  KeyFormat& format = constants.format;
  expect_floats(function, {{"out", out.dtype()}, {"q", q.dtype()}});
  check_lengths(function, q.size(2), format.page_size > 0 ? 0 : k.size(2));
  heads_in_group(function, q.size(1), k.size(1));
  format.has_words = format.is_q8_0 && has_rows_of_words(k) && has_rows_of_words(v);
  format.is_latent =
      q.size(3) > kLargestHead && v.data() == k.data() && v.strides() == k.strides() && v.size(3) <= k.size(3);
  constants.operand_type = operand_type_for(q.dtype(), k.dtype());
  constants.head_size = checked_head_size(function, q.size(3), format.is_latent ? kLargestLatentKey : kLargestHead);
  constants.value_size =
      checked_head_size(function, out.size(3), format.is_latent ? kLargestLatentValue : kLargestHead);

  scale *= checked_scale(function, options, constants.head_size);
  expect_setting(std::isfinite(scale), function, "scale * cache.key_scale", scale, "finite");
  window = checked_window(function, options, INT32_MAX);
  softcap = options.softcap;
  expect_setting(softcap == 0 || (softcap > 0 && std::isnormal(softcap)), function, "softcap", softcap,
                 "0, or positive and normal");
  if (options.sinks) {
    sinks = *options.sinks;
    expect_sizes(function, "sinks", sinks.sizes(), {q.size(1)});
  }
  if (options.mask) {
    expect_floats(function, {{"mask", options.mask->dtype()}});
    mask = broadcast_input(function, "mask", *options.mask, {q.size(0), q.size(1), q.size(2), options.mask->size(3)});
  }
  if (options.mask_summary) mask_summary = broadcast_summary(function, options, *options.mask_summary, q.size(0));
  expect_no_overlap(function, {{"out", out}}, {{"sinks", sinks}, {"mask", mask}, {"mask_summary", mask_summary}});
  constants.steps = {.is_causal = options.causal,
                     .has_window = window > 0,
                     .has_softcap = softcap != 0,
                     .has_mask = options.mask.has_value(),
                     .has_sinks = options.sinks.has_value(),
                     .has_mask_summary = options.mask_summary.has_value(),
                     .can_fold_scale = scale > 0 && scale < kMaxFoldedScale && softcap == 0 && !options.mask};
}

template <int N>
void AttentionCall::save_lse(const TensorRef<float, N>& to) {
  expect_sizes(function, "lse", to.sizes().data(), &q.sizes()[3 - N], N);
  expect_no_overlap(function, {{"lse", to}},
                    {{"out", out},
                     {"q", q},
                     {"k", k},
                     {"v", v},
                     {"query_starts", query_starts},
                     {"key_starts", key_bounds},
                     {"sinks", sinks},
                     {"mask", mask},
                     {"mask_summary", mask_summary}});
  lse = as_columns(to);
  constants.saves_lse = true;
}

template void AttentionCall::save_lse(const Matrix<float>&);
template void AttentionCall::save_lse(const TensorRef<float, 3>&);

int64_t AttentionCall::most_keys() const {
  const int64_t page_size = constants.format.page_size;
  const int64_t stored = page_size > 0 ? page_table.size(1) * page_size : k.size(2);
  return window > 0 ? std::min(stored, window) : stored;
}

}  // namespace detail

using detail::AttentionCall;
using detail::NoScoreMod;

void attention(const Stream& stream, TensorRef<void, 4> out, TensorRef<const void, 4> q, TensorRef<const void, 4> k,
               TensorRef<const void, 4> v, const AttentionOptions& options, const Config& config) {
  launch(stream, AttentionCall(out, q, k, v, options), config, NoScoreMod());
}

void attention(const Stream& stream, TensorRef<void, 4> out, TensorRef<const void, 4> q,
               TensorRef<const BlockQ8_0, 4> k, TensorRef<const BlockQ8_0, 4> v, const AttentionOptions& options,
               const Config& config) {
  launch(stream, AttentionCall(out, q, as_halves(k), as_halves(v), options, /*is_q8_0=*/true), config, NoScoreMod());
}

void attention(const Stream& stream, TensorRef<void, 3> out, TensorRef<const void, 3> q, TensorRef<const void, 3> k,
               TensorRef<const void, 3> v, const PackedBatch& batch, const AttentionOptions& options,
               const Config& config) {
  launch(stream, AttentionCall(out, q, k, v, batch, options), config, NoScoreMod());
}

void attention(const Stream& stream, TensorRef<void, 4> out, TensorRef<float, 3> lse, TensorRef<const void, 4> q,
               TensorRef<const void, 4> k, TensorRef<const void, 4> v, const AttentionOptions& options,
               const Config& config) {
  AttentionCall call(out, q, k, v, options);
  call.save_lse(lse);
  launch(stream, call, config, NoScoreMod());
}

void attention(const Stream& stream, TensorRef<void, 3> out, Matrix<float> lse, TensorRef<const void, 3> q,
               TensorRef<const void, 3> k, TensorRef<const void, 3> v, const PackedBatch& batch,
               const AttentionOptions& options, const Config& config) {
  AttentionCall call(out, q, k, v, batch, options);
  call.save_lse(lse);
  launch(stream, call, config, NoScoreMod());
}

void paged_attention(const Stream& stream, TensorRef<void, 3> out, TensorRef<const void, 3> q,
                     const AnyPagedCache& cache, Vector<const int32_t> lengths, const AttentionOptions& options,
                     const Config& config) {
  launch(stream, AttentionCall(out, q, cache, std::nullopt, lengths, options), config, NoScoreMod());
}

void paged_attention(const Stream& stream, TensorRef<void, 3> out, TensorRef<const void, 3> q,
                     const AnyPagedCache& cache, Vector<const int32_t> query_starts, Vector<const int32_t> lengths,
                     const AttentionOptions& options, const Config& config) {
  launch(stream, AttentionCall(out, q, cache, query_starts, lengths, options), config, NoScoreMod());
}

}  // namespace tw::kernels
