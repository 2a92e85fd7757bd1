// The derivatives of elementwise ops.
#include <llvm/ADT/StringMap.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/Matchers.h>

#include <numbers>

#include "frontend/autodiff/reverse.h"

namespace tw::autodiff {
namespace {

namespace arith = mlir::arith;
using arith::CmpFPredicate;
using std::numbers::pi;

constexpr double kLn2 = std::numbers::ln2, kLn10 = std::numbers::ln10, kErfSlope = 2 * std::numbers::inv_sqrtpi;
constexpr double kNormalPeak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;

Expr exp(Expr x) { return x.call("math.exp"); }
Expr rsqrt(Expr x) { return x.call("math.rsqrt"); }
Expr sign(Expr x) { return where(x == 0, 0, x.constant(1).call("math.copysign", x)); }

/// The asymptotic series, ten steps up from `x` or from its reflection.
Expr digamma(Expr x) {
  const Value is_reflected = x < 0.5;
  Expr z = where(is_reflected, 1 - x, x), steps = x.constant(0);
  for (int step = 0; step < 10; ++step) {
    steps = steps + 1 / z;
    z = z + 1;
  }
  const Expr w = 1 / (z * z);
  Expr series = x.constant(0);
  for (const double coefficient : {-691.0 / 32760, 1.0 / 132, -1.0 / 240, 1.0 / 252, -1.0 / 120, 1.0 / 12})
    series = (series + coefficient) * w;
  const Expr direct = z.call("math.log") - 0.5 / z - series - steps;
  return where(is_reflected, direct - pi * x.call("cospi") / x.call("sinpi"), direct);
}

/// The operands and the result of an op. An op with one operand has only `x`.
struct Point {
  Expr x, b, y;
};
using Partial = Expr (*)(const Point&);

/// The partial derivatives by the first operand and by the second. A null one is 0.
struct Partials {
  Partial first, second = nullptr;
};

#define TW_AT(formula)                          \
  [](const Point& at) {                         \
    [[maybe_unused]] const auto [x, b, y] = at; \
    return formula;                             \
  }

const llvm::StringMap<Partials>& partials() {
  static const llvm::StringMap<Partials> kPartials = {
      {"arith.divf", {TW_AT(1 / b), TW_AT(-y * (1 / b))}},
      {"arith.remf", {TW_AT(x.constant(1)), TW_AT(((y - x) / b).call("math.roundeven"))}},
      {"remainder", {TW_AT(x.constant(1)), TW_AT(((y - x) / b).call("math.roundeven"))}},
      {"math.absf", {TW_AT(sign(x))}},
      {"math.copysign", {TW_AT(sign(x) * sign(y))}},
      {"nextafter", {TW_AT(x.constant(1))}},
      {"fdim", {TW_AT(sign(y)), TW_AT(-sign(y))}},
      {"math.sqrt", {TW_AT(0.5 / y)}},
      {"math.rsqrt", {TW_AT(-0.5 * y * y * y)}},
      {"math.cbrt", {TW_AT(1 / (3 * y * y))}},
      {"rcbrt", {TW_AT(y / (-3 * x))}},
      {"hypot", {TW_AT(where(y == 0, 0, x / y)), TW_AT(where(y == 0, 0, b / y))}},
      {"rhypot", {TW_AT(-x * y * y * y), TW_AT(-b * y * y * y)}},
      {"math.powf",
       {TW_AT(where(b == 0, 0, b * x.call("math.powf", b - 1))), TW_AT(where(x == 0, 0, y * x.call("math.log")))}},
      {"math.exp", {TW_AT(y)}},
      {"math.exp2", {TW_AT(y * kLn2)}},
      {"exp10", {TW_AT(y * kLn10)}},
      {"math.expm1", {TW_AT(exp(x))}},
      {"math.log", {TW_AT(1 / x)}},
      {"math.log2", {TW_AT((1 / kLn2) / x)}},
      {"math.log10", {TW_AT((1 / kLn10) / x)}},
      {"math.log1p", {TW_AT(1 / (1 + x))}},
      {"math.sin", {TW_AT(x.call("math.cos"))}},
      {"math.cos", {TW_AT(-x.call("math.sin"))}},
      {"math.tan", {TW_AT(1 + y * y)}},
      {"sinpi", {TW_AT(pi * x.call("cospi"))}},
      {"cospi", {TW_AT(-pi * x.call("sinpi"))}},
      {"math.asin", {TW_AT(rsqrt((1 - x) * (1 + x)))}},
      {"math.acos", {TW_AT(-rsqrt((1 - x) * (1 + x)))}},
      {"math.atan", {TW_AT(1 / (1 + x * x))}},
      {"math.atan2",
       {TW_AT(b * x.call("rhypot", b) * x.call("rhypot", b)), TW_AT(-x * x.call("rhypot", b) * x.call("rhypot", b))}},
      {"math.sinh", {TW_AT(x.call("math.cosh"))}},
      {"math.cosh", {TW_AT(x.call("math.sinh"))}},
      {"math.tanh", {TW_AT(1 - y * y)}},
      {"math.asinh", {TW_AT(x.call("rhypot", x.constant(1)))}},
      {"math.acosh", {TW_AT(rsqrt(x - 1) * rsqrt(x + 1))}},
      {"math.atanh", {TW_AT(1 / ((1 - x) * (1 + x)))}},
      {"math.erf", {TW_AT(kErfSlope * exp(-x * x))}},
      {"math.erfc", {TW_AT(-kErfSlope * exp(-x * x))}},
      {"erfcx", {TW_AT(2 * x * y - kErfSlope)}},
      {"erfinv", {TW_AT(exp(y * y) * (1 / kErfSlope))}},
      {"erfcinv", {TW_AT(exp(y * y) * (-1 / kErfSlope))}},
      {"normcdf", {TW_AT(kNormalPeak * exp(-0.5 * x * x))}},
      {"normcdfinv", {TW_AT(exp(0.5 * y * y) * (1 / kNormalPeak))}},
      {"lgamma", {TW_AT(digamma(x))}},
      {"tgamma", {TW_AT(y * digamma(x))}},
      {"j0", {TW_AT(-x.call("j1"))}},
      {"j1", {TW_AT(where(x == 0, 0.5, x.call("j0") - y / x))}},
      {"y0", {TW_AT(-x.call("y1"))}},
      {"y1", {TW_AT(x.call("y0") - y / x)}},
      {"cyl_bessel_i0", {TW_AT(x.call("cyl_bessel_i1"))}},
      {"cyl_bessel_i1", {TW_AT(where(x == 0, 0.5, x.call("cyl_bessel_i0") - y / x))}},
  };
  return kPartials;
}

#undef TW_AT

bool is_finite_constant(Value value) {
  if (auto splat = value.getDefiningOp<tile::SplatOp>()) value = splat.getSource();
  mlir::FloatAttr number;
  return mlir::matchPattern(value, mlir::m_Constant(&number)) && number.getValue().isFinite();
}

class Rules {
 public:
  Rules(Reverse& reverse, Operation* op)
      : reverse_(reverse), builder_(reverse.builder), op_(op), dy_(reverse.lazy_gradient(op->getResult(0))) {}

  bool apply() {
    if (llvm::isa<arith::AddFOp, arith::SubFOp>(op_)) {
      add(0, dy_);
      add(1, llvm::isa<arith::SubFOp>(op_) ? negated() : dy_);
    } else if (llvm::isa<arith::NegFOp>(op_)) {
      add(0, negated());
    } else if (llvm::isa<arith::ExtFOp, arith::TruncFOp, tile::ConvertOp>(op_)) {
      add(0, {builder_.convert(dy_.value, gradient_type(element_of(op_->getOperand(0)))), dy_.mask});
    } else if (llvm::isa<arith::MulFOp, mlir::math::FmaOp>(op_)) {
      product();
    } else if (auto select = llvm::dyn_cast<arith::SelectOp>(op_)) {
      const Expr dy = applied(), zero = dy.constant(0);
      add(1, {where(reverse_.primal(select.getCondition()), dy, zero).value, {}});
      add(2, {where(reverse_.primal(select.getCondition()), zero, dy).value, {}});
    } else if (llvm::isa<arith::MaxNumFOp, arith::MinNumFOp, arith::MaximumFOp, arith::MinimumFOp>(op_)) {
      extreme();
    } else {
      return function();
    }
    return true;
  }

 private:
  Expr primal(Value value) { return {&builder_, builder_.widen(reverse_.primal(value))}; }
  Expr operand(unsigned place) { return primal(op_->getOperand(place)); }
  bool is_active(unsigned place) const { return reverse_.is_active(op_->getOperand(place)); }
  void add(unsigned place, Gradient term) { reverse_.add(op_->getOperand(place), term); }
  Gradient negated() { return {builder_.make<arith::NegFOp>(dy_.value), dy_.mask}; }
  Expr applied() { return {&builder_, builder_.masked(dy_.mask, dy_.value)}; }

  void product() {
    const Expr dy{&builder_, dy_.value};
    const bool is_safe = is_finite_constant(op_->getOperand(0)) || is_finite_constant(op_->getOperand(1));
    const Value mask = is_safe ? dy_.mask : reverse_.nonzero_mask(dy_);
    if (op_->getOperand(0) == op_->getOperand(1)) {
      add(0, {((dy + dy) * operand(0)).value, mask});
    } else {
      for (const unsigned place : {0U, 1U})
        if (is_active(place)) add(place, {(dy * operand(1 - place)).value, mask});
    }
    if (op_->getNumOperands() == 3) add(2, dy_);
  }

  // Two active operands share a tie. One alone gets nothing, so that the slope of ReLU at 0 is 0.
  void extreme() {
    // The result is computed again, since one that was rounded to be saved equals neither operand.
    const Expr dy = applied(), y = operand(0).call(op_->getName().getStringRef(), operand(1));
    const Value is_tie = operand(0).compare(CmpFPredicate::OEQ, operand(1));
    const Expr share = is_active(0) && is_active(1) ? dy * 0.5 : dy.constant(0);
    for (const unsigned place : {0U, 1U}) {
      const Value is_chosen = operand(place).compare(CmpFPredicate::OEQ, y);
      add(place, {where(is_tie, share, where(is_chosen, dy, dy.constant(0))).value, {}});
    }
  }

  bool function() {
    auto called = llvm::dyn_cast<tile::MathOp>(op_);
    const auto found = partials().find(called ? called.getFunction() : op_->getName().getStringRef());
    if (found == partials().end()) return false;
    auto flags = llvm::dyn_cast<arith::ArithFastMathInterface>(op_);
    builder_.is_fast = flags && flags.getFastMathFlagsAttr() &&
                       bitEnumContainsAll(flags.getFastMathFlagsAttr().getValue(), arith::FastMathFlags::afn);
    const Point at{operand(0), operand(op_->getNumOperands() - 1), primal(op_->getResult(0))};
    // The test for zero is made afresh: in a sigmoid, the gradient has just underflowed where `exp` overflows.
    const bool is_safe = llvm::isa<arith::DivFOp>(op_) && is_finite_constant(op_->getOperand(1));
    const Expr dy = is_safe ? Expr{&builder_, dy_.value} : applied();
    const Value mask = is_safe ? dy_.mask : reverse_.nonzero_mask({dy.value, {}});
    for (const auto& [place, partial] : {std::pair{0U, found->second.first}, {1U, found->second.second}})
      if (partial != nullptr && is_active(place)) {
        // A partial may be 0 where the next factor is infinite, as when GELU's gate saturates.
        const Value term = (dy * partial(at)).value;
        add(place, is_safe ? Gradient{term, mask} : Gradient{builder_.masked(mask, term), {}});
      }
    builder_.is_fast = false;
    return true;
  }

  Reverse& reverse_;
  Builder& builder_;
  Operation* op_;
  Gradient dy_;
};

}  // namespace

bool reverse_elementwise(Reverse& reverse, Operation* op) {
  return op->getNumResults() == 1 && Rules(reverse, op).apply();
}

}  // namespace tw::autodiff
