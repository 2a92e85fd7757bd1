// From a Python object to the C++ argument for each type of parameter.
#pragma once

#include <tilewright/any_view.h>
#include <tilewright/python/caller.h>
#include <tilewright/python/reflection.h>

#include <algorithm>
#include <limits>

namespace tw::detail::python {

template <class T>
concept Struct = std::is_class_v<T> && std::is_aggregate_v<T> && !detail::is_std_array<T>;

/// One that a call may leave out, or give as keywords.
template <class T>
concept StructWithDefaults = Struct<T> && std::is_default_constructible_v<T>;

template <class T>
struct Reader;

template <class T>
T read(Caller& caller, Object object) {
  return Reader<T>::read(caller, object);
}

/// `values` has an object or null for each field.
template <Struct T>
T read_fields(Caller& caller, const Object* values) {
  const auto field = [&]<std::size_t I>(Count<I>) {
    caller.enter(field_names<T>()[I]);
    return read<Field<T, I>>(caller, values[I]);
  };
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    if constexpr (StructWithDefaults<T>) {
      T result{};
      ((values[I] ? void(std::get<I>(tie_fields(result)) = field(Count<I>())) : void()), ...);
      return result;
    } else {
      return T{field(Count<I>())...};
    }
  }(std::make_index_sequence<count_fields<T>()>());
}

template <StructWithDefaults T>
T read_keywords(Caller& caller) {
  Object values[detail::kMaxFields] = {};
  caller.keywords(field_names<T>(), values);
  return read_fields<T>(caller, values);
}

template <class T>
constexpr ArrayType array_type(int rank) {
  if constexpr (std::is_void_v<T>)
    return {ArrayType::kAnyElement, 1, rank, !std::is_const_v<T>};
  else
    return {detail::dtype_number<std::remove_const_t<T>>(), sizeof(T), rank, !std::is_const_v<T>};
}

template <class T>
struct Reader {
  static T read(Caller& caller, Object object) {
    if constexpr (std::is_same_v<T, bool>) {
      return caller.boolean(object);
    } else if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(caller.integer(object, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
    } else if constexpr (is_element<T>) {
      const double value = caller.real(object);
      if (!detail::scalar_value<T>(value).fits) caller.refuse_number(object, dtype_of<T>);
      return static_cast<T>(value);
    } else if constexpr (ScopedEnum<T>) {
      return static_cast<T>(caller.choice(object, value_names<T>()));
    } else if constexpr (std::is_enum_v<T>) {
      return static_cast<T>(python::read<std::underlying_type_t<T>>(caller, object));
    } else if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, std::string_view>) {
      return T(caller.text(object));
    } else if constexpr (detail::is_optional<T>) {
      return !object || caller.is_none(object) ? T() : T(python::read<typename T::value_type>(caller, object));
    } else {
      static_assert(Struct<T>, "Python cannot pass a parameter of this type: see docs/guide/python.md");
      Object values[detail::kMaxFields] = {};
      caller.fields(object, field_names<T>(), values);
      return read_fields<T>(caller, values);
    }
  }
};

template <class T>
struct Reader<std::vector<T>> {
  static std::vector<T> read(Caller& caller, Object object) {
    std::vector<T> result;
    for (const Object item : caller.items(object, -1)) result.push_back(python::read<T>(caller, item));
    return result;
  }
};

template <class T, std::size_t N>
struct Reader<std::array<T, N>> {
  static std::array<T, N> read(Caller& caller, Object object) {
    std::array<T, N> result{};
    std::ranges::transform(caller.items(object, N), result.begin(),
                           [&](Object item) { return python::read<T>(caller, item); });
    return result;
  }
};

template <class T>
struct Reader<T*> {
  static_assert(!std::is_function_v<T>, "Python cannot pass a function; make it a template argument");
  static T* read(Caller& caller, Object object) {
    return caller.is_none(object) ? nullptr : static_cast<T*>(caller.array(object, array_type<T>(0)).data);
  }
};

/// An array for a kernel's `Ptr<T>`. It keeps its extent, from which a launch tells whether arguments overlap.
template <class T>
struct ArrayPointer {
  T* data = nullptr;
  /// As in Array.
  std::int64_t count = 0;
};

template <class T>
struct Reader<ArrayPointer<T>> {
  static ArrayPointer<T> read(Caller& caller, Object object) {
    if (caller.is_none(object)) return {};
    const Array array = caller.array(object, array_type<T>(0));
    return {static_cast<T*>(array.data), array.count};
  }
};

template <class T, int N>
struct Reader<TensorRef<T, N>> {
  static TensorRef<T, N> read(Caller& caller, Object object) {
    const Array array = caller.array(object, array_type<T>(N));
    typename TensorRef<T, N>::Extents sizes, strides;
    std::copy_n(array.sizes.begin(), N, sizes.begin());
    std::copy_n(array.strides.begin(), N, strides.begin());
    if constexpr (std::is_void_v<T>)
      return {array.data, array.dtype, sizes, strides};
    else
      return {static_cast<T*>(array.data), sizes, strides};
  }
};

/// What is read for a kernel's parameter of type P. A launch itself checks that a float fits.
template <class P>
struct OnHost {
  using type = P;
};
template <class T>
struct OnHost<Tile<T>> {
  using type = std::conditional_t<is_element<T> && !std::is_integral_v<T>, double, T>;
};
template <class T>
struct OnHost<Tile<T*>> {
  using type = ArrayPointer<T>;
};
template <class T, int N>
struct OnHost<View<T, N>> {
  using type = TensorRef<T, N>;
};

/// What a launch is given for an argument that has been read.
template <class T>
const T& launch_argument(const Stream&, const T& argument) {
  return argument;
}
template <class T>
detail::PointerArgument<T> launch_argument(const Stream& stream, const ArrayPointer<T>& array) {
  if (!array.data || array.count < 0) return array.data;
  return stream.device().borrow(array.data, static_cast<std::size_t>(array.count));
}

}  // namespace tw::detail::python
