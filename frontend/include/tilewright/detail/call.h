// A launch's arguments, with their C++ types erased.
#pragma once

#include <tilewright/detail/constant_key.h>
#include <tilewright/detail/variable.h>
#include <tilewright/grid.h>
#include <tilewright/tensor_ref.h>

#include <cstdint>
#include <type_traits>

namespace tw::detail {

/// One run-time argument: a scalar, a pointer or a view.
struct RunTimeValue {
  /// An address, or a scalar's bits. An integer is extended to 64.
  std::uint64_t bits = 0;
  /// How many bytes lie behind a pointer, or -1 if that is not known.
  std::int64_t known_bytes = -1;
  /// A view's `rank` sizes, then its strides.
  const std::int64_t* extents = nullptr;
  int rank = 0;
  int memory = kUnknownMemory;
  /// Of the scalar or the element; -1 for a struct.
  int dtype = -1;
  int element_bytes = 0, alignment = 1;
  /// The kernel parameter that it belongs to, from 0.
  int parameter = 0;
  bool is_pointer = false, writable = false, specialize = true;
  /// If not, `bits` is the double that was passed.
  bool fits = true;
};

struct Call {
  explicit Call(Callback<> trace) : trace(trace) {}

  /// Declares the run-time parameters and runs the kernel's function.
  Callback<> trace;
  RunTimeValue* values = nullptr;
  int value_count = 0;
  KeyBytes constants;
  /// For each parameter, where its part of `constants` ends.
  std::size_t* constant_ends = nullptr;
  int parameter_count = 0;

  void add(const RunTimeValue& value) {
    values[value_count] = value;
    values[value_count++].parameter = parameter_count;
  }
  void end_parameter() { constant_ends[parameter_count++] = constants.view().size(); }
};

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
