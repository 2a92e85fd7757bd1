// f32 and f64 arithmetic. Approximate instructions give the host's result, which is within their documented error.

#include "runtime/sim/isa/float_loops.h"
#include "runtime/sim/isa/instructions.h"

namespace tw::sim {
namespace {

using enum Type;

template <class Choose>
LaneLoop for_type(Type type, Choose choose) {
  return type == F64 ? choose(double{}) : choose(float{});
}

/// Emits `loop` over the instruction's operands, with its .ftz and, if it `may_saturate`, its .sat.
void emit(Decoder& d, Type type, size_t sources, LaneLoop loop, Rounding rounding = Rounding::NearestEven,
          bool may_saturate = false) {
  bool flushes = type == F32 && d.take("ftz");
  std::array<Row, 3> rows = {kZeroRow, kZeroRow, kZeroRow};
  for (size_t i = 0; i < sources; ++i) {
    rows[i] = d.source(i + 1, type);
    if (flushes) rows[i] = d.compute(flush_loop(), rows[i]);
  }
  auto emit_rounded = [&](Row into, Rounding how) {
    Step& step = d.emit(loop, into, rows[0], rows[1], rows[2]);
    step.rounding = how;
    if (how != Rounding::NearestEven) step.kind = Step::Kind::RoundedLoop;
    return into;
  };
  // .ftz flushes what is subnormal before rounding, which is what is subnormal when cut toward zero. Only products
  // and quotients can round up from there.
  bool may_round_to_normal = d.name() == "mul" || d.name() == "fma" || d.name() == "mad" || d.name() == "div";
  Row result = d.result(0, type);
  Row cut = flushes && may_round_to_normal ? emit_rounded(d.temporary(), Rounding::Zero) : result;
  emit_rounded(result, rounding);
  if (flushes)
    d.emit(loop_of([](Word a, Word b) { return (b & 0x7f800000) == 0 ? a & 0x80000000 : a; }), result, result, cut);
  if (may_saturate && type == F32 && d.take("sat"))
    d.emit(loop_of([](float a) { return saturate(a); }), result, result);
}

Rounding require_rounding(Decoder& d) { return static_cast<Rounding>(d.require_one_of({"rn", "rz", "rm", "rp"})); }

void decode_basic(Decoder& d) {
  Type type = d.take_type();
  LaneLoop loop = for_type(type, [&]<class T>(T) {
    return d.name() == "add"   ? loop_of([](T a, T b) { return canonical(a + b); })
           : d.name() == "sub" ? loop_of([](T a, T b) { return canonical(a - b); })
                               : loop_of([](T a, T b) { return canonical(a * b); });
  });
  emit(d, type, 2, loop, d.take_rounding().value_or(Rounding::NearestEven), true);
}

void decode_fused(Decoder& d) {
  Type type = d.take_type();
  LaneLoop loop =
      for_type(type, []<class T>(T) { return loop_of([](T a, T b, T c) { return canonical(std::fma(a, b, c)); }); });
  emit(d, type, 3, loop, require_rounding(d), true);
}

void decode_divide(Decoder& d) {
  Type type = d.take_type();
  if (type == F32 && d.take("approx"))
    return emit(d, type, 2, loop_of([](float a, float b) {
                  return canonical(std::abs(b) > 0x1p126F ? a * std::copysign(0.0F, b) : a / b);
                }));
  Rounding rounding = type == F32 && d.take("full") ? Rounding::NearestEven : require_rounding(d);
  emit(d, type, 2, for_type(type, []<class T>(T) { return loop_of([](T a, T b) { return canonical(a / b); }); }),
       rounding);
}

/// rcp.approx.ftz.f64 and rsqrt.approx.ftz.f64 read and write only the high word.
void emit_coarse(Decoder& d, bool with_root) {
  d.emit_scalar(F64, {F64}, [=](uint64_t a, uint64_t, uint64_t, uint64_t) {
    constexpr uint64_t kHighWord = 0xffffffff'00000000;
    double x = decode_float(flush_subnormal(a, F64) & kHighWord, F64);
    double result = 1 / (with_root ? std::sqrt(x) : x);
    return std::isnan(result) ? 0x7fffffff'00000000 : flush_subnormal(encode_float(result, F64), F64) & kHighWord;
  });
}

void decode_root_or_reciprocal(Decoder& d) {
  Type type = d.take_type();
  bool is_root = d.name() == "sqrt", is_approximate = (type == F32 || !is_root) && d.take("approx");
  if (is_approximate && type == F64) {
    d.require("ftz");
    return emit_coarse(d, false);
  }
  LaneLoop loop = for_type(type, [&]<class T>(T) {
    return is_root ? loop_of([](T a) { return canonical(std::sqrt(a)); })
                   : loop_of([](T a) { return canonical(1 / a); });
  });
  emit(d, type, 1, loop, is_approximate ? Rounding::NearestEven : require_rounding(d));
}

void decode_reciprocal_root(Decoder& d) {
  Type type = d.take_type();
  d.require("approx");
  if (type == F64 && d.take("ftz")) return emit_coarse(d, true);
  emit(d, type, 1, for_type(type, []<class T>(T) {
         return loop_of([](T a) { return canonical(static_cast<T>(1 / std::sqrt(static_cast<double>(a)))); });
       }));
}

void decode_transcendental(Decoder& d) {
  d.require("approx");
  if (d.name() == "tanh") d.need_sm(75);
  LaneLoop loop = d.name() == "ex2"   ? loop_of([](float a) { return canonical(std::exp2(a)); })
                  : d.name() == "lg2" ? loop_of([](float a) { return canonical(std::log2(a)); })
                  : d.name() == "sin" ? loop_of([](float a) { return canonical(std::sin(a)); })
                  : d.name() == "cos" ? loop_of([](float a) { return canonical(std::cos(a)); })
                                      : loop_of([](float a) { return canonical(std::tanh(a)); });
  emit(d, d.take_type({F32}), 1, loop);
}

void decode_sign(Decoder& d) {
  Type type = d.take_type();
  emit(d, type, 1, for_type(type, [&]<class T>(T) {
         return d.name() == "abs" ? loop_of([](T a) { return canonical(std::abs(a)); })
                                  : loop_of([](T a) { return canonical(-a); });
       }));
}

template <bool IsMax>
void decode_extreme(Decoder& d) {
  Type type = d.take_type();
  bool keeps_nan = type == F32 && d.take("NaN"), xors_signs = type == F32 && d.take("xorsign");
  if (keeps_nan) d.need_sm(80);
  LaneLoop loop =
      for_type(type, []<class T>(T) { return loop_of([](T a, T b) { return canonical(extreme<IsMax>(a, b)); }); });
  if (keeps_nan)
    loop = loop_of([](float a, float b) { return canonical(b != b ? b : a != a ? a : extreme<IsMax>(a, b)); });
  if (xors_signs) {
    d.need_sm(86);
    d.require("abs");
    static constexpr auto kSigned = [](float a, float b) {
      float magnitude = extreme<IsMax>(std::abs(a), std::abs(b));
      return std::signbit(a) != std::signbit(b) ? -magnitude : magnitude;
    };
    loop = keeps_nan ? loop_of([](float a, float b) {
      return canonical(b != b ? b : a != a ? a : kSigned(a, b));
    })
                     : loop_of([](float a, float b) { return canonical(kSigned(a, b)); });
  }
  emit(d, type, 2, loop);
}

void decode_copy_sign(Decoder& d) {
  Type type = d.take_type();
  d.emit(for_type(type, []<class T>(T) { return loop_of([](T a, T b) { return std::copysign(b, a); }); }),
         d.result(0, type), d.source(1, type), d.source(2, type));
}

void decode_classify(Decoder& d) {
  int test = d.require_one_of({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  Type type = d.take_type();
  d.emit_scalar(Pred, {type}, [=](uint64_t a, uint64_t, uint64_t, uint64_t) {
    double x = decode_float(a, type);
    bool is_subnormal = flush_subnormal(a, type) != a;
    // Zero counts as normal.
    std::array answers = {
        std::isfinite(x), std::isinf(x), !std::isnan(x), std::isnan(x), std::isfinite(x) && !is_subnormal,
        is_subnormal};
    return answers[test];
  });
}

}  // namespace

void add_float_instructions(InstructionTable& table) {
  constexpr auto kTypes = InstructionTable::kF32OrF64;
  table.add({"add", "sub", "mul"}, decode_basic, kTypes);
  table.add({"fma", "mad"}, decode_fused, kTypes);
  table.add({"div"}, decode_divide, kTypes);
  table.add({"sqrt", "rcp"}, decode_root_or_reciprocal, kTypes);
  table.add({"rsqrt"}, decode_reciprocal_root, kTypes);
  table.add({"ex2", "lg2", "sin", "cos", "tanh"}, decode_transcendental, kTypes);
  table.add({"abs", "neg"}, decode_sign, kTypes);
  table.add({"min"}, decode_extreme<false>, kTypes);
  table.add({"max"}, decode_extreme<true>, kTypes);
  table.add({"copysign"}, decode_copy_sign, kTypes);
  table.add({"testp"}, decode_classify, kTypes);
}

}  // namespace tw::sim
