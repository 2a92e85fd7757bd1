// Reads ggml's blocks in chunks: runs of consecutive weights, each of which one thread unpacks from a few words.
#pragma once

#include <tilewright/kernels/quantized.h>
#include <tilewright/language.h>

#include <cmath>
#include <vector>

namespace tw::kernels {

/// A small integer for each chunk, where it lies in its word. A float with those bits is `integer * 2^(bit - 149)`, so
/// that a mask and a product do the work of a conversion, which runs at a fraction of their speed.
struct Level {
  /// `integer * 2^power`, for a power from -126 to -22.
  Tile<float> scaled(int power) const { return subnormal * std::ldexp(1.0F, 149 + power - bit); }

  Tile<float> subnormal;
  int bit;
};

/// Weight `i` of a group is `scale * levels[i] - offset`.
struct WeightGroup {
  Tile<float> scale, offset;
  std::vector<Level> levels = {};
};

/// Where some chunks lie.
struct Chunks {
  /// The start of each one's block.
  Ptr<const uint16_t> block;
  /// Its number within the row.
  Tile<int64_t> number;
  /// Rows are dense, and start and end on multiples of the format's `alignment`.
  bool is_aligned;
};

struct Format {
  int block_bytes, block_weights, chunk_weights, alignment;
  std::vector<WeightGroup> (*load)(const Chunks&);
};

const Format& format_of(const BlockQ4_0*);
const Format& format_of(const BlockQ4_K*);
const Format& format_of(const BlockQ8_0*);

/// The tiles along the last axis, and back.
template <class T>
std::vector<Tile<T>> unstack(const Tile<T>& x) {
  std::vector<Tile<T>> parts;
  for (int64_t i = 0; i < x.size(-1); ++i) parts.push_back(squeeze(slice(x, axis(-1), i, i + 1), -1));
  return parts;
}

template <class T>
Tile<T> stack(const std::vector<Tile<T>>& parts, size_t first, size_t count) {
  if (count == 1) return expand_dims(parts[first], -1);
  return concat(stack(parts, first, count / 2), stack(parts, first + count / 2, count - count / 2), -1);
}

}  // namespace tw::kernels
