// A counting sort in which programs share nothing: each takes one expert, counts the choices that come before that
// expert's, and then numbers its own. One more program takes the choices that have no expert.
#include <tilewright/kernels/experts.h>

#include "kernels/common/tiling.h"

namespace tw::kernels {
namespace {

constexpr const char* kName = "sort_by_expert";

void sort_kernel(View<int32_t, 1> starts, View<int32_t, 1> tokens, View<int32_t, 1> choices, View<int32_t, 2> of_choice,
                 View<const int32_t, 2> experts, int top_k, int step) {
  auto own = cast<int32_t>(program_id(0)), none = cast<int32_t>(starts.size(0) - 1);
  auto count = assume_range(experts.size(0), 0, INT32_MAX / top_k) * top_k;
  const auto element = [&](const auto& matrix, const Tile<int64_t>& choice) {
    return matrix.data() + choice / top_k * matrix.stride(0) + choice % top_k * matrix.stride(1);
  };
  const auto experts_from = [&](const Index& first) {
    auto choice = first + arange(step);
    return load(element(experts, choice), choice < count, -1);
  };

  auto earlier = zeros<int32_t>({step}), highest = full<int32_t>({step}, -1);
  for (auto first : range(0, count, step)) {
    auto expert = experts_from(first);
    earlier += cast<int32_t>(expert >= 0 && expert < own);
    highest = maximum(highest, expert);
  }
  auto next = sum(earlier);
  starts.store({own}, next);

  for (auto first : range(0, count, step)) {
    auto choice = first + arange(step);
    auto expert = experts_from(first);
    auto has_expert = expert >= 0 && expert < none;
    auto is_own = where(has_expert, expert, none) == own && choice < count;
    auto slot = next + cumsum(cast<int32_t>(is_own)) - 1;
    store(tokens.data() + slot * tokens.stride(0), where(has_expert, cast<int32_t>(choice / top_k), -1), is_own);
    store(choices.data() + slot * choices.stride(0), where(has_expert, cast<int32_t>(choice), -1), is_own);
    store(element(of_choice, choice), where(has_expert, slot, -1), is_own);
    next += sum(is_own);
  }
  auto expert = max(highest);
  device_assert(expert < none, "sort_by_expert: expert {} is chosen, but `starts` has room for {}", expert, none);
}

}  // namespace

void sort_by_expert(const Stream& stream, const ExpertSlots& slots, Matrix<const int32_t> experts,
                    const Config& overrides) {
  static const Kernel kernel = chained_kernel(kName, sort_kernel);
  const auto& [starts, tokens, choices, of_choice] = slots;
  const int64_t top_k = experts.size(1), count = experts.size(0) * top_k;
  expect_setting(starts.size(0) >= 1, kName, "starts.size(0)", starts.size(0), "one more than the number of experts");
  expect_setting(top_k >= 1 && top_k <= INT32_MAX, kName, "experts.size(1)", top_k, "from 1 to 2^31 - 1");
  expect_setting(count <= INT32_MAX, kName, "experts.size(0) * experts.size(1)", count, "under 2^31");
  expect_sizes(kName, "tokens", tokens.sizes(), {count});
  expect_sizes(kName, "choices", choices.sizes(), {count});
  expect_sizes(kName, "of_choice", of_choice.sizes(), experts.sizes());
  expect_no_overlap(kName, {{"starts", starts}, {"tokens", tokens}, {"choices", choices}, {"of_choice", of_choice}},
                    {{"experts", experts}});
  const Config config = overridden({.tile_cols = 2048, .warps = 8}, overrides);
  launch(kernel, stream, starts.size(0), config, unspecialized(starts), unspecialized(tokens), unspecialized(choices),
         unspecialized(of_choice), unspecialized(experts), static_cast<int>(top_k), config.tile_cols);
}

}  // namespace tw::kernels
