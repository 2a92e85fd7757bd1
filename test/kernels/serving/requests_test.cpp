// Sampling with each row's settings, penalties and log-probabilities.
#include <tilewright/kernels/sampling.h>

#include <numeric>

#include "test/kernels/tables.h"

namespace tw::test {
namespace {

using Catch::Contains;
using kernels::Config;

struct Request {
  int64_t seed = 0;
  int32_t position = 0;
  float temperature = 1;
  int32_t top_k = 0;
  float top_p = 1, min_p = 0;
};

template <class T>
kernels::Vector<const T> column(const Device& device, const std::vector<Request>& requests, T Request::* field) {
  std::vector<T> values;
  for (const Request& request : requests) values.push_back(request.*field);
  return device.upload(values).view(values.size());
}

/// Every request has the first row of `logits`.
std::vector<int32_t> draw(const Device& device, const Table& logits, const std::vector<Request>& requests,
                          const Config& config = {}) {
  const auto repeated = [&](int64_t, int64_t col) { return std::pair(logits(0, col), 0.0); };
  const Operand<bf16> in(device, tabulate(std::ssize(requests), logits.cols, repeated).exact);
  const Indices tokens(device, std::vector(requests.size(), -2));
  const auto all = [&](auto field) { return column(device, requests, field); };
  kernels::sample_rows(device, tokens.vector(), in.matrix(), all(&Request::seed), all(&Request::position),
                       {all(&Request::temperature), all(&Request::top_k), all(&Request::top_p), all(&Request::min_p)},
                       config);
  return tokens.download();
}

}  // namespace

TEST_CASE("each row follows its own settings", "[large]") {
  // At a temperature of 1, the weights are 1, 0.607, 0.368, 0.368, 0.135 and 0.
  const Table logits{1, 6, {-1, 0, -2, -INFINITY, -0.5, -1}};
  const std::vector<std::pair<Request, std::vector<int>>> kinds{{{.temperature = 2}, {0, 1, 2, 4, 5}},
                                                                {{.temperature = 0}, {1}},
                                                                {{.top_k = 3}, {0, 1, 4}},
                                                                {{.top_k = 99, .top_p = 0.6F}, {1, 4}},
                                                                {{.min_p = 0.3F}, {0, 1, 4, 5}},
                                                                {{.top_k = 3, .min_p = 0.3F}, {0, 1, 4}}};
  on_each_device([&](Device device) {
    const int each = device.info().is_gpu ? 20000 : 120;
    std::vector<Request> requests;
    for (int i = 0; i < each; ++i)
      for (auto [request, kept] : kinds) {
        request.seed = i % 10;
        request.position = i / 10;
        requests.push_back(request);
      }
    const std::vector<int32_t> tokens = draw(device, logits, requests, {.tile_cols = 4, .warps = 1});
    for (size_t kind = 0; kind < kinds.size(); ++kind) {
      const auto& [request, kept] = kinds[kind];
      std::vector<double> weights(logits.cols), counts(logits.cols);
      for (const int token : kept) weights[token] = std::exp(logits(0, token) / std::max(request.temperature, 1e-3F));
      for (size_t i = kind; i < tokens.size(); i += kinds.size()) ++counts.at(tokens[i]);
      for (int token = 0; token < logits.cols; ++token) {
        CAPTURE(kind, token);
        const double share = weights[token] / std::reduce(weights.begin(), weights.end());
        CHECK(std::abs(counts[token] - each * share) <= 4.5 * std::sqrt(each * share * (1 - share)));
      }
    }
  });
}

TEST_CASE("a request's token depends on its seed and position, and not on its slot or its neighbours") {
  const Table logits = random_table(1, 1101);
  const std::vector<Request> requests{{1, 5}, {2, 5}, {1, 6}, {-1, 5, 2, 50, 0.9F, 0.01F}, {1, -1, NAN}};
  on_each_device([&](Device device) {
    std::vector<int32_t> tokens = draw(device, logits, requests);
    CHECK((tokens[0] != tokens[1] && tokens[0] != tokens[2] && tokens[4] == -1));
    CHECK(draw(device, logits, {requests[3]}) == std::vector{tokens[3]});
    std::ranges::reverse(tokens);
    CHECK(draw(device, logits, {requests.rbegin(), requests.rend()}) == tokens);
  });
}

TEST_CASE("a row's setting that is out of range is reported") {
  on_each_device([&](Device device) {
    const Table logits = random_table(1, 3);
    CHECK_THROWS_WITH(draw(device, logits, {{}, {.temperature = -1}}), Contains("`temperature` of row 1 is -1"));
    CHECK_THROWS_WITH(draw(device, logits, {{.top_k = -1}}), Contains("`top_k` of row 0"));
    CHECK_THROWS_WITH(draw(device, logits, {{.top_p = NAN}}), Contains("`top_p` of row 0"));
    CHECK_THROWS_WITH(draw(device, logits, {{.min_p = 2}}), Contains("`min_p` of row 0"));
  });
}

TEST_CASE("penalties count the generated tokens, and repetition the prompt too") {
  constexpr int kRows = 4, kVocabulary = 700, kLongest = 2500;
  const Table logits = random_table(kRows, kVocabulary);
  const std::vector<int32_t> lengths{kLongest, 40, -1, 9}, prompts{300, 0, 5, 20};
  const std::vector<float> repetition{1.25, 1, 0, 0.5}, frequency{0.125, -1, 0, 1}, presence{0.5, 2, 0, 1};
  std::mt19937 random(1);
  std::vector<int32_t> history(size_t{kRows} * kLongest);
  for (int32_t& token : history) token = static_cast<int32_t>(random() % (kVocabulary + 9)) - 9;
  const cli::Expected expected = tabulate(kRows, kVocabulary, [&](int64_t row, int64_t token) {
    const auto first = history.begin() + row * kLongest, end = first + std::max(lengths[row], 0);
    const auto generated = static_cast<double>(std::count(std::min(first + prompts[row], end), end, token));
    double x = logits(row, token);
    if (std::find(first, end, token) != end) x = x > 0 ? x / repetition[row] : x * repetition[row];
    return std::pair(x - (generated > 0 ? generated * frequency[row] + presence[row] : 0), 16 * kRounding);
  });
  on_each_device([&](Device device) {
    const auto upload = [&](const auto& values) { return device.upload(values).view(kRows); };
    const auto penalize = [&](const auto& out, const auto& in, const std::vector<int32_t>& counts) {
      kernels::penalize(device, out, in, device.upload(history).view(kRows, kLongest), upload(counts),
                        {upload(repetition), upload(frequency), upload(presence), upload(prompts)}, {.tile_cols = 512});
      device.synchronize();
    };
    const Operand<bf16> in(device, logits, Layout::padded);
    const Operand<float> out(device, kRows, kVocabulary);
    penalize(out.matrix(), in.matrix(), lengths);
    out.expect(expected);
    penalize(in.matrix(), in.matrix(), lengths);
    in.expect(expected);
    const auto few = out.matrix().narrow(1, 0, 10);
    CHECK_THROWS_WITH(penalize(few, few, {0, 40, 0, 0}), Contains("outside a vocabulary of 10"));
    CHECK_THROWS_WITH(penalize(few, few, {0, kLongest + 1, 0, 0}), Contains("`history` holds 2500"));
    CHECK_THROWS_WITH(penalize(few, few, {0, 0, 1, 0}), Contains("`repetition` positive"));
  });
}

TEST_CASE("log-probabilities are those of given tokens, or of the first-ranked") {
  const auto [vocabulary, count, config] =
      GENERATE(table<int, int, Config>({{1101, 5, {}}, {11, 11, {.tile_cols = 4}}}));
  Table logits = random_table(2, vocabulary);
  logits(0, 1) = logits(0, 5) = logits(0, 6) = -INFINITY;
  Table log_softmax = reference::softmax(logits).exact;
  for (double& value : log_softmax.values) value = std::log(value);
  std::vector<int32_t> ranked;
  for (int row = 0; row < 2; ++row) {
    std::vector<int32_t> order(vocabulary);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int a, int b) { return logits(row, a) > logits(row, b); });
    ranked.insert(ranked.end(), order.begin(), order.begin() + count);
  }
  logits(0, 5) = NAN;
  const auto expected = [&, count = count](const std::vector<int32_t>& tokens) {
    return tabulate(2, count, [&](int64_t row, int64_t place) {
      const int32_t token = tokens[row * count + place];
      return token < 0 ? std::pair(0.0, 0.0) : std::pair(log_softmax(row, token), 2 * sum_error(logits.cols));
    });
  };
  on_each_device([&, count = count, config = config](Device device) {
    const Operand<f16> in(device, logits);
    const Operand<float> out(device, 2, count, Layout::padded);
    auto tokens = device.allocate<int32_t>(ranked.size());
    kernels::top_log_probabilities(device, out.matrix(), tokens.view(2, count), in.matrix(), config);
    CHECK(tokens.download() == ranked);
    out.expect(expected(ranked));

    std::vector<int32_t> given(ranked.rbegin(), ranked.rend());
    given[1] = -1;
    const auto of = [&](const std::vector<int32_t>& some) {
      tokens.upload(some);
      kernels::log_probabilities(device, out.matrix(), in.matrix(), tokens.view(2, count), config);
      device.synchronize();
    };
    of(given);
    out.expect(expected(given));
    given[0] = static_cast<int32_t>(logits.cols);
    CHECK_THROWS_WITH(of(given), Contains("outside a vocabulary"));
  });
}

}  // namespace tw::test
