// A Llama-style decoder: a prefill, and then one token at a time.
//   llama model.gguf 1 504 3575 282     continues those tokens with the likeliest ones
//   llama 8b                            has random weights in the sizes of Llama 3 8B, and needs 17 GB
//   llama                               is tiny, and also runs without a GPU
// To build it:
//   c++ -std=c++20 main.cpp $(pkg-config --cflags --libs build/tilewright.pc) -o llama
#include <tilewright/graph.h>

#include <charconv>
#include <cstdio>
#include <string>

#include "decoder.h"
#include "gguf.h"
#include "random_weights.h"

namespace {

constexpr int kSteps = 8;

void run(const llama::Model& model, const std::vector<llama::Tokens>& prompts, const tw::kernels::Sampling& sampling) {
  const tw::Stream stream = model.device.create_stream();
  const auto capacity = static_cast<int>(std::ranges::max(prompts, {}, &llama::Tokens::size).size()) + kSteps + 1;
  const auto prefilled = [&] {
    llama::Decoder<tw::bf16> decoder(model, prompts, capacity, sampling);
    decoder.prefill(stream);
    return decoder;
  };

  const auto decoder = prefilled();
  for (int i = 0; i < kSteps; ++i) decoder.decode(stream);
  const std::vector<llama::Tokens> texts = decoder.texts(stream);
  for (const llama::Tokens& text : texts) {
    for (const int token : text) std::printf("%d ", token);
    std::printf("\n");
  }

  if (!model.device.info().is_gpu) return;
  const auto again = prefilled();
  const tw::Graph step(stream, [&] { again.decode(stream); });
  const tw::Event start = stream.record();
  for (int i = 0; i < kSteps; ++i) step.replay();
  const double milliseconds = stream.record().milliseconds_since(start) / kSteps;
  if (again.texts(stream) != texts) throw std::runtime_error("the CUDA graph gave other tokens");
  std::printf("A CUDA graph gives the same tokens, in %.3f ms for each step\n", milliseconds);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string name = argc > 1 ? argv[1] : "tiny";
  const bool is_random = name == "tiny" || name == "8b";
  llama::Tokens prompt(std::max(argc - 2, 0));
  bool is_valid = is_random == prompt.empty();
  for (int i = 2; i < argc; ++i) {
    const std::string_view word = argv[i];
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), prompt[i - 2]);
    is_valid &= error == std::errc() && *end == '\0';
  }
  if (!is_valid) {
    std::fprintf(stderr, "usage: llama [tiny | 8b | FILE.gguf TOKEN...], where each token is a number\n");
    return 2;
  }
  try {
    const tw::Device device = tw::Device::open("auto");
    if (is_random)
      run({device, llama::random_checkpoint<tw::bf16>(device, name == "8b" ? llama::kLlama3_8B : llama::kTiny)},
          {{1, 15, 4, 92, 65}, {1, 35, 89}}, {.temperature = 0.8F, .top_k = 40, .top_p = 0.95F, .seed = 1});
    else
      run(llama::load_gguf(device, name), {prompt}, {.temperature = 0});
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 1;
  }
}
