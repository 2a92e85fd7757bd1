#include "kernels/quantized/bytes.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/quantized/stack.h"

namespace tw::kernels {
namespace {

constexpr uint32_t kEachByte = 0x01010101, kSignBits = 0x80 * kEachByte;
constexpr uint32_t kEachHalf = 0x00010001, kEvenBytes = 0xFF * kEachHalf;

uint32_t mask_of(int low, int bits) { return (((1U << bits) - 1) << low) * kEachByte; }

/// The integers of `four`, alone and from bit `to` of each byte.
Word moved(const Bytes::Four& four, int bits, int to) {
  return (four.low >= to ? four.word >> (four.low - to) : four.word << (to - four.low)) & mask_of(to, bits);
}

Tile<float> as_f16(const Word& low_half) { return cast<float>(bitcast<f16>(cast<uint16_t>(low_half))); }

/// Calls `make(word, start, low)` for the unsigned levels at bit `low` of the bytes at bits `start` and `start + 16` of
/// each word, and stacks the two weights that each call gives.
template <class T, class Make>
Tile<T> stack_pairs(const Bytes& levels, const Make& make) {
  std::vector<Tile<T>> weights;
  for (const auto& [word, low] : levels.fours)
    for (const int start : {0, 8}) {
      const auto [first, second] = make(levels.is_signed ? word ^ kSignBits : word, start, low);
      weights.insert(weights.end(), {first, second});
    }
  return stack(weights, -1);
}

/// A mask leaves the levels as subnormal f16 numbers, which are the levels times 2^-24. Widening those takes the FMA
/// units, where converting integers would take units of a half or an eighth of their rate.
Tile<float> by_way_of_f32(const WeightGroup& group, int zero) {
  const std::optional<Tile<float>> offset = zero != 0 ? group.scale * zero : group.offset;
  return stack_pairs<float>(group.levels, [&](const Word& word, int start, int low) {
    const auto [first, second] = inline_ptx<float, float>(
        "{ .reg .b16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }",
        word >> start & mask_of(low, group.levels.bits) & kEvenBytes);
    const Tile<float> scale = group.scale * std::ldexp(1.0F, 24 - low);
    const auto weight = [&](const Tile<float>& level) { return offset ? fma(level, scale, -*offset) : level * scale; };
    return std::pair{weight(first), weight(second)};
  });
}

template <class T>
uint32_t twice(float x) {
  return uint32_t{T(x).bits()} * kEachHalf;
}

template <class T>
std::pair<Tile<T>, Tile<T>> halves_of(const Word& pair) {
  return {bitcast<T>(cast<uint16_t>(pair)), bitcast<T>(cast<uint16_t>(pair >> 16))};
}

/// The levels become the low bits of a power of two, and a subtraction leaves them exact.
Tile<f16> in_packed_f16(const WeightGroup& group, int zero) {
  const auto rounded = [](const Tile<float>& x) { return inline_ptx<uint32_t>("cvt.rn.f16x2.f32 %0, %1, %1;", x); };
  const Word scale = rounded(group.scale), addend = group.offset ? rounded(-*group.offset) : Word(twice<f16>(-0.0F));
  return stack_pairs<f16>(group.levels, [&](const Word& word, int start, int low) {
    const float power = std::ldexp(1.0F, 10 - low);
    return halves_of<f16>(inline_ptx<uint32_t>(
        "{ .reg .b32 q; lop3.b32 q, %1, %2, %3, 0xEA; sub.rn.f16x2 q, q, %4; fma.rn.f16x2 %0, q, %5, %6; }",
        word >> start, mask_of(low, group.levels.bits) & kEvenBytes, twice<f16>(power),
        twice<f16>(power + static_cast<float>(zero)), scale, addend));
  });
}

/// The same for levels of up to 5 bits and an `f16` scale, which has 3 bits more than a `bf16` holds. Their product
/// with a level is exact, so each weight is still rounded once.
Tile<bf16> in_packed_bf16(const WeightGroup& group, int zero) {
  constexpr float kPower = 128;
  const auto rounded = [](const Tile<float>& x) { return inline_ptx<uint32_t>("cvt.rn.bf16x2.f32 %0, %1, %1;", x); };
  const Word high = rounded(group.scale), rest = rounded(group.scale - bitcast<float>(high << 16));
  return stack_pairs<bf16>(group.levels, [&](const Word& word, int start, int low) {
    return halves_of<bf16>(inline_ptx<uint32_t>(
        "{ .reg .b32 q, t; lop3.b32 q, %1, %2, %3, 0xEA; fma.rn.bf16x2 q, q, %4, %5; fma.rn.bf16x2 t, q, %7, %8;"
        " fma.rn.bf16x2 %0, q, %6, t; }",
        word >> (start + low), mask_of(0, group.levels.bits) & kEvenBytes, twice<bf16>(kPower), twice<bf16>(1),
        twice<bf16>(-kPower - static_cast<float>(zero)), high, rest, twice<bf16>(-0.0F)));
  });
}

}  // namespace

Word permute_bytes(const Word& low, const Word& high, const Word& selector) {
  return inline_ptx<uint32_t>("prmt.b32 %0, %1, %2, %3;", low, high, selector);
}

Bytes Bytes::of_bits(const Word& word) {
  constexpr uint32_t kCopies = 1 | 1 << 7 | 1 << 14 | 1 << 21;
  Bytes result{.bits = 1, .is_masked = false};
  for (int first = 0; first < 32; first += 4) result.fours.push_back({(word >> first & 15) * kCopies});
  return result;
}

Tile<int32_t> Bytes::operator[](int index) const {
  trace_assert(index >= 0 && index < size(), "byte {} is not among these {}", index, size());
  const Four& four = fours[index / 4];
  const Word byte = (is_masked ? four.word : moved(four, bits, 0)) >> index % 4 * 8;
  return is_signed ? cast<int32_t>(cast<int8_t>(byte)) : cast<int32_t>(cast<uint8_t>(byte));
}

Bytes Bytes::field(int low, int count) const {
  trace_assert(low >= 0 && count > 0 && low + count <= bits, "there are no {} bits from bit {} in integers of {}",
               count, low, bits);
  Bytes result{fours, count, false, is_masked && count == bits};
  for (Four& four : result.fours) four.low += low;
  return result;
}

Bytes Bytes::field(const Index& low, int count) const {
  Bytes result = field(0, count);
  result.is_masked = false;
  for (Four& four : result.fours) four.word >>= cast<uint32_t>(low);
  return result;
}

Bytes Bytes::nibbles() const {
  Bytes result = field(0, 4);
  std::ranges::copy(field(4, 4).fours, std::back_inserter(result.fours));
  return result;
}

Bytes Bytes::topped(const Bytes& high) const {
  trace_assert(size() == high.size() && bits + high.bits <= 8,
               "cannot top {} integers of {} bits with {} of {} bits: their numbers must be equal, and a byte has 8",
               size(), bits, high.size(), high.bits);
  Bytes result{.bits = bits + high.bits};
  for (size_t i = 0; i < fours.size(); ++i)
    result.fours.push_back({moved(fours[i], bits, 0) | moved(high.fours[i], high.bits, bits)});
  return result;
}

Bytes Bytes::as_signed() const {
  trace_assert(bits == 8, "only whole bytes can be signed, and these have {} bits; give the group an offset", bits);
  return {fours, bits, true};
}

Bytes Bytes::lookup(const std::array<int8_t, 16>& table) const {
  trace_assert(bits == 4, "a table is indexed by nibbles, and these integers have {} bits", bits);
  std::array<uint32_t, 4> entries{};
  for (int i = 0; i < 16; ++i) entries[i / 4] |= uint32_t{static_cast<uint8_t>(table[i])} << i % 4 * 8;
  Bytes result{.is_signed = true};
  for (const Four& four : fours) {
    // All eight nibbles are looked up, so the low and the high ones of a word share this work.
    const Word nibbles = four.word >> four.low % 4, within = nibbles & 0x77777777;
    const Word which = (nibbles >> 1 & 0x44444444) | 0x32103210;
    const auto look_up = [&](int shift) {
      return permute_bytes(permute_bytes(entries[0], entries[1], within >> shift),
                           permute_bytes(entries[2], entries[3], within >> shift), which >> shift);
    };
    result.fours.push_back({permute_bytes(look_up(0), look_up(16), four.low < 4 ? 0x6420U : 0x7531U)});
  }
  return result;
}

Bytes BlockReader::bytes(int offset, int count) const {
  trace_assert(count > 0 && count % 4 == 0, "a block is read in multiples of 4 bytes, not {}", count);
  Bytes result;
  for (const Word& word : fetch_(start_, alignment_, offset_ + offset, count)) result.fours.push_back({word});
  return result;
}

Word BlockReader::integer(int offset, int count) const {
  trace_assert(count >= 1 && count <= 4, "an integer in a block has 1 to 4 bytes, not {}", count);
  return fetch_(start_, alignment_, offset_ + offset, count).front() & ~0U >> (32 - 8 * count);
}

Tile<float> BlockReader::half(int offset) const {
  return as_f16(fetch_(start_, alignment_, offset_ + offset, 2).front());
}

BlockReader BlockReader::skipped(const Index& steps, int bytes) const {
  return {fetch_, start_ + steps * bytes, std::gcd(alignment_, bytes), offset_};
}

MaskedWords masked_words(const Bytes& bytes) {
  const int low = bytes.fours.front().low;
  const bool is_uniform = std::ranges::all_of(bytes.fours, [&](const Bytes::Four& four) { return four.low == low; });
  MaskedWords result{{}, is_uniform ? low : 0};
  for (const Bytes::Four& four : bytes.fours)
    result.words.push_back(bytes.is_masked ? four.word : moved(four, bytes.bits, result.shift));
  return result;
}

WeightGroup part_of(const WeightGroup& group, int first, int count) {
  const Bytes& levels = group.levels;
  WeightGroup part{group.first + first, group.scale,  {{}, levels.bits, levels.is_signed, levels.is_masked},
                   group.zero,          group.offset, {},
                   group.has_f16_scale};
  if (group.values.empty())
    part.levels.fours.assign(levels.fours.begin() + first / 4, levels.fours.begin() + (first + count) / 4);
  else
    part.values.assign(group.values.begin() + first, group.values.begin() + first + count);
  return part;
}

std::optional<Tile<float>> whole_offset(const WeightGroup& group) {
  if (group.zero == 0) return group.offset;
  return group.offset ? fma(group.scale, group.zero, *group.offset) : group.scale * group.zero;
}

std::vector<Tile<float>> weights_of(const WeightGroup& group) {
  std::vector<Tile<float>> weights;
  for (int i = 0; i < size_of(group); ++i) {
    auto level = group.values.empty() ? cast<float>(group.levels[i] - group.zero) : group.values[i] - group.zero;
    weights.push_back(group.offset ? fma(level, group.scale, -*group.offset) : level * group.scale);
  }
  return weights;
}

template <class T>
Tile<T> paired_weights_of(const WeightGroup& group, bool rounds_scales) {
  const int zero = group.zero + (group.levels.is_signed ? 128 : 0);
  if (!group.values.empty() || (zero != 0 && group.offset) || zero < 0 || zero > 128) {
    std::vector<Tile<float>> weights = weights_of(group);
    for (size_t first = 0; first < weights.size(); first += 4) std::swap(weights[first + 1], weights[first + 2]);
    return cast<T>(stack(weights, -1));
  }
  const bool is_exact = group.has_f16_scale && !group.offset;
  if constexpr (std::is_same_v<T, f16>)
    if (is_exact || rounds_scales) return in_packed_f16(group, zero);
  if constexpr (std::is_same_v<T, bf16>)
    if (is_exact && group.levels.bits <= 5 && zero <= 32) return in_packed_bf16(group, zero);
  return cast<T>(by_way_of_f32(group, zero));
}

template Tile<f16> paired_weights_of(const WeightGroup&, bool);
template Tile<bf16> paired_weights_of(const WeightGroup&, bool);
template Tile<float> paired_weights_of(const WeightGroup&, bool);

}  // namespace tw::kernels
