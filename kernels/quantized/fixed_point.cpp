#include "kernels/quantized/fixed_point.h"

#include <bit>
#include <cmath>

namespace tw::kernels {
namespace {

/// The integers are at most 2 to this power in size.
int bits_of(size_t planes) { return 8 * static_cast<int>(planes) - 2; }

/// A sum with this has an integer in its low bits.
constexpr float kRounder = 0x1.8p23F;
/// A group that is smaller still gets the step of this size, whose inverse is finite.
constexpr float kLeastPeak = 0x1p-100F;

/// Gives each team a copy of `x`, whose first dimension is the chunks, as a tile for each of a chunk's elements. It
/// goes through shared memory, so that the teams share the work that made it.
template <class T>
std::vector<Tile<T>> distribute(const Tile<T>& x, int teams) {
  const int64_t chunks = x.size(0), count = x.size() / chunks;
  return unstack(broadcast_to(reshape(x, {1, chunks, count}), {teams, chunks, count}));
}

}  // namespace

ChunkInputs::ChunkInputs(const Tile<float>& x, int teams, int planes) {
  if (planes == 0) {
    plain_ = distribute(x, teams);
    return;
  }
  // Infinity and NaN give an infinite step, and so a result that is not finite.
  auto peak = max(abs(x), axis(2), keep_dims | keep_nan);
  auto step = power_below(maximum(peak, kLeastPeak, keep_nan)) * std::ldexp(1.0F, 1 - bits_of(planes));
  auto rounded = bitcast<uint32_t>(fma(x, inverse_of_power(step), kRounder));
  step = where(peak == 0, 0, step);

  const auto four = unstack(reshape(rounded, {x.size(0), kPartWeights / 4, 4}));
  const Word early = permute_bytes(four[0], four[1], 0x5140U), late = permute_bytes(four[2], four[3], 0x5140U);
  planes_ = {distribute(permute_bytes(early, late, 0x5410U), teams),
             distribute(permute_bytes(early, late, 0x7632U), teams)};
  if (planes == 3) {
    // The third bytes are 64 too high, from the rounder.
    const Word high =
        permute_bytes(permute_bytes(four[0], four[1], 0x62U), permute_bytes(four[2], four[3], 0x62U), 0x5410U);
    planes_.push_back(distribute((high + 0x40404040U) ^ 0x80808080U, teams));
  }
  auto total = sum(rounded, axis(2), keep_dims) - static_cast<uint32_t>(x.size(2)) * std::bit_cast<uint32_t>(kRounder);
  steps_ = distribute(step, teams);
  totals_ = distribute(cast<float>(bitcast<int32_t>(total)) * step, teams);
}

ChunkInputs::Product ChunkInputs::dot(const std::vector<WeightGroup>& groups) const {
  Product product{0, 0};
  for (size_t number = 0; number < groups.size(); ++number) {
    const WeightGroup& group = groups[number];
    const size_t first = number * size_of(group);
    if (!plain_.empty()) {
      for (size_t i = first; const Tile<float>& weight : weights_of(group))
        product.value = fma(weight, plain_[i++], product.value);
      continue;
    }
    const auto [words, shift] = masked_words(group.levels);
    const auto times = [&, &words = words](const auto& plane_word, Tile<int32_t> total) {
      for (size_t i = 0; i < words.size(); ++i)
        total = group.levels.is_signed ? dp4a(bitcast<int32_t>(words[i]), plane_word(first / 4 + i), total)
                                       : dp4a(words[i], plane_word(first / 4 + i), total);
      return total;
    };
    const auto plane = [&](size_t number) { return [&, number](size_t i) { return planes_[number][i]; }; };
    auto high = times([&](size_t i) { return bitcast<int32_t>(planes_.back()[i]); }, 0);
    auto integer = cast<float>(times(plane(0), (planes_.size() == 3 ? times(plane(1), 0) : high) << 8));
    if (planes_.size() == 3) integer = fma(cast<float>(high), 65536, integer);
    product.value = fma(group.scale, integer * (steps_[number] * std::ldexp(1.0F, -shift)), product.value);
    Tile<float> greatest = abs(group.scale) * std::ldexp(1.0F, group.levels.bits - group.levels.is_signed);
    if (const std::optional<Tile<float>> offset = whole_offset(group)) {
      product.value = fma(-*offset, totals_[number], product.value);
      greatest += abs(*offset);
    }
    product.error_bound = fma(greatest, steps_[number], product.error_bound);
  }
  product.error_bound *= std::ldexp(1.0F, bits_of(planes_.size()));
  return product;
}

}  // namespace tw::kernels
