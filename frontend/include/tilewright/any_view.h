// `View<void, N>` and `View<const void, N>`: parameters that take an array of any element type. The type is compiled
// in, so one function serves every mix of types, with no template.
#pragma once

#include <tilewright/any_tensor_ref.h>
#include <tilewright/detail/arguments.h>
#include <tilewright/language/cast.h>

#include <string>

namespace tw {
namespace detail {

/// `Void` is `void` or `const void`. Members are as in any View.
template <class Void, int N>
class AnyView {
 public:
  AnyView() = default;
  template <class Other, std::enable_if_t<std::is_void_v<Other> && std::is_same_v<const Other, Void>, int> = 0>
  AnyView(const View<Other, N>& other) : dtype_(other.dtype_), data_(other.data_), axes_(other.axes_) {}

  static constexpr int rank() { return N; }
  DType dtype() const { return dtype_; }
  Index size(Dimension dim, Location where = Location::here()) const {
    return axes_[op::view_dimension(dim.index, N, where)].size;
  }
  Index stride(Dimension dim, Location where = Location::here()) const {
    return axes_[op::view_dimension(dim.index, N, where)].stride;
  }

  /// The view of T, which must be its element type.
  template <class T>
  View<ConstLike<T, Void>, N> as(Location where = Location::here()) const {
    if (dtype_ != dtype_of<T>) refuse(where);
    return View<const void, N>::template typed<ConstLike<T, Void>>(data_, axes_, where);
  }

  /// `body(as<T>())`, for the one of these types that the view has.
  template <class First, class... Rest, class Body>
  auto visit(const Body& body, Location where = Location::here()) const {
    if constexpr (sizeof...(Rest) > 0)
      if (dtype_ != dtype_of<First>) return visit<Rest...>(body, where);
    return body(as<First>(where));
  }

  /// A block of the view, cast to T. Elements outside the view are `fill`, which must fit the view's own type.
  template <class T>
  Tile<T> load(const Coordinates<N>& offsets, const Shape& shape = {}, double fill = 0, Hints hints = {},
               Location where = Location::here()) const {
    const Variable loaded(op::load_view(ref(), offsets.inputs, shape, {nullptr, fill, {dtype_}}, hints, where));
    return op::convert({&loaded, 0, element_of<T>}, nullptr, where);
  }

  /// Casts `value` to the view's type, and stores it.
  template <class T>
  void store(const Coordinates<N>& offsets, const Tile<T>& value, Hints hints = {},
             Location where = Location::here()) const {
    static_assert(!std::is_const_v<Void>, "cannot store to a view of const");
    op::store_view(ref(), offsets.inputs, {&value, 0, {dtype_}}, hints, where);
  }

  [[nodiscard]] View<Void, N> narrow(Dimension dim, Offset offset, Offset count,
                                     Location where = Location::here()) const {
    View<Void, N> part;
    part.dtype_ = dtype_;
    part.data_ = Ptr<const void>(op::narrow_view(ref(), dim.index, offset, count, part.axes_.data(), where));
    return part;
  }

  auto select(Dimension dim, Offset index, Location where = Location::here()) const {
    View<Void, N - 1> part;
    part.dtype_ = dtype_;
    part.data_ = Ptr<const void>(op::select_view(ref(), dim.index, index, part.axes_.data(), where));
    return part;
  }

  auto operator[](Offset index) const { return select(0, index, index.where); }

 private:
  static_assert(N >= 1 && N <= 5, "a view has 1 to 5 dimensions");

  template <class, int>
  friend class AnyView;
  friend struct AnyViewBinding;

  ViewRef ref() const { return {data_, axes_.data(), N, size_of(dtype_)}; }

  [[noreturn]] void refuse(Location where) const {
    fail(where,
         (std::string("this view holds ") + name_of(dtype_) + ", which is not a type that was asked for").c_str());
  }

  DType dtype_ = {};
  Ptr<const void> data_;
  std::array<ViewAxis, N> axes_;
};

}  // namespace detail

template <int N>
class View<const void, N> : public detail::AnyView<const void, N> {
 public:
  using detail::AnyView<const void, N>::AnyView;

 private:
  template <class, int>
  friend class detail::AnyView;

  /// Only a View may look inside another.
  template <class T>
  static View<T, N> typed(const Ptr<const void>& data, const std::array<detail::ViewAxis, N>& axes, Location where) {
    View<T, N> view;
    view.data_ = Ptr<T>(detail::op::convert(detail::as_is(data), nullptr, where));
    view.axes_ = axes;
    return view;
  }
};

template <int N>
class View<void, N> : public detail::AnyView<void, N> {};

namespace detail {

/// What the host may pass for a `View<Void, N>`.
template <class Void, int N>
class AnyViewArgument {
 public:
  template <class T, std::enable_if_t<erases_to<T, Void> || std::is_same_v<const T, const void>, int> = 0>
  AnyViewArgument(const TensorRef<T, N>& view)
      : value_(pointer_value<ConstLike<char, Void>>(view.data(), -1, Handles::memory(view))) {
    static_assert(std::is_const_v<Void> || !std::is_const_v<T>, "this parameter is written");
    if constexpr (std::is_void_v<T>) {
      value_.dtype = static_cast<int>(view.dtype());
    } else {
      value_.dtype = static_cast<int>(dtype_of<T>);
    }
    value_.element_bytes = value_.alignment = size_of(dtype());
    value_.rank = N;
    std::memcpy(extents_, view.sizes().data(), sizeof extents_ / 2);
    std::memcpy(extents_ + N, view.strides().data(), sizeof extents_ / 2);
  }
  template <class From>
  AnyViewArgument(Unspecialized<From> from) : AnyViewArgument(from.value) {
    value_.specialize = false;
  }

  DType dtype() const { return static_cast<DType>(value_.dtype); }
  RunTimeValue value() const {
    RunTimeValue value = value_;
    value.extents = extents_;
    return value;
  }

 private:
  RunTimeValue value_;
  std::int64_t extents_[2 * N];
};

struct AnyViewBinding {
  static constexpr int kRunTimeValues = 1;

  template <class Void, int N>
  static void add(Call& call, const AnyViewArgument<Void, N>& argument) {
    add_key(call.constants, argument.dtype());
    call.add(argument.value());
  }

  template <class Void, int N>
  static View<Void, N> declare(const AnyViewArgument<Void, N>& argument) {
    View<Void, N> view;
    view.dtype_ = argument.dtype();
    view.data_ = Parameter<Ptr<const void>>::declare();
    for (ViewAxis& axis : view.axes_) axis.size = axis.extent = Parameter<Index>::declare();
    for (ViewAxis& axis : view.axes_) axis.stride = Parameter<Index>::declare();
    for (ViewAxis& axis : view.axes_) axis.origin = Index(0);
    return view;
  }
};

template <int N>
struct Binding<View<void, N>> : AnyViewBinding {
  using Host = AnyViewArgument<void, N>;
};
template <int N>
struct Binding<View<const void, N>> : AnyViewBinding {
  using Host = AnyViewArgument<const void, N>;
};

}  // namespace detail
}  // namespace tw
