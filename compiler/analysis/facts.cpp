#include "compiler/analysis/facts.h"

#include "dialects/tile/tile.h"

using namespace mlir;

namespace tw::compiler {
namespace {

Facts parameterFacts(func::FuncOp kernel, unsigned index) {
  const Type type = kernel.getArgumentTypes()[index];
  Facts facts = Facts::unknown(type);
  if (isa<tile::PointerType>(type)) facts.roots = rootOf(kernel, index);
  if (auto divisor = kernel.getArgAttrOfType<IntegerAttr>(index, tile::kDivisor))
    facts.divisor = powerOfTwoIn(divisor.getInt());
  if (auto range = kernel.getArgAttrOfType<DenseI64ArrayAttr>(index, tile::kRange); range && range.size() == 2) {
    facts.min = std::max(facts.min, range[0]);
    facts.max = std::min(facts.max, range[1]);
  }
  return facts;
}

}  // namespace

Facts Facts::unknown(Type type) {
  Facts facts;
  if (auto integer = dyn_cast<IntegerType>(getElementTypeOrSelf(type))) {
    const bool isMask = integer.getWidth() == 1;
    facts.min = isMask ? 0 : llvm::minIntN(integer.getWidth());
    facts.max = isMask ? 1 : llvm::maxIntN(integer.getWidth());
  }
  for (const int64_t extent : tile::shapeOf(type))
    facts.runs.push_back(extent == 1 ? Run{kUnbounded, 0, 1, kUnbounded} : Run{});
  return facts;
}

Facts Facts::either(const Facts& a, const Facts& b) {
  Facts facts{std::min(a.min, b.min), std::max(a.max, b.max), std::min(a.divisor, b.divisor), {}, a.roots | b.roots};
  for (size_t dim = 0; dim < a.runs.size(); ++dim) {
    const int64_t length = a.runs[dim].step == b.runs[dim].step ? std::min(a.runs[dim].length, b.runs[dim].length) : 1;
    Run run = a.runOf(dim, length);
    run.divisor = std::min(run.divisor, b.runOf(dim, length).divisor);
    run.prefix = std::min(a.runs[dim].prefix, b.runs[dim].prefix);
    facts.runs.push_back(run);
  }
  return facts;
}

Run Facts::runOf(size_t dim, int64_t length) const {
  Run run = runs[dim];
  if (length < run.length) {
    run.length = length;
    run.divisor = std::min(run.divisor, powerOfTwoIn(length * powerOfTwoIn(run.step)));
  }
  if (run.length == 1) run.step = 0;
  run.divisor = std::max(run.divisor, divisor);
  return run;
}

uint64_t rootOf(func::FuncOp kernel, unsigned parameter) {
  const Attribute group = kernel.getArgAttr(parameter, tile::kAlias);
  unsigned pointers = 0;
  for (unsigned earlier = 0; earlier < parameter && !(group && kernel.getArgAttr(earlier, tile::kAlias) == group);
       ++earlier)
    pointers += isa<tile::PointerType>(kernel.getArgumentTypes()[earlier]);
  return uint64_t{1} << (pointers % 64);
}

FactTable::FactTable(func::FuncOp kernel) {
  for (const BlockArgument argument : kernel.getArguments())
    table[argument] = parameterFacts(kernel, argument.getArgNumber());
  visit(kernel.front());
}

Facts FactTable::operator[](Value value) const {
  const auto found = table.find(value);
  return found == table.end() ? Facts::unknown(value.getType()) : found->second;
}

bool FactTable::mayOverflow(scf::ForOp loop, int64_t steps) const {
  const __int128 last = std::max((*this)[loop.getLowerBound()].max, (*this)[loop.getUpperBound()].max);
  return last + __int128{(*this)[loop.getStep()].max} * steps > INT64_MAX;
}

bool FactTable::flow(ValueRange sources, ValueRange targets, bool widen) {
  bool changed = false;
  for (auto [source, target] : llvm::zip(sources, targets)) {
    const Facts incoming = (*this)[source];
    auto [entry, isNew] = table.try_emplace(target, incoming);
    Facts joined = Facts::either(entry->second, incoming);
    if (widen) {
      const Facts widest = Facts::unknown(target.getType());
      if (joined.min < entry->second.min) joined.min = widest.min;
      if (joined.max > entry->second.max) joined.max = widest.max;
    }
    changed |= isNew || joined != entry->second;
    entry->second = std::move(joined);
  }
  return changed;
}

void FactTable::visit(Block& block) {
  for (Operation& op : block) visit(&op);
}

// Carried values keep their facts from one visit of a loop to the next, so that nesting does not multiply the visits.
void FactTable::visit(Operation* op) {
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    const Facts from = (*this)[loop.getLowerBound()], to = (*this)[loop.getUpperBound()];
    table[loop.getInductionVar()] = {from.min, to.max > from.min ? to.max - 1 : from.min,
                                     std::min(from.divisor, (*this)[loop.getStep()].divisor)};
    flow(loop.getInitArgs(), loop.getRegionIterArgs());
    do visit(*loop.getBody());
    while (flow(loop.getYieldedValues(), loop.getRegionIterArgs(), /*widen=*/true));
    flow(loop.getRegionIterArgs(), loop.getResults());
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    flow(loop.getInits(), loop.getBeforeArguments());
    do {
      visit(*loop.getBeforeBody());
      flow(loop.getConditionOp().getArgs(), loop.getAfterArguments());
      visit(*loop.getAfterBody());
    } while (flow(loop.getYieldOp().getResults(), loop.getBeforeArguments(), /*widen=*/true));
    flow(loop.getAfterArguments(), loop.getResults());
  } else if (op->getNumRegions() != 0) {
    for (Region& region : op->getRegions())
      for (Block& block : region) {
        visit(block);
        if (isa<scf::IfOp>(op)) flow(block.getTerminator()->getOperands(), op->getResults());
      }
  } else if (op->getNumResults() == 1) {
    auto operands = llvm::map_to_vector<4>(op->getOperands(), [&](Value operand) { return (*this)[operand]; });
    table[op->getResult(0)] = inferFacts(op, llvm::to_vector_of<const Facts*>(llvm::make_pointer_range(operands)));
  }
}

}  // namespace tw::compiler
