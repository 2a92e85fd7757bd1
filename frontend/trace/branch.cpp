// `when`, `otherwise` and the jumps, which all become scf.if.
#include <llvm/ADT/MapVector.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

#include "frontend/trace/regions.h"

namespace tw::tracer {
namespace {

using mlir::Value;

constexpr std::string_view kScalarAdvice =
    "reduce it with tw::any or tw::all, or choose element by element with tw::where or a mask";

struct Outcomes {
  Binding taken, not_taken;
};

std::optional<std::string> why_not_merged(Tracer& tracer, const Outcomes& outcomes, Location where) {
  for (const Binding& binding : {outcomes.taken, outcomes.not_taken}) {
    if (binding.value) continue;
    if (binding.problem != 0) return tracer.reason(binding);
    return fmt::format(
        "this tile escapes the branch at {}: it has a value on only one side\n  give it one before the branch",
        describe(where));
  }
  if (outcomes.taken.value.getType() == outcomes.not_taken.value.getType()) return std::nullopt;
  return fmt::format("the shape of this tile depends on the branch at {}: it is {} or {}", describe(where),
                     describe(shape_of(outcomes.taken.value)), describe(shape_of(outcomes.not_taken.value)));
}

// Makes the scf.if, and gives each variable that either side changed its result.
mlir::Operation* merge(Site& site, Value condition, const Scope& taken, const Scope* not_taken) {
  Tracer& tracer = site.tracer;
  const bool is_guard = taken.kind == ScopeKind::guard;
  llvm::MapVector<VariableId, Outcomes> changed;
  for (const Note& note : taken.notes)
    // A guard lasts to the end of the user's region, and so outlives that region's own variables.
    if (note.exit != note.entry && (!is_guard || tracer.is_outer(note.variable)))
      changed[note.variable] = {note.exit, note.outside};
  if (not_taken != nullptr)
    for (const Note& note : not_taken->notes)
      if (note.exit != note.entry)
        changed.try_emplace(note.variable, Outcomes{note.outside, {}}).first->second.not_taken = note.exit;

  llvm::SmallVector<Value> if_taken, if_not;
  llvm::SmallVector<VariableId> merged;
  for (auto& [variable, outcomes] : changed) {
    // Nothing reads it after a jump, so any value will do.
    if (is_guard && outcomes.taken.value && !outcomes.not_taken.value)
      outcomes.not_taken.value = site.constant(outcomes.taken.value.getType(), 0);
    if (auto reason = why_not_merged(tracer, outcomes, site.where)) {
      tracer.write(variable, tracer.unusable(std::move(*reason)));
      continue;
    }
    merged.push_back(variable);
    if_taken.push_back(outcomes.taken.value);
    if_not.push_back(outcomes.not_taken.value);
  }

  mlir::Operation* op =
      site.create(mlir::scf::IfOp::getOperationName(), condition, mlir::ValueRange(if_taken).getTypes(),
                  {taken.block, not_taken ? not_taken->block : nullptr});
  if (not_taken == nullptr && !merged.empty()) op->getRegion(1).emplaceBlock();
  for (auto [region, values] : llvm::zip(op->getRegions(), std::array{&if_taken, &if_not})) {
    if (region.empty()) continue;
    auto builder = mlir::OpBuilder::atBlockEnd(&region.front());
    mlir::scf::YieldOp::create(builder, site.location, *values);
  }
  for (auto [variable, result] : llvm::zip(merged, op->getResults()))
    tracer.write(variable, {result, changed[variable].taken.element});
  return op;
}

Scope trace_once(Site& site, detail::Callback<> body) {
  OpenRegion region(site, ScopeKind::branch);
  body();
  return region.close();
}

Scope trace_side(Site& site, detail::Callback<> body) {
  Tracer& tracer = site.tracer;
  Scope first = trace_once(site, body);
  if (tracer.rechecks > 0) return first;
  const std::int64_t ops = tracer.ops;
  ++tracer.rechecks;
  const Scope second = trace_once(site, body);
  --tracer.rechecks;
  tracer.ops = ops;
  check_same(site, first, second);
  return first;
}

bool jumps(const Tracer& tracer, const Scope& side) {
  return !tracer.loops.empty() && llvm::any_of(side.notes, [&](const Note& note) {
    return note.variable == tracer.loops.back().skipping && note.exit != note.entry;
  });
}

void jump_if(const Input& condition, std::string_view name, bool leaves_loop, Location where) {
  Site site(where);
  Tracer& tracer = site.tracer;
  if (tracer.loops.empty() || tracer.is_in_combiner())
    site.fail("tw::{} must be inside a tw::range or tw::while_loop\n  a plain C++ loop is unrolled while tracing",
              name);
  const Binding holds{site.use_scalar(condition, "the condition", kScalarAdvice), kBool};
  Loop& loop = tracer.loops.back();
  loop.has_break |= leaves_loop;
  if (leaves_loop) tracer.write(loop.broken, holds);
  tracer.write(loop.skipping, holds);
  tracer.needs_guard = true;
}

}  // namespace

void open_guard_if_needed(Tracer& tracer) noexcept {
  if (!std::exchange(tracer.needs_guard, false)) return;
  ++tracer.steps;
  const Value skipping = tracer.read(tracer.loops.back().skipping).value;
  auto builder = mlir::OpBuilder(&tracer.context);
  builder.setInsertionPointToEnd(tracer.scope().block);
  const mlir::Location location = tracer.locate(tracer.last_line);
  const Value yes = mlir::arith::ConstantOp::create(builder, location, builder.getBoolAttr(true));
  const Value goes_on = mlir::arith::XOrIOp::create(builder, location, skipping, yes);
  tracer.open_scope(ScopeKind::guard, tracer.last_line);
  tracer.scope().guard_condition = goes_on;
}

std::size_t open_region(Site& site, ScopeKind kind) {
  if (site.tracer.is_in_combiner()) site.fail("a combiner cannot hold a loop or a branch\n  choose with tw::where");
  site.tracer.open_scope(kind, site.where);
  return site.tracer.scope().id;
}

Scope close_region(std::size_t id, Location where) {
  Tracer& tracer = *Tracer::current();
  tracer.needs_guard = false;
  tracer.throw_if_failed();
  while (tracer.scope().kind == ScopeKind::guard) {
    const Scope guard = tracer.close_scope();
    Site site(guard.where);
    merge(site, guard.guard_condition, guard, nullptr);
  }
  if (tracer.scope().id != id) Site(where).fail("a tw::range can only be used by a range-based for loop");
  return tracer.close_scope();
}

}  // namespace tw::tracer

namespace tw {

using tracer::Site;
using tracer::Tracer;

int detail::op::when(const Input& condition, Callback<> body, Location where) {
  Site site(where);
  Tracer& tracer = site.tracer;
  const mlir::Value holds = site.use_scalar(condition, "the condition", tracer::kScalarAdvice);
  tracer::Scope taken = tracer::trace_side(site, body);
  mlir::Operation* op = tracer::merge(site, holds, taken, nullptr);
  tracer.needs_guard = tracer::jumps(tracer, taken);
  tracer.last_branch = {++tracer.next_region, holds,        std::move(taken),       op,
                        tracer.needs_guard,   tracer.steps, tracer.variable_count()};
  return tracer.last_branch->number;
}

void detail::op::otherwise(int branch, Callback<> body, Location where) {
  Tracer* tracer = Tracer::current();
  if (tracer == nullptr || !tracer->last_branch || tracer->last_branch->number != branch ||
      tracer->last_branch->steps != tracer->steps)
    Site(where).fail("otherwise() must directly follow its tw::when");
  const tracer::ClosedBranch closed = *std::exchange(tracer->last_branch, std::nullopt);
  tracer->needs_guard = false;

  // Undo the merge, also in the copies that `body` has captured since.
  for (const tracer::Note& note : closed.taken.notes) {
    tracer::Binding& merged = tracer->raw_binding(note.variable);
    for (auto copy = closed.first_later_variable; copy < tracer->variable_count(); ++copy)
      if (tracer->raw_binding(copy) == merged) tracer->raw_binding(copy) = note.outside;
    merged = note.outside;
  }
  closed.taken.block->back().erase();
  tracer->adopt(closed.taken.block);
  closed.op->erase();

  Site site(where);
  const tracer::Scope not_taken = tracer::trace_side(site, body);
  Site first(closed.taken.where);
  tracer::merge(first, closed.condition, closed.taken, &not_taken);
  tracer->needs_guard = closed.jumps || tracer::jumps(*tracer, not_taken);
}

void break_if(detail::Mask condition, Location where) { tracer::jump_if(condition, "break_if", true, where); }

void continue_if(detail::Mask condition, Location where) { tracer::jump_if(condition, "continue_if", false, where); }

void return_if(detail::Mask condition, Location where) {
  Site site(where);
  const mlir::Value holds = site.use_scalar(condition, "the condition", tracer::kScalarAdvice);
  tracer::OpenRegion region(site, tracer::ScopeKind::branch);
  Site(where).create<tile::ExitOp>();
  tracer::merge(site, holds, region.close(), nullptr);
}

}  // namespace tw
