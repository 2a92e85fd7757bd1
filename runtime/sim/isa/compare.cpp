#include "runtime/sim/isa/float_loops.h"
#include "runtime/sim/isa/instructions.h"

namespace tw::sim {
namespace {

using enum Type;

/// A comparison is the set of outcomes for which it holds.
enum Outcome : Word { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

Word take_comparison(Decoder& d, Type type) {
  static constexpr Word kOrdered[] = {kEqual, kLess | kGreater, kLess, kLess | kEqual, kGreater, kGreater | kEqual};
  if (is_untyped(type)) return kOrdered[d.require_one_of({"eq", "ne"})];
  if (int index = d.take_one_of({"eq", "ne", "lt", "le", "gt", "ge"}); index >= 0) return kOrdered[index];
  if (is_signed(type)) d.fail_unknown();
  if (is_integer(type)) return kOrdered[2 + d.require_one_of({"lo", "ls", "hi", "hs"})];
  if (d.take("num")) return kLess | kEqual | kGreater;
  if (d.take("nan")) return kUnordered;
  return kOrdered[d.require_one_of({"equ", "neu", "ltu", "leu", "gtu", "geu"})] | kUnordered;
}

template <class T>
LaneLoop compare_loop() {
  return loop_of([](T a, T b, Word holds) {
    return static_cast<Word>(((a < b ? kLess : a == b ? kEqual : a > b ? kGreater : kUnordered) & holds) != 0);
  });
}

LaneLoop compare_loop(Type type) {
  if (is_float(type)) return type == F64 ? compare_loop<double>() : compare_loop<float>();
  if (bits_of(type) == 16) return is_signed(type) ? compare_loop<int16_t>() : compare_loop<uint16_t>();
  if (bits_of(type) == 32) return is_signed(type) ? compare_loop<int32_t>() : compare_loop<uint32_t>();
  return is_signed(type) ? compare_loop<int64_t>() : compare_loop<uint64_t>();
}

LaneLoop select_loop() {
  return loop_of([](Word a, Word b, Word takes_a) { return takes_a != 0 ? a : b; });
}

/// The common part of set and setp.
class Comparison {
 public:
  explicit Comparison(Decoder& d)
      : d_(d),
        type_(d.take_type({B16, B32, B64, U16, U32, U64, S16, S32, S64, F16, F16x2, BF16, BF16x2, F32, F64})),
        holds_(d.constant(take_comparison(d, type_))),
        flushes_((type_ == F32 || element_of(type_) == F16) && d.take("ftz")),
        combination_(d.take_one_of({"and", "or", "xor"})) {
    if (element_of(type_) == BF16) d.need_sm(90);
  }

  bool is_of_pairs() const { return is_pair(type_); }
  bool combines() const { return combination_ >= 0; }

  /// Compares the low or the high halves, or else the whole values.
  void emit(Row result, int half = 0) {
    d_.emit(compare_loop(type_), result, source(1, half), source(2, half), holds_);
  }

  Row compute(int half = 0) {
    Row result = d_.temporary();
    emit(result, half);
    return result;
  }

  Row combine(Row test) {
    if (!combines()) return test;
    return d_.compute(combination_ == 0   ? loop_of([](Word a, Word b) { return a & b; })
                      : combination_ == 1 ? loop_of([](Word a, Word b) { return a | b; })
                                          : loop_of([](Word a, Word b) { return a ^ b; }),
                      test, d_.source(3, Pred));
  }

 private:
  Row source(size_t index, int half) {
    Row row = d_.source(index, type_), shift = d_.constant(half == 0 ? 0 : 16);
    if (element_of(type_) == BF16)
      return d_.compute(loop_of([](Word a, Word n) { return bf16_to_float(a >> n); }), row, shift);
    if (element_of(type_) != F16) return flushes_ ? d_.compute(flush_loop(), row) : row;
    return d_.compute(loop_of([](Word a, Word n, Word flushes) {
                        return flushes != 0 && (a >> n & 0x7c00) == 0 ? 0.0F : f16_to_float(a >> n);
                      }),
                      row, shift, d_.constant(flushes_ ? 1 : 0));
  }

  Decoder& d_;
  Type type_;
  Row holds_;
  bool flushes_;
  int combination_;
};

void decode_set_predicate(Decoder& d) {
  Comparison comparison(d);
  if (d.operand(0).kind != Operand::Kind::Pair && !comparison.combines() && !comparison.is_of_pairs())
    return comparison.emit(d.result(0, Pred));
  auto [first, second] = d.result_and_predicate(0, Pred);
  Row test = comparison.compute();
  Row other = comparison.is_of_pairs() ? comparison.compute(1) : d.compute(loop_of([](Word a) { return a ^ 1; }), test);
  test = comparison.combine(test);
  other = comparison.combine(other);
  d.emit_move(first, test);
  d.emit_move(second, other);
}

void decode_set(Decoder& d) {
  Type type = d.take_type({U16, S16, U32, S32, F16, F16x2, BF16, BF16x2, F32});
  if (element_of(type) == BF16) d.need_sm(90);
  Comparison comparison(d);
  uint64_t truth = is_float(type) ? encode_float(1, element_of(type)) : comparison.is_of_pairs() ? 0xffff : UINT32_MAX;
  Row tests = comparison.combine(comparison.compute());
  if (comparison.is_of_pairs())
    tests = d.compute(loop_of([](Word low, Word high) { return low | high << 16; }), tests,
                      comparison.combine(comparison.compute(1)));
  d.emit(loop_of([](Word a, Word b) { return a * b; }), d.result(0, type), tests, d.constant(truth));
}

void decode_select(Decoder& d) {
  Type type = d.take_type({B16, B32, B64, U16, U32, U64, S16, S32, S64, F32, F64});
  Row takes_a = kZeroRow;
  if (d.name() == "selp") {
    takes_a = d.source(3, Pred);
  } else {
    Type tested = d.take_type({S32, F32});
    Row value = d.source(3, tested);
    if (tested == F32 && d.take("ftz")) value = d.compute(flush_loop(), value);
    takes_a = d.compute(compare_loop(tested), value, kZeroRow, d.constant(kGreater | kEqual));
  }
  Row result = d.result(0, type), a = d.source(1, type), b = d.source(2, type);
  d.emit(select_loop(), result, a, b, takes_a);
  if (bits_of(type) == 64) d.emit(select_loop(), result + 1, a + 1, b + 1, takes_a);
}

}  // namespace

void add_compare_instructions(InstructionTable& table) {
  table.add({"setp"}, decode_set_predicate);
  table.add({"set"}, decode_set);
  table.add({"selp", "slct"}, decode_select);
}

}  // namespace tw::sim
