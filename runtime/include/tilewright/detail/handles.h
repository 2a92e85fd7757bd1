#pragma once

#include <tilewright/buffer.h>

namespace tw::detail {

/// The library's way to the private parts of the public handles.
struct Handles {
  static Backend& backend(const Device& device) { return *device.backend_; }
  static Device device(Backend& backend) { return Device(&backend); }

  /// Where a Buffer or TensorRef lies.
  template <class Memory>
  static int memory(const Memory& memory) {
    return memory.memory_;
  }

  template <class T, int N>
  static auto& strides(TensorRef<T, N>& view) {
    return view.strides_;
  }
};

}  // namespace tw::detail
