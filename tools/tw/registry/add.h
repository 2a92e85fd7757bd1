// Adding a kernel to the registry, with Python's types for its parameters.
#pragma once

#include <tilewright/kernels.h>
#include <tilewright/python/entries.h>

#include "tools/tw/registry/families.h"
#include "tools/tw/registry/problem.h"

namespace tw::cli {

namespace python = detail::python;
using kernels::Matrix;
using kernels::Vector;

template <class T>
std::string annotation();

template <class T>
std::vector<std::pair<std::string, std::string>> annotated_fields() {
  if constexpr (python::Struct<T>) {
    return []<std::size_t... I>(std::index_sequence<I...>) -> std::vector<std::pair<std::string, std::string>> {
      return {std::pair(python::field_names<T>()[I], annotation<python::Field<T, I>>())...};
    }(std::make_index_sequence<python::count_fields<T>()>());
  } else {
    return {};
  }
}

template <class T>
std::string annotation() {
  std::string parts;
  if constexpr (is_element<T>) {
    return std::is_same_v<T, bool> ? "bool" : std::is_integral_v<T> ? "int" : "float";
  } else if constexpr (python::ScopedEnum<T>) {
    for (const std::string& name : python::value_names<T>())
      if (!name.empty()) parts += (parts.empty() ? "\"" : ", \"") + name + "\"";
    return "Literal[" + parts + "]";
  } else if constexpr (detail::is_optional<T>) {
    return annotation<typename T::value_type>() + " | None";
  } else if constexpr (python::Struct<T>) {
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
void annotate(Signature& signature, Result (*)(Where, P...)) {
  signature.types = {annotation<std::decay_t<P>>()...};
  signature.fields = {annotated_fields<std::decay_t<P>>()...};
  signature.has_result = !std::is_void_v<Result>;
}

/// The host functions are the kernel's overloads, which are tried in this order. All must fit the declaration.
template <class First, class... Rest>
void add(Registry& all, const Description& description, First first, Rest... rest) {
  LibraryKernel& kernel = add_described(all, description);
  annotate(kernel.signature, first);
  kernel.overloads.push_back(python::entry(kernel.name, first));
  (kernel.overloads.push_back(python::entry(kernel.name, rest)), ...);
}

/// Picks the overload whose parameters start with these, after its stream.
template <class... First>
struct Starting {
  template <class... Rest>
  static auto pick(void (*function)(const Stream&, First..., Rest...)) {
    return function;
  }
};

}  // namespace tw::cli

/// The value of an expression for each float type T, as three arguments.
#define TW_FLOATS(...) TW_WITH(bf16, __VA_ARGS__), TW_WITH(f16, __VA_ARGS__), TW_WITH(float, __VA_ARGS__)
#define TW_HALVES(...) TW_WITH(bf16, __VA_ARGS__), TW_WITH(f16, __VA_ARGS__)
#define TW_WITH(type, ...) []<class T>(T*) { return __VA_ARGS__; }(static_cast<type*>(nullptr))

/// For each float type T, the overload of a library function whose parameters start with the given ones.
#define TW_EACH(function, ...) TW_FLOATS(Starting<__VA_ARGS__>::pick(kernels::function))
/// The one such overload of a function that takes any mix of types.
#define TW_MIXED(function, ...) Starting<__VA_ARGS__>::pick(kernels::function)
/// The same as TW_EACH for `bf16` and `f16`.
#define TW_EACH_HALF(function, ...) TW_HALVES(Starting<__VA_ARGS__>::pick(kernels::function))
