// Reading the result of `summarize_mask` in a kernel.
#pragma once

#include <tilewright/kernels/attention.h>
#include <tilewright/language.h>

namespace tw::kernels::detail {

/// Some queries see no key outside `[first, end)`, and their mask is 0 in `[clear_first, clear_end)`.
struct MaskBounds {
  Index first, end, clear_first, clear_end;
};

/// For a block of at most `most_queries`. It loads only scalars, so a producer warp can have a loop's bounds too.
MaskBounds bounds_of_mask(const View<const int32_t, 3>& summary, const Index& batch, const Index& first_query,
                          const Index& last_query, int most_queries);

}  // namespace tw::kernels::detail
