// Adding a function to the library's module, with Python's types for its parameters.
#pragma once

#include <tilewright/python/entries.h>

#include "library.h"

namespace tw::detail::python {

template <class T>
std::string annotation();

template <class T>
std::vector<std::pair<std::string, std::string>> annotated_fields() {
  if constexpr (Struct<T>) {
    return []<std::size_t... I>(std::index_sequence<I...>) -> std::vector<std::pair<std::string, std::string>> {
      return {std::pair(field_names<T>()[I], annotation<Field<T, I>>())...};
    }(std::make_index_sequence<count_fields<T>()>());
  } else {
    return {};
  }
}

template <class T>
std::string annotation() {
  std::string parts;
  if constexpr (is_element<T>) {
    return std::is_same_v<T, bool> ? "bool" : std::is_integral_v<T> ? "int" : "float";
  } else if constexpr (ScopedEnum<T>) {
    for (const std::string& name : value_names<T>())
      if (!name.empty()) parts += (parts.empty() ? "\"" : ", \"") + name + "\"";
    return "Literal[" + parts + "]";
  } else if constexpr (detail::is_optional<T>) {
    return annotation<typename T::value_type>() + " | None";
  } else if constexpr (Struct<T>) {
    for (const auto& [name, type] : annotated_fields<T>()) parts += (parts.empty() ? "" : ", ") + type;
    return "tuple[" + parts + "] | dict[str, Any]";
  } else if constexpr (std::is_pointer_v<T>) {
    return "Array | None";
  } else {
    static_assert(requires(T view) { view.strides(); }, "this type needs a case here");
    return "Array";
  }
}

template <class Result, class Where, class... P>
Signature signature(const char* declaration, const char* summary, Result (*)(Where, P...)) {
  return {declaration,
          summary,
          {annotation<std::decay_t<P>>()...},
          {annotated_fields<std::decay_t<P>>()...},
          !std::is_void_v<Result>};
}

/// `declaration` is as in Signature. Overloads, in this call or in later ones, must agree with it.
template <class First, class... Rest>
void add(Library& library, const char* declaration, const char* summary, First first, Rest... rest) {
  library.signatures.push_back(signature(declaration, summary, first));
  const std::string name = library.signatures.back().name();
  library.entries.insert(library.entries.end(), {entry(name, first), entry(name, rest)...});
}

/// Picks the overload whose parameters start with these, after its stream.
template <class... First>
struct Starting {
  template <class... Rest>
  static auto pick(void (*function)(const Stream&, First..., Rest...)) {
    return function;
  }
};

}  // namespace tw::detail::python

/// The value of an expression for each float type T, as three arguments.
#define TW_FLOATS(...) TW_WITH(bf16, __VA_ARGS__), TW_WITH(f16, __VA_ARGS__), TW_WITH(float, __VA_ARGS__)
#define TW_WITH(type, ...) []<class T>(T*) { return __VA_ARGS__; }(static_cast<type*>(nullptr))
