// What the headers of the kernel library share.
#pragma once

#include <tilewright/device.h>
#include <tilewright/tensor_ref.h>

#include <optional>

namespace tw::kernels {

/// Overrides the library's choice of speed settings. A field that is 0 or unset, or that a kernel does not have, is
/// ignored.
struct Config {
  /// The part of the data that a program takes at once. A kernel that works by rows streams those that are longer.
  int tile_rows = 0, tile_cols = 0;
  /// How much of the shared dimension one step of `matmul` takes.
  int tile_depth = 0;
  int warps = 0;
  int stages = 0;
  /// Programs that share the work of one sum.
  int splits = 0;
  /// Rows of tiles that the programs of `matmul` walk together, so that they share operands in the L2 cache.
  int group = 0;
  /// These four are those of tw::Options.
  int cluster = 0;
  std::optional<bool> persistent = {}, tma = {}, swizzle = {};
};

template <class T>
using Vector = TensorRef<T, 1>;
template <class T>
using Matrix = TensorRef<T, 2>;

}  // namespace tw::kernels
