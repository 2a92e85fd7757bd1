// The keys and values that one program of attention loops over, with pages or without.
#pragma once

#include "kernels/attention/gather_keys.h"
#include "kernels/attention/query_block.h"

namespace tw::kernels::detail {

/// The keys from `first` up to `end`.
struct KeyRange {
  Tile<int64_t> first, end;
};

/// Those of one key head of one sequence.
class SequenceKeys {
 public:
  SequenceKeys(const AttentionArguments& in, const QueryBlock& block)
      : in_(in), tile_(in.constants), page_size_(tile_.format.page_size), block_(block), count_(in.k.size(2)) {
    if (page_size_ > 0) {
      length_ = in.key_bounds.load({block.sequence});
      count_ = clamp(length_, 0, in.page_table.size(1) * page_size_);
    } else if (tile_.is_varlen) {
      start_ = start_of(in.key_bounds, block.sequence);
      count_ = maximum(minimum(start_of(in.key_bounds, block.sequence + 1), count_) - start_, 0);
    }
  }

  const Index& count() const { return count_; }

  /// Says which keys the program needs. The pages of others may be anything, and are not read.
  void limit_to(const KeyRange& needed) {
    needed_ = needed;
    if (page_size_ == 0) return;
    constexpr int kStep = 512;
    auto first = needed.first / page_size_;
    auto pages = where(needed.end > needed.first, ceil_div(needed.end, page_size_) - first, 0);
    const View<const int32_t, 1> entries = in_.page_table[block_.sequence].narrow(0, first, pages);
    auto lowest = zeros<int32_t>({kStep}), highest = full<int32_t>({kStep}, -1);
    for (auto at : range(0, pages, kStep)) {
      auto page = entries.load({at}, {kStep}, -1);
      lowest = minimum(lowest, where(at + arange(kStep) < pages, page, 0));
      highest = maximum(highest, page);
    }
    has_holes_ = min(lowest) < 0;
    highest_page_ = max(highest);
  }

  /// `width` elements from `first` of the tile of keys or values at `left`. Those that are not needed may be zeros.
  template <class T>
  Tile<T> load(const View<const void, 4>& all, const Index& left, int first, int width,
               Location line = Location::here()) const {
    const Shape shape{tile_.keys, width};
    if (tile_.format.is_q8_0 || page_size_ % tile_.keys != 0)
      return gather_keys<T>(all, block_.key_head, slots_of(left + arange(tile_.keys).as_column()), first, width, tile_,
                            line);
    if (page_size_ == 0) {
      const View<const void, 2> rows = all[block_.batch][block_.key_head];
      return (tile_.is_varlen ? rows.narrow(0, start_, count_) : rows).load<T>({left, first}, shape, 0, {}, line);
    }
    // A tile that lies on one page is a block of an array, which TMA can copy.
    auto page = in_.page_table.load({block_.sequence, left / page_size_});
    auto slot = left % page_size_;
    return all[page][block_.key_head]
        .narrow(0, 0, slot + needed_.end - left)
        .load<T>({slot, first}, shape, 0, {}, line);
  }

  /// Whether a page that is needed is negative.
  const Tile<bool>& has_holes() const { return has_holes_; }

  /// Masks the keys on negative pages. These are rare, so it takes a page at a time, which needs few registers.
  void mask_holes(Tile<float>& scores, const Index& left) const {
    if (page_size_ == 0) return;
    const Index end_entry = where(has_holes_, ceil_div(left + tile_.keys, page_size_), 0);
    for (auto entry : range(left / page_size_, end_entry).stages(1)) {
      auto is_hole = in_.page_table.load({block_.sequence, entry}) < 0;
      auto first = cast<int32_t>(maximum(entry * page_size_ - left, 0));
      auto end = cast<int32_t>(where(is_hole, minimum((entry + 1) * page_size_ - left, tile_.keys), 0));
      auto column = cast<int32_t>(arange(tile_.keys));
      scores = where(column >= first && column < end, -INFINITY, scores);
    }
  }

  /// Fails a device assert for a length or a page that is out of range.
  void check() const {
    if (page_size_ > 0) check_pages(in_, block_.sequence, length_, highest_page_);
  }

 private:
  CacheSlots slots_of(const Tile<int64_t>& key) const {
    auto is_needed = tile_.steps.has_window ? key < needed_.end && key >= needed_.first : key < needed_.end;
    if (page_size_ == 0) return {cast<int32_t>(block_.batch), start_ + key, is_needed};
    const View<const int32_t, 2>& table = in_.page_table;
    auto page =
        tw::load(table.data() + block_.sequence * table.stride(0) + key / page_size_ * table.stride(1), is_needed, -1);
    return {page, key % page_size_, page >= 0 && page < in_.k.size(0)};
  }

  const AttentionArguments& in_;
  const AttentionConstants& tile_;
  int page_size_;
  const QueryBlock& block_;
  /// `count_` is `length_`, kept within the page table. The keys of a varlen batch without pages begin at `start_`.
  Index count_, length_, start_ = 0;
  KeyRange needed_;
  Tile<bool> has_holes_ = false;
  Tile<int32_t> highest_page_;
};

}  // namespace tw::kernels::detail
