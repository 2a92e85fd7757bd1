// Reductions, scans and histograms, with combiners that are exactly associative.
#include "tools/fuzz/generator.h"

namespace tw::fuzz {

using enum Element;

struct Combiner {
  std::vector<Value> sources;
  /// Writes the body, given the earlier elements and the later ones.
  std::function<std::vector<Value>(const std::vector<Value>&, const std::vector<Value>&)> write;
};

Combiner Generator::any_combiner(const Value& source, bool is_scan) {
  const Value x = source.type.is_pointer || is_fp8(source.type.element) ? cast(source, f32) : source;
  const Element element = x.type.element;
  auto simple = [this](const Value& source, const char* name) {
    return Combiner{{source},
                    [this, name](const Values& a, const Values& b) { return Values{binary(name, a[0], b[0])}; }};
  };
  if (element == i1 && !choose_.chance(0.3)) return simple(x, choose_.pick({"ori", "andi", "xori"}));
  if (element == i1 || choose_.chance(0.15)) {
    // argmax
    const Value values = is_float(element) ? without_nan(x) : x;
    const Value positions = cast(index_expression(x.type.shape), choose_.pick({i64, i32}));
    // Adding 0 turns -0 into +0, which a comparison cannot tell apart.
    return {{is_float(element) ? binary("addf", values, constant(x.type, 0)) : values, positions},
            [this, element](const Values& a, const Values& b) {
              const Value equal = compare(is_float(element) ? "oeq" : "eq", a[0], b[0]);
              const Value tie = binary("andi", equal, compare("slt", a[1], b[1]));
              const Value wins = binary("ori", tie, compare(is_float(element) ? "ogt" : "sgt", a[0], b[0]));
              return Values{select(wins, a[0], b[0]), select(wins, a[1], b[1])};
            }};
  }
  if (is_float(element)) {
    if (!choose_.chance(0.5)) return simple(x, choose_.pick({"maxnumf", "minnumf", "maximumf", "minimumf"}));
    const Element wide = element == f64 ? f64 : f32;
    if (x.bound > 0 && x.bound * static_cast<double>(count_of(x.type.shape)) < 0x1p24)
      return simple(cast(x, wide), "addf");
    const Value whole = binary("remsi", cast(x, i32), integer(x.type.of(i32), 100));
    return simple(op(x.type.of(wide), "arith.sitofp {} : {} to {}", whole, whole.type, x.type.of(wide)), "addf");
  }
  if (is_scan && choose_.chance(0.3)) {
    // A linear recurrence, which is not commutative. Odd factors keep the product from ending at 0.
    const Value factors = binary("ori", x, integer(x.type, 1));
    return {{factors, operand(x.type)}, [this](const Values& a, const Values& b) {
              return Values{binary("muli", a[0], b[0]), binary("addi", binary("muli", a[1], b[0]), b[1])};
            }};
  }
  if (choose_.chance(0.15)) {
    // Has no identity of 0, and counts how often it runs.
    const Value extra = operand({element});
    return {{x}, [this, extra](const Values& a, const Values& b) {
              return Values{binary("addi", binary("addi", a[0], b[0]), extra)};
            }};
  }
  return simple(
      x, choose_.pick({"addi", "addi", "addi", "muli", "maxsi", "minsi", "maxui", "minui", "andi", "ori", "xori"}));
}

Generator::Values Generator::combine(const Combiner& combiner, const std::string& head, const Shape& shape) {
  std::vector<Type> types;
  for (const Value& source : combiner.sources) types.push_back(source.type.shaped(shape));
  const Values results =
      define(types, fmt::format("{} : {} -> {} {{", head, types_of(combiner.sources), fmt::join(types, ", ")));
  std::array<Values, 2> sides;
  std::vector<std::string> arguments;
  for (Values& side : sides)
    for (const Type& type : types) {
      side.push_back(name({type.element}));
      arguments.push_back(fmt::format("{}: {}", side.back(), side.back().type));
    }
  line("^bb0({}):", fmt::to_string(fmt::join(arguments, ", ")));
  ++indent_;
  const Values combined = combiner.write(sides[0], sides[1]);
  line("tile.yield {} : {}", names_of(combined), types_of(combined));
  --indent_;
  line("}}");
  return results;
}

Value Generator::row_maxima(const Value& matrix) {
  const Combiner maximum{{matrix},
                         [this](const Values& a, const Values& b) { return Values{binary("maxnumf", a[0], b[0])}; }};
  return combine(maximum, fmt::format("tile.reduce {} axes [1]", matrix), {matrix.type.shape[0], 1}).front();
}

void Generator::reduce_step() {
  const Combiner combiner = any_combiner(any_tile(), false);
  const Type type = combiner.sources[0].type;
  const int64_t first = choose_.below(type.rank());
  const bool is_whole = choose_.chance(0.2);
  Shape axes, kept, shape = type.shape;
  for (int axis = 0; axis < type.rank(); ++axis) {
    if (is_whole || axis == first || choose_.chance(0.1)) {
      axes.push_back(axis);
      shape[axis] = 1;
    } else {
      kept.push_back(shape[axis]);
    }
  }
  const std::string head = fmt::format("tile.reduce {} axes [{}]", names_of(combiner.sources), fmt::join(axes, ", "));
  for (const Value& result : combine(combiner, head, shape)) {
    if (!choose_.chance(0.7))
      offer(result);
    else if (choose_.chance(0.3))
      offer(spread(result, type.shape));
    else
      offer(kept.empty() ? op({result.type.element}, "tile.item {} : {}", result, result.type)
                         : shape_op("reshape", result, kept));
  }
}

void Generator::scan_step() {
  const Combiner combiner = any_combiner(any_tile(), true);
  const Type type = combiner.sources[0].type;
  const int64_t axis = choose_.below(type.rank());
  const std::string head =
      fmt::format("tile.scan {} axis {}{}", names_of(combiner.sources), axis, choose_.pick({"", " reverse"}));
  for (const Value& result : combine(combiner, head, type.shape)) offer(result);
}

void Generator::histogram_step() {
  const Value x = cast(any_tile(), i32);
  const Type bins{i32, {extents_[choose_.below(3)]}};
  offer(op(bins, "tile.histogram {} : {} -> {}", x, x.type, bins));
}

}  // namespace tw::fuzz
