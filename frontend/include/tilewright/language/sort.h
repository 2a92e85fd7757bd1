// Sorting along one axis, by default the last. Equal elements keep their order, -0 is less than +0,
// and NaN comes last whichever way the sort runs.
#pragma once

#include <tilewright/language/tile.h>

namespace tw {

enum class Order : std::uint8_t { ascending, descending };

inline constexpr Order ascending = Order::ascending;
inline constexpr Order descending = Order::descending;

/// Elements, and where along the axis each came from.
template <class T>
struct Ranked {
  Tile<T> values;
  Index indices;
};

namespace detail::op {

/// The first `count` elements in sorted order. Sets `indices` too, if it is given.
TW_API Handle sort(const Input& x, int axis, std::int64_t count, Order order, Index* indices, Location where);

}  // namespace detail::op

/// The `k` greatest elements, greatest first; or with `tw::ascending` the `k` least, least first.
template <class T>
Ranked<T> topk(const Tile<T>& x, std::int64_t k, Axis axis = {-1}, Order order = descending,
               Location where = Location::here()) {
  static_assert(is_element<T>, "only numbers are sorted");
  Index indices;
  const Tile<T> values = detail::op::sort(detail::as_is(x), axis.index, k, order, &indices, where);
  return {values, indices};
}

template <class T>
Ranked<T> topk(const Tile<T>& x, std::int64_t k, Order order, Location where = Location::here()) {
  return topk(x, k, {-1}, order, where);
}

template <class T>
Tile<T> sort(const Tile<T>& x, Axis axis = {-1}, Order order = ascending, Location where = Location::here()) {
  static_assert(is_element<T>, "only numbers are sorted");
  return detail::op::sort(detail::as_is(x), axis.index, x.size(axis, where), order, nullptr, where);
}

template <class T>
Tile<T> sort(const Tile<T>& x, Order order, Location where = Location::here()) {
  return sort(x, {-1}, order, where);
}

/// The indices that would sort `x`.
template <class T>
Index argsort(const Tile<T>& x, Axis axis = {-1}, Order order = ascending, Location where = Location::here()) {
  return topk(x, x.size(axis, where), axis, order, where).indices;
}

template <class T>
Index argsort(const Tile<T>& x, Order order, Location where = Location::here()) {
  return argsort(x, {-1}, order, where);
}

}  // namespace tw
