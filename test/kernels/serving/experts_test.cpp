#include <tilewright/kernels/experts.h>
#include <tilewright/kernels/grouped_matmul.h>

#include <numeric>

#include "test/kernels/tables.h"

namespace tw::test {
namespace {

using Catch::Contains;
using kernels::Router;
using kernels::Scoring;

/// The places of `values`, from the greatest down.
std::vector<int> ranking(const std::vector<double>& values) {
  std::vector<int> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](int a, int b) { return values[a] > values[b]; });
  return order;
}

struct Choices {
  std::vector<int32_t> experts;
  cli::Expected weights;
};

/// As DeepSeek-V3's report describes it.
Choices routed(const Table& logits, int top_k, const Router& router, const Table& bias = {}) {
  Choices all{{}, {{logits.rows, top_k}}};
  const int64_t size = logits.cols / router.groups;
  for (int64_t row = 0; row < logits.rows; ++row) {
    const double total = sum_over(logits.cols, [&](int64_t col) { return std::exp(logits(row, col)); });
    std::vector<double> scores, biased, of_groups;
    for (int64_t col = 0; col < logits.cols; ++col) {
      const double power = std::exp(logits(row, col));
      scores.push_back(power / (router.scoring == Scoring::softmax ? total : 1 + power));
      biased.push_back(scores.back() + (bias.cols > 0 ? bias(0, col) : 0));
    }
    for (auto first = biased.begin(); first != biased.end(); first += size) {
      std::vector<double> group(first, first + size);
      std::ranges::sort(group, std::greater());
      of_groups.push_back(std::reduce(group.begin(), group.begin() + router.group_score_experts));
    }
    const std::vector<int> groups = ranking(of_groups);
    for (int place = router.top_groups; place < router.groups; ++place)
      std::fill_n(biased.begin() + groups[place] * size, size, -INFINITY);
    const std::vector<int> best = ranking(biased);
    const double kept = router.renormalize ? sum_over(top_k, [&](int64_t k) { return scores[best[k]]; }) : 1;
    for (int k = 0; k < top_k; ++k) {
      all.experts.push_back(best[k]);
      all.weights.exact(row, k) = router.scale * scores[best[k]] / kept;
      all.weights.slack(row, k) = 2 * sum_error(logits.cols) * all.weights.exact(row, k);
    }
  }
  return all;
}

template <class T>
void check_routing(const Table& logits, int top_k, Router router, const Table& bias = {}) {
  CAPTURE(logits.cols, top_k, router.groups);
  Choices expected = routed(logits, top_k, router, bias);
  // The last token is padding.
  std::vector<int32_t> positions(logits.rows);
  positions.back() = -1;
  std::fill_n(expected.experts.rbegin(), top_k, -1);
  std::fill_n(expected.weights.exact.values.rbegin(), top_k, 0);
  on_each_device([&](Device device) {
    const Operand<T> in(device, logits, Layout::padded);
    const Operand<float> weights(device, logits.rows, top_k, Layout::column_major), biases(device, bias);
    const auto experts = device.allocate<int32_t>(expected.experts.size());
    const Indices places(device, positions);
    Router on_device = router;
    on_device.positions = places.vector();
    if (bias.cols > 0) on_device.bias = biases.vector();
    kernels::route_experts(device, experts.view(logits.rows, top_k), weights.matrix(), in.matrix(), on_device);
    CHECK(experts.download() == expected.experts);
    weights.expect(expected.weights);
  });
}

class Slots {
 public:
  Slots(const Device& device, int64_t experts, int64_t count, int64_t top_k)
      : starts(device, std::vector(experts + 1, 7)),
        tokens(device, std::vector(count, 7)),
        choices(device, std::vector(count, 7)),
        of_choice(device.allocate<int32_t>(count)),
        views{starts.vector(), tokens.vector(), choices.vector(), of_choice.view(count / top_k, top_k)} {}

  Indices starts, tokens, choices;
  Buffer<int32_t> of_choice;
  kernels::ExpertSlots views;
};

}  // namespace

TEST_CASE("route_experts follows the routers of Mixtral, Qwen and DeepSeek") {
  check_routing<bf16>(random_table(9, 8), 2, {});
  check_routing<f16>(random_table(5, 60), 4, {.renormalize = false});
  check_routing<float>(random_table(5, 160), 6, {.renormalize = false, .scale = 16, .groups = 8, .top_groups = 3});
  check_routing<float>(
      random_table(5, 256), 8,
      {.scoring = Scoring::sigmoid, .scale = 2.5, .groups = 8, .top_groups = 4, .group_score_experts = 2},
      scaled(random_table(1, 256, 2), 0x1p-4));
  check_routing<float>(random_table(2, 1), 1, {.scoring = Scoring::sigmoid, .renormalize = false});
}

TEST_CASE("a token gets different experts and finite weights, whatever its logits") {
  const Table logits{
      3, 4, {NAN, -INFINITY, 1, NAN, -INFINITY, -INFINITY, -INFINITY, -INFINITY, -300, INFINITY, -200, -0.0}};
  on_each_device([&](Device device) {
    const Operand<float> in(device, logits), weights(device, 3, 3);
    const auto experts = device.allocate<int32_t>(9);
    kernels::route_experts(device, experts.view(3, 3), weights.matrix(), in.matrix());
    CHECK(experts.download() == std::vector{2, 0, 1, 0, 1, 2, 1, 3, 2});
    weights.expect({{3, 3, {1, 0, 0, 1 / 3.0, 1 / 3.0, 1 / 3.0, 1, 0, 0}}});
  });
}

TEST_CASE("sort_by_expert is stable, and gives padding no slot") {
  constexpr int kExperts = 5, kTopK = 3;
  const int count = GENERATE(0, 3, 150);
  std::mt19937 random(1);
  std::vector<int32_t> experts(count), starts{0}, tokens(count, -1), choices(count, -1), of_choice(count, -1);
  // Nobody chooses the expert 2.
  for (int32_t& expert : experts) expert = std::array{0, 1, 3, 4, 4, -1, INT32_MIN}[random() % 7];
  for (int expert = 0, slot = 0; expert < kExperts; ++expert) {
    for (int choice = 0; choice < count; ++choice) {
      if (experts[choice] != expert) continue;
      tokens[slot] = choice / kTopK;
      choices[slot] = choice;
      of_choice[choice] = slot++;
    }
    starts.push_back(slot);
  }
  on_each_device([&](Device device) {
    const Slots slots(device, kExperts, count, kTopK);
    kernels::sort_by_expert(device, slots.views, device.upload(experts).view(count / kTopK, kTopK),
                            {.tile_cols = 64, .warps = 2});
    CHECK(slots.starts.download() == starts);
    CHECK(slots.tokens.download() == tokens);
    CHECK(slots.choices.download() == choices);
    CHECK(slots.of_choice.download() == of_choice);
  });
}

TEST_CASE("routing, sorting, a grouped matmul and combining make a layer of experts") {
  constexpr int kTokens = 11, kExperts = 4, kTopK = 2, kDepth = 16, kWidth = 24, kPadding = 4;
  const Table logits = random_table(kTokens, kExperts), x = random_table(kTokens, kDepth, 2);
  const Table matrices = random_table(int64_t{kExperts} * kDepth, kWidth, 3), before = random_table(kTokens, kWidth, 4);
  const Choices choices = routed(logits, kTopK, {});
  const cli::Expected expected = tabulate(kTokens, kWidth, [&](int64_t token, int64_t col) {
    const auto term = [&](int64_t i) {
      const int64_t k = i / kDepth, row = choices.experts[token * kTopK + k] * int64_t{kDepth} + i % kDepth;
      return token == kPadding ? 0 : choices.weights.exact(token, k) * x(token, i % kDepth) * matrices(row, col);
    };
    const double size = 4 + sum_over(int64_t{kTopK} * kDepth, [&](int64_t i) { return std::abs(term(i)); });
    return std::pair(before(token, col) + sum_over(int64_t{kTopK} * kDepth, term), 2 * sum_error(kDepth) * size);
  });
  std::vector<int32_t> positions(kTokens);
  positions[kPadding] = -1;
  on_each_device([&](Device device) {
    const Operand<bf16> router(device, logits);
    const Operand<float> in(device, x), b(device, matrices), weights(device, kTokens, kTopK);
    const Operand<float> results(device, Table{22, kWidth, std::vector<double>(size_t{22} * kWidth, NAN)});
    const Operand<float> residual(device, before, Layout::padded);
    const Indices places(device, positions);
    const auto experts = device.allocate<int32_t>(22).view(kTokens, kTopK);
    const Slots slots(device, kExperts, 22, kTopK);
    kernels::route_experts(device, experts, weights.matrix(), router.matrix(), {.positions = places.vector()});
    kernels::sort_by_expert(device, slots.views, experts);
    kernels::grouped_matmul(device, results.matrix(), in.matrix(), view(b.matrix().data(), kExperts, kDepth, kWidth),
                            {.starts = slots.views.starts, .a_rows = slots.views.tokens});
    kernels::combine_experts(device, residual.matrix(), results.matrix(), slots.views.of_choice, weights.matrix(),
                             residual.matrix());
    residual.expect(expected);
  });
}

TEST_CASE("the steps around experts report what is out of range") {
  on_each_device([&](Device device) {
    const Operand<float> logits(device, 1, 6), weights(device, 1, 2), out(device, 1, 6);
    const auto experts = device.upload(std::vector{0, 6}).view(1, 2);
    const auto route = [&](const Router& router) {
      kernels::route_experts(device, experts, weights.matrix(), logits.matrix(), router);
    };
    CHECK_THROWS_WITH(route({.groups = 4}), Contains("`groups` is 4"));
    CHECK_THROWS_WITH(route({.groups = 6}), Contains("`experts.size(1)` is 2"));
    const Slots slots(device, 6, 2, 2);
    CHECK_THROWS_WITH((kernels::sort_by_expert(device, slots.views, experts), device.synchronize()),
                      Contains("expert 6 is chosen"));
    CHECK_THROWS_WITH((kernels::combine_experts(device, out.matrix(), logits.matrix(), experts, weights.matrix()),
                       device.synchronize()),
                      Contains("has slot 6, but `results` has 1 rows"));
  });
}

}  // namespace tw::test
