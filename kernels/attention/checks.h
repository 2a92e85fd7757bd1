// What the host functions of attention ask of their arguments. Each throws LaunchError.
#pragma once

#include <tilewright/kernels/attention.h>

namespace tw::kernels {

/// How many query heads share each key head.
int64_t heads_in_group(const char* function, int64_t heads, int64_t key_heads);

inline constexpr int kLargestHead = 256;
/// Of MLA, whose values are the first elements of its keys.
inline constexpr int kLargestLatentKey = 576, kLargestLatentValue = 512;

int checked_head_size(const char* function, int64_t size, int largest = kLargestHead);

void check_lengths(const char* function, int64_t queries, int64_t keys);

void check_batch(const char* function, const PackedBatch& batch);

/// Checks that the keys and the values of a cache agree, and its scales.
int checked_page_size(const char* function, const AnyPagedCache& cache);

void check_key_types(const char* function, DType keys, DType values, bool is_q8_0);

/// Refuses the options that only the forward pass has.
void expect_plain_scores(const char* function, const AttentionOptions& options);

/// The window, cut to a size that changes nothing and cannot overflow.
int64_t checked_window(const char* function, const AttentionOptions& options, int64_t longest);

/// The caller's, which must be finite, or the default.
float checked_scale(const char* function, const AttentionOptions& options, int head_size);

}  // namespace tw::kernels
