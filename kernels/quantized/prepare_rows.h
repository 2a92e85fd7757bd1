// The first kernel of `linear` on the tensor cores: it gathers, normalises, casts and permutes the rows of `x`.
#pragma once

#include "kernels/quantized/chunks.h"

namespace tw::kernels {

/// The order of K in an MMA's operands. From [rows, spans, kSpanChunks, `width` weights of each], the first pair of
/// each chunk, then the second, and so on.
template <class T>
Tile<T> interleave_pairs(const Tile<T>& x, int64_t rows, int64_t width) {
  const int64_t cols = x.size() / rows;
  auto pairs = reshape(x, {rows, cols / width / kSpanChunks, kSpanChunks, width / 2, 2});
  return reshape(permute(pairs, {0, 1, 3, 2, 4}), {rows, cols});
}

/// `out` has whole spans, and is padded with zeros. Unless `scales` is empty, each row is divided by a power of two
/// that brings it into the range of `f16`, and `scales` is a column of those.
void prepare_rows(const Stream& stream, const Matrix<void>& out, const Matrix<float>& scales,
                  const Matrix<const void>& x, const BlockFormat& format, const LinearOptions& options);

}  // namespace tw::kernels
