// `TensorRef<void, N>` and `TensorRef<const void, N>`, whose element type the host knows only at run time.
#pragma once

#include <tilewright/tensor_ref.h>

#include <tuple>

namespace tw {
namespace detail {

template <class T, class Void>
inline constexpr bool erases_to = is_element<T> && (std::is_const_v<Void> || !std::is_const_v<T>);

/// `Void` is `void` or `const void`. Members are as in any TensorRef.
template <class Void, int N>
class AnyTensorRef {
 public:
  using Extents = std::array<std::int64_t, N>;

  AnyTensorRef(Void* data, DType dtype, const Extents& sizes, const Extents& strides)
      : data_(data), dtype_(dtype), sizes_(sizes), strides_(strides) {
    check_view(N, sizes_.data(), strides_.data());
  }
  template <class T, std::enable_if_t<erases_to<T, Void>, int> = 0>
  AnyTensorRef(T* data, const Extents& sizes, const Extents& strides)
      : AnyTensorRef(data, dtype_of<T>, sizes, strides) {}
  template <class T, std::enable_if_t<erases_to<T, Void>, int> = 0>
  AnyTensorRef(T* data, const Extents& sizes) : AnyTensorRef(TensorRef<T, N>(data, sizes)) {}
  template <class T, std::enable_if_t<erases_to<T, Void> || std::is_same_v<const T, Void>, int> = 0>
  AnyTensorRef(const TensorRef<T, N>& other) : data_(other.data()), sizes_(other.sizes()), strides_(other.strides()) {
    if constexpr (std::is_void_v<T>) {
      dtype_ = other.dtype();
      share_memory(other);
    } else {
      dtype_ = dtype_of<T>;
      std::tie(memory_, owner_) = TensorRef<const void, N>::memory_of(other);
    }
  }

  static constexpr int rank() { return N; }
  Void* data() const { return data_; }
  DType dtype() const { return dtype_; }
  const Extents& sizes() const { return sizes_; }
  const Extents& strides() const { return strides_; }
  std::int64_t size(int dimension) const { return sizes_[axis("size", dimension)]; }
  std::int64_t stride(int dimension) const { return strides_[axis("stride", dimension)]; }

  [[nodiscard]] TensorRef<Void, N> narrow(int dimension, std::int64_t offset, std::int64_t count) const {
    using Byte = std::conditional_t<std::is_const_v<Void>, const char, char>;
    const std::size_t d = axis("narrow", dimension);
    check_range("narrow", offset, count, sizes_[d]);
    TensorRef<Void, N> result = as_strided<N>(sizes_, strides_);
    result.data_ = static_cast<Byte*>(data_) + offset * strides_[d] * size_of(dtype_);
    result.sizes_[d] = count;
    return result;
  }

  TensorRef<Void, N> transposed(int a = -2, int b = -1) const {
    const std::size_t first = axis("transposed", a), second = axis("transposed", b);
    TensorRef<Void, N> result = as_strided<N>(sizes_, strides_);
    std::swap(result.sizes_[first], result.sizes_[second]);
    std::swap(result.strides_[first], result.strides_[second]);
    return result;
  }

  /// The same memory with other sizes and strides, which are not checked against it.
  template <int M>
  [[nodiscard]] TensorRef<Void, M> as_strided(const typename AnyTensorRef<Void, M>::Extents& sizes,
                                              const typename AnyTensorRef<Void, M>::Extents& strides) const {
    TensorRef<Void, M> result(data_, dtype_, sizes, strides);
    result.share_memory(*this);
    return result;
  }

 private:
  template <class, int>
  friend class AnyTensorRef;
  friend struct Handles;

  static std::size_t axis(const char* call, int dimension) {
    if (dimension < -N || dimension >= N) fail_dimension(call, dimension, N);
    return static_cast<std::size_t>(dimension < 0 ? dimension + N : dimension);
  }

  template <class Other>
  void share_memory(const Other& other) {
    memory_ = other.memory_;
    owner_ = other.owner_;
  }

  Void* data_;
  DType dtype_ = {};
  Extents sizes_, strides_;
  int memory_ = kUnknownMemory;
  std::shared_ptr<const void> owner_;
};

}  // namespace detail

/// A TensorRef of any element type converts to this one, which has that type as `dtype()`.
template <int N>
class TensorRef<const void, N> : public detail::AnyTensorRef<const void, N> {
 public:
  using detail::AnyTensorRef<const void, N>::AnyTensorRef;

 private:
  template <class, int>
  friend class detail::AnyTensorRef;

  /// Only a TensorRef may look inside another.
  template <class T>
  static auto memory_of(const TensorRef<T, N>& typed) {
    return std::tie(typed.memory_, typed.owner_);
  }
};

/// The same for an array that may be written.
template <int N>
class TensorRef<void, N> : public detail::AnyTensorRef<void, N> {
 public:
  using detail::AnyTensorRef<void, N>::AnyTensorRef;
};

}  // namespace tw
