// Loads, stores and atomics.
#include "tools/fuzz/generator.h"

namespace tw::fuzz {

using enum Element;

Value Generator::load(const Type& type, Fill fill) {
  if (choose_.chance(0.1))
    if (const auto indices = take([&](const Value& value) { return value.type == type.of(i64); }))
      return load(indexed(type, *indices, fill), fill);
  if (type.rank() == 0 || !choose_.chance(0.35)) return load(strided(type, fill, false, true), fill);
  const std::string operands = view(type, fill, false);
  const std::string other =
      choose_.chance(0.4) ? " else " + constant({type.element}, random_bits(type.element, fill, choose_.key())).name
                          : "";
  Value value = op(type, "tile.load_view {}{}{} : {}", operands, other, hints(), type);
  value.bound = fill == Fill::small ? kSmall : 0;
  return value;
}

Value Generator::load(const Access& access, Fill fill) {
  const Type type = access.pointers.type.of(access.pointers.type.element);
  std::optional<Value> other;
  if (access.mask && fill == Fill::any && choose_.chance(0.3))
    other = take([&](const Value& value) { return value.type == type; });
  if (access.mask && !other && choose_.chance(0.5))
    other = constant(type, random_bits(type.element, fill, choose_.key()));
  Value value = op(type, "tile.load {}{}{}{} : {}", access.pointers, access.condition(),
                   other ? " else " + other->name : "", hints(), type);
  value.bound = fill == Fill::small ? kSmall : 0;
  return value;
}

void Generator::store(const Value& value, Tolerance tolerance) {
  const Type& type = value.type;
  if (type.is_pointer) return store(load({value}, Fill::any));
  if (type.element == i1) return store(cast(value, i8));
  if (type.rank() > 0 && choose_.chance(0.3)) {
    const std::string operands = view(type, Fill::moderate, true, tolerance);
    return line("tile.store_view {}, {}{} : {}", value, operands, hints(), type);
  }
  const Access access = strided(type, Fill::moderate, true, choose_.chance(0.6), tolerance);
  line("tile.store {}, {}{}{} : {}", access.pointers, value, access.condition(), hints(), type);
}

/// Where elements collide, the update is one whose final result does not depend on their order.
Value Generator::atomic(const Access& access, bool collides) {
  const Type type = access.pointers.type.of(access.pointers.type.element);
  std::string manner = choose_.pick({"relaxed", "acq_rel", "acquire", "release"});
  manner += collides ? choose_.pick({" gpu", " system"}) : choose_.pick({" gpu", " system", " program"});
  const Value value = is_float(type.element) ? small_operand(type) : operand(type);
  if (!is_float(type.element) && (type.element == i16 || (!collides && choose_.chance(0.2)))) {
    const Value expected = small_operand(type);
    return op(type, "tile.atomic_cas {} {}, {}, {}{} : {}", manner, access.pointers, expected, value,
              access.condition(), type);
  }
  const char* kind = bits_of(type.element) == 16        ? "add"
                     : !collides && choose_.chance(0.2) ? "exchange"
                     : is_float(type.element) ? choose_.pick({"add", "min", "max"})
                                              : choose_.pick({"add", "min", "max", "umin", "umax", "and", "or", "xor"});
  return op(type, "tile.atomic {} {} {}, {}{} : {}", kind, manner, access.pointers, value, access.condition(), type);
}

void Generator::load_step() {
  const Element element = any_element();
  offer(load({element == i1 ? i8 : element, any_shape()}, choose_.pick({Fill::any, Fill::any, Fill::small})));
}

void Generator::atomic_step() {
  const Shape shape = any_shape();
  if (in_independent_loop_ || !choose_.chance(0.4)) {
    const Type type{choose_.pick({i32, i64, f32, f64, f16, bf16, i16}), shape};
    return offer(atomic(strided(type, Fill::small, true, true), false));
  }
  const Type type{choose_.pick({i32, i64, f32, f64}), shape};
  atomic(indexed(type, operand(type.of(i64)), Fill::small), true);
}

Scratch Generator::new_scratch() {
  const Element element = any_element();
  Scratch scratch{.type = {element == i1 ? i32 : element, any_shape()}};
  const int64_t programs = case_.grid[0] * case_.grid[1] * case_.grid[2];
  scratch.bases.fill(pointer_argument(scratch.type.element, programs * count_of(scratch.type.shape), Fill::any));
  if (choose_.chance(0.3)) {
    const Argument place = case_.arguments.back();
    scratch.needs_barriers = choose_.chance(0.5);
    scratch.bases[1] = pointer_argument(place, scratch.needs_barriers ? 1000 : place.buffer);
  }
  return scratch;
}

/// Accesses to one place in different patterns, which must happen in program order though other threads make them.
void Generator::scratch_step() {
  if (in_independent_loop_) return load_step();
  if (!scratch_) scratch_ = new_scratch();
  const Scratch scratch = *scratch_;
  const int64_t span = count_of(scratch.type.shape);
  for (int64_t count = choose_.between(1, 4); count > 0; --count) {
    Type type = scratch.type;
    if (choose_.chance(0.25)) type.shape = choose_.chance(0.3) ? Shape{} : Shape{span};
    const Layout layout = any_layout(type.shape, false);
    int64_t reach = 0;
    Access access;
    const Value start = placement(span, true, reach);
    const Value within = offsets(type.shape, layout, true, access.mask, reach);
    access.pointers = advance(advance(scratch.bases[choose_.below(2)], start), within);
    if (scratch.needs_barriers) line("tile.barrier");
    if (!choose_.chance(0.55)) {
      offer(load(access, Fill::any));
    } else if ((type.element == i32 || type.element == i64) && choose_.chance(0.3)) {
      offer(atomic(access, false));
    } else {
      const Value value = operand(type);
      line("tile.store {}, {}{} : {}", access.pointers, value, access.condition(), type);
    }
  }
}

}  // namespace tw::fuzz
