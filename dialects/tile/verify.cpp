#include "dialects/tile/math_functions.h"
#include "dialects/tile/tile.h"

using namespace mlir;

namespace tw::tile {
namespace {

LogicalResult verifyAxis(Operation* op, int64_t axis, Value tile) {
  const auto rank = std::ssize(shapeOf(tile.getType()));
  if (axis >= 0 && axis < rank) return success();
  return op->emitOpError() << "has no axis " << axis << " in a tile of rank " << rank;
}

LogicalResult verifySameBesideAxis(Operation* op, int64_t axis, Value first, Value second) {
  if (failed(verifyAxis(op, axis, first)) || failed(verifyAxis(op, axis, second))) return failure();
  SmallVector<int64_t> shape(shapeOf(first.getType()));
  shape[axis] = shapeOf(second.getType())[axis];
  if (ArrayRef(shape) == shapeOf(second.getType())) return success();
  return op->emitOpError("needs equal extents in all dimensions but its axis");
}

template <class ViewOp>
LogicalResult verifyView(ViewOp op, Value tile) {
  const size_t rank = shapeOf(tile.getType()).size();
  if (op.getSizes().size() == rank && op.getStrides().size() == rank && op.getOffsets().size() == rank)
    return success();
  return op.emitOpError("needs a size, a stride and an offset for each dimension");
}

LogicalResult verifyCombiner(Operation* op, ArrayRef<int64_t> resultShape) {
  auto elements = llvm::map_to_vector(op->getOperandTypes(), [](Type type) { return getElementTypeOrSelf(type); });
  if (op->getNumResults() != elements.size()) return op->emitOpError("needs one result for each source");
  for (auto [result, element] : llvm::zip(op->getResultTypes(), elements))
    if (shapeOf(result) != resultShape || getElementTypeOrSelf(result) != element)
      return op->emitOpError("has a result of the wrong shape or type");
  Block& body = op->getRegion(0).front();
  auto yield = dyn_cast<YieldOp>(body.back());
  if (!yield || !llvm::equal(yield.getOperandTypes(), elements) ||
      !llvm::equal(body.getArgumentTypes(), llvm::concat<Type>(elements, elements)))
    return op->emitOpError("needs a combiner from two elements of each source to one");
  for (Operation& inner : body.without_terminator())
    if (!isMemoryEffectFree(&inner) || inner.getNumRegions() != 0 ||
        llvm::any_of(inner.getResultTypes(), llvm::IsaPred<RankedTensorType>) ||
        llvm::any_of(inner.getOperandTypes(), llvm::IsaPred<RankedTensorType>))
      return inner.emitOpError("cannot stand in a combiner, which holds only arithmetic on scalars");
  return success();
}

}  // namespace

LogicalResult ArangeOp::verify() { return verifyAxis(*this, getAxis(), getResult()); }

LogicalResult ItemOp::verify() {
  return getSource().getType().getNumElements() == 1 ? success() : emitOpError("needs a tile of one element");
}

LogicalResult BroadcastOp::verify() {
  if (getSource().getType().getRank() != getType().getRank()) return emitOpError("cannot change the rank");
  for (auto [from, to] : llvm::zip(getSource().getType().getShape(), getType().getShape()))
    if (from != to && from != 1) return emitOpError("can repeat only dimensions of extent 1");
  return success();
}

LogicalResult ReshapeOp::verify() {
  if (getSource().getType().getNumElements() == getType().getNumElements()) return success();
  return emitOpError("cannot change the number of elements");
}

LogicalResult PermuteOp::verify() {
  ArrayRef<int64_t> shape = getSource().getType().getShape();
  auto dims = llvm::to_vector(llvm::seq<int64_t>(std::ssize(shape)));
  if (!std::ranges::is_permutation(getOrder(), dims)) return emitOpError("needs each dimension once in its order");
  if (!llvm::equal(getType().getShape(), llvm::map_range(getOrder(), [&](int64_t dim) { return shape[dim]; })))
    return emitOpError("has a result of the wrong shape");
  return success();
}

LogicalResult SliceOp::verify() {
  if (failed(verifySameBesideAxis(*this, getAxis(), getSource(), getResult()))) return failure();
  const int64_t extent = getSource().getType().getDimSize(getAxis());
  const __int128 last = getStart() + __int128{getStep()} * (getType().getDimSize(getAxis()) - 1);
  if (getStep() == 0) return emitOpError("needs a step other than 0");
  if (getStart() < 0 || getStart() >= extent || last < 0 || last >= extent)
    return emitOpError("reaches outside its source");
  return success();
}

LogicalResult ConcatOp::verify() {
  if (failed(verifySameBesideAxis(*this, getAxis(), getLhs(), getResult())) ||
      failed(verifySameBesideAxis(*this, getAxis(), getRhs(), getResult())))
    return failure();
  auto extent = [&](Value tile) { return shapeOf(tile.getType())[getAxis()]; };
  if (extent(getLhs()) + extent(getRhs()) == extent(getResult())) return success();
  return emitOpError("has a result of the wrong shape");
}

LogicalResult GatherOp::verify() { return verifySameBesideAxis(*this, getAxis(), getSource(), getResult()); }

LogicalResult ConvertOp::verify() {
  if (isFp8(getType()) && getRounding() != Rounding::Nearest) return emitOpError("rounds to fp8 to nearest only");
  return success();
}

LogicalResult MathOp::verify() {
  const auto* known = std::ranges::find(kMathFunctions, std::string_view(getFunction()), &MathFunction::name);
  if (known == kMathFunctions.end()) return emitOpError("names an unknown function");
  return known->arity == getArguments().size() ? success() : emitOpError("has the wrong number of arguments");
}

LogicalResult LoadViewOp::verify() { return verifyView(*this, getResult()); }

LogicalResult StoreViewOp::verify() { return verifyView(*this, getValue()); }

LogicalResult AtomicOp::verify() {
  const Type element = getElementTypeOrSelf(getType());
  const AtomicKind kind = getKind();
  bool exists = bitsOf(element) >= 32;
  if (isa<FloatType>(element))
    exists = kind == AtomicKind::Add
                 ? !isFp8(element)
                 : exists && llvm::is_contained({AtomicKind::Min, AtomicKind::Max, AtomicKind::Exchange}, kind);
  return exists ? success() : emitOpError() << "has no " << stringifyAtomicKind(kind) << " for " << element;
}

LogicalResult DotOp::verify() {
  ArrayRef<int64_t> lhs = getLhs().getType().getShape(), rhs = getRhs().getType().getShape();
  ArrayRef<int64_t> acc = getType().getShape();
  const size_t rank = acc.size();
  if ((rank != 2 && rank != 3) || lhs.size() != rank || rhs.size() != rank || lhs.drop_back() != acc.drop_back() ||
      rhs.drop_back(2) != acc.drop_back(2) || lhs.back() != rhs[rank - 2] || rhs.back() != acc.back())
    return emitOpError("needs shapes [M, K], [K, N] and [M, N], or a batch of them");
  const Type left = getElementTypeOrSelf(getLhs()), right = getElementTypeOrSelf(getRhs());
  const Type sum = getElementTypeOrSelf(getAcc());
  const bool sumFits = left.isInteger() ? left.isInteger(8) && sum.isInteger(32)
                       : left.isF64()   ? sum.isF64()
                                        : sum.isF32();
  if (!sumFits || (left != right && !(isFp8(left) && isFp8(right))))
    return emitOpError() << "cannot multiply " << left << " by " << right << " into " << sum;
  return getTf32() && !left.isF32() ? emitOpError("takes tf32 for f32 operands only") : success();
}

LogicalResult ReduceOp::verifyRegions() {
  SmallVector<int64_t> shape(shapeOf(getSources().front().getType()));
  for (const int64_t axis : getAxes()) {
    if (failed(verifyAxis(*this, axis, getSources().front()))) return failure();
    shape[axis] = 1;
  }
  return verifyCombiner(*this, shape);
}

LogicalResult ScanOp::verifyRegions() {
  if (failed(verifyAxis(*this, getAxis(), getSources().front()))) return failure();
  return verifyCombiner(*this, shapeOf(getSources().front().getType()));
}

}  // namespace tw::tile
