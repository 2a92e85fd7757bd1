// The matvec's inner product. `x` is scaled to integers of 23 bits, in groups, and cut into three planes of bytes. One
// `dp4a` on each plane then multiplies four weights, which takes half the instructions of converting each to f32.
#pragma once

#include "kernels/quantized/chunks.h"

namespace tw::kernels {

/// One row of `x`, with a chunk in each thread of [teams, chunks].
class ChunkInputs {
 public:
  /// `x` is [chunks, groups, weights of a group]. For a format without integer levels, it stays in f32.
  ChunkInputs(const Tile<float>& x, int teams, bool has_levels);

  struct Product {
    Tile<float> value;
    /// Its error is about 2^-23 of this.
    Tile<float> error_bound;
  };

  Product dot(const std::vector<WeightGroup>& groups) const;

 private:
  /// A word for each four elements: their low, middle and signed high bytes.
  std::array<std::vector<Word>, 3> planes_;
  /// For each group: what 1 stands for, and the sum of its elements.
  std::vector<Tile<float>> steps_, totals_;
  std::vector<Tile<float>> plain_;
};

}  // namespace tw::kernels
