// The steps of a mixture-of-experts layer around its grouped GEMMs. docs/reference/model.md describes each function.
#pragma once

#include <tilewright/kernels/config.h>

#include <cstdint>
#include <optional>

namespace tw::kernels {

/// What turns a router's logits into the experts' scores.
enum class Scoring : std::uint8_t { softmax, sigmoid };

struct Router {
  Scoring scoring = Scoring::softmax;
  /// Divides a token's weights by their sum.
  bool renormalize = true;
  /// Then multiplies them.
  float scale = 1;
  /// For each expert. It is added to the scores to choose experts, but not to their weights.
  std::optional<Vector<const float>> bias = {};
  /// The experts form `groups` groups of neighbours, and a token chooses within its `top_groups` best. A group counts
  /// as the sum of its `group_score_experts` best scores.
  int groups = 1, top_groups = 1, group_score_experts = 1;
  /// For each token. One at a negative position is padding, and gets the expert -1 and the weight 0.
  std::optional<Vector<const std::int32_t>> positions = {};
};

/// Chooses each token's best experts, [tokens, top k], from its `logits`, [tokens, experts].
TW_API void route_experts(const Stream& stream, Matrix<std::int32_t> experts, Matrix<float> weights,
                          Matrix<const void> logits, const Router& router = {}, const Config& config = {});

/// A slot is one of a token's choices, in a list that is sorted by expert.
struct ExpertSlots {
  /// [experts + 1]: expert `e` has the slots from `starts[e]` up to `starts[e + 1]`.
  Vector<std::int32_t> starts;
  /// [tokens * top k]: each slot's token, and its choice as `token * top k + k`. Past the last slot both are -1.
  Vector<std::int32_t> tokens, choices;
  /// [tokens, top k]: each choice's slot, or -1.
  Matrix<std::int32_t> of_choice;
};

/// A stable sort of `experts`, [tokens, top k]. A negative expert gets no slot.
TW_API void sort_by_expert(const Stream& stream, const ExpertSlots& slots, Matrix<const std::int32_t> experts,
                           const Config& config = {});

/// out[t] = addend[t] + the sum over k of weights[t][k] * results[slots[t][k]]. A negative slot adds nothing.
TW_API void combine_experts(const Stream& stream, Matrix<void> out, Matrix<const void> results,
                            Matrix<const std::int32_t> slots, Matrix<const float> weights,
                            const std::optional<Matrix<const void>>& addend = {}, const Config& config = {});

}  // namespace tw::kernels
