// Matmuls by `mma.sync` and by FMA, whose operands each thread first loads into registers.

#include "compiler/analysis/dots.h"
#include "compiler/emit/nvidia/fragments.h"
#include "compiler/emit/nvidia/ptx_emitter.h"
#include "dialects/layout/families.h"

namespace tw::compiler {
namespace {

using layout::Layout;
using layout::Point;
using llvm::Value;

/// A thread's share of an operand.
struct Fragments {
  Value* at(layout::Shape point) const { return values[layout::numberOf(layout.registers(), point)]; }

  Layout layout;
  Values values;
};

/// Walks along K one instruction at a time, loading just that much of each operand.
class Product {
 public:
  Product(PtxEmitter& emitter, tgpu::MmaOp op)
      : emitter(emitter),
        op(op),
        accumulator(tgpu::layoutOf(op)),
        rhsType(op.getRhs().getType()),
        rank(op.getType().getRank()),
        n(rank - 1),
        m(rank - 2),
        perWord(isa<tgpu::BufferType>(op.getLhs().getType()) || rhsType.getElementBytes() != 4
                    ? 4 / rhsType.getElementBytes()
                    : std::min<int64_t>(tgpu::layoutOf(op.getLhs()).run(n), 2)),
        depth(depthOfStep(emitter.target, op.getUnit(), rhsType.getElementBytes()) * instructionsInStep()) {}

  void emit() {
    // ptxas starts all the loads of unrolled FMAs at once, and runs out of registers.
    const int64_t mostUnrolledWork = isFma() ? 256 : 4096;
    const int64_t steps = rhsType.getShape()[m] / depth, work = accumulator.registerCount() * (isFma() ? depth : 1);
    const auto unrolled = [&](Index from, int64_t count, Values sums) {
      for (const int64_t number : llvm::seq(count))
        sums = step(emitter.indexer.add(from, Indexer::constant(number * depth)), sums);
      return sums;
    };
    Values sums = emitter.values(op.getAcc());
    if (steps * work > mostUnrolledWork && isa<tgpu::BufferType>(op.getLhs().getType())) {
      // With two iterations at once, the loads of one can start during the other.
      const int64_t together = isFma() && steps % 2 == 0 && work <= 512 ? 2 : 1;
      sums = emitter.repeat(steps / together, sums, [&](Index number, const Values& before) {
        return unrolled(emitter.indexer.scale(number, together * depth), together, before);
      });
    } else {
      sums = unrolled(Index(), steps, sums);
    }
    emitter.bind(op, std::move(sums));
  }

 private:
  bool sumsHalves() { return op.getType().getElementType().isF16(); }
  /// tf32 in pairs has the fragments of a 16-bit type, and each word of those makes an instruction.
  int64_t instructionsInStep() { return rhsType.getElementBytes() == 4 ? perWord : 1; }
  bool isFma() { return op.getUnit() == tgpu::Unit::Fma; }

  Fragments load(mlir::Value operand, int64_t depthDim, Index from) {
    if (!isa<tgpu::BufferType>(operand.getType())) return {tgpu::layoutOf(operand), emitter.values(operand)};
    const Layout layout = isFma()         ? accumulator.collapsed(depthDim).thickened(depthDim, depth)
                          : depthDim == n ? layout::lhsFragments(accumulator, rank, depth, perWord)
                                          : layout::rhsFragments(accumulator, rank, depth, perWord);
    Indices origin(rank);
    origin[depthDim] = from;
    return {layout, loadSharedTile(emitter, operand, layout, origin)};
  }

  Point moved(Point point, int64_t down, int64_t across) const {
    point[m] += down;
    point[n] += across;
    return point;
  }

  /// FMAs go down one column and up the next, so that each shares an operand with the one before. ptxas then has the
  /// fewest conflicts in the banks of registers.
  Point orderOfSums() {
    const int64_t count = accumulator.registerCount(), rows = accumulator.collapsed(n).registerCount();
    return llvm::map_to_vector<4>(llvm::seq(count), [&](int64_t turn) {
      const int64_t column = turn / rows, row = column % 2 == 0 ? turn % rows : rows - 1 - turn % rows;
      return isFma() ? row * (count / rows) + column : turn;
    });
  }

  Values step(Index from, Values sums) {
    const Fragments lhs = load(op.getLhs(), n, from), rhs = load(op.getRhs(), m, from);
    const int64_t lhsStart = isa<tgpu::BufferType>(op.getLhs().getType()) ? 0 : from.offset;
    const Point order = orderOfSums();
    for (const int64_t k : llvm::seq(isFma() ? depth : 1))
      for (const int64_t reg : order) {
        Value*& sum = sums[reg];
        const Point point = layout::pointOf(accumulator.registers(), reg, rank);
        const Point row = moved(point, 0, lhsStart + k - point[n]), column = moved(point, k - point[m], 0);
        if (isFma())
          sum =
              emitter.builder.CreateIntrinsic(llvm::Intrinsic::fma, sum->getType(), {lhs.at(row), rhs.at(column), sum});
        else if (point[m] % 16 == 0 && point[n] % 8 == 0)
          multiply(lhs, row, rhs, column, point, sums);
      }
    return sums;
  }

  std::string instruction() {
    const mlir::Type type = rhsType.getElementType();
    return fmt::format("mma.sync.aligned.m16n8k{0}.row.col.{1}.{2}.{3}.{1}", depth / instructionsInStep(),
                       type.isInteger() ? "s32"
                       : sumsHalves()   ? "f16"
                                        : "f32",
                       operandTypeName(type, op.getLhsUnsigned()), operandTypeName(type, op.getRhsUnsigned()));
  }

  /// One 16 x 8 block of the result.
  void multiply(const Fragments& lhs, const Point& row, const Fragments& rhs, const Point& column, const Point& corner,
                Values& sums) {
    const Values a = pick(lhs.values, lhsRegisters(lhs.layout, row, perWord));
    const Values b = pick(rhs.values, rhsRegisters(rhs.layout, column, perWord));
    if (instructionsInStep() == 1) return multiply(a, b, corner, sums);
    for (const int word : {0, 1})
      multiply({a[4 * word], a[4 * word + 2], a[4 * word + 1], a[4 * word + 3]}, {b[2 * word], b[2 * word + 1]}, corner,
               sums);
  }

  void multiply(const Values& a, const Values& b, const Point& corner, Values& sums) {
    const Point registers = sumRegisters(accumulator, corner, 8);
    Assembly ptx(emitter.builder);
    Values c = pick(sums, registers);
    const std::string into = ptx.inOut(sumsHalves() ? emitter.pack(c) : c), left = ptx.in(emitter.pack(a)),
                      right = ptx.in(emitter.pack(b));
    const Values d = ptx.emit(fmt::format("{0} {1}, {2}, {3}, {1};", instruction(), into, left, right));
    c = sumsHalves() ? emitter.unpack(d, c.front()->getType(), c.size()) : d;
    for (auto [reg, sum] : llvm::zip(registers, c)) sums[reg] = sum;
  }

  PtxEmitter& emitter;
  tgpu::MmaOp op;
  const Layout& accumulator;
  tgpu::BufferType rhsType;
  int64_t rank, n, m, perWord, depth;
};

}  // namespace

bool emitMma(PtxEmitter& emitter, mlir::Operation* op) {
  auto mma = dyn_cast<tgpu::MmaOp>(op);
  if (!mma || mma.getUnit() == tgpu::Unit::Wgmma) return false;
  return Product(emitter, mma).emit(), true;
}

}  // namespace tw::compiler
