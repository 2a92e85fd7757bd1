// Builds `tile` IR, with operators for the formulas of derivatives.
#pragma once

#include <mlir/IR/Builders.h>

#include <string_view>

#include "dialects/tile/tile.h"

namespace tw::autodiff {

using mlir::Operation;
using mlir::Type;
using mlir::Value;
using Extents = llvm::SmallVector<int64_t, 4>;
using Values = llvm::SmallVector<Value>;

inline llvm::ArrayRef<int64_t> shape_of(Value value) { return tile::shapeOf(value.getType()); }
inline Type element_of(Value value) { return mlir::getElementTypeOrSelf(value); }

/// Gradients are computed in f64 for f64, and otherwise in f32.
Type gradient_type(Type type);

/// Throws a KernelError with the user's line of `op`.
[[noreturn]] void refuse(Operation* op, std::string_view message);

class Builder : public mlir::ImplicitLocOpBuilder {
 public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  template <class Op, class... Arguments>
  Op make(Arguments&&... arguments) {
    return Op::create(*this, std::forward<Arguments>(arguments)...);
  }
  /// An op of `arith` or `math`, or a function of `tile.math`, whose result has the type of its first operand.
  Value apply(llvm::StringRef name, mlir::ValueRange operands);
  /// An op with regions, into which `blocks` move.
  Operation* with_regions(llvm::StringRef name, mlir::ValueRange operands, mlir::TypeRange results,
                          llvm::ArrayRef<mlir::Block*> blocks);

  Value constant(Type type, double number);
  Value index(int64_t number);
  /// Between float types.
  Value convert(Value value, Type element);
  Value widen(Value value) { return convert(value, gradient_type(element_of(value))); }
  Value is_nonzero(Value value);
  /// The mask of a term goes round the sum, so that a product and the addition become one predicated FMA.
  Value add(Value total, Value term);
  /// `value` where `mask` holds, and else 0. A null mask always holds.
  Value masked(Value mask, Value value);

  Value reshape(Value value, llvm::ArrayRef<int64_t> shape);
  /// From a scalar, or from a tile of the same rank.
  Value broadcast(Value value, llvm::ArrayRef<int64_t> shape);
  Value permute(Value value, llvm::ArrayRef<int64_t> order);
  Value slice(Value value, int axis, int64_t start, int64_t count, int64_t step = 1);
  Value concat(Value a, Value b, int axis);
  /// `combiner` names an op, such as "arith.addf". The axes stay, with extent 1.
  Value reduce(Value value, llvm::ArrayRef<int64_t> axes, llvm::StringRef combiner);
  void fill_combiner(Operation* op, llvm::StringRef combiner);
  /// Sums over the dimensions in which `shape` has extent 1, or over all for a scalar's shape.
  Value sum_to(Value value, llvm::ArrayRef<int64_t> shape);

  /// Whether divisions and math functions take their approximate forms.
  bool is_fast = false;
};

/// A float value, on which C++ operators build ops.
struct Expr {
  Builder* builder;
  Value value;

  Expr constant(double number) const { return {builder, builder->constant(value.getType(), number)}; }
  template <class... Others>
  Expr call(llvm::StringRef name, Others... others) const {
    return {builder, builder->apply(name, mlir::ValueRange{value, others.value...})};
  }
  Value compare(mlir::arith::CmpFPredicate predicate, Expr other) const {
    return builder->make<mlir::arith::CmpFOp>(predicate, value, other.value);
  }
  Value operator==(double number) const { return compare(mlir::arith::CmpFPredicate::OEQ, constant(number)); }
  Value operator<(double number) const { return compare(mlir::arith::CmpFPredicate::OLT, constant(number)); }
  Expr operator-() const { return call("arith.negf"); }
};

#define TW_OPERATOR(symbol, name)                                                  \
  inline Expr operator symbol(Expr a, Expr b) { return a.call(name, b); }          \
  inline Expr operator symbol(Expr a, double b) { return a symbol a.constant(b); } \
  inline Expr operator symbol(double a, Expr b) { return b.constant(a) symbol b; }
TW_OPERATOR(+, "arith.addf")
TW_OPERATOR(-, "arith.subf")
TW_OPERATOR(*, "arith.mulf")
TW_OPERATOR(/, "arith.divf")
#undef TW_OPERATOR

inline Expr where(Value condition, Expr a, Expr b) {
  return {a.builder, a.builder->make<mlir::arith::SelectOp>(condition, a.value, b.value)};
}
inline Expr where(Value condition, double a, Expr b) { return where(condition, b.constant(a), b); }

}  // namespace tw::autodiff
