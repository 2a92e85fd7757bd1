// The steps of a transformer between its matmuls. docs/reference/model.md describes each function.
#pragma once

#include <tilewright/kernels/config.h>
#include <tilewright/kernels/norm.h>

namespace tw::kernels {

/// Which two elements of a head of size D rotate together.
enum class RopePairs : std::uint8_t {
  /// i and i + D / 2, as in GPT-NeoX and Hugging Face's Llama.
  halves,
  /// 2i and 2i + 1, as in GPT-J and ggml's Llama.
  adjacent,
};

enum class GeluForm : std::uint8_t { erf, tanh };

/// `out` and `in` are [tokens, heads, D]. Row p of `table` has D / 2 cosines for position p, and then the sines. A
/// token at a negative position is not rotated.
TW_API void rope(const Stream& stream, TensorRef<void, 3> out, TensorRef<const void, 3> in,
                 Vector<const std::int32_t> positions, Matrix<const float> table, RopePairs pairs = RopePairs::halves,
                 const Config& config = {});

/// The steps of `rotate_heads`. Each is optional.
struct RotationOptions {
  RopePairs pairs = RopePairs::halves;
  /// Each token's row of the table; by default, that of its own number.
  std::optional<Vector<const std::int32_t>> positions = {};
  /// The gains of an RMS norm of each head, which comes first.
  std::optional<Vector<const void>> norm = {};
  float epsilon = 1e-5F;
  /// Each token's row of `out`, as in a KV cache, in `int32_t` or `int64_t`. A negative one is dropped.
  std::optional<Vector<const void>> rows = {};
};

/// `rope` with the steps around it. It rotates as many elements of each head as `table` has columns.
TW_API void rotate_heads(const Stream& stream, TensorRef<void, 3> out, TensorRef<const void, 3> in,
                         Matrix<const float> table, const RotationOptions& options = {}, const Config& config = {});

/// gate * sigmoid(gate) * up
TW_API void swiglu(const Stream& stream, Matrix<void> out, Matrix<const void> gate, Matrix<const void> up,
                   const Config& config = {});
TW_API void gelu(const Stream& stream, Matrix<void> out, Matrix<const void> in, GeluForm form = GeluForm::erf,
                 const Config& config = {});
/// out[i] = table[tokens[i]], or zeros for a negative token.
TW_API void embedding(const Stream& stream, Matrix<void> out, Matrix<const void> table,
                      Vector<const std::int32_t> tokens, const Config& config = {});

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TW_DECLARE_KERNELS(T)                                                                                       \
  /* Chooses a scale for each row, so that in[i] is about out[i] * scales[i]. */                                    \
  TW_API void quantize_fp8_rows(const Stream& stream, Matrix<f8e4m3> out, Vector<float> scales, Matrix<const T> in, \
                                const Config& config = {});                                                         \
  /* in / scale, saturated */                                                                                       \
  TW_API void quantize_fp8(const Stream& stream, Matrix<f8e4m3> out, Matrix<const T> in, float scale,               \
                           const Config& config = {});
// NOLINTEND(bugprone-macro-parentheses)

TW_DECLARE_KERNELS(f16)
TW_DECLARE_KERNELS(bf16)
TW_DECLARE_KERNELS(float)
#undef TW_DECLARE_KERNELS

/// Fills a table of D columns for `rope`. Pair i at position p rotates by p * base^(-2i / D).
TW_API void rope_table(const Stream& stream, Matrix<float> table, double base = 10000);

/// Pair i has the frequency `scale * base^(-2i / D) / divisors[i]`.
struct RopeFrequencies {
  double base = 10000;
  /// As in Llama 3.1 and LongRoPE.
  std::optional<Vector<const float>> divisors = {};
  double scale = 1;
  /// YaRN: the share `extrapolation` of a frequency is not scaled. That share falls to 0 between these two pairs.
  double ramp_start = 0, ramp_end = 0, extrapolation = 0;
  /// Multiplies the cosines and the sines.
  double magnitude = 1;
};

/// Fills a table as `rope_table` does, with a row for each of `positions`.
TW_API void rope_angles(const Stream& stream, Matrix<float> table, Vector<const std::int32_t> positions,
                        const RopeFrequencies& frequencies = {});

}  // namespace tw::kernels
