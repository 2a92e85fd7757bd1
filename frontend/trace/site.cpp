#include "frontend/trace/site.h"

#include <tilewright/error.h>

#include <cmath>

#include "frontend/trace/conversion.h"
#include "frontend/trace/regions.h"
#include "frontend/trace/scalar_type.h"

namespace tw::tracer {
namespace {

Tracer& running_tracer(Location where) {
  Tracer* tracer = Tracer::current();
  if (tracer == nullptr)
    throw KernelError(error_text(where, "tiles exist only inside a kernel\n  launch this function with tw::Kernel"));
  tracer->throw_if_failed();
  open_guard_if_needed(*tracer);
  return *tracer;
}

std::string advice_on_shapes(ExtentsRef a, ExtentsRef b) {
  const bool second_is_short = b.size() < a.size();
  const ExtentsRef wide = second_is_short ? a : b, narrow = second_is_short ? b : a;
  if (wide.size() == 2 && narrow.size() == 1 && wide[0] == narrow[0])
    return fmt::format("to use one value for each row, make the {} [{}, 1] with x.as_column()",
                       second_is_short ? "second" : "first", narrow[0]);
  return "each pair of extents must be equal, or one of them 1";
}

}  // namespace

Site::Site(Location line)
    : tracer(running_tracer(line)),
      where(tracer.pinned.value_or(line)),
      location(tracer.locate(where)),
      builder(&tracer.context) {
  tracer.last_line = where;
  builder.setInsertionPointToEnd(tracer.scope().block);
}

Site Site::unrecorded(Location line) {
  Site site(line);
  site.is_recorded_ = false;
  return site;
}

void Site::throw_error(std::string_view message) const { throw KernelError(error_text(where, message)); }

void Site::record(mlir::Operation* op) {
  ++tracer.actions;
  if (is_recorded_) tracer.recorder.add_op(op, where);
  if (++tracer.ops > kMaxOps && !tracer.recorder.is_comparing())
    fail("the kernel has more than {} ops\n  a plain C++ loop is unrolled: use tw::range for a long one", kMaxOps);
  if (!tracer.is_in_combiner()) return;
  const auto is_tile = llvm::IsaPred<mlir::RankedTensorType>;
  if (llvm::any_of(op->getResultTypes(), is_tile) || llvm::any_of(op->getOperandTypes(), is_tile))
    fail("a combiner computes on scalars, and cannot use a tile\n  pass the tile to the reduction or scan too");
  if (!mlir::isMemoryEffectFree(op)) fail("a combiner can only compute: it cannot touch memory, print or assert");
}

mlir::Operation* Site::create(llvm::StringRef name, mlir::ValueRange operands, mlir::TypeRange results,
                              llvm::ArrayRef<mlir::Block*> blocks) {
  mlir::OperationState state(location, name, operands, results);
  for (std::size_t i = 0; i < blocks.size(); ++i) state.addRegion();
  mlir::Operation* op = builder.create(state);
  for (auto [region, block] : llvm::zip(op->getRegions(), blocks))
    if (block != nullptr) move_into(region, block);
  record(op);
  return op;
}

Binding Site::read(const detail::Variable& variable) {
  const Binding binding = tracer.read(handle_of(variable));
  if (!binding.value) throw_error(tracer.reason(binding));
  if (is_recorded_) tracer.recorder.add_use(tracer.origin_of(handle_of(variable)), where);
  return binding;
}

bool Site::is_float_in_cpp(const Input& input) const {
  if (!is_integer(input.element.dtype)) return false;
  return input.tile ? tracer.is_float_in_cpp(handle_of(*input.tile)) : input.plain_type == detail::PlainType::floating;
}

mlir::Value Site::use(const Input& input) {
  if (input.tile == nullptr) return literal(*this, input.number, input.element);
  const Binding binding = read(*input.tile);
  return convert(*this, binding.value, binding.element.dtype, input.element.dtype);
}

mlir::Value Site::use_scalar(const Input& input, std::string_view what, std::string_view advice) {
  const mlir::Value value = use(input);
  if (count_of(shape_of(value)) != 1)
    fail("{} must be a scalar, not a tile of shape {}{}{}", what, describe(shape_of(value)),
         advice.empty() ? "" : "\n  ", advice);
  return reshape(value, {});
}

mlir::Type Site::type_of(Element element) {
  if (element.is_pointer) return tile::PointerType::get(&tracer.context);
  return scalar_type(&tracer.context, element.dtype);
}

mlir::Type Site::type_of(ExtentsRef shape, mlir::Type element) {
  if (shape.empty()) return element;
  if (std::ssize(shape) > tile::kMaxRank)
    fail("a tile of shape {} has more than {} dimensions", describe(shape), tile::kMaxRank);
  if (llvm::any_of(shape, [](std::int64_t extent) { return extent < 1; }))
    fail("every extent of a tile must be at least 1, but the shape is {}", describe(shape));
  if (count_of(shape) > tile::kMaxElements)
    fail(
        "a tile of shape {} is too large: the limit is {} elements\n  cover the data with a tw::range loop or more "
        "programs",
        describe(shape), tile::kMaxElements);
  return mlir::RankedTensorType::get(shape, element);
}

mlir::Value Site::constant(mlir::Type type, std::int64_t number) {
  const mlir::Type element = mlir::getElementTypeOrSelf(type);
  mlir::Value scalar;
  if (llvm::isa<tile::PointerType>(element)) {
    scalar = create<tile::IntToPtrOp>(element, index(number));
  } else if (element.isFloat()) {
    scalar = create<mlir::arith::ConstantOp>(builder.getFloatAttr(element, static_cast<double>(number)));
  } else {
    const llvm::APInt bits = llvm::APInt(64, number, true).trunc(element.getIntOrFloatBitWidth());
    scalar = create<mlir::arith::ConstantOp>(builder.getIntegerAttr(element, bits));
  }
  return broadcast(scalar, tile::shapeOf(type));
}

mlir::Value Site::is_not_zero(mlir::Value integers) {
  return create<mlir::arith::CmpIOp>(mlir::arith::CmpIPredicate::ne, integers, constant(integers.getType(), 0));
}

Extents Site::common_shape(std::string_view verb, llvm::ArrayRef<mlir::Value> values) {
  Extents common;
  for (const mlir::Value value : values) {
    if (!value) continue;
    const ExtentsRef shape = shape_of(value);
    const Extents before = common;
    if (shape.size() > common.size()) common.insert(common.begin(), shape.size() - common.size(), 1);
    for (auto [mine, theirs] : llvm::zip(llvm::reverse(common), llvm::reverse(shape))) {
      if (mine != theirs && mine != 1 && theirs != 1)
        fail("cannot {} tiles of shapes {} and {}\n  shapes align from the right; {}", verb, describe(before),
             describe(shape), advice_on_shapes(before, shape));
      mine = std::max(mine, theirs);
    }
  }
  return common;
}

void Site::broadcast_together(std::string_view verb, llvm::ArrayRef<mlir::Value*> values) {
  const Extents shape = common_shape(verb, llvm::map_to_vector(values, [](mlir::Value* value) { return *value; }));
  for (mlir::Value* value : values)
    if (*value) *value = broadcast(*value, shape);
}

mlir::Value Site::broadcast(mlir::Value value, ExtentsRef shape) {
  const ExtentsRef from = shape_of(value);
  if (from == shape) return value;
  const mlir::Type type = type_of(shape, element_type_of(value));
  if (from.empty()) return create<tile::SplatOp>(type, value);
  Extents aligned(shape.size() - from.size(), 1);
  aligned.append(from.begin(), from.end());
  value = reshape(value, aligned);
  return value.getType() == type ? value : create<tile::BroadcastOp>(type, value);
}

mlir::Value Site::reshape(mlir::Value value, ExtentsRef shape) {
  if (shape_of(value) == shape) return value;
  const mlir::Type type = type_of(shape, element_type_of(value));
  if (shape.empty()) return create<tile::ItemOp>(type, value);
  if (shape_of(value).empty()) return create<tile::SplatOp>(type, value);
  return create<tile::ReshapeOp>(type, value);
}

int Site::check_axis(int axis, ExtentsRef shape) const {
  const int rank = static_cast<int>(shape.size());
  if (axis >= -rank && axis < rank) return axis < 0 ? axis + rank : axis;
  if (rank == 0) fail("axis {} is out of range for a scalar, which has no axes", axis);
  fail("axis {} is out of range for a tile of shape {}\n  its axes are 0 to {}, or -{} to -1", axis, describe(shape),
       rank - 1, rank);
}

std::int64_t count_of(ExtentsRef shape) {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape)
    if (llvm::MulOverflow(count, extent, count) != 0) return INT64_MAX;
  return count;
}

bool broadcasts_to(ExtentsRef from, ExtentsRef to) {
  return from.size() <= to.size() && llvm::all_of(llvm::zip(llvm::reverse(from), llvm::reverse(to)), [](auto pair) {
           return std::get<0>(pair) == 1 || std::get<0>(pair) == std::get<1>(pair);
         });
}

std::string describe(ExtentsRef shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

bool is_plain(const Input& input, int number) {
  return input.tile == nullptr && input.number == number && !std::signbit(input.number);
}

}  // namespace tw::tracer
