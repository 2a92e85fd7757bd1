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

/// The type must be `int32_t` or `int64_t`.
void expect_indices(const char* function, const char* argument, DType type);

/// `array` with these sizes, each of which it must have already unless its own is 1.
template <int N>
TensorRef<const void, N> broadcast_input(const char* function, const char* argument,
                                         const TensorRef<const void, N>& array,
                                         const typename TensorRef<const void, N>::Extents& sizes) {
  auto expected = sizes, strides = array.strides();
  for (int d = 0; d < N; ++d)
    if (array.size(d) == 1 && sizes[d] != 1) expected[d] = 1, strides[d] = 0;
  expect_sizes(function, argument, array.sizes(), expected);
  return array.template as_strided<N>(sizes, strides);
}

}  // namespace tw::kernels
