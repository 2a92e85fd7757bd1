// The argument checks that the library's templates share with its compiled functions. Each throws LaunchError.
#pragma once

#include <tilewright/any_tensor_ref.h>

#include <array>
#include <initializer_list>

namespace tw::kernels::detail {

TW_API void expect_sizes(const char* function, const char* argument, const std::int64_t* sizes,
                         const std::int64_t* expected, std::size_t rank);

/// `expected` is what the other arguments call for.
template <std::size_t N>
void expect_sizes(const char* function, const char* argument, const std::array<std::int64_t, N>& sizes,
                  const std::array<std::int64_t, N>& expected) {
  if (sizes != expected) expect_sizes(function, argument, sizes.data(), expected.data(), N);
}

/// A named view without its type. It refers to the view's sizes and strides, so the view must outlive it.
struct Argument {
  /// `in_place_with` names the output, if any, that may be the same view as this input.
  template <class T, int N>
  Argument(const char* name, const TensorRef<T, N>& view, const char* in_place_with = nullptr)
      : name(name),
        in_place_with(in_place_with),
        data(view.data()),
        sizes(view.sizes().data()),
        strides(view.strides().data()),
        rank(N) {
    if constexpr (std::is_void_v<T>) {
      element_bytes = size_of(view.dtype());
    } else {
      element_bytes = sizeof(T);
    }
  }

  const char *name, *in_place_with;
  const void* data;
  const std::int64_t *sizes, *strides;
  int rank, element_bytes;
};

/// Refuses an output that shares a byte with itself, with another output or with an input. The test is exact, so views
/// may interleave. A view at a null pointer overlaps nothing, since it stands for any memory in a warm-up.
TW_API void expect_no_overlap(const char* function, std::initializer_list<Argument> outputs,
                              std::initializer_list<Argument> inputs);

}  // namespace tw::kernels::detail
