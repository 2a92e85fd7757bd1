#include <algorithm>

#include "runtime/sim/isa/instructions.h"
#include "runtime/sim/isa/lane_loops.h"

namespace tw::sim {
namespace {

using enum Type;

void decode_logic(Decoder& d) {
  Type type = d.take_type({Pred, B16, B32, B64});
  Row b = d.name() == "not" ? d.constant(type == Pred ? 1 : UINT64_MAX) : d.source(2, type);
  Row result = d.result(0, type), a = d.source(1, type);
  LaneLoop loop = d.name() == "and"  ? loop_of([](Word x, Word y) { return x & y; })
                  : d.name() == "or" ? loop_of([](Word x, Word y) { return x | y; })
                                     : loop_of([](Word x, Word y) { return x ^ y; });
  d.emit(loop, result, a, b);
  if (type == B64) d.emit(loop, result + 1, a + 1, b + 1);
}

void decode_logical_not(Decoder& d) {
  Type type = d.take_type({B16, B32, B64});
  d.emit_scalar(type, {type}, [](uint64_t a, uint64_t, uint64_t, uint64_t) { return a == 0; });
}

void decode_lookup(Decoder& d) {
  d.take_type({B32});
  auto table = static_cast<Word>(d.immediate(4, 0, 255));
  d.emit_scalar(B32, {B32, B32, B32}, [=](uint64_t a, uint64_t b, uint64_t c, uint64_t) {
    uint64_t result = 0;
    for (int row : each_lane(table)) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
  });
}

void decode_shift_left(Decoder& d) {
  Type type = d.take_type({B16, B32, B64});
  d.emit(type == B64 ? loop_of([](uint64_t a, Word n) { return n < 64 ? a << n : 0; })
                     : loop_of([](Word a, Word n) { return n < 32 ? a << n : 0; }),
         d.result(0, type), d.source(1, type), d.source(2, U32));
}

template <class T>
LaneLoop shift_right_loop() {
  return loop_of([](T a, Word n) {
    constexpr Word kBits = sizeof(T) * 8;
    return static_cast<T>(n < kBits ? a >> n : std::is_signed_v<T> ? a >> (kBits - 1) : 0);
  });
}

void decode_shift_right(Decoder& d) {
  Type type = d.take_type({B16, B32, B64, U16, U32, U64, S16, S32, S64});
  bool sign = is_signed(type);
  LaneLoop loop = bits_of(type) == 16   ? (sign ? shift_right_loop<int16_t>() : shift_right_loop<uint16_t>())
                  : bits_of(type) == 32 ? (sign ? shift_right_loop<int32_t>() : shift_right_loop<uint32_t>())
                                        : (sign ? shift_right_loop<int64_t>() : shift_right_loop<uint64_t>());
  d.emit(loop, d.result(0, type), d.source(1, type), d.source(2, U32));
}

/// A count that .clamp holds to 32, and .wrap takes modulo 32.
int bit_count(uint64_t count, bool clamps) {
  return static_cast<int>(clamps ? std::min<uint64_t>(count, 32) : count & 31);
}

void decode_funnel_shift(Decoder& d) {
  bool left = d.require_one_of({"r", "l"}) == 1, clamps = d.require_one_of({"wrap", "clamp"}) == 1;
  d.take_type({B32});
  d.emit_scalar(B32, {B32, B32, U32}, [=](uint64_t low, uint64_t high, uint64_t count, uint64_t) {
    return (high << 32 | low) >> (left ? 32 - bit_count(count, clamps) : bit_count(count, clamps));
  });
}

void decode_count(Decoder& d) {
  Type type = d.take_type({B32, B64});
  bool leading = d.name() == "clz";
  d.emit_scalar(U32, {type}, [=, bits = bits_of(type)](uint64_t a, uint64_t, uint64_t, uint64_t) {
    return leading ? bits - static_cast<int>(std::bit_width(a)) : std::popcount(a);
  });
}

void decode_find_highest(Decoder& d) {
  bool as_shift = d.take("shiftamt");
  Type type = d.take_type({U32, U64, S32, S64});
  d.emit_scalar(U32, {type}, [=](uint64_t a, uint64_t, uint64_t, uint64_t) {
    a = extend(a, type);
    int width = static_cast<int>(std::bit_width(is_signed(type) && a >> 63 != 0 ? ~a : a));
    return as_shift && width != 0 ? bits_of(type) - width : width - 1;
  });
}

void decode_find_nth(Decoder& d) {
  d.take_type({B32});
  d.emit_scalar(B32, {B32, B32, B32}, [](uint64_t mask, uint64_t base, uint64_t offset, uint64_t) -> uint64_t {
    int64_t step = sign_extend(offset, 32) < 0 ? -1 : 1, left = std::abs(sign_extend(offset, 32));
    if (left == 0) return base < 32 && (mask >> base & 1) != 0 ? base : UINT32_MAX;
    for (uint64_t bit = base; bit < 32; bit += step)
      if ((mask >> bit & 1) != 0 && --left == 0) return bit;
    return UINT32_MAX;
  });
}

void decode_reverse(Decoder& d) {
  Type type = d.take_type({B32, B64});
  d.emit_scalar(type, {type}, [bits = bits_of(type)](uint64_t a, uint64_t, uint64_t, uint64_t) {
    uint64_t reversed = 0;
    for (int bit = 0; bit < bits; ++bit) reversed = reversed << 1 | (a >> bit & 1);
    return reversed;
  });
}

void decode_extract(Decoder& d) {
  Type type = d.take_type({U32, U64, S32, S64});
  if (type == U32) {
    d.emit(loop_of([](Word a, uint8_t start, uint8_t length) {
             return (start < 32 ? a >> start : 0) & (length < 32 ? (1U << length) - 1 : ~0U);
           }),
           d.result(0, type), d.source(1, type), d.source(2, U32), d.source(3, U32));
    return;
  }
  d.emit_scalar(type, {type, U32, U32}, [=](uint64_t a, uint64_t start, uint64_t length, uint64_t) -> uint64_t {
    int first = static_cast<uint8_t>(start), bits = std::min(static_cast<int>(length & 0xff), 64);
    if (bits == 0) return 0;
    if (is_signed(type)) return sign_extend(sign_extend(a, bits_of(type)) >> std::min(first, 63), bits);
    return first < 64 ? zero_extend(a >> first, bits) : 0;
  });
}

void decode_insert(Decoder& d) {
  Type type = d.take_type({B32, B64});
  d.emit_scalar(type, {type, type, U32, U32}, [](uint64_t a, uint64_t b, uint64_t start, uint64_t length) {
    start &= 0xff;
    if (start >= 64) return b;
    uint64_t field = zero_extend(UINT64_MAX, static_cast<uint8_t>(length)) << start;
    return (b & ~field) | (a << start & field);
  });
}

void decode_extend(Decoder& d) {
  bool clamps = d.require_one_of({"wrap", "clamp"}) == 1;
  Type type = d.take_type({U32, S32});
  d.emit_scalar(type, {type, U32}, [=](uint64_t a, uint64_t count, uint64_t, uint64_t) -> uint64_t {
    int bits = bit_count(count, clamps);
    return type == S32 && bits != 0 ? sign_extend(a, bits) : zero_extend(a, bits);
  });
}

void decode_bit_mask(Decoder& d) {
  bool clamps = d.require_one_of({"wrap", "clamp"}) == 1;
  d.take_type({B32});
  d.emit_scalar(B32, {B32, B32}, [=](uint64_t start, uint64_t length, uint64_t, uint64_t) {
    return zero_extend(UINT64_MAX, bit_count(length, clamps)) << bit_count(start, clamps);
  });
}

void decode_permute(Decoder& d) {
  // Each named mode is four selectors, of which the low two bits of c pick one.
  static constexpr uint64_t kModes[] = {0x6543'5432'4321'3210, 0x0123'7012'6701'5670, 0x3333'2222'1111'0000,
                                        0x3333'3222'3211'3210, 0x3210'2210'1110'0000, 0x3232'1010'3232'1010};
  d.take_type({B32});
  Row selector = d.source(3, B32);
  if (int mode = d.take_one_of({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"}); mode >= 0)
    selector = d.compute(loop_of([](uint64_t four, Word c) { return static_cast<Word>(four >> (c & 3) * 16); }),
                         d.constant(kModes[mode]), selector);
  d.emit(loop_of([](Word a, Word b, Word c) {
           Word result = 0;
           for (int i = 0; i < 4; ++i, c >>= 4) {
             Word byte = ((c & 4) != 0 ? b : a) >> (c & 3) * 8 & 0xff;
             result |= ((c & 8) != 0 ? (byte >> 7) * 0xff : byte) << i * 8;
           }
           return result;
         }),
         d.result(0, B32), d.source(1, B32), d.source(2, B32), selector);
}

}  // namespace

void add_bit_instructions(InstructionTable& table) {
  table.add({"and", "or", "xor", "not"}, decode_logic);
  table.add({"cnot"}, decode_logical_not);
  table.add({"lop3"}, decode_lookup);
  table.add({"shl"}, decode_shift_left);
  table.add({"shr"}, decode_shift_right);
  table.add({"shf"}, decode_funnel_shift);
  table.add({"popc", "clz"}, decode_count);
  table.add({"bfind"}, decode_find_highest);
  table.add({"fns"}, decode_find_nth);
  table.add({"brev"}, decode_reverse);
  table.add({"bfe"}, decode_extract);
  table.add({"bfi"}, decode_insert);
  table.add({"szext"}, decode_extend);
  table.add({"bmsk"}, decode_bit_mask);
  table.add({"prmt"}, decode_permute);
}

}  // namespace tw::sim
