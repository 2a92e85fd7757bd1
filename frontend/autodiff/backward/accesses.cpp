#include "frontend/autodiff/backward/accesses.h"

#include <mlir/IR/IRMapping.h>

#include <map>

namespace tw::autodiff {
namespace {

namespace arith = mlir::arith;
namespace scf = mlir::scf;

/// Windows that overlap more than this count as shared by all programs.
constexpr int64_t kMostColours = 8;

constexpr int64_t kMostInspected = 1 << 20;

using Term = std::pair<Value, int64_t>;

/// Stretches as the terms that all of them have, by growing magnitude, and an interval for the rest.
struct Pattern {
  llvm::SmallVector<Term> terms;
  int64_t low = INT64_MAX, high = INT64_MIN;
};

std::optional<Pattern> pattern_of(const Positions& positions, llvm::ArrayRef<const Stretch*> stretches) {
  if (llvm::any_of(stretches, [](const Stretch* each) { return !each->start; })) return {};
  Pattern pattern;
  for (const Term& term : stretches[0]->start->terms)
    if (llvm::all_of(stretches, [&](const Stretch* each) { return llvm::is_contained(each->start->terms, term); }))
      pattern.terms.push_back(term);
  for (const Stretch* each : stretches) {
    Linear rest = *each->start;
    rest.terms.remove_if([&](const Term& term) { return llvm::is_contained(pattern.terms, term); });
    pattern.low = std::min(pattern.low, positions.interval(rest).min);
    pattern.high = std::max(pattern.high, positions.interval(rest).max + each->length);
  }
  for (Term& term : pattern.terms) term.second = std::abs(term.second);
  llvm::sort(pattern.terms, llvm::less_second());
  return pattern;
}

/// For each term, the length of what the lesser ones span.
Extents spans_of(const Positions& positions, const Pattern& pattern) {
  Extents spans;
  int64_t span = pattern.high - pattern.low;
  for (const auto& [variable, step] : pattern.terms) {
    spans.push_back(span);
    span += step * (positions.count(variable) - 1);
  }
  return spans;
}

/// From its first element up to its end.
std::pair<int64_t, int64_t> hull_of(const Positions& positions, const Stretch& stretch) {
  if (!stretch.start) return {stretch.begin, stretch.end};
  const Interval starts = positions.interval(*stretch.start);
  return {std::max(starts.min, stretch.begin), std::min(starts.max + stretch.length, stretch.end)};
}

/// Calls `visit` for each time that the innermost op of `nest` runs, for as long as that gives true and no data decide.
bool for_each_run(Positions& positions, llvm::ArrayRef<Operation*> nest, Numbers known,
                  llvm::function_ref<bool(Numbers&, bool runs)> visit) {
  if (nest.size() == 1) return visit(known, true);
  Operation* op = nest.back();
  if (auto branch = llvm::dyn_cast<scf::IfOp>(op)) {
    const std::optional<int64_t> holds = positions.evaluate(branch.getCondition(), known);
    if (!holds) return false;
    const bool runs = (*holds != 0) == (nest.drop_back().back()->getBlock() == branch.thenBlock());
    return runs ? for_each_run(positions, nest.drop_back(), known, visit) : visit(known, false);
  }
  auto loop = llvm::dyn_cast<scf::ForOp>(op);
  if (!loop) return false;
  const auto lower = positions.evaluate(loop.getLowerBound(), known),
             upper = positions.evaluate(loop.getUpperBound(), known);
  const auto step = positions.evaluate(loop.getStep(), known);
  if (!lower || !upper || !step) return false;
  for (__int128 counter = *lower; counter < *upper; counter += *step) {
    known[loop.getInductionVar()] = static_cast<int64_t>(counter);
    if (!for_each_run(positions, nest.drop_back(), known, visit)) return false;
  }
  return visit(known, false);
}

/// A view that selects a slice out of range gets a size of 0. That bound belongs to the dimension that it fixes.
Value without_guards(Value size) {
  while (auto guard = size.getDefiningOp<arith::SelectOp>()) size = guard.getTrueValue();
  return size;
}

}  // namespace

Access::Access(Forward& forward, Operation* op) : op(op), forward_(&forward) {
  if (auto load = llvm::dyn_cast<tile::LoadViewOp>(op)) {
    own_ = {load.getBase(), load.getSizes(), load.getStrides(), load.getOffsets()};
    type_ = load.getType();
  } else {
    auto store = llvm::cast<tile::StoreViewOp>(op);
    own_ = {store.getBase(), store.getSizes(), store.getStrides(), store.getOffsets()};
    type_ = store.getValue().getType();
  }
  operand = *forward.operand_of(own_.base);
  const auto sizes = forward.operands[operand].sizes();
  const auto strides = llvm::ArrayRef(forward.words[operand]).take_back(sizes.size());
  const auto dim_of = [&](Value stride) {
    if (!llvm::is_contained(strides, stride))
      refuse(op, "cannot differentiate a view that is made from a pointer\n  use select, narrow or subview instead");
    return static_cast<int>(llvm::find(strides, stride) - strides.begin());
  };
  for (auto step = own_.base.getDefiningOp<tile::AddPtrOp>(); step;
       step = step.getBase().getDefiningOp<tile::AddPtrOp>()) {
    auto product = step.getOffset().getDefiningOp<arith::MulIOp>();
    const bool is_place = product && product.getLhs().getDefiningOp<tile::ViewPlaceOp>();
    const int dim = dim_of(is_place ? product.getRhs() : Value());
    places_.insert(places_.begin(), {dim, product.getLhs()});
  }
  for (const Value stride : own_.strides) tile_dims.push_back(dim_of(stride));

  Positions& positions = forward.positions;
  for (auto [dim, size] : llvm::enumerate(sizes)) {
    // The last offset is the block's own, and those before it have moved the view.
    Values offsets;
    Value extent;
    for (const auto& [moved, place] : places_) {
      if (moved != static_cast<int>(dim)) continue;
      offsets.push_back(place);
      extent = place.getDefiningOp<tile::ViewPlaceOp>().getSize();
    }
    Stretch& stretch = dims.emplace_back(Stretch{.start = Linear(), .end = size});
    if (const auto* own = llvm::find(tile_dims, dim); own != tile_dims.end()) {
      offsets.push_back(own_.offsets[own - tile_dims.begin()]);
      extent = own_.sizes[own - tile_dims.begin()];
      stretch.length = type_.getDimSize(own - tile_dims.begin());
    }
    bool is_window_fixed = true;
    for (auto [number, offset] : llvm::enumerate(offsets)) {
      const std::optional<Linear> form = positions.linear(offset);
      if (!form) unknowns.push_back(offset);
      if (!form || !stretch.start) {
        stretch.start.reset();
      } else {
        stretch.start->shift += form->shift;
        for (const auto& [variable, step] : form->terms) stretch.start->terms[variable] += step;
        stretch.start->terms.remove_if([](const Term& term) { return term.second == 0; });
      }
      if (number + 1 == offsets.size()) break;
      is_window_fixed &= form && form->terms.empty();
      if (is_window_fixed) stretch.begin += form->shift;
    }
    if (!extent) refuse(op, "cannot differentiate a view that is made from a pointer");
    const std::optional<int64_t> length = positions.number(without_guards(extent));
    if (is_window_fixed && length) {
      stretch.end = std::min(size, stretch.begin + *length);
    } else {
      unknowns.push_back(extent);
      llvm::append_range(unknowns, llvm::drop_end(offsets));
    }
  }
  find_control();
}

void Access::find_control() {
  Positions& positions = forward_->positions;
  for (Operation* around = op->getParentOp(); llvm::isa_and_present<scf::IfOp, scf::ForOp, scf::WhileOp>(around);
       around = around->getParentOp()) {
    auto loop = llvm::dyn_cast<scf::ForOp>(around);
    if (!loop) {
      llvm::append_range(unknowns, around->getOperands());
      continue;
    }
    const std::optional<Linear> counter = positions.linear(loop.getInductionVar());
    if (!counter || positions.count(loop.getInductionVar()) > 1) loops.push_back(loop.getInductionVar());
    // Programs may stop at different counts, as in a grid-stride loop, if all that they leave out is out of bounds.
    const std::optional<int64_t> upper = positions.number(loop.getUpperBound());
    const bool ends_outside = counter && upper && llvm::any_of(dims, [&](const Stretch& stretch) {
                                return stretch.start == counter && stretch.end <= *upper;
                              });
    if (positions.trip_count(loop).value_or(0) == 0 && !ends_outside)
      llvm::append_range(unknowns, loop->getOperands().take_front(3));
  }
}

Access::Window Access::window(Builder& builder, const mlir::IRMapping& primals, int array, Value shift) const {
  const Values& words = forward_->words[array];
  const auto strides = llvm::ArrayRef(words).take_back(dims.size());
  const int bytes = forward_->operands[array].value.element_bytes;
  Window moved{shift ? builder.make<tile::AddPtrOp>(words[0], shift, bytes) : words[0]};
  for (const auto& [dim, place] : places_) {
    const Value offset = builder.make<arith::MulIOp>(primals.lookupOrDefault(place), strides[dim]);
    moved.base = builder.make<tile::AddPtrOp>(moved.base, offset, bytes);
  }
  for (auto [dim, size, offset] : llvm::zip(tile_dims, own_.sizes, own_.offsets)) {
    moved.sizes.push_back(primals.lookupOrDefault(size));
    moved.strides.push_back(strides[dim]);
    moved.offsets.push_back(primals.lookupOrDefault(offset));
  }
  return moved;
}

Value Access::load(Builder& builder, const mlir::IRMapping& primals, int array, Value shift) const {
  const Window at = window(builder, primals, array, shift);
  return builder.make<tile::LoadViewOp>(tile::withElement(type_, forward_->element_type(array)), at.base, at.sizes,
                                        at.strides, at.offsets, Value());
}

void Access::store(Builder& builder, const mlir::IRMapping& primals, int array, Value shift, Value value) const {
  value = builder.convert(value, forward_->element_type(array));
  const Window at = window(builder, primals, array, shift);
  builder.make<tile::StoreViewOp>(value, at.base, at.sizes, at.strides, at.offsets);
}

int64_t Access::covered() const {
  if (!unknowns.empty()) return 0;
  const Positions& positions = forward_->positions;
  llvm::DenseSet<Value> variables;
  int64_t elements = 1;
  for (const Stretch& stretch : dims) {
    const Pattern pattern = *pattern_of(positions, &stretch);
    for (auto [term, span] : llvm::zip(pattern.terms, spans_of(positions, pattern)))
      if (term.second > span || !variables.insert(term.first).second) return 0;
    const auto [first, end] = hull_of(positions, stretch);
    elements *= std::max<int64_t>(end - first, 0);
  }
  return elements;
}

bool Access::is_inside() const {
  return unknowns.empty() && llvm::all_of(dims, [&](const Stretch& stretch) {
           const Interval starts = forward_->positions.interval(*stretch.start);
           return starts.min >= stretch.begin && starts.max + stretch.length <= stretch.end;
         });
}

std::optional<Access::Box> Access::box_at(Numbers& known) const {
  Positions& positions = forward_->positions;
  Box box(dims.size(), {0, 1});
  for (const auto& [dim, place] : places_) {
    const std::optional<int64_t> moved = positions.evaluate(place, known);
    if (!moved) return {};
    box[dim] = {box[dim].first + *moved, box[dim].second + *moved};
  }
  for (auto [dim, size, offset] : llvm::zip(tile_dims, own_.sizes, own_.offsets)) {
    const auto extent = positions.evaluate(size, known), start = positions.evaluate(offset, known);
    if (!extent || !start) return {};
    box[dim] = {box[dim].first + std::max<int64_t>(*start, 0),
                box[dim].first + std::min(*start + dims[dim].length, *extent)};
  }
  return box;
}

std::optional<bool> Access::repeats_an_element(llvm::ArrayRef<Value> axes) const {
  Positions& positions = forward_->positions;
  llvm::SmallVector<Operation*> nest;
  for (Operation* each = op; !llvm::isa<mlir::func::FuncOp>(each); each = each->getParentOp()) nest.push_back(each);
  // Each box is filed under the cells, of the tile's size, that its corners lie in.
  std::map<Extents, llvm::SmallVector<Box, 1>> cells;
  int64_t visits = 0;
  bool repeats = false;
  const auto add = [&](Numbers& known, bool runs) {
    repeats = ++visits > kMostInspected;
    if (!runs || repeats) return !repeats;
    const std::optional<Box> box = box_at(known);
    if (!box || llvm::any_of(*box, [](const auto& ends) { return ends.first >= ends.second; })) return box.has_value();
    llvm::SmallVector<Extents> corners(1);
    for (auto [ends, stretch] : llvm::zip(*box, dims)) {
      const int64_t first = ends.first / stretch.length, last = (ends.second - 1) / stretch.length;
      const size_t count = corners.size();
      if (last != first) llvm::append_range(corners, llvm::SmallVector<Extents>(corners));
      for (auto [number, corner] : llvm::enumerate(corners)) corner.push_back(number < count ? first : last);
    }
    const auto meets = [&](const Box& other) {
      return std::ranges::equal(*box, other, [](auto a, auto b) { return a.first < b.second && b.first < a.second; });
    };
    for (const Extents& corner : corners) {
      repeats |= llvm::any_of(cells[corner], meets);
      cells[corner].push_back(*box);
    }
    return !repeats;
  };
  for (int64_t point = 0;; ++point) {
    Numbers known;
    int64_t rest = point;
    for (const Value axis : axes)
      known[axis] = std::exchange(rest, rest / positions.count(axis)) % positions.count(axis);
    if (rest > 0) return false;
    if (!for_each_run(positions, nest, known, add)) return repeats ? std::optional(true) : std::nullopt;
  }
}

bool Access::is_apart_from(const Access& other) const {
  const Positions& positions = forward_->positions;
  return llvm::any_of(llvm::zip(dims, other.dims), [&](const auto& pair) {
    const auto& [a, b] = pair;
    const auto hull = hull_of(positions, a), other_hull = hull_of(positions, b);
    if (hull.second <= other_hull.first || other_hull.second <= hull.first) return true;
    // Or they lie side by side within a block that no other program or iteration shares.
    const std::optional<Pattern> pattern = pattern_of(positions, {&a, &b});
    if (!pattern || pattern->terms.size() != a.start->terms.size() || pattern->terms.size() != b.start->terms.size())
      return false;
    for (auto [term, span] : llvm::zip(pattern->terms, spans_of(positions, *pattern)))
      if (term.second < span) return false;
    return a.start->shift + a.length <= b.start->shift || b.start->shift + b.length <= a.start->shift;
  });
}

// An offset is a number in mixed radix, whose digits can be read from the top for as long as none overlaps those below.
llvm::DenseMap<Value, int64_t> owners_of(const Positions& positions, llvm::ArrayRef<Access> accesses) {
  llvm::DenseMap<Value, int64_t> owners;
  for (size_t dim = 0; dim < accesses[0].dims.size(); ++dim) {
    const auto pattern =
        pattern_of(positions, llvm::map_to_vector(accesses, [&](const Access& each) { return &each.dims[dim]; }));
    if (!pattern) continue;
    const Extents spans = spans_of(positions, *pattern);
    for (size_t digit = spans.size(); digit-- > 0;) {
      const auto [variable, step] = pattern->terms[digit];
      const int64_t colours = ceil_div(spans[digit], step);
      if (colours <= kMostColours) {
        int64_t& fewest = owners.try_emplace(variable, colours).first->second;
        fewest = std::min(fewest, colours);
      }
      if (colours > 1) break;
    }
  }
  return owners;
}

}  // namespace tw::autodiff
