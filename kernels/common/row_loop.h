// How the programs of a backward pass share a multiprocessor. Each loops over rows, and holds partial sums in
// registers.
#pragma once

#include <tilewright/runtime.h>

namespace tw::kernels {

struct RowLoop {
  /// For a tile of this many `f32`. Warps wait for one another at each reduction, so it takes few, with many elements
  /// in each thread. `most_resident` is for a kernel that holds more tiles than a layer norm does.
  static RowLoop for_tile(int64_t elements, int64_t most_resident = INT64_MAX);

  /// With the caller's choice of warps.
  RowLoop with_warps(int count) const;

  /// How many stages keep memory busy, if an iteration loads `bytes`. More make it slower.
  int stages(int64_t bytes) const;
  /// The grid is one wave, so ptxas must leave room for all of it.
  std::optional<int> max_registers(const DeviceInfo& device) const;
  /// How many programs should share the iterations. Each stores its partial sums, which a short loop does not repay.
  int64_t programs(int64_t iterations, const DeviceInfo& device) const;

  /// The programs on a multiprocessor, and the warps of each.
  int resident, warps;
};

}  // namespace tw::kernels
