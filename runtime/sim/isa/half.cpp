// f16 and bf16 arithmetic, single or in pairs. It is done in double and rounded once.

#include "runtime/sim/isa/float_loops.h"
#include "runtime/sim/isa/instructions.h"

namespace tw::sim {
namespace {

using enum Type;
using Function = double (*)(double, double, double);

struct Modifiers {
  bool flushes = false, saturates = false, relu = false, keeps_nan = false, xors_signs = false;
};

/// `bf16_capability` is the first target that has the instruction for bf16.
Type take_half(Decoder& d, int bf16_capability, Modifiers& modifiers) {
  Type type = d.take_type();
  d.need_sm(element_of(type) == BF16 ? bf16_capability : 53);
  modifiers.flushes = element_of(type) == F16 && d.take("ftz");
  return type;
}

void emit(Decoder& d, Type type, size_t sources, Modifiers modifiers, Function function) {
  auto compute = [=, element = element_of(type), bits = bits_of(type)](uint64_t a, uint64_t b, uint64_t c, uint64_t) {
    uint64_t both = 0;
    for (int shift = 0; shift < bits; shift += 16) {
      auto get = [&](uint64_t source) {
        source = source >> shift & 0xffff;
        if (modifiers.flushes) source = flush_subnormal(source, element);
        return element == F16 ? f16_to_float(source) : bf16_to_float(source);
      };
      double x = get(a), y = get(b);
      double value = modifiers.xors_signs ? function(std::abs(x), std::abs(y), 0) : function(x, y, get(c));
      if (modifiers.xors_signs && std::signbit(x) != std::signbit(y)) value = -value;
      if (modifiers.keeps_nan && (std::isnan(x) || std::isnan(y))) value = NAN;
      if (modifiers.saturates) value = saturate(value);
      if (modifiers.relu && value <= 0) value = 0;
      if (modifiers.flushes && std::abs(value) < std::ldexp(1.0, min_exponent_of(element)))
        value = std::copysign(0.0, value);
      both |= encode_float(value, element) << shift;
    }
    return both;
  };
  if (sources == 1) return d.emit_scalar(type, {type}, compute);
  if (sources == 2) return d.emit_scalar(type, {type, type}, compute);
  d.emit_scalar(type, {type, type, type}, compute);
}

void decode_basic(Decoder& d) {
  Modifiers modifiers;
  Type type = take_half(d, 90, modifiers);
  d.take("rn");
  modifiers.saturates = element_of(type) == F16 && d.take("sat");
  emit(d, type, 2, modifiers,
       d.name() == "add"   ? Function([](double a, double b, double) { return a + b; })
       : d.name() == "sub" ? Function([](double a, double b, double) { return a - b; })
                           : Function([](double a, double b, double) { return a * b; }));
}

void decode_fused(Decoder& d) {
  Modifiers modifiers;
  Type type = take_half(d, 80, modifiers);
  d.require("rn");
  modifiers.relu = d.take("relu");
  if (modifiers.relu) d.need_sm(80);
  modifiers.saturates = !modifiers.relu && element_of(type) == F16 && d.take("sat");
  emit(d, type, 3, modifiers, fma_to_odd);
}

void decode_sign(Decoder& d) {
  Modifiers modifiers;
  Type type = take_half(d, 80, modifiers);
  emit(d, type, 1, modifiers,
       d.name() == "abs" ? Function([](double a, double, double) { return std::abs(a); })
                         : Function([](double a, double, double) { return -a; }));
}

template <bool IsMax>
void decode_extreme(Decoder& d) {
  Modifiers modifiers;
  Type type = take_half(d, 80, modifiers);
  modifiers.keeps_nan = d.take("NaN");
  modifiers.xors_signs = d.take("xorsign");
  d.need_sm(modifiers.xors_signs ? 86 : 80);
  if (modifiers.xors_signs) d.require("abs");
  emit(d, type, 2, modifiers, [](double a, double b, double) { return extreme<IsMax>(a, b); });
}

void decode_transcendental(Decoder& d) {
  Type type = d.take_type();
  d.need_sm(element_of(type) == BF16 ? 90 : 75);
  d.require("approx");
  if (d.name() == "tanh") return emit(d, type, 1, {}, [](double a, double, double) { return std::tanh(a); });
  if (element_of(type) == BF16) d.require("ftz");
  emit(d, type, 1, {.flushes = element_of(type) == BF16}, [](double a, double, double) { return std::exp2(a); });
}

}  // namespace

void add_half_instructions(InstructionTable& table) {
  constexpr auto kTypes = InstructionTable::kF16OrBF16;
  table.add({"add", "sub", "mul"}, decode_basic, kTypes);
  table.add({"fma"}, decode_fused, kTypes);
  table.add({"abs", "neg"}, decode_sign, kTypes);
  table.add({"min"}, decode_extreme<false>, kTypes);
  table.add({"max"}, decode_extreme<true>, kTypes);
  table.add({"ex2", "tanh"}, decode_transcendental, kTypes);
}

}  // namespace tw::sim
