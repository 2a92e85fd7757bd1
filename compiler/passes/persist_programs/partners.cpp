#include "compiler/passes/persist_programs/partners.h"

using namespace mlir;

namespace tw::compiler {
namespace {

/// Computes scalars as the program at another place does.
class OtherProgram {
 public:
  explicit OtherProgram(const Place& place) : place(place) {}

  /// Each new op follows its original, so that it runs as often.
  Value operator()(Value value) {
    Operation* op = value.getDefiningOp();
    if (!op) return value;
    if (auto id = dyn_cast<tile::ProgramIdOp>(op)) return place[id.getAxis()];
    if (const Value known = values.lookup(value)) return known;
    const auto operands = llvm::map_to_vector(op->getOperands(), std::ref(*this));
    if (llvm::equal(operands, op->getOperands())) return values[value] = value;
    Rewriter after(op->getNextNode());
    Operation* copy = after.clone(*op);
    copy->setOperands(operands);
    return values[value] = copy->getResult(cast<OpResult>(value).getResultNumber());
  }

 private:
  Place place;
  DenseMap<Value, Value> values;
};

/// True only if two programs' values are equal. Selects are compared by their parts, which spares a loop the work.
Value agree(Rewriter& rewriter, ValueRange ours, ValueRange theirs) {
  Value all = rewriter.integer(rewriter.getI1Type(), 1);
  for (auto [a, b] : llvm::zip(ours, theirs)) {
    if (a == b) continue;
    auto left = a.getDefiningOp<arith::SelectOp>(), right = b.getDefiningOp<arith::SelectOp>();
    all = rewriter.both(all, left && right ? agree(rewriter, left->getOperands(), right->getOperands())
                                           : arith::CmpIOp::create(rewriter, arith::CmpIPredicate::eq, a, b));
  }
  return all;
}

}  // namespace

void findPartners(ArrayRef<tgpu::LoadTensorOp> loads, ArrayRef<Place> others) {
  auto programs = llvm::map_to_vector<3>(others, [](const Place& place) { return OtherProgram(place); });
  for (tgpu::LoadTensorOp load : loads) {
    const auto boxes = llvm::map_to_vector(
        programs, [&](OtherProgram& other) { return llvm::map_to_vector(load.getCoordinates(), std::ref(other)); });
    Rewriter rewriter(load);
    const auto choose = [&](Value condition, Value chosen, Value otherwise) -> Value {
      return arith::SelectOp::create(rewriter, condition, chosen, otherwise);
    };
    const auto bits = [&](int64_t value) { return rewriter.integer(rewriter.getI32Type(), value); };
    Value partner = bits(0);
    // The choice must be mutual, and the further program too prefers its neighbour.
    if (boxes.size() > 1)
      partner = choose(agree(rewriter, boxes[1], boxes[2]), partner,
                       choose(agree(rewriter, load.getCoordinates(), boxes[1]), bits(2), partner));
    load.getPartnerMutable().assign(choose(agree(rewriter, load.getCoordinates(), boxes[0]), bits(1), partner));
  }
}

}  // namespace tw::compiler
