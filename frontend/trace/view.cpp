#include <tilewright/language/view.h>

#include "frontend/trace/memory.h"
#include "frontend/trace/shaping.h"

namespace tw::detail {
namespace {

namespace arith = mlir::arith;
using mlir::Value;
using tracer::Site;

constexpr Element kPointer = element_of<void*>;

// The part of a view that may be touched.
struct Window {
  Window(Site& site, const ViewRef& view) : data(site.read(view.data).value), element_bytes(view.element_bytes) {
    for (const ViewAxis& axis : llvm::ArrayRef(view.axes, view.rank)) {
      extents.push_back(site.read(axis.extent).value);
      strides.push_back(site.read(axis.stride).value);
    }
  }

  void advance(Site& site, std::size_t dim, Value count) {
    const Value position = site.create<tile::ViewPlaceOp>(count, extents[dim]);
    const Value offset = site.create<arith::MulIOp>(position, strides[dim]);
    data = site.create<tile::AddPtrOp>(data.getType(), data, offset, element_bytes);
  }

  // Removes a dimension. If `position` lies outside it, the first of the others becomes empty.
  void fix(Site& site, std::size_t dim, Value position) {
    advance(site, dim, position);
    const Value zero = site.index(0);
    const Value is_past_start = site.create<arith::CmpIOp>(arith::CmpIPredicate::sge, position, zero);
    const Value is_before_end = site.create<arith::CmpIOp>(arith::CmpIPredicate::slt, position, extents[dim]);
    const Value is_inside = site.create<arith::AndIOp>(is_past_start, is_before_end);
    extents.erase(extents.begin() + dim);
    strides.erase(strides.begin() + dim);
    extents[0] = site.create<arith::SelectOp>(is_inside, extents[0], zero);
  }

  Value data;
  std::int64_t element_bytes;
  llvm::SmallVector<Value> extents, strides;
};

Value position_of(Site& site, const ViewAxis& axis, const Input& offset) {
  const Value given =
      site.use_scalar(offset, "an offset into a view", "for scattered elements, use tw::load on pointers");
  return site.create<arith::AddIOp>(given, site.read(axis.origin).value);
}

// Fixes the leading dimensions that a tile of `shape` lacks, and gives the offsets in the others.
llvm::SmallVector<Value> position_block(Site& site, const ViewRef& view, Window& window, const Input* offsets,
                                        tracer::ExtentsRef shape) {
  if (std::ssize(shape) > view.rank)
    site.fail("a tile of shape {} has more dimensions than a view of rank {}", tracer::describe(shape), view.rank);
  llvm::SmallVector<Value> positions;
  for (int dim = 0; dim < view.rank; ++dim) {
    const Value position = position_of(site, view.axes[dim], offsets[dim]);
    if (dim + std::ssize(shape) < view.rank) {
      window.fix(site, 0, position);
    } else {
      positions.push_back(position);
    }
  }
  return positions;
}

Value use_size(Site& site, const Input& size) {
  if (size.number < 0) site.fail("the size of a view cannot be {}", static_cast<std::int64_t>(size.number));
  return site.use_scalar(size, "the size of a view");
}

Index index_of(Site& site, Value value) { return site.result(value, tracer::kIndex); }

// Moves the window to `offset` along one dimension, and makes `part` the `count` positions from there.
void narrow(Site& site, Window& window, std::size_t dim, const ViewAxis& whole, const Input& offset, const Input& count,
            ViewAxis& part) {
  const Value zero = site.index(0), position = position_of(site, whole, offset), size = use_size(site, count);
  const Value first = site.create<arith::MaxSIOp>(position, zero);
  const Value end = site.create<arith::MinSIOp>(site.create<arith::AddIOp>(position, size), window.extents[dim]);
  window.advance(site, dim, first);
  part.size = index_of(site, size);
  part.stride = whole.stride;
  part.origin = index_of(site, site.create<arith::MinSIOp>(position, zero));
  part.extent = index_of(site, site.create<arith::MaxSIOp>(site.create<arith::SubIOp>(end, first), zero));
}

tile::StoreViewOp create_store(const ViewRef& view, const Input* offsets, const Input& value, Hints hints,
                               Location where) {
  Site site(where);
  Value stored = tracer::to_stored(site, site.use(value), value.element);
  if (tracer::shape_of(stored).empty()) stored = site.reshape(stored, {1});
  Window window(site, view);
  const auto positions = position_block(site, view, window, offsets, tracer::shape_of(stored));
  return site.create<tile::StoreViewOp>(stored, window.data, window.extents, window.strides, positions,
                                        tracer::cache_of(hints), tracer::eviction_of(hints));
}

}  // namespace

std::size_t op::view_dimension(int dim, int rank, Location where) {
  if (dim < -rank || dim >= rank) Site(where).fail("axis {} is out of range for a view of rank {}", dim, rank);
  return dim < 0 ? dim + rank : dim;
}

void build::make_view(const Input& data, const Input* sizes, const Input* strides, ViewAxis* axes, int rank,
                      Location where) {
  Site site(where);
  if (const auto shape = tracer::shape_of(site.use(data)); !shape.empty())
    site.fail("a view starts at one pointer, not at a tile of shape {}", tracer::describe(shape));
  Value contiguous = site.index(1);
  for (int dim = rank - 1; dim >= 0; --dim) {
    const Value size = use_size(site, sizes[dim]);
    axes[dim].size = axes[dim].extent = index_of(site, size);
    axes[dim].stride = index_of(site, strides ? site.use_scalar(strides[dim], "the stride of a view") : contiguous);
    axes[dim].origin = index_of(site, site.index(0));
    if (strides == nullptr && dim > 0) contiguous = site.create<arith::MulIOp>(contiguous, size);
  }
}

Handle build::subview(const ViewRef& view, const Input* offsets, const Input* sizes, ViewAxis* axes, Location where) {
  Site site(where);
  Window window(site, view);
  for (int dim = 0; dim < view.rank; ++dim)
    narrow(site, window, dim, view.axes[dim], offsets[dim], sizes[dim], axes[dim]);
  return site.result(window.data, kPointer);
}

Handle build::narrow_view(const ViewRef& view, int dim, const Input& offset, const Input& count, ViewAxis* axes,
                          Location where) {
  Site site(where);
  const std::size_t narrowed = op::view_dimension(dim, view.rank, where);
  Window window(site, view);
  std::copy_n(view.axes, view.rank, axes);
  narrow(site, window, narrowed, view.axes[narrowed], offset, count, axes[narrowed]);
  return site.result(window.data, kPointer);
}

Handle build::select_view(const ViewRef& view, int dim, const Input& index, ViewAxis* axes, Location where) {
  Site site(where);
  const std::size_t fixed = op::view_dimension(dim, view.rank, where);
  Window window(site, view);
  window.fix(site, fixed, position_of(site, view.axes[fixed], index));
  for (std::size_t kept = 0; kept < window.extents.size(); ++kept) axes[kept] = view.axes[kept + (kept >= fixed)];
  axes[0].extent = index_of(site, window.extents[0]);
  return site.result(window.data, kPointer);
}

void build::permute_view(const ViewRef& view, const std::vector<int>& order, ViewAxis* axes, Location where) {
  Site site(where);
  for (auto [dim, source] : llvm::enumerate(tracer::check_order(site, order, view.rank))) axes[dim] = view.axes[source];
}

Handle build::load_view(const ViewRef& view, const Input* offsets, const Shape& shape, const Input& fill, Hints hints,
                        Location where) {
  Site site(where);
  const tracer::Extents wanted(shape.begin(), shape.end()), block = wanted.empty() ? tracer::Extents{1} : wanted;
  const mlir::Type type = site.type_of(block, tracer::stored_type(site, fill.element));
  Window window(site, view);
  const auto positions = position_block(site, view, window, offsets, block);
  Value outside;
  if (!tracer::is_plain(fill, 0))
    outside = tracer::to_stored(site, site.use_scalar(fill, "a fill value"), fill.element);
  const Value loaded = site.create<tile::LoadViewOp>(type, window.data, window.extents, window.strides, positions,
                                                     outside, tracer::cache_of(hints), tracer::eviction_of(hints));
  return site.result(tracer::from_stored(site, site.reshape(loaded, wanted), fill.element), fill.element);
}

void build::store_view(const ViewRef& view, const Input* offsets, const Input& value, Hints hints, Location where) {
  create_store(view, offsets, value, hints, where);
}

void build::add_to_view(const ViewRef& view, const Input* offsets, const Input& value, Location where) {
  create_store(view, offsets, value, {}, where).setAdds(true);
}

}  // namespace tw::detail
