#include "compiler/interp/numbers.h"
#include "compiler/interp/ops.h"
#include "compiler/interp/walk.h"

using namespace mlir;

namespace tw::interp {
namespace {

using tile::shapeOf;

SmallVector<int64_t> stridesOf(Value tile) { return rowMajorStrides(shapeOf(tile.getType())); }

/// An op whose result is its source, read from `start` with other strides.
Instruction restride(Operation* op, const Slots& slots, ArrayRef<int64_t> strides, int64_t start = 0) {
  return [indices = walk(shapeOf(op->getResult(0).getType()), strides, start), in = slots(op->getOperand(0)),
          out = slots(op->getResult(0))](Program& program) { program[out].pick(program[in], indices); };
}

Instruction decode(tile::ProgramIdOp op, const Slots& slots) {
  return [axis = op.getAxis(), out = slots(op)](Program& program) { *program[out].reset(1) = program.id[axis]; };
}

Instruction decode(tile::NumProgramsOp op, const Slots& slots) {
  return
      [axis = op.getAxis(), out = slots(op)](Program& program) { *program[out].reset(1) = program.launch.grid[axis]; };
}

Instruction decode(tile::ArangeOp op, const Slots& slots) {
  SmallVector<int64_t> strides(op.getType().getRank(), 0);
  strides[op.getAxis()] = 1;
  return [values = walk(op.getType().getShape(), strides), out = slots(op)](Program& program) {
    llvm::copy(values, program[out].reset(values.size()));
  };
}

Instruction decode(tile::SplatOp op, const Slots& slots) {
  return [in = slots(op.getSource()), out = slots(op), count = sizeOf(op)](Program& program) {
    program[out].repeat(program[in], count);
  };
}

Instruction decode(tile::BroadcastOp op, const Slots& slots) {
  SmallVector<int64_t> strides = stridesOf(op.getSource());
  for (auto [stride, extent] : llvm::zip(strides, shapeOf(op.getSource().getType())))
    if (extent == 1) stride = 0;
  return restride(op, slots, strides);
}

Instruction decode(tile::PermuteOp op, const Slots& slots) {
  const SmallVector<int64_t> strides = stridesOf(op.getSource());
  return restride(op, slots, llvm::map_to_vector(op.getOrder(), [&](int64_t dim) { return strides[dim]; }));
}

Instruction decode(tile::SliceOp op, const Slots& slots) {
  SmallVector<int64_t> strides = stridesOf(op.getSource());
  const int64_t start = op.getStart() * strides[op.getAxis()];
  strides[op.getAxis()] *= op.getType().getDimSize(op.getAxis()) == 1 ? 0 : op.getStep();
  return restride(op, slots, strides, start);
}

Instruction decode(tile::ConcatOp op, const Slots& slots) {
  const SmallVector<int64_t> strides = stridesOf(op);
  ArrayRef<int64_t> left = shapeOf(op.getLhs().getType()), right = shapeOf(op.getRhs().getType());
  std::vector<uint32_t> places = walk(left, strides);
  llvm::append_range(places, walk(right, strides, left[op.getAxis()] * strides[op.getAxis()]));
  std::vector<uint32_t> indices(places.size());
  for (auto [index, place] : llvm::enumerate(places)) indices[place] = index;
  return [indices, lhs = slots(op.getLhs()), rhs = slots(op.getRhs()), out = slots(op)](Program& program) {
    Tile& both = program.spareTiles.front() = program[lhs];
    both.append(program[rhs]);
    program[out].pick(both, indices);
  };
}

Instruction decode(tile::GatherOp op, const Slots& slots) {
  SmallVector<int64_t> strides = stridesOf(op.getSource());
  const int64_t stride = std::exchange(strides[op.getAxis()], 0);
  return
      [starts = walk(op.getType().getShape(), strides), stride, in = slots(op.getSource()), out = slots(op),
       last = shapeOf(op.getSource().getType())[op.getAxis()] - 1, picks = slots(op.getIndices())](Program& program) {
        std::vector<uint32_t> indices = starts;
        for (auto [index, pick] : llvm::zip(indices, program[picks].words))
          index += std::clamp<int64_t>(static_cast<int64_t>(pick), 0, last) * stride;
        program[out].pick(program[in], indices);
      };
}

}  // namespace

Instruction decodeShapeOp(Operation* op, const Slots& slots) {
  return llvm::TypeSwitch<Operation*, Instruction>(op)
      .Case<tile::ProgramIdOp, tile::NumProgramsOp, tile::ArangeOp, tile::SplatOp, tile::BroadcastOp, tile::PermuteOp,
            tile::SliceOp, tile::ConcatOp, tile::GatherOp>([&](auto op) { return decode(op, slots); })
      .Case<tile::ItemOp, tile::ReshapeOp>([&](auto op) -> Instruction {
        return [in = slots(op.getSource()), out = slots(op)](Program& program) { program[out] = program[in]; };
      })
      .Default([](Operation*) { return nullptr; });
}

}  // namespace tw::interp
