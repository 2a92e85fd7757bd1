#include "compiler/analysis/reach/unused_divisors.h"

#include <llvm/ADT/SetVector.h>
#include <mlir/IR/Matchers.h>

#include "compiler/analysis/flows.h"
#include "dialects/tile/tile.h"

using namespace mlir;

namespace tw::compiler {
namespace {

namespace arith = mlir::arith;

/// The most that a launch says of an argument.
constexpr int64_t kGreatestDivisor = 16;

/// The result is a multiple of what all its operands are multiples of, and of no more.
bool keepsCommonDivisor(Operation* op) {
  return isa<arith::AddIOp, arith::SubIOp, arith::MinSIOp, arith::MaxSIOp, arith::MinUIOp, arith::MaxUIOp,
             arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp, tile::ItemOp, tile::ReshapeOp>(op);
}

bool isOdd(Value value) {
  APInt constant;
  return matchPattern(value, m_ConstantInt(&constant)) && constant[0];
}

bool isQuotient(Operation* op) {
  return isa<arith::DivSIOp, arith::DivUIOp, arith::CeilDivSIOp, arith::CeilDivUIOp, arith::FloorDivSIOp>(op);
}

/// Follows an argument's divisibility through the values that inherit it, to where it is of use.
class DivisorUses {
 public:
  explicit DivisorUses(func::FuncOp kernel) : kernel(kernel) {
    kernel.walk<WalkOrder::PreOrder>([&](Operation* op) {
      forEachFlow(op, [&](OpOperand& operand, Value to) { flows[&operand].push_back(to); });
      const auto isUnknown = [&](Value operand) { return withoutDivisor.contains(operand) || isOdd(operand); };
      const bool isFlag = op->getNumResults() == 1 && op->getResult(0).getType().isInteger(1);
      if (isFlag || isa<tile::LoadOp, tile::LoadViewOp, tile::ProgramIdOp, tile::NumProgramsOp>(op) ||
          (keepsCommonDivisor(op) && llvm::any_of(op->getOperands(), isUnknown)))
        withoutDivisor.insert(op->getResult(0));
    });
  }

  /// The strides that would make it of use by being 1, or nothing if it is of use in any case.
  std::optional<std::vector<unsigned>> stridesThatNeed(Value argument) {
    reached.clear();
    strides.clear();
    reached.insert(argument);
    for (size_t i = 0; i < reached.size(); ++i)
      for (OpOperand& use : reached[i].getUses())
        if (needsDivisor(use)) return std::nullopt;
    return std::vector(strides.begin(), strides.end());
  }

 private:
  bool needsDivisor(OpOperand& use) {
    Operation* op = use.getOwner();
    if (auto load = dyn_cast<tile::LoadViewOp>(op)) return viewNeeds(load, load.getType(), use);
    if (auto store = dyn_cast<tile::StoreViewOp>(op)) return viewNeeds(store, store.getValue().getType(), use);
    if (isa<tile::AddPtrOp, tile::IntToPtrOp>(op)) return true;
    // A comparison is constant only over runs that divide both sides.
    if (isa<arith::CmpIOp>(op) && withoutDivisor.contains(op->getOperand(1 - use.getOperandNumber()))) return false;
    // On tiles, these give masks and indices that are constant or contiguous in runs of the divisor.
    if (isa<arith::CmpIOp, arith::RemSIOp, arith::RemUIOp>(op) || isQuotient(op))
      if (llvm::any_of(tile::shapeOf(op->getResult(0).getType()), [](int64_t extent) { return extent > 1; }))
        return true;
    passOn(use);
    return false;
  }

  /// A vector runs only along a dimension whose stride is 1, so only there can its edge cut one.
  template <class ViewOp>
  bool viewNeeds(ViewOp view, Type box, OpOperand& use) {
    if (llvm::is_contained(view.getStrides(), use.get()) || llvm::is_contained(view.getOffsets(), use.get()))
      return true;
    for (auto [size, stride, extent] : llvm::zip(view.getSizes(), view.getStrides(), tile::shapeOf(box))) {
      if (size != use.get() || extent == 1) continue;
      const auto argument = dyn_cast<BlockArgument>(stride);
      if (argument && argument.getOwner() == &kernel.front()) {
        strides.insert(argument.getArgNumber());
      } else if (!matchPattern(stride, m_Constant()) || matchPattern(stride, m_One())) {
        return true;
      }
    }
    return false;
  }

  void passOn(OpOperand& use) {
    Operation* op = use.getOwner();
    if (const auto found = flows.find(&use); found != flows.end()) {
      reached.insert_range(found->second);
    } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
      if (&use != &loop.getUpperBoundMutable()) reached.insert(loop.getInductionVar());
    } else if (inheritsDivisor(use)) {
      for (const Value result : op->getResults())
        if (getElementTypeOrSelf(result).isInteger() && !withoutDivisor.contains(result)) reached.insert(result);
    }
  }

  static bool inheritsDivisor(OpOperand& use) {
    Operation* op = use.getOwner();
    if (isa<tile::ViewPlaceOp>(op)) return use.getOperandNumber() == 0;
    if (!isQuotient(op)) return !isa<arith::CmpIOp>(op);
    APInt divisor;
    return matchPattern(op->getOperand(1), m_ConstantInt(&divisor)) && divisor.abs().ult(kGreatestDivisor);
  }

  func::FuncOp kernel;
  DenseMap<OpOperand*, SmallVector<Value, 2>> flows;
  /// Nothing is known to divide these, whatever the arguments are.
  DenseSet<Value> withoutDivisor;
  llvm::SetVector<Value> reached;
  llvm::SetVector<unsigned> strides;
};

}  // namespace

std::vector<std::pair<unsigned, std::vector<unsigned>>> unusedDivisorsOf(func::FuncOp kernel,
                                                                         ArrayRef<unsigned> candidates) {
  DivisorUses uses(kernel);
  std::vector<std::pair<unsigned, std::vector<unsigned>>> unused;
  for (const unsigned candidate : candidates)
    if (auto strides = uses.stridesThatNeed(kernel.getArgument(candidate)))
      unused.emplace_back(candidate, std::move(*strides));
  return unused;
}

}  // namespace tw::compiler
