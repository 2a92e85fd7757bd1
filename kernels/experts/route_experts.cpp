// One warp takes a token, and picks its experts one after another.
#include <tilewright/kernels/experts.h>

#include <cmath>

#include "kernels/common/row_setting.h"
#include "kernels/common/tiling.h"

namespace tw::kernels {
namespace {

constexpr const char* kName = "route_experts";
constexpr int kMostExperts = 4096, kMostChoices = 64;

struct RouterConstants {
  int experts, choices, groups, top_groups, group_score_experts;
  Scoring scoring;
  bool renormalize, has_bias;
};

/// Below every key.
constexpr int32_t kTaken = INT32_MIN;

/// Integers in the order of the scores, so that even -inf is above an expert that has been taken. NaN counts as -inf.
Tile<int32_t> keys_of(const Tile<float>& scores) {
  auto bits = bitcast<int32_t>(where(scores == 0, 0, maximum(scores, -INFINITY)));
  return bits ^ ((bits >> 31) & INT32_MAX);
}

/// Marks the greatest key along the last axis as taken, and returns its index. Of equal keys it takes the first.
Tile<int64_t> take_best(Tile<int32_t>& keys) {
  auto best = argmax(keys, axis(-1), keep_dims);
  keys = where(arange(keys.size(-1)) == best, kTaken, keys);
  return best;
}

/// Whether each expert is in one of the best groups.
Tile<bool> is_in_top_groups(const Tile<float>& scores, const RouterConstants& router) {
  const Shape shape{router.groups, router.experts / router.groups};
  auto by_group = reshape(scores, shape);
  auto keys = keys_of(by_group);
  for (int i = 0; i < router.group_score_experts; ++i) take_best(keys);
  auto group_keys = keys_of(sum(where(keys == kTaken, by_group, 0), axis(1)));
  for (int i = 0; i < router.top_groups; ++i) take_best(group_keys);
  return ravel(broadcast_to((group_keys == kTaken).as_column(), shape));
}

void route_kernel(View<int32_t, 2> experts, View<float, 2> weights, View<const void, 2> all_logits,
                  View<const float, 1> bias, View<const int32_t, 1> positions, Scalar<float> scale,
                  RouterConstants router) {
  auto token = program_id(0);
  auto logits = maximum(all_logits.load<float>({token, 0}, {router.experts}), -INFINITY);
  auto scores = sigmoid(logits);
  if (router.scoring == Scoring::softmax) {
    auto greatest = max(logits);
    auto powers = where(logits == greatest, 1, exp(logits - greatest));
    scores = powers / sum(powers);
  }
  auto biased = router.has_bias ? scores + bias.load({0}, {router.experts}) : scores;
  // Logits have the order of their scores, and do not round to ties.
  auto keys = keys_of(router.has_bias ? biased : logits);
  if (router.top_groups < router.groups) keys = where(is_in_top_groups(biased, router), keys, kTaken);

  auto chosen = zeros<int64_t>({router.choices});
  for (int k = 0; k < router.choices; ++k) chosen = where(arange(router.choices) == k, take_best(keys), chosen);
  auto weight = gather(scores, chosen);
  if (router.renormalize) {
    auto total = sum(weight);
    weight = where(total > 0, weight / total, 0);
  }
  auto is_padding = positions.load({token}) < 0;
  experts.store({token, 0}, where(is_padding, -1, cast<int32_t>(chosen)));
  weights.store({token, 0}, where(is_padding, 0, weight * scale));
}

}  // namespace

void route_experts(const Stream& stream, Matrix<int32_t> experts, Matrix<float> weights, Matrix<const void> logits,
                   const Router& router, const Config& overrides) {
  static const Kernel kernel = chained_kernel(kName, route_kernel);
  const int64_t tokens = logits.size(0), count = logits.size(1), choices = experts.size(1);
  expect_floats(kName, {{"logits", logits.dtype()}});
  expect_sizes(kName, "experts", experts.sizes(), {tokens, choices});
  expect_sizes(kName, "weights", weights.sizes(), experts.sizes());
  expect_setting(count >= 1 && count <= kMostExperts, kName, "logits.size(1)", count, "from 1 to 4096");
  expect_setting(router.groups >= 1 && count % router.groups == 0, kName, "groups", router.groups,
                 "a divisor of the number of experts");
  const int64_t group_size = count / router.groups;
  const auto expect_count = [](const char* name, int64_t value, int64_t most, const char* rule) {
    expect_setting(value >= 1 && value <= std::min<int64_t>(most, kMostChoices), kName, name, value, rule);
  };
  expect_count("top_groups", router.top_groups, router.groups, "from 1 to 64, and at most `groups`");
  expect_count("group_score_experts", router.group_score_experts, group_size, "from 1 to 64, and within a group");
  expect_count("experts.size(1)", choices, router.top_groups * group_size,
               "from 1 to 64, and at most the experts that a token can choose from");
  expect_setting(std::isfinite(router.scale), kName, "scale", router.scale, "finite");
  const Vector<const float> bias = router.bias.value_or(Vector<const float>(nullptr, {0}));
  if (router.bias) expect_sizes(kName, "bias", bias.sizes(), {count});
  const Vector<const int32_t> positions = RowSetting(kName, {"experts", experts})("positions", router.positions);
  expect_no_overlap(kName, {{"experts", experts}, {"weights", weights}},
                    {{"logits", logits}, {"bias", bias}, {"positions", positions}});

  // A row is short, so its alignment matters less than having one kernel, with one order of its sum.
  launch(kernel, stream, tokens, overridden({.warps = extent_for(count / 512, 1, 8)}, overrides),
         unspecialized(experts), unspecialized(weights), unspecialized(logits), unspecialized(bias),
         unspecialized(positions), router.scale,
         RouterConstants{static_cast<int>(count), static_cast<int>(choices), router.groups, router.top_groups,
                         router.group_score_experts, router.scoring, router.renormalize, router.bias.has_value()});
}

}  // namespace tw::kernels
