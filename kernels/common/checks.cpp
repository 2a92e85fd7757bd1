#include "kernels/common/checks.h"

#include <fmt/ranges.h>
#include <tilewright/error.h>

#include <algorithm>
#include <cmath>
#include <span>

namespace tw::kernels {

void detail::expect_sizes(const char* function, const char* argument, const int64_t* sizes, const int64_t* expected,
                          size_t rank) {
  if (std::equal(sizes, sizes + rank, expected)) return;
  throw LaunchError(fmt::format("tw::kernels::{}: `{}` has sizes {}, but the other arguments call for {}", function,
                                argument, std::span(sizes, rank), std::span(expected, rank)));
}

void expect_setting(bool holds, const char* function, const char* setting, double value, const char* rule) {
  if (!holds)
    throw LaunchError(fmt::format("tw::kernels::{}: `{}` is {}, but must be {}", function, setting, value, rule));
}

void expect_finite_and_not_negative(const char* function, const char* setting, double value) {
  expect_setting(value >= 0 && std::isfinite(value), function, setting, value, "finite and not negative");
}

void expect_indices(const char* function, const char* argument, DType type) {
  if (type != DType::i32 && type != DType::i64)
    throw LaunchError(
        fmt::format("tw::kernels::{}: `{}` holds {}, but must hold i32 or i64", function, argument, name_of(type)));
}

void expect_floats(const char* function, std::initializer_list<std::pair<const char*, DType>> arguments) {
  for (const auto& [name, type] : arguments)
    if (type != DType::f16 && type != DType::bf16 && type != DType::f32)
      throw LaunchError(
          fmt::format("tw::kernels::{}: `{}` holds {}, but must hold f16, bf16 or f32", function, name, name_of(type)));
}

}  // namespace tw::kernels
