#include <algorithm>

#include "tools/tw/registry/add.h"

namespace tw::cli {
namespace {

/// Holds what no kernel writes.
Array unwritten(Problem& p, int64_t rows, int64_t cols) {
  return p.matrix(rows, cols, DType::i32, [](int64_t) { return -2; });
}

void route_experts_problem(Problem& p) {
  const Array logits = p.matrix(p.size("tokens"), p.size("experts"));
  const Array experts = unwritten(p, logits.rows, p.size("top_k"));
  const Array weights = p.matrix(experts.rows, experts.cols, DType::f32);
  const bool is_sigmoid = p.choice("scoring") == "sigmoid";
  p.pass({experts, weights, logits}, {{"scoring", p.choice("scoring")}});
  const auto chosen = [=] {
    const Table x = logits.initial();
    Table best{experts.rows, experts.cols};
    for (int64_t row = 0; row < x.rows; ++row) {
      Rows order = rows_from(0, x.cols);
      std::ranges::sort(order, {}, [&](int64_t expert) { return std::pair(-x(row, expert), expert); });
      std::copy_n(order.begin(), best.cols, &best(row, 0));
    }
    return best;
  };
  p.expect(experts, [=] { return Expected{chosen()}; });
  p.expect(weights, [=] {
    const Table x = logits.initial(), best = chosen();
    const auto score = [&](int64_t row, int64_t k) {
      const double power = std::exp(x(row, static_cast<int64_t>(best(row, k))));
      return is_sigmoid ? power / (1 + power) : power;
    };
    return tabulate(best.rows, best.cols, [&](int64_t row, int64_t k) {
      double total = 0;
      for (int64_t other = 0; other < best.cols; ++other) total += score(row, other);
      return Bounded{score(row, k) / total, 4 * sum_error(best.cols) * score(row, k) / total};
    });
  });
}

void sort_by_expert_problem(Problem& p) {
  const int64_t tokens = p.size("tokens"), top_k = p.size("top_k"), count = tokens * top_k, groups = p.size("experts");
  const Array experts = p.indices(count, "experts");
  const Array starts = unwritten(p, 1, groups + 1), token_of = unwritten(p, 1, count);
  const Array choices = unwritten(p, 1, count), slots = unwritten(p, 1, count);
  p.pass({Tuple{starts.reshaped({groups + 1}), token_of.reshaped({count}), choices.reshaped({count}),
                slots.reshaped({tokens, top_k})},
          experts.reshaped({tokens, top_k})});
  const auto expect = [&](const Array& out, auto element) {
    p.expect(out, [=] {
      const std::vector<double> given = experts.initial().values;
      Rows order = rows_from(0, count), places(count);
      std::ranges::sort(order, {}, [&](int64_t choice) { return std::pair(given[choice], choice); });
      for (int64_t slot = 0; slot < count; ++slot) places[order[slot]] = slot;
      return tabulate(1, out.cols, [&](int64_t, int64_t i) {
        return Bounded{static_cast<double>(element(given, order, places, i))};
      });
    });
  };
  expect(starts, [](const auto& given, const Rows&, const Rows&, int64_t expert) {
    return std::ranges::count_if(given, [&](double other) { return other < static_cast<double>(expert); });
  });
  expect(token_of, [=](const auto&, const Rows& order, const Rows&, int64_t slot) { return order[slot] / top_k; });
  expect(choices, [](const auto&, const Rows& order, const Rows&, int64_t slot) { return order[slot]; });
  expect(slots, [](const auto&, const Rows&, const Rows& places, int64_t choice) { return places[choice]; });
}

void combine_experts_problem(Problem& p) {
  const int64_t tokens = p.size("tokens", 0, INT32_MAX / 64), top_k = p.size("top_k", 0, 64);
  const Array results = p.matrix(tokens * top_k, p.size("cols")), out = p.matrix(tokens, results.cols);
  const Array addend = p.matrix(tokens, results.cols), weights = p.matrix(tokens, top_k, DType::f32);
  const auto slot = [=](int64_t token, int64_t k) { return k * tokens + token; };
  const Array slots = p.matrix(tokens, top_k, DType::i32, [=](int64_t i) { return slot(i / top_k, i % top_k); });
  p.pass({out, results, slots, weights, addend});
  p.expect(out, [=] {
    const Table y = results.initial(), w = weights.initial(), before = addend.initial();
    return tabulate(tokens, y.cols, [&](int64_t token, int64_t col) {
      double total = before(token, col), magnitude = std::abs(total);
      for (int64_t k = 0; k < top_k; ++k) {
        total += w(token, k) * y(slot(token, k), col);
        magnitude += std::abs(w(token, k) * y(slot(token, k), col));
      }
      return Bounded{total, sum_error(top_k) * magnitude};
    });
  });
}

}  // namespace

void add_experts(Registry& all) {
  const std::string dtype = " dtype=bf16|f16|f32";
  add(all,
      {"route_experts(experts, weights, logits)", "Each token's best experts, and their weights.",
       "tokens=64 experts=64 top_k=6 scoring=softmax|sigmoid" + dtype, route_experts_problem},
      &kernels::route_experts);
  add(all,
      {"sort_by_expert(slots, experts)", "Sorts choices of experts. slots is (starts, tokens, choices, of_choice).",
       "tokens=64 experts=8 top_k=2", sort_by_expert_problem},
      &kernels::sort_by_expert);
  add(all,
      {"combine_experts(out, results, slots, weights, addend=None)", "The weighted sum of each token's results.",
       "tokens=16 top_k=6 cols=1024" + dtype, combine_experts_problem},
      &kernels::combine_experts);
}

}  // namespace tw::cli
