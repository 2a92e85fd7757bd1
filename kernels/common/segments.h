// Variable-length segments of rows, whose bounds only the device knows: segment `s` has those from `starts[s]` up to
// `starts[s + 1]`. Blocks of rows are numbered so that finding one needs no sum over the segments before it. For that,
// each segment may leave one number unused, whose block lies past its end.
#pragma once

#include <tilewright/grid.h>
#include <tilewright/language.h>

#include <algorithm>
#include <bit>

namespace tw::kernels {

using Starts = View<const int32_t, 1>;

/// How many numbers the blocks can take.
inline int64_t count_blocks(int64_t rows, int64_t segments, int block_rows) {
  return rows == 0 || segments == 0 ? 0 : ceil_div(rows, block_rows) + segments - 1;
}

/// The iterations of `find_block`'s binary search, rounded up so that few kernels serve every count of segments.
inline int count_search_steps(int64_t segments) {
  return ceil_div(static_cast<int>(std::bit_width(static_cast<uint64_t>(std::max<int64_t>(segments - 1, 1)))), 4) * 4;
}

inline Index start_of(const Starts& starts, const Index& segment) {
  return clamp(Index(starts.load({segment})), 0, INT32_MAX - 1);
}

/// The number of a segment's first block.
inline Index first_block_of(const Starts& starts, const Index& segment, int block_rows) {
  return start_of(starts, segment) / block_rows + segment;
}

/// Fails a device assert unless the segment of a block's `number` lies within `rows`. There are as many numbers as
/// segments or more, so the grid checks them all. The assert is on scalars, which keeps the kernel's loads on TMA.
inline void check_segment(const char* function, const char* name, const Starts& starts, const Index& number,
                          const Index& rows) {
  auto segment = minimum(number, starts.size(0) - 2);
  auto begin = starts.load({segment}), end = starts.load({segment + 1});
  device_assert(begin >= 0 && begin <= end && end <= rows,
                "{}: `{}` has {} and {} from index {} on, but must not decrease, and must stay from 0 to {}", function,
                name, begin, end, segment, rows);
}

struct SegmentBlock {
  Index segment;
  /// The block's first row within the segment.
  Index top;
};

/// For `find_block`: the search is a loop on the device, so that one kernel serves every count of segments.
inline constexpr int kAnySearchSteps = -1;

/// Each item that `starts` counts has `item_rows` rows.
inline SegmentBlock find_block(const Starts& starts, const Index& number, int block_rows, int search_steps,
                               int item_rows = 1) {
  const auto first_number = [&](const Index& segment) {
    return item_rows == 1 ? first_block_of(starts, segment, block_rows)
                          : start_of(starts, segment) * item_rows / block_rows + segment;
  };
  Index found = 0, left = starts.size(0) - 1;
  const auto halve = [&] {
    auto half = left / 2;
    found = where(first_number(found + half) <= number, found + half, found);
    left -= half;
  };
  if (search_steps == kAnySearchSteps)
    for ([[maybe_unused]] auto step : range(64 - countl_zero(left - 1))) halve();
  for (int i = 0; i < search_steps; ++i) halve();
  return {found, clamp(number - first_number(found), 0, INT32_MAX) * block_rows};
}

template <class T>
View<T, 2> rows_of(const View<T, 2>& all, const Starts& starts, const Index& segment) {
  auto first = start_of(starts, segment);
  return all.subview({first, 0}, {maximum(start_of(starts, segment + 1) - first, 0), all.size(1)});
}

}  // namespace tw::kernels
