// One layer of a Llama-like model, as an engine would write it. It takes `tiny` or `8b`, and then steps:
//   prepare=N   warms up prompts of 1 to N tokens
//   run=N       runs a prompt of N tokens, and prints a hash of the result
#include <tilewright/kernels.h>
#include <tilewright/tilewright.h>

#include <chrono>
#include <cstdio>
#include <numeric>
#include <string>

namespace {

using std::int32_t, std::int64_t, tw::bf16;
using namespace tw::kernels;

struct Sizes {
  int64_t tokens, width, heads, key_heads, head_size, hidden;
};
constexpr Sizes kTiny{80, 64, 2, 1, 32, 96}, kLlama3_8B{4096, 4096, 32, 8, 128, 14336};
constexpr int64_t kVocabulary = 128, kPageSize = 16;

void soft_cap(tw::View<bf16, 2> x, tw::Scalar<float> cap) {
  auto top = tw::program_id(0) * 4;
  for (auto left : tw::range(0, x.size(1), 64))
    x.store({top, left}, tw::cast<bf16>(cap * tw::tanh(tw::cast<float>(x.load({top, left}, {4, 64})) / cap)));
}

class Model {
 public:
  Model(const tw::Device& device, const Sizes& sizes) : device_(device), s_(sizes) {
    std::vector<int32_t> counting(s_.tokens), tokens;
    std::iota(counting.begin(), counting.end(), 0);
    for (const int32_t i : counting) tokens.push_back(i * 37 % kVocabulary);
    counting_ = device.upload(counting);
    tokens_ = device.upload(tokens);
    rope_table(device, rotations_, 10000);
  }

  void prefill(int64_t n) const {
    static const tw::Kernel cap("soft_cap", soft_cap);
    const auto rows = [&](const Matrix<bf16>& all) { return all.narrow(0, 0, n); };
    const auto heads = [&](const Matrix<bf16>& all) {
      return tw::TensorRef<bf16, 3>(all.data(), {n, all.size(1) / s_.head_size, s_.head_size});
    };
    const auto x = rows(x_), normed = rows(normed_), halfway = rows(halfway_), hidden = rows(hidden_);
    const auto q = heads(qkv_).narrow(1, 0, s_.heads), k = heads(qkv_).narrow(1, s_.heads, s_.key_heads);
    const auto v = heads(qkv_).narrow(1, s_.heads + s_.key_heads, s_.key_heads);
    const auto q_and_k = heads(qkv_).narrow(1, 0, s_.heads + s_.key_heads);
    const int64_t pages = s_.tokens / kPageSize;
    const PagedCache<bf16> cache{keys_.view(pages, s_.key_heads, kPageSize, s_.head_size),
                                 values_.view(pages, s_.key_heads, kPageSize, s_.head_size), counting_.view(1, pages)};

    embedding(device_, x, embeddings_, tokens_.view(n));
    rms_norm(device_, normed, x, gains_[0], 1e-5F);
    matmul(device_, rows(qkv_), normed, to_qkv_.transposed());
    rope(device_, q_and_k, q_and_k, counting_.view(n), rotations_);
    write_cache(device_, cache, k, v, sequences_.view(n), counting_.view(n));
    attention(device_, heads(attended_), q, k, v, {starts_.view(2), starts_.view(2)}, {.causal = true});
    matmul_add(device_, halfway, rows(attended_), output_.transposed(), x);
    rms_norm(device_, normed, halfway, gains_[0], 1e-5F);
    matmul_gated(device_, hidden, normed, gate_.transposed(), up_.transposed());
    matmul_add(device_, x, hidden, down_.transposed(), halfway);
    cap.launch(device_, {tw::ceil_div(n, 4)}, x, 30.0F);
  }

  std::uint32_t run(int64_t n) const {
    starts_.upload({0, static_cast<int32_t>(n)});
    prefill(n);
    std::uint32_t hash = 0;
    for (const bf16 value : result_.narrow((n - 1) * s_.width, s_.width).download()) hash = 31 * hash + value.bits();
    return hash;
  }

 private:
  Matrix<bf16> activations(int64_t cols) const {
    return device_.allocate<bf16>(s_.tokens * cols).view(s_.tokens, cols);
  }

  /// Only the first rows of a large matrix are not zero, which keeps the start short.
  Matrix<bf16> weights(int64_t rows, int64_t cols) const {
    std::vector<bf16> values(std::min<int64_t>(rows * cols, 1 << 16));
    for (size_t i = 0; i < values.size(); ++i) values[i] = bf16(static_cast<float>(i * i % 251) / 500 - 0.25F);
    const auto all = device_.allocate<bf16>(rows * cols);
    all.narrow(0, values.size()).upload(values);
    return all.view(rows, cols);
  }

  tw::Device device_;
  Sizes s_;
  int64_t queries_ = s_.heads * s_.head_size, key_size_ = s_.key_heads * s_.head_size;
  tw::Buffer<int32_t> counting_, tokens_, sequences_ = device_.allocate<int32_t>(s_.tokens);
  tw::Buffer<int32_t> starts_ = device_.allocate<int32_t>(2);
  tw::Buffer<bf16> keys_ = device_.allocate<bf16>(s_.tokens * key_size_);
  tw::Buffer<bf16> values_ = device_.allocate<bf16>(s_.tokens * key_size_);
  tw::Buffer<bf16> result_ = device_.allocate<bf16>(s_.tokens * s_.width);
  Matrix<float> rotations_ = device_.allocate<float>(s_.tokens * s_.head_size).view(s_.tokens, s_.head_size);
  Matrix<bf16> embeddings_ = weights(kVocabulary, s_.width), gains_ = weights(1, s_.width);
  Matrix<bf16> to_qkv_ = weights(queries_ + 2 * key_size_, s_.width), output_ = weights(s_.width, queries_);
  Matrix<bf16> gate_ = weights(s_.hidden, s_.width), up_ = weights(s_.hidden, s_.width);
  Matrix<bf16> down_ = weights(s_.width, s_.hidden);
  Matrix<bf16> x_ = result_.view(s_.tokens, s_.width), normed_ = activations(s_.width),
               halfway_ = activations(s_.width);
  Matrix<bf16> qkv_ = activations(queries_ + 2 * key_size_), attended_ = activations(queries_);
  Matrix<bf16> hidden_ = activations(s_.hidden);
};

void take_step(const Model& model, const std::string& step) {
  const int64_t n = std::stoll(step.substr(step.find('=') + 1));
  const tw::CompileCounts before = tw::compile_counts();
  const auto start = std::chrono::steady_clock::now();
  if (step.starts_with("prepare=")) {
    const auto kernels = tw::warm_up([&] {
      for (int64_t tokens = 1; tokens <= n; ++tokens) model.prefill(tokens);
    });
    std::printf("%s: %zu kernels", step.c_str(), kernels.size());
  } else {
    std::printf("%s: hash %08x", step.c_str(), model.run(n));
  }
  const tw::CompileCounts after = tw::compile_counts();
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  std::printf(", %d compiled, %d from the disk cache, %.1f ms\n", static_cast<int>(after.compiles - before.compiles),
              static_cast<int>(after.disk_hits - before.disk_hits), time.count());
}

}  // namespace

int main(int argc, char** argv) try {
  const Model model(tw::Device::open("auto"), argc > 1 && std::string(argv[1]) == "8b" ? kLlama3_8B : kTiny);
  for (int i = 2; i < argc; ++i) take_step(model, argv[i]);
} catch (const std::exception& error) {
  std::printf("%s\n", error.what());
  return 1;
}
