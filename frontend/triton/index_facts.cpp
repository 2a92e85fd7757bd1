#include "frontend/triton/index_facts.h"

#include "compiler/analysis/reach/reach.h"
#include "compiler/passes/rewriting.h"

using namespace mlir;

namespace tw::ttir {
namespace {

using detail::IndexLevel;

bool hasWidth(Value value, unsigned bits) { return getElementTypeOrSelf(value).isInteger(bits); }
bool isIndex(Value value) { return hasWidth(value, 32) || hasWidth(value, 64); }

Type withWidth(Value value, unsigned bits) {
  return tile::withElement(value.getType(), IntegerType::get(value.getContext(), bits));
}

/// The result holds elements of the operand.
bool onlyMoves(Operation* op) {
  return isa_and_present<tile::SplatOp, tile::BroadcastOp, tile::ReshapeOp, tile::PermuteOp, tile::AssumeOp,
                         arith::ExtSIOp>(op);
}

bool mayWrap(Operation* op) {
  return isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::ShLIOp, arith::TruncIOp>(op) &&
         hasWidth(op->getResult(0), 32);
}

bool shiftsByConstant(Operation* op) {
  APInt amount;
  return isa<arith::ShLIOp, arith::ShRSIOp>(op) && matchPattern(op->getOperand(1), m_ConstantInt(&amount)) &&
         amount.ult(31);
}

/// The operands that an index is computed from, if 64 bits give what 32 do wherever those do not wrap.
MutableArrayRef<OpOperand> inputsOf(Operation* op) {
  if (isa<arith::SelectOp>(op)) return op->getOpOperands().drop_front();
  const bool isArithmetic = isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::DivSIOp, arith::RemSIOp,
                                arith::MinSIOp, arith::MaxSIOp, arith::TruncIOp>(op);
  return isArithmetic || onlyMoves(op) || shiftsByConstant(op) ? op->getOpOperands() : MutableArrayRef<OpOperand>();
}

/// The loop that carries `value`, or null.
scf::ForOp carrierOf(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  return argument && argument.getArgNumber() > 0 ? dyn_cast<scf::ForOp>(argument.getOwner()->getParentOp()) : nullptr;
}

SmallVector<OpOperand*, 3> inputsOf(Value value) {
  if (Operation* op = value.getDefiningOp()) return llvm::to_vector<3>(llvm::make_pointer_range(inputsOf(op)));
  if (scf::ForOp loop = scf::getForInductionVarOwner(value))
    return llvm::to_vector<3>(llvm::make_pointer_range(loop->getOpOperands().take_front(loop.getNumControlOperands())));
  scf::ForOp loop = carrierOf(value);
  if (!loop) return {};
  return {loop.getTiedLoopInit(cast<BlockArgument>(value)), loop.getTiedLoopYieldedValue(cast<BlockArgument>(value))};
}

bool isParameter(Value value) {
  return isa<BlockArgument>(value) && isa<func::FuncOp>(value.getParentBlock()->getParentOp());
}

/// Whether its range is known with no launch.
bool isLeaf(Value value) {
  APInt number;
  return matchPattern(value, m_ConstantInt(&number)) ||
         isa_and_present<tile::ArangeOp, tile::ProgramIdOp, tile::NumProgramsOp>(value.getDefiningOp());
}

}  // namespace

IndexFacts::IndexFacts(func::FuncOp kernel) : kernel(kernel) {
  findIndices();
  findBounds();
}

/// Whether it follows from the arguments and the grid alone.
bool IndexFacts::isComputable(Value value, int depth) {
  constexpr int kMostDepth = 200;
  if (const auto [entry, isNew] = computable.try_emplace(value, false); !isNew) return entry->second;
  if (!isIndex(value) || depth > kMostDepth || unbounded.contains(value)) return false;
  SmallVector<OpOperand*, 3> inputs = inputsOf(value);
  if (carrierOf(value)) {
    Operation* next = inputs[1]->get().getDefiningOp();
    if (!isa_and_present<arith::AddIOp, arith::SubIOp>(next) || next->getOperand(0) != value) return false;
    inputs[1] = &next->getOpOperand(1);
    inputs.append(inputsOf(carrierOf(value).getInductionVar()));
  }
  const bool result =
      inputs.empty() ? isParameter(value) || isLeaf(value)
                     : llvm::all_of(inputs, [&](OpOperand* input) { return isComputable(input->get(), depth + 1); });
  return computable[value] = result;
}

void IndexFacts::follow(Value index) {
  for (SmallVector<Value> open{index}; !open.empty();) {
    const Value value = open.pop_back_val();
    if (!isIndex(value) || !indices.insert(value)) continue;
    if (isParameter(value)) want(value, IndexLevel::not_negative);
    if (mayWrap(value.getDefiningOp())) want(value, IndexLevel::fits);
    if (Operation* op = value.getDefiningOp(); isa_and_present<arith::DivSIOp, arith::RemSIOp>(op)) {
      want(op->getOperand(0), IndexLevel::not_negative);
      want(op->getOperand(1), IndexLevel::positive);
    }
    for (OpOperand* input : inputsOf(value)) open.push_back(input->get());
    if (scf::ForOp loop = carrierOf(value)) open.push_back(loop.getInductionVar());
  }
}

void IndexFacts::want(Value index, IndexLevel level) {
  while (onlyMoves(index.getDefiningOp())) index = index.getDefiningOp()->getOperand(0);
  if (!isLeaf(index)) wanted[index] = std::max(wanted[index], level);
  // The truncation will go, and its source then has to know the range.
  if (auto truncation = index.getDefiningOp<arith::TruncIOp>(); truncation && hasWidth(index, 32))
    want(truncation.getIn(), level);
}

void IndexFacts::findIndices() {
  const auto followAll = [&](ValueRange values, IndexLevel level) {
    for (const Value value : values) {
      follow(value);
      want(value, level);
    }
  };
  kernel.walk([&](Operation* op) {
    llvm::TypeSwitch<Operation*>(op)
        .Case([&](tile::AddPtrOp add) { follow(add.getOffset()); })
        .Case<tile::LoadViewOp, tile::StoreViewOp>([&](auto view) {
          for (const ValueRange values : {view.getSizes(), view.getStrides(), view.getOffsets()})
            followAll(values, IndexLevel::not_negative);
        })
        .Case([&](tile::ViewPlaceOp) { followAll(op->getOperands(), IndexLevel::not_negative); })
        .Case([&](scf::ForOp loop) {
          followAll({loop.getLowerBound(), loop.getUpperBound(), loop.getStep()}, IndexLevel::fits);
        })
        .Case([&](arith::CmpIOp compare) {
          const bool isEquality = compare.getPredicate() <= arith::CmpIPredicate::ne;
          const auto known = llvm::count_if(op->getOperands(), [&](Value side) { return isComputable(side); });
          if (known > (isEquality ? 1 : 0)) followAll(op->getOperands(), IndexLevel::fits);
        });
  });
}

void IndexFacts::findBounds() {
  const auto candidates =
      llvm::filter_to_vector(llvm::make_first_range(wanted), [&](Value value) { return isComputable(value); });
  const auto bounds = compiler::boundsOf(candidates, found.indices);
  for (auto [value, bound] : llvm::zip(candidates, bounds))
    if (!bound) unbounded.insert(value);
  // Whatever is computed from an index that might wrap unseen has no true bound either.
  computable.clear();
  for (auto [value, bound] : llvm::zip(candidates, bounds)) {
    if (!bound || !isComputable(value)) continue;
    bounded.push_back(value);
    found.limits.push_back({bound->step, bound->offset, wanted[value], mayWrap(value.getDefiningOp())});
  }
}

void IndexFacts::apply(const detail::IndexLevels& levels) {
  Builder builder(kernel);
  for (auto [value, level] : llvm::zip(bounded, levels)) {
    if (level == IndexLevel::unknown) continue;
    const auto [low, high] = detail::range_of(level);
    const Attribute range = builder.getDenseI64ArrayAttr({low, high});
    if (isParameter(value)) kernel.setArgAttr(cast<BlockArgument>(value).getArgNumber(), tile::kRange, range);
    if (Operation* op = value.getDefiningOp()) op->setAttr(tile::kRange, range);
  }
  widen();
}

/// Changes each computable i32 index to i64. Its other users get the low half.
void IndexFacts::widen() {
  llvm::SetVector<Value> wide;
  llvm::SetVector<OpOperand*> wideUses;
  for (const Value value : indices) {
    if (!hasWidth(value, 32) || inputsOf(value).empty() || !isComputable(value)) continue;
    wide.insert(value);
    wideUses.insert_range(inputsOf(value));
    if (scf::ForOp loop = carrierOf(value)) wide.insert(loop.getTiedLoopResult(cast<BlockArgument>(value)));
  }
  SmallVector<Operation*> casts;
  kernel.walk([&](Operation* op) {
    const auto isWide = [&](Value operand) { return wide.contains(operand); };
    const auto isKnown = [&](Value operand) { return isComputable(operand) || operand.getDefiningOp<tile::SplatOp>(); };
    const bool extends = isa<arith::ExtSIOp>(op) && isWide(op->getOperand(0));
    if (extends || (isa<arith::TruncIOp>(op) && isWide(op->getResult(0)))) casts.push_back(op);
    // Sign extension keeps both orders.
    if (extends ||
        (isa<arith::CmpIOp>(op) && llvm::any_of(op->getOperands(), isWide) && llvm::all_of(op->getOperands(), isKnown)))
      wideUses.insert_range(llvm::make_pointer_range(op->getOpOperands()));
  });
  OpBuilder builder(kernel.getContext());
  for (Value value : wide) {
    const Type narrow = value.getType();
    value.setType(withWidth(value, 64));
    const auto isNarrowUse = [&](OpOperand& use) { return !wideUses.contains(&use); };
    if (llvm::none_of(value.getUses(), isNarrowUse)) continue;
    builder.setInsertionPointAfterValue(value);
    auto low = arith::TruncIOp::create(builder, value.getLoc(), narrow, value);
    value.replaceUsesWithIf(low, [&](OpOperand& use) { return use.getOwner() != low && isNarrowUse(use); });
  }
  DenseMap<Value, Value> extensions;
  const auto extended = [&](Value value) -> Value {
    Value& known = extensions[value];
    builder.setInsertionPointAfterValue(value);
    return known ? known : known = builder.createOrFold<arith::ExtSIOp>(value.getLoc(), withWidth(value, 64), value);
  };
  for (OpOperand* use : wideUses) {
    if (!hasWidth(use->get(), 32)) continue;
    auto splat = use->get().getDefiningOp<tile::SplatOp>();
    const Value source = extended(splat ? splat.getSource() : use->get());
    use->set(splat ? compiler::Rewriter(splat).splat(source, splat.getType()) : source);
  }
  for (Operation* op : casts) compiler::replaceOp(op, op->getOperand(0));
}

}  // namespace tw::ttir
