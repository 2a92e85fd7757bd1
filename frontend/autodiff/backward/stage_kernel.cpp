#include "frontend/autodiff/backward/stage_kernel.h"

#include <bit>

#include "compiler/compile.h"
#include "frontend/autodiff/backward/contractions.h"
#include "frontend/autodiff/markers.h"
#include "frontend/autodiff/reverse.h"

namespace tw::autodiff {
namespace {

namespace arith = mlir::arith;
namespace scf = mlir::scf;

Ops ops_of(const Stage& stage) { return stage.body->without_terminator(); }

int64_t size_of(Type type) {
  auto tile = llvm::dyn_cast<mlir::RankedTensorType>(type);
  return tile ? tile.getNumElements() * (tile.getElementType().isF64() ? 2 : 1) : 1;
}

/// Of all that `results` are computed from.
Survey survey_from(mlir::ValueRange results) {
  Survey survey;
  for (const Value value : sources_of(results)) {
    survey.largest_tile = std::max(survey.largest_tile, size_of(value.getType()));
    survey.has_dot |= value.getDefiningOp<tile::DotOp>() != nullptr;
    survey.has_loop |= value.getDefiningOp<scf::ForOp>() != nullptr || scf::getForInductionVarOwner(value) != nullptr;
  }
  return survey;
}

/// Outside a loop over the grid, a thread takes one vector of a small tile, and two or more of a large one.
int warps_for(const Options& options, const Survey& survey) {
  if (options.warps) return *options.warps;
  if (survey.has_dot) return survey.largest_tile >= int64_t{128} * 128 ? 8 : 4;
  const int64_t vectors = ceil_div(survey.largest_tile, 256);
  return static_cast<int>(ceil_div(vectors, vectors <= 8 ? 1 : std::max<int64_t>(ceil_div(vectors, 16), 2)));
}

int64_t points_of(const Forward& forward, llvm::ArrayRef<Value> axes) {
  int64_t points = 1;
  for (const Value axis : axes) points *= forward.positions.count(axis);
  return points;
}

bool depends_on(Operation* op, llvm::ArrayRef<Value> axes) {
  Values used;
  op->walk([&](Operation* each) { llvm::append_range(used, each->getOperands()); });
  const auto sources = sources_of(used);
  return llvm::any_of(axes, [&](Value axis) { return sources.contains(axis); });
}

/// Builds a kernel in a block that still refers to the traced function's arguments.
class StageKernel final : public Derivation {
 public:
  StageKernel(Builder& builder, Forward& forward, const Stage& stage)
      : Derivation(builder), forward_(forward), stage_(stage), block_(builder.getBlock()) {
    for (const Value pointer : active_pointers(forward)) activity.insert(pointer);
    activity.spread(ops_of(stage));
  }

  bool is_output(Operation* op) const override {
    auto store = llvm::dyn_cast<tile::StoreViewOp>(op);
    const std::optional<int> array = store ? forward_.operand_of(store.getBase()) : std::nullopt;
    return array && forward_.gradient_of(*array);
  }

  Value output_gradient(Operation* store) override {
    if (const Value early = early_gradients_.lookup(store)) return early;
    const Access access(forward_, store);
    return access.load(builder, primals, *forward_.gradient_of(access.operand));
  }

  bool is_stored_whole(Operation* store) override { return Access(forward_, store).is_inside(); }

  void add_to_memory(Operation* load, Value gradient) override {
    gradients[load] = gradient;
    if (held_.contains(load)) {
      held_[load] = builder.add(held_[load], gradient);
    } else {
      write(load, gradient);
    }
  }

  bool is_kept(Operation* op) const override { return keeps_stores_ && llvm::isa<tile::StoreViewOp>(op); }

  void run_backward(const Schedule& schedule, llvm::ArrayRef<Destination> destinations) {
    destinations_ = destinations;
    survey_ = schedule.survey;
    const Value rest = start(schedule);
    if (schedule.looped.empty()) return reverse_stage();

    // What is the same in every iteration comes before the loop.
    split_ = rest;
    llvm::DenseSet<Value> varying(schedule.looped.begin(), schedule.looped.end());
    for (Operation& op : ops_of(stage_)) {
      op.walk([&](Operation* each) {
        if (llvm::any_of(each->getOperands(), [&](Value operand) { return varying.contains(operand); }))
          varying.insert_range(op.getResults());
      });
      if (op.getNumResults() > 0 && !varying.contains(op.getResult(0))) emit(&op);
    }
    for (const Destination& destination : destinations)
      for (const Access& load : destination.loads)
        if (is_held(stage_, schedule, load.op))
          held_[load.op] = builder.constant(gradient_type(load.op->getResult(0).getType()), 0);

    const Value end = number(points_of(forward_, schedule.looped)), step = number(schedule.splits);
    auto loop = builder.make<scf::ForOp>(rest, end, step, llvm::to_vector(held_.values()), [](auto&&...) {});
    builder.setInsertionPointToEnd(loop.getBody());
    for (auto [total, carried] : llvm::zip(held_.values(), loop.getRegionIterArgs())) total = carried;
    take_digits(loop.getInductionVar(), schedule.looped, /*is_last=*/true);
    reverse_stage();
    builder.make<scf::YieldOp>(llvm::to_vector(held_.values()));
    builder.setInsertionPointAfter(loop);
    for (auto [load, total] : llvm::zip(held_.keys(), loop.getResults())) write(load, total);
    if (llvm::any_of(destinations, [](const Destination& each) { return each.adds; })) return;
    loop->setAttr(tile::kIndependent, builder.getUnitAttr());
    if (!survey_.has_loop) loop->setAttr(tile::kStages, builder.getI32IntegerAttr(stages_for(loop)));
  }

  void run_forward() {
    keeps_stores_ = true;
    start({});
    for (Operation& op : ops_of(stage_)) replay(&op);
    block_->walk([&](tile::StoreViewOp store) { survey_ = survey_from(store.getValue()); });
  }

  /// Makes a function of the block, with just the operands that it uses.
  LaunchStep finish(std::string role) {
    const mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(builder.getLoc());
    builder.make<mlir::func::ReturnOp>();
    builder.setInsertionPointToEnd(module.get().getBody());
    auto function = builder.make<mlir::func::FuncOp>("derived", builder.getFunctionType({}, {}));
    function.getBody().getBlocks().splice(function.end(), block_->getParent()->getBlocks(), block_);
    strip_markers(function);
    erase_dead_ops(*block_);

    LaunchStep step{std::move(role), {}, forward_.request.options, programs_};
    const kernels::RowLoop loop = row_loop_for(forward_.request, survey_);
    step.options.warps = split_ ? loop.warps : warps_for(step.options, survey_);
    step.options.dependent_launch = true;
    if (split_ && !survey_.has_dot && !step.options.max_registers)
      step.options.max_registers = loop.max_registers(forward_.request.device);
    const auto is_inside = [&](mlir::OpOperand& use) { return function->isAncestor(use.getOwner()); };
    for (auto [operand, words] : llvm::enumerate(forward_.words)) {
      if (llvm::none_of(words, [&](Value word) { return llvm::any_of(word.getUses(), is_inside); })) continue;
      step.operands.push_back(static_cast<int>(operand));
      for (Value word : words) word.replaceUsesWithIf(block_->addArgument(word.getType(), word.getLoc()), is_inside);
    }
    function.setType(builder.getFunctionType(block_->getArgumentTypes(), {}));
    step.ir = compiler::print(*module, /*withLocations=*/true);
    return step;
  }

  /// Of each load that has one.
  llvm::MapVector<Operation*, Value> gradients;

 private:
  /// A count that arrives at run time, and whose value causes no compile.
  Value number(int64_t count) {
    const Value word = forward_.add_number(count);
    forward_.operands.back().value.specialize = false;
    const auto bound = [&](int64_t end) { return builder.getIntegerAttr(builder.getIntegerType(64, true), end); };
    return builder.make<tile::AssumeOp>(word, 1, bound(1), count <= INT32_MAX ? bound(INT32_MAX) : nullptr);
  }

  /// Gives each axis its digit of `point`, and returns the rest.
  Value take_digits(Value point, llvm::ArrayRef<Value> axes, bool is_last) {
    for (const Value axis : axes) {
      if (is_last && axis == axes.back()) {
        primals.map(axis, point);
      } else {
        const Value count = number(forward_.positions.count(axis));
        primals.map(axis, builder.make<arith::RemSIOp>(point, count));
        point = builder.make<arith::DivSIOp>(point, count);
      }
    }
    return point;
  }

  Value start(const Schedule& schedule) {
    Values axes = stage_.axes;
    llvm::erase_if(axes, [&](Value axis) { return llvm::is_contained(schedule.looped, axis); });
    programs_ = points_of(forward_, axes) * schedule.splits;
    builder.make<tile::WaitForPriorGridOp>();
    builder.make<tile::ReleaseNextGridOp>();
    return take_digits(builder.make<tile::ProgramIdOp>(builder.getI64Type(), 0), axes, schedule.looped.empty());
  }

  /// Replays an op of the stage's own block, once, after those that it uses.
  void emit(Operation* op) {
    if (op == nullptr || op->getBlock() != stage_.body || !emitted_.insert(op).second) return;
    op->walk([&](Operation* each) {
      for (const Value operand : each->getOperands()) emit(operand.getDefiningOp());
    });
    replay(op);
    for (const Value result : op->getResults()) read_if_saved(result);
  }

  void emit_address(tile::StoreViewOp store) {
    for (const Value operand : store->getOperands().drop_front()) emit(operand.getDefiningOp());
  }

  void read_if_saved(Value value) {
    if (split_ && builder.getBlock() == block_) return;
    Values forms{value};
    for (Operation* user : value.getUsers())
      if (llvm::isa<arith::TruncFOp>(user)) forms.push_back(user->getResult(0));
    for (const Value form : forms) {
      for (Operation* user : form.getUsers()) {
        if (!forward_.saved_stores.contains(user) || user->getOperand(0) != form) continue;
        emit_address(llvm::cast<tile::StoreViewOp>(user));
        const Access store(forward_, user);
        const Value stored = store.load(builder, primals, store.operand);
        return primals.map(value, builder.convert(stored, element_of(value)));
      }
    }
  }

  void reverse_stage() {
    // All loads are then in flight together. Across a loop they would only take up registers.
    if (!survey_.has_loop) {
      for (tile::StoreViewOp store : stage_.body->getOps<tile::StoreViewOp>()) {
        if (!is_output(store)) continue;
        builder.setLoc(store.getLoc());
        emit_address(store);
        const Value gradient = output_gradient(store);
        early_gradients_[store] = gradient;
      }
    }
    for (Operation& op : ops_of(stage_)) emit(&op);
    Reverse(*this).run(ops_of(stage_));
  }

  void write(Operation* load, Value gradient) {
    for (const Destination& to : destinations_) {
      const auto access = llvm::find_if(to.loads, [&](const Access& each) { return each.op == load; });
      if (access == to.loads.end()) continue;
      Value shift;
      if (to.pitch > 0) {
        Value slot = to.has_split_digit ? split_ : builder.index(0);
        for (const auto& [axis, base] : to.digits) {
          const Value count = number(base), digit = builder.make<arith::RemSIOp>(primal(axis), count);
          slot = builder.make<arith::AddIOp>(builder.make<arith::MulIOp>(slot, count), digit);
        }
        if (to.first_slot > 0) slot = builder.make<arith::AddIOp>(slot, number(to.first_slot));
        shift = builder.make<arith::MulIOp>(slot, forward_.add_number(to.pitch));
      }
      if (to.adds) gradient = builder.make<arith::AddFOp>(access->load(builder, primals, to.array, shift), gradient);
      access->store(builder, primals, to.array, shift, gradient);
    }
  }

  /// No more than fit in the shared memory of one resident program, beside what its other ops need.
  int stages_for(Operation* loop) {
    const Request& request = forward_.request;
    if (request.options.stages) return *request.options.stages;
    int64_t bytes = 0, padded_bytes = 1;
    for (const Value value : sources_of(llvm::to_vector(gradients.values()))) {
      auto load = value.getDefiningOp<tile::LoadViewOp>();
      if (!load || !loop->isAncestor(load)) continue;
      const int64_t own = load.getType().getNumElements() * tile::bitsOf(load.getType()) / 8;
      bytes += own;
      padded_bytes += static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(own)));
    }
    const kernels::RowLoop rows = row_loop_for(request, survey_);
    const int64_t share = request.device.shared_bytes / rows.resident;
    const int64_t fitting = (survey_.has_dot ? share / 2 : share - 4096) / padded_bytes;
    return static_cast<int>(std::clamp<int64_t>(fitting, 1, rows.stages(bytes)));
  }

  Forward& forward_;
  const Stage& stage_;
  mlir::Block* block_;
  llvm::ArrayRef<Destination> destinations_;
  llvm::DenseSet<Operation*> emitted_;
  llvm::DenseMap<Operation*, Value> early_gradients_;
  llvm::MapVector<Operation*, Value> held_;
  Value split_;
  Survey survey_;
  int64_t programs_ = 0;
  bool keeps_stores_ = false;
};

}  // namespace

Survey survey_of(Forward& forward, const Stage& stage) {
  Builder builder = forward.builder_for(forward.add_block());
  StageKernel trial(builder, forward, stage);
  trial.run_backward({}, {});
  Survey survey = survey_from(llvm::to_vector(trial.gradients.values()));
  survey.loads.insert_range(trial.gradients.keys());
  for (Operation* load : survey.loads) survey.loaded += size_of(load->getResult(0).getType());
  return survey;
}

bool is_held(const Stage& stage, const Schedule& schedule, Operation* load) {
  return !schedule.looped.empty() && load->getBlock() == stage.body && !depends_on(load, schedule.looped);
}

kernels::RowLoop row_loop_for(const Request& request, const Survey& survey) {
  // Each load and its gradient are live together, beside an output's gradient and one more tile.
  const int64_t registers = 2 * (survey.loaded + survey.largest_tile);
  const auto loop =
      kernels::RowLoop::for_tile(survey.largest_tile, request.device.target->resident_registers / registers);
  return request.options.warps || survey.has_dot ? loop.with_warps(warps_for(request.options, survey)) : loop;
}

LaunchStep backward_kernel(Forward& forward, const Stage& stage, const Schedule& schedule,
                           llvm::ArrayRef<Destination> destinations) {
  Builder builder = forward.builder_for(forward.add_block());
  StageKernel kernel(builder, forward, stage);
  kernel.run_backward(schedule, destinations);
  return kernel.finish(stage.body == forward.main.body ? "backward" : "prologue_backward");
}

LaunchStep forward_kernel(Forward& forward, const Stage& stage) {
  Builder builder = forward.builder_for(forward.add_block());
  StageKernel kernel(builder, forward, stage);
  kernel.run_forward();
  return kernel.finish("prologue");
}

}  // namespace tw::autodiff
