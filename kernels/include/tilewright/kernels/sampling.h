// Choosing a token from each row of logits. docs/reference/model.md describes each function.
#pragma once

#include <tilewright/kernels/config.h>

namespace tw::kernels {

/// Tokens are ranked by logit, and equal ones by index. The settings apply in this order.
struct Sampling {
  /// Divides the logits. 0 takes the first-ranked token.
  float temperature = 1;
  /// Keeps this many tokens, or all if it is 0.
  std::int64_t top_k = 0;
  /// Keeps the fewest tokens that have this share of what `top_k` left. The first-ranked is always kept.
  float top_p = 1;
  std::uint64_t seed = 0;
  /// Keeps the tokens that have at least this share of the first-ranked one's probability.
  float min_p = 0;
};

/// The settings of a Sampling for each row, on the device. One that is left out has its default.
struct RowSampling {
  std::optional<Vector<const float>> temperature = {};
  std::optional<Vector<const std::int32_t>> top_k = {};
  std::optional<Vector<const float>> top_p = {}, min_p = {};
};

/// For each row, on the device. One that is left out changes nothing.
struct Penalties {
  /// Divides the positive logit, or multiplies the negative logit, of each token in the history.
  std::optional<Vector<const float>> repetition = {};
  /// Is subtracted for each time that a token has been generated, and once if it has been at all.
  std::optional<Vector<const float>> frequency = {}, presence = {};
  /// How many tokens at the start of the history were not generated.
  std::optional<Vector<const std::int32_t>> prompt_lengths = {};
};

TW_API void sample_greedy(const Stream& stream, Vector<std::int32_t> tokens, Matrix<const void> logits,
                          const Config& config = {});
/// Row i's random numbers depend on the seed, on i and on steps[i], such as the token's position.
TW_API void sample(const Stream& stream, Vector<std::int32_t> tokens, Matrix<const void> logits,
                   Vector<const std::int32_t> steps, const Sampling& sampling, const Config& config = {});
/// Row i's random numbers depend on seeds[i] and positions[i] alone. A row at a negative position gets the token -1.
TW_API void sample_rows(const Stream& stream, Vector<std::int32_t> tokens, Matrix<const void> logits,
                        Vector<const std::int64_t> seeds, Vector<const std::int32_t> positions,
                        const RowSampling& sampling = {}, const Config& config = {});

/// Penalises the tokens among the first `lengths[i]` of `history[i]`. Negative ones are padding.
TW_API void penalize(const Stream& stream, Matrix<void> out, Matrix<const void> logits,
                     Matrix<const std::int32_t> history, Vector<const std::int32_t> lengths, const Penalties& penalties,
                     const Config& config = {});

/// out[i][j] = log(softmax(logits[i])[tokens[i][j]]), or 0 for a negative token.
TW_API void log_probabilities(const Stream& stream, Matrix<float> out, Matrix<const void> logits,
                              Matrix<const std::int32_t> tokens, const Config& config = {});
/// The first-ranked tokens of each row, in order, and their log-probabilities.
TW_API void top_log_probabilities(const Stream& stream, Matrix<float> out, Matrix<std::int32_t> tokens,
                                  Matrix<const void> logits, const Config& config = {});

}  // namespace tw::kernels
