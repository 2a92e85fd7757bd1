// `when`, `otherwise` and the jumps, which all become scf.if.
#include <llvm/ADT/MapVector.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/Matchers.h>

#include "frontend/trace/regions.h"

namespace tw::tracer {
namespace {

using mlir::Value;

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
mlir::Operation* merge(Value condition, const Scope& taken, const Scope* not_taken) {
  Site site = Site::unrecorded(taken.where);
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
    // A trace that skips one side of a branch goes on as the device would after the other.
    if (not_taken != nullptr && taken.is_skipped) outcomes.taken = outcomes.not_taken;
    if (not_taken != nullptr && not_taken->is_skipped) outcomes.not_taken = outcomes.taken;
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

Scope trace_once(Site& site, Visit visit, std::size_t run, detail::Callback<> body) {
  OpenRegion region(site, ScopeKind::branch);
  site.tracer.recorder.begin(visit, run);
  if (visit.runs > 0) body();
  Scope closed = region.close();
  site.tracer.recorder.end(visit);
  closed.is_skipped = visit.runs == 0;
  return closed;
}

Scope trace_side(Site& site, Visit visit, detail::Callback<> body) {
  Scope first = trace_once(site, visit, 0, body);
  for (std::size_t run = 1; run < visit.runs; ++run) discard(trace_once(site, visit, run, body).block);
  return first;
}

bool records_nothing(const Scope& side) {
  return side.block->empty() && llvm::all_of(side.notes, [](const Note& note) { return note.exit == note.entry; });
}

// Says whether the remark is a new one.
bool remark_on_empty_body(Site& site) {
  const std::string text = fmt::format(
      "{}: remark: the body of this tw::when records nothing, so it has no effect on the device; a C++ return, or an "
      "assignment to a plain variable, acts only while tracing [no-effect]",
      describe(site.where));
  return site.tracer.remarks.insert(site.builder.getStringAttr(text));
}

bool jumps(const Tracer& tracer, const Scope& side) {
  return !tracer.loops.empty() && llvm::any_of(side.notes, [&](const Note& note) {
    return note.variable == tracer.loops.back().skipping && note.exit != note.entry;
  });
}

Value use_jump_condition(Site& site, const Input& condition) {
  if (is_plain(condition, 0)) note_plain_condition(site.tracer);
  return use_condition(site, condition);
}

void trace_jump(const Input& condition, Jump jump, Location where) {
  Site site(where);
  if (site.tracer.loops.empty() || site.tracer.is_in_combiner())
    site.fail("tw::{} must be inside a tw::range or tw::while_loop\n  a plain C++ loop is unrolled while tracing",
              jump == Jump::leave_loop ? "break_if" : "continue_if");
  const Value holds = use_jump_condition(site, condition);
  if (jump == Jump::leave_loop && constant_condition(holds) != false) site.tracer.loops.back().can_break = true;
  jump_if(site, holds, jump);
}

}  // namespace

std::optional<bool> constant_condition(Value condition) {
  llvm::APInt constant;
  return mlir::matchPattern(condition, mlir::m_ConstantInt(&constant)) ? std::optional(constant.isOne()) : std::nullopt;
}

Value use_condition(Site& site, const Input& condition) {
  return site.use_scalar(condition, "the condition",
                         "reduce it with tw::any or tw::all, or choose element by element with tw::where or a mask");
}

void note_plain_condition(Tracer& tracer) {
  if (tracer.loops.empty()) return;
  if (Body* entry = tracer.recorder.entry(tracer.loops.back().visit)) entry->tests_plain_bool = true;
}

void jump_if(Site& site, Value condition, Jump jump) {
  Tracer& tracer = site.tracer;
  Loop& loop = tracer.loops.back();
  tracer.recorder.add_option(llvm::hash_combine(ScopeKind::guard, jump), site.where);
  if (Body* entry = tracer.recorder.entry(loop.visit)) entry->always_runs = false;
  if (jump == Jump::leave_loop) {
    loop.has_break = true;
    tracer.write(loop.broken, {condition, kBool});
  }
  tracer.write(loop.skipping, {condition, kBool});
  tracer.needs_guard = true;
}

void open_guard_if_needed(Tracer& tracer) noexcept {
  if (!std::exchange(tracer.needs_guard, false)) return;
  ++tracer.actions;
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
    merge(guard.guard_condition, guard, nullptr);
  }
  if (tracer.scope().id != id) Site(where).fail("a tw::range can only be used by a range-based for loop");
  return tracer.close_scope();
}

}  // namespace tw::tracer

namespace tw {

using tracer::Site;
using tracer::Tracer;

int detail::build::when(const Input& condition, Callback<> body, Location where) {
  Site site(where);
  Tracer& tracer = site.tracer;
  const mlir::Value holds = tracer::use_condition(site, condition);
  const tracer::Visit visit = tracer.recorder.visit(tracer::BodyKind::when, site.where);
  if (tracer::Body* entry = tracer.recorder.entry(visit))
    entry->always_runs = tracer::constant_condition(holds) == true;
  tracer::Scope taken = tracer::trace_side(site, visit, body);
  const bool has_remark = tracer::records_nothing(taken) && tracer::remark_on_empty_body(site);
  mlir::Operation* op = tracer::merge(holds, taken, nullptr);
  tracer.needs_guard = tracer::jumps(tracer, taken);
  tracer.last_branch = {.number = ++tracer.next_region,
                        .condition = holds,
                        .visit = visit,
                        .taken = std::move(taken),
                        .op = op,
                        .jumps = tracer.needs_guard,
                        .has_remark = has_remark,
                        .actions = tracer.actions,
                        .first_later_variable = tracer.variable_count()};
  return tracer.last_branch->number;
}

void detail::build::otherwise(int branch, Callback<> body, Location where) {
  Tracer* tracer = Tracer::current();
  if (tracer == nullptr || !tracer->last_branch || tracer->last_branch->number != branch ||
      tracer->last_branch->actions != tracer->actions)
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
  const tracer::Visit visit = tracer->recorder.visit(tracer::BodyKind::otherwise, site.where);
  if (tracer::Body* entry = tracer->recorder.entry(visit)) {
    entry->always_runs = tracer::constant_condition(closed.condition) == false;
    tracer->recorder.entry(closed.visit)->has_otherwise = true;
  }
  // An empty first side is a way to negate the condition.
  if (closed.has_remark) tracer->remarks.pop_back();
  const tracer::Scope not_taken = tracer::trace_side(site, visit, body);
  tracer::merge(closed.condition, closed.taken, &not_taken);
  tracer->needs_guard = closed.jumps || tracer::jumps(*tracer, not_taken);
}

void detail::build::break_if(Mask condition, Location where) {
  tracer::trace_jump(condition, tracer::Jump::leave_loop, where);
}

void detail::build::continue_if(Mask condition, Location where) {
  tracer::trace_jump(condition, tracer::Jump::next_iteration, where);
}

void detail::build::return_if(Mask condition, Location where) {
  Site site(where);
  const mlir::Value holds = tracer::use_jump_condition(site, condition);
  tracer::OpenRegion region(site, tracer::ScopeKind::branch);
  Site(where).create<tile::ExitOp>();
  tracer::merge(holds, region.close(), nullptr);
}

}  // namespace tw
