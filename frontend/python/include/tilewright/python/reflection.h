// The names and types of a struct's fields, and the names of an enum's values. C++20 tells them only in the name of a
// function template's instance.
#pragma once

#include <tilewright/detail/fields.h>

#include <array>
#include <cctype>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

namespace tw::detail::python {

struct AnyField {
  template <class T>
  operator T() const;
};

/// Unlike detail::visit_fields, this needs no field to be default-constructible, which a view is not.
template <class T, std::size_t N = detail::kMaxFields>
constexpr std::size_t count_fields() {
  constexpr bool kFits = []<std::size_t... I>(std::index_sequence<I...>) {
    return requires { T{(void(I), AnyField())...}; };
  }(std::make_index_sequence<N>());
  if constexpr (kFits || N == 0)
    return N;
  else
    return count_fields<T, N - 1>();
}

template <std::size_t N>
using Count = std::integral_constant<std::size_t, N>;

#define TW_TIE(count, ...)                            \
  template <class T>                                  \
  constexpr auto tie_fields(T& value, Count<count>) { \
    auto& [__VA_ARGS__] = value;                      \
    return std::tie(__VA_ARGS__);                     \
  }
// clang-format off
TW_TIE(1, a)
TW_TIE(2, a,b)
TW_TIE(3, a,b,c)
TW_TIE(4, a,b,c,d)
TW_TIE(5, a,b,c,d,e)
TW_TIE(6, a,b,c,d,e,f)
TW_TIE(7, a,b,c,d,e,f,g)
TW_TIE(8, a,b,c,d,e,f,g,h)
TW_TIE(9, a,b,c,d,e,f,g,h,i)
TW_TIE(10, a,b,c,d,e,f,g,h,i,j)
TW_TIE(11, a,b,c,d,e,f,g,h,i,j,k)
TW_TIE(12, a,b,c,d,e,f,g,h,i,j,k,l)
TW_TIE(13, a,b,c,d,e,f,g,h,i,j,k,l,m)
TW_TIE(14, a,b,c,d,e,f,g,h,i,j,k,l,m,n)
TW_TIE(15, a,b,c,d,e,f,g,h,i,j,k,l,m,n,o)
TW_TIE(16, a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p)
TW_TIE(17, a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q)
TW_TIE(18, a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r)
TW_TIE(19, a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s)
TW_TIE(20, a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t)
// clang-format on
#undef TW_TIE

template <class T>
constexpr auto tie_fields(T&, Count<0>) {
  return std::tuple<>();
}

template <class T>
constexpr auto tie_fields(T& value) {
  return tie_fields(value, Count<count_fields<std::remove_const_t<T>>()>());
}

template <class T, std::size_t I>
using Field = std::remove_cvref_t<std::tuple_element_t<I, decltype(tie_fields(std::declval<T&>()))>>;

/// A place for a T that is never made. Its fields have addresses all the same.
template <class T>
union Specimen {
  constexpr Specimen() : nothing() {}
  constexpr ~Specimen() {}
  char nothing;
  T value;
};

template <class T>
inline constexpr Specimen<T> kSpecimen;

template <class T>
struct Wrapped {
  const T* address;
};

template <auto Value>
const char* spelling() {
  return __PRETTY_FUNCTION__;
}

/// The last identifier in `text`; empty if a number comes after it, as for a value that its enum has no name for.
inline std::string last_name(std::string_view text) {
  const auto is_letter = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  while (!is_letter(text.back())) text.remove_suffix(1);
  std::size_t begin = text.size();
  while (is_letter(text[begin - 1])) --begin;
  return std::isdigit(text[begin]) != 0 ? "" : std::string(text.substr(begin));
}

template <class T>
const auto& field_names() {
  static const auto names = []<std::size_t... I>(std::index_sequence<I...>) {
    return std::array<std::string, sizeof...(I)>{
        last_name(spelling<Wrapped<Field<T, I>>{&std::get<I>(tie_fields(kSpecimen<T>.value))}>())...};
  }(std::make_index_sequence<count_fields<T>()>());
  return names;
}

template <class T>
concept ScopedEnum = std::is_enum_v<T> && !std::is_convertible_v<T, int>;

/// Of the values from 0 to 63.
template <ScopedEnum T>
const auto& value_names() {
  static const auto names = []<int... I>(std::integer_sequence<int, I...>) {
    return std::array{last_name(spelling<static_cast<T>(I)>())...};
  }(std::make_integer_sequence<int, 64>());
  return names;
}

}  // namespace tw::detail::python
