// The log-probabilities of given tokens, or of the first-ranked. One program takes a row.
#include <tilewright/kernels/sampling.h>

#include "kernels/reduce/logits.h"

namespace tw::kernels {
namespace {

/// Gives the log-probabilities of a row's logits.
class LogSoftmax {
 public:
  LogSoftmax(const Logits& logits, const Tile<float>& greatest) : greatest_(greatest) {
    auto weights = zeros<float>({logits.pass.slots});
    logits.for_each_part([&](const Rank& part) { weights += fast::exp(below_greatest(part.logit)); });
    // A sum in fixed point has no order, so it does not depend on where the row starts.
    constexpr float kOne = 0x1p38F;
    log_sum_ = log(cast<float>(sum(cast<int64_t>(weights * kOne))) / kOne);
  }

  Tile<float> operator()(const Tile<float>& logit) const {
    return where(logit == -INFINITY, -INFINITY, below_greatest(logit) - log_sum_);
  }

 private:
  /// Logits of +inf share all the probability.
  Tile<float> below_greatest(const Tile<float>& logit) const { return where(logit == INFINITY, 0, logit - greatest_); }

  Tile<float> greatest_, log_sum_;
};

void given_tokens_kernel(View<float, 2> out, View<const void, 2> all_logits, View<const int32_t, 2> tokens,
                         RowPass pass) {
  constexpr int kStep = 128;
  auto row = program_id(0);
  const Logits logits{all_logits[row], pass};
  const LogSoftmax log_softmax(logits, logits.first().logit);
  for (auto left : range(0, out.size(1), kStep)) {
    auto token = tokens.load({row, left}, {kStep}, -1);
    device_assert(token < all_logits.size(1), "log_probabilities: token {} is outside a vocabulary of {}", token,
                  all_logits.size(1));
    out.store({row, left}, where(token < 0, 0, log_softmax(logits.at(token).logit)));
  }
}

/// Each slot keeps its first-ranked token that has not been taken, so taking one reads only that slot again.
void top_tokens_kernel(View<float, 2> out, View<int32_t, 2> tokens, View<const void, 2> all_logits, RowPass pass) {
  auto row = program_id(0);
  const Logits logits{all_logits[row], pass};
  Rank best = logits.first_in_slots();
  const LogSoftmax log_softmax(logits, max(best.logit));
  for (auto place : range(out.size(1))) {
    const Rank taken = best.first();
    tokens.store({row, place}, taken.token);
    out.store({row, place}, log_softmax(taken.logit));
    auto slot = taken.token % pass.slots;
    const Rank all = logits.in_slot(slot);
    auto is_left = taken.is_ahead_of(all);
    const Rank next = Rank{where(is_left, all.logit, -INFINITY), where(is_left, all.token, kNoToken)}.first();
    auto is_slot = arange(pass.slots) == slot;
    best = {where(is_slot, next.logit, best.logit), where(is_slot, next.token, best.token)};
  }
}

}  // namespace

void log_probabilities(const Stream& stream, Matrix<float> out, Matrix<const void> logits, Matrix<const int32_t> tokens,
                       const Config& overrides) {
  constexpr const char* kName = "log_probabilities";
  static const Kernel kernel = chained_kernel(kName, given_tokens_kernel);
  expect_sizes(kName, "tokens", tokens.sizes(), {logits.size(0), tokens.size(1)});
  expect_sizes(kName, "out", out.sizes(), tokens.sizes());
  const auto [config, pass] = plan_passes(kName, logits, overrides);
  expect_no_overlap(kName, {{"out", out}}, {{"logits", logits}, {"tokens", tokens}});
  launch(kernel, stream, out.size(0), config, unspecialized(out), logits, unspecialized(tokens), pass);
}

void top_log_probabilities(const Stream& stream, Matrix<float> out, Matrix<int32_t> tokens, Matrix<const void> logits,
                           const Config& overrides) {
  constexpr const char* kName = "top_log_probabilities";
  static const Kernel kernel = chained_kernel(kName, top_tokens_kernel);
  expect_sizes(kName, "tokens", tokens.sizes(), {logits.size(0), tokens.size(1)});
  expect_sizes(kName, "out", out.sizes(), tokens.sizes());
  const auto [config, pass] = plan_passes(kName, logits, overrides);
  expect_setting(tokens.size(1) <= logits.size(1), kName, "tokens.size(1)", tokens.size(1), "at most the vocabulary");
  expect_no_overlap(kName, {{"out", out}, {"tokens", tokens}}, {{"logits", logits}});
  launch(kernel, stream, out.size(0), config, unspecialized(out), unspecialized(tokens), logits, pass);
}

}  // namespace tw::kernels
