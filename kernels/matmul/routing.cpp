#include "kernels/matmul/routing.h"

#include <string>

#include "kernels/common/launch.h"

namespace tw::kernels {
namespace {

constexpr int kCheckedSlots = 1024, kGroupsAtOnce = 256;
/// The columns of a BlockTable.
constexpr int kGroup = 0, kFirst = 1, kCount = 2, kColumns = 3;

/// A group whose offsets are wrong gets no block. Gives the first such group, or the number of groups.
Index fill_table(const View<int32_t, 2>& table, const Starts& starts, const Index& slots, const Index& block_rows) {
  const Index groups = starts.size(0) - 1;
  Index filled = 0, first_wrong = groups;
  for (auto left : range(0, groups, kGroupsAtOnce)) {
    auto group = left + arange(kGroupsAtOnce);
    auto begin = cast<int64_t>(starts.load({left}, {kGroupsAtOnce}));
    auto end = cast<int64_t>(starts.load({left + 1}, {kGroupsAtOnce}));
    auto is_right = begin >= 0 && begin <= end && end <= slots;
    first_wrong = minimum(first_wrong, min(where(is_right, groups, group)));
    auto blocks = where(is_right && group < groups, ceil_div(end - begin, block_rows), 0);
    auto first_block = filled + cumsum(blocks) - blocks;
    for (auto block : range(max(blocks))) {
      auto row = table.data() + (first_block + block) * kColumns;
      auto first = begin + block * block_rows;
      auto exists = block < blocks && first_block + block < table.size(0);
      store(row + kGroup, cast<int32_t>(group), exists);
      store(row + kFirst, cast<int32_t>(first), exists);
      store(row + kCount, cast<int32_t>(minimum(end - first, block_rows)), exists);
    }
    filled += sum(blocks);
  }
  for (auto top : range(filled, table.size(0), kGroupsAtOnce))
    table.store({top, 0}, zeros<int32_t>({kGroupsAtOnce, kColumns}));
  return first_wrong;
}

void plan_kernel(View<int32_t, 2> table, Starts starts, View<const int32_t, 1> a_rows, View<const int32_t, 1> c_rows,
                 Index slots, Index block_rows, Index rows_of_a, Index rows_of_c, std::string function) {
  when(program_id(0) == 0, [&] {
    auto wrong = fill_table(table, starts, slots, block_rows);
    device_assert(wrong == starts.size(0) - 1,
                  "{}: `starts` has {} and {} from index {} on, but must not decrease, and must stay from 0 to {}",
                  function, starts.load({wrong}), starts.load({wrong + 1}), wrong, slots);
  });
  auto first = start_of(starts, 0), count = start_of(starts, starts.size(0) - 1) - first;
  const auto check = [&](const char* name, const View<const int32_t, 1>& all, const Index& limit) {
    auto highest = max(all.narrow(0, first, count).load({program_id(0) * kCheckedSlots}, {kCheckedSlots}, -1));
    device_assert(highest < limit, "{}: `{}` has {}, but there are only {} rows", function, name, highest, limit);
  };
  check("a_rows", a_rows, rows_of_a);
  check("c_rows", c_rows, rows_of_c);
}

}  // namespace

RoutingPlan::RoutingPlan(const char* function, const Routing& routing, int64_t groups, const detail::Argument& c,
                         int64_t rows_of_a)
    : slots(routing.a_rows ? routing.a_rows->size(0) : rows_of_a),
      groups(groups),
      starts(routing.starts),
      a_rows(routing.a_rows.value_or(Vector<const int32_t>(nullptr, {0}))),
      c_rows(routing.c_rows.value_or(Vector<const int32_t>(nullptr, {0}))),
      constants{true, routing.a_rows.has_value(), routing.c_rows.has_value(), routing.weights.has_value()} {
  expect_sizes(function, "starts", starts.sizes(), std::array{groups + 1});
  if (routing.c_rows)
    expect_sizes(function, "c_rows", c_rows.sizes(), std::array{slots});
  else
    expect_sizes(function, "c", std::array{c.sizes[0], c.sizes[1]}, std::array{slots, c.sizes[1]});
  if (routing.weights) {
    weights = *routing.weights;
    expect_sizes(function, "weights", weights.sizes(), std::array{c.sizes[0]});
  }
  expect_no_overlap(function, {c}, {{"starts", starts}, {"a_rows", a_rows}, {"c_rows", c_rows}, {"weights", weights}});
}

BlockTable::BlockTable(const Stream& stream, const char* function, const RoutingPlan& routing, int block_rows,
                       int64_t rows_of_a, int64_t rows_of_c) {
  static const auto kernel = chained_kernel("plan_routing", plan_kernel);
  const int64_t blocks = routing.blocks(block_rows);
  if (!routing.constants.is_grouped || blocks == 0) return;
  memory_.emplace(stream, blocks * kColumns * sizeof(int32_t));
  table_ = tw::view(static_cast<int32_t*>(memory_->data()), blocks, kColumns);
  const bool has_rows = routing.constants.gathers || routing.constants.scatters;
  kernel.launch(stream, has_rows ? ceil_div(routing.slots, kCheckedSlots) : 1, table_, routing.starts, routing.a_rows,
                routing.c_rows, routing.slots, block_rows, rows_of_a, rows_of_c, std::string(function));
}

RoutedRows::RoutedRows(const RoutingViews& routing, const Index& number, int rows, const Index& rows_of_a,
                       const Index& rows_of_c)
    : routing_(routing), rows_(rows), group_(0), first_(number * rows), count_(rows) {
  if (!is_grouped()) return;
  const auto& [blocks, a_rows, c_rows, weights, constants] = routing;
  const auto entry = [&](int column) { return clamp(Index(routing.blocks.load({number, column})), 0, INT32_MAX - 1); };
  group_ = entry(kGroup);
  first_ = entry(kFirst);
  count_ = entry(kCount);

  const auto own_rows = [&](const View<const int32_t, 1>& all, const Index& limit) {
    auto own = all.narrow(0, first_, count_).load({0}, {rows}, -1);
    return where(own < limit, own, -1).as_column();
  };
  if (constants.gathers) a_row_ = own_rows(a_rows, rows_of_a);
  if (constants.scatters) c_row_ = own_rows(c_rows, rows_of_c);
}

Tile<float> RoutedRows::weights() const {
  const View<const float, 1>& all = routing_.weights;
  if (!routing_.constants.scatters) return all.load({first_}, {rows_}).as_column();
  return tw::load(all.data() + c_row_ * all.stride(0), c_row_ >= 0);
}

}  // namespace tw::kernels
