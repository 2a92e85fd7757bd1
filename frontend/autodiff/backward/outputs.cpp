#include "frontend/autodiff/backward/outputs.h"

#include <fmt/format.h>

#include "frontend/autodiff/backward/accesses.h"
#include "frontend/autodiff/markers.h"

namespace tw::autodiff {
namespace {

namespace scf = mlir::scf;

bool adds(const Access& store) { return llvm::cast<tile::StoreViewOp>(store.op).getAdds(); }

std::vector<Access> stores_to(Forward& forward, llvm::function_ref<bool(int)> is_wanted) {
  std::vector<Access> stores;
  forward.main.body->walk([&](tile::StoreViewOp store) {
    if (const auto output = forward.operand_of(store.getBase()); output && is_wanted(*output))
      stores.emplace_back(forward, store);
  });
  return stores;
}

bool may_repeat(const Forward& forward, const Access& store) {
  const auto owners = owners_of(forward.positions, store);
  Values doubtful(forward.main.axes);
  llvm::append_range(doubtful, store.loops);
  llvm::erase_if(doubtful, [&](Value variable) { return owners.lookup(variable) == 1; });
  if (doubtful.empty()) return false;
  if (const std::optional<bool> repeats = store.repeats_an_element(forward.main.axes)) return *repeats;
  // Data that differ from program to program are trusted to keep them apart, as the forward kernel needs too. A loop
  // may well store to one place again, so for its iterations a condition is not enough.
  const auto deciding = sources_of(store.unknowns), placing = sources_of(store.op->getOperands().drop_front());
  return !llvm::all_of(doubtful, [&](Value variable) {
    return deciding.contains(variable) && (!llvm::is_contained(store.loops, variable) || placing.contains(variable));
  });
}

bool may_meet(const Forward& forward, const Access& a, const Access& b) {
  if (a.op == b.op || a.operand != b.operand || a.is_apart_from(b)) return false;
  if (!scf::insideMutuallyExclusiveBranches(a.op, b.op)) return true;
  // Another iteration may take the other side.
  const auto owners = owners_of(forward.positions, {a, b});
  return llvm::any_of(
      a.loops, [&](Value counter) { return llvm::is_contained(b.loops, counter) && owners.lookup(counter) != 1; });
}

/// The values whose elements may reach other places of a tile, as in a reduction.
llvm::SetVector<Value> mixed_values(mlir::Block& body) {
  Values operands;
  body.walk([&](Operation* op) {
    if (!op->hasTrait<mlir::OpTrait::Elementwise>() && !marker_of(op) &&
        !llvm::isa<tile::StoreViewOp, scf::IfOp, scf::YieldOp>(op))
      llvm::append_range(operands, op->getOperands());
  });
  return sources_of(operands);
}

}  // namespace

void check_outputs(Forward& forward) {
  const auto stores = stores_to(forward, [&](int output) { return forward.gradient_of(output).has_value(); });
  for (auto [number, store] : llvm::enumerate(stores)) {
    const auto overlaps = [&, &own = store](const Access& other) {
      return !(adds(own) && adds(other)) && may_meet(forward, own, other);
    };
    if ((!adds(store) && may_repeat(forward, store)) ||
        llvm::any_of(llvm::ArrayRef(stores).take_front(number), overlaps))
      refuse(store.op,
             fmt::format("cannot differentiate this store, since an element of argument {} may be stored twice\n"
                         "  each must come from one store, in one program and one iteration",
                         forward.operands[store.operand].value.parameter + 1));
  }
}

llvm::DenseSet<Operation*> readable_stores(Forward& forward) {
  const auto stores = stores_to(forward, [&](int output) { return forward.operands[output].is_saved; });
  const auto mixed = mixed_values(*forward.main.body);
  llvm::DenseSet<Operation*> readable;
  for (const Access& store : stores) {
    Value tile = store.op->getOperand(0);
    if (store.op->getBlock() != forward.main.body || adds(store) || tile::isFp8(tile.getType()) ||
        llvm::any_of(stores, [&](const Access& other) { return may_meet(forward, store, other); }))
      continue;
    if (auto rounded = tile.getDefiningOp<mlir::arith::TruncFOp>()) tile = rounded.getIn();
    // What overhangs the view was not stored.
    if (store.is_inside() || !mixed.contains(tile)) readable.insert(store.op);
  }
  return readable;
}

}  // namespace tw::autodiff
