// A program's place in an order of tiles and in its cluster. Like random.cpp, this is written in the language itself.
#include <tilewright/language.h>

namespace tw {

GridPlace grouped_order(Offset id, Offset rows, Offset cols, Offset group, Location where) {
  const detail::PinnedLine line(where);
  if (group.tile == nullptr && group.number < 1) detail::fail(where, "a group has at least 1 row");
  const auto index = [&](const detail::Input& value) { return Index(detail::op::convert(value, nullptr, where)); };
  // Divisors that are plainly positive let the compiler see that the results are not negative.
  const Index number = index(id), group_rows = index(group), group_size = maximum(group_rows * index(cols), 1);
  const Index first_row = number / group_size * group_rows, within = number % group_size;
  const Index height = maximum(minimum(index(rows) - first_row, group_rows), 1);
  return {first_row + within % height, within / height};
}

Index detail::op::cluster_rank(int programs, Location where) {
  const PinnedLine line(where);
  return program_id(0, where) % programs;
}

}  // namespace tw
