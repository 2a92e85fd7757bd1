// A `Routing` on the host and in a kernel: which rows a program of a grouped matmul reads and writes.
#pragma once

#include <tilewright/kernels/grouped_matmul.h>
#include <tilewright/scratch.h>

#include "kernels/common/checks.h"
#include "kernels/common/segments.h"

namespace tw::kernels {

/// What is compiled into the kernel.
struct RoutingConstants {
  /// If not, all rows are in group 0, and there are no `starts`.
  bool is_grouped = false;
  bool gathers = false, scatters = false, is_weighted = false;
};

/// A kernel's arguments for a checked `Routing`. A vector that was left out is empty.
struct RoutingPlan {
  /// For a matmul that has no groups.
  explicit RoutingPlan(int64_t rows) : slots(rows) {}
  RoutingPlan(const char* function, const Routing& routing, int64_t groups, const detail::Argument& c,
              int64_t rows_of_a);

  /// At most, along the slots.
  int64_t blocks(int block_rows) const {
    return constants.is_grouped ? count_blocks(slots, groups, block_rows) : ceil_div(slots, block_rows);
  }
  int64_t mean_rows() const { return slots / std::max<int64_t>(groups, 1); }

  int64_t slots, groups = 1;
  Vector<const int32_t> starts{nullptr, {0}}, a_rows = starts, c_rows = starts;
  Vector<const float> weights{nullptr, {0}};
  RoutingConstants constants;
};

/// For each block of slots its group, its first slot and how many it has. The empty blocks come last, so that a
/// persistent kernel's share of the others is even.
class BlockTable {
 public:
  /// Launches a kernel that fills the table, and fails a device assert if an offset or a slot's row is out of range.
  /// An assert in the matmul itself would keep it from being persistent.
  BlockTable(const Stream& stream, const char* function, const RoutingPlan& routing, int block_rows, int64_t rows_of_a,
             int64_t rows_of_c);

  Matrix<const int32_t> view() const { return table_; }

 private:
  std::optional<Scratch> memory_;
  Matrix<int32_t> table_{nullptr, {0, 0}};
};

struct RoutingViews {
  View<const int32_t, 2> blocks;
  View<const int32_t, 1> a_rows, c_rows;
  View<const float, 1> weights;
  RoutingConstants constants;
};

/// Block `number` of the slots, which all belong to one group.
class RoutedRows {
 public:
  RoutedRows(const RoutingViews& routing, const Index& number, int rows, const Index& rows_of_a,
             const Index& rows_of_c);

  const Index& group() const { return group_; }

  /// `depth`, or 0 if the block is empty.
  Index depth_of(const Index& depth) const { return is_grouped() ? where(count_ > 0, depth, 0) : depth; }

  /// `cols` columns from `left` of the block's rows of `a`, or of any matrix that has a row for each of those.
  template <class T>
  Tile<T> load(const View<const T, 2>& a, const Index& left, int cols) const {
    // Rows of the next group do no harm, since their results are dropped.
    if (!routing_.constants.gathers) return a.load({first_, left}, {rows_, cols});
    auto col = left + arange(cols);
    return tw::load(a.data() + a_row_ * a.stride(0) + col * a.stride(1), a_row_ >= 0 && col < a.size(1));
  }

  template <class T>
  void store(const View<T, 2>& c, const Index& left, const Tile<float>& acc) const {
    auto result = cast<T>(routing_.constants.is_weighted ? acc * weights() : acc);
    if (!routing_.constants.scatters)
      return is_grouped() ? c.narrow(0, first_, count_).store({0, left}, result) : c.store({first_, left}, result);
    auto col = left + arange(acc.size(1));
    tw::store(c.data() + c_row_ * c.stride(0) + col * c.stride(1), result, c_row_ >= 0 && col < c.size(1));
  }

 private:
  bool is_grouped() const { return routing_.constants.is_grouped; }
  /// As a column.
  Tile<float> weights() const;

  RoutingViews routing_;
  int rows_;
  /// The block has `count_` slots from `first_`.
  Index group_, first_, count_;
  /// Columns, which are negative past the end of the group and for a row that is out of range.
  Tile<int32_t> a_row_, c_row_;
};

}  // namespace tw::kernels
