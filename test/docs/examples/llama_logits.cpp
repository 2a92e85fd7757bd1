// For smollm2.py: `llama_logits FILE.gguf STEPS TOKEN...` decodes greedily with docs/examples/llama, and writes
// the logits of each step to stdout as float32.
#include <cstdio>

#include "docs/examples/llama/decoder.h"
#include "docs/examples/llama/gguf.h"

namespace {

void write_logits(const llama::Model& model, const llama::Tokens& prompt, int steps) {
  const llama::Decoder<float> decoder(model, {prompt}, static_cast<int>(prompt.size()) + steps, {.temperature = 0});
  for (int step = 0; step < steps; ++step) {
    step == 0 ? decoder.prefill(model.device) : decoder.decode(model.device);
    for (const float logit : decoder.logits().download()) std::fwrite(&logit, sizeof logit, 1, stdout);
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> words(argv, argv + argc);
    llama::Tokens prompt;
    for (int i = 3; i < argc; ++i) prompt.push_back(std::stoi(words[i]));
    const llama::Model model = llama::load_gguf(tw::Device::open("auto"), words.at(1));
    write_logits(model, prompt, std::stoi(words.at(2)));
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 1;
  }
}
