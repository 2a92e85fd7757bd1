#include <ggml-impl.h>
#include <tilewright/kernels/elementwise.h>
#include <tilewright/kernels/model.h>

#include <cmath>

#include "frontend/ggml/ops/ops.h"

namespace tw::ggml {
namespace {

/// Where ggml keeps each parameter.
enum Parameter : uint8_t {
  kDimensions = 1,
  kMode,
  kKeepsFractions,
  kTrainedContext,
  kBase,
  kScale,
  kExtrapolation,
  kMagnitude,
  kBetaFast,
  kBetaSlow,
  kOffset = 15,
};

kernels::RopeFrequencies frequencies_of(Node rope) {
  const auto number = [&](Parameter which) { return parameter<float>(rope, which); };
  kernels::RopeFrequencies frequencies{.base = number(kBase), .scale = number(kScale), .magnitude = number(kMagnitude)};
  if (number(kExtrapolation) == 0) return frequencies;
  std::array<float, 2> ramp{};
  ggml_rope_yarn_corr_dims(parameter<int>(rope, kDimensions), parameter<int>(rope, kTrainedContext), number(kBase),
                           number(kBetaFast), number(kBetaSlow), parameter<int>(rope, kKeepsFractions) == 0,
                           ramp.data());
  frequencies.ramp_start = ramp[0];
  frequencies.ramp_end = ramp[1];
  frequencies.extrapolation = number(kExtrapolation);
  frequencies.magnitude *= 1 - 0.1 * std::log(frequencies.scale);
  return frequencies;
}

bool accepts(Node node) {
  const int mode = parameter<int>(node, kMode);
  return is_real(node) && is_real(node->src[0]) && (mode == GGML_ROPE_TYPE_NORMAL || mode == GGML_ROPE_TYPE_NEOX);
}

Step step(const Nodes&, Node node) {
  const auto launch = [node](Run& run) {
    const auto out = array_of(run[node]), in = array_of(run[node->src[0]]);
    const int64_t first = first_rotated(node), rest = in.size(3) - first;
    if (first > 0 && out.data() != in.data())
      kernels::copy(run.stream, out.narrow(3, 0, first), in.narrow(3, 0, first));
    const auto pairs = has_adjacent_pairs(node) ? kernels::RopePairs::adjacent : kernels::RopePairs::halves;
    for (int64_t i = 0; i < in.size(0); ++i)
      kernels::rotate_heads(run.stream, at(out, i).narrow(2, first, rest), at(in, i).narrow(2, first, rest),
                            angles_of(run, node), {.pairs = pairs});
  };
  return {{node}, {}, {{Axis::Kind::coarse, {{node, 2}, {node->src[0], 2}, {node->src[1], 0}}}}, launch};
}

}  // namespace

const Op kRope{accepts, step};

bool have_same_angles(Node rope, Node other) {
  return rope->src[1] == other->src[1] && rope->src[2] == other->src[2] &&
         std::ranges::equal(rope->op_params, other->op_params);
}

bool has_adjacent_pairs(Node rope) { return parameter<int>(rope, kMode) == GGML_ROPE_TYPE_NORMAL; }

int64_t first_rotated(Node rope) { return parameter<int>(rope, kOffset); }

Matrix<const float> angles_of(Run& run, Node rope) {
  const auto positions = typed<const int32_t>(vector_of(run[rope->src[1]]));
  const int64_t tokens = positions.size(0), size = parameter<int>(rope, kDimensions);
  const auto [memory, is_new] = run.share(rope, have_same_angles, tokens * size * sizeof(float));
  const Matrix<float> table = view(static_cast<float*>(memory), tokens, size);
  if (!is_new) return table;
  kernels::RopeFrequencies frequencies = frequencies_of(rope);
  if (rope->src[2]) frequencies.divisors = typed<const float>(vector_of(run[rope->src[2]]).narrow(0, 0, size / 2));
  kernels::rope_angles(run.stream, table, positions, frequencies);
  return table;
}

}  // namespace tw::ggml
