#include "compiler/interp/elementwise_table.h"
#include "compiler/interp/notes.h"
#include "compiler/interp/ops.h"

using namespace mlir;

namespace tw::interp {
namespace {

using Operands = std::array<const Tile*, 3>;

/// Scalars are repeated to the length of the others. That serves a select on one condition, and lets a combiner run
/// on many elements at once.
Operands fetch(Program& program, ArrayRef<Slot> slots) {
  size_t count = 1;
  for (const Slot slot : slots) count = std::max(count, program[slot].size());
  Operands operands = {};
  for (size_t i = 0; i < operands.size(); ++i) {
    operands[i] = i < slots.size() ? &program[slots[i]] : operands[0];
    if (operands[i]->size() == count) continue;
    program.spareTiles[i].repeat(*operands[i], count);
    operands[i] = &program.spareTiles[i];
  }
  return operands;
}

std::string tableKey(OpResult result) {
  Operation* op = result.getOwner();
  auto sign = [](bool isUnsigned) { return std::string(isUnsigned ? "u" : "s"); };
  const std::string suffix =
      llvm::TypeSwitch<Operation*, std::string>(op)
          .Case<arith::CmpIOp, arith::CmpFOp>([](auto op) { return stringifyEnum(op.getPredicate()).str(); })
          .Case([](arith::TruncFOp op) {
            return stringifyEnum(op.getRoundingmode().value_or(arith::RoundingMode::to_nearest_even)).str();
          })
          .Case([](tile::ConvertOp op) { return stringifyEnum(op.getRounding()).str(); })
          .Case([](tile::MathOp op) { return op.getFunction().str(); })
          .Case([&](tile::MulHighOp op) { return sign(op.getIsUnsigned()); })
          .Case([&](tile::Dp4aOp op) { return sign(op.getLhsUnsigned()) + sign(op.getRhsUnsigned()); })
          .Default(op->getNumResults() > 1 ? std::to_string(result.getResultNumber()) : "");
  return op->getName().getStringRef().str() + (suffix.empty() ? "" : " " + suffix);
}

Instruction decodeRow(OpResult result, const Slots& slots) {
  Operation* op = result.getOwner();
  const ElementwiseRow row = elementwiseTable().lookup(tableKey(result));
  if (row.run == nullptr) return nullptr;
  return [row, in = slots.all(op->getOperands()), out = slots(result), to = Format::of(result), rule = noteRuleFor(op),
          formats = llvm::map_to_vector(op->getOperands(), Format::of)](Program& program) {
    const Operands operands = fetch(program, in);
    Lanes lanes{.count = operands[0]->size(), .from = formats[0], .to = to};
    for (size_t i = 0; i < operands.size(); ++i) {
      lanes.words[i] = operands[i]->words.data();
      lanes.values[i] = lanes.values[0];
      if (!row.readsFloats || i >= in.size()) continue;
      std::vector<double>& values = program.spareDoubles[i];
      if (values.size() < lanes.count) values.resize(lanes.count);
      lanes.values[i] = values.data();
      if (formats[i].isFloat()) {
        toDoubles(operands[i]->words, formats[i], values.data());
      } else {
        for (size_t at = 0; at < lanes.count; ++at)
          values[at] = static_cast<double>(formats[i].toSigned(lanes.words[i][at]));
      }
    }
    lanes.out = program[out].reset(lanes.count);
    row.run(lanes);
    if (rule != nullptr) rule(*operands[0], *operands[1], program[out]);
  };
}

Instruction decodeRows(Operation* op, const Slots& slots) {
  if (op->getNumResults() == 0 || op->getNumResults() > 2) return nullptr;
  Instruction first = decodeRow(op->getResult(0), slots);
  if (!first || op->getNumResults() == 1) return first;
  return [first, second = decodeRow(op->getResult(1), slots)](Program& program) {
    first(program);
    second(program);
  };
}

Instruction decodeConstant(arith::ConstantOp op, const Slots& slots) {
  auto bitsOf = [](Attribute element) {
    auto number = dyn_cast<FloatAttr>(element);
    return (number ? number.getValue().bitcastToAPInt() : cast<IntegerAttr>(element).getValue()).getZExtValue();
  };
  Tile constant;
  if (isa<IntegerAttr, FloatAttr>(op.getValue())) {
    constant.words = {bitsOf(op.getValue())};
  } else if (auto dense = dyn_cast<DenseElementsAttr>(op.getValue())) {
    for (const Attribute element : dense.getValues<Attribute>()) {
      constant.words.push_back(bitsOf(element));
      if (dense.isSplat()) break;
    }
  } else {
    return nullptr;
  }
  return [constant, count = sizeOf(op), out = slots(op)](Program& program) {
    if (constant.size() == count)
      program[out] = constant;
    else
      program[out].repeat(constant, count);
  };
}

Instruction decodeSelect(arith::SelectOp op, const Slots& slots) {
  return [in = slots.all(op->getOperands()), out = slots(op)](Program& program) {
    const auto [condition, yes, no] = fetch(program, in);
    Tile& result = program[out];
    Word* words = result.reset(yes->size());
    for (size_t i = 0; i < result.size(); ++i) words[i] = condition->words[i] != 0 ? yes->words[i] : no->words[i];
    if (yes->notes.empty() && no->notes.empty()) return;
    for (size_t i = 0; i < result.size(); ++i) result.notes.push_back((condition->words[i] != 0 ? yes : no)->noteAt(i));
  };
}

Instruction decodeAddPtr(tile::AddPtrOp op, const Slots& slots) {
  return [in = slots.all(op->getOperands()), out = slots(op), scale = static_cast<Word>(op.getScale()),
          rule = noteRuleFor(op)](Program& program) {
    const auto [base, offset, unused] = fetch(program, in);
    const size_t count = base->size();
    Word* words = program[out].reset(count);
    for (size_t i = 0; i < count; ++i) words[i] = base->words[i] + offset->words[i] * scale;
    rule(*base, *offset, program[out]);
  };
}

Instruction decodeAssume(tile::AssumeOp op, const Slots& slots) {
  return [op, in = slots(op.getSource()), out = slots(op), format = Format::of(op),
          divisor = static_cast<int64_t>(op.getDivisor()), min = op.getMin().value_or(INT64_MIN),
          max = op.getMax().value_or(INT64_MAX)](Program& program) mutable {
    for (auto [i, word] : llvm::enumerate(program[in].words)) {
      const int64_t value = format.toSigned(word);
      if (value % divisor == 0 && value >= min && value <= max) continue;
      const std::string promise = value < min   ? fmt::format("at least {}", min)
                                  : value > max ? fmt::format("at most {}", max)
                                                : fmt::format("a multiple of {}", divisor);
      const bool isPointer = isa<tile::PointerType>(getElementTypeOrSelf(op.getType()));
      const std::string subject = isPointer ? fmt::format("the address {:#x}", word) : std::to_string(value);
      program.fail(op, fmt::format("broken promise: {} is not {}", subject, promise), op, i);
    }
    program[out] = program[in];
  };
}

}  // namespace

Instruction decodeElementwise(Operation* op, const Slots& slots) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) return decodeConstant(constant, slots);
  if (auto select = dyn_cast<arith::SelectOp>(op)) return decodeSelect(select, slots);
  if (auto addPtr = dyn_cast<tile::AddPtrOp>(op)) return decodeAddPtr(addPtr, slots);
  if (auto assume = dyn_cast<tile::AssumeOp>(op)) return decodeAssume(assume, slots);
  return decodeRows(op, slots);
}

}  // namespace tw::interp
