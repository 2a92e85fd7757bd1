#pragma once

#include <tilewright/grid.h>

#include <type_traits>

namespace tw::detail {

/// A grid, and the line of the launch that it is written in.
struct GridAt {
  template <class... T>
  using IfIntegers = std::enable_if_t<(std::is_integral_v<T> && ...), int>;

  GridAt(Grid grid = {}, const char* file = __builtin_FILE(), int line = __builtin_LINE())
      : grid(grid), file(file), line(line) {}
  template <class X, IfIntegers<X> = 0>
  GridAt(X x, const char* file = __builtin_FILE(), int line = __builtin_LINE()) : GridAt(Grid(x), file, line) {}
  template <class X, class Y, IfIntegers<X, Y> = 0>
  GridAt(X x, Y y, const char* file = __builtin_FILE(), int line = __builtin_LINE()) : GridAt(Grid(x, y), file, line) {}
  template <class X, class Y, class Z, IfIntegers<X, Y, Z> = 0>
  GridAt(X x, Y y, Z z, const char* file = __builtin_FILE(), int line = __builtin_LINE())
      : GridAt(Grid(x, y, z), file, line) {}

  Grid grid;
  const char* file;
  int line;
};

}  // namespace tw::detail
