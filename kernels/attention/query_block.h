// The rows of one program of attention: which queries they are, and where their results go.
#pragma once

#include <tilewright/kernels/detail/attention.h>

#include "kernels/common/segments.h"

namespace tw::kernels::detail {

/// A block of one head's queries in one sequence. With `packed_heads`, each query has a row for each of the heads that
/// share a key head, as in FlashAttention-3, so that a few queries fill more of a tile and their keys are read once.
class QueryBlock {
 public:
  /// Fails a device assert if an offset of a varlen batch is out of range.
  explicit QueryBlock(const AttentionArguments& in);

  /// `width` elements from `first` of each row of `q`.
  template <class T>
  Tile<T> load(int first, int width) const {
    if (is_block()) return rows_in(in_.q).load<T>({top_, first}, {tile_.queries, width});
    auto col = first + arange(width);
    return in_.q.visit<f16, bf16, float>(
        [&](const auto& q) { return cast<T>(tw::load(address(q, col), is_row() && col < q.size(3))); });
  }

  /// To `out`, or with split keys to the partial results.
  void store_result(const Tile<float>& values, const Tile<float>& row_max, const Tile<float>& row_sum) const;
  void store_lse(const Tile<float>& lse) const;

  /// The index along the third dimension of `q`, for each row.
  Tile<int64_t> token() const { return token_of(query); }
  Tile<int64_t> token_of(const Tile<int64_t>& own_query) const { return first_token_ + own_query; }

  Index batch, sequence, key_head, split = 0, splits = 1;
  /// How many queries the sequence has.
  Index queries;
  /// Those of the first row and of the last, which may lie past the end of the sequence.
  Index first_query, last_query;
  /// For each row. These two broadcast to a column.
  Tile<int64_t> query, head;

 private:
  bool is_packed() const { return tile_.packed_heads > 0; }
  /// Whether the rows are evenly spaced, so that TMA can copy them.
  bool is_block() const { return !is_packed() || tile_.has_one_query; }
  /// Against the last query, since each divisor of their number would be another kernel.
  Tile<bool> is_row() const { return query <= queries - 1; }

  template <class Any>
  View<Any, 2> rows_in(const View<Any, 4>& all) const {
    if (tile_.has_one_query)
      return all[batch].select(1, 0).narrow(0, key_head * tile_.packed_heads, tile_.packed_heads);
    return tile_.is_varlen ? all[batch][head].narrow(0, first_token_, queries) : all[batch][head];
  }

  template <class T>
  Ptr<T> address(const View<T, 4>& all, const Tile<int64_t>& col) const {
    return all.data() + batch * all.stride(0) + head * all.stride(1) + token() * all.stride(2) + col * all.stride(3);
  }

  template <class T>
  void scatter(const View<T, 4>& all, const Tile<float>& values) const {
    auto col = arange(values.size(1));
    tw::store(address(all, col), cast<T>(values), is_row() && col < all.size(3));
  }

  const AttentionArguments& in_;
  const AttentionConstants& tile_;
  /// The sequence's first token, and the block's first row in the sequence.
  Index first_token_ = 0, top_;
};

}  // namespace tw::kernels::detail
