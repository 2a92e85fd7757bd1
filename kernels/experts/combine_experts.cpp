// A program takes a part of one token's row, and sums its experts' results in the order of its choices.
#include <tilewright/kernels/experts.h>

#include "kernels/common/tiling.h"

namespace tw::kernels {
namespace {

constexpr const char* kName = "combine_experts";
constexpr int kMostChoices = 64;

void combine_kernel(View<void, 2> out, View<const void, 2> results, View<const int32_t, 2> slots,
                    View<const float, 2> weights, View<const void, 2> addend, int choices, int cols) {
  auto token = program_id(0), left = program_id(1) * cols;
  auto total = zeros<float>({cols});
  Tile<int32_t> highest = -1;
  for (int k = 0; k < choices; ++k) {
    auto slot = slots.load({token, k});
    total = fma(where(slot < 0, 0, weights.load({token, k})), results.load<float>({slot, left}, {cols}), total);
    highest = maximum(highest, slot);
  }
  out.store({token, left}, total + addend.load<float>({token, left}, {cols}));
  device_assert(highest < results.size(0), "combine_experts: token {} has slot {}, but `results` has {} rows", token,
                highest, results.size(0));
}

}  // namespace

void combine_experts(const Stream& stream, Matrix<void> out, Matrix<const void> results, Matrix<const int32_t> slots,
                     Matrix<const float> weights, const std::optional<Matrix<const void>>& given_addend,
                     const Config& overrides) {
  static const Kernel kernel = chained_kernel(kName, combine_kernel);
  const auto [tokens, choices] = slots.sizes();
  const int64_t width = results.size(1);
  // An empty view reads as zeros.
  const Matrix<const void> addend = given_addend.value_or(Matrix<const void>(nullptr, out.dtype(), {0, 0}, {0, 1}));
  expect_floats(kName, {{"out", out.dtype()}, {"results", results.dtype()}, {"addend", addend.dtype()}});
  expect_sizes(kName, "out", out.sizes(), {tokens, width});
  expect_sizes(kName, "weights", weights.sizes(), slots.sizes());
  if (given_addend) expect_sizes(kName, "addend", addend.sizes(), out.sizes());
  expect_setting(choices <= kMostChoices, kName, "slots.size(1)", choices, "at most 64");
  expect_no_overlap(kName, {{"out", out}},
                    {{"results", results}, {"slots", slots}, {"weights", weights}, {"addend", addend, "out"}});
  const Config config = overridden({.tile_cols = extent_for(width, 128, 1024), .warps = 4}, overrides);
  launch(kernel, stream, {tokens, ceil_div(width, config.tile_cols)}, config, out, results, unspecialized(slots),
         unspecialized(weights), addend, static_cast<int>(choices), config.tile_cols);
}

}  // namespace tw::kernels
