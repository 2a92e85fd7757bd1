// ggml's quantised blocks, as they lie in a GGUF file. Each `decode` says what its bytes mean.
#pragma once

#include <tilewright/kernels/block_format.h>

#define TW_BLOCK_OF(weights)               \
  static constexpr int kWeights = weights; \
  TW_API static std::vector<WeightGroup> decode(const BlockReader& block, const Index& part)

namespace tw::kernels {

// NOLINTBEGIN(readability-identifier-naming): ggml's names
struct BlockQ4_0 {
  TW_BLOCK_OF(32);
  f16 scale;
  std::uint8_t nibbles[16];
};

struct BlockQ4_1 {
  TW_BLOCK_OF(32);
  f16 scale, minimum;
  std::uint8_t nibbles[16];
};

struct BlockQ5_0 {
  TW_BLOCK_OF(32);
  f16 scale;
  std::uint8_t high_bits[4], nibbles[16];
};

struct BlockQ5_1 {
  TW_BLOCK_OF(32);
  f16 scale, minimum;
  std::uint8_t high_bits[4], nibbles[16];
};

struct BlockQ8_0 {
  TW_BLOCK_OF(32);
  f16 scale;
  std::int8_t values[32];
};

struct BlockQ2_K {
  TW_BLOCK_OF(256);
  std::uint8_t factors_and_offsets[16], bit_pairs[64];
  f16 scale, offset_scale;
};

struct BlockQ3_K {
  TW_BLOCK_OF(256);
  std::uint8_t high_bits[32], bit_pairs[64], factors[12];
  f16 scale;
};

struct BlockQ4_K {
  TW_BLOCK_OF(256);
  f16 scale, offset_scale;
  std::uint8_t factors_and_offsets[12], nibbles[128];
};

struct BlockQ5_K {
  TW_BLOCK_OF(256);
  f16 scale, offset_scale;
  std::uint8_t factors_and_offsets[12], high_bits[32], nibbles[128];
};

struct BlockQ6_K {
  TW_BLOCK_OF(256);
  std::uint8_t nibbles[128], high_bit_pairs[64];
  std::int8_t factors[16];
  f16 scale;
};

struct BlockIQ4_NL {
  TW_BLOCK_OF(32);
  f16 scale;
  std::uint8_t nibbles[16];
};

struct BlockIQ4_XS {
  TW_BLOCK_OF(256);
  f16 scale;
  std::uint16_t high_factor_bits;
  std::uint8_t factor_nibbles[4], nibbles[128];
};

struct BlockMXFP4 {
  TW_BLOCK_OF(32);
  std::uint8_t exponent, nibbles[16];
};
// NOLINTEND(readability-identifier-naming)

/// The format with this value of `enum ggml_type`, which GGUF also uses: one of those above, F32, F16 or BF16.
TW_API std::optional<BlockFormat> ggml_format(int type);

}  // namespace tw::kernels

#undef TW_BLOCK_OF
