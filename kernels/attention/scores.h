// What the options of attention do to a tile of scores, in every kernel of the forward pass.
#pragma once

#include <tilewright/kernels/detail/attention.h>

#include <cmath>

namespace tw::kernels::detail {

/// Scales, caps and modifies the dot products.
inline Tile<float> scores_of(const AttentionArguments& in, const Tile<float>& products, const ScorePlace& place) {
  auto scores =
      in.constants.steps.has_softcap ? in.softcap * tanh(products * (in.scale / in.softcap)) : products * in.scale;
  return in.score_mod ? in.score_mod(scores, place) : scores;
}

/// Adds the mask, if there is one, to the scores of the queries `q[batch][place.head][token]`.
inline Tile<float> masked(const AttentionArguments& in, const Tile<float>& scores, const ScorePlace& place,
                          const Index& batch, const Tile<int64_t>& token) {
  if (!in.constants.steps.has_mask) return scores;
  return scores + in.mask.visit<f16, bf16, float>([&](const auto& mask) {
    auto row = mask.data() + batch * mask.stride(0) + place.head * mask.stride(1) +
               minimum(token, mask.size(2) - 1) * mask.stride(2);
    return cast<float>(load(row + place.key * mask.stride(3), place.key < mask.size(3)));
  });
}

/// Fails a device assert unless the mask has a column for each key. The host cannot know that of a varlen sequence.
inline void check_mask(const AttentionArguments& in, const Index& sequence, const Index& keys) {
  if (in.constants.steps.has_mask && (in.constants.is_varlen || in.constants.format.page_size > 0))
    device_assert(keys <= in.mask.size(3), "attention: sequence {} has {} keys, but `mask` has {} columns", sequence,
                  keys, in.mask.size(3));
}

/// The score of each head's sink. Of those who share a query's keys, only one must count it.
inline Tile<float> sinks_of(const AttentionArguments& in, const Tile<int64_t>& head, const Tile<bool>& is_counted) {
  return where(is_counted, load(in.sinks.data() + head * in.sinks.stride(0)), -INFINITY);
}

/// What an accumulator that has been normalised must still be multiplied by.
inline Tile<float> with_value_scale(const AttentionArguments& in, const Tile<float>& factor) {
  return in.v.dtype() == DType::f8e4m3 ? factor * in.value_scale : factor;
}

/// `body(T())`, for the type that the dots multiply.
template <class Body>
void with_operand_type(const AttentionArguments& in, const Body& body) {
  if (in.constants.operand_type == DType::f16) return body(f16());
  if (in.constants.operand_type == DType::bf16) return body(bf16());
  body(float());
}

}  // namespace tw::kernels::detail
