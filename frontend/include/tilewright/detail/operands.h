// Parameter types that take a tile or a plain number. An operator cannot have a default argument, so these
// pick up the user's line in their implicit constructors. They refer to the tile, and live for one call.
#pragma once

#include <tilewright/detail/variable.h>

namespace tw::detail {

struct LocatedInput : Input {
  LocatedInput(const Input& value, const char* file, int line) : Input(value), where(Location::here(file, line)) {}
  Location where;
};

template <class Value, class T>
inline constexpr bool is_plain_for = std::is_pointer_v<T> ? std::is_null_pointer_v<Value> : is_number<Value>;

/// An operand of an operator that computes in T. Tiles of other types leave the operator out of overload resolution.
template <class T>
struct Operand : LocatedInput {
  template <class U, std::enable_if_t<promotes<U, T>(), int> = 0>
  Operand(const Tile<U>& tile, const char* file = __builtin_FILE(), int line = __builtin_LINE())
      : LocatedInput(input<T>(tile), file, line) {}
  template <class Number, std::enable_if_t<is_plain_for<Number, T>, int> = 0>
  Operand(Number number, const char* file = __builtin_FILE(), int line = __builtin_LINE())
      : LocatedInput(input<T>(number), file, line) {}
};

/// The left side of a shift, which alone decides the type.
template <class T>
struct Shifted : LocatedInput {
  template <class U, std::enable_if_t<std::is_same_v<Promoted<U>, T>, int> = 0>
  Shifted(const Tile<U>& tile, const char* file = __builtin_FILE(), int line = __builtin_LINE())
      : LocatedInput(input<T>(tile), file, line) {}
  template <class Number, std::enable_if_t<is_plain_integer<Number>, int> = 0>
  Shifted(Number number, const char* file = __builtin_FILE(), int line = __builtin_LINE())
      : LocatedInput(input<T>(number), file, line) {}
};

/// An argument that must become a T. A tile that would lose values gets a message that says so. `{}` is zero.
template <class T>
struct Argument : LocatedInput {
  Argument() : LocatedInput(input<T>(nullptr), "", 0) {}
  template <class U>
  Argument(const Tile<U>& tile, const char* file = __builtin_FILE(), int line = __builtin_LINE())
      : LocatedInput(input<T>(tile), file, line) {
    if constexpr (std::is_same_v<T, bool>) {
      static_assert(converts<U, T>(), "a mask or condition is a tile of bool: compare, as in x != 0");
    } else {
      static_assert(converts<U, T>(), "this conversion can lose values: ask for it with tw::cast<T>(x)");
    }
  }
  template <class Number, std::enable_if_t<is_plain_for<Number, T>, int> = 0>
  Argument(Number number, const char* file = __builtin_FILE(), int line = __builtin_LINE())
      : LocatedInput(input<T>(number), file, line) {}
};

using Mask = Argument<bool>;

/// An integer of any type, as 64 bits.
struct Offset : LocatedInput {
  template <class U, std::enable_if_t<std::is_integral_v<U>, int> = 0>
  Offset(const Tile<U>& tile, const char* file = __builtin_FILE(), int line = __builtin_LINE())
      : LocatedInput(input<std::int64_t>(tile), file, line) {}
  template <class Number, std::enable_if_t<is_plain_integer<Number>, int> = 0>
  Offset(Number number, const char* file = __builtin_FILE(), int line = __builtin_LINE())
      : LocatedInput(input<std::int64_t>(number), file, line) {}
};

/// The operand of `++` and `--`.
template <class T>
struct Counter {
  Counter(Tile<T>& variable, const char* file = __builtin_FILE(), int line = __builtin_LINE())
      : tile(variable), file(file), line(line) {}
  Tile<T>& tile;
  const char* file;
  int line;
};

}  // namespace tw::detail
