// Operands: finding them in the pool, fitting them to a type, and making new ones.
#include <algorithm>

#include "tools/fuzz/generator.h"

namespace tw::fuzz {

using enum Element;

Shape Generator::any_shape() {
  if (focus_ == Focus::rows && choose_.chance(0.95))
    return choose_.pick<Shape>({{row_length_}, {row_length_}, {1, row_length_}, {3, row_length_}, {row_length_, 2}});
  Shape shape(choose_.pick({1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 3, 3, 4, 0}));
  for (int64_t& extent : shape) extent = choose_.chance(0.9) ? extents_[choose_.below(std::ssize(extents_))] : 1;
  while (count_of(shape) > most_elements_) {
    int64_t& longest = *std::ranges::max_element(shape);
    longest = (longest + 1) / 2;
  }
  return shape;
}

Element Generator::any_element() {
  if (focus_ == Focus::indices) return choose_.pick({i64, i64, i64, i32, i32, i16, i8, i1});
  return choose_.pick(
      {i32, i32, i32, f32, f32, f32, f32, i64, i64, f16, f16, bf16, bf16, i8, i8, i16, f64, i1, e4m3, e5m2});
}

Value Generator::any_value(const Filter& filter, const std::function<Type()>& fallback) {
  if (choose_.chance(0.85))
    if (const auto value = take(filter)) return *value;
  return fresh(fallback());
}

Value Generator::any_number() {
  return any_value([](const Value& value) { return !value.type.is_pointer; },
                   [&] { return Type{any_element(), any_shape()}; });
}

Value Generator::any_tile() {
  return any_value([](const Value& value) { return value.type.rank() > 0; },
                   [&] {
                     const Shape shape = any_shape();
                     const Element element = any_element();
                     return Type{element, shape.empty() ? Shape{1} : shape, element != i1 && choose_.chance(0.1)};
                   });
}

Value Generator::operand(const Type& type) {
  auto fits = [&](const Value& value) {
    const Shape& shape = value.type.shape;
    if (type.is_pointer && value.type != type.shaped(shape)) return false;
    if (shape.size() == 1) return std::ranges::find(type.shape, shape[0]) != type.shape.end();
    return shape.empty() ||
           std::ranges::equal(shape, type.shape, [](int64_t from, int64_t to) { return from == 1 || from == to; });
  };
  std::optional<Value> value;
  if (choose_.chance(0.6)) value = take([&](const Value& value) { return value.type == type; });
  if (!value && choose_.chance(0.6)) value = take(fits);
  if (!value) return fresh(type);
  return spread(type.is_pointer ? *value : cast(*value, type.element), type.shape);
}

Value Generator::fresh(const Type& type) {
  if (type.is_pointer) return strided(type, Fill::any, false, false).pointers;
  if (!choose_.chance(0.85)) return constant(type, random_bits(type.element, Fill::any, choose_.key()));
  if (choose_.chance(type.shape.empty() ? 0.5 : 0.07))
    return spread(scalar_argument(type.element, random_bits(type.element, Fill::any, choose_.key())), type.shape);
  if (type.element == i1 && choose_.chance(0.7))
    return compare(choose_.pick({"slt", "sge", "sle", "ult", "ne"}), index_expression(type.shape),
                   spread(number(choose_.below(40)), type.shape));
  if (type.element == i1) return cast(load(type.of(i8), Fill::small), i1);
  if (choose_.chance(type.element == i64 || focus_ == Focus::indices ? 0.8 : 0.08))
    return cast(index_expression(type.shape), type.element);
  return load(type, choose_.pick({Fill::any, Fill::any, Fill::small}));
}

Value Generator::small_operand(const Type& type) {
  if (!choose_.chance(0.5)) return load(type, Fill::small);
  Value value = operand(type);
  if (value.bound > 0 && value.bound <= kSmall) return value;
  const Value whole = binary("remsi", cast(value, i32), integer(type.of(i32), kSmall + 1));
  const Element wide = is_fp8(type.element) ? f32 : type.element;
  value =
      cast(is_float(wide) ? op(type.of(wide), "arith.sitofp {} : {} to {}", whole, whole.type, type.of(wide)) : whole,
           type.element);
  value.bound = kSmall;
  return value;
}

Value Generator::index_expression(const Shape& shape) {
  if (shape.empty()) return number(choose_.between(0, 40));
  Value sum = coordinate(shape, static_cast<int>(shape.size() - 1 - choose_.below(std::ssize(shape))));
  if (shape.size() > 1 && choose_.chance(0.5))
    sum = binary(
        "addi",
        binary("muli", coordinate(shape, 0), spread(number(choose_.pick<int64_t>({shape.back(), 16, 67, -8})), shape)),
        sum);
  if (choose_.chance(0.6))
    sum = binary("addi", sum, spread(number(choose_.pick({1, 4, 16, -5, -8, -32, 3, 64})), shape));
  return sum;
}

Value Generator::constant(const Type& type, uint64_t bits) {
  const int unused = 64 - bits_of(type.element);
  std::string text = is_float(type.element) ? fmt::format("{:#x}", bits)
                                            : std::to_string(static_cast<int64_t>(bits << unused) >> unused);
  if (type.element == i1) text = bits % 2 == 1 ? "true" : "false";
  if (type.rank() > 0) return op(type, "arith.constant dense<{}> : {}", text, type);
  return type.element == i1 ? op(type, "arith.constant {}", text) : op(type, "arith.constant {} : {}", text, type);
}

Value Generator::number(int64_t value) {
  return choose_.chance(0.35) ? scalar_argument(i64, value) : integer({}, value);
}

Value Generator::coordinate(const Shape& shape, int axis) {
  const Type type{i64, shape};
  if (shape.size() == 1 || !choose_.chance(0.6)) return op(type, "tile.arange {{axis = {} : i32}} : {}", axis, type);
  Shape line(shape.size(), 1);
  line[axis] = shape[axis];
  return spread(shape_op("reshape", coordinate({shape[axis]}, 0), line), shape);
}

Value Generator::spread(const Value& value, const Shape& shape) {
  const Type type = value.type.shaped(shape);
  if (value.type == type) return value;
  if (value.type.shape.empty()) return {op(type, "tile.splat {} : {}", value, type).name, type, value.bound};
  if (value.type.rank() == type.rank()) return shape_op("broadcast", value, shape);
  Shape line(shape.size(), 1);
  line[std::ranges::find(shape, value.type.shape[0]) - shape.begin()] = value.type.shape[0];
  return spread(shape_op("reshape", value, line), shape);
}

Value Generator::cast(const Value& value, Element to) {
  if (value.type.is_pointer) return cast(load({value}, Fill::any), to);
  const Element from = value.type.element;
  if (from == to) return value;
  if (is_float(from) && is_float(to)) return convert_float(value, to);
  if (is_fp8(from) || is_fp8(to)) return cast(cast(value, f32), to);
  if (to == i1 && (is_float(from) || !choose_.chance(0.3)))
    return compare(is_float(from) ? "une" : "ne", value, constant(value.type, 0));
  const bool is_unsigned = from == i1 || choose_.chance(0.3);
  const char* name = is_float(from)                ? (is_unsigned ? "fptoui" : "fptosi")
                     : is_float(to)                ? (is_unsigned ? "uitofp" : "sitofp")
                     : bits_of(to) < bits_of(from) ? "trunci"
                                                   : (is_unsigned ? "extui" : "extsi");
  return op(value.type.of(to), "arith.{} {} : {} to {}", name, value, value.type, value.type.of(to));
}

Value Generator::convert_float(const Value& value, Element to) {
  const Element from = value.type.element;
  const Type type = value.type.of(to);
  const bool is_plain = !is_fp8(from) && !is_fp8(to) && bits_of(from) != bits_of(to) && !choose_.chance(0.3);
  const char* rounding =
      is_plain || is_fp8(to) ? "" : choose_.pick({"", "", " round zero", " round down", " round up"});
  Value result = is_plain ? op(type, "arith.{} {} : {} to {}", bits_of(to) > bits_of(from) ? "extf" : "truncf", value,
                               value.type, type)
                          : op(type, "tile.convert {}{} : {} -> {}", value, rounding, value.type, type);
  // A whole number rounds to a whole number.
  result.bound = value.bound <= kSmall ? value.bound : value.bound < 30000 ? value.bound * 1.25 : 0;
  return result;
}

Value Generator::without_nan(const Value& value) {
  const Value wide = is_fp8(value.type.element) ? cast(value, f32) : value;
  return select(compare("uno", wide, wide), constant(value.type, 0), value);
}

Value Generator::binary(const char* name, const Value& lhs, const Value& rhs) {
  return op(lhs.type, "arith.{} {}, {} : {}", name, lhs, rhs, lhs.type);
}

Value Generator::compare(const char* predicate, const Value& lhs, const Value& rhs) {
  return op(lhs.type.of(i1), "arith.cmp{} {}, {}, {} : {}", is_float(lhs.type.element) ? 'f' : 'i', predicate, lhs, rhs,
            lhs.type);
}

Value Generator::select(const Value& condition, const Value& lhs, const Value& rhs) {
  return op(lhs.type, "arith.select {}, {}, {} : {}, {}", condition, lhs, rhs, condition.type, lhs.type);
}

}  // namespace tw::fuzz
