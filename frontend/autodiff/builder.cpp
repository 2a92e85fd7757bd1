#include "frontend/autodiff/builder.h"

#include <tilewright/error.h>

#include "frontend/trace/tracer.h"

namespace tw::autodiff {
namespace {

namespace arith = mlir::arith;

Type shaped_as(llvm::ArrayRef<int64_t> shape, Value like) {
  return shape.empty() ? element_of(like) : mlir::RankedTensorType::get(shape, element_of(like));
}

Type with_extent(Value like, int axis, int64_t extent) {
  Extents shape(shape_of(like));
  shape[axis] = extent;
  return shaped_as(shape, like);
}

bool is_masked(Value value) {
  auto select = value.getDefiningOp<arith::SelectOp>();
  Value other = select ? select.getFalseValue() : Value();
  if (auto splat = other ? other.getDefiningOp<tile::SplatOp>() : nullptr) other = splat.getSource();
  return other && tile::isZero(other);
}

}  // namespace

Type gradient_type(Type type) {
  return mlir::getElementTypeOrSelf(type).isF64() ? type
                                                  : tile::withElement(type, mlir::Float32Type::get(type.getContext()));
}

void refuse(Operation* op, std::string_view message) {
  throw KernelError(tracer::error_text(tracer::line_of(op, tracer::kNowhere), message));
}

Value Builder::apply(llvm::StringRef name, mlir::ValueRange operands) {
  if (!name.contains('.')) return make<tile::MathOp>(operands[0].getType(), name, operands);
  Operation* op = with_regions(name, operands, operands[0].getType(), {});
  if (is_fast && (name == "arith.divf" || name == "math.sin" || name == "math.cos" || name == "math.rsqrt"))
    op->setAttr("fastmath", getAttr<arith::FastMathFlagsAttr>(arith::FastMathFlags::afn));
  return op->getResult(0);
}

Operation* Builder::with_regions(llvm::StringRef name, mlir::ValueRange operands, mlir::TypeRange results,
                                 llvm::ArrayRef<mlir::Block*> blocks) {
  mlir::OperationState state(getLoc(), name, operands, results);
  for (mlir::Block* block : blocks) tracer::move_into(*state.addRegion(), block);
  return OpBuilder::create(state);
}

Value Builder::constant(Type type, double number) {
  const Type element = mlir::getElementTypeOrSelf(type);
  const mlir::TypedAttr scalar = element.isFloat()
                                     ? mlir::TypedAttr(getFloatAttr(element, number))
                                     : mlir::TypedAttr(getIntegerAttr(element, static_cast<int64_t>(number)));
  return broadcast(make<arith::ConstantOp>(scalar), tile::shapeOf(type));
}

Value Builder::index(int64_t number) { return make<arith::ConstantOp>(getI64IntegerAttr(number)); }

Value Builder::convert(Value value, Type element) {
  const Type type = tile::withElement(value.getType(), element);
  if (type == value.getType()) return value;
  if (auto widened = value.getDefiningOp<arith::ExtFOp>()) return convert(widened.getIn(), element);
  const unsigned from = tile::bitsOf(value.getType()), to = tile::bitsOf(type);
  if (from == 8 || to == 8 || from == to) return make<tile::ConvertOp>(type, value, tile::Rounding::Nearest);
  return from < to ? Value(make<arith::ExtFOp>(type, value)) : Value(make<arith::TruncFOp>(type, value));
}

Value Builder::is_nonzero(Value value) {
  return make<arith::CmpFOp>(arith::CmpFPredicate::UNE, value, constant(value.getType(), 0));
}

Value Builder::masked(Value mask, Value value) {
  return mask ? make<arith::SelectOp>(mask, value, constant(value.getType(), 0)) : value;
}

Value Builder::add(Value total, Value term) {
  if (!is_masked(term)) std::swap(total, term);
  if (!is_masked(term)) return make<arith::AddFOp>(term, total);
  auto select = term.getDefiningOp<arith::SelectOp>();
  return make<arith::SelectOp>(select.getCondition(), make<arith::AddFOp>(total, select.getTrueValue()), total);
}

Value Builder::reshape(Value value, llvm::ArrayRef<int64_t> shape) {
  if (shape_of(value) == shape) return value;
  if (shape.empty()) return make<tile::ItemOp>(element_of(value), value);
  if (shape_of(value).empty()) return broadcast(value, shape);
  return make<tile::ReshapeOp>(shaped_as(shape, value), value);
}

Value Builder::broadcast(Value value, llvm::ArrayRef<int64_t> shape) {
  if (shape_of(value) == shape) return value;
  if (shape_of(value).empty()) return make<tile::SplatOp>(shaped_as(shape, value), value);
  return make<tile::BroadcastOp>(shaped_as(shape, value), value);
}

Value Builder::permute(Value value, llvm::ArrayRef<int64_t> order) {
  const auto shape = llvm::map_to_vector(order, [&](int64_t dim) { return shape_of(value)[dim]; });
  return make<tile::PermuteOp>(shaped_as(shape, value), value, order);
}

Value Builder::slice(Value value, int axis, int64_t start, int64_t count, int64_t step) {
  if (count == shape_of(value)[axis] && start == 0) return value;
  return make<tile::SliceOp>(with_extent(value, axis, count), value, axis, start, count == 1 ? 1 : step);
}

Value Builder::concat(Value a, Value b, int axis) {
  return make<tile::ConcatOp>(with_extent(a, axis, shape_of(a)[axis] + shape_of(b)[axis]), a, b, axis);
}

Value Builder::reduce(Value value, llvm::ArrayRef<int64_t> axes, llvm::StringRef combiner) {
  if (axes.empty()) return value;
  Extents kept(shape_of(value));
  for (const int64_t axis : axes) kept[axis] = 1;
  auto op = make<tile::ReduceOp>(mlir::TypeRange{shaped_as(kept, value)}, mlir::ValueRange{value}, axes);
  fill_combiner(op, combiner);
  return op->getResult(0);
}

void Builder::fill_combiner(Operation* op, llvm::StringRef combiner) {
  const InsertionGuard restore(*this);
  const Type element = element_of(op->getOperand(0));
  mlir::Block* pair = createBlock(&op->getRegion(0), {}, {element, element}, {getLoc(), getLoc()});
  make<tile::YieldOp>(mlir::ValueRange{apply(combiner, pair->getArguments())});
}

Value Builder::sum_to(Value value, llvm::ArrayRef<int64_t> shape) {
  Extents axes;
  for (auto [axis, extent] : llvm::enumerate(shape_of(value)))
    if (extent > 1 && (shape.empty() || shape[axis] == 1)) axes.push_back(static_cast<int64_t>(axis));
  return reshape(reduce(value, axes, "arith.addf"), shape);
}

}  // namespace tw::autodiff
