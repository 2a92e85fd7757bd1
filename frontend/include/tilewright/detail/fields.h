// Reaches the fields of an aggregate, without their names.
#pragma once

#include <array>
#include <cstddef>
#include <type_traits>

namespace tw::detail {

inline constexpr int kMaxFields = 20;

template <int N>
struct AtMost : AtMost<N - 1> {};
template <>
struct AtMost<0> {};

// Each `{}` initialises exactly one field, arrays included, so the longest list that compiles gives their number.
#define TW_UNWRAP(...) __VA_ARGS__
#define TW_FIELDS(count, braces, ...)                                                                    \
  template <class T, class Visit, class Plain = std::remove_const_t<T>>                                  \
  auto visit_fields(T& value, Visit&& visit, AtMost<count>) -> decltype(void(Plain{TW_UNWRAP braces})) { \
    auto& [__VA_ARGS__] = value;                                                                         \
    visit(__VA_ARGS__);                                                                                  \
  }
// clang-format off
TW_FIELDS(1, ({}), a)
TW_FIELDS(2, ({},{}), a,b)
TW_FIELDS(3, ({},{},{}), a,b,c)
TW_FIELDS(4, ({},{},{},{}), a,b,c,d)
TW_FIELDS(5, ({},{},{},{},{}), a,b,c,d,e)
TW_FIELDS(6, ({},{},{},{},{},{}), a,b,c,d,e,f)
TW_FIELDS(7, ({},{},{},{},{},{},{}), a,b,c,d,e,f,g)
TW_FIELDS(8, ({},{},{},{},{},{},{},{}), a,b,c,d,e,f,g,h)
TW_FIELDS(9, ({},{},{},{},{},{},{},{},{}), a,b,c,d,e,f,g,h,i)
TW_FIELDS(10, ({},{},{},{},{},{},{},{},{},{}), a,b,c,d,e,f,g,h,i,j)
TW_FIELDS(11, ({},{},{},{},{},{},{},{},{},{},{}), a,b,c,d,e,f,g,h,i,j,k)
TW_FIELDS(12, ({},{},{},{},{},{},{},{},{},{},{},{}), a,b,c,d,e,f,g,h,i,j,k,l)
TW_FIELDS(13, ({},{},{},{},{},{},{},{},{},{},{},{},{}), a,b,c,d,e,f,g,h,i,j,k,l,m)
TW_FIELDS(14, ({},{},{},{},{},{},{},{},{},{},{},{},{},{}), a,b,c,d,e,f,g,h,i,j,k,l,m,n)
TW_FIELDS(15, ({},{},{},{},{},{},{},{},{},{},{},{},{},{},{}), a,b,c,d,e,f,g,h,i,j,k,l,m,n,o)
TW_FIELDS(16, ({},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{}), a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p)
TW_FIELDS(17, ({},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{}), a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q)
TW_FIELDS(18, ({},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{}), a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r)
TW_FIELDS(19, ({},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{}), a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s)
TW_FIELDS(20, ({},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{}), a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t)
// clang-format on
#undef TW_FIELDS
#undef TW_UNWRAP

template <class T, class Visit>
void visit_fields(T&, Visit&&, AtMost<0>) {
  static_assert(std::is_empty_v<T>,
                "cannot reach the fields of this struct: each must be default-constructible and none a reference; "
                "or give it a member kernel_key()");
}

template <class T>
inline constexpr bool is_std_array = false;
template <class T, std::size_t N>
inline constexpr bool is_std_array<std::array<T, N>> = true;

/// Passes the fields of `value` to `visit`, in order. It does not compile for more than kMaxFields, or with a base
/// class.
template <class T, class Visit>
void visit_fields(T& value, Visit&& visit) {
  if constexpr (is_std_array<std::remove_const_t<T>>) {
    for (auto& element : value) visit(element);
  } else {
    visit_fields(value, visit, AtMost<kMaxFields>());
  }
}

}  // namespace tw::detail
