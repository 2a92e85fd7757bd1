// Times docs/examples/llama on whole models with random weights. docs/reference/performance.md gives the method.
//   tw-whole-model 8b bf16,q4_k 1,8,prefill
#include "tools/bench/whole_model.h"

#include <cstdio>
#include <map>
#include <sstream>

namespace tw::bench {
namespace {

using Decoder = llama::Decoder<bf16>;

constexpr kernels::Sampling kGreedy{.temperature = 0};
/// A wrong kernel gives about 1.4. Rounding to bf16 in each of 32 layers gives a few hundredths.
constexpr double kTolerance = 0.1;

struct Scale {
  llama::Sizes sizes;
  int keys = 1024, prefill = 512, rounds = 5, replays = 8;
  int64_t copied_bytes = 1 << 30;
};

/// Bytes read and written in a microsecond.
double copy_rate(const Stream& stream, const Scale& scale) {
  const auto from = stream.device().allocate<uint8_t>(scale.copied_bytes),
             to = stream.device().allocate<uint8_t>(scale.copied_bytes);
  fill_matrix(stream.device(), from.data(), scale.copied_bytes / 2048, 1024, kQ8_0);
  stream.device().synchronize();
  double least = INFINITY;
  for (int round = 0; round < scale.rounds; ++round) {
    const Event start = stream.record();
    for (int i = 0; i < scale.replays; ++i) to.copy_from(from, stream);
    least = std::min<double>(least, stream.record().milliseconds_since(start));
  }
  return 2.0 * static_cast<double>(scale.copied_bytes) * scale.replays / (1000 * least);
}

/// Compiles on all cores.
void prepare(const Stream& stream, const Decoder& decoder) {
  const WarmUp warm_up(WarmUp::Variant::specialized);
  decoder.prefill(stream);
  decoder.decode(stream);
  warm_up.wait();
}

/// How far the newest logits of the first sequence are from those of a prefill of its text, which takes other kernels.
double disagreement(const Stream& stream, const llama::Model& model, const Decoder& decoder) {
  llama::Tokens text = decoder.texts(stream).front();
  text.pop_back();
  const Decoder other(model, {text}, static_cast<int>(text.size()) + 1, kGreedy);
  other.prefill(stream);
  const std::vector<bf16> expected = other.logits().download(stream), actual = decoder.logits().download(stream);
  double error = 0, size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(double{actual[i]} - double{expected[i]}, 2);
    size += std::pow(double{expected[i]}, 2);
  }
  return std::sqrt(error / size);
}

/// The sequences grow while they are timed, and have `scale.keys` halfway.
bool time_decoding(const Stream& stream, const llama::Model& model, const Scale& scale, int sequences, double rate) {
  const int steps = 1 + scale.rounds * scale.replays, length = scale.keys - steps / 2;
  const Decoder decoder(model, random_prompts(sequences, length, model.sizes.vocabulary), length + steps + 1, kGreedy);
  prepare(stream, decoder);
  decoder.prefill(stream);
  const double time = time_graph(stream, [&] { decoder.decode(stream); }, scale.rounds, scale.replays);
  const double error = disagreement(stream, model, decoder);
  if (error <= kTolerance)
    std::printf("%2d sequences %9.1f us %8.0f tokens/s %5.1f%% of the copy rate   error %.3f\n", sequences, time,
                1e6 * sequences / time, 100 * bytes_of_step(model, sequences, scale.keys) / time / rate, error);
  else
    std::printf("%2d sequences WRONG: error %.3f\n", sequences, error);
  return error <= kTolerance;
}

void time_prefill(const Stream& stream, const llama::Model& model, const Scale& scale) {
  const int replays = ceil_div(scale.replays, 4);
  const Decoder decoder(model, random_prompts(1, scale.prefill, model.sizes.vocabulary),
                        scale.prefill + 2 + scale.rounds * replays, kGreedy);
  prepare(stream, decoder);
  const double time = time_graph(stream, [&] { decoder.prefill(stream); }, scale.rounds, replays);
  std::printf("prefill %4d %9.1f us %8.0f tokens/s\n", scale.prefill, time, 1e6 * scale.prefill / time);
}

std::vector<std::string> items_of(const char* list) {
  std::vector<std::string> items;
  std::istringstream in(list);
  for (std::string item; std::getline(in, item, ',');) items.push_back(item);
  return items;
}

int run(int argc, char** argv) {
  const std::map<std::string, Scale> scales{{"1b", {llama::kLlama3_1B}},
                                            {"8b", {llama::kLlama3_8B}},
                                            {"tiny", {{1, 64, 256, 4, 2, 64, 256, 10000}, 5, 6, 1, 1, 4096}}};
  const auto is_case = [](const std::string& item) {
    return item == "prefill" || (item.size() <= 3 && item.find_first_not_of("0123456789") == item.npos && item >= "1");
  };
  if (argc != 4 || !scales.contains(argv[1]) || !std::ranges::all_of(items_of(argv[3]), is_case)) {
    std::fprintf(stderr,
                 "usage: tw-whole-model 8b|1b|tiny FORMATS CASES\n"
                 "  FORMATS  a list of bf16, q4_0, q4_k, q4_k_m and q8_0, with commas\n"
                 "  CASES    a list of numbers of sequences to decode, and of prefill\n");
    return 2;
  }
  const Scale& scale = scales.at(argv[1]);
  const Device device = Device::open("auto");
  const Stream stream = device.create_stream();
  const double rate = copy_rate(stream, scale);
  std::printf("%s copies %.0f GB/s\n", device.info().model.c_str(), rate / 1000);
  bool is_right = true;
  for (const std::string& format : items_of(argv[2])) {
    const llama::Model model(device, random_checkpoint(device, scale.sizes, format));
    for (const std::string& item : items_of(argv[3])) {
      std::printf("%s %-7s", argv[1], format.c_str());
      if (item == "prefill")
        time_prefill(stream, model, scale);
      else
        is_right &= time_decoding(stream, model, scale, std::stoi(item), rate);
      std::fflush(stdout);
    }
  }
  return is_right ? 0 : 1;
}

}  // namespace
}  // namespace tw::bench

int main(int argc, char** argv) {
  try {
    return tw::bench::run(argc, argv);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 1;
  }
}
