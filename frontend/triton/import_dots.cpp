// `tt.dot` in each of its precisions, and `tt.dot_scaled`.
#include "frontend/triton/importer.h"

namespace tw::ttir {
namespace {

enum class Precision : uint8_t { ieee, tf32, tf32x3, bf16x3, bf16x6 };

Value dot(Importer& in, Value a, Value b, Value accumulator, bool tf32 = false) {
  return in.make<tile::DotOp>(accumulator.getType(), a, b, accumulator, tf32, /*fastAccumulate=*/false,
                              /*lhsUnsigned=*/false, /*rhsUnsigned=*/false);
}

/// Terms that add up to nearly `x`, the largest first, each of which the tensor cores take whole.
SmallVector<Value> termsOf(Importer& in, Value x, Precision precision) {
  const mlir::Type single = in.builder.getF32Type();
  if (precision == Precision::tf32x3) {
    const Value bits = in.toBits(x);
    const Value high = in.bitcast(in.make<arith::AndIOp>(bits, in.integer(bits.getType(), -(1 << 13))), single);
    return {x, in.make<arith::SubFOp>(x, high)};
  }
  SmallVector<Value> terms{in.convertFloat(x, in.builder.getBF16Type())};
  while (terms.size() < (precision == Precision::bf16x3 ? 2U : 3U)) {
    x = in.make<arith::SubFOp>(x, in.convertFloat(terms.back(), single));
    terms.push_back(in.convertFloat(x, in.builder.getBF16Type()));
  }
  return terms;
}

Value dotInTerms(Importer& in, Precision precision) {
  const SmallVector<Value> a = termsOf(in, in.operand(0), precision), b = termsOf(in, in.operand(1), precision);
  const bool tf32 = precision == Precision::tf32x3;
  const Value zero = in.zero(in.operand(2).getType());
  Value small = zero;
  // The last two dots share their right operand, which is then read once.
  for (size_t order = a.size() - 1; order > 0; --order)
    for (size_t i = 0; i <= order; ++i) small = dot(in, a[i], b[order - i], small, tf32);
  // An infinite operand makes the small terms NaN, and the last dot alone has the right answer.
  small = in.select(in.make<arith::CmpFOp>(arith::CmpFPredicate::UNO, small, small), zero, small);
  return in.make<arith::AddFOp>(in.operand(2), dot(in, a[0], b[0], small, tf32));
}

/// `run` is how much of K the tensor cores may add up in their own few bits. Ours do that for 128 unless told
/// otherwise.
Value dotOfFp8(Importer& in, int64_t run) {
  constexpr int64_t kOwnRun = 128, kLeastRun = 32;
  const Value a = in.operand(0), b = in.operand(1);
  auto whole = cast<tile::DotOp>(dot(in, a, b, in.operand(2)).getDefiningOp());
  const int64_t rank = whole.getType().getRank(), k = whole.getLhs().getType().getShape().back();
  whole.setFastAccumulate(run > k);
  run = std::max(run, kLeastRun);
  if (run >= std::min(k, kOwnRun) || k % run != 0) return whole;
  whole.erase();
  const auto part = [&](Value x, int64_t axis, int64_t start) -> Value {
    SmallVector<int64_t> shape(tile::shapeOf(x.getType()));
    shape[axis] = run;
    return in.make<tile::SliceOp>(in.tileOf(shape, getElementTypeOrSelf(x)), x, axis, start, 1);
  };
  Value sum = in.operand(2);
  for (int64_t start = 0; start < k; start += run)
    sum = dot(in, part(a, rank - 1, start), part(b, rank - 2, start), sum);
  return sum;
}

void importPlainDot(Importer& in) {
  using enum Precision;
  const mlir::Type element = getElementTypeOrSelf(in.operand(0));
  if (tile::isFp8(element)) return in.give(dotOfFp8(in, in.op().attributes.integer("maxNumImpreciseAcc").value_or(0)));
  const auto precision = in.choose<Precision>(
      element.isF32() ? in.op().attributes.text("inputPrecision") : "",
      {{"", ieee}, {"ieee", ieee}, {"tf32", tf32}, {"tf32x3", tf32x3}, {"bf16x3", bf16x3}, {"bf16x6", bf16x6}});
  in.give(precision > tf32 ? dotInTerms(in, precision)
                           : dot(in, in.operand(0), in.operand(1), in.operand(2), precision == tf32));
}

Value transposed(Importer& in, Value x) {
  SmallVector<int64_t> shape(tile::shapeOf(x.getType()));
  if (shape.size() < 2) in.fail("a dot takes matrices");
  auto order = llvm::to_vector(llvm::seq<int64_t>(std::ssize(shape)));
  for (SmallVector<int64_t>* list : {&shape, &order}) std::swap(list->back(), list->end()[-2]);
  return in.make<tile::PermuteOp>(in.tileOf(shape, getElementTypeOrSelf(x)), x, order);
}

/// Each element `count` times in a row.
Value repeated(Importer& in, Value x, int64_t count) {
  SmallVector<int64_t> shape(tile::shapeOf(x.getType())), split(shape);
  split.push_back(1);
  x = in.reshape(x, split);
  split.back() = count;
  shape.back() *= count;
  return in.reshape(in.broadcast(x, split), shape);
}

/// Builds the bits of bf16 numbers from bytes.
struct Decoder {
  Decoder(Importer& in, Value bytes)
      : in(in), code(in.make<arith::ExtUIOp>(tile::withElement(bytes.getType(), in.builder.getI16Type()), bytes)) {}

  Value number(int64_t value) const { return in.integer(code.getType(), value); }
  Value unless(Value tested, int64_t when, int64_t then, Value otherwise) const {
    return in.select(in.compare(arith::CmpIPredicate::eq, tested, number(when)), number(then), otherwise);
  }

  /// Each byte stands twice, for its low and its high half.
  Value e2m1() const {
    constexpr int64_t kHalf = 0x3F00;
    const mlir::Type wide = tile::withElement(code.getType(), in.builder.getI64Type());
    const Value place = in.make<tile::ArangeOp>(wide, tile::shapeOf(wide).size() - 1);
    const Value isHigh = in.make<arith::TruncIOp>(code.getType(), in.make<arith::AndIOp>(place, in.integer(wide, 1)));
    const Value half = in.make<arith::ShRUIOp>(code, in.make<arith::MulIOp>(isHigh, number(4)));
    const Value size = in.make<arith::AndIOp>(half, number(7));
    const Value normal = in.make<arith::AddIOp>(in.make<arith::ShLIOp>(size, number(6)), number(kHalf));
    const Value sign = in.make<arith::ShLIOp>(in.make<arith::AndIOp>(half, number(8)), number(12));
    return in.bitcast(in.make<arith::OrIOp>(unless(size, 0, 0, unless(size, 1, kHalf, normal)), sign),
                      in.builder.getBF16Type());
  }

  Value e8m0() const {
    constexpr int64_t kNan = 0x7FC0, kLeast = 0x0040;
    return in.bitcast(unless(code, 255, kNan, unless(code, 0, kLeast, in.make<arith::ShLIOp>(code, number(7)))),
                      in.builder.getBF16Type());
  }

  Importer& in;
  Value code;
};

/// An operand whose last axis is K, times its scales, which may be null.
Value scaled(Importer& in, Value x, StringRef format, Value scales, mlir::Type element) {
  if (tile::shapeOf(x.getType()).size() < 2) in.fail("a dot takes matrices");
  x = in.convertFloat(format == "e2m1" ? Decoder(in, repeated(in, x, 2)).e2m1() : x, element);
  if (!scales) return x;
  if (tile::shapeOf(scales.getType()).size() < 2) in.fail("a dot's scales are a matrix");
  scales = in.convertFloat(getElementTypeOrSelf(scales).isInteger() ? Decoder(in, scales).e8m0() : scales, element);
  return in.make<arith::MulFOp>(
      x, repeated(in, scales, tile::shapeOf(x.getType()).back() / tile::shapeOf(scales.getType()).back()));
}

void importScaledDot(Importer& in) {
  const Attributes& attributes = in.op().attributes;
  if (attributes.text("lhs_k_pack") == "false" || attributes.text("rhs_k_pack") == "false")
    in.fail("Tilewright supports only fp4 that is packed along K in tl.dot_scaled");
  const auto scalesOf = [&](size_t operand) {
    const bool hasScales =
        llvm::any_of(in.op().words, [&](const Op::Word& word) { return word.operandsBefore == operand + 1; });
    return hasScales ? in.operand(operand + 1) : Value();
  };
  const size_t right = scalesOf(0) ? 2 : 1;
  const bool hasHalves = attributes.text("lhs") == "fp16" || attributes.text("rhs") == "fp16";
  const mlir::Type element = hasHalves ? in.builder.getF16Type() : in.builder.getBF16Type();
  const Value a = scaled(in, in.operand(0), attributes.text("lhs"), scalesOf(0), element);
  const Value b = scaled(in, transposed(in, in.operand(right)), attributes.text("rhs"), scalesOf(right), element);
  in.give(dot(in, a, transposed(in, b), in.operands().back()));
}

constexpr auto kHandlers = std::to_array<Handler>({{"tt.dot", importPlainDot}, {"tt.dot_scaled", importScaledDot}});

}  // namespace

bool importDot(Importer& importer) { return dispatch(importer, kHandlers); }

}  // namespace tw::ttir
