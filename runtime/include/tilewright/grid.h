#pragma once

#include <tilewright/error.h>

#include <cstdint>
#include <type_traits>

namespace tw {

/// How many programs a launch runs. A zero makes it do nothing.
struct Grid {
  static constexpr std::int64_t kMaxX = 2147483647, kMaxYZ = 65535;

  std::int64_t x = 1, y = 1, z = 1;

  constexpr Grid() = default;
  /// Takes any integer types, so that `{v.size()}` is no narrowing error.
  template <class X, class Y = int, class Z = int,
            std::enable_if_t<std::is_integral_v<X> && std::is_integral_v<Y> && std::is_integral_v<Z>, int> = 0>
  constexpr Grid(X x, Y y = 1, Z z = 1)
      : x(static_cast<std::int64_t>(x)), y(static_cast<std::int64_t>(y)), z(static_cast<std::int64_t>(z)) {}
};

/// `a / b`, rounded up.
template <class A, class B, std::enable_if_t<std::is_integral_v<A> && std::is_integral_v<B>, int> = 0>
constexpr std::common_type_t<A, B> ceil_div(A a, B b) {
  if (b == 0) throw LaunchError("tw::ceil_div: the divisor is 0");
  const auto top = static_cast<std::common_type_t<A, B>>(a);
  const auto bottom = static_cast<std::common_type_t<A, B>>(b);
  return top / bottom + (top % bottom != 0 && (top > 0) == (bottom > 0));
}

}  // namespace tw
