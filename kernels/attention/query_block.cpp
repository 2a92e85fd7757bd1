#include "kernels/attention/query_block.h"

namespace tw::kernels::detail {

QueryBlock::QueryBlock(const AttentionArguments& in) : in_(in), tile_(in.constants) {
  auto number = program_id(0), count = num_programs(0);
  if (tile_.is_split) {
    splits = assume_range(in.statistics.size(3), 1, INT32_MAX);
    split = number % splits;
    number /= splits;
    count /= splits;
  }
  // With a causal mask the last queries see the most keys, so they start first, for several heads together.
  auto heads = is_packed() ? in.k.size(1) : in.q.size(1);
  auto head_group = tile_.steps.is_causal ? maximum(heads / num_programs(1), 1) : Index(1);
  auto block = maximum(count - 1 - number, 0) / head_group;
  auto own_head = program_id(1) * head_group + number % head_group;
  key_head = is_packed() ? own_head : own_head / (in.q.size(1) / in.k.size(1));
  // A varlen batch has a batch size of 1, and TMA has no dimension to spare for it.
  batch = tile_.is_varlen ? Index(0) : program_id(2);

  const int group = std::max(tile_.packed_heads, 1);
  sequence = batch;
  queries = in.q.size(2);
  top_ = block * tile_.queries;
  if (tile_.is_varlen) {
    const bool is_paged = tile_.format.page_size > 0;
    check_segment(is_paged ? "paged_attention" : "attention", "query_starts", in.query_starts, block, in.q.size(2));
    if (!is_paged) check_segment("attention", "key_starts", in.key_bounds, block, in.k.size(2));
    const SegmentBlock found = find_block(in.query_starts, block, tile_.queries, kAnySearchSteps, group);
    sequence = found.segment;
    top_ = found.top;
    // Only the segment of `block` has been checked, which may be another.
    first_token_ = start_of(in.query_starts, sequence);
    queries = maximum(minimum(start_of(in.query_starts, sequence + 1), in.q.size(2)) - first_token_, 0);
  }

  first_query = top_ / group;
  last_query = (top_ + tile_.queries - 1) / group;
  auto row = top_ % group + arange(tile_.queries).as_column();
  query = first_query + row / group;
  head = is_packed() ? own_head * group + row % group : own_head;
}

void QueryBlock::store_result(const Tile<float>& values, const Tile<float>& row_max, const Tile<float>& row_sum) const {
  if (is_block() && !tile_.is_split) return rows_in(in_.out).store({top_, 0}, values);
  if (!tile_.is_split) return in_.out.visit<f16, bf16, float>([&](const auto& out) { scatter(out, values); });
  // The first dimension of the partial results covers both the batch and the queries. Their number comes from a size
  // that is not specialised.
  const Index each = tile_.is_varlen ? Index(0) : in_.statistics.size(1) / in_.q.size(0);
  const auto by_query = [&](const View<float, 3>& all) {
    return View<float, 4>(all.data(), {in_.q.size(0), all.size(1), in_.q.size(2), all.size(2)},
                          {each * all.stride(0), all.stride(1), all.stride(0), all.stride(2)});
  };
  scatter(by_query(in_.partials.select(2, split)), values);
  scatter(by_query(in_.statistics[0].narrow(2, split, 1)), row_max);
  scatter(by_query(in_.statistics[1].narrow(2, split, 1)), row_sum);
}

void QueryBlock::store_lse(const Tile<float>& lse) const {
  if (!is_block()) return scatter(in_.lse, lse);
  rows_in(in_.lse).store({top_, 0}, lse);
}

}  // namespace tw::kernels::detail
