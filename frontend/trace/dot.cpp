#include <tilewright/language/dot.h>

#include "frontend/autodiff/vjp.h"
#include "frontend/trace/conversion.h"
#include "frontend/trace/site.h"

namespace tw::detail {

using mlir::Value;
using tracer::describe;
using tracer::Extents;
using tracer::ExtentsRef;

namespace arith = mlir::arith;

namespace {

Value with_bits_as(tracer::Site& site, Value value, mlir::Type element) {
  return site.create<arith::BitcastOp>(tile::withElement(value.getType(), element), value);
}

/// Tensor cores truncate to tf32, so each operand serves as its own high part.
Value dot_in_three_parts(tracer::Site& site, Value lhs, Value rhs, Value acc) {
  const auto low_part = [&](Value x) -> Value {
    const Value bits = with_bits_as(site, x, site.builder.getI32Type());
    const Value high = site.create<arith::AndIOp>(bits, site.constant(bits.getType(), -(1 << 13)));
    return site.create<arith::SubFOp>(x, with_bits_as(site, high, site.builder.getF32Type()));
  };
  const auto dot = [&](Value a, Value b, Value c) -> Value {
    return site.create<tile::DotOp>(c.getType(), a, b, c, /*tf32=*/true, /*fastAccumulate=*/false,
                                    /*lhsUnsigned=*/false, /*rhsUnsigned=*/false);
  };
  const Value zero = site.constant(acc.getType(), 0), lhs_low = low_part(lhs), rhs_low = low_part(rhs);
  Value small = dot(lhs, rhs_low, dot(lhs_low, rhs, zero));
  // An infinite operand makes these terms NaN, and the last dot alone has the right answer.
  small =
      site.create<arith::SelectOp>(site.create<arith::CmpFOp>(arith::CmpFPredicate::UNO, small, small), zero, small);
  // Tensor cores also truncate their sums, so a long accumulation stays outside them.
  return site.create<arith::AddFOp>(acc, dot(lhs, rhs, small));
}

/// The parts are made from bits, so the gradients need a rule.
Value differentiable_dot_in_three_parts(tracer::Site& site, Value lhs, Value rhs, Value acc) {
  const auto product = [&](mlir::ValueRange x) { return dot_in_three_parts(site, x[0], x[1], x[2]); };
  return autodiff::with_rule(site, {lhs, rhs, acc}, product, [&](tracer::Site& inside, Value dy) {
    autodiff::Builder builder = autodiff::builder_at(inside);
    const Extents order = tracer::shape_of(dy).size() == 3 ? Extents{0, 2, 1} : Extents{1, 0};
    const Value lhs_t = builder.permute(lhs, order), rhs_t = builder.permute(rhs, order);
    return llvm::SmallVector<Value>{dot_in_three_parts(inside, dy, rhs_t, inside.constant(lhs.getType(), 0)),
                                    dot_in_three_parts(inside, lhs_t, dy, inside.constant(rhs.getType(), 0)), dy};
  });
}

/// Four-bit e2m1 codes, or e8m0 scales, as bf16.
Value decode(tracer::Site& site, Value bytes, bool is_scale) {
  const Value code = tracer::convert(site, bytes, DType::u8, DType::u16);
  const auto number = [&](std::int64_t value) { return site.constant(code.getType(), value); };
  const auto replace = [&](Value tested, std::int64_t when, std::int64_t by, Value otherwise) -> Value {
    const Value matches = site.create<arith::CmpIOp>(arith::CmpIPredicate::eq, tested, number(when));
    return site.create<arith::SelectOp>(matches, number(by), otherwise);
  };
  constexpr std::int64_t kHalf = 0x3F00, kNan = 0x7FC0, kLeastScale = 0x0040;
  Value bits;
  if (is_scale) {
    bits = replace(code, 255, kNan, replace(code, 0, kLeastScale, site.create<arith::ShLIOp>(code, number(7))));
  } else {
    const Value magnitude = site.create<arith::AndIOp>(code, number(7));
    bits = site.create<arith::AddIOp>(site.create<arith::ShLIOp>(magnitude, number(6)), number(kHalf));
    bits = replace(magnitude, 0, 0, replace(magnitude, 1, kHalf, bits));
    const Value sign = site.create<arith::ShLIOp>(site.create<arith::AndIOp>(code, number(8)), number(12));
    bits = site.create<arith::OrIOp>(bits, sign);
  }
  return with_bits_as(site, bits, site.builder.getBF16Type());
}

}  // namespace

Handle build::scale_blocks(const Input& x, const Input* scales, Element to, Location where) {
  tracer::Site site(where);
  const auto widened = [&](const Input& input, bool is_scale) {
    const DType type = input.element.dtype;
    return type == DType::u8 ? tracer::convert(site, decode(site, site.use(input), is_scale), DType::bf16, to.dtype)
                             : tracer::convert(site, site.use(input), type, to.dtype);
  };
  const Value values = widened(x, /*is_scale=*/false);
  if (scales == nullptr) return site.result(values, to);
  const Value factors = widened(*scales, /*is_scale=*/true);
  const ExtentsRef shape = tracer::shape_of(values), blocks = tracer::shape_of(factors);
  if (shape.empty() || blocks.size() != shape.size() || blocks.drop_back() != shape.drop_back() ||
      shape.back() % blocks.back() != 0)
    site.fail(
        "scales of shape {} do not fit an operand whose rows along K are {}\n"
        "  tw::dot_scaled takes scales of [M, blocks] and [N, blocks], where the blocks divide K",
        describe(blocks), describe(shape));
  Extents split(blocks);
  split.push_back(1);
  const Value column = site.reshape(factors, split);
  split.back() = shape.back() / blocks.back();
  return site.result(site.create<arith::MulFOp>(values, site.reshape(site.broadcast(column, split), shape)), to);
}

Handle build::dot(const Input& a, const Input& b, const Input& accumulator, Precision precision, Location where) {
  tracer::Site site(where);
  const Value left = site.use(a), right = site.use(b), start = site.use(accumulator);
  const ExtentsRef rows = tracer::shape_of(left), cols = tracer::shape_of(right);
  if (rows.size() < 2 || cols.size() < 2 || rows.back() != cols[cols.size() - 2])
    site.fail("cannot multiply tiles of shapes {} and {}\n  tw::dot takes [M, K] and [K, N], or batches of them",
              describe(rows), describe(cols));

  Extents batch((rows.size() > cols.size() ? rows : cols).drop_back(2));
  for (const ExtentsRef own : {rows.drop_back(2), cols.drop_back(2)}) {
    for (auto [common, extent] : llvm::zip(llvm::reverse(batch), llvm::reverse(own))) common = std::max(common, extent);
  }
  if (!tracer::broadcasts_to(rows.drop_back(2), batch) || !tracer::broadcasts_to(cols.drop_back(2), batch))
    site.fail("cannot multiply tiles of shapes {} and {}: their batch dimensions do not broadcast", describe(rows),
              describe(cols));

  const auto batched = [](ExtentsRef outer, std::int64_t height, std::int64_t width) {
    Extents shape(outer);
    shape.append({height, width});
    return shape;
  };
  const std::int64_t m = rows[rows.size() - 2], k = rows.back(), n = cols.back();
  const Extents shape = batched(batch, m, n);
  if (!tracer::broadcasts_to(tracer::shape_of(start), shape))
    site.fail("cannot add a matmul of shape {} to an accumulator of shape {}", describe(shape),
              describe(tracer::shape_of(start)));

  // The IR has at most one batch dimension.
  const Extents flat = batch.empty() ? batch : Extents{tracer::count_of(batch)};
  const auto operand = [&](Value value, std::int64_t height, std::int64_t width) {
    return site.reshape(site.broadcast(value, batched(batch, height, width)), batched(flat, height, width));
  };
  const Value lhs = operand(left, m, k), rhs = operand(right, k, n), acc = operand(start, m, n);
  // A precision that does not concern these types is ignored, so that a template can pass one for all.
  const DType type = a.element.dtype;
  if (precision == Precision::tf32x3 && type == DType::f32)
    return site.result(site.reshape(differentiable_dot_in_three_parts(site, lhs, rhs, acc), shape),
                       accumulator.element);
  const Value result =
      site.create<tile::DotOp>(acc.getType(), lhs, rhs, acc, precision == Precision::tf32 && type == DType::f32,
                               precision == Precision::fast_accumulate && is_float(type) && size_of(type) == 1,
                               is_unsigned(type), is_unsigned(b.element.dtype));
  return site.result(site.reshape(result, shape), accumulator.element);
}

}  // namespace tw::detail
