#pragma once

#include <array>
#include <string_view>

namespace tw::tile {

struct MathFunction {
  std::string_view name;
  unsigned arity;
};

/// What `tile.math` takes. libdevice calls each `__nv_<name>` for f64 and `__nv_<name>f` for f32.
inline constexpr auto kMathFunctions = std::to_array<MathFunction>({
    {"cospi", 1},  {"cyl_bessel_i0", 1}, {"cyl_bessel_i1", 1}, {"erfcinv", 1},    {"erfcx", 1}, {"erfinv", 1},
    {"exp10", 1},  {"fdim", 2},          {"hypot", 2},         {"j0", 1},         {"j1", 1},    {"lgamma", 1},
    {"logb", 1},   {"nextafter", 2},     {"normcdf", 1},       {"normcdfinv", 1}, {"rcbrt", 1}, {"remainder", 2},
    {"rhypot", 2}, {"sinpi", 1},         {"tgamma", 1},        {"y0", 1},         {"y1", 1},
});

}  // namespace tw::tile
