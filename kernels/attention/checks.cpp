#include "kernels/attention/checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "kernels/common/checks.h"

namespace tw::kernels {

int64_t heads_in_group(const char* function, int64_t heads, int64_t key_heads) {
  if (heads == 0) return 1;
  if (key_heads == 0 || heads % key_heads != 0)
    throw LaunchError(fmt::format("tw::kernels::{}: {} query heads cannot be shared evenly among {} key heads",
                                  function, heads, key_heads));
  return heads / key_heads;
}

int checked_head_size(const char* function, int64_t size, int largest) {
  if (size < 1 || size > largest)
    throw LaunchError(fmt::format("tw::kernels::{}: a head has 1 to {} elements, not {}", function, largest, size));
  return static_cast<int>(size);
}

void check_lengths(const char* function, int64_t queries, int64_t keys) {
  if (std::max(queries, keys) >= INT32_MAX)
    throw LaunchError(fmt::format("tw::kernels::{} takes fewer than 2^31 - 1 queries and keys", function));
}

void check_batch(const char* function, const PackedBatch& batch) {
  expect_sizes(function, "key_starts", batch.key_starts.sizes(), batch.query_starts.sizes());
  if (batch.query_starts.size(0) == 0)
    throw LaunchError(fmt::format(
        "tw::kernels::{}: `query_starts` is empty, but needs one more element than there are sequences", function));
}

int checked_page_size(const char* function, const AnyPagedCache& cache) {
  const auto [pages, heads, page_size, size] = cache.keys.sizes();
  expect_sizes(function, "cache.values", cache.values.sizes(), {pages, heads, page_size, cache.values.size(3)});
  if (page_size < 1 || page_size > INT32_MAX)
    throw LaunchError(fmt::format("tw::kernels::{}: a page cannot have {} positions", function, page_size));
  for (const auto& [name, scale] :
       {std::pair{"cache.key_scale", cache.key_scale}, {"cache.value_scale", cache.value_scale}})
    expect_setting(scale > 0 && std::isnormal(scale), function, name, scale, "positive and normal");
  if (cache.keys.dtype() != DType::f8e4m3 && (cache.key_scale != 1 || cache.value_scale != 1))
    throw LaunchError(fmt::format("tw::kernels::{}: only a cache of f8e4m3 can have scales", function));
  check_key_types(function, cache.keys.dtype(), cache.values.dtype(), cache.is_q8_0);
  return static_cast<int>(page_size);
}

void check_key_types(const char* function, DType keys, DType values, bool is_q8_0) {
  if (keys != values)
    throw LaunchError(fmt::format("tw::kernels::{}: the keys hold {} and the values {}, but must have one type",
                                  function, name_of(keys), name_of(values)));
  if (!is_q8_0 && keys != DType::f8e4m3 && keys != DType::f16 && keys != DType::bf16 && keys != DType::f32)
    throw LaunchError(fmt::format("tw::kernels::{}: the keys hold {}, but must hold f8e4m3, f16, bf16, f32 or Q8_0",
                                  function, name_of(keys)));
}

void expect_plain_scores(const char* function, const AttentionOptions& options) {
  if (options.softcap != 0 || options.sinks || options.mask)
    throw LaunchError(fmt::format("tw::kernels::{} takes no `softcap`, `sinks` or `mask`", function));
}

int64_t checked_window(const char* function, const AttentionOptions& options, int64_t longest) {
  if (options.window < 0)
    throw LaunchError(fmt::format("tw::kernels::{}: the window is {}; for none, pass 0", function, options.window));
  return std::min(options.window, longest);
}

float checked_scale(const char* function, const AttentionOptions& options, int head_size) {
  const float scale = options.scale.value_or(static_cast<float>(1 / std::sqrt(head_size)));
  expect_setting(std::isfinite(scale), function, "scale", scale, "finite");
  return scale;
}

}  // namespace tw::kernels
