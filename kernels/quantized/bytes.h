// The integers of `Bytes` in the forms that the kernels compute with.
#pragma once

#include <tilewright/kernels/block_format.h>

namespace tw::kernels {

using Word = Tile<uint32_t>;

/// CUDA's `__byte_perm`: nibble `i` of `selector` says which of the eight bytes of `low` and `high` becomes byte `i`.
Word permute_bytes(const Word& low, const Word& high, const Word& selector);

/// The power of two at or below a positive `x`, which is not subnormal. Infinity and NaN give infinity.
inline Tile<float> power_below(const Tile<float>& x) { return bitcast<float>(bitcast<uint32_t>(x) & 0x7F800000U); }
inline Tile<float> inverse_of_power(const Tile<float>& x) { return bitcast<float>(0x7F000000U - bitcast<uint32_t>(x)); }

/// Words with one integer in each byte, times `2^shift`, as `dp4a` takes them.
struct MaskedWords {
  std::vector<Word> words;
  int shift;
};

MaskedWords masked_words(const Bytes& bytes);

/// `count` of a group's weights from number `first`. Both are multiples of 4.
WeightGroup part_of(const WeightGroup& group, int first, int count);

/// The weights of a group.
std::vector<Tile<float>> weights_of(const WeightGroup& group);

/// `scale * zero + offset`, if there is either.
std::optional<Tile<float>> whole_offset(const WeightGroup& group);

/// The weights in fewer instructions, for a scale below 2^100, each rounded once to T. With `rounds_scales`, for `f16`,
/// the scale and the offset are rounded first. They lie along a new last axis, in the order in which a mask takes pairs
/// from a word: of each four, the first and the third, and then the second and the fourth.
template <class T>
Tile<T> paired_weights_of(const WeightGroup& group, bool rounds_scales);

inline int size_of(const WeightGroup& group) {
  return group.values.empty() ? group.levels.size() : static_cast<int>(group.values.size());
}

}  // namespace tw::kernels
