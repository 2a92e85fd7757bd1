#include "kernels/quantized_formats.h"

#include <cmath>

namespace tw::kernels {
namespace {

static_assert(sizeof(BlockQ4_0) == 18 && sizeof(BlockQ4_K) == 144 && sizeof(BlockQ8_0) == 34);

using Word = Tile<uint32_t>;
using Halves = Ptr<const uint16_t>;

/// Levels count in this unit, and scales make up for it.
constexpr float kUnit = 0x1p-22F;

/// The f16 in the low half of `word`, as the scale of levels.
Tile<float> scale_in(const Word& word) { return cast<float>(bitcast<f16>(cast<uint16_t>(word))) * (1 / kUnit); }

/// The `width` bits from `bit`, less `zero`, in units. A float whose bits are a small integer is that integer times
/// 2^-149, so this takes a mask and an exact multiply-add, where a conversion would run at a fraction of the speed.
Tile<float> level(const Word& word, int bit, int width, int zero) {
  if (bit + width > 24) return level(word >> 16, bit - 16, width, zero);
  return fma(bitcast<float>(word & ((1U << width) - 1) << bit), std::ldexp(kUnit, 149 - bit),
             static_cast<float>(-zero) * kUnit);
}

/// Appends a level for each byte of `words`, from its bits `bit` and up.
void add_levels(WeightGroup& group, const std::vector<Word>& words, int bit, int width, int zero) {
  for (const Word& word : words)
    for (int byte = 0; byte < 4; ++byte) group.levels.push_back(level(word, 8 * byte + bit, width, zero));
}

std::vector<Word> words_of_halves(const Halves& at, int count) {
  std::vector<Word> words;
  for (int i = 0; i < count; ++i) words.push_back(Word(load(at + 2 * i)) | Word(load(at + 2 * i + 1)) << 16);
  return words;
}

/// 16 bytes, and the 2 before them in the low half of a word.
struct Piece {
  Word before;
  std::vector<Word> words;
};

/// Blocks of 18 or 34 bytes start in the middle of a word at every other place. Five whole words hold a piece either
/// way.
Piece load_piece(const Halves& at, const Tile<int64_t>& block_number, bool is_aligned) {
  if (!is_aligned) return {load(at), words_of_halves(at + 1, 4)};
  auto is_odd = block_number & 1;
  auto window = assume_aligned(ptr_cast<uint32_t>(at - is_odd), 4);
  auto skipped = cast<uint32_t>(is_odd * 16);
  Word low = load(window);
  Piece piece{low >> skipped};
  for (int i = 1; i <= 4; ++i) {
    const Word high = load(window + i);
    piece.words.push_back(cast<uint32_t>((cast<uint64_t>(high) << 32 | low) >> (skipped + 16)));
    low = high;
  }
  return piece;
}

std::vector<WeightGroup> load_q4_0(const Chunks& chunks) {
  const Piece piece = load_piece(chunks.block, chunks.number, chunks.is_aligned);
  WeightGroup group{.scale = scale_in(piece.before)};
  for (const int bit : {0, 4}) add_levels(group, piece.words, bit, 4, 8);
  return {group};
}

/// A chunk is half a block.
std::vector<WeightGroup> load_q8_0(const Chunks& chunks) {
  Piece piece = load_piece(chunks.block + chunks.number % 2 * 8, chunks.number / 2, chunks.is_aligned);
  WeightGroup group{.scale = scale_in(load(chunks.block))};
  for (Word& word : piece.words) word ^= 0x80808080U;
  add_levels(group, piece.words, 0, 8, 128);
  return {group};
}

/// A chunk is two groups.
std::vector<WeightGroup> load_q4_k(const Chunks& chunks) {
  const auto words_at = [&](const Halves& at, int count) {
    if (!chunks.is_aligned) return words_of_halves(at, count);
    return unstack(load(expand_dims(assume_aligned(ptr_cast<uint32_t>(at), 16), -1) + arange(count)));
  };
  auto pair = chunks.number % 4;
  const std::vector<Word> head = words_at(chunks.block, 4), nibbles = words_at(chunks.block + 8 + pair * 16, 8);
  // Groups 0 to 3 have a byte for each factor and each offset. Its two spare bits top a nibble of the last word, for
  // groups 4 to 7.
  auto shift = cast<uint32_t>(pair % 2 * 16);
  const auto six_bits = [&](const Word& bytes, const Word& low_bits) {
    return where(pair < 2, bytes >> shift, (low_bits >> shift & 0x0F0F) | (bytes >> shift >> 2 & 0x3030));
  };
  auto factors = six_bits(head[1], head[3]), offsets = six_bits(head[2], head[3] >> 4);
  std::vector<WeightGroup> groups;
  for (const int half : {0, 1}) {
    groups.push_back({.scale = scale_in(head[0]) * level(factors, 8 * half, 6, 0) * (1 / kUnit),
                      .offset = scale_in(head[0] >> 16) * level(offsets, 8 * half, 6, 0)});
    add_levels(groups.back(), nibbles, 4 * half, 4, 0);
  }
  return groups;
}

template <class Block, int kChunkWeights, int kAlignment, auto kLoad>
constexpr Format kFormat{sizeof(Block), Block::kWeights, kChunkWeights, kAlignment, kLoad};

}  // namespace

const Format& format_of(const BlockQ4_0*) { return kFormat<BlockQ4_0, 32, 4, load_q4_0>; }
const Format& format_of(const BlockQ4_K*) { return kFormat<BlockQ4_K, 64, 16, load_q4_k>; }
const Format& format_of(const BlockQ8_0*) { return kFormat<BlockQ8_0, 16, 4, load_q8_0>; }

}  // namespace tw::kernels
