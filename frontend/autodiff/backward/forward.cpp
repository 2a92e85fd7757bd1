#include "frontend/autodiff/backward/forward.h"

#include <fmt/format.h>

#include <unordered_map>

#include "compiler/compile.h"
#include "frontend/autodiff/activity.h"
#include "frontend/autodiff/markers.h"
#include "frontend/autodiff/vjp.h"
#include "frontend/trace/trace.h"

namespace tw::autodiff {
namespace {

namespace arith = mlir::arith;
namespace scf = mlir::scf;

/// A longer axis is not split, since that takes a look at each of its points.
constexpr int64_t kLongestSplitAxis = 1 << 20;

template <class... Kinds>
llvm::SmallVector<Operation*> collect(Operation* root) {
  llvm::SmallVector<Operation*> found;
  root->walk([&](Operation* op) {
    if (llvm::isa<Kinds...>(op)) found.push_back(op);
  });
  return found;
}

Value pointer_of(Operation* access) { return access->getOperand(llvm::isa<tile::StoreViewOp>(access) ? 1 : 0); }

/// Loads of one block then share a gradient. MLIR's CSE would stop at a store, and drop the rules as dead code.
void merge_equal_ops(mlir::Block& block) {
  using Equivalence = mlir::OperationEquivalence;
  std::unordered_multimap<size_t, Operation*> seen;
  for (Operation& op : llvm::make_early_inc_range(block)) {
    for (mlir::Region& region : op.getRegions())
      for (mlir::Block& inner : region) merge_equal_ops(inner);
    if (op.getNumRegions() > 0 || marker_of(&op) || !mlir::wouldOpBeTriviallyDead(&op)) continue;
    const size_t hash = Equivalence::computeHash(&op, Equivalence::directHashValue, Equivalence::ignoreHashValue,
                                                 Equivalence::IgnoreLocations);
    const auto [first, last] = seen.equal_range(hash);
    const auto equal = std::find_if(first, last, [&](const auto& entry) {
      return Equivalence::isEquivalentTo(entry.second, &op, Equivalence::IgnoreLocations);
    });
    if (equal == last) {
      seen.emplace(hash, &op);
    } else {
      op.replaceAllUsesWith(equal->second);
      op.erase();
    }
  }
}

}  // namespace

llvm::SetVector<Value> sources_of(mlir::ValueRange values, llvm::ArrayRef<Value> stops) {
  llvm::SetVector<Value> found(values.begin(), values.end());
  for (size_t next = 0; next < found.size(); ++next) {
    Value value = found[next];
    if (llvm::is_contained(stops, value)) continue;
    if (auto loop = scf::getForInductionVarOwner(value)) {
      found.insert_range(loop->getOperands().take_front(3));
      continue;
    }
    Operation* op = value.getDefiningOp() ? value.getDefiningOp() : value.getParentBlock()->getParentOp();
    if (!llvm::isa<mlir::func::FuncOp>(op)) op->walk([&](Operation* each) { found.insert_range(each->getOperands()); });
  }
  return found;
}

Forward::Forward(const Request& request) : context_(compiler::createContext()), request(request) {
  const auto body = [&] {
    const Differentiating differentiating;
    request.trace();
  };
  module_ = tracer::trace(*context_, "derived", body, tracer::Checks::all, tracer::Markers::kept);
  function_ = *module_->getOps<mlir::func::FuncOp>().begin();
  main.body = &function_.front();

  const int count = static_cast<int>(request.operands.size() / 2);
  auto arguments = main.body->getArguments();
  for (const Operand& operand : request.operands.first(count)) {
    const size_t length = 1 + 2 * operand.value.rank;
    operands.push_back(operand);
    name_words(static_cast<int>(words.size()), llvm::to_vector_of<Value>(arguments.take_front(length)));
    arguments = arguments.drop_front(length);
  }
  for (const Operand& gradient : request.operands.last(count))
    if (const int index = add_operand(gradient); gradient.value.rank > 0) set_gradient(index - count, index);

  check_memory();
  replace_grid();
  remove_exits();
  for (const Value axis : Values(main.axes)) split_axis(axis);
}

void Forward::name_words(int operand, Values values) {
  const Operand& named = operands[operand];
  for (const Value word : values) operands_by_word_[word] = operand;
  for (auto [word, size] : llvm::zip(llvm::drop_begin(values), named.sizes())) positions.set_number(word, size);
  if (const auto type = llvm::dyn_cast<mlir::IntegerType>(values[0].getType()))
    positions.set_number(values[0], llvm::SignExtend64(named.value.bits, type.getWidth()));
  words.push_back(std::move(values));
}

int Forward::add_operand(const Operand& operand) {
  const Type index = mlir::IntegerType::get(context_.get(), 64);
  const Type first = operand.value.is_pointer ? tile::PointerType::get(context_.get()) : index;
  Values values{main.body->addArgument(first, function_.getLoc())};
  for (int i = 0; i < 2 * operand.value.rank; ++i) values.push_back(main.body->addArgument(index, function_.getLoc()));
  operands.push_back(operand);
  name_words(static_cast<int>(words.size()), values);
  return static_cast<int>(words.size()) - 1;
}

Value Forward::add_number(int64_t number) { return words[add_operand({detail::scalar_value<int64_t>(number)})][0]; }

Value Forward::add_axis(int64_t count) {
  const Value axis = main.body->addArgument(mlir::IntegerType::get(context_.get(), 64), function_.getLoc());
  positions.set_count(axis, count);
  return axis;
}

int Forward::add_scratch(DType dtype, llvm::ArrayRef<int64_t> sizes) {
  Operand array{detail::pointer_value<char>(nullptr, -1, detail::kUnknownMemory)};
  array.value.rank = static_cast<int>(sizes.size());
  array.value.dtype = static_cast<int>(dtype);
  array.value.element_bytes = array.value.alignment = size_of(dtype);
  array.scratch_offset = plan.scratch_bytes;
  int64_t elements = 1;
  for (size_t dim = sizes.size(); dim-- > 0;) {
    array.extents[dim] = sizes[dim];
    array.extents[sizes.size() + dim] = elements;
    // Padding would multiply the size of short rows.
    elements *= dim + 1 == sizes.size() && sizes[dim] > 16 ? ceil_div(sizes[dim], 16) * 16 : sizes[dim];
  }
  plan.scratch_bytes += ceil_div(elements * size_of(dtype), 256) * 256;
  return add_operand(array);
}

std::optional<int> Forward::operand_of(Value value) const {
  while (llvm::isa_and_present<tile::AddPtrOp, tile::SplatOp, tile::BroadcastOp, tile::ReshapeOp, tile::AssumeOp>(
      value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  const auto found = operands_by_word_.find(value);
  return found == operands_by_word_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<int> Forward::gradient_of(int operand) const {
  return gradients_.contains(operand) ? std::optional(gradients_.at(operand)) : std::nullopt;
}

Type Forward::element_type(int operand) const {
  mlir::Builder types(context_.get());
  const DType dtype = operands[operand].dtype();
  if (dtype == DType::f16) return types.getF16Type();
  if (dtype == DType::bf16) return types.getBF16Type();
  return dtype == DType::f32 ? types.getF32Type() : types.getF64Type();
}

Builder Forward::builder_for(mlir::Block* block) {
  Builder builder(function_.getLoc(), context_.get());
  builder.setInsertionPointToStart(block);
  return builder;
}

void Forward::check_memory() {
  for (Operation* op : collect<tile::ClusterGatherOp, tile::GridBarrierOp>(function_))
    refuse(op, "cannot derive the backward pass of a kernel whose programs work together");
  const auto writes = collect<tile::StoreOp, tile::StoreViewOp, tile::AtomicOp, tile::AtomicCasOp>(function_);
  const auto reads = collect<tile::LoadOp, tile::LoadViewOp>(function_);
  for (int operand = 0; operand < std::ssize(request.operands) / 2; ++operand) {
    if (!operands[operand].value.is_pointer) continue;
    // This follows a pointer through loops and branches too.
    Activity reached;
    reached.insert(words[operand][0]);
    reached.spread(*main.body);
    const auto is_reached = [&](Operation* access) { return reached.contains(pointer_of(access)); };
    if (llvm::none_of(writes, is_reached)) continue;
    plan.outputs.push_back(operand);
    if (const auto* read = llvm::find_if(reads, is_reached); read != reads.end())
      refuse(*read,
             "cannot derive the backward pass of a kernel that reads an argument that it also writes\n"
             "  the backward pass reads the inputs again, so give the result a view of its own");
  }

  for (size_t operand = 0; operand < request.operands.size() / 2; ++operand) {
    if (!gradient_of(static_cast<int>(operand))) continue;
    for (Values pointers{words[operand][0]}; !pointers.empty();) {
      for (Operation* user : pointers.pop_back_val().getUsers()) {
        if (llvm::isa<tile::AddPtrOp>(user)) {
          pointers.push_back(user->getResult(0));
        } else if (!llvm::isa<tile::LoadViewOp, tile::StoreViewOp>(user)) {
          refuse(user, fmt::format("argument {} has a gradient, so it can only be accessed as a view, and not through "
                                   "pointers or a view that a loop or branch assigns",
                                   operands[operand].value.parameter + 1));
        }
      }
    }
  }
}

void Forward::replace_grid() {
  const int64_t counts[] = {request.grid.x, request.grid.y, request.grid.z};
  for (auto [dim, count] : llvm::enumerate(counts)) {
    Builder builder = builder_for(main.body);
    const Value axis = count > 1 ? add_axis(count) : builder.index(0);
    const Value size = builder.make<tile::AssumeOp>(
        add_number(count), 1, builder.getIntegerAttr(builder.getIntegerType(64, true), 1), mlir::IntegerAttr());
    if (count > 1) main.axes.push_back(axis);
    for (Operation* op : collect<tile::ProgramIdOp, tile::NumProgramsOp>(function_)) {
      if (op->getAttrOfType<mlir::IntegerAttr>("axis").getInt() != static_cast<int64_t>(dim)) continue;
      op->getResult(0).replaceAllUsesWith(llvm::isa<tile::ProgramIdOp>(op) ? axis : size);
      op->erase();
    }
  }
  merge_equal_ops(*main.body);
}

// What follows a `return_if` becomes the other side of its branch.
void Forward::remove_exits() {
  for (Operation* exit : llvm::reverse(collect<tile::ExitOp>(function_))) {
    auto branch = llvm::dyn_cast<scf::IfOp>(exit->getParentOp());
    if (!branch || branch->getBlock() != main.body)
      refuse(exit, "cannot derive the backward pass of a kernel that returns from inside a loop or a branch");
    exit->erase();
    if (positions.number(branch.getCondition()) == 0) continue;
    mlir::Block& rest = branch.getElseRegion().emplaceBlock();
    builder_for(&rest).make<scf::YieldOp>();
    rest.getOperations().splice(rest.begin(), main.body->getOperations(), std::next(branch->getIterator()),
                                main.body->back().getIterator());
  }
}

// A kernel may number its tiles along one axis of the grid, and find their coordinates by division or by
// `grouped_order`. If it visits each tile once, those coordinates become axes.
void Forward::split_axis(Value axis) {
  llvm::SetVector<Value> coordinates, parts;
  Values accessed;
  function_.walk([&](Operation* op) {
    if (auto load = llvm::dyn_cast<tile::LoadViewOp>(op)) parts.insert_range(load.getOffsets());
    if (auto store = llvm::dyn_cast<tile::StoreViewOp>(op)) parts.insert_range(store.getOffsets());
    if (auto place = llvm::dyn_cast<tile::ViewPlaceOp>(op)) parts.insert(place.getPlace());
    if (llvm::isa<tile::StoreViewOp, scf::YieldOp>(op) || op->getNumRegions() > 0)
      llvm::append_range(accessed, op->getOperands());
  });
  const auto varies = [&](Value value) { return sources_of(value).contains(axis); };
  for (size_t next = 0; next < parts.size(); ++next) {
    const Value part = parts[next];
    if (positions.linear(part) || !varies(part)) continue;
    Operation* op = part.getDefiningOp();
    if (llvm::isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op) &&
        llvm::count_if(op->getOperands(), varies) == 1) {
      parts.insert_range(op->getOperands());
    } else {
      coordinates.insert(part);
    }
  }
  const int64_t points = positions.count(axis);
  if (coordinates.empty() || points > kLongestSplitAxis ||
      sources_of(accessed, coordinates.getArrayRef()).contains(axis))
    return;
  std::vector<int64_t> table;
  for (int64_t point = 0; point < points; ++point) {
    Numbers known{{axis, point}};
    for (const Value coordinate : coordinates) table.push_back(positions.evaluate(coordinate, known).value_or(-1));
    if (*llvm::min_element(llvm::ArrayRef(table).take_back(coordinates.size())) < 0) return;
  }

  const size_t rank = coordinates.size();
  Extents counts(rank);
  for (auto [place, coordinate] : llvm::enumerate(table))
    counts[place % rank] = std::max(counts[place % rank], coordinate + 1);
  int64_t tiles = 1;
  for (const int64_t count : counts)
    if (llvm::MulOverflow(tiles, count, tiles) != 0) return;
  if (tiles != points) return;
  std::vector<bool> is_visited(points);
  for (int64_t point = 0; point < points; ++point) {
    int64_t tile = 0;
    for (size_t dim = 0; dim < rank; ++dim) tile = tile * counts[dim] + table[point * rank + dim];
    if (is_visited[tile]) return;
    is_visited[tile] = true;
  }

  llvm::erase(main.axes, axis);
  Builder builder = builder_for(main.body);
  axis.replaceAllUsesWith(builder.index(0));
  for (size_t dim = rank; dim-- > 0;) {
    if (counts[dim] > 1) main.axes.push_back(add_axis(counts[dim]));
    Value(coordinates[dim]).replaceAllUsesWith(counts[dim] > 1 ? main.axes.back() : builder.index(0));
  }
  positions.forget();
}

}  // namespace tw::autodiff
