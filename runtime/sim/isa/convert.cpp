#include <algorithm>

#include "runtime/sim/isa/float_loops.h"
#include "runtime/sim/isa/instructions.h"

namespace tw::sim {
namespace {

using enum Type;
using Width = Decoder::Width;

bool is_fp8(Type type) { return type == E4M3 || type == E5M2; }

uint64_t highest_of(Type type) { return zero_extend(UINT64_MAX, bits_of(type) - (is_signed(type) ? 1 : 0)); }
int64_t lowest_of(Type type) { return is_signed(type) ? -static_cast<int64_t>(highest_of(type)) - 1 : 0; }

/// One scalar conversion, in all its forms.
struct Conversion {
  Type to, from;
  Rounding rounding = Rounding::NearestEven;
  bool to_integral = false, flushes = false, saturates = false, stays_finite = false, relu = false;

  bool is_plain() const {
    return rounding == Rounding::NearestEven && !to_integral && !flushes && !saturates && !stays_finite && !relu;
  }

  uint64_t operator()(uint64_t bits) const {
    if (is_integer(from)) {
      bits = extend(bits, from);
      bool negative = is_signed(from) && bits >> 63 != 0;
      if (is_float(to)) return finish(round_integer(negative ? 0 - bits : bits, negative, precision_of(to), rounding));
      if (!saturates) return extend(bits, to);
      return negative ? std::max(static_cast<int64_t>(bits), lowest_of(to)) : std::min(bits, highest_of(to));
    }
    // An H100 ignores .ftz on the way to f16, which shows only when rounding up or down.
    double value = decode_float(flushes && from == F32 && to != F16 ? flush_subnormal(bits, F32) : bits, from);
    // Its .rna cuts a NaN's payload, which may leave infinity, and .satfinite then steps down by one.
    if (rounding == Rounding::NearestAway && std::isnan(value))
      return (bits & 0xffffe000) - (stays_finite ? 0x2000 : 0);
    if (to_integral) value = round_to_integral(value, rounding);
    if (is_float(to)) return finish(value);
    if (std::isnan(value)) return from == F64 || bits_of(to) == 64 ? extend(uint64_t{1} << (bits_of(to) - 1), to) : 0;
    if (value <= static_cast<double>(lowest_of(to))) return lowest_of(to);
    if (value >= static_cast<double>(highest_of(to))) return highest_of(to);
    return value < 0 ? static_cast<uint64_t>(static_cast<int64_t>(value)) : static_cast<uint64_t>(value);
  }

  uint64_t finish(double value) const {
    if (saturates) value = saturate(value);
    if (relu && value <= 0) value = 0;
    uint64_t bits = encode_float(value, to, rounding, stays_finite);
    return flushes && to == F32 ? flush_subnormal(bits, F32) : bits;
  }
};

[[gnu::always_inline]] inline Word to_bf16(float x) {
  Word bits = std::bit_cast<Word>(x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

[[gnu::always_inline]] inline Word to_f16(float x) {
  Word bits = std::bit_cast<Word>(x), magnitude = bits & 0x7fffffff;
  // The last bit of 0.5 is worth f16's smallest subnormal, so the addition rounds to a multiple of that.
  Word subnormal = std::bit_cast<Word>(std::abs(x) + 0.5F) - std::bit_cast<Word>(0.5F);
  Word normal = std::min<Word>((magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13, 0x7c00);
  return x != x ? 0x7fff : (bits >> 16 & 0x8000) | (magnitude < 113U << 23 ? subnormal : normal);
}

template <class From>
LaneLoop extend_loop(bool to_64) {
  return to_64 ? loop_of([](From a) { return static_cast<int64_t>(a); })
               : loop_of([](From a) { return static_cast<int32_t>(a); });
}

/// Between integers, where only the narrower type matters.
LaneLoop integer_loop(Type to, Type from, int register_bits) {
  Type narrower = bits_of(from) < bits_of(to) ? from : to;
  if (narrower != to && is_signed(from) && !is_signed(to) && register_bits > bits_of(to)) return nullptr;
  bool to_64 = register_bits == 64, sign = is_signed(narrower);
  switch (bits_of(narrower)) {
    case 8:
      return sign ? extend_loop<int8_t>(to_64) : extend_loop<uint8_t>(to_64);
    case 16:
      return sign ? extend_loop<int16_t>(to_64) : extend_loop<uint16_t>(to_64);
    case 32:
      return sign ? extend_loop<int32_t>(to_64) : extend_loop<uint32_t>(to_64);
    default:
      return extend_loop<int64_t>(true);
  }
}

/// The conversions that kernels spend their time in.
LaneLoop common_loop(const Conversion& conversion, Type to, Type from, int register_bits) {
  if (!conversion.is_plain()) return nullptr;
  if (is_integer(to) && is_integer(from)) return integer_loop(to, from, register_bits);
  if (register_bits != bits_of(to)) return nullptr;
  if (to == F32 && from == F16) return loop_of([](Word a) { return canonical(f16_to_float(a)); });
  if (to == F32 && from == BF16) return loop_of([](Word a) { return bf16_to_float(a); });
  if (to == F32 && from == S32) return loop_of([](int32_t a) { return static_cast<float>(a); });
  if (to == F64 && from == F32) return loop_of([](float a) { return static_cast<double>(a); });
  if (from != F32) return nullptr;
  if (to == F16) return loop_of([](float a) { return to_f16(a); });
  if (to == BF16) return loop_of([](float a) { return to_bf16(a); });
  if (to == F16x2) return loop_of([](float a, float b) { return to_f16(a) << 16 | to_f16(b); });
  if (to == BF16x2) return loop_of([](float a, float b) { return to_bf16(a) << 16 | to_bf16(b); });
  return nullptr;
}

void check_types(Decoder& d, Type to, Type from) {
  auto is_scalar = [](Type type) {
    return is_integer(type) || type == F16 || type == BF16 || type == F32 || type == F64;
  };
  if (is_fp8(element_of(to)) || is_fp8(element_of(from))) {
    bool narrows = is_pair(to) && is_fp8(element_of(to)) && (from == F32 || from == F16x2);
    if (!narrows && !(to == F16x2 && is_pair(from))) d.fail_unknown();
    d.need_sm(89);
  } else if (to == F16x2 || to == BF16x2 || to == TF32) {
    if (from != F32) d.fail_unknown();
    d.need_sm(80);
  } else if (!is_scalar(to) || !is_scalar(from)) {
    d.fail_unknown();
  } else if (to == BF16 || from == BF16) {
    d.need_sm(to == F32 || from == F32 ? 80 : 90);
  }
}

void take_rounding(Decoder& d, Conversion& conversion) {
  Type to = conversion.to, from = conversion.from;
  if (is_float(from) && (is_integer(to) || to == from)) {
    int index = d.take_one_of({"rni", "rzi", "rmi", "rpi"});
    if (index < 0 && to != from) d.fail("a conversion to an integer needs a rounding such as .rzi");
    conversion.to_integral = index >= 0;
    conversion.rounding = static_cast<Rounding>(std::max(index, 0));
  } else if (to == TF32 && d.take("rna")) {
    conversion.rounding = Rounding::NearestAway;
  } else if (is_fp8(to) || is_fp8(from)) {
    d.require("rn");
  } else if (is_float(to) && (is_integer(from) || bits_of(to) <= bits_of(from))) {
    std::optional<Rounding> rounding = d.take_rounding();
    if (!rounding && (is_integer(from) || bits_of(from) != 16)) d.fail("this conversion needs a rounding such as .rn");
    conversion.rounding = rounding.value_or(Rounding::NearestEven);
    if (to == TF32) d.need_sm(90);
  }
}

/// cvt.pack.sat: two saturated integers, below what is shifted up from c.
void decode_pack(Decoder& d) {
  d.require("sat");
  Conversion conversion{.to = d.take_type({U16, S16, U8, S8}), .from = d.take_type({S32}), .saturates = true};
  auto pack = [=, bits = bits_of(conversion.to)](uint64_t a, uint64_t b, uint64_t c, uint64_t) {
    return (c << bits | zero_extend(conversion(a), bits)) << bits | zero_extend(conversion(b), bits);
  };
  if (bits_of(conversion.to) == 16) return d.emit_scalar(B32, {S32, S32}, pack);
  d.emit_scalar(B32, {S32, S32, d.take_type({B32})}, pack);
}

void decode_convert(Decoder& d) {
  if (d.take("pack")) return decode_pack(d);
  Type to = d.take_type(), from = d.take_type();
  check_types(d, to, from);
  Conversion conversion{element_of(to), element_of(from)};
  take_rounding(d, conversion);
  bool is_scalar = !is_pair(to) && to != TF32;
  if (is_scalar) {
    conversion.flushes = (to == F32 || from == F32) && d.take("ftz");
    if (conversion.flushes && from == BF16) d.need_sm(90);
    conversion.saturates = d.take("sat");
  }
  if (!is_scalar || (from == F32 && (to == F16 || to == BF16))) {
    conversion.relu = d.take("relu");
    conversion.stays_finite = d.take("satfinite");
    if (conversion.relu) d.need_sm(80);
  }
  if (is_fp8(conversion.to) && !conversion.stays_finite) d.fail("a conversion to fp8 needs .satfinite");

  bool packs_two = is_pair(to) && !is_pair(from);
  Row a = d.source(d.operand(1), from, Width::AtLeast), b = packs_two ? d.source(2, from) : kZeroRow;
  Row result = d.result(d.operand(0), to, Width::AtLeast);
  int register_bits = std::clamp(d.operand(0).bits, bits_of(to), 64);
  if (LaneLoop loop = common_loop(conversion, to, from, register_bits)) {
    d.emit(loop, result, a, b);
    return;
  }
  d.emit_scalar({result, register_bits}, {{a, bits_of(from)}, {b}},
                [=, pair = is_pair(to), half = bits_of(from) / 2, width = bits_of(conversion.to)](
                    uint64_t x, uint64_t y, uint64_t, uint64_t) {
                  if (!pair) return conversion(x);
                  return conversion(packs_two ? x : x >> half) << width | conversion(packs_two ? y : x);
                });
}

}  // namespace

void add_convert_instructions(InstructionTable& table) { table.add({"cvt"}, decode_convert); }

}  // namespace tw::sim
