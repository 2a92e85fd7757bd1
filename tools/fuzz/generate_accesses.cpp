// Addresses. A buffer ends at the last element that its accesses may touch, so that a lost mask is out of bounds.
#include <algorithm>

#include "tools/fuzz/generator.h"

namespace tw::fuzz {

using enum Element;

Layout Generator::any_layout(const Shape& shape, bool padded) {
  const int rank = static_cast<int>(shape.size());
  const std::vector<int> order = choose_.chance(0.25) ? any_order(rank) : std::vector<int>();
  Layout layout{Shape(rank), padded && choose_.chance(0.08) ? choose_.between(2, 3) : 1};
  for (int i = rank - 1; i >= 0; --i) {
    const int axis = order.empty() ? i : order[i];
    layout.strides[axis] = layout.span;
    layout.span *= shape[axis];
    if (padded && layout.span > 4 && choose_.chance(0.5))
      layout.span += choose_.chance(0.3) ? choose_.between(1, 5) : -layout.span & 15;
  }
  return layout;
}

Value Generator::advance(const Value& pointers, const Value& offsets) {
  const Value base = spread(pointers, offsets.type.shape);
  return op(base.type, "tile.add_ptr {}, {} scale {} : {}", base, offsets, bytes_of(base.type.element), base.type);
}

int64_t Generator::any_skew() {
  if (!choose_.chance(0.08)) return 0;
  return choose_.pick<int64_t>(
      {INT32_MAX - 15, int64_t{1} << 30, int64_t{1} << 31, (int64_t{1} << 32) - 16, int64_t{1} << 40});
}

Value Generator::placement(int64_t span, bool is_written, int64_t& reach) {
  std::optional<Value> sum;
  for (const Counter& counter : counters_) {
    const bool separates = is_written && counter.separates;
    if (!separates && (is_written || !choose_.chance(0.6))) continue;
    const int64_t stride = separates ? span : choose_.pick<int64_t>({span, span, 16, 1});
    const Value term = binary("muli", counter.value, number(stride));
    sum = sum ? binary("addi", *sum, term) : term;
    reach += (counter.count - 1) * stride;
    if (separates) span *= counter.count;
  }
  return sum ? *sum : integer({}, 0);
}

Value Generator::offsets(const Shape& shape, const Layout& layout, bool may_mask, std::optional<Value>& mask,
                         int64_t& reach) {
  auto restrict = [&](const Value& condition) { mask = mask ? binary("andi", *mask, condition) : condition; };
  std::optional<Value> sum;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    Shape line(shape.size(), 1);
    line[axis] = shape[axis];
    if (!choose_.chance(0.6)) line = shape;
    auto uniform = [&](int64_t value) { return spread(number(value), line); };

    Value at = coordinate(line, axis);
    int64_t size = shape[axis];
    if (may_mask && choose_.chance(0.35)) {
      size -= choose_.below(size);
      if (size > 16 && choose_.chance(0.5)) size -= size % 16;
      restrict(spread(compare("slt", at, uniform(size)), shape));
    }
    if (may_mask && size > 1 && choose_.chance(0.08)) {
      const int64_t skipped = choose_.between(1, std::min<int64_t>(size - 1, 9));
      at = binary("subi", at, uniform(skipped));
      restrict(spread(compare("sge", at, uniform(0)), shape));
      size -= skipped;
    }
    if (choose_.chance(0.1)) at = binary("subi", uniform(size - 1), at);
    if (choose_.chance(0.08)) {
      at = binary("addi", at, uniform(choose_.pick({1, 4, 16})));
      at = binary(choose_.pick({"remsi", "remui"}), at, uniform(size));
    }
    if (layout.strides[axis] != 1 || choose_.chance(0.1)) at = binary("muli", at, uniform(layout.strides[axis]));
    at = spread(at, shape);
    sum = sum ? binary("addi", *sum, at) : at;
    reach += (size - 1) * layout.strides[axis];
  }
  if (may_mask && choose_.chance(0.15))
    if (const auto other = take([&](const Value& value) {
          return value.type.element == i1 && (value.type.shape == shape || value.type.shape.empty());
        }))
      restrict(spread(*other, shape));
  return sum ? *sum : integer({}, 0);
}

Access Generator::strided(const Type& type, Fill fill, bool is_written, bool may_mask, Tolerance tolerance) {
  Layout layout = any_layout(type.shape, true);
  if (!is_written && type.rank() > 0 && choose_.chance(0.05)) layout.strides[choose_.below(type.rank())] = 0;
  int64_t reach = 0;
  Access access;
  const Value start = placement(layout.span, is_written, reach);
  Value within = offsets(type.shape, layout, may_mask, access.mask, reach);
  Value base = pointer_argument(type.element, reach + 1, fill, tolerance);
  if (const int64_t skew = any_skew()) {
    base = advance(base, number(-skew));
    within = binary("addi", within, spread(number(skew), type.shape));
  }
  access.pointers = choose_.chance(0.5) ? advance(base, binary("addi", spread(start, type.shape), within))
                                        : advance(advance(base, start), within);
  return access;
}

Access Generator::indexed(const Type& type, Value indices, Fill fill) {
  const int64_t half = choose_.pick({64, 256, 1024, 100});
  const Value middle = advance(pointer_argument(type.element, 2 * half, fill), integer({}, half));
  auto uniform = [&](int64_t value) { return integer(indices.type, value); };
  if (choose_.chance(0.3)) return {advance(middle, binary("remsi", indices, uniform(half)))};
  // To the interpreter, an index that went through a bit operation may have wrapped on purpose.
  indices = binary("ori", indices, uniform(0));
  const Value above = compare("sge", indices, uniform(-half));
  const Value mask = binary("andi", above, compare("slt", indices, uniform(half)));
  return {advance(middle, indices), mask};
}

std::string Generator::view(const Type& type, Fill fill, bool is_written, Tolerance tolerance) {
  Shape sizes = type.shape, starts(type.rank());
  for (int axis = 0; axis < type.rank(); ++axis) {
    const int64_t most = std::min<int64_t>(sizes[axis], 16);
    if (choose_.chance(0.3))
      starts[axis] = choose_.chance(0.4) ? -choose_.between(1, most) : choose_.pick<int64_t>({most, 1, 3});
    sizes[axis] += std::max<int64_t>(starts[axis], 0);
    if (choose_.chance(0.4))
      sizes[axis] -= choose_.between(1, choose_.chance(0.05) ? sizes[axis] : (sizes[axis] + 1) / 2);
    if (sizes[axis] > 16 && choose_.chance(0.3)) sizes[axis] += -sizes[axis] & 15;
  }
  Shape room = sizes;
  for (int64_t& extent : room) extent = std::max<int64_t>(extent, 1);
  Layout layout = any_layout(room, true);
  int64_t reach = 0, first = 0;
  const Value start = placement(layout.span, is_written, reach);
  Values size_values, stride_values, start_values;
  for (int axis = 0; axis < type.rank(); ++axis) {
    int64_t& stride = layout.strides[axis];
    reach += (room[axis] - 1) * stride;
    if (choose_.chance(0.06)) {
      first += (room[axis] - 1) * stride;
      stride = is_written || choose_.chance(0.7) ? -stride : 0;
    }
    const int64_t skew = starts[axis] < 0 ? 0 : any_skew();
    first -= skew * stride;
    size_values.push_back(number(sizes[axis] + skew));
    stride_values.push_back(stride == 1 && !choose_.chance(0.1) ? integer({}, 1) : number(stride));
    start_values.push_back(number(starts[axis] + skew));
  }
  Value base = advance(pointer_argument(type.element, reach + 1, fill, tolerance), start);
  if (first != 0) base = advance(base, number(first));
  return fmt::format("{} sizes [{}] strides [{}] at [{}]", base, names_of(size_values), names_of(stride_values),
                     names_of(start_values));
}

std::string Generator::hints() {
  if (!choose_.chance(0.1)) return "";
  const std::string cache = choose_.pick({"", " cache all", " cache global", " cache streaming", " cache volatile"});
  return cache + choose_.pick({"", " evict first", " evict last"});
}

}  // namespace tw::fuzz
