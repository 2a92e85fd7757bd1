// A chunk is the `kPartWeights` weights of a row that one thread decodes: a part of a block, or some small blocks.
#pragma once

#include <tilewright/kernels/detail/checks.h>
#include <tilewright/kernels/detail/linear.h>

#include "kernels/quantized/bytes.h"
#include "kernels/quantized/stack.h"

namespace tw::kernels {

using detail::WeightLayout;

/// The chunks of a span fill whole blocks in every format.
inline constexpr int kSpanChunks = 4, kSpanWeights = kSpanChunks * kPartWeights;

inline int span_bytes(const BlockFormat& format) { return kSpanWeights / format.weights * format.bytes; }

/// Where the weights of some chunks are in their row, which a format decides.
struct ChunkColumns {
  ChunkColumns(const BlockFormat& format, const Index& chunk);

  /// Of every weight, with two more dimensions than `chunk`: its groups, and the weights of each.
  Index columns;
  bool has_levels;
};

/// Rows of weights in a kernel, of one expert. `all` is as `kernel_view` makes it.
class WeightRows {
 public:
  WeightRows(const View<const void, 3>& all, const WeightLayout& layout, const Index& expert)
      : all_(all), layout_(layout), expert_(expert) {}

  const BlockFormat& format() const { return layout_.format; }
  bool is_words() const { return layout_.is_words; }

  /// A tile of weights that are plain numbers.
  template <class T>
  Tile<T> load(const Index& top, const Index& left, const Shape& shape) const {
    return all_.load<T>({expert_, top, left}, shape);
  }

  /// The same at any places. Past the last row, that one repeats.
  Tile<float> load_columns(const Index& row, const Index& columns) const;

  /// Decodes chunks straight from global memory, at any alignment. Past the edges, the last row and block repeat.
  /// The `first` of each group counts from the start of the row.
  std::vector<WeightGroup> load_chunks(const Index& row, const Index& chunk) const;

  /// Loads `spans` from number `first` of each of `rows` rows, as words that stay in shared memory, and reads those.
  /// Past the edges they are 0.
  BlockReader::Fetch stage(const Index& top, int rows, const std::optional<Index>& first, int spans) const;

  /// Starts to bring the first `bytes` of the given rows into the L2 cache. All must be aligned to 16 bytes.
  void prefetch(const Index& row, int bytes) const;

 private:
  View<const void, 3> all_;
  WeightLayout layout_;
  Index expert_;
};

/// Decodes chunks, numbered from the first span that `stage` loaded.
std::vector<WeightGroup> decode_staged(const BlockFormat& format, const BlockReader::Fetch& fetch, const Index& chunk,
                                       bool starts_row);

/// What `stage` takes for each row.
int staged_bytes(const BlockFormat& format, int spans, bool starts_row);

/// On the host: weights as a kernel takes them.
struct KernelWeights {
  explicit KernelWeights(const Weights& weights);

  /// Plain numbers as they are; else words, if `layout.is_words`; else the first byte or two of each block.
  TensorRef<const void, 3> view;
  Matrix<const float> scales;
  WeightLayout layout;
  /// Each row is contiguous, and starts and ends on a multiple of 16 bytes.
  bool is_aligned;
};

/// For `expect_no_overlap`.
detail::Argument argument_of(const char* name, const Weights& weights);

}  // namespace tw::kernels
