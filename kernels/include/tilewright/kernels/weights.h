// The weights of a linear layer or of an embedding, in any format. See docs/reference/weights.md.
#pragma once

#include <tilewright/kernels/block_format.h>
#include <tilewright/kernels/config.h>

namespace tw::kernels {

/// [outputs, blocks of inputs], or [experts, outputs, blocks of inputs]. It owns no memory.
struct TW_API Weights {
  using Extents = std::array<std::int64_t, 3>;

  /// `Block` is `f16`, `bf16`, `float`, an fp8 type, or a struct that `format_of` takes.
  template <class Block>
  Weights(const TensorRef<Block, 3>& all)
      : Weights(format_of<std::remove_const_t<Block>>(), all.data(), all.sizes(), all.strides()) {}
  template <class Block>
  Weights(const Matrix<Block>& one)
      : Weights(format_of<std::remove_const_t<Block>>(), one.data(), {1, one.size(0), one.size(1)},
                {0, one.stride(0), one.stride(1)}) {}
  /// For a format that is known only at run time. Sizes and strides count blocks.
  Weights(const BlockFormat& format, const void* data, const Extents& sizes, const Extents& strides);
  /// The same for one contiguous matrix, whose `inputs` count weights.
  Weights(const BlockFormat& format, const void* data, std::int64_t outputs, std::int64_t inputs);

  std::int64_t experts() const { return sizes[0]; }
  std::int64_t outputs() const { return sizes[1]; }
  std::int64_t inputs() const { return sizes[2] * format.weights; }

  /// These weights, with each output's row times its factor in [experts, outputs]. A stride of 0 shares a factor.
  [[nodiscard]] Weights scaled(const Matrix<const float>& factors) const;

  BlockFormat format;
  const void* data;
  Extents sizes, strides;
  std::optional<Matrix<const float>> scales;
};

/// `out[i] = table[tokens[i]]`, dequantised.
TW_API void quantized_embedding(const Stream& stream, Matrix<void> out, const Weights& table,
                                Vector<const std::int32_t> tokens, const Config& config = {});

/// All the weights as numbers, in [experts * outputs, inputs].
TW_API void dequantize(const Stream& stream, Matrix<void> out, const Weights& weights, const Config& config = {});

/// Whether it is Q8_0, Q4_0, Q4_1, Q5_0, Q5_1 or IQ4_NL.
TW_API bool can_quantize(const BlockFormat& format);

/// Rounds each row of `in` to blocks as ggml does, and stores their bytes as a row of `out`. With `rows`, which are
/// `int32_t` or `int64_t`, row `i` goes to `out[rows[i]]`, or nowhere if that is negative.
TW_API void quantize(const Stream& stream, Matrix<std::uint8_t> out, const BlockFormat& format, Matrix<const void> in,
                     const std::optional<Vector<const void>>& rows = {});

}  // namespace tw::kernels
