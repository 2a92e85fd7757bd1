// How the benchmarks' Python reaches the kernel library. A shim*.cpp lists its entries, and shim.py calls them by name.
#pragma once

#include <tilewright/kernels/config.h>

#include <algorithm>
#include <span>
#include <string>

namespace tw::bench {

/// As `_Tensor` in shim.py.
struct Tensor {
  void* data;
  /// As `tw::name_of` spells it; null for Python's None.
  const char* type;
  int64_t rank;
  std::array<int64_t, 5> sizes, strides;

  bool is_given() const { return type != nullptr; }
  template <class T>
  bool holds() const {
    return is_given() && std::string_view(type) == name_of(dtype_of<T>);
  }

  /// Throws LaunchError for another type or rank.
  template <class T, int N>
  TensorRef<T, N> view() const {
    if (!holds<T>() || rank != N)
      throw LaunchError(std::string("expected a tensor of ") + name_of(dtype_of<T>) + " and rank " + std::to_string(N));
    typename TensorRef<T, N>::Extents own_sizes, own_strides;
    std::copy_n(sizes.begin(), N, own_sizes.begin());
    std::copy_n(strides.begin(), N, own_strides.begin());
    return {static_cast<T*>(data), own_sizes, own_strides};
  }
  template <class T>
  kernels::Vector<T> vector() const {
    return view<T, 1>();
  }
  template <class T>
  kernels::Matrix<T> matrix() const {
    return view<T, 2>();
  }

  /// Calls `body(T())` for the one of `Types` that the tensor holds.
  template <class... Types, class Body>
  void with_type(const Body& body) const {
    if (!((holds<Types>() && (body(Types()), true)) || ...))
      throw LaunchError(std::string("the kernel takes no tensor of ") + (is_given() ? type : "None"));
  }
};

/// The arguments of one `shim.launch`.
struct Call {
  Stream stream;
  std::span<const Tensor> tensors;
  std::span<const double> numbers;
  kernels::Config config;

  const Tensor& operator[](size_t i) const {
    if (i >= tensors.size()) throw LaunchError("the kernel takes more tensors");
    return tensors[i];
  }
  double number(size_t i) const {
    if (i >= numbers.size()) throw LaunchError("the kernel takes more numbers");
    return numbers[i];
  }
};

/// A static one makes `run` known to shim.py.
struct Entry {
  Entry(const char* name, void (*run)(const Call&)) noexcept;
};

/// An entry that calls `Body()(call, T())`, where T is the type of the first tensor and one of `Types`.
template <class... Types, class Body>
Entry entry_for(const char* name, Body) noexcept {
  return {name, [](const Call& call) { call[0].with_type<Types...>([&](auto type) { Body()(call, type); }); }};
}

}  // namespace tw::bench
