// What the headers of the kernel library share.
#pragma once

#include <tilewright/any_tensor_ref.h>
#include <tilewright/device.h>

#include <optional>

/// Each function queues its work on `stream`, which may be a Device, and returns. Outputs come before inputs. Views may
/// have any sizes, 0 included, and any strides. A function throws LaunchError if the sizes do not match, or if an
/// output overlaps itself or another argument, except where it can work in place.
namespace tw::kernels {

/// Overrides the library's choice of tuning parameters. A field that is 0 or unset, or that a kernel does not have, is
/// ignored.
struct Config {
  /// The tile that a program takes at once. A row-wise kernel loops over rows that are longer.
  int tile_rows = 0, tile_cols = 0;
  /// A matmul's tile size along K.
  int tile_depth = 0;
  int warps = 0;
  int stages = 0;
  /// How many programs share one reduction, as in split-K. For `softmax` and the norms they are a cluster.
  int splits = 0;
  /// Grouped rasterisation: how many rows of tiles a matmul visits together, to reuse operands in the L2 cache.
  int group = 0;
  /// These five are those of tw::Options.
  int cluster = 0;
  std::optional<bool> persistent = {}, tma = {}, swizzle = {};
  int schedule = 0;
  /// Gives each row of a result the same bits whatever else is in the batch, and wherever the row stands in it.
  /// Reductions are then not split among programs, whatever `splits` says.
  bool batch_invariant = false;
};

/// Where T is `void`, a function takes `f16`, `bf16` or `float`, in any mix.
template <class T>
using Vector = TensorRef<T, 1>;
template <class T>
using Matrix = TensorRef<T, 2>;

}  // namespace tw::kernels
