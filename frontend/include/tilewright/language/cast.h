// Changing the element type.
#pragma once

#include <tilewright/language/tile.h>

namespace tw {

/// To nearest with ties to even, toward zero, toward -infinity and toward +infinity.
enum class Rounding : std::uint8_t { nearest, zero, down, up };

namespace detail::op {

TW_API Handle round_to(const Input& x, Element to, Rounding rounding, Location where);
TW_API Handle bitcast(const Input& x, Element to, Location where);
TW_API Handle unpack_int4(const Input& x, Location where);
TW_API Handle pack_int4(const Input& x, Location where);

}  // namespace detail::op

/// Converts each element, as `static_cast` would. Float to integer saturates, and NaN gives 0.
template <class To, class From>
Tile<To> cast(const Tile<From>& x, Location where = Location::here()) {
  static_assert(is_element<To> && is_element<From>, "pointers are converted by tw::ptr_cast and tw::bitcast");
  return detail::op::convert(detail::input<To>(x), nullptr, where);
}

/// A plain number as a scalar, in which it must fit.
template <class To, class Number, std::enable_if_t<detail::is_number<Number>, int> = 0>
Tile<To> cast(Number number, Location where = Location::here()) {
  return {number, where.file(), where.line()};
}

/// As the first, and a value that `To` cannot hold goes to the neighbour that `rounding` names.
template <class To, class From>
Tile<To> cast(const Tile<From>& x, Rounding rounding, Location where = Location::here()) {
  static_assert(is_element<To> && is_element<From>, "pointers are converted by tw::ptr_cast and tw::bitcast");
  return detail::op::round_to(detail::as_is(x), detail::element_of<To>, rounding, where);
}

/// The same bits as another type of the same size. A pointer has 8 bytes.
template <class To, class From>
Tile<To> bitcast(const Tile<From>& x, Location where = Location::here()) {
  static_assert(size_of(detail::element_of<To>.dtype) == size_of(detail::element_of<From>.dtype),
                "tw::bitcast needs two types of one size");
  static_assert(!std::is_same_v<To, bool> && !std::is_same_v<From, bool>, "bools are converted by tw::cast");
  return detail::op::bitcast(detail::as_is(x), detail::element_of<To>, where);
}

/// The 4-bit fields of each integer, lowest first, along the last dimension. A signed type has signed fields.
template <class T>
Tile<std::conditional_t<std::is_signed_v<T>, std::int8_t, std::uint8_t>> unpack_int4(
    const Tile<T>& x, Location where = Location::here()) {
  static_assert(is_integer(dtype_of<T>), "tw::unpack_int4 takes integers");
  return detail::op::unpack_int4(detail::as_is(x), where);
}

/// The low 4 bits of each pair of neighbours along the last dimension, in one byte. The first goes lowest.
template <class T>
Tile<std::uint8_t> pack_int4(const Tile<T>& x, Location where = Location::here()) {
  static_assert(is_integer(dtype_of<T>), "tw::pack_int4 takes integers");
  return detail::op::pack_int4(detail::input<std::uint8_t>(x), where);
}

}  // namespace tw
