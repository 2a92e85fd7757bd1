#include "compiler/interp/numbers.h"
#include "compiler/interp/ops.h"
#include "compiler/interp/walk.h"

using namespace mlir;

namespace tw::interp {
namespace {

using tile::shapeOf;

void copyRange(const Tile& from, size_t start, size_t count, Tile& to, size_t place) {
  std::copy_n(from.words.data() + start, count, to.words.data() + place);
  if (from.notes.empty() && to.notes.empty()) return;
  to.notes.resize(to.size());
  for (size_t i = 0; i < count; ++i) to.notes[place + i] = from.noteAt(start + i);
}

/// The region of a reduction or scan, which runs on many pairs at once.
class Combiner {
 public:
  Combiner(Block& body, Slots& slots) {
    for (const Value argument : body.getArguments()) slots.allocate(argument);
    for (Operation& op : body.without_terminator()) instructions_.push_back(decodeOp(&op, slots));
    arguments_ = slots.all(body.getArguments());
    results_ = slots.all(body.getTerminator()->getOperands());
  }

  /// Combines `count` elements of `tiles` from `left` on with as many from `right` on, into those from `out` on.
  void run(Program& program, MutableArrayRef<Tile> tiles, size_t left, size_t right, size_t out, size_t count) const {
    for (auto [i, slot] : llvm::enumerate(arguments_)) {
      program[slot].reset(count);
      copyRange(tiles[i % tiles.size()], i < tiles.size() ? left : right, count, program[slot], 0);
    }
    for (const Instruction& instruction : instructions_) instruction(program);
    for (auto [slot, tile] : llvm::zip(results_, tiles)) {
      const Tile* result = &program[slot];
      if (result->size() != count) {
        program.spareTiles.front().repeat(*result, count);
        result = &program.spareTiles.front();
      }
      copyRange(*result, 0, count, tile, out);
    }
  }

 private:
  SmallVector<Slot> arguments_, results_;
  std::vector<Instruction> instructions_;
};

/// The elements of `tile` in the order that has `axes` outermost. `flip` reverses those axes.
std::vector<uint32_t> withAxesFirst(Value tile, ArrayRef<int64_t> axes, bool flip = false) {
  ArrayRef<int64_t> shape = shapeOf(tile.getType());
  const SmallVector<int64_t> strides = rowMajorStrides(shape);
  SmallVector<int64_t> newShape, newStrides;
  int64_t start = 0;
  for (const bool combined : {true, false})
    for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
      if (llvm::is_contained(axes, dim) != combined) continue;
      newShape.push_back(shape[dim]);
      newStrides.push_back(combined && flip ? -strides[dim] : strides[dim]);
      if (combined && flip) start += (shape[dim] - 1) * strides[dim];
    }
  return walk(newShape, newStrides, start);
}

/// Combines as a tree, which keeps the error of a long sum as small as a GPU's.
Instruction decode(tile::ReduceOp op, Slots& slots) {
  return [combiner = Combiner(op.getCombiner().front(), slots), order = withAxesFirst(op.getSources()[0], op.getAxes()),
          kept = sizeOf(op.getResult(0)), in = slots.all(op.getSources()),
          out = slots.all(op.getResults())](Program& program) {
    SmallVector<Tile, 2> tiles(in.size());
    for (size_t i = 0; i < in.size(); ++i) {
      std::swap(tiles[i], program[out[i]]);  // for its storage
      tiles[i].pick(program[in[i]], order);
    }
    for (size_t rows = order.size() / kept; rows > 1; rows -= rows / 2)
      combiner.run(program, tiles, 0, (rows - rows / 2) * kept, 0, rows / 2 * kept);
    for (size_t i = 0; i < in.size(); ++i) {
      tiles[i].words.resize(kept);
      if (!tiles[i].notes.empty()) tiles[i].notes.resize(kept);
      std::swap(tiles[i], program[out[i]]);
    }
  };
}

Instruction decode(tile::ScanOp op, Slots& slots) {
  const Value first = op.getSources()[0];
  const std::vector<uint32_t> order = withAxesFirst(first, op.getAxis(), op.getReverse());
  std::vector<uint32_t> back(order.size());
  for (auto [index, place] : llvm::enumerate(order)) back[place] = index;
  return [combiner = Combiner(op.getCombiner().front(), slots), order, back, in = slots.all(op.getSources()),
          width = order.size() / shapeOf(first.getType())[op.getAxis()],
          out = slots.all(op.getResults())](Program& program) {
    SmallVector<Tile, 2> tiles(in.size());
    for (size_t i = 0; i < in.size(); ++i) tiles[i].pick(program[in[i]], order);
    for (size_t row = width; row < order.size(); row += width)
      combiner.run(program, tiles, row - width, row, row, width);
    for (size_t i = 0; i < in.size(); ++i) program[out[i]].pick(tiles[i], back);
  };
}

Instruction decode(tile::HistogramOp op, const Slots& slots) {
  return [in = slots(op.getSource()), out = slots(op), bins = sizeOf(op)](Program& program) {
    Word* counts = program[out].reset(bins);
    std::fill_n(counts, bins, 0);
    for (const Word bin : program[in].words)
      if (bin < bins) ++counts[bin];
  };
}

/// How to read one operand of a dot.
struct DotOperand {
  Slot slot = kNoSlot;
  Format format;
  bool isUnsigned = false;
  bool isTf32 = false;

  double* read(Program& program, std::vector<double>& values) const {
    const std::vector<Word>& words = program[slot].words;
    values.resize(words.size());
    for (size_t i = 0; i < words.size(); ++i) {
      if (format.isFloat())
        values[i] = toDouble(isTf32 ? words[i] >> 13 << 13 : words[i], format);
      else
        values[i] = static_cast<double>(isUnsigned ? static_cast<int64_t>(words[i]) : format.toSigned(words[i]));
    }
    return values.data();
  }
};

/// Sums in doubles, which is exact for integers.
Instruction decode(tile::DotOp op, const Slots& slots) {
  const DotOperand lhs{slots(op.getLhs()), Format::of(op.getLhs()), op.getLhsUnsigned(), op.getTf32()};
  const DotOperand rhs{slots(op.getRhs()), Format::of(op.getRhs()), op.getRhsUnsigned(), op.getTf32()};
  const DotOperand acc{slots(op.getAcc()), Format::of(op.getAcc())};
  ArrayRef<int64_t> shape = op.getType().getShape();
  const size_t m = shape[shape.size() - 2], n = shape.back(), k = shapeOf(op.getLhs().getType()).back();
  return [=, count = sizeOf(op), out = slots(op)](Program& program) {
    const double* a = lhs.read(program, program.spareDoubles[0]);
    const double* b = rhs.read(program, program.spareDoubles[1]);
    double* c = acc.read(program, program.spareDoubles[2]);
    for (size_t row = 0; row < count / n; ++row)
      for (size_t step = 0; step < k; ++step) {
        const double factor = a[row * k + step];
        const double* terms = b + (row / m * k + step) * n;
        for (size_t column = 0; column < n; ++column) c[row * n + column] += factor * terms[column];
      }
    Word* words = program[out].reset(count);
    for (size_t i = 0; i < count; ++i)
      words[i] =
          acc.format.isFloat() ? fromDouble(c[i], acc.format) : static_cast<uint32_t>(static_cast<int64_t>(c[i]));
  };
}

}  // namespace

Instruction decodeCombiningOp(Operation* op, Slots& slots) {
  return llvm::TypeSwitch<Operation*, Instruction>(op)
      .Case<tile::ReduceOp, tile::ScanOp, tile::HistogramOp, tile::DotOp>([&](auto op) { return decode(op, slots); })
      .Default([](Operation*) { return nullptr; });
}

}  // namespace tw::interp
