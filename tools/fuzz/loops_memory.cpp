// The arrays that loops read and write, through views and through pointers.
#include <algorithm>
#include <utility>

#include "tools/fuzz/loop_generator.h"

namespace tw::fuzz {

using enum Element;

/// Its rows are aligned whatever their length, as TMA needs.
LoopGenerator::Array LoopGenerator::open_array(const Type& tile, int axis, int64_t positions, int64_t blocks, Fill fill,
                                               bool may_cut) {
  Array array{.tile = tile, .axis = axis, .positions = positions, .blocks = blocks};
  Shape sizes = tile.shape;
  for (const int side : {0, 1}) {
    sizes[side] *= side == axis ? positions : blocks;
    array.is_cut[side] = may_cut && tile.shape[side] > 16 && choose_.chance(0.15);
    if (array.is_cut[side]) sizes[side] -= choose_.pick({16, 16, 8, 5});
  }
  const int inner = choose_.chance(0.15) ? 0 : 1;
  const int64_t pitch = sizes[inner] + (-sizes[inner] & 15);
  array.base = pointer_argument(tile.element, (sizes[1 - inner] - 1) * pitch + sizes[inner], fill);
  std::swap(body_, preamble_);
  const int indent = std::exchange(indent_, 1);
  array.sizes = {number(sizes[0]), number(sizes[1])};
  array.strides = {number(pitch), integer({}, 1)};
  if (inner == 0) std::swap(array.strides[0], array.strides[1]);
  indent_ = indent;
  std::swap(body_, preamble_);
  return array;
}

/// Some units share their tiles, which a cluster can then multicast.
LoopGenerator::Array LoopGenerator::open_input(const Type& tile, int64_t positions) {
  const int axis = static_cast<int>(choose_.below(2));
  return open_array(tile, axis, positions, choose_.between(1, std::min<int64_t>(unit_.count, 3)), Fill::small, true);
}

LoopGenerator::Array LoopGenerator::private_array(const Type& tile, bool will_read) {
  if (const auto known = std::ranges::find(private_arrays_, tile, &Array::tile); known != private_arrays_.end())
    return *known;
  const Array array = open_array(tile, static_cast<int>(choose_.below(2)), kMostTrips, unit_.count, Fill::small, false);
  private_arrays_.push_back(array);
  if (will_read && !loops_.empty() && choose_.chance(0.7)) hoist([&] { store_private(invariant(tile)); });
  return array;
}

/// Where this iteration's tile starts.
Value LoopGenerator::along(const Array& array) {
  const int64_t extent = array.tile.shape[array.axis];
  if (loops_.empty() || extent % loops_.back().step != 0) return binary("muli", iteration(), integer({}, extent));
  return binary("muli", loops_.back().index, integer({}, extent / loops_.back().step));
}

/// A start that is not a multiple of the iteration: a carried offset that wraps, a loaded page, or one from the end.
Value LoopGenerator::wandering(const Array& array) {
  const int64_t extent = array.tile.shape[array.axis];
  const Value step = integer({}, extent), count = integer({}, array.positions);
  const int64_t kind = choose_.below(4);
  if (kind == 0) return binary("subi", integer({}, (array.positions - 1) * extent), along(array));
  if (kind == 1) {
    const Value page = op({}, "arith.extsi {} : i32 to i64", factor(i32, {}));
    return binary("muli", binary("remsi", binary("maxsi", page, integer({}, 0)), count), step);
  }
  const size_t offset = carry(
      [&] {
        const Value first = binary("remsi", unit_.value, integer({}, array.positions));
        return binary("muli", first, integer({}, extent));
      },
      false);
  const Value start = variables_[offset].value, next = binary("addi", start, step);
  const Value end = number(array.positions * extent);
  variables_[offset].value =
      kind == 2 ? binary("remsi", next, end) : select(compare("slt", next, end), next, integer({}, 0));
  return start;
}

/// Where this unit's tiles start.
Value LoopGenerator::across(const Array& array) {
  if (array.blocks == 1) return integer({}, 0);
  const Value block =
      array.blocks == unit_.count ? unit_.value : binary("remsi", unit_.value, integer({}, array.blocks));
  return binary("muli", block, integer({}, array.tile.shape[1 - array.axis]));
}

LoopGenerator::Starts LoopGenerator::starts_of(const Array& array, const Value& along, const Value& across) {
  return array.axis == 0 ? Starts{along, across} : Starts{across, along};
}

std::string LoopGenerator::window(const Array& array, const Starts& starts) {
  return fmt::format("{} sizes [{}] strides [{}] at [{}]", array.base, fmt::join(array.sizes, ", "),
                     fmt::join(array.strides, ", "), fmt::join(starts, ", "));
}

/// `rows`, a column of indices, stands in for the rows that follow the start.
Access LoopGenerator::pointers_to(const Array& array, const Starts& starts, const std::optional<Value>& rows) {
  const Shape& shape = array.tile.shape;
  Access access{array.base};
  for (const int axis : {0, 1}) {
    Shape line = {1, 1};
    line[axis] = shape[axis];
    const Value at = axis == 0 && rows ? *rows : binary("addi", coordinate(line, axis), spread(starts[axis], line));
    access.pointers = advance(access.pointers, spread(binary("muli", at, spread(array.strides[axis], line)), shape));
    if (axis != array.axis && !array.is_cut[axis]) continue;
    const Value inside = spread(compare("slt", at, spread(array.sizes[axis], line)), shape);
    access.mask = access.mask ? binary("andi", *access.mask, inside) : inside;
  }
  return access;
}

Value LoopGenerator::read(const Array& array, const Starts& starts) {
  if (!choose_.chance(pointer_share_))
    return op(array.tile, "tile.load_view {} : {}", window(array, starts), array.tile);
  const Access access = pointers_to(array, starts);
  return op(array.tile, "tile.load {}{} : {}", access.pointers, access.condition(), array.tile);
}

void LoopGenerator::write_tile(const Array& array, const Starts& starts, const Value& tile) {
  if (!choose_.chance(pointer_share_))
    return line("tile.store_view {}, {} : {}", tile, window(array, starts), tile.type);
  const Access access = pointers_to(array, starts);
  line("tile.store {}, {}{} : {}", access.pointers, tile, access.condition(), tile.type);
}

/// Through pointers that the loop carries. Under a branch they lag behind the mask, and so stay in bounds.
Value LoopGenerator::read_carried(const Array& array) {
  const Shape& shape = array.tile.shape;
  const size_t variable = carry(
      [&] {
        const Value zero = integer({}, 0);
        return pointers_to(array, starts_of(array, zero, across(array))).pointers;
      },
      false);
  const Value pointers = variables_[variable].value, start = along(array);
  const std::string condition = pointers_to(array, starts_of(array, start, across(array))).condition();
  const Value step = binary("muli", integer({}, shape[array.axis]), array.strides[array.axis]);
  const Value tile = op(array.tile, "tile.load {}{} : {}", pointers, condition, array.tile);
  variables_[variable].value = advance(pointers, spread(step, shape));
  return tile;
}

/// Rows at loaded indices: the same in each iteration, as for experts, or new ones, as for a paged cache.
Value LoopGenerator::read_gathered(const Array& array) {
  const Shape line = {array.tile.shape[0], 1};
  const Value start = along(array);
  const Starts starts = starts_of(array, start, across(array));
  Value indices;
  if (array.axis == 1)
    hoist([&] { indices = invariant({i32, line}); });
  else
    indices = stream({i32, line});
  const Type wide{i64, line};
  Value rows = op(wide, "arith.extsi {} : {} to {}", indices, indices.type, wide);
  rows = binary("muli", binary("addi", rows, integer(wide, kSmall)), integer(wide, 11));
  rows = binary("addi", rows, coordinate(line, 0));
  const Access access = pointers_to(array, starts, binary("remsi", rows, spread(array.sizes[0], line)));
  return op(array.tile, "tile.load {}{} : {}", access.pointers, access.condition(), array.tile);
}

Value LoopGenerator::read_private(const Type& tile) {
  const Array array = private_array(tile, true);
  if (!is_last_program_) {
    const Value start = along(array);
    return read(array, starts_of(array, start, across(array)));
  }
  const Value other = binary("remsi", iteration(), integer({}, unit_.count));
  const Value block = binary("muli", other, integer({}, tile.shape[1 - array.axis]));
  return read(array, starts_of(array, integer({}, 0), block));
}

/// A tile that each iteration loads anew.
Value LoopGenerator::stream(const Type& tile) {
  const bool is_matrix = std::ranges::min(tile.shape) > 1;
  if (is_matrix && choose_.chance(private_share_)) return read_private(tile);
  const Array array = open_input(tile, loops_.back().trips);
  if (is_matrix && choose_.chance(0.06)) return read_gathered(array);
  if (choose_.chance(pointer_share_ / 3)) return read_carried(array);
  const Value start = is_matrix && choose_.chance(0.12) ? wandering(array) : along(array);
  return read(array, starts_of(array, start, across(array)));
}

/// A tile that is loaded before a loop. In a nest, the outer loop moves it.
Value LoopGenerator::invariant(const Type& tile) {
  const Array array = open_input(tile, loops_.empty() ? 1 : loops_.back().trips);
  const Value start = along(array);
  return read(array, starts_of(array, start, across(array)));
}

/// A scale or a bias for this iteration: a loaded scalar, row, column or tile, spread to `shape`.
Value LoopGenerator::factor(Element element, const Shape& shape) {
  const int64_t kind = shape.empty() ? 0 : choose_.pick({0, 0, 1, 1, 1, 2, 2, 3});
  if (kind == 0) {
    const Value table = pointer_argument(element, kMostTrips + unit_.count, Fill::small);
    const Value place = advance(table, binary("addi", iteration(), unit_.value));
    return spread(op({element}, "tile.load {} : {}", place, Type{element}), shape);
  }
  return spread(stream({element, {kind == 2 ? 1 : shape[0], kind == 1 ? 1 : shape[1]}}), shape);
}

/// To where this iteration loads from, or a later one.
void LoopGenerator::store_private(const Value& tile) {
  const Array array = private_array(tile.type, false);
  const int64_t ahead = loops_.empty() ? 0 : choose_.below(3) * tile.type.shape[array.axis];
  const Value start = binary("addi", along(array), integer({}, ahead));
  write_tile(array, starts_of(array, start, across(array)), tile);
}

void LoopGenerator::store_result(const Value& result) {
  if (result.type.shape[0] > 1 && result.type.shape[1] > 1 && choose_.chance(private_share_))
    store_private(narrow(without_negative_zero(result), element_));
  const Value tile = cast(without_negative_zero(result), choose_.pick({f32, f32, f32, f16, bf16}));
  const int axis = static_cast<int>(choose_.below(2));
  const Array array =
      open_array(tile.type, axis, loops_.empty() ? 1 : loops_.back().trips, unit_.count, Fill::moderate, true);
  const Value start = along(array);
  write_tile(array, starts_of(array, start, across(array)), tile);
}

/// Atomically, to an array that all units add to, as attention's backward pass does with dQ.
void LoopGenerator::add_result(const Value& result) {
  const Array array = open_array(result.type, 0, loops_.empty() ? 1 : loops_.back().trips, 1, Fill::small, true);
  const Value start = along(array);
  const Access access = pointers_to(array, starts_of(array, start, across(array)));
  op(result.type, "tile.atomic add relaxed gpu {}, {}{} : {}", access.pointers, result, access.condition(),
     result.type);
}

}  // namespace tw::fuzz
