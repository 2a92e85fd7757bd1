#include <algorithm>

#include "tools/tw/registry/add.h"

namespace tw::cli {
namespace {

/// The tokens that may be drawn from a row, the most likely first.
std::vector<int64_t> candidates(const Table& logits, int64_t row, const kernels::Sampling& sampling) {
  std::vector<int64_t> tokens = rows_from(0, logits.cols);
  std::ranges::sort(tokens, {}, [&](int64_t token) { return std::pair(-logits(row, token), token); });
  if (sampling.temperature == 0) return {tokens.front()};
  if (sampling.top_k > 0 && sampling.top_k < logits.cols) tokens.resize(sampling.top_k);
  const auto weight = [&, row_max = logits(row, tokens.front())](int64_t token) {
    return std::exp((logits(row, token) - row_max) / sampling.temperature);
  };
  double total = 0;
  for (const int64_t token : tokens) total += weight(token);
  const double enough = total * (sampling.top_p + 2 * sum_error(logits.cols));
  size_t count = 0;
  for (double kept = 0; count < tokens.size() && kept < enough && weight(tokens[count]) >= 0.999 * sampling.min_p;)
    kept += weight(tokens[count++]);
  tokens.resize(count);
  return tokens;
}

/// A token is right if it may be drawn. One draw says nothing of the distribution.
void expect_candidates(Problem& p, const Array& tokens, const Array& logits, const kernels::Sampling& sampling) {
  p.expect(tokens, [=] {
    const Table x = logits.initial(), drawn = tokens.download({0});
    return tabulate(1, x.rows, [&](int64_t, int64_t row) {
      const std::vector<int64_t> allowed = candidates(x, row, sampling);
      const auto token = static_cast<int64_t>(drawn(0, row));
      return Bounded{static_cast<double>(std::ranges::count(allowed, token) != 0 ? token : allowed.front())};
    });
  });
}

Array no_tokens(Problem& p, int64_t count) {
  return p.vector(count, DType::i32, [](int64_t) { return -1; });
}

void sample_greedy_problem(Problem& p) {
  const Array logits = p.matrix(p.size("rows"), p.size("cols", 1)), tokens = no_tokens(p, logits.rows);
  p.pass({tokens, logits});
  expect_candidates(p, tokens, logits, {.temperature = 0});
}

kernels::Sampling sampling_of(const Problem& p) {
  return {.temperature = static_cast<float>(p.real("temperature")),
          .top_k = p.size("top_k", 0, INT32_MAX),
          .top_p = static_cast<float>(p.real("top_p")),
          .min_p = static_cast<float>(p.real("min_p"))};
}

Array for_each_row(Problem& p, DType type, double value) {
  return p.vector(p.size("rows"), type, [=](int64_t) { return value; });
}

void sample_problem(Problem& p) {
  const Array logits = p.matrix(p.size("rows"), p.size("cols", 1)), tokens = no_tokens(p, logits.rows);
  const kernels::Sampling s = sampling_of(p);
  p.pass({tokens, logits, p.indices(logits.rows, "cols")},
         {{"temperature", s.temperature}, {"top_k", s.top_k}, {"top_p", s.top_p}, {"min_p", s.min_p}});
  expect_candidates(p, tokens, logits, s);
}

void sample_rows_problem(Problem& p) {
  const Array logits = p.matrix(p.size("rows"), p.size("cols", 1)), tokens = no_tokens(p, logits.rows);
  const Array seeds = p.vector(logits.rows, DType::i64, [](int64_t row) { return row; });
  const kernels::Sampling s = sampling_of(p);
  p.pass({tokens, logits, seeds, p.indices(logits.rows, "cols")},
         {{"temperature", for_each_row(p, DType::f32, s.temperature)},
          {"top_k", for_each_row(p, DType::i32, static_cast<double>(s.top_k))},
          {"top_p", for_each_row(p, DType::f32, s.top_p)},
          {"min_p", for_each_row(p, DType::f32, s.min_p)}});
  expect_candidates(p, tokens, logits, s);
}

void penalize_problem(Problem& p) {
  constexpr double kRepetition = 1.25, kFrequency = 0.125, kPresence = 0.5;
  const Array logits = p.matrix(p.size("rows"), p.size("cols")), out = p.matrix(logits.rows, logits.cols);
  const int64_t length = p.size("tokens", 0, INT32_MAX);
  const Array history = p.indices(logits.rows * length, "cols");
  p.pass(
      {out, logits, history.reshaped({logits.rows, length}), for_each_row(p, DType::i32, static_cast<double>(length))},
      {{"repetition", for_each_row(p, DType::f32, kRepetition)},
       {"frequency", for_each_row(p, DType::f32, kFrequency)},
       {"presence", for_each_row(p, DType::f32, kPresence)}});
  p.expect(out, [=] {
    const Table x = logits.initial(), seen = history.initial();
    Table counts{x.rows, x.cols};
    for (int64_t i = 0; i < seen.cols; ++i) ++counts(i / length, static_cast<int64_t>(seen(0, i)));
    return tabulate(x.rows, x.cols, [&](int64_t row, int64_t col) {
      if (counts(row, col) == 0) return Bounded{x(row, col)};
      const double scaled = x(row, col) > 0 ? x(row, col) / kRepetition : x(row, col) * kRepetition;
      const double taken = kFrequency * counts(row, col) + kPresence;
      return Bounded{scaled - taken, 4 * kF32Error * (std::abs(scaled) + taken)};
    });
  });
}

/// `token(row, place)` says whose.
Expected log_probabilities_of(const Table& logits, int64_t count,
                              const std::function<int64_t(int64_t, int64_t)>& token) {
  const Table probabilities = reference::softmax(logits).exact;
  return tabulate(logits.rows, count, [&](int64_t row, int64_t place) {
    const double exact = std::log(probabilities(row, token(row, place)));
    return Bounded{exact, sum_error(logits.cols) - 4 * kF32Error * exact};
  });
}

void log_probabilities_problem(Problem& p) {
  const Array logits = p.matrix(p.size("rows"), p.size("cols", 1));
  const Array out = p.matrix(logits.rows, p.size("count"), DType::f32), tokens = p.indices(out.rows * out.cols, "cols");
  p.pass({out, logits, tokens.reshaped(out.sizes)});
  p.expect(out, [=] {
    const Table given = tokens.initial();
    return log_probabilities_of(logits.initial(), out.cols, [&](int64_t row, int64_t place) {
      return static_cast<int64_t>(given(0, row * out.cols + place));
    });
  });
}

void top_log_probabilities_problem(Problem& p) {
  const Array logits = p.matrix(p.size("rows"), p.size("cols", 1));
  const Array out = p.matrix(logits.rows, p.size("count"), DType::f32);
  const Array tokens = p.matrix(out.rows, out.cols, DType::i32, [](int64_t) { return -1; });
  p.pass({out, tokens, logits});
  const auto ranked = [=] {
    const Table x = logits.initial();
    Table order{out.rows, out.cols};
    for (int64_t row = 0; row < x.rows; ++row)
      std::copy_n(candidates(x, row, {}).begin(), out.cols, order.values.begin() + row * out.cols);
    return order;
  };
  p.expect(tokens, [=] { return Expected{ranked()}; });
  p.expect(out, [=] {
    const Table order = ranked();
    return log_probabilities_of(logits.initial(), out.cols,
                                [&](int64_t row, int64_t place) { return static_cast<int64_t>(order(row, place)); });
  });
}

}  // namespace

void add_sampling(Registry& all) {
  const std::string dtype = " dtype=f32|f16|bf16", rows = "rows=8 cols=1024";
  const std::string draws = rows + " temperature=0.8 top_k=40 top_p=0.9 min_p=0.0" + dtype;
  add(all,
      {"sample_greedy(tokens, logits)", "The place of each row's greatest logit.", "rows=64 cols=1024" + dtype,
       sample_greedy_problem},
      &kernels::sample_greedy);
  add(all, {"sample(tokens, logits, steps)", "A random token for each row.", draws, sample_problem}, &kernels::sample);
  add(all,
      {"sample_rows(tokens, logits, seeds, positions)", "sample, with each row's seed and settings in arrays.", draws,
       sample_rows_problem},
      &kernels::sample_rows);
  add(all,
      {"penalize(out, logits, history, lengths)", "Lowers the logits of the tokens in each row's history.",
       rows + " tokens=300" + dtype, penalize_problem},
      &kernels::penalize);
  add(all,
      {"log_probabilities(out, logits, tokens)", "The log-probabilities of some tokens of each row.",
       rows + " count=1" + dtype, log_probabilities_problem},
      &kernels::log_probabilities);
  add(all,
      {"top_log_probabilities(out, tokens, logits)", "Each row's likeliest tokens, and their log-probabilities.",
       rows + " count=5" + dtype, top_log_probabilities_problem},
      &kernels::top_log_probabilities);
}

}  // namespace tw::cli
