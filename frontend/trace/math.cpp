#include <tilewright/language/math.h>

#include <algorithm>
#include <string>

#include "dialects/tile/math_functions.h"
#include "frontend/trace/conversion.h"
#include "frontend/trace/elementwise.h"

namespace tw::detail {
namespace {

using mlir::Value;
using tracer::Site;

std::string op_name(std::string_view function) {
  if (function == "fmod") return "arith.remf";
  if (function == "rint") return "math.roundeven";
  if (function == "pow") return "math.powf";
  return fmt::format("math.{}", function);
}

Tile<double> power_of_two(const Index& exponent) { return bitcast<double>((exponent + 1023) << 52); }

// A step in f32 would round back to where it began, so this one is taken on the bits.
template <class T>
Handle next_narrow_float(const Input& from, const Input& toward, Location line) {
  const PinnedLine pinned(line);
  const Tile<T> x = op::convert(from, nullptr, line), y = op::convert(toward, nullptr, line);
  const Tile<int> bits =
      where(x == 0, where(y < 0, 0x8001, 1), bitcast<std::uint16_t>(x) + where((x < y) == (x > 0), 1, -1));
  const Tile<T> next = where(x == y || isnan(y), y, bitcast<T>(cast<std::uint16_t>(bits)));
  return op::select(as_is(isnan(x)), as_is(x), as_is(next), line);
}

// The special function unit has neither `pow` nor `tan`. The option fast_math leaves both accurate, since this `pow`
// is NaN for every negative base.
Handle compose_fast(std::string_view function, const Input* arguments, Location line) {
  const PinnedLine pinned(line);
  const auto wide = [&](const Input& argument) {
    const Variable own(op::convert(argument, nullptr, line));
    return Tile<float>(op::convert({&own, 0, element_of<float>}, nullptr, line));
  };
  const Tile<float> x = wide(arguments[0]);
  const Tile<float> result =
      function == "pow" ? fast::exp2(wide(arguments[1]) * fast::log2(x)) : fast::divide(fast::sin(x), fast::cos(x));
  return op::convert({&result, 0, arguments[0].element}, nullptr, line);
}

}  // namespace

Handle build::math(const char* function, std::initializer_list<Input> arguments, bool fast, Location where) {
  const Input* first = arguments.begin();
  const Element element = first->element;
  const std::string_view name = function;
  if (fast && (name == "pow" || name == "tan") && element.dtype != DType::f64) return compose_fast(name, first, where);
  if (name == "nextafter" && size_of(element.dtype) == 2)
    return (element.dtype == DType::f16 ? next_narrow_float<f16> : next_narrow_float<bf16>)(first[0], first[1], where);
  Site site(where);
  auto values = llvm::map_to_vector(arguments, [&](const Input& argument) { return site.use(argument); });
  site.broadcast_together(fmt::format("apply tw::{} to", function),
                          llvm::map_to_vector(values, [](Value& value) { return &value; }));
  const mlir::Type type = values[0].getType();
  if (std::ranges::count(tile::kMathFunctions, function, &tile::MathFunction::name) != 0)
    return site.result(site.create<tile::MathOp>(type, function, values), element);
  mlir::Operation* op = site.create(op_name(function), values, type);
  if (fast) tracer::make_fast(site, op);
  return site.result(op->getResult(0), element);
}

Handle build::ldexp(const Input& x, const Input& exponent, Location where) {
  const PinnedLine line(where);
  Input wide = x;
  wide.element = element_of<double>;
  // Three factors reach from the least double to the greatest. The remainder goes first, so that a subnormal result
  // is rounded by one of them only.
  const Index total = clamp(Index(op::convert(exponent, nullptr, where)), -2200, 2200);
  const Index last = clamp(total, -1022, 1023), middle = clamp(total - last, -1022, 1023);
  const Tile<double> scaled = Tile<double>(op::convert(wide, nullptr, where)) * power_of_two(total - last - middle) *
                              power_of_two(middle) * power_of_two(last);
  return op::convert({&scaled, 0, x.element}, nullptr, where);
}

}  // namespace tw::detail
