// FlashAttention's forward pass (Dao, 2023). A program takes one block of queries, and all of their keys or one split.
#include "kernels/attention/mask_summary.h"
#include "kernels/attention/online_softmax.h"
#include "kernels/attention/scores.h"
#include "kernels/attention/sequence_keys.h"

namespace tw::kernels::detail {
namespace {

/// This program's share of the keys that its block sees, and where the first tile of them starts.
std::pair<KeyRange, Index> share_of(KeyRange seen, const AttentionArguments& in, const QueryBlock& block) {
  const AttentionConstants& tile = in.constants;
  if (tile.is_varlen) seen.end = where(block.first_query < block.queries, seen.end, 0);
  if (tile.packed_heads == 0) return {seen, seen.first};
  // Tiles start at multiples of their width. So they do not straddle pages, and do not depend on the block.
  auto start = seen.first / tile.keys * tile.keys;
  if (!tile.is_split) return {seen, start};
  auto each = ceil_div(maximum(seen.end - start, 0), block.splits * tile.keys) * tile.keys;
  start = clamp((start + block.split * each) / tile.keys, 0, INT32_MAX / tile.keys) * tile.keys;
  return {{maximum(seen.first, start), minimum(start + each, seen.end)}, start};
}

template <class T>
void attend(const AttentionArguments& in) {
  const AttentionConstants& tile = in.constants;
  const ScoreSteps& steps = tile.steps;
  const QueryBlock block(in);
  SequenceKeys keys(in, block);
  auto history = keys.count() - block.queries, position = history + block.query;
  const auto visible_from = [&](const Tile<int64_t>& at) {
    KeyRange visible{0, keys.count()};
    if (steps.has_window) visible = {maximum(at - in.window + 1, 0), minimum(at + in.window, keys.count())};
    if (steps.is_causal) visible.end = minimum(at + 1, keys.count());
    return visible;
  };
  const KeyRange of_first = visible_from(history + block.first_query),
                 of_last = visible_from(history + block.last_query);
  KeyRange seen{of_first.first, of_last.end};
  MaskBounds mask;
  if (steps.has_mask_summary) {
    mask = bounds_of_mask(in.mask_summary, block.batch, block.token_of(block.first_query),
                          block.token_of(block.last_query), ceil_div(tile.queries - 1, tile.packed_heads) + 1);
    seen = {maximum(seen.first, mask.first), minimum(seen.end, mask.end)};
  }
  const auto [own, start] = share_of(seen, in, block);
  const bool folds_scale = !in.score_mod && steps.can_fold_scale;

  // A latent key is its value, and then a part that carries RoPE.
  const int width = tile.format.is_latent ? tile.value_size : tile.head_size, rest = tile.head_size - width;
  auto queries = block.load<T>(0, width), rest_of_queries = rest > 0 ? block.load<T>(width, rest) : Tile<T>();
  keys.limit_to(own);
  auto acc = zeros<float>({tile.queries, tile.value_size});
  OnlineSoftmax softmax({tile.queries, 1});
  for (auto left : range(start, own.end, tile.keys)) {
    auto key_tile = keys.load<T>(in.k, left, 0, width);
    auto scores = dot(queries, transpose(key_tile));
    if (rest > 0) scores = dot(rest_of_queries, transpose(keys.load<T>(in.k, left, width, rest)), scores);
    if (!folds_scale) {
      const ScorePlace place{block.sequence, block.head, cast<int32_t>(position),
                             cast<int32_t>(left + arange(tile.keys).as_row())};
      scores = scores_of(in, scores, place);
      const auto add_mask = [&] { scores = masked(in, scores, place, block.batch, block.token()); };
      if (steps.has_mask_summary)
        when(left < mask.clear_first || left + tile.keys > mask.clear_end, add_mask);
      else
        add_mask();
    }
    when(left < of_last.first || left + tile.keys > of_first.end || keys.has_holes(), [&] {
      const auto column_of = [&](const Tile<int64_t>& key) { return cast<int32_t>(clamp(key - left, 0, tile.keys)); };
      const KeyRange visible = visible_from(position);
      auto column = cast<int32_t>(arange(tile.keys));
      auto is_visible = column < column_of(visible.end);
      if (steps.has_window) is_visible = is_visible && column >= column_of(visible.first);
      scores = where(is_visible, scores, -INFINITY);
      keys.mask_holes(scores, left);
    });
    auto [weights, rescale] = folds_scale ? softmax.add(scores, in.scale) : softmax.add(scores);
    acc = dot(cast<T>(weights), tile.format.is_latent ? key_tile : keys.load<T>(in.v, left, 0, tile.value_size),
              acc * rescale);
  }
  if (steps.has_sinks) {
    auto sinks = broadcast_to(sinks_of(in, block.head, block.split == 0), {tile.queries, 1});
    acc *= (folds_scale ? softmax.add(sinks, 1) : softmax.add(sinks)).rescale;
  }

  block.store_result(acc * with_value_scale(in, inverse_of_sum(softmax.row_sum())), softmax.row_max(),
                     softmax.row_sum());
  if (tile.saves_lse) block.store_lse(folds_scale ? softmax.log_sum_exp(in.scale) : softmax.log_sum_exp());
  keys.check();
  check_mask(in, block.sequence, keys.count());
}

}  // namespace

void trace_attention(const AttentionArguments& arguments) {
  release_next_grid();
  with_operand_type(arguments, [&]<class T>(T) { attend<T>(arguments); });
}

}  // namespace tw::kernels::detail
