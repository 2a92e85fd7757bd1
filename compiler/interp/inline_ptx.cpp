#include <tilewright/error.h>

#include "compiler/interp/numbers.h"
#include "compiler/interp/ops.h"

using namespace mlir;

namespace tw::interp {
namespace {

constexpr uint32_t kWarp = 32;

/// One register of the text: `count` elements of a result or operand, from element `first` of the pack on.
struct Register {
  Slot slot = kNoSlot;
  Format format;
  unsigned first = 0, count = 1;
  /// 1 for a predicate.
  unsigned bits = 32;
  bool isResult = false;
};

std::vector<Register> registersOf(tile::InlinePtxOp op, const Slots& slots) {
  std::vector<Register> registers;
  auto add = [&](Value value, bool isResult) {
    const Format format = Format::of(value);
    const unsigned pack = op.getPack();
    const unsigned bits = format.bits == 1 ? 1 : std::max(format.bits, pack == 1 ? 16U : 32U);
    const unsigned room = bits / format.bits;
    for (unsigned first = 0; first < pack; first += room)
      registers.push_back({slots(value), format, first, std::min(room, pack - first), bits, isResult});
  };
  for (const Value result : op.getResults()) add(result, true);
  for (const Value operand : op.getArguments()) add(operand, false);
  return registers;
}

std::string withRegisterNames(tile::InlinePtxOp op, size_t registerCount) {
  std::string text;
  for (StringRef rest = op.getText(); !rest.empty();) {
    const char next = rest.front();
    rest = rest.drop_front();
    text += next;
    size_t number = 0;
    if (next != '%' || rest.consume_front("%") || rest.consumeInteger(10, number)) continue;
    if (number >= registerCount)
      refuse(op, fmt::format("inline PTX names %{}, but has only {} registers", number, registerCount));
    text += fmt::format("tw_operand{}", number);
  }
  return text;
}

/// A kernel in which each thread makes one run, on its row of a table that has a word for each register.
std::string wrapInKernel(tile::InlinePtxOp op, ArrayRef<Register> registers) {
  std::string before, after;
  for (auto [i, reg] : llvm::enumerate(registers)) {
    const std::string name = fmt::format("%tw_operand{}", i), place = fmt::format("[%tw_row+{}]", i * sizeof(Word));
    if (reg.bits == 1) {
      before += fmt::format(".reg .pred {0}; ld.global.b32 %tw_a, {1}; setp.ne.b32 {0}, %tw_a, 0;\n", name, place);
      if (reg.isResult) after += fmt::format("selp.b32 %tw_a, 1, 0, {}; st.global.b32 {}, %tw_a;\n", name, place);
    } else {
      before += fmt::format(".reg .b{0} {1}; ld.global.b{0} {1}, {2};\n", reg.bits, name, place);
      if (reg.isResult) after += fmt::format("st.global.b{} {}, {};\n", reg.bits, place, name);
    }
  }
  return fmt::format(R"(.version 8.0
.target sm_90a
.address_size 64
.visible .entry run(.param .u64 tw_table, .param .u32 tw_runs) {{
.reg .b32 %tw_a, %tw_b; .reg .b64 %tw_row; .reg .pred %tw_idle;
mov.u32 %tw_a, %ctaid.x; mov.u32 %tw_b, %tid.x; mad.lo.u32 %tw_a, %tw_a, {}, %tw_b;
ld.param.u32 %tw_b, [tw_runs]; setp.ge.u32 %tw_idle, %tw_a, %tw_b; @%tw_idle ret;
ld.param.u64 %tw_row, [tw_table]; mad.wide.u32 %tw_row, %tw_a, {}, %tw_row;
{}{{
{}
}}
{}ret;
}}
)",
                     kWarp, registers.size() * sizeof(Word), before, withRegisterNames(op, registers.size()), after);
}

/// The simulator's message without its place, which is in the wrapper.
std::string causeOf(const Error& error) {
  const auto [place, cause] = StringRef(error.what()).split("error: ");
  return (cause.empty() ? place : cause).split('\n').first.str();
}

void runOnSimulator(const sim::Module& module, Program& program, Operation* op, std::vector<Word>& table,
                    uint32_t runs) {
  const std::array<Word, 2> parameters = {reinterpret_cast<Word>(table.data()), runs};
  std::vector<sim::Allocation> allocations(program.launch.allocations.begin(), program.launch.allocations.end());
  if (!table.empty()) allocations.push_back({table.data(), table.size() * sizeof(Word)});
  try {
    module.launch("run",
                  {.grid = {llvm::divideCeil(runs, kWarp), 1, 1},
                   .threads = {kWarp, 1, 1},
                   .parameters = std::as_bytes(std::span(parameters)).first(module.entry("run").parameter_bytes),
                   .allocations = allocations},
                  {.workers = 1});
  } catch (const Error& error) {
    program.fail(op, "inline PTX failed: " + causeOf(error));
  }
}

}  // namespace

Instruction decodeInlinePtx(Operation* op, const Slots& slots) {
  auto ptx = dyn_cast<tile::InlinePtxOp>(op);
  if (!ptx) return nullptr;
  const std::vector<Register> registers = registersOf(ptx, slots);
  const std::string text = wrapInKernel(ptx, registers);
  sim::Module module;
  try {
    module = sim::Module::parse(text);
  } catch (const KernelError& error) {
    refuse(op, "cannot run this inline PTX: " + causeOf(error));
  }
  const size_t leastCount = op->getNumResults() == 0 ? 1 : sizeOf(op->getResult(0));
  return [op, module, registers, leastCount, pack = ptx.getPack(), reads = !ptx.getPure()](Program& program) {
    size_t count = leastCount;  // more in a combiner
    for (const Register& reg : registers)
      if (!reg.isResult) count = std::max(count, program[reg.slot].size());
    const size_t runs = llvm::divideCeil(count, pack);
    std::vector<Word> table(runs * registers.size());
    // Calls `visit(register, element, its cell of the table, its first bit there)`.
    auto forEachElement = [&](bool ofResults, auto visit) {
      for (auto [column, reg] : llvm::enumerate(registers))
        for (size_t run = 0; run < runs && reg.isResult == ofResults; ++run)
          for (size_t i = 0; i < reg.count && run * pack + reg.first + i < count; ++i)
            visit(reg, run * pack + reg.first + i, table[run * registers.size() + column], i * reg.format.bits);
    };
    forEachElement(false, [&](const Register& reg, size_t element, Word& cell, size_t shift) {
      cell |= program[reg.slot].words[element % program[reg.slot].size()] << shift;
    });
    runOnSimulator(module, program, op, table, runs);
    forEachElement(true, [&](const Register& reg, size_t element, Word cell, size_t shift) {
      program[reg.slot].reset(count)[element] = cell >> shift & reg.format.mask();
    });
    for (LoopWatch& watch : program.whileLoops)
      if (reads) watch.see(table);
  };
}

}  // namespace tw::interp
