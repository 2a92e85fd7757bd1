// What the library's host functions ask of their arguments. Each check throws LaunchError.
#pragma once

#include <tilewright/kernels/detail/checks.h>

namespace tw::kernels {

using detail::expect_no_overlap;
using detail::expect_sizes;

/// `rule` ends the sentence "it must be".
void expect_setting(bool holds, const char* function, const char* setting, double value, const char* rule);

void expect_finite_and_not_negative(const char* function, const char* setting, double value);

/// Each named type must be `f16`, `bf16` or `float`.
void expect_floats(const char* function, std::initializer_list<std::pair<const char*, DType>> arguments);

}  // namespace tw::kernels
