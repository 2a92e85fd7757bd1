#include <tilewright/language/reduce.h>

#include "frontend/trace/conversion.h"
#include "frontend/trace/elementwise.h"
#include "frontend/trace/memory.h"
#include "frontend/trace/regions.h"
#include "frontend/trace/shaping.h"

namespace tw::detail {
namespace {

namespace arith = mlir::arith;
using mlir::Value;
using tracer::Extents;
using tracer::ExtentsRef;
using tracer::shape_of;
using tracer::Site;
using Values = llvm::SmallVector<Value>;

Extents axes_of(Site& site, const Reduction& reduction, ExtentsRef shape) {
  if (reduction.axis) return {site.check_axis(reduction.axis->index, shape)};
  if (reduction.direction && shape.size() > 1)
    site.fail("a scan of a tile of shape {} needs a tw::axis(n)", tracer::describe(shape));
  return llvm::to_vector(llvm::seq<std::int64_t>(std::ssize(shape)));
}

// A reduction or scan of tiles of one shape. `combine` takes a site inside the combiner and its 2n scalars.
Values combine_along(Site& site, const Values& sources, const Reduction& reduction,
                     llvm::function_ref<Values(Site&, mlir::ValueRange)> combine) {
  const ExtentsRef shape = shape_of(sources[0]);
  const Extents axes = axes_of(site, reduction, shape);
  if (shape.empty()) return sources;

  tracer::OpenRegion region(site, tracer::ScopeKind::combiner);
  Site inside(site.where);
  mlir::Block* block = site.tracer.scope().block;
  for (const Value source : llvm::concat<const Value>(sources, sources))
    block->addArgument(tracer::element_type_of(source), site.location);
  inside.create<tile::YieldOp>(combine(inside, block->getArguments()));
  if (llvm::any_of(region.close().notes, [](const tracer::Note& note) { return note.exit != note.entry; }))
    site.fail("a combiner cannot assign to a tile from outside it");

  Extents kept(shape), dropped;
  for (auto [axis, extent] : llvm::enumerate(kept)) {
    if (reduction.direction || !llvm::is_contained(axes, static_cast<std::int64_t>(axis))) {
      dropped.push_back(extent);
    } else {
      extent = 1;
    }
  }
  const auto types =
      llvm::map_to_vector(sources, [&](Value source) { return site.type_of(kept, tracer::element_type_of(source)); });
  mlir::Operation* op = nullptr;
  if (reduction.direction) {
    op = site.create<tile::ScanOp>(types, sources, axes[0], reduction.direction == Direction::reversed);
  } else {
    op = site.create<tile::ReduceOp>(types, sources, axes);
  }
  tracer::move_into(op->getRegion(0), block);
  return llvm::map_to_vector(op->getResults(), [&](Value result) {
    return site.reshape(result, keeps(reduction.keep, keep_dims) ? kept : dropped);
  });
}

// The row-major position of each element among those that are reduced with it.
Value positions(Site& site, ExtentsRef shape, ExtentsRef axes) {
  if (shape.empty()) return site.index(0);
  Value position = tracer::coordinates(site, shape, static_cast<int>(axes[0]));
  for (const std::int64_t axis : axes.drop_front()) {
    position = site.create<arith::MulIOp>(position, site.constant(position.getType(), shape[axis]));
    position = site.create<arith::AddIOp>(position, tracer::coordinates(site, shape, static_cast<int>(axis)));
  }
  return position;
}

}  // namespace

Handle build::reduce(Binary kind, const Input& x, const Reduction& reduction, Location where) {
  Site site(where);
  const DType type = x.element.dtype;
  if (keeps(reduction.keep, keep_nan) && kind == Binary::maximum) kind = Binary::maximum_or_nan;
  if (keeps(reduction.keep, keep_nan) && kind == Binary::minimum) kind = Binary::minimum_or_nan;
  const Values results = combine_along(site, {tracer::widen_fp8(site, site.use(x), type)}, reduction,
                                       [&](Site& inside, mlir::ValueRange pair) {
                                         return Values{tracer::binary(inside, kind, type, pair[0], pair[1])};
                                       });
  return site.result_like(tracer::narrow_fp8(site, results[0], type), x);
}

void build::reduce_with(Combiner combiner, const Input* tiles, Handle* results, int count, const Reduction& reduction,
                        Location where) {
  Site site(where);
  Values sources = llvm::map_to_vector(llvm::ArrayRef(tiles, count), [&](const Input& x) { return site.use(x); });
  site.broadcast_together("combine", llvm::map_to_vector(sources, [](Value& source) { return &source; }));
  const Values combined = combine_along(site, sources, reduction, [&](Site& inside, mlir::ValueRange scalars) {
    tracer::Recorder& recorder = site.tracer.recorder;
    const tracer::Visit visit = recorder.visit(tracer::BodyKind::combiner, site.where);
    if (tracer::Body* entry = recorder.entry(visit)) entry->always_runs = true;
    Values values;
    // Only a trace whose IR is dropped runs the combiner more than once.
    for (std::size_t run = 0; run < visit.runs; ++run) {
      recorder.begin(visit, run);
      llvm::SmallVector<Handle> handles;
      for (auto [i, scalar] : llvm::enumerate(scalars))
        handles.push_back(inside.result(scalar, tiles[i % count].element));
      std::vector<Variable> given;
      combiner(handles.data(), given);
      values = llvm::map_to_vector(given, [&](const Variable& scalar) { return inside.read(scalar).value; });
      recorder.end(visit);
    }
    return values;
  });
  for (int i = 0; i < count; ++i) results[i] = site.result(combined[i], tiles[i].element);
}

Handle build::arg_reduce(Binary kind, const Input& x, const Reduction& reduction, Location where) {
  // Past every index, and 0 in the bits of one, which is the result for a row of NaN alone.
  constexpr std::int64_t kNoIndex = tile::kMaxElements;
  Site site(where);
  const DType type = x.element.dtype;
  const Value values = tracer::widen_fp8(site, site.use(x), type);
  const Value indices = tracer::convert(
      site, positions(site, shape_of(values), axes_of(site, reduction, shape_of(values))), DType::i64, DType::i32);
  // The extreme, and then the first index that holds it: two plain reductions cost less than one of pairs.
  const bool keeps_nan = is_float(type) && keeps(reduction.keep, keep_nan);
  if (keeps_nan) kind = kind == Binary::maximum ? Binary::maximum_or_nan : Binary::minimum_or_nan;
  Reduction with_dims = reduction;
  with_dims.keep = keep_dims;
  const Value extreme = combine_along(site, {values}, with_dims, [&](Site& inside, mlir::ValueRange pair) {
    return Values{tracer::binary(inside, kind, type, pair[0], pair[1])};
  })[0];
  Value wins = tracer::compare(site, Comparison::equal, type, values, site.broadcast(extreme, shape_of(values)));
  if (keeps_nan)
    wins = site.create<arith::OrIOp>(wins, tracer::compare(site, Comparison::not_equal, type, values, values));
  const Value candidates = site.create<arith::SelectOp>(wins, indices, site.constant(indices.getType(), kNoIndex));
  Value first = combine_along(site, {candidates}, reduction, [&](Site& inside, mlir::ValueRange pair) {
    return Values{inside.create<arith::MinSIOp>(pair[0], pair[1])};
  })[0];
  first = site.create<arith::AndIOp>(first, site.constant(first.getType(), kNoIndex - 1));
  return site.result(tracer::convert(site, first, DType::i32, DType::i64), tracer::kIndex);
}

Handle build::histogram(const Input& x, std::int64_t bins, const Input& mask, Location where) {
  Site site(where);
  const mlir::Type type = site.type_of({bins}, site.builder.getI32Type());
  const tracer::Binding given = x.tile ? site.read(*x.tile) : tracer::Binding{site.use(x), x.element};
  Value values = given.value, holds = tracer::use_mask(site, mask);
  if (size_of(given.element.dtype) == 8)
    values = site.create<arith::MinUIOp>(values, site.constant(values.getType(), bins));
  values = tracer::convert(site, values, given.element.dtype, DType::i32);
  site.broadcast_together("count with values and mask in", {&values, &holds});
  if (holds) values = site.create<arith::SelectOp>(holds, values, site.constant(values.getType(), -1));
  if (shape_of(values).empty()) values = site.reshape(values, {1});
  return site.result(site.create<tile::HistogramOp>(type, values), element_of<std::int32_t>);
}

}  // namespace tw::detail
