// Attention with a change to the scores, which is compiled into the library's kernels.
#pragma once

#include <tilewright/kernels/attention.h>
#include <tilewright/scratch.h>
#include <tilewright/tilewright.h>

#include <functional>

namespace tw::kernels {

/// Whose scores a tile holds. Each field broadcasts to the tile's shape.
struct ScorePlace {
  Index sequence;
  /// Of the query.
  Tile<std::int64_t> head;
  /// Positions in the sequence, in 32 bits, which convert to float far faster than 64.
  Tile<std::int32_t> query, key;
};

namespace detail {

struct NoChange {};

/// Empty if the scores stay as they are.
using ScoreChange = std::function<Tile<float>(const Tile<float>&, const ScorePlace&)>;

template <class Change>
ScoreChange erased(const Change& change) {
  if constexpr (std::is_same_v<Change, NoChange>) {
    return {};
  } else {
    static_assert(
        std::is_invocable_r_v<Tile<float>, const Change&, const Tile<float>&, const ScorePlace&>,
        "a change to the scores takes (tw::Tile<float>, tw::kernels::ScorePlace) and gives a tw::Tile<float>");
    return std::cref(change);
  }
}

/// Our name for an output's element type. The other views convert to it.
template <class T>
using Own = typename tw::detail::OwnName<T>::type;

/// What is compiled into the kernel.
struct AttentionForm {
  int queries, keys, head_size, value_size;
  bool is_causal, has_window, has_positive_scale;
  /// Steps of the search for a packed sequence; 0 if they are not packed.
  int halvings;
};

/// A checked launch. A packed batch is one row of 4-dimensional views.
template <class T>
struct TW_API AttentionPlan {
  TensorRef<T, 4> out;
  TensorRef<const T, 4> q, k, v;
  PackedBatch batch;
  float scale;
  std::int64_t window;
  AttentionForm form;
  Grid grid;
  Options options;

  static AttentionPlan of(const Device& device, TensorRef<T, 4> out, TensorRef<const T, 4> q, TensorRef<const T, 4> k,
                          TensorRef<const T, 4> v, const AttentionOptions& options, const Config& config);
  static AttentionPlan of(const Device& device, TensorRef<T, 3> out, TensorRef<const T, 3> q, TensorRef<const T, 3> k,
                          TensorRef<const T, 3> v, const PackedBatch& batch, const AttentionOptions& options,
                          const Config& config);
};

template <class T>
struct TW_API Attention {
  static void trace(View<T, 4> out, View<const T, 4> q, View<const T, 4> k, View<const T, 4> v,
                    View<const std::int32_t, 1> query_starts, View<const std::int32_t, 1> key_starts,
                    Scalar<float> scale, Index window, AttentionForm form, const ScoreChange& change);
};

template <class T, class Change>
void attention_kernel(View<T, 4> out, View<const T, 4> q, View<const T, 4> k, View<const T, 4> v,
                      View<const std::int32_t, 1> query_starts, View<const std::int32_t, 1> key_starts,
                      Scalar<float> scale, Index window, AttentionForm form, Change change) {
  Attention<T>::trace(out, q, k, v, query_starts, key_starts, scale, window, form, erased(change));
}

template <class T, class Change>
void launch(const Stream& stream, const AttentionPlan<T>& plan, const Change& change) {
  static const Kernel kernel("attention", attention_kernel<T, Change>);
  kernel.launch(stream, plan.grid, plan.options, plan.out, plan.q, plan.k, plan.v, plan.batch.query_starts,
                plan.batch.key_starts, plan.scale, plan.window, plan.form, change);
}

/// A step takes `runs` runs of `keys` keys. With a page size of 0, each sequence is all of the page of its number.
struct PagedForm {
  int heads, runs, keys, head_size, value_size, page_size;
  bool has_window, is_split;
};

/// The results for parts of the keys, with an extent of 0 for the splits if the keys are not split.
class TW_API Partials {
  std::optional<Scratch> memory_;

 public:
  Partials(const Stream& stream, const std::array<std::int64_t, 3>& out_sizes, std::int64_t splits);

  /// [sequences, heads, splits, value size]
  TensorRef<float, 4> values;
  /// The logarithm of each one's total.
  TensorRef<float, 3> log_totals;
};

template <class T>
struct TW_API PagedPlan {
  TensorRef<T, 3> out;
  TensorRef<const T, 3> q;
  TensorRef<const T, 4> keys, values;
  Matrix<const std::int32_t> page_table;
  Vector<const std::int32_t> lengths;
  float scale;
  std::int64_t window;
  PagedForm form = {};
  Grid grid = {};
  Options options = {};

  static PagedPlan of(const Device& device, TensorRef<T, 3> out, TensorRef<const T, 3> q, const PagedCache<T>& cache,
                      Vector<const std::int32_t> lengths, const AttentionOptions& options, const Config& config);
  /// For a batch with one query in each sequence.
  static PagedPlan of(const Device& device, const AttentionPlan<T>& dense, const Config& config);
};

template <class T>
struct TW_API PagedAttention {
  static void trace(View<T, 3> out, View<float, 4> partials, View<float, 3> log_totals, View<const T, 3> q,
                    View<const T, 4> keys, View<const T, 4> values, View<const std::int32_t, 2> page_table,
                    View<const std::int32_t, 1> lengths, Scalar<float> scale, Index window, PagedForm form,
                    const ScoreChange& change);
  static void merge(const Stream& stream, TensorRef<T, 3> out, const Partials& partials);
};

template <class T, class Change>
void paged_attention_kernel(View<T, 3> out, View<float, 4> partials, View<float, 3> log_totals, View<const T, 3> q,
                            View<const T, 4> keys, View<const T, 4> values, View<const std::int32_t, 2> page_table,
                            View<const std::int32_t, 1> lengths, Scalar<float> scale, Index window, PagedForm form,
                            Change change) {
  PagedAttention<T>::trace(out, partials, log_totals, q, keys, values, page_table, lengths, scale, window, form,
                           erased(change));
}

template <class T, class Change>
void launch(const Stream& stream, const PagedPlan<T>& plan, const Change& change) {
  static const Kernel kernel("paged_attention", paged_attention_kernel<T, Change>);
  const Partials partials(stream, plan.out.sizes(), plan.form.is_split ? plan.grid.z : 0);
  kernel.launch(stream, plan.grid, plan.options, plan.out, partials.values, partials.log_totals, plan.q, plan.keys,
                plan.values, plan.page_table, plan.lengths, plan.scale, plan.window, plan.form, change);
  if (plan.form.is_split) PagedAttention<T>::merge(stream, plan.out, partials);
}

}  // namespace detail

/// `attention`, with `change(scores, place)` in place of each tile of scaled scores. `change` is a function, a lambda
/// without captures or a result of `tw::bind`. It hides a key by giving -infinity.
template <class T, class Change>
void attention_with(const Stream& stream, TensorRef<T, 4> out, TensorRef<const detail::Own<T>, 4> q,
                    TensorRef<const detail::Own<T>, 4> k, TensorRef<const detail::Own<T>, 4> v, Change change,
                    const AttentionOptions& options = {}, const Config& config = {}) {
  const auto plan = detail::AttentionPlan<detail::Own<T>>::of(stream.device(), out, q, k, v, options, config);
  // A single query would leave most of each tile, and often of the GPU, idle.
  if (q.size(2) == 1 && config.tile_rows == 0)
    detail::launch(stream, detail::PagedPlan<detail::Own<T>>::of(stream.device(), plan, config), change);
  else
    detail::launch(stream, plan, change);
}

template <class T, class Change>
void attention_with(const Stream& stream, TensorRef<T, 3> out, TensorRef<const detail::Own<T>, 3> q,
                    TensorRef<const detail::Own<T>, 3> k, TensorRef<const detail::Own<T>, 3> v,
                    const PackedBatch& batch, Change change, const AttentionOptions& options = {},
                    const Config& config = {}) {
  detail::launch(
      stream, detail::AttentionPlan<detail::Own<T>>::of(stream.device(), out, q, k, v, batch, options, config), change);
}

/// `paged_attention`, with such a change.
template <class T, class Change>
void paged_attention_with(const Stream& stream, TensorRef<T, 3> out, TensorRef<const detail::Own<T>, 3> q,
                          const PagedCache<detail::Own<T>>& cache, Vector<const std::int32_t> lengths, Change change,
                          const AttentionOptions& options = {}, const Config& config = {}) {
  detail::launch(
      stream, detail::PagedPlan<detail::Own<T>>::of(stream.device(), out, q, cache, lengths, options, config), change);
}

}  // namespace tw::kernels
