#pragma once

#include <tilewright/detail/export.h>
#include <tilewright/types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

namespace tw {
namespace detail {

struct Handles;

/// Where memory lies: the ordinal of a GPU, or one of these.
inline constexpr int kHostMemory = -1, kUnknownMemory = -2;

/// Any integer, so that a braced list can mix `int` and `size_t`.
struct Extent {
  template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  constexpr Extent(T value) : value(static_cast<std::int64_t>(value)) {}
  std::int64_t value;
};

// Each throws LaunchError.
TW_API void check_view(int rank, const std::int64_t* sizes, const std::int64_t* strides);
TW_API void check_view_fits(int rank, const std::int64_t* sizes, const std::int64_t* strides, std::size_t elements);
TW_API void check_dimension(int dimension, int rank);
TW_API void check_slice(std::int64_t offset, std::int64_t count, std::int64_t size);

}  // namespace detail

/// What the host passes for a `View<T, N>` parameter: a device pointer with sizes and strides. It owns nothing.
/// Strides count elements, and may be zero or negative.
template <class T, int N>
class TensorRef {
  static_assert(N >= 1 && N <= 5, "a view has 1 to 5 dimensions");

 public:
  using Extents = std::array<std::int64_t, N>;

  TensorRef(T* data, const Extents& sizes, const Extents& strides) : data_(data), sizes_(sizes), strides_(strides) {
    detail::check_view(N, sizes_.data(), strides_.data());
  }
  /// Row-major, with no gaps.
  TensorRef(T* data, const Extents& sizes) : TensorRef(data, sizes, dense_strides(sizes)) {}
  /// Adds `const`, or changes between CUDA's name for an element type and ours.
  template <class U, std::enable_if_t<detail::points_to<U, T>, int> = 0>
  TensorRef(const TensorRef<U, N>& other)
      : data_(reinterpret_cast<T*>(other.data_)),
        sizes_(other.sizes_),
        strides_(other.strides_),
        memory_(other.memory_) {}

  T* data() const { return data_; }
  const Extents& sizes() const { return sizes_; }
  const Extents& strides() const { return strides_; }
  std::int64_t size(int dimension) const { return sizes_[checked(dimension)]; }
  std::int64_t stride(int dimension) const { return strides_[checked(dimension)]; }

  /// With two dimensions exchanged, by default the last two.
  TensorRef transposed(int a = N - 2, int b = N - 1) const {
    TensorRef result = *this;
    std::swap(result.sizes_[checked(a)], result.sizes_[checked(b)]);
    std::swap(result.strides_[checked(a)], result.strides_[checked(b)]);
    return result;
  }

  /// The `count` positions from `offset` along one dimension.
  [[nodiscard]] TensorRef narrow(int dimension, std::int64_t offset, std::int64_t count) const {
    detail::check_slice(offset, count, size(dimension));
    TensorRef result = *this;
    result.data_ += offset * stride(dimension);
    result.sizes_[checked(dimension)] = count;
    return result;
  }

 private:
  template <class, int>
  friend class TensorRef;
  template <class>
  friend class Buffer;
  friend struct detail::Handles;

  static std::size_t checked(int dimension) {
    if (dimension < 0 || dimension >= N) detail::check_dimension(dimension, N);
    return static_cast<std::size_t>(dimension);
  }

  static Extents dense_strides(const Extents& sizes) {
    Extents strides{};
    std::uint64_t stride = 1;  // check_view refuses sizes that wrap this
    for (std::size_t d = N; d-- > 0; stride *= static_cast<std::uint64_t>(sizes[d]))
      strides[d] = static_cast<std::int64_t>(stride);
    return strides;
  }

  T* data_;
  Extents sizes_, strides_;
  int memory_ = detail::kUnknownMemory;
};

/// `tw::view(data, rows, cols)` is row-major, with no gaps.
template <class T, class... Sizes, std::enable_if_t<(std::is_integral_v<Sizes> && ...), int> = 0>
TensorRef<T, sizeof...(Sizes)> view(T* data, Sizes... sizes) {
  return {data, {static_cast<std::int64_t>(sizes)...}};
}

/// `tw::view(data, {rows, cols}, {row_stride, 1})`
template <class T, std::size_t N>
TensorRef<T, N> view(T* data, const detail::Extent (&sizes)[N], const detail::Extent (&strides)[N]) {
  typename TensorRef<T, N>::Extents size_values{}, stride_values{};
  for (std::size_t d = 0; d < N; ++d) {
    size_values[d] = sizes[d].value;
    stride_values[d] = strides[d].value;
  }
  return {data, size_values, stride_values};
}

}  // namespace tw
