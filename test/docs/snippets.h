// Compiles a kernel from the manual, with made-up arguments. Like the manual, this is C++17.
#pragma once

#include <tilewright/tilewright.h>

#include <cmath>

namespace tw::test {

template <class P>
struct MadeUp {
  static int value() { return 32; }
};

template <class T>
struct MadeUp<Ptr<T>> {
  static T* value() { return nullptr; }
};

template <class T, int N>
struct MadeUp<View<T, N>> {
  static TensorRef<T, N> value() {
    typename TensorRef<T, N>::Extents sizes{};
    sizes.fill(64);
    return {nullptr, sizes};
  }
};

template <class... P>
void check_snippet(const char* name, void (*function)(P...)) {
  Kernel(name, function).compile("sm_90a", MadeUp<P>::value()...);
}

}  // namespace tw::test
