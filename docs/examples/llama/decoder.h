// Generates text for a batch of prompts. Between the prompts and the result, nothing passes through the host.
#pragma once

#include <tilewright/kernels/sampling.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "model.h"

namespace llama {

using Tokens = std::vector<int32_t>;

/// Appends each sequence's new token to its text, and makes that the position to decode next.
inline void append_token(tw::View<int32_t, 2> texts, tw::Ptr<int32_t> positions, tw::Ptr<int32_t> lengths,
                         tw::Ptr<const int32_t> tokens) {
  auto sequence = tw::program_id(0);
  auto length = tw::load(lengths + sequence);
  texts.store({sequence, length}, tw::load(tokens + sequence));
  tw::store(positions + sequence, length);
  tw::store(lengths + sequence, length + 1);
}

template <class T>
class Decoder {
 public:
  /// Each sequence may grow to `capacity` tokens. The model must outlive the decoder.
  Decoder(const Model& model, const std::vector<Tokens>& prompts, int capacity, const tw::kernels::Sampling& sampling)
      : model_(model), sampling_(sampling), count_(static_cast<int64_t>(prompts.size())), capacity_(capacity) {
    const tw::Device device = model.device;
    const Sizes& sizes = model.sizes;
    Tokens tokens, sequences, positions, starts{0}, lasts, lengths, texts(count_ * capacity);
    for (int32_t sequence = 0; sequence < count_; ++sequence) {
      const Tokens& prompt = prompts[sequence];
      const auto length = static_cast<int32_t>(prompt.size());
      if (length < 1 || length >= capacity) throw std::invalid_argument("a prompt needs a token, and room for another");
      std::copy(prompt.begin(), prompt.end(), texts.begin() + int64_t{sequence} * capacity);
      for (int32_t position = 0; position < length; ++position) {
        tokens.push_back(prompt[position]);
        sequences.push_back(sequence);
        positions.push_back(position);
      }
      starts.push_back(starts.back() + length);
      lasts.push_back(starts.back() - 1);
      lengths.push_back(length);
    }
    prompts_ = {device.upload(tokens), device.upload(sequences), device.upload(positions)};
    newest_ = {device.allocate<int32_t>(count_), device.upload(counting(count_)), device.allocate<int32_t>(count_)};
    starts_ = device.upload(starts);
    lasts_ = device.upload(lasts);
    lengths_ = device.upload(lengths);
    texts_ = device.upload(texts);

    // An engine would hand out pages as sequences grow.
    const int64_t pages = tw::ceil_div(capacity, kPageSize);
    page_table_ = device.upload(counting(count_ * pages));
    const auto pool = [&] {
      return device.allocate<T>(count_ * pages * sizes.key_heads * kPageSize * sizes.head_size)
          .view(count_ * pages, sizes.key_heads, kPageSize, sizes.head_size);
    };
    for (int layer = 0; layer < sizes.layers; ++layer)
      caches_.push_back({pool(), pool(), page_table_.view(count_, pages)});

    rope_table_ = device.upload(rope_table());
    const auto rows = [&](int cols) { return device.allocate<T>(tokens.size() * cols); };
    x_ = rows(sizes.width);
    last_ = device.allocate<T>(count_ * sizes.width);
    qkv_ = rows(sizes.qkv());
    attended_ = rows(sizes.heads * sizes.head_size);
    halfway_ = rows(sizes.width);
    hidden_ = rows(sizes.hidden);
    logits_ = device.allocate<T>(count_ * sizes.vocabulary);
    device.synchronize();
  }

  /// Reads the prompts, and adds a token to each.
  void prefill(const tw::Stream& stream) const {
    const Matrix<T> last = last_.view(count_, model_.sizes.width);
    tw::kernels::embedding(stream, last, run_layers(stream, prompts_, whole(starts_)), whole(lasts_));
    add_tokens(stream, last);
  }

  /// Adds another token to each sequence. Every call queues the same launches, so a CUDA graph can replay one.
  void decode(const tw::Stream& stream) const { add_tokens(stream, run_layers(stream, newest_, std::nullopt)); }

  /// Waits for the stream, and gives each prompt with what follows it.
  std::vector<Tokens> texts(const tw::Stream& stream) const {
    const Tokens all = texts_.download(stream);
    std::vector<Tokens> texts;
    for (const int32_t length : lengths_.download(stream)) {
      const auto first = all.begin() + texts.size() * capacity_;
      texts.emplace_back(first, first + std::min(length, capacity_));
    }
    return texts;
  }

  /// [sequences, vocabulary]: what the newest tokens were drawn from.
  const tw::Buffer<T>& logits() const { return logits_; }

 private:
  static constexpr int kPageSize = 16;

  struct Inputs {
    tw::Buffer<int32_t> tokens, sequences, positions;
  };

  static Tokens counting(int64_t count) {
    Tokens numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
  }

  /// As `tw::kernels::rope_table` makes it, but with the model's own factors.
  std::vector<float> rope_table() const {
    const int64_t half = model_.sizes.head_size / 2;
    std::vector<float> table(2 * half * capacity_);
    for (int64_t i = 0; i < half; ++i) {
      const double factor = model_.rope_factors.empty() ? 1 : model_.rope_factors.at(i);
      const double frequency = std::pow(model_.sizes.rope_base, -1.0 * static_cast<double>(i) / half) / factor;
      for (int position = 0; position < capacity_; ++position) {
        table[2 * half * position + i] = static_cast<float>(std::cos(position * frequency));
        table[2 * half * position + half + i] = static_cast<float>(std::sin(position * frequency));
      }
    }
    return table;
  }

  template <class U>
  static Vector<U> whole(const tw::Buffer<U>& buffer) {
    return buffer.view(buffer.size());
  }

  Matrix<T> run_layers(const tw::Stream& stream, const Inputs& in, std::optional<Vector<const int32_t>> starts) const {
    const Sizes& sizes = model_.sizes;
    const std::size_t rows = in.tokens.size();
    const Batch batch{whole(in.sequences), whole(in.positions), starts, whole(lengths_),
                      rope_table_.view(capacity_, sizes.head_size)};
    const Workspace<T> work{qkv_.view(rows, sizes.qkv()), attended_.view(rows, sizes.heads * sizes.head_size),
                            halfway_.view(rows, sizes.width), hidden_.view(rows, sizes.hidden)};
    const Matrix<T> x = x_.view(rows, sizes.width);
    tw::kernels::quantized_embedding(stream, x, model_.embeddings, whole(in.tokens));
    for (int layer = 0; layer < sizes.layers; ++layer)
      run_layer(stream, x, x, model_.layers[layer], caches_[layer], batch, work);
    return x;
  }

  /// `last` has the state of each sequence's last token.
  void add_tokens(const tw::Stream& stream, Matrix<T> last) const {
    static const tw::Kernel append("append_token", append_token, {.warps = 1, .dependent_launch = true});
    const Matrix<T> logits = logits_.view(count_, model_.sizes.vocabulary);
    tw::kernels::linear(stream, logits, model_.head, last,
                        for_weights(model_.head, {.norm = model_.final_norm, .epsilon = model_.sizes.epsilon}));
    tw::kernels::sample(stream, whole(newest_.tokens), logits, whole(lengths_), sampling_);
    append.launch(stream, {count_}, texts_.view(count_, capacity_), newest_.positions, lengths_, newest_.tokens);
  }

  const Model& model_;
  tw::kernels::Sampling sampling_;
  int64_t count_;
  int32_t capacity_;
  Inputs prompts_, newest_;
  tw::Buffer<int32_t> starts_, lasts_, lengths_, texts_, page_table_;
  std::vector<tw::kernels::PagedCache<T>> caches_;
  tw::Buffer<float> rope_table_;
  tw::Buffer<T> x_, last_, qkv_, attended_, halfway_, hidden_, logits_;
};

}  // namespace llama
