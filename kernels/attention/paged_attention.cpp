// Decoding over a paged KV cache (Kwon and others, 2023), with split-KV. A program takes the queries that share a key
// head, and one split of their sequence's keys. A second kernel merges the splits.
#include "kernels/attention/gather_keys.h"
#include "kernels/attention/scores.h"
#include "kernels/attention/splits.h"
#include "kernels/common/prefetch.h"

namespace tw::kernels::detail {
namespace {

/// What an MMA takes at once, however few heads there are.
constexpr int kMmaRows = 16;

/// A sequence's length and oldest visible key, and the keys from `first` up to `end` that this program takes.
struct Share {
  Index length, oldest, first, end;
};

Share own_share(const AttentionArguments& in, const Index& sequence, int step, Cache cache = Cache::normal) {
  const int page_size = in.constants.format.page_size;
  Index length = page_size > 0 ? Index(in.key_bounds.load({sequence}, {}, 0, cache)) : in.k.size(2);
  auto oldest = in.constants.steps.has_window ? maximum(length - in.window, 0) : Index(0), start = oldest / step * step;
  Index stored = page_size > 0 ? Index(minimum(length, in.page_table.size(1) * page_size)) : length;
  auto split_keys = ceil_div(maximum(stored - start, 0), num_programs(2) * step) * step;
  auto first = maximum(start + program_id(2) * split_keys, 0);
  return {length, oldest, first, minimum(first + split_keys, stored)};
}

/// Runs before the prior kernel has ended, so the length and the pages are only guesses, which no cache may keep.
template <class T>
void prefetch_first_step(const AttentionArguments& in, const Index& sequence, const Index& key_head, int step) {
  const int page_size = in.constants.format.page_size;
  const Share guess = own_share(in, sequence, step, Cache::uncached);
  const Index key = guess.first + arange(step).as_column();
  Index page = sequence, slot = key;
  if (page_size > 0) {
    const View<const int32_t, 2>& table = in.page_table;
    page = load(table.data() + sequence * table.stride(0) + key / page_size * table.stride(1), key < guess.end, -1,
                Cache::uncached);
    slot = key % page_size;
  }
  for (const auto& [cache, size] : {std::pair(in.k, in.constants.head_size), {in.v, in.constants.value_size}}) {
    const int each = kPrefetchBytes / size_of(cache.dtype());
    const Index col = arange(ceil_div(size, each)) * each;
    cache.template visit<T, f8e4m3, uint16_t>([&](const auto& all) {
      prefetch(
          all.data() + page * all.stride(0) + key_head * all.stride(1) + slot * all.stride(2) + col * all.stride(3),
          key < guess.end && page >= 0 && page < all.size(0) && col < all.size(3));
    });
  }
}

template <class T>
void decode(const AttentionArguments& in) {
  const AttentionConstants& tile = in.constants;
  const int warps = tile.decoding_warps, page_size = tile.format.page_size, step = warps * tile.keys;
  const bool is_paged = page_size > 0, is_on_one_page = page_size % tile.keys == 0, has_window = tile.steps.has_window;
  const View<const int32_t, 2>& page_table = in.page_table;
  auto sequence = program_id(1), split = program_id(2), all_heads = in.q.size(1);
  auto group = all_heads / in.k.size(1), blocks = ceil_div(group, tile.queries);
  auto key_head = program_id(0) / blocks, within = program_id(0) % blocks * tile.queries;
  auto top = key_head * group + within, heads = minimum(group - within, tile.queries);

  if (tile.prefetches) prefetch_first_step<T>(in, sequence, key_head, step);
  wait_for_prior_grid();
  release_next_grid();
  const auto [length, oldest, first, end] = own_share(in, sequence, step);

  // Each warp keeps an online softmax of its own keys, so that warps exchange nothing in the loop.
  const int rows = sizeof(T) == 2 ? ceil_div(tile.queries, kMmaRows) * kMmaRows : tile.queries;
  auto queries = in.q.visit<f16, bf16, float>([&](const auto& q) {
    using Own = View<const typename std::decay_t<decltype(q)>::value_type, 3>;
    const Own own(q.data() + sequence * q.stride(0) + top * q.stride(1), {warps, heads, q.size(3)},
                  {0, q.stride(1), q.stride(3)});
    return cast<T>(own.load({0, 0, 0}, {warps, rows, tile.head_size}));
  });
  auto warp = reshape(arange(warps), {warps, 1, 1}), head = minimum(top + arange(rows).as_column(), all_heads - 1);
  auto acc = zeros<float>({warps, rows, tile.value_size});
  OnlineSoftmax softmax({warps, rows, 1});
  auto highest_page = full<int32_t>({warps, 1, is_on_one_page ? 1 : tile.keys}, -1);
  for (auto left : range(first, end, step)) {
    auto warp_start = left + warp * tile.keys;
    const auto find = [&](const Tile<int64_t>& offset) {
      auto key = warp_start + offset;
      auto is_visible = has_window ? key < end && key >= oldest : key < end;
      if (!is_paged) return CacheSlots{cast<int32_t>(sequence), key, is_visible};
      auto leader = is_on_one_page ? warp_start : key;
      auto is_needed = leader < end;
      if (has_window) is_needed = is_needed && leader + (is_on_one_page ? tile.keys : 1) > oldest;
      auto entry = page_table.data() + sequence * page_table.stride(0) + leader / page_size * page_table.stride(1);
      auto page = load(entry, is_needed, -1);
      return CacheSlots{page, is_on_one_page ? warp_start % page_size + offset : key % page_size,
                        page >= 0 && page < in.k.size(0) && is_visible};
    };
    const CacheSlots down = find(arange(tile.keys).as_column()), across = find(arange(tile.keys));
    if (is_paged) highest_page = maximum(highest_page, across.page);
    auto products = dot(queries, transpose(gather_keys<T>(in.k, key_head, down, 0, tile.head_size, tile)));
    const ScorePlace place{sequence, head, cast<int32_t>(length - 1), cast<int32_t>(warp_start + arange(tile.keys))};
    auto scores = masked(in, scores_of(in, products, place), place, sequence, 0);
    auto [weights, rescale] = softmax.add(where(across.is_visible, scores, -INFINITY));
    acc = dot(cast<T>(weights), gather_keys<T>(in.v, key_head, down, 0, tile.value_size, tile), acc * rescale);
  }
  if (tile.steps.has_sinks) acc *= softmax.add(sinks_of(in, head, warp == 0 && split == 0)).rescale;

  const auto own_heads = [&](const Tile<float>& padded) { return slice(padded, axis(1), 0, tile.queries); };
  const Partial result = merged({own_heads(acc * with_value_scale(in, inverse_of_sum(softmax.row_sum()))),
                                 own_heads(softmax.row_max()), own_heads(softmax.row_sum())});
  const auto store_heads = [&](const auto& view, const Tile<float>& value) {
    view.narrow(0, top, heads).store({0, 0}, value);
  };
  if (tile.is_split) {
    store_heads(in.partials[sequence].select(1, split), result.values);
    store_heads(in.statistics[0][sequence].narrow(1, split, 1), result.row_max);
    store_heads(in.statistics[1][sequence].narrow(1, split, 1), result.row_sum);
  } else {
    store_heads(in.out[sequence].select(1, 0), result.values);
  }

  if (is_paged) check_pages(in, sequence, length, max(highest_page));
  check_mask(in, sequence, length);
}

}  // namespace

void trace_decoding(const AttentionArguments& arguments) {
  with_operand_type(arguments, [&]<class T>(T) { decode<T>(arguments); });
}

}  // namespace tw::kernels::detail
