#include "frontend/autodiff/activity.h"

#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

#include "frontend/autodiff/markers.h"

namespace tw::autodiff {
namespace {

namespace arith = mlir::arith;
namespace math = mlir::math;
namespace scf = mlir::scf;

bool is_piecewise_constant(Operation* op) {
  if (auto function = llvm::dyn_cast<tile::MathOp>(op)) return function.getFunction() == "logb";
  return llvm::isa<arith::CmpFOp, arith::CmpIOp, arith::FPToSIOp, arith::FPToUIOp, math::FloorOp, math::CeilOp,
                   math::TruncOp, math::RoundOp, math::RoundEvenOp>(op);
}

/// The operands that are not conditions, indices or offsets.
Values data_operands(Operation* op) {
  if (llvm::isa<arith::SelectOp>(op)) return op->getOperands().drop_front();
  if (llvm::isa<tile::GatherOp, tile::AddPtrOp, math::CopySignOp>(op)) return {op->getOperand(0)};
  Values data;
  if (auto load = llvm::dyn_cast<tile::LoadOp>(op)) data = {load.getPointers(), load.getOther()};
  if (auto load = llvm::dyn_cast<tile::LoadViewOp>(op)) data = {load.getBase(), load.getFill()};
  return data.empty() ? Values(op->getOperands()) : data;
}

/// The value that has this use's operand as a term, if there is one.
Value sum_with(mlir::OpOperand& use) {
  Operation* user = use.getOwner();
  const unsigned place = use.getOperandNumber();
  if (llvm::isa<arith::AddFOp>(user) || (llvm::isa<arith::SubFOp>(user) && place == 0) ||
      (llvm::isa<tile::DotOp, math::FmaOp>(user) && place == 2) || (marker_of(user) == Marker::tap && place == 0))
    return user->getResult(0);
  if (llvm::isa<scf::YieldOp>(user) && llvm::isa<scf::IfOp>(user->getParentOp()))
    return user->getParentOp()->getResult(place);
  auto loop = llvm::dyn_cast<scf::ForOp>(user);
  return loop && is_accumulator(loop.getTiedLoopRegionIterArg(&use)) ? loop.getTiedLoopResult(&use) : Value();
}

}  // namespace

void Activity::spread(Ops ops) {
  for (Operation& op : ops) visit(&op);
}

void Activity::follow(mlir::ValueRange from, mlir::ValueRange to) {
  for (auto [source, target] : llvm::zip(from, to))
    if (contains(source)) insert(target);
}

void Activity::visit(Operation* op) {
  const std::optional<Marker> marker = marker_of(op);
  if (marker == Marker::stop || is_rule(op) || is_piecewise_constant(op)) return;
  if (marker == Marker::copy) return follow(op->getOperands(), op->getResults());

  if (llvm::isa<scf::IfOp>(op)) {
    for (mlir::Region& side : op->getRegions()) {
      if (side.empty()) continue;
      spread(side.front());
      follow(side.front().back().getOperands(), op->getResults());
    }
  } else if (auto loop = llvm::dyn_cast<mlir::LoopLikeOpInterface>(op)) {
    // The test of an scf.while passes on all that it carries.
    mlir::Block& body = op->getRegions().back().front();
    const auto carried = body.getArguments().take_back(op->getNumResults());
    const auto count = [&] { return llvm::count_if(carried, [&](Value value) { return contains(value); }); };
    follow(loop.getInits(), carried);
    for (int64_t before = -1; before != count(); follow(body.back().getOperands(), carried)) {
      before = count();
      spread(body);
    }
    follow(carried, op->getResults());
  } else {
    Values sources = data_operands(op);
    op->walk([&](Operation* inner) {
      if (inner != op) llvm::append_range(sources, inner->getOperands());
    });
    llvm::erase_if(sources, [&](Value source) { return !contains(source); });
    // The index that a combiner chooses beside a float is piecewise constant.
    const bool keeps_to_floats =
        op->getNumRegions() > 0 && llvm::all_of(sources, [](Value source) { return element_of(source).isFloat(); });
    for (const Value result : op->getResults())
      if (!sources.empty() && (!keeps_to_floats || element_of(result).isFloat())) insert(result);
  }
}

bool is_accumulator(mlir::BlockArgument carried) {
  auto loop = llvm::cast<scf::ForOp>(carried.getOwner()->getParentOp());
  mlir::OpOperand* last = loop.getTiedLoopYieldedValue(carried);
  llvm::SmallDenseMap<Value, unsigned> arrivals{{carried, 1}};
  for (Values waiting{carried}; !waiting.empty();) {
    for (mlir::OpOperand& use : waiting.pop_back_val().getUses()) {
      if (&use == last) continue;
      const Value sum = sum_with(use);
      if (!sum) return false;
      if (++arrivals[sum] == 1) waiting.push_back(sum);
    }
  }
  // It must be a term exactly once, whichever side of a branch runs.
  return arrivals.contains(last->get()) && llvm::all_of(arrivals, [](const auto& entry) {
           return entry.second == (entry.first.template getDefiningOp<scf::IfOp>() ? 2U : 1U);
         });
}

}  // namespace tw::autodiff
