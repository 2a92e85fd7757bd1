// Decoding over a paged cache (Kwon and others, 2023). A program takes the queries that share a key head, and one part
// of their sequence's keys. A second kernel merges the parts.
#include <tilewright/kernels/attention_with.h>

#include <cmath>

#include "kernels/online_softmax.h"
#include "kernels/tiling.h"

namespace tw::kernels::detail {
namespace {

template <class T>
void merge_kernel(View<T, 3> out, View<const float, 4> partials, View<const float, 3> log_totals, int splits,
                  int value_size) {
  release_next_grid();
  wait_for_prior_grid();
  auto head = program_id(0), sequence = program_id(1);
  auto parts = partials.load({sequence, head, 0, 0}, {splits, value_size});
  OnlineSoftmax softmax(1);
  auto weights = softmax.add(log_totals.load({sequence, head, 0}, {1, splits}, -INFINITY)).weights;
  out.store({sequence, head, 0}, cast<T>(sum(parts * transpose(weights * softmax.normalizer()), axis(0))));
}

}  // namespace

template <class T>
void PagedAttention<T>::trace(View<T, 3> out, View<float, 4> partials, View<float, 3> log_totals, View<const T, 3> q,
                              View<const T, 4> keys, View<const T, 4> values, View<const int32_t, 2> page_table,
                              View<const int32_t, 1> lengths, Scalar<float> scale, Index window, PagedForm form,
                              const ScoreChange& change) {
  release_next_grid();
  wait_for_prior_grid();
  auto sequence = program_id(1), split = program_id(2);
  auto group = q.size(1) / keys.size(1), blocks = ceil_div(group, form.heads);
  auto key_head = program_id(0) / blocks, within = program_id(0) % blocks * form.heads;
  auto top = key_head * group + within, heads = minimum(group - within, form.heads);

  Index length = lengths.load({sequence});
  auto oldest = form.has_window ? maximum(length - window, 0) : Index(0);
  auto stored = minimum(length, page_table.size(1) * form.page_size);
  auto share = ceil_div(maximum(stored - oldest, 0), num_programs(2) * form.keys) * form.keys;
  auto first = maximum(oldest + split * share, 0), end = minimum(first + share, stored);

  auto table = page_table[sequence];
  const auto page_of = [&](const Tile<int64_t>& key) {
    return load(table.data() + key / form.page_size * table.stride(0), key < end, -1);
  };
  const auto is_present = [&](const Tile<int32_t>& page) { return page >= 0 && page < keys.size(0); };
  const auto load_rows = [&](const View<const T, 4>& pages, const Tile<int64_t>& key, int width) {
    auto page = page_of(key);
    auto row = page * pages.stride(0) + key_head * pages.stride(1) + key % form.page_size * pages.stride(2);
    return load(pages.data() + row + arange(width) * pages.stride(3), is_present(page));
  };

  auto queries = q.load({sequence, top, 0}, {form.heads, form.head_size});
  auto acc = zeros<float>({form.heads, form.value_size});
  OnlineSoftmax softmax(form.heads);
  for (auto left : range(first, end, form.keys)) {
    auto key = left + arange(form.keys);
    auto down = expand_dims(key, 1), across = expand_dims(key, 0);
    auto is_seen = is_present(page_of(across));
    auto scores = dot(queries, transpose(load_rows(keys, down, form.head_size))) * scale;
    if (change) {
      auto head = minimum(top + expand_dims(arange(form.heads), 1), q.size(1) - 1);
      scores = change(scores, {sequence, head, length - 1, across});
    }
    auto [weights, decay] = softmax.add(where(is_seen, scores, -INFINITY));
    acc = dot(cast<T>(weights), load_rows(values, down, form.value_size), acc * decay);
  }

  auto result = acc * softmax.normalizer();
  const auto store_heads = [&](const auto& view, const auto& tile) {
    view.subview({top, 0}, {heads, view.size(1)}).store({0, 0}, tile);
  };
  if (form.is_split) {
    store_heads(partials[sequence].select(1, split), result);
    store_heads(log_totals[sequence].subview({0, split}, {q.size(1), 1}), softmax.log_total());
  } else {
    store_heads(out[sequence], cast<T>(result));
  }
}

template <class T>
void PagedAttention<T>::merge(const Stream& stream, TensorRef<T, 3> out, const Partials& partials) {
  static const Kernel kernel("merge_splits", merge_kernel<T>, {.dependent_launch = true});
  kernel.launch(stream, {out.size(1), out.size(0)}, out, partials.values, partials.log_totals,
                extent_for(partials.values.size(2), 4, 1 << 16), static_cast<int>(out.size(2)));
}

template struct TW_API PagedAttention<f16>;
template struct TW_API PagedAttention<bf16>;
template struct TW_API PagedAttention<float>;

}  // namespace tw::kernels::detail
