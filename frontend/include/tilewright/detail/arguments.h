// What the host may pass for each type of kernel parameter.
#pragma once

#include <tilewright/buffer.h>
#include <tilewright/detail/call.h>
#include <tilewright/detail/handles.h>
#include <tilewright/detail/parameters.h>

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

namespace tw::detail {

template <class T>
struct Unspecialized {
  const T& value;
};

template <class T>
RunTimeValue pointer_value(const void* address, std::int64_t known_bytes, int memory) {
  RunTimeValue value;
  value.bits = reinterpret_cast<std::uintptr_t>(address);
  value.known_bytes = known_bytes;
  value.memory = memory;
  value.dtype = dtype_number<std::remove_cv_t<T>>();
  value.element_bytes = sizeof(T);
  value.alignment = alignof(T);
  value.is_pointer = true;
  value.writable = !std::is_const_v<T>;
  return value;
}

/// `from` as a T. An integer must keep its value. A float may round, but not overflow, and in 8 or 16 bits not vanish.
template <class T, class From>
RunTimeValue scalar_value(From from) {
  RunTimeValue value;
  value.dtype = dtype_number<T>();
  value.element_bytes = sizeof(T);
  if constexpr (dtype_number<From>() == dtype_number<T>() && !std::is_integral_v<T>) {
    std::memcpy(&value.bits, &from, sizeof(T));
    return value;
  } else {
    const auto wide = static_cast<double>(from);
    if constexpr (std::is_integral_v<T>) {
      const auto to = static_cast<T>(from);
      value.bits = static_cast<std::uint64_t>(to);
      value.fits = static_cast<From>(to) == from && (static_cast<double>(to) < 0) == (wide < 0);
    } else {
      using Exact = std::conditional_t<std::is_arithmetic_v<From>, From, double>;
      const auto to = static_cast<T>(static_cast<Exact>(from));
      std::memcpy(&value.bits, &to, sizeof(T));
      const double size = __builtin_fabs(wide), rounded = __builtin_fabs(static_cast<double>(to));
      const bool overflows = size <= std::numeric_limits<double>::max() &&
                             (rounded > std::numeric_limits<double>::max() || (rounded > 0 && size > 2 * rounded));
      value.fits = !overflows && !(sizeof(T) <= 2 && rounded == 0 && size > 0);
    }
    if (!value.fits) std::memcpy(&value.bits, &wide, sizeof wide);
    return value;
  }
}

/// What `launch` takes for a run-time parameter of type P.
template <class P>
class LaunchArgument;

template <class T>
class LaunchArgument<Scalar<T>> {
 public:
  template <class From, std::enable_if_t<std::is_integral_v<T> ? std::is_integral_v<From> : is_element<From>, int> = 0>
  LaunchArgument(From from) : value_(scalar_value<T>(from)) {}
  template <class From>
  LaunchArgument(Unspecialized<From> from) : LaunchArgument(from.value) {
    value_.specialize = false;
  }
  RunTimeValue value() const { return value_; }

 private:
  RunTimeValue value_;
};

template <class T>
class LaunchArgument<Ptr<T>> {
 public:
  LaunchArgument(std::nullptr_t) : value_(pointer_value<T>(nullptr, 0, kUnknownMemory)) {}
  template <class U, std::enable_if_t<points_to<U, T>, int> = 0>
  LaunchArgument(U* pointer) : value_(pointer_value<T>(pointer, pointer ? -1 : 0, kUnknownMemory)) {}
  template <class U, std::enable_if_t<points_to<U, T>, int> = 0>
  LaunchArgument(const Buffer<U>& buffer)
      : value_(pointer_value<T>(buffer.data(), static_cast<std::int64_t>(buffer.bytes()), Handles::memory(buffer))) {}
  template <class From>
  LaunchArgument(Unspecialized<From> from) : LaunchArgument(from.value) {
    value_.specialize = false;
  }
  RunTimeValue value() const { return value_; }

 private:
  RunTimeValue value_;
};

template <class T, int N>
class LaunchArgument<View<T, N>> {
 public:
  template <class U, std::enable_if_t<points_to<U, T>, int> = 0>
  LaunchArgument(const TensorRef<U, N>& view) : value_(pointer_value<T>(view.data(), -1, Handles::memory(view))) {
    value_.rank = N;
    std::memcpy(extents_, view.sizes().data(), sizeof extents_ / 2);
    std::memcpy(extents_ + N, view.strides().data(), sizeof extents_ / 2);
  }
  template <class U, std::enable_if_t<points_to<U, T> && N == 1, int> = 0>
  LaunchArgument(const Buffer<U>& buffer) : LaunchArgument(buffer.view(buffer.size())) {}
  template <class From>
  LaunchArgument(Unspecialized<From> from) : LaunchArgument(from.value) {
    value_.specialize = false;
  }
  RunTimeValue value() const {
    RunTimeValue value = value_;
    value.extents = extents_;
    return value;
  }

 private:
  RunTimeValue value_;
  std::int64_t extents_[2 * N];
};

/// How a parameter of type P travels from a launch to the trace. This is the case of a plain value, compiled in.
template <class P>
struct Binding {
  using Host = P;
  static constexpr int kRunTimeValues = 0;
  static void add(Call& call, const P& value) { add_key(call.constants, value); }
  static P declare(const P& value) { return value; }
};

template <class P>
struct RunTimeBinding {
  using Host = LaunchArgument<P>;
  static constexpr int kRunTimeValues = 1;
  static void add(Call& call, const Host& argument) { call.add(argument.value()); }
  static P declare(const Host&) { return Parameter<P>::declare(); }
};

template <class T>
struct Binding<Tile<T>> : RunTimeBinding<Tile<T>> {};
template <class T, int N>
struct Binding<View<T, N>> : RunTimeBinding<View<T, N>> {};

template <class P>
using HostArgument = typename Binding<std::decay_t<P>>::Host;

}  // namespace tw::detail

namespace tw {

/// Keeps an argument's alignment, divisibility and size out of the signature, so that they never cause a compile.
template <class T>
detail::Unspecialized<T> unspecialized(const T& argument) {
  return {argument};
}

}  // namespace tw
