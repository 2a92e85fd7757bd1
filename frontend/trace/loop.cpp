// `tw::range` and `tw::while_loop`. A loop that cannot break becomes scf.for, and any other scf.while.
#include <llvm/ADT/BitVector.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/Matchers.h>

#include <exception>

#include "frontend/trace/elementwise.h"
#include "frontend/trace/regions.h"

namespace tw::tracer {
namespace {

namespace arith = mlir::arith;
namespace scf = mlir::scf;
using mlir::Value;

constexpr int kMaxStages = 16;

// Looks only as far as usual steps need: constants, the size of the grid, and their products.
bool is_positive(Value value, int depth = 3) {
  if (llvm::APInt constant; mlir::matchPattern(value, mlir::m_ConstantInt(&constant)))
    return constant.isStrictlyPositive();
  if (auto promise = value.getDefiningOp<tile::AssumeOp>()) return promise.getMin().value_or(0) > 0;
  if (auto product = value.getDefiningOp<arith::MulIOp>())
    return depth > 0 && is_positive(product.getLhs(), depth - 1) && is_positive(product.getRhs(), depth - 1);
  return value.getDefiningOp<tile::NumProgramsOp>() != nullptr;
}

// The counter becomes the distance from `begin`. A step of 0 makes no steps.
void count_distance(Site& site, Loop& loop) {
  const Value zero = site.index(0), one = site.index(1);
  loop.origin = loop.lower;
  loop.lower = zero;
  if (llvm::APInt step; mlir::matchPattern(loop.step, mlir::m_ConstantInt(&step)) && step.isNegative()) {
    loop.sign = site.index(-1);
    loop.step = site.index(step.isMinSignedValue() ? INT64_MAX : -step.getSExtValue());
  } else {
    loop.sign = site.create<arith::MaxSIOp>(site.create<arith::MinSIOp>(loop.step, one), site.index(-1));
    loop.step = site.create<arith::MaxSIOp>(site.create<arith::MulIOp>(loop.step, loop.sign), one);
  }
  loop.upper = site.create<arith::MulIOp>(site.create<arith::SubIOp>(loop.upper, loop.origin), loop.sign);
}

void open_pass(Location where) {
  Site outside(where);
  Loop& loop = outside.tracer.loops.back();
  loop.scope = open_region(outside, ScopeKind::loop);
  Site site(where);
  if (loop.step) loop.index = site.tracer.scope().block->addArgument(loop.step.getType(), site.location);
  if (loop.sign)
    loop.index = site.create<arith::AddIOp>(loop.origin, site.create<arith::MulIOp>(loop.index, loop.sign));
  loop.skipping = site.tracer.declare({site.constant(site.type_of(kBool), 0), kBool});
}

int start(Site& site, Loop loop) {
  loop.number = ++site.tracer.next_region;
  loop.broken = site.tracer.declare({site.constant(site.type_of(kBool), 0), kBool});
  site.tracer.loops.push_back(std::move(loop));
  open_pass(site.where);
  return site.tracer.loops.back().number;
}

// Whether a variable that the body changed becomes a loop-carried value.
bool is_carried(Site& site, const Note& note) {
  Tracer& tracer = site.tracer;
  if (!note.entry.value) {
    tracer.write(note.variable,
                 tracer.unusable(fmt::format(
                     "this tile escapes the loop at {}, before which it had no value\n  give it one before the loop",
                     describe(site.where))));
    return false;
  }
  if (!note.exit.value) site.fail("a tile cannot go round this loop, because {}", tracer.reason(note.exit));
  if (note.exit.value.getType() != note.entry.value.getType())
    site.fail(
        "a tile changes shape round this loop, from {} to {} at {}\n"
        "  start it with its final shape, as in tw::zeros<T>({{...}})",
        describe(shape_of(note.entry.value)), describe(shape_of(note.exit.value)),
        describe(line_of(note.exit.value.getDefiningOp(), site.where)));
  return true;
}

mlir::ValueRange create_for(Site& site, const Loop& loop, mlir::Block* body, llvm::ArrayRef<Value> starts) {
  llvm::SmallVector<Value> operands{loop.lower, loop.upper, loop.step};
  operands.append(starts.begin(), starts.end());
  mlir::Operation* op =
      site.create(scf::ForOp::getOperationName(), operands, mlir::ValueRange(starts).getTypes(), body);
  if (loop.options.stages) op->setAttr(tile::kStages, site.builder.getI32IntegerAttr(*loop.options.stages));
  if (loop.options.independent) op->setAttr(tile::kIndependent, site.builder.getUnitAttr());
  return op->getResults();
}

// The counter, if there is one, is carried first. `flag` is the place of the one that says "broken" among `starts`.
mlir::ValueRange create_while(Site& site, const Loop& loop, mlir::Block* body, llvm::SmallVector<Value> starts,
                              std::size_t flag) {
  const std::size_t counters = loop.step ? 1 : 0;
  if (loop.step) starts.insert(starts.begin(), loop.lower);
  mlir::Operation* op =
      site.create(scf::WhileOp::getOperationName(), starts, body->getArgumentTypes(), {nullptr, body});

  const mlir::OpBuilder::InsertionGuard restore(site.builder);
  const llvm::SmallVector<mlir::Location> locations(starts.size(), site.location);
  mlir::Block* test = site.builder.createBlock(&op->getRegion(0), {}, op->getResultTypes(), locations);
  Value goes_on = invert(site, test->getArgument(counters + flag));
  if (loop.step)
    goes_on = site.create<arith::AndIOp>(
        goes_on, site.create<arith::CmpIOp>(arith::CmpIPredicate::slt, test->getArgument(0), loop.upper));
  site.create<scf::ConditionOp>(goes_on, test->getArguments());
  if (loop.step) {
    site.builder.setInsertionPoint(&body->back());
    body->back().insertOperands(0, site.create<arith::AddIOp>(body->getArgument(0), loop.step).getResult());
  }
  return op->getResults().drop_front(counters);
}

void finish(Site& site, const Loop& loop, const Scope& body) {
  llvm::SmallVector<const Note*> carried;
  llvm::SmallVector<Value> starts, ends;
  std::size_t flag = 0;
  for (const Note& note : body.notes) {
    if (note.exit == note.entry || !is_carried(site, note)) continue;
    if (note.variable == loop.broken) flag = carried.size();
    carried.push_back(&note);
    starts.push_back(note.outside.value);
    ends.push_back(note.exit.value);
  }
  mlir::OpBuilder builder(&site.tracer.context);
  builder.setInsertionPointToEnd(body.block);
  scf::YieldOp::create(builder, site.location, ends);

  llvm::BitVector unchanged(body.block->getNumArguments());
  for (const Note& note : body.notes) {
    if (!note.entry.value || note.exit != note.entry) continue;
    auto placeholder = llvm::cast<mlir::BlockArgument>(note.entry.value);
    placeholder.replaceAllUsesWith(note.outside.value);
    unchanged.set(placeholder.getArgNumber());
  }
  body.block->eraseArguments(unchanged);

  const mlir::ValueRange results =
      loop.has_break ? create_while(site, loop, body.block, starts, flag) : create_for(site, loop, body.block, starts);
  for (auto [note, result] : llvm::zip(carried, results))
    site.tracer.write(note->variable, {result, note->exit.element});
}

Loop& innermost(int number, Location where) {
  Tracer* tracer = Tracer::current();
  if (tracer != nullptr) tracer->throw_if_failed();
  if (tracer == nullptr || tracer->loops.empty() || tracer->loops.back().number != number)
    Site(where).fail("a tw::range can only be used by a range-based for loop");
  return tracer->loops.back();
}

}  // namespace
}  // namespace tw::tracer

namespace tw::detail {

using tracer::Loop;
using tracer::Site;
using tracer::Tracer;

int op::open_loop(const Input& begin, const Input& end, const Input& step, LoopOptions options, Location where) {
  Site site(where);
  if (options.stages && (*options.stages < 1 || *options.stages > tracer::kMaxStages))
    site.fail("a loop has 1 to {} stages, not {}", tracer::kMaxStages, *options.stages);
  Loop loop{.options = options};
  loop.lower = site.use_scalar(begin, "the start of a loop");
  loop.upper = site.use_scalar(end, "the end of a loop");
  loop.step = site.use_scalar(step, "the step of a loop");
  if (!tracer::is_positive(loop.step)) tracer::count_distance(site, loop);
  return tracer::start(site, std::move(loop));
}

Handle op::loop_index(int loop, Location where) {
  const mlir::Value index = tracer::innermost(loop, where).index;
  return Site(where).result(index, tracer::kIndex);
}

bool op::next_pass(int loop, Location where) {
  Loop& open = tracer::innermost(loop, where);
  Tracer& tracer = *Tracer::current();
  tracer::Scope body = tracer::close_region(open.scope, where);
  if (!open.first_pass && tracer.rechecks == 0) {
    open.first_pass = std::move(body);
    open.ops_after_first_pass = tracer.ops;
    ++tracer.rechecks;
    tracer::open_pass(where);
    return true;
  }
  const Loop closed = std::move(open);
  tracer.loops.pop_back();
  Site site(where);
  if (closed.first_pass) {
    --tracer.rechecks;
    tracer.ops = closed.ops_after_first_pass;
    tracer::check_same(site, *closed.first_pass, body);
  }
  tracer::finish(site, closed, closed.first_pass ? *closed.first_pass : body);
  return false;
}

void op::abandon_loop(Location where) noexcept {
  Tracer* tracer = Tracer::current();
  if (tracer == nullptr) return;
  tracer->defer_failure(where, std::uncaught_exceptions() > 0
                                   ? "an exception left this loop, so tracing cannot go on"
                                   : "a C++ break or return left this loop while it was being traced\n"
                                     "  use tw::break_if(condition) or tw::return_if(condition)");
}

void op::while_loop(Callback<> body, Location where) {
  Site site(where);
  const int loop = tracer::start(site, {});
  try {
    do body();
    while (next_pass(loop, where));
  } catch (...) {
    site.tracer.defer_failure(where, "an exception left this loop, so tracing cannot go on");
    throw;
  }
}

}  // namespace tw::detail
