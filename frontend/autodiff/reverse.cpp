#include "frontend/autodiff/reverse.h"

#include <fmt/format.h>
#include <llvm/ADT/SetVector.h>

#include "frontend/autodiff/markers.h"

namespace tw::autodiff {
namespace {

namespace arith = mlir::arith;
namespace scf = mlir::scf;

constexpr std::string_view kCure =
    "\n  give it a rule with tw::custom_vjp, or make it a constant with tw::stop_gradient";

[[noreturn]] void refuse_without_rule(Operation* op) {
  const char* what = llvm::isa<tile::InlinePtxOp>(op)       ? "inline PTX"
                     : llvm::isa<tile::ClusterGatherOp>(op) ? "an exchange within a cluster"
                     : llvm::isa<scf::WhileOp>(op)          ? "a while loop, or a loop with tw::break_if"
                                                            : "a float that is computed from the bits of another";
  refuse(op, fmt::format("cannot differentiate {}{}", what, kCure));
}

Operation* gradient_marker_of(Operation* custom) {
  return *llvm::find_if(custom->getUsers(), [](Operation* user) { return marker_of(user) == Marker::gradient; });
}

bool is_elementwise(mlir::Block& rule) {
  return llvm::all_of(rule.without_terminator(), [](Operation& op) {
    return op.hasTrait<mlir::OpTrait::Elementwise>() || marker_of(&op) ||
           llvm::isa<tile::SplatOp, arith::ConstantOp>(op);
  });
}

}  // namespace

Operation* Derivation::copy(Operation* op) {
  // MLIR would drop the arguments that an earlier copy has mapped.
  op->walk([&](mlir::Block* block) {
    for (const Value argument : block->getArguments()) primals.erase(argument);
  });
  Operation* made = builder.clone(*op, primals);
  op->walk([&](Operation* each) { note_copy(each, primals.lookup(each)); });
  return made;
}

void Derivation::replay(Operation* op) {
  copy(op);
  op->walk<mlir::WalkOrder::PreOrder>([&](Operation* original) {
    if (is_rule(original)) return mlir::WalkResult::skip();
    if (original->getNumRegions() > 0 || mlir::isMemoryEffectFree(original) || is_kept(original) ||
        (mlir::wouldOpBeTriviallyDead(original) && is_memory_unchanged()))
      return mlir::WalkResult::advance();
    Operation* made = primals.lookup(original);
    if (made->getNumResults() > 0) {
      Builder before(made->getLoc(), made);
      Operation* missing = mark(before, Marker::unrepeatable, {}, made->getResultTypes());
      made->replaceAllUsesWith(missing);
      primals.map(original->getResults(), missing->getResults());
    }
    made->erase();
    return mlir::WalkResult::advance();
  });
}

void Reverse::add(Value value, Gradient term) {
  if (!is_active(value)) return;
  Gradient& total = gradients_[value];
  if (!total.value) {
    total = term;
  } else if (total.mask == term.mask) {
    total.value = builder.make<arith::AddFOp>(total.value, term.value);
  } else {
    const Value before = builder.masked(total.mask, total.value);
    total = {builder.add(before, builder.masked(term.mask, term.value)), {}};
  }
}

Value Reverse::gradient(Value value) {
  const Gradient total = lazy_gradient(value);
  return total.value ? builder.masked(total.mask, total.value) : builder.constant(gradient_type(value.getType()), 0);
}

Value Reverse::nonzero_mask(const Gradient& gradient) {
  return gradient.mask || !derivation.has_strong_zeros ? gradient.mask : builder.is_nonzero(gradient.value);
}

void Reverse::run(Ops ops) {
  // New ops may follow these in their block.
  const auto all = llvm::map_to_vector(ops, [](Operation& op) { return &op; });
  for (Operation* op : llvm::reverse(all)) visit(op);
}

void Reverse::visit(Operation* op) {
  const auto find_output = [&](Operation* inner) {
    const bool is_needed = derivation.is_output(inner) && is_active(inner->getOperand(0));
    return is_needed ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  };
  if (llvm::none_of(op->getResults(), [&](Value result) { return has_gradient(result); }) &&
      !op->walk(find_output).wasInterrupted())
    return;
  builder.setLoc(op->getLoc());
  if (derivation.is_output(op)) {
    const Value dy = builder.widen(derivation.output_gradient(op));
    // With no padding to hide, a mask that is all true spares the multiplications their tests for zero.
    const Type mask = tile::withElement(dy.getType(), builder.getI1Type());
    return add(op->getOperand(0), {dy, derivation.is_stored_whole(op) ? builder.constant(mask, 1) : Value()});
  }
  if (auto branch = llvm::dyn_cast<scf::IfOp>(op)) return visit_branch(branch);
  if (auto loop = llvm::dyn_cast<scf::ForOp>(op)) return visit_loop(loop);
  if (llvm::isa<tile::LoadOp, tile::LoadViewOp>(op)) return visit_load(op);
  if (const std::optional<Marker> marker = marker_of(op)) {
    for (auto [operand, result] : llvm::zip(op->getOperands(), op->getResults()))
      if (has_gradient(result)) add(operand, lazy_gradient(result));
    if (marker == Marker::tap) add(op->getOperand(1), lazy_gradient(op->getResult(0)));
    if (marker == Marker::custom) visit_custom(op);
    return;
  }
  if (!reverse_shape_op(*this, op) && !reverse_reduction(*this, op) && !reverse_elementwise(*this, op))
    refuse_without_rule(op);
}

Values Reverse::outside(Operation* op) const {
  Values values;
  for (Value value : gradients_.keys())
    if (Operation* around = value.getParentBlock()->getParentOp(); around == nullptr || !op->isAncestor(around))
      values.push_back(value);
  return values;
}

void Reverse::visit_branch(scf::IfOp branch) {
  mlir::Region draft;
  mlir::Block* blocks[] = {&draft.emplaceBlock(), &draft.emplaceBlock()};
  Reverse sides[] = {Reverse(derivation), Reverse(derivation)};
  const mlir::OpBuilder::InsertPoint after = builder.saveInsertionPoint();
  llvm::SetVector<Value> used;
  for (auto [region, block, side] : llvm::zip(branch->getRegions(), blocks, sides)) {
    if (region.empty()) continue;
    builder.setInsertionPointToEnd(block);
    for (Operation& op : region.front().without_terminator()) derivation.replay(&op);
    for (auto [yielded, result] : llvm::zip(region.front().back().getOperands(), branch.getResults()))
      if (has_gradient(result)) side.add(yielded, lazy_gradient(result));
    side.run(region.front().without_terminator());
    used.insert_range(side.outside(branch));
  }
  builder.setLoc(branch.getLoc());
  for (auto [block, side] : llvm::zip(blocks, sides)) {
    builder.setInsertionPointToEnd(block);
    builder.make<scf::YieldOp>(llvm::map_to_vector(used, [&own = side](Value value) { return own.gradient(value); }));
  }
  builder.restoreInsertionPoint(after);
  Operation* made = builder.with_regions(scf::IfOp::getOperationName(), primal(branch.getCondition()),
                                         blocks[0]->back().getOperandTypes(), blocks);
  for (auto [value, result] : llvm::zip(used, made->getResults())) add(value, result);
}

// Each iteration's terms get the gradients of the sums, so the new loop runs in the order of the old.
void Reverse::visit_loop(scf::ForOp loop) {
  mlir::Region draft;
  mlir::Block* block = &draft.emplaceBlock();
  Reverse body(derivation);
  Values operands{primal(loop.getLowerBound()), primal(loop.getUpperBound()), primal(loop.getStep())};
  derivation.primals.map(loop.getInductionVar(), block->addArgument(builder.getI64Type(), loop.getLoc()));
  llvm::SmallVector<mlir::BlockArgument> recurrences;
  llvm::SmallVector<std::pair<Value, Value>> seeds;
  for (auto [carried, start, yielded, result] :
       llvm::zip(loop.getRegionIterArgs(), loop.getInitArgs(), loop.getYieldedValues(), loop.getResults())) {
    if (is_accumulator(carried)) {
      derivation.primals.map(carried, primal(start));
      if (!has_gradient(result)) continue;
      seeds.emplace_back(yielded, gradient(result));
      add(start, seeds.back().second);
    } else {
      recurrences.push_back(carried);
      operands.push_back(primal(start));
      derivation.primals.map(carried, block->addArgument(carried.getType(), loop.getLoc()));
    }
  }

  const mlir::OpBuilder::InsertPoint after = builder.saveInsertionPoint();
  builder.setInsertionPointToEnd(block);
  for (Operation& op : loop.getBody()->without_terminator()) derivation.replay(&op);
  Values ends = llvm::map_to_vector(
      recurrences, [&](mlir::BlockArgument carried) { return primal(loop.getTiedLoopYieldedValue(carried)->get()); });
  for (const auto& [yielded, seed] : seeds) body.add(yielded, seed);
  body.run(loop.getBody()->without_terminator());
  for (const mlir::BlockArgument carried : recurrences)
    if (body.has_gradient(carried) || has_gradient(loop.getTiedLoopResult(carried)))
      refuse(loop, fmt::format("cannot differentiate this loop, which does more with a carried tile than add to it\n"
                               "  write a recurrence with tw::scan, or unroll it with a plain C++ loop; or{}",
                               kCure.substr(2)));

  builder.setLoc(loop.getLoc());
  const Values used = body.outside(loop);
  for (const Value value : used) {
    const Value total = block->addArgument(gradient_type(value.getType()), loop.getLoc());
    ends.push_back(builder.make<arith::AddFOp>(total, body.gradient(value)));
  }
  builder.make<scf::YieldOp>(ends);
  builder.restoreInsertionPoint(after);
  for (const Value value : used) operands.push_back(builder.constant(gradient_type(value.getType()), 0));
  Operation* made =
      builder.with_regions(scf::ForOp::getOperationName(), operands, mlir::ValueRange(ends).getTypes(), block);
  for (auto [value, result] : llvm::zip(used, made->getResults().take_back(used.size()))) add(value, result);
}

void Reverse::visit_custom(Operation* custom) {
  Operation* marker = gradient_marker_of(custom);
  mlir::Block& rule = *marker->getBlock();
  for (auto [stand_in, output] : llvm::zip(marker->getResults(), custom->getResults()))
    derivation.primals.map(stand_in, gradient(output));
  const Value dy = primal(marker->getResult(0));
  const Value mask = custom->getNumResults() == 1 && is_elementwise(rule) ? nonzero_mask({dy, {}}) : Value();
  for (Operation& op : rule.without_terminator())
    if (&op != marker) derivation.copy(&op);
  for (auto [input, term] :
       llvm::zip(custom->getOperands().drop_front(custom->getNumResults()), rule.back().getOperands()))
    add(input, {primal(term), shape_of(term) == shape_of(dy) ? mask : Value()});
}

void Reverse::visit_load(Operation* load) {
  const Value total = gradient(load->getResult(0));
  if (auto view = llvm::dyn_cast<tile::LoadViewOp>(load); view && is_active(view.getFill()))
    refuse(load, "cannot differentiate the fill of a view's load\n  choose that value with tw::where");
  if (auto masked = llvm::dyn_cast<tile::LoadOp>(load); masked && is_active(masked.getOther())) {
    const Value zero = builder.constant(total.getType(), 0);
    add(masked.getOther(), builder.make<arith::SelectOp>(primal(masked.getMask()), zero, total));
  }
  if (is_active(load->getOperand(0))) derivation.add_to_memory(load, total);
}

}  // namespace tw::autodiff
