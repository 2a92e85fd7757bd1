// Where a mask hides every key and where it changes no score, as FlexAttention's block mask says.
#include "kernels/attention/mask_summary.h"

#include <cmath>

#include "kernels/common/tiling.h"

namespace tw::kernels {
namespace {

constexpr const char* kName = "summarize_mask";
constexpr int kCols = 256;

/// Each thread keeps bounds for its own columns, so the loops exchange nothing.
void summary_kernel(View<int32_t, 3> summary, View<const void, 4> mask) {
  auto top = program_id(0) * kMaskSummaryQueries;
  auto keys = cast<int32_t>(mask.size(3));
  auto is_query = (top + arange(kMaskSummaryQueries) <= mask.size(2) - 1).as_column();
  const Shape shape{kMaskSummaryQueries, kCols};
  const auto for_each_tile = [&](const Index& first, const auto& body) {
    for (auto head : range(mask.size(1)))
      for (auto left : range(first, mask.size(3), kCols))
        body(mask.load<float>({program_id(1), head, top, left}, shape, -INFINITY), cast<int32_t>(left + arange(kCols)));
  };

  // Each row's first zero comes before the run of zeros that all rows share.
  auto first = full(shape, keys), end = zeros<int32_t>(shape), first_zero = full(shape, keys);
  for_each_tile(0, [&](const Tile<float>& terms, const Tile<int32_t>& key) {
    first = minimum(first, where(terms != -INFINITY, key, keys));
    end = maximum(end, where(terms != -INFINITY, key + 1, 0));
    first_zero = minimum(first_zero, where(terms == 0, key, keys));
  });
  auto clear_first = max(where(is_query, min(first_zero, axis(1), keep_dims), 0));
  auto clear_end = full(shape, keys);
  for_each_tile(clear_first / kCols * kCols, [&](const Tile<float>& terms, const Tile<int32_t>& key) {
    clear_end = minimum(clear_end, where(is_query && terms != 0 && key >= clear_first, key, keys));
  });
  int field = 0;
  for (const Tile<int32_t>& bound : {min(first), max(end), clear_first, min(clear_end)})
    summary.store({program_id(1), program_id(0), field++}, bound);
}

}  // namespace

detail::MaskBounds detail::bounds_of_mask(const View<const int32_t, 3>& summary, const Index& batch,
                                          const Index& first_query, const Index& last_query, int most_queries) {
  const auto bounds_from = [&](int later) {
    auto block = minimum(minimum(first_query / kMaskSummaryQueries + later, last_query / kMaskSummaryQueries),
                         summary.size(1) - 1);
    const auto field = [&](int i) { return Index(maximum(summary.load({batch, block, i}), 0)); };
    return MaskBounds{field(0), field(1), field(2), field(3)};
  };
  MaskBounds all = bounds_from(0);
  for (int later = 1; later <= ceil_div(most_queries - 1, kMaskSummaryQueries); ++later) {
    const MaskBounds own = bounds_from(later);
    all = {minimum(all.first, own.first), maximum(all.end, own.end), maximum(all.clear_first, own.clear_first),
           minimum(all.clear_end, own.clear_end)};
  }
  return all;
}

void summarize_mask(const Stream& stream, TensorRef<int32_t, 3> summary, TensorRef<const void, 4> mask) {
  static const Kernel kernel = chained_kernel(kName, summary_kernel, {.warps = 16});
  const int64_t blocks = ceil_div(mask.size(2), kMaskSummaryQueries);
  expect_floats(kName, {{"mask", mask.dtype()}});
  expect_sizes(kName, "summary", summary.sizes(), {mask.size(0), blocks, 4});
  expect_setting(mask.size(3) <= INT32_MAX - kCols, kName, "mask.size(3)", mask.size(3), "under 2^31 - 256");
  expect_no_overlap(kName, {{"summary", summary}}, {{"mask", mask}});
  kernel.launch(stream, {blocks, mask.size(0)}, unspecialized(summary), mask);
}

}  // namespace tw::kernels
