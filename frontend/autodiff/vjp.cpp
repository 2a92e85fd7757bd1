// The IR of the ops of <tilewright/vjp.h>.
#include "frontend/autodiff/vjp.h"

#include "frontend/autodiff/build.h"
#include "frontend/autodiff/markers.h"
#include "frontend/autodiff/reverse.h"
#include "frontend/trace/regions.h"

namespace tw::detail {

/// The function's ops lie between two markers in one block.
struct build::Tape {
  mlir::Operation *inputs, *outputs;
  std::vector<Element> input_elements;
  /// A variable beside the markers. The tracer refuses to read it once they are out of reach.
  Handle witness;
  std::size_t open_loops;
};

}  // namespace tw::detail

namespace tw::autodiff {
namespace {

using detail::Element;
using detail::Handle;
using detail::Input;
using tracer::Site;

thread_local const tracer::Tracer* differentiated = nullptr;

Element gradient_element(Element element) { return {element.dtype == DType::f64 ? DType::f64 : DType::f32}; }

struct Tiles {
  Values values;
  std::vector<Element> elements;
};

Tiles use_all(Site& site, const Input* inputs, int count) {
  Tiles tiles;
  for (const Input& input : llvm::ArrayRef(inputs, count)) {
    tiles.values.push_back(site.use(input));
    tiles.elements.push_back(input.element);
  }
  return tiles;
}

std::vector<Handle> declare_all(Location where, mlir::ValueRange values, llvm::ArrayRef<Element> elements) {
  Site site(where);
  std::vector<Handle> handles;
  for (auto [value, element] : llvm::zip(values, elements)) handles.push_back(site.result(value, element));
  return handles;
}

Tiles call(detail::TileFunction function, mlir::ValueRange values, llvm::ArrayRef<Element> elements, Location where) {
  const std::vector<Handle> handles = declare_all(where, values, elements);
  const std::size_t scope = tracer::Tracer::current()->scope().id;
  std::vector<detail::Variable> given;
  function(handles.data(), given);
  Site site(where);
  if (site.tracer.scope().id != scope)
    site.fail("tw::break_if and tw::continue_if cannot leave a function that is being differentiated");
  Tiles results;
  for (const detail::Variable& variable : given) {
    const tracer::Binding binding = site.read(variable);
    results.values.push_back(binding.value);
    results.elements.push_back(binding.element);
  }
  return results;
}

/// Marks `outputs` as those of a function whose gradients `rule(site, dy, y)` gives.
mlir::ValueRange attach_rule(Site& site, mlir::ValueRange inputs, mlir::ValueRange outputs,
                             llvm::function_ref<Values(Site&, mlir::ValueRange, mlir::ValueRange)> rule) {
  if (site.tracer.is_in_combiner()) site.fail("a combiner cannot call a function that has a rule for its gradient");
  Builder builder = builder_at(site);
  Values operands(outputs);
  llvm::append_range(operands, inputs);
  Operation* custom = mark(builder, Marker::custom, operands, outputs.getTypes());

  tracer::OpenRegion region(site, tracer::ScopeKind::branch);
  Site inside(site.where);
  Builder body = builder_at(inside);
  const auto types = llvm::map_to_vector(outputs.getTypes(), gradient_type);
  Values gradients =
      rule(inside, mark(body, Marker::gradient, custom->getResults(), types)->getResults(), custom->getResults());
  if (gradients.size() != inputs.size())
    site.fail("this rule gives {} gradients, but its function has {} inputs", gradients.size(), inputs.size());
  for (auto [place, gradient, input] : llvm::enumerate(gradients, inputs)) {
    if (shape_of(gradient) != shape_of(input))
      site.fail("this rule gives a gradient of shape {} for input {}, whose shape is {}",
                tracer::describe(shape_of(gradient)), place + 1, tracer::describe(shape_of(input)));
    gradient = body.convert(gradient, gradient_type(element_of(input)));
  }
  const tracer::Scope closed = region.close();
  if (llvm::any_of(closed.notes, [](const tracer::Note& note) { return note.exit != note.entry; }))
    site.fail("a rule cannot assign to a tile from outside it");
  make_rule(builder, closed.block, gradients);
  return custom->getResults();
}

/// A pullback, traced into the kernel.
class InKernel final : public Derivation {
 public:
  InKernel(Builder& builder, tracer::Tracer& tracer, const detail::build::Tape& tape)
      : Derivation(builder), tracer_(tracer), tape_(tape) {
    has_strong_zeros = !is_differentiating();
  }

  void run(mlir::ValueRange output_gradients, Reverse& reverse) {
    const Ops ops(std::next(tape_.inputs->getIterator()), tape_.outputs->getIterator());
    for (const Value input : tape_.inputs->getResults()) activity.insert(input);
    llvm::SmallVector<Operation*> writes;
    for (Operation& op : ops)
      op.walk<mlir::WalkOrder::PreOrder>([&](Operation* inner) {
        if (marker_of(inner) == Marker::accumulate) activity.insert(inner->getResult(0));
        if (is_write(inner)) writes.push_back(inner);
        return is_rule(inner) ? mlir::WalkResult::skip() : mlir::WalkResult::advance();
      });
    activity.spread(ops);
    for (Operation* write : writes)
      if (!llvm::isa<tile::InlinePtxOp>(write) &&
          llvm::any_of(write->getOperands(), [&](Value operand) { return activity.contains(operand); }))
        refuse(write,
               "a differentiated function cannot store what depends on its inputs, since no gradient follows it "
               "through memory\n  return it and store it afterwards, or store tw::stop_gradient(x)");
    is_unchanged_ = tracer_.loops.size() == tape_.open_loops && !has_written();
    for (auto [output, gradient] : llvm::zip(tape_.outputs->getOperands(), output_gradients))
      reverse.add(output, gradient);
    reverse.run(ops);
  }

  void add_to_memory(Operation* load, Value gradient) override {
    const Value pointers = gradient_pointers(load, load->getOperand(0)).first;
    if (auto view = llvm::dyn_cast<tile::LoadViewOp>(load)) {
      const auto all = [&](mlir::ValueRange values) {
        return llvm::map_to_vector(values, [&](Value value) { return primal(value); });
      };
      builder.make<tile::StoreViewOp>(gradient, pointers, all(view.getSizes()), all(view.getStrides()),
                                      all(view.getOffsets()), tile::Cache::Default, tile::Eviction::Normal, true);
      return;
    }
    Value mask = builder.is_nonzero(gradient);
    if (const Value loaded = llvm::cast<tile::LoadOp>(load).getMask())
      mask = builder.make<mlir::arith::AndIOp>(mask, primal(loaded));
    builder.make<tile::AtomicOp>(gradient.getType(), tile::AtomicKind::Add, pointers, gradient, mask,
                                 tile::Order::Relaxed, tile::Scope::Gpu);
  }

  bool is_memory_unchanged() const override { return is_unchanged_; }

  void note_copy(Operation* original, Operation* copy) override {
    const auto found = tracer_.signed_ops.find(original);
    if (found == tracer_.signed_ops.end()) return;
    const tracer::SignedOp kind = found->second;
    tracer_.signed_ops[copy] = kind;
  }

 private:
  static bool is_write(Operation* op) {
    return llvm::isa<tile::StoreOp, tile::StoreViewOp, tile::AtomicOp, tile::AtomicCasOp, tile::GridBarrierOp>(op) ||
           (llvm::isa<tile::InlinePtxOp>(op) && !mlir::isMemoryEffectFree(op));
  }

  /// Since the tape began. The blocks of the open regions follow one another in the tracer.
  bool has_written() const {
    mlir::Block* first = tape_.inputs->getBlock();
    const auto find = [](Operation* op) {
      return is_write(op) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
    };
    if (first->walk(tape_.inputs->getIterator(), first->end(), find).wasInterrupted()) return true;
    for (mlir::Block* block = first->getNextNode(); block != nullptr; block = block->getNextNode())
      if (block->walk(find).wasInterrupted()) return true;
    return false;
  }

  /// The same arithmetic from the gradient's pointer, and the size of the elements that it was written for.
  std::pair<Value, int64_t> gradient_pointers(Operation* load, Value pointers) {
    Operation* op = pointers.getDefiningOp();
    if (marker_of(op) == Marker::accumulate) {
      const int64_t bytes = *mlir::getConstantIntValue(op->getOperand(2));
      if (tile::bitsOf(load->getResult(0).getType()) == 8 * bytes) return {primal(op->getOperand(1)), bytes};
    } else if (llvm::isa_and_present<tile::AddPtrOp, tile::SplatOp, tile::BroadcastOp, tile::ReshapeOp, tile::PermuteOp,
                                     tile::AssumeOp>(op)) {
      const auto [base, bytes] = gradient_pointers(load, op->getOperand(0));
      if (llvm::isa<tile::AssumeOp>(op)) return {base, bytes};
      Operation* made = builder.clone(*op);
      made->setOperand(0, base);
      auto advance = llvm::dyn_cast<tile::AddPtrOp>(made);
      if (!advance) return {made->getResult(0), bytes};
      const auto scale = static_cast<int64_t>(advance.getScale());
      advance.getOffsetMutable().assign(primal(advance.getOffset()));
      advance.setScale(scale / bytes * std::max<int64_t>(bytes, 4));
      if (scale % bytes == 0) return {advance, bytes};
    }
    refuse(load,
           "cannot find the gradient of what this loads\n"
           "  compute its address by adding offsets to the result of tw::accumulate_grad");
  }

  tracer::Tracer& tracer_;
  const detail::build::Tape& tape_;
  bool is_unchanged_ = false;
};

}  // namespace

Differentiating::Differentiating() : outer_(std::exchange(differentiated, tracer::Tracer::current())) {}
Differentiating::~Differentiating() { differentiated = outer_; }

bool is_differentiating() { return differentiated != nullptr && differentiated == tracer::Tracer::current(); }

Builder builder_at(Site& site) { return {site.location, site.builder}; }

Value with_rule(Site& site, mlir::ValueRange inputs, llvm::function_ref<Value(mlir::ValueRange)> function,
                llvm::function_ref<Values(Site&, Value)> rule) {
  if (!is_differentiating()) return function(inputs);
  Builder builder = builder_at(site);
  const Value output = function(mark(builder, Marker::stop, inputs)->getResults());
  return attach_rule(site, inputs, output,
                     [&](Site& inside, mlir::ValueRange dy, mlir::ValueRange) { return rule(inside, dy[0]); })[0];
}

}  // namespace tw::autodiff

namespace tw::detail {

using autodiff::Builder;
using autodiff::builder_at;
using autodiff::Marker;
using autodiff::Tiles;
using tracer::Site;

std::shared_ptr<const build::Tape> build::vjp(TileFunction function, const Input* inputs, int count,
                                              std::vector<Handle>& outputs) {
  Site site(last_line());
  if (site.tracer.is_in_combiner()) site.fail("a combiner cannot call tw::vjp");
  const autodiff::Differentiating differentiating;
  Builder builder = builder_at(site);
  const Tiles x = autodiff::use_all(site, inputs, count);
  mlir::Operation* first = mark(builder, Marker::copy, x.values);
  const Tiles y = autodiff::call(function, first->getResults(), x.elements, site.where);
  mlir::Operation* last = mark(builder, Marker::copy, y.values);
  outputs = autodiff::declare_all(site.where, last->getResults(), y.elements);
  const Handle witness = site.result(last->getResult(0), y.elements[0]);
  return std::make_shared<Tape>(Tape{first, last, x.elements, witness, site.tracer.loops.size()});
}

void build::pull_back(const Tape& tape, const Input* output_gradients, Handle* input_gradients, Location where) {
  Site site(where);
  if (site.tracer.is_in_combiner()) site.fail("a combiner cannot call a pullback");
  if (!site.tracer.read(tape.witness).value)
    site.fail("this pullback has escaped the loop, branch or kernel in which its tw::vjp was called");
  autodiff::Values seeds;
  for (auto [place, output] : llvm::enumerate(tape.outputs->getResults())) {
    const mlir::Value given = site.use(output_gradients[place]);
    if (!tracer::broadcasts_to(tracer::shape_of(given), tracer::shape_of(output)))
      site.fail("a gradient of shape {} does not fit output {}, whose shape is {}",
                tracer::describe(tracer::shape_of(given)), place + 1, tracer::describe(tracer::shape_of(output)));
    seeds.push_back(site.broadcast(given, tracer::shape_of(output)));
  }
  Builder builder = builder_at(site);
  autodiff::InKernel derivation(builder, site.tracer, tape);
  autodiff::Reverse reverse(derivation);
  // A trace that only checks the kernel repeats or skips bodies, and its IR is dropped.
  if (!site.tracer.recorder.is_comparing()) derivation.run(seeds, reverse);
  builder.setLoc(site.location);
  for (auto [place, input, element] : llvm::enumerate(tape.inputs->getResults(), tape.input_elements)) {
    const Element wanted{promote(element.dtype)};
    input_gradients[place] = site.result(builder.convert(reverse.gradient(input), site.type_of(wanted)), wanted);
  }
}

bool build::is_differentiating() { return autodiff::is_differentiating(); }

Handle build::stop_gradient(const Input& x, Location where) {
  Site site(where);
  Builder builder = builder_at(site);
  const mlir::Value value = site.use(x);
  return site.result_like(autodiff::is_differentiating() ? mark(builder, Marker::stop, value)->getResult(0) : value, x);
}

std::vector<Handle> build::custom_vjp(TileFunction function, TileFunction rule, const Input* inputs, int count,
                                      Location where) {
  Site site(where);
  const Tiles x = autodiff::use_all(site, inputs, count);
  if (!autodiff::is_differentiating()) {
    const Tiles y = autodiff::call(function, x.values, x.elements, where);
    return autodiff::declare_all(where, y.values, y.elements);
  }
  // The rule covers the inputs. What the function captures is differentiated as usual.
  Builder builder = builder_at(site);
  const Tiles y = autodiff::call(function, mark(builder, Marker::stop, x.values)->getResults(), x.elements, where);
  const auto trace_rule = [&](Site&, mlir::ValueRange gradients, mlir::ValueRange results) {
    Tiles given{gradients, {}};
    llvm::append_range(given.values, results);
    for (const Element element : y.elements) given.elements.push_back(autodiff::gradient_element(element));
    llvm::append_range(given.elements, y.elements);
    return autodiff::call(rule, given.values, given.elements, where).values;
  };
  return autodiff::declare_all(where, autodiff::attach_rule(site, x.values, y.values, trace_rule), y.elements);
}

Handle build::accumulate_grad(const Input& data, const Input& gradient, std::int64_t element_bytes, Location where) {
  Site site(where);
  if (!autodiff::is_differentiating()) site.fail("tw::accumulate_grad must be called inside the function of a tw::vjp");
  const autodiff::Values operands{site.use_scalar(data, "the pointer of tw::accumulate_grad"),
                                  site.use_scalar(gradient, "the pointer to a gradient"), site.index(element_bytes)};
  Builder builder = builder_at(site);
  return site.result(mark(builder, Marker::accumulate, operands, operands[0].getType())->getResult(0), data.element);
}

}  // namespace tw::detail
