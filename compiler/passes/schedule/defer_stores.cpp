// While a program stores its result the tensor cores are idle. So in a loop over programs, ours or the user's, the
// last result waits in registers, and goes out a part at a time during the first steps of the next one.

#include "compiler/analysis/axis_info.h"
#include "compiler/analysis/budget.h"
#include "compiler/analysis/scalar_slice.h"
#include "compiler/analysis/tensor_copies.h"
#include "compiler/options.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

using namespace mlir;

namespace tw::compiler {
namespace {

using Predicate = arith::CmpIPredicate;

constexpr int64_t kMostParts = 4;

class StoreDeferrer {
 public:
  StoreDeferrer(scf::ForOp programs, tgpu::StoreTensorOp store)
      : programs(programs), store(store), axisInfo(kernelOf(store)), numbers(axisInfo[programs.getInductionVar()]) {}

  void run() {
    if (!collect<tile::ExitOp, tgpu::FlushOp>(programs).empty() || axisInfo.mayOverflow(programs, 1) || !findLoop() ||
        !findPlace())
      return;
    int64_t registers = registersOf(store.getValue());
    for (const Value carried : steps.getRegionIterArgs())
      if (isTile(carried)) registers += registersOf(carried);
    for (tgpu::MmaOp mma : steps.getOps<tgpu::MmaOp>()) {
      if (mma.needsPromotion() || tile::isZero(mma.getAcc())) registers += registersOf(mma);
      if (isTile(mma.getLhs())) registers += registersOf(mma.getLhs());
    }
    if (registers <= registersFor(Counted::LoopAndStore, store)) rewrite();
  }

 private:
  /// The program's loop of products, which must be as long in every program.
  bool findLoop() {
    const auto loops = llvm::to_vector(programs.getOps<scf::ForOp>());
    if (loops.size() != 1) return false;
    steps = loops.front();
    const auto isWgmma = [](tgpu::MmaOp product) { return product.getUnit() == tgpu::Unit::Wgmma; };
    // With other sums, ptxas may not tell the waiting result's registers from theirs, and then overlaps nothing.
    if (!llvm::all_of(steps.getInitArgs(), [](Value init) { return matchPattern(init, m_Constant()); })) return false;
    const ValueRange bounds = steps->getOperands().take_front(3);
    ScalarSlice length;
    const auto varies = [&](Operation* op) {
      return isa<tile::LoadOp>(op) || llvm::is_contained(op->getOperands(), programs.getInductionVar());
    };
    // Stores share their scratch, and may depend on their order, so none may come between the parts.
    const auto followsSteps = [&](Operation* each) { return steps->isBeforeInBlock(positionOf(each)); };
    return llvm::any_of(steps.getOps<tgpu::MmaOp>(), isWgmma) &&
           llvm::all_of(collect<tgpu::StoreTensorOp>(programs), followsSteps) &&
           llvm::all_of(bounds, [&](Value bound) { return length.addValue(bound) && isSmall(bound); }) &&
           llvm::none_of(length.ops(), varies) && !varies(steps);
  }

  bool isSmall(Value value) const { return axisInfo[value].min >= 0 && axisInfo[value].max <= INT32_MAX; }

  Operation* positionOf(Operation* op) { return programs.getBody()->findAncestorOpInBlock(*op); }

  /// Gathers what says where, and whether, the store goes. It is computed again later, from the program's number.
  bool findPlace() {
    guard = dyn_cast<scf::IfOp>(store->getParentOp());
    Operation* outermost = guard ? guard.getOperation() : store.getOperation();
    if (outermost->getParentOp() != programs || (guard && store->getBlock() != guard.thenBlock()) ||
        store.getValue().getParentBlock() != programs.getBody())
      return false;
    SmallVector<Value> scalars(store->getOperands().drop_front().drop_back());
    if (guard) scalars.push_back(guard.getCondition());
    return llvm::all_of(scalars, [&](Value value) { return place.addValue(value); }) &&
           llvm::all_of(place.ops(), [&](Operation* op) { return isInline(op); });
  }

  /// A wide division is a call, and ptxas would finish every product before one.
  bool isInline(Operation* op) {
    if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(op))
      return matchPattern(op->getOperand(1), m_Constant()) ||
             (isSmall(op->getOperand(0)) && isSmall(op->getOperand(1)));
    return !isa<tile::LoadOp>(op) && !isa<FloatType>(op->getResult(0).getType());
  }

  void rewrite() {
    const int64_t parts = std::min(panelsOfWarp(store), kMostParts);
    Rewriter rewriter(programs);
    const SmallVector<BlockArgument> waiting(
        addCarriedValues(programs, {rewriter.zero(rewriter.getI1Type()), rewriter.zero(store.getValue().getType())}));
    storeDuringSteps(waiting[0], waiting[1], parts);

    // The last program, and one with too few steps, store at once.
    rewriter.setInsertionPoint(positionOf(store));
    const Value next = arith::AddIOp::create(rewriter, programs.getInductionVar(), programs.getStep());
    const Value canWait = rewriter.both(
        arith::CmpIOp::create(rewriter, Predicate::slt, next, programs.getUpperBound()),
        arith::CmpIOp::create(rewriter, Predicate::slt, counterAt(rewriter, parts), steps.getUpperBound()));
    programs.getTiedLoopYieldedValue(waiting[0])->set(rewriter.both(canWait, guard ? guard.getCondition() : Value()));
    programs.getTiedLoopYieldedValue(waiting[1])->set(store.getValue());
    rewriter.setInsertionPoint(store);
    store->moveBefore(scf::IfOp::create(rewriter, canWait, /*withElseRegion=*/true).elseYield());
  }

  Value counterAt(Rewriter& rewriter, int64_t step) {
    return arith::AddIOp::create(rewriter, steps.getLowerBound(),
                                 arith::MulIOp::create(rewriter, steps.getStep(), rewriter.index(step)));
  }

  /// The first step finds the coordinates, and each of the next stores a part.
  void storeDuringSteps(Value isWaiting, Value result, int64_t parts) {
    Rewriter rewriter(steps);
    const SmallVector<Value> unknown(store.getCoordinates().size(), rewriter.index(0));
    const auto coordinates = llvm::to_vector_of<Value>(addCarriedValues(steps, unknown));
    const auto stepIs = [&](Predicate predicate, int64_t step) {
      return rewriter.both(
          isWaiting, arith::CmpIOp::create(rewriter, predicate, steps.getInductionVar(), counterAt(rewriter, step)));
    };
    rewriter.setLoc(store.getLoc());
    rewriter.setInsertionPoint(steps.getBody()->getTerminator());
    auto finding =
        scf::IfOp::create(rewriter, TypeRange(ValueRange(unknown)), stepIs(Predicate::sle, 0), /*withElseRegion=*/true);
    auto storing = scf::IfOp::create(rewriter, stepIs(Predicate::sle, parts));
    for (auto [carried, found] : llvm::zip(coordinates, finding.getResults()))
      steps.getTiedLoopYieldedValue(cast<BlockArgument>(carried))->set(found);

    rewriter.setInsertionPointToStart(finding.elseBlock());
    scf::YieldOp::create(rewriter, coordinates);
    rewriter.setInsertionPointToStart(finding.thenBlock());
    const IRMapping found = placeOfEarlierProgram(rewriter);
    scf::YieldOp::create(
        rewriter, llvm::map_to_vector(store.getCoordinates(), [&](Value at) { return found.lookupOrDefault(at); }));

    for (const int64_t part : llvm::seq(parts)) {
      rewriter.setInsertionPoint(storing.thenYield());
      rewriter.setInsertionPoint(scf::IfOp::create(rewriter, stepIs(Predicate::eq, part + 1)).thenYield());
      IRMapping array = placeOfEarlierProgram(rewriter);
      auto copy = cast<tgpu::StoreTensorOp>(rewriter.clone(*store, array));
      copy.getValueMutable().set(result);
      copy.getCoordinatesMutable().assign(coordinates);
      copy.setOrdered(store.getOrdered() && part == 0);
      copy.setFollowsItself(store.getFollowsItself() && part == 0);
      copy.setPartAttr(rewriter.getDenseI64ArrayAttr({part, parts}));
    }
  }

  IRMapping placeOfEarlierProgram(Rewriter& rewriter) {
    IRMapping earlier;
    const Value number = arith::SubIOp::create(rewriter, programs.getInductionVar(), programs.getStep());
    earlier.map(programs.getInductionVar(), rewriter.within(number, numbers.min, numbers.max));
    SmallVector<Operation*> ordered;
    programs.walk([&](Operation* op) {
      if (place.ops().contains(op)) ordered.push_back(op);
    });
    for (Operation* op : ordered) rewriter.clone(*op, earlier);
    return earlier;
  }

  scf::ForOp programs, steps;
  tgpu::StoreTensorOp store;
  scf::IfOp guard;
  AxisAnalysis axisInfo;
  /// Of the programs. Carrying more values replaces the loop, which the table then does not know.
  AxisInfo numbers;
  ScalarSlice place;
};

}  // namespace

LogicalResult deferStores(func::FuncOp kernel) {
  const auto stores = collect<tgpu::StoreTensorOp>(kernel);
  if (stores.empty()) return success();
  if (auto programs = stores.back()->getParentOfType<scf::ForOp>()) StoreDeferrer(programs, stores.back()).run();
  eraseDeadOps(kernel);
  return success();
}

}  // namespace tw::compiler
