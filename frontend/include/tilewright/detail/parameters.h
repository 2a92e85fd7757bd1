// How a kernel's run-time parameters enter a trace.
#pragma once

#include <tilewright/language/tile.h>
#include <tilewright/language/view.h>

namespace tw::detail {

namespace op {
/// Appends an argument to the function being traced. A bool arrives as a byte.
TW_API Handle parameter(Element element);
}  // namespace op

/// `declare()` appends the function arguments of one parameter of type P, and gives the P that stands for them.
template <class P>
struct Parameter;

template <class T>
struct Parameter<Tile<T>> {
  static Tile<T> declare() { return op::parameter(element_of<T>); }
};

/// A pointer, then N sizes, then N strides.
template <class T, int N>
struct Parameter<View<T, N>> {
  static View<T, N> declare() {
    const Ptr<T> data = Parameter<Ptr<T>>::declare();
    std::array<Index, N> sizes, strides;
    for (Index& size : sizes) size = Parameter<Index>::declare();
    for (Index& stride : strides) stride = Parameter<Index>::declare();
    return View<T, N>(data, sizes, strides);
  }
};

}  // namespace tw::detail
