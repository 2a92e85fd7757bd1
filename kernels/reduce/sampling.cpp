// Rejection sampling. One program takes a row, and neither sorts it nor needs scratch memory. It draws a token from all
// that may be kept. If the tokens ranked ahead of that one already fill the top k or the top p, it draws again from
// just those.
#include <tilewright/kernels/sampling.h>

#include <numbers>

#include "kernels/common/row_setting.h"
#include "kernels/reduce/logits.h"

namespace tw::kernels {
namespace {

/// An index, with a probability in proportion to its weight. Rounding in the sums never picks a weight of 0.
Index pick(const Tile<float>& weights, const Tile<float>& uniform) {
  auto cumulative = where(weights > 0, cumsum(weights), 0);
  return argmax(cumulative > uniform * max(cumulative));
}

/// A cluster of `splits` programs shares a row.
void greedy_kernel(View<int32_t, 1> tokens, View<const void, 2> logits, int slots, int splits) {
  const Cluster cluster(splits);
  auto row = program_id(0) / splits;
  if (splits == 1) return tokens.store({row}, Logits{logits[row], {slots, 0}}.first().token);
  auto each = ceil_div(logits.size(1), splits * slots) * slots, left = cluster.rank() * each;
  const Rank own = Logits{logits[row].narrow(0, left, clamp(logits.size(1) - left, 0, each)), {slots, 0}}.first();
  const auto token = own.token + cast<int32_t>(left);
  const auto all_logits = cluster.gather(own.logit);
  const auto all_tokens = cluster.gather(token);
  Rank best{all_logits[0], all_tokens[0]};
  for (int i = 1; i < splits; ++i) best.merge({all_logits[i], all_tokens[i]});
  when(cluster.rank() == 0, [&] { tokens.store({row}, best.token); });
}

/// Which of them some row may use.
struct Filters {
  bool top_k, top_p, min_p;
};

/// The Sampling of one row, and the counter of its random numbers.
struct Draw {
  Scalar<float> temperature;
  Scalar<int32_t> top_k;
  Scalar<float> top_p, min_p;
  Scalar<uint64_t> seed;
  Scalar<uint32_t> stream, step;
};

/// Stores this program's token, and may end it.
void draw_token(const View<int32_t, 1>& tokens, const Logits& logits, const Draw& draw, const Filters& filters) {
  auto row = program_id(0), vocabulary = logits.row.size(0);
  const Rank first = logits.first();
  when(!isfinite(first.logit) || draw.temperature == 0 || draw.top_k == 1 || draw.top_p == 0, [&] {
    tokens.store({row}, first.token);
    return_if(true);
  });
  auto exponent_scale = minimum(std::numbers::log2e_v<float> / draw.temperature, std::numeric_limits<float>::max());
  auto weight_of = [&](const Tile<float>& logit) { return fast::exp2((logit - first.logit) * exponent_scale); };
  auto has_top_k = draw.top_k > 0 && draw.top_k < vocabulary && Tile<bool>(filters.top_k);
  auto has_top_p = draw.top_p < 1 && Tile<bool>(filters.top_p);

  // The tokens ahead of `bound` may still be drawn. These two sum them up.
  Rank bound{-INFINITY, 0};
  auto weights = zeros<float>({logits.pass.slots});
  Tile<int32_t> count = 0;
  auto add_up = [&] {
    auto counts = zeros<int32_t>({logits.pass.slots});
    weights = 0;
    logits.for_each_part([&](const Rank& part) {
      auto is_ahead = part.is_ahead_of(bound);
      weights += where(is_ahead, weight_of(part.logit), 0);
      if (filters.top_k) counts += cast<int32_t>(is_ahead);
    });
    count = sum(counts);
  };

  if (filters.top_k) when(has_top_k, [&] { bound = {logits.select(draw.top_k), kNoToken}; });
  const Tile<float> least = bound.logit;
  add_up();
  // More tokens than `top_k` may tie for its last place.
  auto excess = where(has_top_k, cast<float>(count - draw.top_k) * weight_of(least), 0);
  auto enough = draw.top_p * (sum(weights) - excess);
  if (filters.min_p) {
    auto threshold = first.logit + log(draw.min_p) * draw.temperature;
    when(threshold > least, [&] {
      bound = {threshold, kNoToken};
      add_up();
    });
  }

  // Each round leaves fewer tokens, and the first-ranked is never turned down.
  for (auto round : range(vocabulary)) {
    auto words = philox(draw.seed, {draw.stream, draw.step, cast<uint32_t>(round), 0});
    auto uniform = [&](int word) { return cast<float>(words[word] >> 8) * 0x1p-24; };
    const Rank slot = logits.in_slot(pick(weights, uniform(0)));
    auto part = pick(where(slot.is_ahead_of(bound), weight_of(slot.logit), 0), uniform(1));
    bound = {gather(slot.logit, part), gather(slot.token, part)};
    break_if(bound.token == first.token || (!has_top_p && bound.logit > least));
    add_up();
    break_if((!has_top_k || count < draw.top_k) && (!has_top_p || sum(weights) < enough));
  }
  tokens.store({row}, bound.token);
}

void sample_kernel(View<int32_t, 1> tokens, View<const void, 2> logits, View<const int32_t, 1> steps,
                   Scalar<float> temperature, Scalar<int32_t> top_k, Scalar<float> top_p, Scalar<float> min_p,
                   Scalar<uint64_t> seed, Filters filters, RowPass pass) {
  auto row = program_id(0);
  const Draw draw{temperature, top_k, top_p, min_p, seed, cast<uint32_t>(row), cast<uint32_t>(steps.load({row}))};
  draw_token(tokens, {logits[row], pass}, draw, filters);
}

void sample_rows_kernel(View<int32_t, 1> tokens, View<const void, 2> logits, View<const int64_t, 1> seeds,
                        View<const int32_t, 1> positions, View<const float, 1> temperature,
                        View<const int32_t, 1> top_k, View<const float, 1> top_p, View<const float, 1> min_p,
                        RowPass pass) {
  auto row = program_id(0);
  auto position = positions.load({row});
  const Draw draw{temperature.load({row}, {}, 1),    top_k.load({row}),
                  top_p.load({row}, {}, 1),          min_p.load({row}),
                  cast<uint64_t>(seeds.load({row})), 0,
                  cast<uint32_t>(position)};
  when(position < 0, [&] {
    tokens.store({row}, -1);
    return_if(true);
  });
  const auto check = [&](const char* name, const auto& value, const Tile<bool>& holds, const char* rule) {
    device_assert(holds, "sample_rows: `{}` of row {} is {}, but must be {}", name, row, value, rule);
  };
  check("temperature", draw.temperature, draw.temperature >= 0 && isfinite(draw.temperature),
        "finite and not negative");
  check("top_k", draw.top_k, draw.top_k >= 0, "0 or more");
  check("top_p", draw.top_p, draw.top_p >= 0 && draw.top_p <= 1, "from 0 to 1");
  check("min_p", draw.min_p, draw.min_p >= 0 && draw.min_p <= 1, "from 0 to 1");
  draw_token(tokens, {logits[row], pass}, draw, {true, true, true});
}

}  // namespace

void sample_greedy(const Stream& stream, Vector<int32_t> tokens, Matrix<const void> logits, const Config& overrides) {
  static const Kernel kernel = chained_kernel("sample_greedy", greedy_kernel);
  const DeviceInfo& device = stream.device().info();
  // With rows enough to fill the device, small programs keep more loads in flight.
  const bool is_full = logits.size(0) >= 4 * device.multiprocessors && logits.size(1) > 4096;
  const Config choice = is_full ? Config{.tile_cols = 4096, .warps = 4} : Config{};
  expect_sizes("sample_greedy", "tokens", tokens.sizes(), {logits.size(0)});
  const auto [config, pass] = plan_passes("sample_greedy", logits, overridden(choice, overrides));
  expect_no_overlap("sample_greedy", {{"tokens", tokens}}, {{"logits", logits}});
  // One multiprocessor would wait for each part of a long row in turn.
  const bool is_split = device.target->has_clusters && pass.parts >= Cluster::kMaxSize &&
                        logits.size(0) * Cluster::kMaxSize <= device.multiprocessors;
  const int splits = is_split ? Cluster::kMaxSize : 1;
  launch(kernel, stream, tokens.size(0) * splits, config, tokens, logits, pass.slots, splits);
}

void sample(const Stream& stream, Vector<int32_t> tokens, Matrix<const void> logits, Vector<const int32_t> steps,
            const Sampling& sampling, const Config& overrides) {
  static const Kernel kernel = chained_kernel("sample", sample_kernel);
  const auto [temperature, top_k, top_p, seed, min_p] = sampling;
  expect_sizes("sample", "tokens", tokens.sizes(), {logits.size(0)});
  const auto [config, pass] = plan_passes("sample", logits, overrides);
  expect_sizes("sample", "steps", steps.sizes(), tokens.sizes());
  expect_finite_and_not_negative("sample", "temperature", temperature);
  expect_setting(top_k >= 0, "sample", "top_k", top_k, "0 or more");
  expect_setting(top_p >= 0 && top_p <= 1, "sample", "top_p", top_p, "from 0 to 1");
  expect_setting(min_p >= 0 && min_p <= 1, "sample", "min_p", min_p, "from 0 to 1");
  expect_no_overlap("sample", {{"tokens", tokens}}, {{"logits", logits}, {"steps", steps, "tokens"}});
  if (temperature == 0 || top_k == 1 || top_p == 0) return sample_greedy(stream, tokens, logits, overrides);

  const Filters filters{top_k > 0 && top_k < logits.size(1), top_p < 1, min_p > 0};
  launch(kernel, stream, tokens.size(0), config, tokens, logits, steps, temperature,
         unspecialized(filters.top_k ? top_k : 0), top_p, min_p, unspecialized(seed), filters, pass);
}

void sample_rows(const Stream& stream, Vector<int32_t> tokens, Matrix<const void> logits, Vector<const int64_t> seeds,
                 Vector<const int32_t> positions, const RowSampling& sampling, const Config& overrides) {
  constexpr const char* kName = "sample_rows";
  static const Kernel kernel = chained_kernel(kName, sample_rows_kernel);
  expect_sizes(kName, "tokens", tokens.sizes(), {logits.size(0)});
  expect_sizes(kName, "seeds", seeds.sizes(), tokens.sizes());
  expect_sizes(kName, "positions", positions.sizes(), tokens.sizes());
  const auto [config, pass] = plan_passes(kName, logits, overrides);
  expect_no_overlap(kName, {{"tokens", tokens}}, {{"logits", logits}, {"seeds", seeds}, {"positions", positions}});
  const RowSetting setting(kName, {"tokens", tokens});
  launch(kernel, stream, tokens.size(0), config, unspecialized(tokens), logits, unspecialized(seeds),
         unspecialized(positions), unspecialized(setting("temperature", sampling.temperature)),
         unspecialized(setting("top_k", sampling.top_k)), unspecialized(setting("top_p", sampling.top_p)),
         unspecialized(setting("min_p", sampling.min_p)), pass);
}

}  // namespace tw::kernels
