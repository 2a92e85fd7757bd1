#include "frontend/autodiff/backward/positions.h"

#include <mlir/IR/Matchers.h>

namespace tw::autodiff {
namespace {

namespace arith = mlir::arith;

/// Beyond this a number counts as unknown, so that no sum or product here overflows.
constexpr int64_t kLimit = int64_t{1} << 44;

bool is_within_limit(__int128 number) { return number > -kLimit && number < kLimit; }

bool is_identity(Operation* op) {
  if (llvm::isa<arith::ExtSIOp, arith::ExtUIOp>(op))
    return op->getOperand(0).getType().isInteger(1) == llvm::isa<arith::ExtUIOp>(op);
  return llvm::isa<tile::AssumeOp, tile::ViewPlaceOp>(op);
}

/// Bools are 0 and 1.
std::optional<int64_t> fold(Operation* op, llvm::ArrayRef<int64_t> x) {
  if (is_identity(op)) return x[0];
  if (llvm::isa<arith::TruncIOp>(op) && op->getResult(0).getType().isInteger(32) && x[0] == static_cast<int32_t>(x[0]))
    return x[0];
  const Type type = op->getOperand(0).getType();
  if (x.size() != 2 || !(type.isInteger(64) || type.isInteger(32) || type.isInteger(1))) return {};
  const int64_t a = x[0], b = x[1];
  const auto if_fits = [&](__int128 result) {
    const bool fits = type.isInteger(64) ? is_within_limit(result) : result == static_cast<int32_t>(result);
    return fits ? std::optional(static_cast<int64_t>(result)) : std::nullopt;
  };
  if (auto compare = llvm::dyn_cast<arith::CmpIOp>(op))
    return applyCmpPredicate(compare.getPredicate(), llvm::APInt(64, a, true), llvm::APInt(64, b, true));
  if (llvm::isa<arith::AddIOp>(op)) return if_fits(__int128{a} + b);
  if (llvm::isa<arith::SubIOp>(op)) return if_fits(__int128{a} - b);
  if (llvm::isa<arith::MulIOp>(op)) return if_fits(__int128{a} * b);
  if (llvm::isa<arith::ShLIOp>(op) && b >= 0 && b < 32) return if_fits(__int128{a} * (int64_t{1} << b));
  if (llvm::isa<arith::DivSIOp>(op) && b > 0) return a / b;
  if (llvm::isa<arith::RemSIOp>(op) && b > 0) return a % b;
  if (llvm::isa<arith::MinSIOp>(op)) return std::min(a, b);
  if (llvm::isa<arith::MaxSIOp>(op)) return std::max(a, b);
  if (llvm::isa<arith::AndIOp>(op)) return a & b;
  if (llvm::isa<arith::OrIOp>(op)) return a | b;
  if (llvm::isa<arith::XOrIOp>(op)) return a ^ b;
  if (llvm::isa<arith::ShRSIOp>(op) && b >= 0 && b < 64) return a >> b;
  return {};
}

/// `a + factor * b`.
std::optional<Linear> add_multiple(Linear a, int64_t factor, const Linear& b) {
  bool fits = true;
  const auto add = [&](int64_t& to, int64_t term) {
    const __int128 sum = to + __int128{factor} * term;
    fits &= is_within_limit(sum);
    to = static_cast<int64_t>(sum);
  };
  add(a.shift, b.shift);
  for (const auto& [variable, coefficient] : b.terms) add(a.terms[variable], coefficient);
  a.terms.remove_if([](const auto& term) { return term.second == 0; });
  return fits ? std::optional(a) : std::nullopt;
}

}  // namespace

bool Linear::operator==(const Linear& other) const {
  return shift == other.shift && std::ranges::is_permutation(terms, other.terms);
}

Interval Positions::interval(const Linear& form) const {
  Interval all{form.shift, form.shift};
  for (const auto& [variable, coefficient] : form.terms)
    (coefficient < 0 ? all.min : all.max) += coefficient * (count(variable) - 1);
  return all;
}

std::optional<Linear> Positions::linear(Value value) {
  if (const auto found = known_.find(value); found != known_.end()) return found->second;
  std::optional<Linear> form = value.getType().isInteger() ? compute(value) : std::nullopt;
  const auto is_small = [&](const auto& term) { return is_within_limit(__int128{term.second} * count(term.first)); };
  if (form && (!is_within_limit(form->shift) || !llvm::all_of(form->terms, is_small))) form.reset();
  return known_[value] = form;
}

std::optional<int64_t> Positions::number(Value value) {
  const std::optional<Linear> form = linear(value);
  return form && form->terms.empty() ? std::optional(form->shift) : std::nullopt;
}

std::optional<int64_t> Positions::trip_count(mlir::scf::ForOp loop) {
  const auto lower = linear(loop.getLowerBound()), upper = linear(loop.getUpperBound());
  const auto length = lower && upper ? add_multiple(*upper, -1, *lower) : std::nullopt;
  if (!length || !length->terms.empty() || !linear(loop.getInductionVar())) return {};
  return count(loop.getInductionVar());
}

std::optional<Linear> Positions::compute_counter(mlir::scf::ForOp loop) {
  const auto lower = linear(loop.getLowerBound()), upper = linear(loop.getUpperBound());
  const std::optional<int64_t> step = number(loop.getStep());
  const auto length = lower && upper ? add_multiple(*upper, -1, *lower) : std::nullopt;
  if (!length || !step || *step < 1) return {};
  const int64_t iterations = std::max<int64_t>(llvm::divideCeilSigned(interval(*length).max, *step), 0);
  counts_[loop.getInductionVar()] = iterations;
  Linear counter = *lower;
  if (iterations > 1) counter.terms[loop.getInductionVar()] = *step;
  return counter;
}

std::optional<Linear> Positions::compute(Value value) {
  if (auto loop = mlir::scf::getForInductionVarOwner(value)) return compute_counter(loop);
  if (const auto found = numbers_.find(value); found != numbers_.end()) {
    consulted.insert(value);
    return Linear{found->second};
  }
  if (counts_.contains(value)) {
    Linear axis;
    if (count(value) > 1) axis.terms[value] = 1;
    return axis;
  }
  if (llvm::APInt bits; mlir::matchPattern(value, mlir::m_ConstantInt(&bits)))
    return Linear{bits.getBitWidth() == 1 ? int64_t{bits.isOne()} : bits.getSExtValue()};
  Operation* op = value.getDefiningOp();
  if (op == nullptr || !op->hasTrait<mlir::OpTrait::Elementwise>()) return {};
  if (is_identity(op)) return linear(op->getOperand(0));
  if (llvm::isa<arith::SelectOp>(op)) {
    const std::optional<int64_t> holds = number(op->getOperand(0));
    return holds ? linear(op->getOperand(*holds != 0 ? 1 : 2)) : std::nullopt;
  }

  llvm::SmallVector<Linear, 2> x;
  for (const Value operand : op->getOperands()) {
    const std::optional<Linear> form = linear(operand);
    if (!form) return {};
    x.push_back(*form);
  }
  if (llvm::isa<arith::TruncIOp>(op)) {
    const Interval all = interval(x[0]);
    return value.getType().isInteger(32) && all.min >= 0 && all.max <= INT32_MAX ? std::optional(x[0]) : std::nullopt;
  }
  if (x.size() != 2) return {};
  if (x[0].terms.empty() && x[1].terms.empty()) {
    const std::optional<int64_t> folded = fold(op, {x[0].shift, x[1].shift});
    return folded ? std::optional(Linear{*folded}) : std::nullopt;
  }
  if (!op->getOperand(0).getType().isInteger(64)) return {};
  if (llvm::isa<arith::AddIOp, arith::SubIOp>(op))
    return add_multiple(x[0], llvm::isa<arith::AddIOp>(op) ? 1 : -1, x[1]);
  if (llvm::isa<arith::MulIOp>(op) && x[0].terms.empty()) return add_multiple({}, x[0].shift, x[1]);
  if (llvm::isa<arith::MulIOp>(op) && x[1].terms.empty()) return add_multiple({}, x[1].shift, x[0]);

  // What remains is linear only if the operands keep their order.
  const std::optional<Linear> difference = add_multiple(x[0], -1, x[1]);
  if (!difference) return {};
  const Interval gap = interval(*difference);
  if (llvm::isa<arith::MinSIOp, arith::MaxSIOp>(op) && (gap.min >= 0 || gap.max <= 0))
    return x[(gap.min >= 0) == llvm::isa<arith::MaxSIOp>(op) ? 0 : 1];
  auto compare = llvm::dyn_cast<arith::CmpIOp>(op);
  using enum arith::CmpIPredicate;
  if (compare && llvm::is_contained({slt, sle, sgt, sge}, compare.getPredicate()) &&
      fold(op, {gap.min, 0}) == fold(op, {gap.max, 0}))
    return Linear{*fold(op, {gap.min, 0})};
  return {};
}

std::optional<int64_t> Positions::evaluate(Value value, Numbers& known) {
  if (const auto found = known.find(value); found != known.end()) return found->second;
  if (const std::optional<int64_t> constant = number(value)) return constant;
  if (llvm::APInt bits; mlir::matchPattern(value, mlir::m_ConstantInt(&bits))) return bits.getSExtValue();
  Operation* op = value.getDefiningOp();
  if (op == nullptr || !op->hasTrait<mlir::OpTrait::Elementwise>() || !value.getType().isInteger()) return {};
  llvm::SmallVector<int64_t, 2> x;
  for (const Value operand : op->getOperands()) {
    const std::optional<int64_t> own = evaluate(operand, known);
    if (!own) return {};
    if (llvm::isa<arith::SelectOp>(op)) return evaluate(op->getOperand(*own != 0 ? 1 : 2), known);
    x.push_back(*own);
  }
  const std::optional<int64_t> result = fold(op, x);
  if (result) known[value] = *result;
  return result;
}

}  // namespace tw::autodiff
