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
constexpr std::int64_t kFar = std::int64_t{1} << 62;

// Looks only as far as usual steps need: constants, the size of the grid, and their products.
bool is_positive(Value value, int depth = 3) {
  if (llvm::APInt constant; mlir::matchPattern(value, mlir::m_ConstantInt(&constant)))
    return constant.isStrictlyPositive();
  if (auto promise = value.getDefiningOp<tile::AssumeOp>()) return promise.getMin().value_or(0) > 0;
  if (auto product = value.getDefiningOp<arith::MulIOp>())
    return depth > 0 && is_positive(product.getLhs(), depth - 1) && is_positive(product.getRhs(), depth - 1);
  return value.getDefiningOp<tile::NumProgramsOp>() != nullptr;
}

std::optional<std::uint64_t> constant_iterations(const Loop& loop) {
  llvm::APInt begin, end, step;
  if (!mlir::matchPattern(loop.lower, mlir::m_ConstantInt(&begin)) ||
      !mlir::matchPattern(loop.upper, mlir::m_ConstantInt(&end)) ||
      !mlir::matchPattern(loop.step, mlir::m_ConstantInt(&step)))
    return std::nullopt;
  if (step.isNegative()) std::swap(begin, end);
  if (step.isZero() || begin.sge(end)) return 0;
  return (end - begin - 1).udiv(step.abs()).getZExtValue() + 1;
}

// scf.for needs a positive step, so the counter becomes the distance from `begin`. A step of 0 makes no iterations.
void count_distance(Site& site, Loop& loop) {
  using Predicate = arith::CmpIPredicate;
  const auto compare = [&](Predicate predicate, Value a, Value b) -> Value {
    return site.create<arith::CmpIOp>(predicate, a, b);
  };
  const auto select = [&](Value condition, Value a, Value b) -> Value {
    return site.create<arith::SelectOp>(condition, a, b);
  };
  const Value zero = site.index(0), one = site.index(1), begin = loop.lower, end = loop.upper;
  // The lowest step has no magnitude in 64 bits, so it counts as two steps of half its size.
  const Value lowest = site.index(INT64_MIN);
  Value is_lowest_step;
  if (llvm::APInt step;
      mlir::matchPattern(loop.step, mlir::m_ConstantInt(&step)) && step.isNegative() && !step.isMinSignedValue()) {
    loop.scale = site.index(-1);
    loop.step = site.index(-step.getSExtValue());
  } else {
    is_lowest_step = compare(Predicate::eq, loop.step, lowest);
    loop.scale = site.create<arith::MaxSIOp>(site.create<arith::MinSIOp>(loop.step, one), site.index(-1));
    loop.step = site.create<arith::MaxSIOp>(site.create<arith::MulIOp>(loop.step, loop.scale), one);
  }
  Value distance = site.create<arith::MulIOp>(site.create<arith::SubIOp>(end, begin), loop.scale);
  const Value runs = select(compare(Predicate::slt, loop.scale, zero), compare(Predicate::sgt, begin, end),
                            compare(Predicate::slt, begin, end));
  if (is_lowest_step) {
    const Value half =
        site.create<arith::AddIOp>(site.create<arith::ShRUIOp>(site.create<arith::SubIOp>(distance, one), one), one);
    distance = select(is_lowest_step, select(runs, half, zero), distance);
    loop.scale = select(is_lowest_step, site.index(-2), loop.scale);
    loop.step = select(is_lowest_step, site.index(kFar), loop.step);
  }

  // Far bounds may be 2^63 or more apart, which fits only if the counter starts at the lowest value. The compiler folds
  // all of this away where it knows the bounds to be nearer.
  const auto is_far = [&](Value bound) -> Value {
    return site.create<arith::OrIOp>(compare(Predicate::sge, bound, site.index(kFar)),
                                     compare(Predicate::sle, bound, site.index(-kFar)));
  };
  const Value is_begin_far = is_far(begin);
  const Value far = site.create<arith::OrIOp>(is_begin_far, is_far(end));
  loop.lower = select(far, lowest, zero);
  loop.upper = select(far, site.create<arith::AddIOp>(select(runs, distance, zero), lowest), distance);
  loop.origin = site.create<arith::SubIOp>(begin, site.create<arith::MulIOp>(loop.lower, loop.scale));
}

void open_pass(Location where) {
  Site outside(where);
  Loop& loop = outside.tracer.loops.back();
  loop.scope = open_region(outside, ScopeKind::loop);
  outside.tracer.recorder.begin(loop.visit, loop.passes);
  Site site = Site::unrecorded(where);
  if (loop.step) loop.index = site.tracer.scope().block->addArgument(loop.step.getType(), site.location);
  if (loop.scale)
    loop.index = site.create<arith::AddIOp>(loop.origin, site.create<arith::MulIOp>(loop.index, loop.scale));
  loop.skipping = site.tracer.declare({site.constant(site.type_of(kBool), 0), kBool});
}

int start(Loop loop, Location where) {
  Site site = Site::unrecorded(where);
  if (loop.step && !is_positive(loop.step)) count_distance(site, loop);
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
  // The first trace passed these checks. One that has skipped a body may hold a value that the first one did not.
  if (tracer.recorder.is_comparing()) return note.exit.value && note.exit.value.getType() == note.entry.value.getType();
  if (!note.exit.value)
    site.fail("a tile cannot be carried to the next iteration of this loop, because {}", tracer.reason(note.exit));
  if (note.exit.value.getType() != note.entry.value.getType())
    site.fail(
        "a tile changes shape between iterations of this loop, from {} to {} at {}\n"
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
  if (loop.options.schedule) op->setAttr(tile::kPinnedSchedule, site.builder.getStringAttr(*loop.options.schedule));
  return op->getResults();
}

// The counter, if there is one, is carried first. `flag` is the position among `starts` of the bool that ends the loop.
mlir::ValueRange create_while(Site& site, const Loop& loop, mlir::Block* body, llvm::SmallVector<Value> starts,
                              std::size_t flag) {
  const std::size_t counters = loop.step ? 1 : 0;
  if (loop.step) starts.insert(starts.begin(), loop.lower);
  mlir::Operation* op =
      site.create(scf::WhileOp::getOperationName(), starts, body->getArgumentTypes(), {nullptr, body});
  if (loop.options.schedule) op->setAttr(tile::kPinnedSchedule, site.builder.getStringAttr(*loop.options.schedule));
  if (loop.options.stages) op->setAttr(tile::kStages, site.builder.getI32IntegerAttr(*loop.options.stages));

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
    const Value counter = body->getArgument(0);
    // The counter may overflow after the last iteration, so the loop must end before it is tested again.
    if (!mlir::matchPattern(loop.step, mlir::m_One())) {
      const Value left = site.create<arith::SubIOp>(loop.upper, counter);
      const Value is_last = site.create<arith::CmpIOp>(arith::CmpIPredicate::ule, left, loop.step);
      body->back().setOperand(flag, site.create<arith::OrIOp>(body->back().getOperand(flag), is_last));
    }
    body->back().insertOperands(0, site.create<arith::AddIOp>(counter, loop.step).getResult());
  }
  return op->getResults().drop_front(counters);
}

bool may_end_program(mlir::Block& body) {
  const auto look = [](mlir::Operation* op) {
    auto branch = llvm::dyn_cast<scf::IfOp>(op);
    if (branch && branch.getElseRegion().empty() && constant_condition(branch.getCondition()) == false)
      return mlir::WalkResult::skip();
    const bool ends = llvm::isa<tile::ExitOp, tile::AssertOp>(op) ||
                      (llvm::isa<tile::InlinePtxOp>(op) && !mlir::isMemoryEffectFree(op));
    return ends ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  };
  return body.walk<mlir::WalkOrder::PreOrder>(look).wasInterrupted();
}

void finish(Site& site, const Loop& loop, const Scope& body) {
  if (!loop.step && !loop.can_break && !site.tracer.recorder.is_comparing() && !may_end_program(*body.block))
    site.fail(
        "nothing can end this loop: its condition is a plain bool, which is tested only while tracing\n"
        "  keep what the condition tests in a tile, such as a tw::Index, or leave the loop with tw::break_if");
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

int build::open_loop(const Input& begin, const Input& end, const Input& step, const LoopOptions& options,
                     Location where) {
  Site site(where);
  if (options.stages && (*options.stages < 1 || *options.stages > tracer::kMaxStages))
    site.fail("a loop has 1 to {} stages, not {}", tracer::kMaxStages, *options.stages);
  Loop loop{.options = options};
  loop.lower = site.use_scalar(begin, "the start of a loop");
  loop.upper = site.use_scalar(end, "the end of a loop");
  loop.step = site.use_scalar(step, "the step of a loop");
  tracer::Recorder& recorder = site.tracer.recorder;
  recorder.add_option(llvm::hash_combine(options.stages.value_or(0), options.independent), site.where);
  loop.visit = recorder.visit(tracer::BodyKind::loop, site.where);
  if (tracer::Body* entry = recorder.entry(loop.visit)) {
    entry->iterations = tracer::constant_iterations(loop);
    entry->always_runs = entry->iterations > 0U;
  }
  return loop.visit.runs == 0 ? 0 : tracer::start(std::move(loop), where);
}

Handle build::loop_index(int loop, Location where) {
  const mlir::Value index = tracer::innermost(loop, where).index;
  return Site(where).result(index, tracer::kIndex);
}

bool build::next_pass(int loop, Location where) {
  Loop& open = tracer::innermost(loop, where);
  Tracer& tracer = *Tracer::current();
  tracer::Scope body = tracer::close_region(open.scope, where);
  tracer.recorder.end(open.visit);
  if (open.first_pass) {
    tracer::discard(body.block);
  } else {
    open.first_pass = std::move(body);
  }
  if (++open.passes < open.visit.runs) {
    tracer::open_pass(where);
    return true;
  }
  const Loop closed = std::move(open);
  tracer.loops.pop_back();
  Site site = Site::unrecorded(where);
  tracer::finish(site, closed, *closed.first_pass);
  return false;
}

void build::abandon_loop(Location where) noexcept {
  Tracer* tracer = Tracer::current();
  if (tracer == nullptr) return;
  tracer->defer_failure(where, std::uncaught_exceptions() > 0
                                   ? "an exception left this loop, so tracing cannot go on"
                                   : "a C++ break or return left this loop while it was being traced\n"
                                     "  use tw::break_if(condition) or tw::return_if(condition)");
}

void build::while_condition(const Input& condition, bool has_captures, Location where) {
  Site site(where);
  if (condition.tile == nullptr && has_captures) tracer::note_plain_condition(site.tracer);
  const mlir::Value holds = tracer::use_condition(site, condition);
  if (tracer::constant_condition(holds) != true) site.tracer.loops.back().can_break = true;
  tracer::jump_if(site, tracer::invert(site, holds), tracer::Jump::leave_loop);
}

void build::while_loop(Callback<> test, Callback<> body, Location where) {
  Site site(where);
  const tracer::Visit visit = site.tracer.recorder.visit(tracer::BodyKind::loop, site.where);
  const int loop = tracer::start({.visit = visit}, where);
  try {
    do {
      test();
      if (visit.runs > 0) body();
    } while (next_pass(loop, where));
  } catch (...) {
    site.tracer.defer_failure(where, "an exception left this loop, so tracing cannot go on");
    throw;
  }
}

}  // namespace tw::detail
