// FlashAttention-3's backward pass (Shah and others, 2024). A program owns a block of keys, and loops over the queries
// that see them. It computes the scores transposed, so that P and dS are the left operands for dV and dK. Every block
// of keys adds to dQ, which is summed in f32: a kernel before this one clears that sum, and one after it rounds it.
//
// In scratch memory each sequence is padded to whole blocks of queries, numbered as segments.h does.
#include "kernels/attention/attention_backward.h"

#include <tilewright/scratch.h>

#include <cmath>
#include <numbers>

#include "kernels/attention/transposed_score_mod.h"
#include "kernels/common/launch.h"
#include "kernels/common/segments.h"

namespace tw::kernels {
namespace {

constexpr const char* kName = "attention_backward";
constexpr float kLog2E = std::numbers::log2e_v<float>;

/// Block `number` of the queries or of the keys, in a batch that may be varlen.
struct Block {
  Block(const Starts& starts, const Index& number, int rows, int search_steps) : is_varlen(search_steps > 0) {
    const SegmentBlock found =
        is_varlen ? find_block(starts, number, rows, search_steps) : SegmentBlock{0, number * rows};
    // A varlen batch has a batch size of 1, and TMA has no dimension to spare for it.
    batch = is_varlen ? Index(0) : program_id(2);
    sequence = found.segment;
    top = found.top;
  }

  /// One head of the block's sequence.
  template <class T>
  View<T, 2> head_of(const View<T, 4>& x, const Index& head, const Starts& starts) const {
    return is_varlen ? rows_of(x[batch][head], starts, sequence) : x[batch][head];
  }

  bool is_varlen;
  Index batch, sequence, top;
};

/// The queries from `first` up to `end`.
struct QueryRange {
  Tile<int64_t> first, end;
};

/// Gives each query its log-sum-exp in base 2, and `delta`, the sum of dO * O. Padding gets weights of 0.
template <class T>
void prepare_kernel(View<float, 4> d_q_sum, View<float, 3> lse2, View<float, 3> delta, View<const T, 4> d_out,
                    View<const T, 4> out, View<const float, 4> lse, Starts query_starts, Starts key_starts, Index keys,
                    BackwardConstants tile) {
  auto number = program_id(0), head = program_id(1), row = number * tile.queries;
  if (tile.search_steps > 0) {
    check_segment(kName, "query_starts", query_starts, number, out.size(2));
    check_segment(kName, "key_starts", key_starts, number, keys);
  }
  const Block block(query_starts, number, tile.queries, tile.search_steps);
  const auto load_rows = [&](const View<const T, 4>& x) {
    return cast<float>(block.head_of(x, head, query_starts).load({block.top, 0}, {tile.queries, tile.value_size}));
  };
  auto natural = block.head_of(lse, head, query_starts).select(1, 0).load({block.top}, {tile.queries}, -INFINITY);
  lse2.store({block.batch, head, row}, where(natural == -INFINITY, INFINITY, natural * kLog2E));
  delta.store({block.batch, head, row}, sum(load_rows(d_out) * load_rows(out), axis(1)));
  d_q_sum.store({block.batch, head, row, 0}, zeros<float>({tile.queries, tile.head_size}));
}

template <class T>
void backward_kernel(View<float, 4> d_q_sum, View<T, 4> d_k, View<T, 4> d_v, View<const T, 4> d_out,
                     View<const float, 3> lse2, View<const float, 3> delta, View<const T, 4> q, View<const T, 4> k,
                     View<const T, 4> v, Starts query_starts, Starts key_starts, Scalar<float> scale, Index window,
                     BackwardConstants tile, detail::ErasedScoreMod score_mod) {
  // With a causal mask the first keys are seen by the most queries, so they start first, for several heads together.
  auto head_group = tile.is_causal ? maximum(k.size(1) / num_programs(1), 1) : Index(1);
  auto key_head = program_id(1) * head_group + program_id(0) % head_group;
  const Block block(key_starts, program_id(0) / head_group, tile.keys, tile.search_steps);
  const auto own = [&](const auto& x) { return block.head_of(x, key_head, key_starts); };
  const Index left = block.top, key_count = own(k).size(0), query_count = block.head_of(q, 0, query_starts).size(0);
  auto first_row =
      block.is_varlen ? first_block_of(query_starts, block.sequence, tile.queries) * tile.queries : Index(0);

  const auto seeing = [&](const Tile<int64_t>& key) {
    auto level = key + query_count - key_count;
    QueryRange queries{0, query_count};
    if (tile.has_window) queries = {level - window + 1, minimum(level + window, query_count)};
    if (tile.is_causal) queries.first = level;
    return queries;
  };
  const QueryRange of_first = seeing(left), of_last = seeing(left + tile.keys - 1);
  auto first_block = maximum(of_first.first, 0) / tile.queries;
  auto end_block = ceil_div(block.is_varlen ? where(left < key_count, of_last.end, 0) : of_last.end, tile.queries);

  auto keys = own(k).load({left, 0}, {tile.keys, tile.head_size});
  auto values = own(v).load({left, 0}, {tile.keys, tile.value_size});
  auto d_keys = zeros<float>({tile.keys, tile.head_size}), d_values = zeros<float>({tile.keys, tile.value_size});
  auto factor = tile.can_fold_scale ? scale * kLog2E : Scalar<float>(kLog2E);
  // With shared heads, programs that start at the diagonal are so far apart that the sums of dQ leave the L2 cache
  // between them. From the last query they move together.
  const bool is_reversed = tile.is_causal && tile.group > 1;
  auto first_step = first_block * tile.group, end_step = end_block * tile.group;
  for (auto counter : is_reversed ? range(end_step - 1, first_step - 1, -1) : range(first_step, end_step)) {
    auto step = is_reversed ? maximum(counter, 0) : counter;  // TMA needs offsets that are plainly not negative
    auto head = key_head * tile.group + step % tile.group, top = step / tile.group * tile.queries;
    auto row = maximum(first_row + top, 0);
    auto queries = block.head_of(q, head, query_starts).load({top, 0}, {tile.queries, tile.head_size});
    auto d_outs = block.head_of(d_out, head, query_starts).load({top, 0}, {tile.queries, tile.value_size});

    auto scores = dot(keys, transpose(queries));
    auto d_weights = dot(values, transpose(d_outs));
    if (!tile.can_fold_scale) scores *= scale;
    const TransposedScoreMod modified(score_mod.traced, scores, block.is_varlen ? block.sequence : block.batch, head,
                                      top + key_count - query_count, left);
    auto is_on_edge = left + tile.keys > key_count || top < of_last.first;
    when(tile.has_window || score_mod ? is_on_edge || top + tile.queries > of_first.end : is_on_edge, [&] {
      auto key = cast<int32_t>(arange(tile.keys)).as_column(), column = cast<int32_t>(arange(tile.queries));
      // Of a query that is as far from each key as `query` is from the first.
      const auto column_of = [&](const Index& query) {
        return key + cast<int32_t>(clamp(query - top, -tile.keys, tile.queries));
      };
      auto first = tile.is_causal || tile.has_window ? column_of(of_first.first) : zeros<int32_t>(key.shape());
      auto is_visible =
          column >= where(key < cast<int32_t>(clamp(key_count - left, 0, tile.keys)), first, tile.queries);
      if (tile.has_window) is_visible = is_visible && column < column_of(left + query_count - key_count + window);
      // A score_mod may give NaN for the padding after the last query.
      if (score_mod) is_visible = is_visible && column < cast<int32_t>(clamp(query_count - top, 0, tile.queries));
      scores = where(is_visible, scores, -INFINITY);
    });
    auto weights = fast::exp2(fma(scores, factor, -lse2.load({block.batch, head, row}, {tile.queries})));
    auto d_scores =
        cast<T>(modified.pull_back(weights * (d_weights - delta.load({block.batch, head, row}, {tile.queries}))));

    d_keys = dot(d_scores, queries, d_keys);
    d_values = dot(cast<T>(weights), d_outs, d_values);
    d_q_sum.atomic_add({block.batch, head, row, 0}, dot(transpose(d_scores), keys));
  }
  own(d_k).store({left, 0}, cast<T>(d_keys * scale));
  own(d_v).store({left, 0}, cast<T>(d_values));
}

template <class T>
void finish_kernel(View<T, 4> d_q, View<const float, 4> d_q_sum, Starts query_starts, Scalar<float> scale,
                   BackwardConstants tile) {
  auto number = program_id(0), head = program_id(1);
  const Block block(query_starts, number, tile.queries, tile.search_steps);
  auto total = d_q_sum.load({block.batch, head, number * tile.queries, 0}, {tile.queries, tile.head_size});
  block.head_of(d_q, head, query_starts).store({block.top, 0}, cast<T>(total * scale));
}

}  // namespace

template <class T>
void launch_backward(const Stream& stream, const BackwardViews<T>& views, const BackwardPlan& plan) {
  static const auto prepare = chained_kernel("attention_backward_prepare", prepare_kernel<T>, {.warps = 8});
  static const auto backward = chained_kernel(kName, backward_kernel<T>);
  static const Kernel backward_with("attention_backward_with", backward_kernel<T>, {.dependent_launch = true});
  static const auto finish = chained_kernel("attention_backward_finish", finish_kernel<T>, {.warps = 8});
  const auto& [d_q, d_k, d_v, d_out, out, lse, q, k, v] = views;
  const auto& [query_starts, key_starts] = plan.batch;
  const BackwardConstants& tile = plan.constants;
  const int64_t batch = q.size(0), heads = q.size(1), rows = plan.query_blocks * tile.queries,
                count = batch * heads * rows;

  const Scratch scratch(stream, count * (tile.head_size + 2) * sizeof(float));
  const auto d_q_sum = view(static_cast<float*>(scratch.data()), batch, heads, rows, tile.head_size);
  const auto lse2 = view(d_q_sum.data() + count * tile.head_size, batch, heads, rows);
  const auto delta = view(lse2.data() + count, batch, heads, rows);
  const Grid over_queries(plan.query_blocks, heads, batch);
  prepare.launch(stream, over_queries, d_q_sum, lse2, delta, d_out, out, lse, query_starts, key_starts, k.size(2),
                 tile);
  launch(plan.score_mod ? backward_with : backward, stream,
         Grid(plan.key_blocks * plan.head_group, k.size(1) / plan.head_group, batch), plan.config, d_q_sum, d_k, d_v,
         d_out, lse2, delta, q, k, v, query_starts, key_starts, plan.scale, plan.window, tile, plan.score_mod);
  finish.launch(stream, over_queries, d_q, d_q_sum, query_starts, plan.scale, tile);
}

#define TW_DEFINE(T) template void launch_backward(const Stream&, const BackwardViews<T>&, const BackwardPlan&);
TW_FOR_EACH_HALF(TW_DEFINE)

}  // namespace tw::kernels
