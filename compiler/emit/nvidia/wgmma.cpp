// Matmuls by `wgmma`, with the waits, fences and ping-pong barriers that schedule them.

#include "compiler/analysis/budget.h"
#include "compiler/analysis/dots.h"
#include "compiler/analysis/warp_roles.h"
#include "compiler/emit/numbers.h"
#include "compiler/emit/nvidia/fragments.h"
#include "compiler/emit/nvidia/ptx_emitter.h"
#include "compiler/emit/nvidia/ptxas_order.h"
#include "compiler/options.h"

namespace tw::compiler {
namespace {

using layout::Point;
using llvm::Value;

constexpr int64_t kMostColumns = 256;

/// A register of its own for `value`, which LLVM cannot see through.
Value* opaqueCopy(PtxEmitter& emitter, Value* value) {
  return instruction(emitter, "mov.b32", value->getType(), value);
}

/// Whether LLVM may find that `value` is a constant, as it can of a carried or masked one.
bool mayBeConstant(Value* value, int depth = 4) {
  if (auto* carried = dyn_cast<llvm::PHINode>(value))
    return llvm::all_of(carried->incoming_values(), llvm::IsaPred<llvm::Constant>);
  auto* op = dyn_cast<llvm::Instruction>(value);
  if (!op || depth == 0 || isa<llvm::CallInst>(op)) return isa<llvm::Constant>(value);
  const auto mayBe = [&](Value* operand) { return mayBeConstant(operand, depth - 1); };
  return isa<llvm::SelectInst>(op) ? llvm::any_of(llvm::drop_begin(op->operands()), mayBe)
                                   : llvm::all_of(op->operands(), mayBe);
}

/// The accumulators `sums` count as written here, so that no use moves above the wait, and `fragments` as read, so that
/// nothing takes their registers sooner.
Values await(PtxEmitter& emitter, int64_t pending, const Values& sums, llvm::ArrayRef<Value*> fragments) {
  // The wait is a block of its own: LLVM may copy a block's operands just before it, and ptxas then serialises `wgmma`.
  emitter.effect(fmt::format("wgmma.wait_group.sync.aligned {};", pending));
  Assembly ptx(emitter.builder);
  ptx.inOut(sums);
  ptx.in(fragments);
  Values finished = ptx.emit("");
  // LLVM stops keeping a value in one register after some hundred updates, and would then copy it while `wgmma` runs.
  // So in a long kernel the accumulator moves here, where that is safe.
  constexpr int64_t kMostInPlace = 32;
  if (emitter.groupProducts > kMostInPlace)
    for (Value*& sum : finished) sum = opaqueCopy(emitter, sum);
  return finished;
}

class GroupProduct {
 public:
  GroupProduct(PtxEmitter& emitter, tgpu::MmaOp op)
      : emitter(emitter),
        op(op),
        accumulator(tgpu::layoutOf(op)),
        rank(op.getType().getRank()),
        n(rank - 1),
        m(rank - 2),
        bytes(op.getRhs().getType().getElementBytes()),
        depth(depthOfStep(emitter.target, tgpu::Unit::Wgmma, bytes)),
        corner(emitter.warpPoint(accumulator, rank, kGroupWarps)) {}

  void emit() {
    ++emitter.groupProducts;
    const int64_t steps = op.getRhs().getType().getShape()[m] / depth;
    Values sums = tile::isZero(op.getAcc()) ? Values() : emitter.values(op.getAcc());
    if (!op.needsPromotion()) {
      const int64_t alone = hasRoomForLhs() ? 0 : steps - 1;
      for (const int64_t step : llvm::seq(alone)) sums = finish(start(step, step + 1, sums));
      sums = start(alone, steps, sums);
      return emitter.bind(op, op.getAsync() ? sums : finish(sums));
    }
    const int64_t stepsAtOnce = kPromotionDepth / depth;
    for (int64_t done = 0; done < steps; done += stepsAtOnce) {
      Values part = finish(start(done, std::min(done + stepsAtOnce, steps), {}));
      for (auto [sum, addend] : llvm::zip(sums, part)) addend = emitter.builder.CreateFAdd(sum, addend);
      sums = part;
    }
    emitter.bind(op, std::move(sums));
  }

 private:
  bool isLhsInRegisters() { return !isa<tgpu::BufferType>(op.getLhs().getType()); }

  /// Whether all of K can run at once. ptxas cannot spill what a running `wgmma` reads or writes, and gives up if that
  /// leaves it too few registers.
  bool hasRoomForLhs() {
    return !isLhsInRegisters() ||
           accumulator.registerCount() + registersOf(op.getLhs()) <= registersFor(Counted::Mma, op);
  }

  Values finish(const Values& sums) { return await(emitter, 0, sums, emitter.fragments.lookup(op.getLhs())); }

  /// Issues instructions `from` to `to` along K as one group. With no accumulators, the first starts from zero.
  ///
  /// They are one asm block, since each block that names the accumulators costs LLVM time quadratic in their number.
  Values start(int64_t from, int64_t to, const Values& sums) {
    std::vector<Point> blocks;
    for (const int64_t reg : llvm::seq(accumulator.registerCount()))
      if (Point point = layout::pointOf(accumulator.registers(), reg, rank); point[n] == 0 && point[m] % 16 == 0)
        blocks.push_back(std::move(point));
    Values fragments;
    if (isLhsInRegisters())
      for (const int64_t step : llvm::seq(from, to))
        for (const Point& block : blocks) fragments.append(lhsWords(block, step));
    emitter.fragments[op.getLhs()] = fragments;

    Assembly ptx(emitter.builder);
    const auto names = llvm::map_to_vector(llvm::seq(accumulator.registerCount()), [&](int64_t reg) {
      return sums.empty() ? ptx.out(emitter.typeOf(op.getType())) : ptx.inOut(sums[reg]);
    });
    std::string text = "wgmma.fence.sync.aligned;\n\t";
    const int64_t columns = columnsOfWarp(op.getType());
    llvm::ArrayRef<Value*> words = fragments;
    for (const int64_t step : llvm::seq(from, to))
      for (Point block : blocks) {
        for (int64_t width = 0; block[n] < columns; block[n] += width) {
          width = widthFor(columns - block[n]);
          const bool adds = !sums.empty() || step != from;
          text += multiply(ptx, block, width, step, words.take_front(4), names, adds) + "\n\t";
        }
        words = words.drop_front(isLhsInRegisters() ? 4 : 0);
      }
    return ptx.emit(text + "wgmma.commit_group.sync.aligned;");
  }

  /// How many of the `columns` that are left the next instruction takes. Even shares keep any from being narrow.
  int64_t widthFor(int64_t columns) {
    const int64_t unit = isTransposed(op.getRhs(), m) ? op.getRhs().getType().getLayout().panel : 8;
    const int64_t fitting = 2 * registersForInstruction(op) / unit * unit;
    const int64_t shares = llvm::divideCeilSigned(columns, std::clamp(fitting, unit, kMostColumns));
    const int64_t width = llvm::divideCeilSigned(columns, shares * unit) * unit;
    return op.getType().getElementType().isInteger() && width > 32 ? width / 16 * 16 : std::min(width, columns);
  }

  Values lhsWords(Point block, int64_t step) {
    block[n] = step * depth;
    Values words =
        emitter.pack(emitter.valuesAt(op.getLhs(), lhsRegisters(tgpu::layoutOf(op.getLhs()), block, 4 / bytes)));
    // LLVM makes a constant again for each use, so the wait would not keep the register that `wgmma` is reading.
    for (Value*& word : words)
      if (mayBeConstant(word))
        word = emitter.indexer.once({llvm::Instruction::Call, word, nullptr, nullptr},
                                    [&] { return opaqueCopy(emitter, word); });
    return words;
  }

  static bool isTransposed(mlir::Value buffer, int64_t depthDim) {
    return cast<tgpu::BufferType>(buffer.getType()).getLayout().order.front() != depthDim;
  }

  /// Declares `name` and sets it to the matrix descriptor of the part of `buffer` at `block`.
  std::string describe(Assembly& ptx, const char* name, mlir::Value buffer, int64_t depthDim, const Point& block,
                       int64_t step) {
    const auto type = cast<tgpu::BufferType>(buffer.getType());
    layout::SharedLayout shared = type.getLayout();
    const int64_t width = shared.panel * bytes, eightRows = 8 * width,
                  wholePanel = shared.rows(type.getShape()) * width;
    const bool isSwizzled = shared.phases > 1;
    const bool swaps = isTransposed(buffer, depthDim) && !isSwizzled;
    const int64_t leading = swaps ? eightRows : wholePanel, stride = swaps ? wholePanel : eightRows;
    const int64_t mode = !isSwizzled ? 0 : width == 128 ? 1 : width == 64 ? 2 : 3;

    // The hardware swizzles the addresses that it forms, so the start is that of the plain layout.
    shared.phases = 1;
    Indexer& indexer = emitter.indexer;
    Indices origin = corner;
    origin[depthDim] = {};
    const Index start = indexer.add(emitter.indexAt(buffer, 0),
                                    indexer.scale(shared.offsetOf<Index>(origin, type.getShape(), indexer), bytes));
    Point within = block;
    within[depthDim] = step * depth;
    // In a cluster an address also holds the program's rank, above the 18 bits that a descriptor takes.
    llvm::IRBuilder<>& builder = emitter.builder;
    Value* field = indexer.binary(llvm::Instruction::LShr, indexer.toInteger(start, 32), builder.getInt32(4));
    field = indexer.binary(llvm::Instruction::And, field, builder.getInt32(0x3FFF));
    const int64_t rest = shared.offsetOf(within, type.getShape()) * bytes / 16 + ((leading / 16 & 0x3FFF) << 16);
    return fmt::format(
        ".reg .b32 {0}_low; .reg .b64 {0}; add.u32 {0}_low, {1}, {2}; mov.b64 {0}, {{{0}_low, {3}}};\n\t", name,
        ptx.in(field), rest, stride / 16 + (mode << 30));
  }

  /// One instruction: 64 rows by `width` columns.
  std::string multiply(Assembly& ptx, const Point& block, int64_t width, int64_t step, llvm::ArrayRef<Value*> words,
                       llvm::ArrayRef<std::string> sums, bool adds) {
    std::string into;
    for (const int64_t reg : sumRegisters(accumulator, block, width)) into += (into.empty() ? "{" : ", ") + sums[reg];
    into += "}";
    const bool isInteger = op.getType().getElementType().isInteger();
    std::string text = describe(ptx, "b", op.getRhs(), m, block, step);
    if (!isLhsInRegisters()) text += describe(ptx, "a", op.getLhs(), n, block, step);
    const mlir::Type lhsType = isLhsInRegisters() ? getElementTypeOrSelf(op.getLhs())
                                                  : cast<tgpu::BufferType>(op.getLhs().getType()).getElementType();
    text += fmt::format("wgmma.mma_async.sync.aligned.m64n{}k{}.{}.{}.{} {}, {}, b, {:d}", width, depth,
                        isInteger ? "s32" : "f32", operandTypeName(lhsType, op.getLhsUnsigned()),
                        operandTypeName(op.getRhs().getType().getElementType(), op.getRhsUnsigned()), into,
                        isLhsInRegisters() ? ptx.in(words) : "a", adds);
    if (!isInteger) text += ", 1, 1";
    if (bytes == 2 && !isLhsInRegisters()) text += fmt::format(", {:d}", isTransposed(op.getLhs(), n));
    if (bytes == 2) text += fmt::format(", {:d}", isTransposed(op.getRhs(), m));
    return "{ " + text + "; }";
  }

  PtxEmitter& emitter;
  tgpu::MmaOp op;
  const layout::Layout& accumulator;
  int64_t rank, n, m, bytes, depth;
  /// Where this warpgroup's part of the result starts.
  Indices corner;
};

bool followsArithmetic(mlir::Operation* op) {
  while ((op = op->getPrevNode()) && !isa<tgpu::MmaOp, tgpu::AwaitOp>(op))
    if (llvm::any_of(op->getResultTypes(),
                     [](mlir::Type type) { return isa<mlir::FloatType>(getElementTypeOrSelf(type)); }) &&
        op->getNumOperands() != 0)
      return true;
  return false;
}

void emitAwait(PtxEmitter& emitter, tgpu::AwaitOp op) {
  // ptxas would move the wait up, past all the arithmetic that was to hide it.
  if (followsArithmetic(op)) keepEarlierWorkAbove(emitter);
  Values registers;
  for (const mlir::Value product : op.getProducts()) registers.append(emitter.values(product));
  Values fragments;
  for (const mlir::Value factor : op.getFactors()) fragments.append(emitter.fragments.lookup(factor));
  registers = await(emitter, op.getPending(), registers, fragments);
  llvm::ArrayRef<Value*> rest = registers;
  for (const mlir::Value result : op.getResults()) {
    emitter.bind(result, Values(rest.take_front(Emitter::registerCount(result))));
    rest = rest.drop_front(Emitter::registerCount(result));
  }
}

/// Ping-pong: warpgroup `g` waits at named barrier `kFirstTurnBarrier + g`, together with the one before it.
void emitTurn(PtxEmitter& emitter, tgpu::TurnOp op) {
  constexpr int kFirstTurnBarrier = 2, kThreads = 2 * kGroupWarps * layout::kLanes;
  Indexer& indexer = emitter.indexer;
  const int64_t groups = warpsOf(op) / kGroupWarps;
  const Index group = indexer.divide(emitter.warp(), kGroupWarps);
  const Index next = indexer.remainder(indexer.add(group, Indexer::constant(1)), groups);
  const bool waits = op.getStep() == tgpu::TurnStep::Take || op.getStep() == tgpu::TurnStep::End;
  const bool isOnlyForFirst = op.getStep() == tgpu::TurnStep::Begin || op.getStep() == tgpu::TurnStep::End;
  const Index whose = waits ? group : next;
  Assembly ptx(emitter.builder);
  const std::string guard = ptx.guard(isOnlyForFirst ? indexer.less(whose, Indexer::constant(1)) : nullptr);
  llvm::Value* barrier = indexer.toInteger(indexer.add(whose, Indexer::constant(kFirstTurnBarrier)), 32);
  ptx.emit(fmt::format("{}bar.{} {}, {};", guard, waits ? "sync" : "arrive", ptx.in(barrier), kThreads));
  if (op.getStep() != tgpu::TurnStep::End) return;
  // compute-sanitizer reports races across later barriers, unless every warp has waited equally often.
  Assembly alone(emitter.builder);
  const std::string isLater = alone.guard(indexer.less(Index(), group));
  alone.emit(fmt::format("{}bar.sync {}, {};", isLater, alone.in(barrier), kThreads / 2));
}

}  // namespace

bool emitWgmma(PtxEmitter& emitter, mlir::Operation* op) {
  if (!emitter.target.has_wgmma) return false;
  return llvm::TypeSwitch<mlir::Operation*, bool>(op)
      .Case([&](tgpu::MmaOp mma) {
        if (mma.getUnit() != tgpu::Unit::Wgmma) return false;
        if (mma->hasAttr(kReusesRegisters)) keepEarlierWorkAbove(emitter);
        return GroupProduct(emitter, mma).emit(), true;
      })
      .Case([&](tgpu::AwaitOp wait) { return emitAwait(emitter, wait), true; })
      .Case([&](tgpu::TurnOp turn) { return emitTurn(emitter, turn), true; })
      .Default(false);
}

}  // namespace tw::compiler
