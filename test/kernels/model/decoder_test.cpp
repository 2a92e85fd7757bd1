// The decoder of docs/examples/llama against a plain one in float64, which has no cache and shares no code with it.
#include "docs/examples/llama/decoder.h"

#include <complex>

#include "docs/examples/llama/random_weights.h"
#include "test/kernels/tables.h"

namespace tw::test {
namespace {

using Row = std::vector<double>;

template <class T>
Table download(const Device& device, const void* data, int64_t rows, int64_t cols) {
  Table table{rows, cols};
  std::ranges::copy(device.borrow(static_cast<const T*>(data), table.values.size()).download(), table.values.begin());
  return table;
}

Row times(const Table& weights, const Row& x) {
  Row out;
  for (int64_t row = 0; row < weights.rows; ++row)
    out.push_back(std::inner_product(x.begin(), x.end(), &weights.values[row * weights.cols], 0.0));
  return out;
}

Row normalized(Row x, const Table& gains) {
  const double root = std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / x.size() + 1e-5);
  for (int64_t i = 0; i < gains.cols; ++i) x[i] *= gains(0, i) / root;
  return x;
}

void add(Row& x, const Row& change) { std::ranges::transform(x, change, x.begin(), std::plus()); }

void rotate(Row& qkv, int position, const llama::Sizes& sizes) {
  const int half = sizes.head_size / 2;
  for (int head = 0; head < sizes.heads + sizes.key_heads; ++head)
    for (int i = 0; i < half; ++i) {
      double &real = qkv[head * sizes.head_size + 2 * i], &imaginary = qkv[head * sizes.head_size + 2 * i + 1];
      const auto turned =
          std::complex(real, imaginary) * std::polar(1.0, position / std::pow(sizes.rope_base, 1.0 * i / half));
      real = turned.real();
      imaginary = turned.imag();
    }
}

/// The last token's attention to all of them.
Row attend(const std::vector<Row>& qkv, const llama::Sizes& sizes) {
  const int size = sizes.head_size;
  Row out;
  for (int head = 0; head < sizes.heads; ++head) {
    const int key = (sizes.heads + head * sizes.key_heads / sizes.heads) * size, value = key + sizes.key_heads * size;
    Row mixed(size);
    double total = 0;
    for (const Row& token : qkv) {
      const double weight = std::exp(
          sum_over(size, [&](int64_t i) { return qkv.back()[head * size + i] * token[key + i]; }) / std::sqrt(size));
      total += weight;
      for (int i = 0; i < size; ++i) mixed[i] += weight * token[value + i];
    }
    for (const double sum : mixed) out.push_back(sum / total);
  }
  return out;
}

/// The logits after each token of `text`.
template <class T>
std::vector<Row> logits_of(const llama::Model& model, const llama::Tokens& text) {
  const auto host = [&](const llama::Weights& w) { return download<T>(model.device, w.data, w.outputs(), w.inputs()); };
  const auto gains = [&](const auto& vector) { return download<T>(model.device, vector.data(), 1, vector.size(0)); };
  const Table embeddings = host(model.embeddings);
  std::vector<Row> states;
  for (const int32_t token : text) {
    const auto first = embeddings.values.begin() + token * embeddings.cols;
    states.emplace_back(first, first + embeddings.cols);
  }
  for (const llama::LayerWeights& layer : model.layers) {
    const Table to_qkv = host(layer.qkv.front()), output = host(layer.output), gate = host(layer.gate),
                up = host(layer.up), down = host(layer.down);
    std::vector<Row> qkv;
    for (Row& x : states) {
      qkv.push_back(times(to_qkv, normalized(x, gains(layer.attention_norm))));
      rotate(qkv.back(), static_cast<int>(qkv.size()) - 1, model.sizes);
      add(x, times(output, attend(qkv, model.sizes)));
      const Row in = normalized(x, gains(layer.mlp_norm));
      Row hidden = times(gate, in);
      std::ranges::transform(hidden, times(up, in), hidden.begin(),
                             [](double g, double u) { return g / (1 + std::exp(-g)) * u; });
      add(x, times(down, hidden));
    }
  }
  const Table head = host(model.head);
  for (Row& x : states) x = times(head, normalized(x, gains(model.final_norm)));
  return states;
}

/// Logits have a deviation of about 1.
template <class T>
void check_decoder(const Device& device, double tolerance) {
  constexpr int kTokens = 3;
  const llama::Model model(device, llama::random_checkpoint<T>(device, llama::kTiny));
  // The first sequence enters a new page while it decodes.
  const std::vector<llama::Tokens> prompts = {
      {1, 99, 4, 0, 65, 35, 89, 79, 32, 38, 46, 26, 43, 38, 32}, {7}, {50, 28, 84}};
  const llama::Decoder<T> decoder(model, prompts, 20, {.temperature = 0});
  std::vector<std::vector<T>> steps;
  for (int step = 0; step < kTokens; ++step) {
    step == 0 ? decoder.prefill(device) : decoder.decode(device);
    steps.push_back(decoder.logits().download());
  }

  const std::vector<llama::Tokens> texts = decoder.texts(device);
  for (size_t sequence = 0; sequence < prompts.size(); ++sequence) {
    const llama::Tokens &prompt = prompts[sequence], &text = texts[sequence];
    REQUIRE(text.size() == prompt.size() + kTokens);
    CHECK(std::equal(prompt.begin(), prompt.end(), text.begin()));
    const std::vector<Row> expected = logits_of<T>(model, text);
    for (int step = 0; step < kTokens; ++step) {
      CAPTURE(sequence, step);
      const auto first = steps[step].begin() + sequence * model.sizes.vocabulary;
      const Row actual(first, first + model.sizes.vocabulary);
      CHECK_THAT(actual, Catch::Approx(expected[prompt.size() + step - 1]).epsilon(0).margin(tolerance));
      CHECK(text[prompt.size() + step] == std::ranges::max_element(actual) - actual.begin());
    }
  }
}

}  // namespace

TEST_CASE("a tiny decoder gives the logits of a plain one, in its prefill and as it decodes") {
  on_each_device([](Device device) {
    check_decoder<float>(device, 5e-5);
    check_decoder<f16>(device, 1e-2);
  });
}

}  // namespace tw::test
