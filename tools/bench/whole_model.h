// The parts of `tw-whole-model`: models with random weights in ggml's formats, and the time of a CUDA graph.
#pragma once

#include <tilewright/graph.h>
#include <tilewright/kernels/ggml_formats.h>

#include "docs/examples/llama/decoder.h"
#include "docs/examples/llama/random_weights.h"

namespace tw::bench {

/// A format, with the places of its f16 scales and their values for weights with a deviation of about 1.
struct RandomFormat {
  kernels::BlockFormat format;
  int scale_at;
  float scale;
  /// Of the scale that follows it, or 0 if there is none.
  float offset_scale = 0;
};

inline constexpr RandomFormat kQ4_0{kernels::format_of<kernels::BlockQ4_0>(), 0, 1 / 4.6F};
inline constexpr RandomFormat kQ4_K{kernels::format_of<kernels::BlockQ4_K>(), 0, 1 / 260.0F, 7.5F / 260};
inline constexpr RandomFormat kQ6_K{kernels::format_of<kernels::BlockQ6_K>(), 208, 1 / 1370.0F};
inline constexpr RandomFormat kQ8_0{kernels::format_of<kernels::BlockQ8_0>(), 0, 1 / 74.0F};

inline void fill_blocks(Ptr<uint16_t> out, Index count, Scalar<float> size, Scalar<uint64_t> seed,
                        RandomFormat random) {
  auto i = program_id(0) * 1024 + arange(1024), byte = 2 * i % random.format.bytes;
  const auto bits = [&](float scale) { return bitcast<uint16_t>(cast<f16>(size * scale)); };
  auto value = where(byte == random.scale_at, bits(random.scale), cast<uint16_t>(randint(seed, i)));
  if (random.offset_scale != 0) value = where(byte == random.scale_at + 2, bits(random.offset_scale), value);
  store(out + i, value, i < count);
}

inline void fill_matrix(const Device& device, void* memory, int64_t rows, int64_t cols, const RandomFormat& random) {
  static const Kernel kernel("fill_blocks", fill_blocks);
  static uint64_t seed = 0;
  const int64_t count = llama::bytes_of({random.format, nullptr, rows, cols}) / 2;
  kernel.launch(device, {ceil_div(count, 1024)}, static_cast<uint16_t*>(memory), count, 1 / std::sqrt(cols),
                unspecialized(++seed), random);
}

/// `name` is bf16, q4_0, q4_k, q8_0, or q4_k_m, in which the head and half the layers' `attn_v` and `ffn_down` are
/// Q6_K.
inline llama::Checkpoint random_checkpoint(const Device& device, const llama::Sizes& sizes, const std::string& name) {
  const llama::Checkpoint plain = llama::random_checkpoint<bf16>(device, sizes);
  if (name == "bf16") return plain;
  if (name != "q4_0" && name != "q4_k" && name != "q4_k_m" && name != "q8_0")
    throw std::invalid_argument("there is no format " + name);
  const auto random_of = [name](const llama::Tensor& tensor) {
    const bool is_sensitive = tensor.name.ends_with("attn_v.weight") || tensor.name.ends_with("ffn_down.weight");
    if (name == "q4_k_m" &&
        (tensor.name == "output.weight" || (is_sensitive && std::stoi(tensor.name.substr(4)) % 2 == 0)))
      return kQ6_K;
    return name == "q4_0" ? kQ4_0 : name == "q8_0" ? kQ8_0 : kQ4_K;
  };
  return {sizes,
          [=](const llama::Tensor& tensor) {
            return tensor.rows == 1 ? plain.format_of(tensor) : random_of(tensor).format;
          },
          [=](const llama::Tensor& tensor, void* memory) {
            if (tensor.rows == 1) return plain.read(tensor, memory);
            fill_matrix(device, memory, tensor.rows, tensor.cols, random_of(tensor));
          }};
}

/// The microseconds of one replay of `work` in a CUDA graph, in the median of some rounds. It replays
/// `1 + rounds * replays` times.
inline double time_graph(const Stream& stream, const std::function<void()>& work, int rounds, int replays) {
  const Graph graph(stream, work);
  graph.replay();
  std::vector<Event> marks{stream.record()};
  for (int round = 0; round < rounds; ++round) {
    for (int i = 0; i < replays; ++i) graph.replay();
    marks.push_back(stream.record());
  }
  stream.synchronize();
  std::vector<double> times;
  for (int round = 0; round < rounds; ++round) times.push_back(marks[round + 1].milliseconds_since(marks[round]));
  std::ranges::sort(times);
  return 1000 * times[rounds / 2] / replays;
}

inline std::vector<llama::Tokens> random_prompts(int count, int length, int vocabulary) {
  std::vector<llama::Tokens> prompts(count, llama::Tokens(length));
  for (int64_t next = 0; llama::Tokens& prompt : prompts)
    for (int32_t& token : prompt) token = static_cast<int32_t>(++next * 7919 % vocabulary);
  return prompts;
}

/// What a step of decoding must read: every matrix but the embeddings, and the cache.
inline double bytes_of_step(const llama::Model& model, int sequences, int keys) {
  int64_t bytes = llama::bytes_of(model.head);
  for (const llama::LayerWeights& layer : model.layers) {
    for (const kernels::Weights& each : layer.qkv) bytes += llama::bytes_of(each);
    for (const kernels::Weights& each : {layer.output, layer.gate, layer.up, layer.down})
      bytes += llama::bytes_of(each);
    bytes += int64_t{sequences} * keys * model.sizes.key_heads * model.sizes.head_size * 2 * int64_t{sizeof(bf16)};
  }
  return static_cast<double>(bytes);
}

}  // namespace tw::bench
