#include <algorithm>
#include <numeric>

#include "tools/fuzz/generator.h"

namespace tw::fuzz {

Value Generator::shape_op(const char* name, const Value& source, const Shape& shape, const std::string& attributes) {
  const Type type = source.type.shaped(shape);
  Value result = op(type, "tile.{} {}{} : {} -> {}", name, source, attributes, source.type, type);
  result.bound = source.bound;
  return result;
}

Value Generator::permute(const Value& source, const std::vector<int>& order) {
  Shape shape(order.size());
  std::ranges::transform(order, shape.begin(), [&](int axis) { return source.type.shape[axis]; });
  return shape_op("permute", source, shape, fmt::format(" [{}]", fmt::join(order, ", ")));
}

std::vector<int> Generator::any_order(int rank) {
  std::vector<int> order(rank);
  std::iota(order.rbegin(), order.rend(), 0);
  for (int i = 0; i < rank && rank > 2; ++i) std::swap(order[i], order[choose_.between(i, rank - 1)]);
  return order;
}

void Generator::reshape_step() {
  const Value x = any_tile();
  Shape shape = x.type.shape;
  if (count_of(shape) == 1 && choose_.chance(0.7)) return offer(op(x.type.shaped({}), "tile.item {} : {}", x, x.type));
  if (choose_.chance(0.3)) shape = {count_of(shape)};
  for (int64_t changes = choose_.between(1, 2); changes > 0; --changes) {
    const auto axis = shape.begin() + choose_.below(std::ssize(shape));
    if (axis != shape.begin() && (shape.size() > 4 || choose_.chance(0.4))) {
      axis[-1] *= *axis;
      shape.erase(axis);
    } else if (shape.size() <= 4) {
      Shape factors;
      for (int64_t factor = 1; factor <= *axis; ++factor)
        if (*axis % factor == 0) factors.push_back(factor);
      const int64_t outer = factors[choose_.below(std::ssize(factors))];
      *axis /= outer;
      shape.insert(axis, outer);
    }
  }
  offer(shape_op("reshape", x, shape));
}

void Generator::permute_step() {
  const Value x = any_value([](const Value& value) { return value.type.rank() > 1; },
                            [&] {
                              const int64_t rows = std::min<int64_t>(extents_[0], 64);
                              return Type{any_element(), {rows, std::min(extents_[1], most_elements_ / rows)}};
                            });
  offer(permute(x, any_order(x.type.rank())));
}

void Generator::broadcast_step() {
  Value x = any_tile();
  Shape shape = x.type.shape;
  if (shape.size() < 4 && std::ranges::count(shape, 1) == 0) {
    shape.insert(shape.begin() + choose_.between(0, x.type.rank()), 1);
    x = shape_op("reshape", x, shape);
  }
  for (int64_t& extent : shape)
    if (extent == 1) extent = std::clamp<int64_t>(most_elements_ / count_of(shape), 1, extents_[choose_.below(3)]);
  offer(shape_op("broadcast", x, shape));
}

void Generator::slice_step() {
  const Value x = any_tile();
  const int64_t axis = choose_.below(x.type.rank()), extent = x.type.shape[axis],
                step = choose_.pick({1, 1, -1, -1, 2, 2, 3, -2});
  const int64_t skipped =
      choose_.chance(0.5) ? choose_.pick({extent / 2, int64_t{1} % extent, choose_.below(extent)}) : 0;
  Shape shape = x.type.shape;
  shape[axis] = (extent - skipped - 1) / std::abs(step) + 1;
  if (choose_.chance(0.4)) shape[axis] = choose_.chance(0.5) ? choose_.between(1, shape[axis]) : (shape[axis] + 1) / 2;
  offer(shape_op("slice", x, shape,
                 fmt::format(" axis {} start {} step {}", axis, step > 0 ? skipped : extent - 1 - skipped, step)));
}

/// Also joins two tiles in a new last axis, as a sorting network does.
void Generator::concat_step() {
  Value x = any_tile();
  if (count_of(x.type.shape) > most_elements_) return offer(x);
  int64_t axis = choose_.below(x.type.rank());
  Shape shape = x.type.shape;
  const bool joins = x.type.rank() < 5 && choose_.chance(0.3);
  if (!joins && choose_.chance(0.5)) shape[axis] = choose_.between(1, shape[axis]);
  Value y = operand(x.type.shaped(shape));
  if (joins) {
    axis = x.type.rank();
    shape.push_back(1);
    x = shape_op("reshape", x, shape);
    y = shape_op("reshape", y, shape);
  }
  if (choose_.chance(0.5)) std::swap(x, y);
  shape[axis] = x.type.shape[axis] + y.type.shape[axis];
  offer(op(x.type.shaped(shape), "tile.concat {}, {} axis {} : {}, {} -> {}", x, y, axis, x.type, y.type,
           x.type.shaped(shape)));
}

void Generator::gather_step() {
  const Value x = any_tile();
  const int64_t axis = choose_.below(x.type.rank());
  Shape shape = x.type.shape;
  if (choose_.chance(0.5))
    shape[axis] = choose_.between(1, shape[axis] + (count_of(shape) < most_elements_ / 4 ? 3 : 0));
  Value indices = operand({Element::i64, shape});
  if (choose_.chance(0.6)) indices = binary("remui", indices, integer(indices.type, x.type.shape[axis]));
  offer(op(x.type.shaped(shape), "tile.gather {}[{}] axis {} : {} -> {}", x, indices, axis, x.type,
           x.type.shaped(shape)));
}

}  // namespace tw::fuzz
