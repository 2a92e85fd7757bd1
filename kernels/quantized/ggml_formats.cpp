#include <tilewright/kernels/ggml_formats.h>

#include "kernels/quantized/bytes.h"

#include "kernels/quantized/iq4_levels.h"

namespace tw::kernels {
namespace {

using Groups = std::vector<WeightGroup>;

/// Twice the values of e2m1.
constexpr std::array<int8_t, 16> kFp4{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/// A block that is one group, with an `f16` scale at its start.
Groups whole_block(const BlockReader& block, const Bytes& levels, int zero, std::optional<Tile<float>> offset = {}) {
  return {{0, block.half(0), levels, zero, std::move(offset), {}, /*has_f16_scale=*/true}};
}

/// Q4_K and Q5_K. A part is two groups of 32, in the low and the high nibbles of the same bytes.
Groups pair_of_groups(const BlockReader& block, const Index& part, const Bytes& first, const Bytes& second) {
  // Groups 0 to 3 have a byte for each factor and each offset. Its two spare bits top a nibble of the last word, for
  // groups 4 to 7.
  const std::vector<Bytes::Four> head = block.bytes(0, 16).fours;
  const Word own = cast<uint32_t>(0x5410 + part % 2 * 0x2222);
  const Word early = permute_bytes(head[1].word, head[2].word, own);
  const Word late = permute_bytes(head[3].word, head[3].word >> 4, own);
  const Bytes six_bits{{{where(part < 2, early & 0x3F3F3F3F, (late & 0x0F0F0F0F) | (early >> 2 & 0x30303030))}}};
  const auto scaled = [&](int shift, int index) {
    return cast<float>(bitcast<f16>(cast<uint16_t>(head[0].word >> shift))) * cast<float>(six_bits[index]);
  };
  return {{part * 64, scaled(0, 0), first, 0, scaled(16, 2)}, {part * 64 + 32, scaled(0, 1), second, 0, scaled(16, 3)}};
}

/// In Q2_K, Q3_K and Q6_K, a byte has bits of four weights that are 32 apart. So a part is four groups of 16: the first
/// or the second 16 of each 32, in one half of the block.
struct Quarter {
  explicit Quarter(const Index& part) : half(part / 2), side(part % 2) {}

  Index first(int group) const { return half * 128 + side * 16 + group * 32; }
  /// From a byte for each group of the block, those in which this part's are the even ones.
  Bytes scales(const BlockReader& block, int offset) const {
    return block.skipped(half, 8).skipped(side, 1).bytes(offset, 8);
  }

  Index half, side;
};

}  // namespace

Groups BlockQ4_0::decode(const BlockReader& block, const Index&) {
  return whole_block(block, block.bytes(2, 16).nibbles(), 8);
}

Groups BlockQ4_1::decode(const BlockReader& block, const Index&) {
  return whole_block(block, block.bytes(4, 16).nibbles(), 0, -block.half(2));
}

Groups BlockQ5_0::decode(const BlockReader& block, const Index&) {
  return whole_block(block, block.bytes(6, 16).nibbles().topped(Bytes::of_bits(block.integer(2, 4))), 16);
}

Groups BlockQ5_1::decode(const BlockReader& block, const Index&) {
  return whole_block(block, block.bytes(8, 16).nibbles().topped(Bytes::of_bits(block.integer(4, 4))), 0,
                     -block.half(2));
}

Groups BlockQ8_0::decode(const BlockReader& block, const Index&) {
  return whole_block(block, block.bytes(2, 32).as_signed(), 0);
}

Groups BlockQ2_K::decode(const BlockReader& block, const Index& part) {
  const Quarter quarter(part);
  const Bytes scales = quarter.scales(block, 0), pairs = block.skipped(part, 16).bytes(16, 16);
  Groups groups;
  for (int i = 0; i < 4; ++i)
    groups.push_back({quarter.first(i), block.half(80) * cast<float>(scales.field(0, 4)[2 * i]), pairs.field(2 * i, 2),
                      0, block.half(82) * cast<float>(scales.field(4, 4)[2 * i])});
  return groups;
}

Groups BlockQ3_K::decode(const BlockReader& block, const Index& part) {
  const Quarter quarter(part);
  const Bytes pairs = block.skipped(part, 16).bytes(32, 16);
  const Bytes high_bits = block.skipped(quarter.side, 16).bytes(0, 16).field(quarter.half * 4, 4);
  // Factor `g` has its low bits in a nibble of byte `g % 8`, and its high bits in a pair of byte `8 + g % 4`.
  const Bytes factors = block.skipped(quarter.side, 1).bytes(96, 12).field(quarter.half * 4, 4);
  Groups groups;
  for (int i = 0; i < 4; ++i) {
    auto factor = factors[2 * i] | factors.field(i / 2 * 2, 2)[8 + i % 2 * 2] << 4;
    groups.push_back({quarter.first(i), block.half(108) * cast<float>(factor - 32),
                      pairs.field(2 * i, 2).topped(high_bits.field(i, 1)), 4});
  }
  return groups;
}

Groups BlockQ4_K::decode(const BlockReader& block, const Index& part) {
  const Bytes nibbles = block.skipped(part, 32).bytes(16, 32);
  return pair_of_groups(block, part, nibbles.field(0, 4), nibbles.field(4, 4));
}

Groups BlockQ5_K::decode(const BlockReader& block, const Index& part) {
  const Bytes nibbles = block.skipped(part, 32).bytes(48, 32), high_bits = block.bytes(16, 32).field(part * 2, 2);
  return pair_of_groups(block, part, nibbles.field(0, 4).topped(high_bits.field(0, 1)),
                        nibbles.field(4, 4).topped(high_bits.field(1, 1)));
}

Groups BlockQ6_K::decode(const BlockReader& block, const Index& part) {
  const Quarter quarter(part);
  const BlockReader own = block.skipped(quarter.half, 64).skipped(quarter.side, 16);
  const std::array nibbles{own.bytes(0, 16), own.bytes(32, 16)};
  const Bytes pairs = block.skipped(part, 16).bytes(128, 16), factors = quarter.scales(block, 192).as_signed();
  const Tile<float> scale = block.half(208);
  Groups groups;
  for (int i = 0; i < 4; ++i)
    groups.push_back({quarter.first(i), scale * cast<float>(factors[2 * i]),
                      nibbles[i % 2].field(i / 2 * 4, 4).topped(pairs.field(2 * i, 2)), 32});
  return groups;
}

Groups BlockIQ4_NL::decode(const BlockReader& block, const Index&) {
  return whole_block(block, block.bytes(2, 16).nibbles().lookup(kIq4Levels), 0);
}

Groups BlockIQ4_XS::decode(const BlockReader& block, const Index& part) {
  const Word high = block.integer(2, 2) >> cast<uint32_t>(part * 4),
             low = block.integer(4, 4) >> cast<uint32_t>(part * 8);
  Groups groups;
  for (int i = 0; i < 2; ++i) {
    auto factor = cast<int32_t>((low >> 4 * i & 15) | (high >> 2 * i & 3) << 4) - 32;
    groups.push_back({part * 64 + 32 * i, block.half(0) * cast<float>(factor),
                      block.skipped(part, 32).bytes(8 + 16 * i, 16).nibbles().lookup(kIq4Levels)});
  }
  return groups;
}

Groups BlockMXFP4::decode(const BlockReader& block, const Index&) {
  const Word exponent = block.integer(0, 1);
  // Half of 2^(exponent - 127), which is subnormal for the lowest two.
  auto scale = bitcast<float>(where(exponent < 2, (exponent + 1) << 21, (exponent - 1) << 23));
  return {{0, scale, block.bytes(1, 16).nibbles().lookup(kFp4)}};
}

std::optional<BlockFormat> ggml_format(int type) {
  static constexpr std::pair<int, BlockFormat> kFormats[] = {
      {0, format_of<float>()},        {1, format_of<f16>()},          {2, format_of<BlockQ4_0>()},
      {3, format_of<BlockQ4_1>()},    {6, format_of<BlockQ5_0>()},    {7, format_of<BlockQ5_1>()},
      {8, format_of<BlockQ8_0>()},    {10, format_of<BlockQ2_K>()},   {11, format_of<BlockQ3_K>()},
      {12, format_of<BlockQ4_K>()},   {13, format_of<BlockQ5_K>()},   {14, format_of<BlockQ6_K>()},
      {20, format_of<BlockIQ4_NL>()}, {23, format_of<BlockIQ4_XS>()}, {30, format_of<bf16>()},
      {39, format_of<BlockMXFP4>()}};
  for (const auto& [number, format] : kFormats)
    if (number == type) return format;
  return std::nullopt;
}

}  // namespace tw::kernels
