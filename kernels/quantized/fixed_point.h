// The matvec's inner product. `x` is scaled to integers of 23 or 15 bits, in groups, and cut into planes of bytes. One
// `dp4a` on each plane then multiplies four weights, which takes half the instructions of converting each to f32.
#pragma once

#include "kernels/quantized/chunks.h"

namespace tw::kernels {

/// One row of `x`, with a chunk in each thread of [teams, chunks].
class ChunkInputs {
 public:
  /// `x` is [chunks, groups, weights of a group]. It gets 3 planes, or 2 for 15 bits. With 0 it stays in f32.
  ChunkInputs(const Tile<float>& x, int teams, int planes);

  struct Product {
    Tile<float> value;
    /// Its error is about 2^-23 of this, or 2^-15.
    Tile<float> error_bound;
  };

  Product dot(const std::vector<WeightGroup>& groups) const;

 private:
  /// A word for each four elements: their bytes from the lowest. The highest are signed.
  std::vector<std::vector<Word>> planes_;
  /// For each group: what 1 stands for, and the sum of its elements.
  std::vector<Tile<float>> steps_, totals_;
  std::vector<Tile<float>> plain_;
};

}  // namespace tw::kernels
