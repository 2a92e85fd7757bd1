// The second kernel of split-KV, which merges the partial results.
#include "kernels/attention/splits.h"

#include <tilewright/kernels/detail/attention.h>

#include <cmath>

#include "kernels/common/segments.h"
#include "kernels/common/tiling.h"

namespace tw::kernels::detail {
namespace {

void merge_kernel(View<void, 4> out, View<const float, 4> partials, View<const float, 4> statistics,
                  Starts query_starts, int splits, int value_size, bool is_varlen) {
  // The next kernel can then prefetch its weights while attention still runs.
  release_next_grid();
  wait_for_prior_grid();
  auto query = program_id(0), head = program_id(1), batch = program_id(2);
  auto token = is_varlen ? query : batch * out.size(2) + query;
  if (is_varlen) return_if(query < query_starts.load({0}) || query >= query_starts.load({query_starts.size(0) - 1}));
  const Partial all{expand_dims(partials.load({token, head, 0, 0}, {splits, value_size}), 1),
                    reshape(statistics.load({0, token, head, 0}, {splits}, -INFINITY), {splits, 1, 1}),
                    reshape(statistics.load({1, token, head, 0}, {splits}), {splits, 1, 1})};
  out.store({batch, head, query, 0}, ravel(merged(all).values));
}

}  // namespace

Partials::Partials(const Stream& stream, const std::array<int64_t, 3>& out_sizes, int64_t splits)
    : values(nullptr, {}, {}), statistics(nullptr, {}, {}) {
  if (splits == 0) return;
  const auto [tokens, heads, size] = out_sizes;
  memory_.emplace(stream, tokens * heads * splits * (size + 2) * sizeof(float));
  values = view(static_cast<float*>(memory_->data()), tokens, heads, splits, size);
  statistics = view(values.data() + tokens * values.stride(0), 2, tokens, heads, splits);
}

void Partials::merge(const Stream& stream, const TensorRef<void, 4>& out,
                     const Vector<const int32_t>& query_starts) const {
  static const Kernel kernel("merge_splits", unchanging(merge_kernel), {.dependent_launch = true});
  const auto [batch, heads, queries, size] = out.sizes();
  kernel.launch(stream, {queries, heads, batch}, out, values, unspecialized(statistics), unspecialized(query_starts),
                extent_for(values.size(2), 4, 1 << 16), static_cast<int>(size), query_starts.size(0) > 0);
}

}  // namespace tw::kernels::detail
