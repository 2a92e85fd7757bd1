#include "frontend/trace/shaping.h"

#include <tilewright/language/shaping.h>

#include <numeric>

#include "frontend/trace/conversion.h"

namespace tw::tracer {
namespace {

using mlir::Value;

Extents with_extent(ExtentsRef shape, int axis, std::int64_t extent) {
  Extents changed(shape);
  changed[axis] = extent;
  return changed;
}

Value slice(Site& site, Value x, int axis, std::int64_t start, std::int64_t count, std::int64_t step) {
  const mlir::Type type = site.type_of(with_extent(shape_of(x), axis, count), element_type_of(x));
  return site.create<tile::SliceOp>(type, x, axis, start, count == 1 ? 1 : step);
}

Value concat(Site& site, Value a, Value b, int axis) {
  const Extents shape = with_extent(shape_of(a), axis, shape_of(a)[axis] + shape_of(b)[axis]);
  return site.create<tile::ConcatOp>(site.type_of(shape, element_type_of(a)), a, b, axis);
}

Value permute(Site& site, Value x, ExtentsRef order) {
  if (llvm::is_sorted(order)) return x;
  const auto shape = llvm::map_to_vector(order, [&](std::int64_t dim) { return shape_of(x)[dim]; });
  return site.create<tile::PermuteOp>(site.type_of(shape, element_type_of(x)), x, order);
}

Value with_new_last_axis(Site& site, Value x) {
  Extents shape(shape_of(x));
  shape.push_back(1);
  return site.reshape(x, shape);
}

Value merge_last_axes(Site& site, Value x) {
  Extents shape(shape_of(x));
  if (shape.size() < 2) return x;
  const std::int64_t last = shape.pop_back_val();
  shape.back() *= last;
  return site.reshape(x, shape);
}

Value join(Site& site, std::string_view verb, const Input& a, const Input& b) {
  Value first = site.use(a), second = site.use(b);
  site.broadcast_together(verb, {&first, &second});
  const int axis = static_cast<int>(shape_of(first).size());
  first = with_new_last_axis(site, first);
  return concat(site, first, with_new_last_axis(site, second), axis);
}

}  // namespace

Value coordinates(Site& site, ExtentsRef shape, int axis) {
  return site.create<tile::ArangeOp>(site.type_of(shape, site.builder.getI64Type()), axis);
}

Extents check_order(Site& site, const std::vector<int>& order, int rank) {
  Extents dims(order.begin(), order.end());
  for (std::int64_t& dim : dims) dim += dim < 0 ? rank : 0;
  if (!std::ranges::is_permutation(dims, llvm::to_vector(llvm::seq<std::int64_t>(rank))))
    site.fail("the order [{}] must name each of the {} axes once", fmt::join(order, ", "), rank);
  return dims;
}

}  // namespace tw::tracer

namespace tw {

using mlir::Value;
using tracer::describe;
using tracer::Extents;
using tracer::ExtentsRef;
using tracer::shape_of;
using tracer::Site;

detail::Handle detail::build::arange(std::int64_t begin, std::int64_t end, Location where) {
  Site site(where);
  std::int64_t count = 0;
  if (llvm::SubOverflow(end, begin, count) != 0) count = end > begin ? INT64_MAX : INT64_MIN;
  Value values = tracer::coordinates(site, {count}, 0);
  if (begin != 0) values = site.create<mlir::arith::AddIOp>(values, site.constant(values.getType(), begin));
  return site.result(values, tracer::kIndex);
}

namespace detail {

Handle build::broadcast_to(const Input& x, const Shape& shape, Location where) {
  Site site(where);
  const Value value = site.use(x);
  const ExtentsRef to(shape.begin(), shape.end());
  if (!tracer::broadcasts_to(shape_of(value), to))
    site.fail("cannot broadcast a tile of shape {} to {}\n  shapes align from the right, and only extents of 1 repeat",
              describe(shape_of(value)), describe(to));
  return site.result_like(site.broadcast(value, to), x);
}

Shape build::common_shape(const Input& a, const Input& b, Location where) {
  Site site(where);
  return Shape(ExtentsRef(site.common_shape("broadcast", {site.use(a), site.use(b)})).vec());
}

Handle build::reshape(const Input& x, const Shape& shape, Location where) {
  Site site(where);
  const Value value = site.use(x);
  const ExtentsRef to(shape.begin(), shape.end());
  site.type_of(to, tracer::element_type_of(value));
  if (tracer::count_of(to) != tracer::count_of(shape_of(value)))
    site.fail("cannot reshape a tile of shape {} to {}: they have {} and {} elements", describe(shape_of(value)),
              describe(to), tracer::count_of(shape_of(value)), tracer::count_of(to));
  return site.result_like(site.reshape(value, to), x);
}

Handle build::expand_dims(const Input& x, int axis, Location where) {
  Site site(where);
  const Value value = site.use(x);
  Extents shape(shape_of(value));
  const int rank = static_cast<int>(shape.size()) + 1;
  if (axis < -rank || axis >= rank)
    site.fail("axis {} is out of range for a new dimension in a tile of shape {}\n  it can be 0 to {}, or -{} to -1",
              axis, describe(shape), rank - 1, rank);
  shape.insert(shape.begin() + (axis < 0 ? axis + rank : axis), 1);
  return site.result_like(site.reshape(value, shape), x);
}

Handle build::insert_axes(const Input& x, const AxisSelectors& selectors) {
  Site site(selectors.where);
  const Value value = site.use(x);
  Extents shape(shape_of(value));
  if (const auto kept = llvm::count(selectors.selectors, each); kept > std::ssize(shape))
    site.fail("cannot keep {} dimension{} of a tile of shape {}", kept, kept == 1 ? "" : "s", describe(shape));
  for (auto [dim, selector] : llvm::enumerate(selectors.selectors))
    if (selector == none) shape.insert(shape.begin() + dim, 1);
  return site.result_like(site.reshape(value, shape), x);
}

Handle build::squeeze(const Input& x, int axis, Location where) {
  Site site(where);
  const Value value = site.use(x);
  Extents shape(shape_of(value));
  const int dim = site.check_axis(axis, shape);
  if (shape[dim] != 1) site.fail("cannot squeeze axis {} of shape {}: its extent is not 1", axis, describe(shape));
  shape.erase(shape.begin() + dim);
  return site.result_like(site.reshape(value, shape), x);
}

Handle build::permute(const Input& x, const std::vector<int>& order, Location where) {
  Site site(where);
  const Value value = site.use(x);
  const Extents dims = tracer::check_order(site, order, static_cast<int>(shape_of(value).size()));
  return site.result_like(tracer::permute(site, value, dims), x);
}

Handle build::transpose(const Input& x, Location where) {
  Site site(where);
  const Value value = site.use(x);
  const std::size_t rank = shape_of(value).size();
  if (rank < 2) site.fail("cannot transpose a tile of shape {}: it needs two dimensions", describe(shape_of(value)));
  Extents order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[rank - 2], order[rank - 1]);
  return site.result_like(tracer::permute(site, value, order), x);
}

Handle build::slice(const Input& x, int axis, std::int64_t begin, std::int64_t end, std::int64_t step, Location where) {
  Site site(where);
  const Value value = site.use(x);
  const int dim = site.check_axis(axis, shape_of(value));
  if (step < 1) site.fail("the step of a slice must be at least 1, not {}\n  tw::flip reverses a tile", step);
  if (begin < 0 || begin >= end || end > shape_of(value)[dim])
    site.fail("cannot slice from {} to {} along axis {} of shape {}\n  it needs 0 <= begin < end <= {}", begin, end,
              axis, describe(shape_of(value)), shape_of(value)[dim]);
  return site.result_like(tracer::slice(site, value, dim, begin, (end - begin - 1) / step + 1, step), x);
}

Handle build::flip(const Input& x, int axis, Location where) {
  Site site(where);
  const Value value = site.use(x);
  const int dim = site.check_axis(axis, shape_of(value));
  const std::int64_t extent = shape_of(value)[dim];
  return site.result_like(tracer::slice(site, value, dim, extent - 1, extent, -1), x);
}

Handle build::concat(const Input& a, const Input& b, int axis, Location where) {
  Site site(where);
  const Value first = site.use(a), second = site.use(b);
  const int dim = site.check_axis(axis, shape_of(first));
  if (shape_of(first).size() != shape_of(second).size() ||
      tracer::with_extent(shape_of(first), dim, 1) != tracer::with_extent(shape_of(second), dim, 1))
    site.fail("cannot concatenate tiles of shapes {} and {} along axis {}\n  their other extents must be equal",
              describe(shape_of(first)), describe(shape_of(second)), axis);
  return site.result_like(tracer::concat(site, first, second, dim), a);
}

Handle build::join(const Input& a, const Input& b, Location where) {
  Site site(where);
  return site.result_like(tracer::join(site, "join", a, b), a);
}

Handle build::interleave(const Input& a, const Input& b, Location where) {
  Site site(where);
  return site.result_like(tracer::merge_last_axes(site, tracer::join(site, "interleave", a, b)), a);
}

Handle build::split(const Input& x, int half, Location where) {
  Site site(where);
  const Value value = site.use(x);
  const ExtentsRef shape = shape_of(value);
  if (shape.empty() || shape.back() != 2)
    site.fail("cannot split a tile of shape {}: its last extent must be 2\n  tw::slice takes any part of a tile",
              describe(shape));
  const Value part = tracer::slice(site, value, static_cast<int>(shape.size()) - 1, half, 1, 1);
  return site.result_like(site.reshape(part, shape.drop_back()), x);
}

Handle build::gather(const Input& x, const Input& indices, int axis, Location where) {
  Site site(where);
  const Value value = site.use(x), picks = site.use(indices);
  const ExtentsRef from = shape_of(value), given = shape_of(picks);
  const int dim = site.check_axis(axis, from);
  // A tile of one dimension is a table, and takes indices of any shape.
  if (from.size() == 1) {
    const Value flat = site.reshape(picks, {tracer::count_of(given)});
    const mlir::Type type = tile::withElement(flat.getType(), tracer::element_type_of(value));
    return site.result_like(site.reshape(site.create<tile::GatherOp>(type, value, flat, 0), given), x);
  }
  const Extents shape = tracer::with_extent(from, dim, given.size() == from.size() ? given[dim] : 1);
  if ((!given.empty() && given.size() != from.size()) || !tracer::broadcasts_to(given, shape))
    site.fail(
        "cannot gather along axis {} of shape {} with indices of shape {}\n"
        "  the indices need the same rank, and in the other dimensions the same extents or 1",
        axis, describe(from), describe(given));
  const mlir::Type type = site.type_of(shape, tracer::element_type_of(value));
  return site.result_like(site.create<tile::GatherOp>(type, value, site.broadcast(picks, shape), dim), x);
}

Handle build::unpack_int4(const Input& x, Location where) {
  namespace arith = mlir::arith;
  Site site(where);
  const DType type = x.element.dtype, word = size_of(type) == 8 ? DType::u64 : DType::u32;
  const int width = 8 * size_of(word);
  Value words = tracer::with_new_last_axis(site, tracer::convert(site, site.use(x), type, word));
  Value shifts = tracer::convert(site, tracer::coordinates(site, {2 * size_of(type)}, 0), DType::i64, word);
  shifts = site.create<arith::MulIOp>(shifts, site.constant(shifts.getType(), 4));
  shifts = site.create<arith::SubIOp>(site.constant(shifts.getType(), width - 4), shifts);
  site.broadcast_together("unpack", {&words, &shifts});
  // Each field goes to the top of its word, and comes down with or without its sign.
  const Value top = site.create<arith::ShLIOp>(words, shifts);
  const Value fields = site.create(is_unsigned(type) ? "arith.shrui" : "arith.shrsi",
                                   {top, site.constant(top.getType(), width - 4)}, top.getType())
                           ->getResult(0);
  const DType byte = is_unsigned(type) ? DType::u8 : DType::i8;
  return site.result(tracer::merge_last_axes(site, tracer::convert(site, fields, word, byte)), {byte});
}

Handle build::pack_int4(const Input& x, Location where) {
  namespace arith = mlir::arith;
  Site site(where);
  const Value value = site.use(x);
  const ExtentsRef shape = shape_of(value);
  if (shape.empty() || shape.back() % 2 != 0)
    site.fail("cannot pack a tile of shape {}: its last extent must be even", describe(shape));
  const int axis = static_cast<int>(shape.size()) - 1;
  Value low = tracer::slice(site, value, axis, 0, shape.back() / 2, 2);
  Value high = tracer::slice(site, value, axis, 1, shape.back() / 2, 2);
  low = site.create<arith::AndIOp>(low, site.constant(low.getType(), 15));
  high = site.create<arith::ShLIOp>(high, site.constant(high.getType(), 4));
  return site.result(site.create<arith::OrIOp>(low, high), x.element);
}

}  // namespace detail
}  // namespace tw
