// What the host may pass for a scalar, a pointer and a view.
#pragma once

#include <tilewright/buffer.h>
#include <tilewright/detail/handles.h>
#include <tilewright/detail/run_time_value.h>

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

template <class T>
class ScalarArgument {
 public:
  template <class From, std::enable_if_t<std::is_integral_v<T> ? std::is_integral_v<From> : is_element<From>, int> = 0>
  ScalarArgument(From from) : value_(scalar_value<T>(from)) {}
  template <class From>
  ScalarArgument(Unspecialized<From> from) : ScalarArgument(from.value) {
    value_.specialize = false;
  }
  RunTimeValue value() const { return value_; }

 private:
  RunTimeValue value_;
};

template <class T>
class PointerArgument {
 public:
  PointerArgument(std::nullptr_t) : value_(pointer_value<T>(nullptr, 0, kUnknownMemory)) {}
  template <class U, std::enable_if_t<points_to<U, T>, int> = 0>
  PointerArgument(U* pointer) : value_(pointer_value<T>(pointer, pointer ? -1 : 0, kUnknownMemory)) {}
  template <class U, std::enable_if_t<points_to<U, T>, int> = 0>
  PointerArgument(const Buffer<U>& buffer)
      : value_(pointer_value<T>(buffer.data(), static_cast<std::int64_t>(buffer.bytes()), Handles::memory(buffer))) {}
  template <class From>
  PointerArgument(Unspecialized<From> from) : PointerArgument(from.value) {
    value_.specialize = false;
  }
  RunTimeValue value() const { return value_; }

 private:
  RunTimeValue value_;
};

template <class T, int N>
class ViewArgument {
 public:
  template <class U, std::enable_if_t<points_to<U, T>, int> = 0>
  ViewArgument(const TensorRef<U, N>& view) : value_(pointer_value<T>(view.data(), -1, Handles::memory(view))) {
    value_.rank = N;
    std::memcpy(extents_, view.sizes().data(), sizeof extents_ / 2);
    std::memcpy(extents_ + N, view.strides().data(), sizeof extents_ / 2);
  }
  template <class U, std::enable_if_t<points_to<U, T> && N == 1, int> = 0>
  ViewArgument(const Buffer<U>& buffer) : ViewArgument(buffer.view(buffer.size())) {}
  template <class From>
  ViewArgument(Unspecialized<From> from) : ViewArgument(from.value) {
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

}  // namespace tw::detail

namespace tw {

/// Keeps an argument's alignment, divisibility and size out of the signature, so that they never cause a compile.
template <class T>
detail::Unspecialized<T> unspecialized(const T& argument) {
  return {argument};
}

}  // namespace tw
