// With their own configs, the kernels of a model spill nothing at the sizes that models have.
#include <tilewright/kernels/attention.h>
#include <tilewright/kernels/attention_backward_with.h>
#include <tilewright/kernels/delta_rule.h>
#include <tilewright/kernels/model.h>
#include <tilewright/kernels/quantized.h>
#include <tilewright/kernels/sampling.h>
#include <tilewright/kernels/training.h>
#include <tilewright/warm_up.h>

#include "test/support/ptxas.h"
#include "test/support/unbacked.h"

namespace tw::test {
namespace {

constexpr int64_t kRows = 8;

/// Two kernels run at the very limit of their registers, where ptxas keeps a few words on the stack.
constexpr int kFewWords = 32;

template <class Launches>
void check_spills(int most_bytes, Launches launches) {
  const Device device = Device::open("sim");
  const WarmUp warm_up(WarmUp::Variant::specialized);
  launches(device);
  REQUIRE(!warm_up.wait().empty());
  for (const CompiledKernel& kernel : warm_up.wait()) {
    INFO(kernel.entry());
    CHECK(stack_bytes(kernel.text(Stage::ptx), "sm_90a") <= most_bytes);
  }
}

}  // namespace

TEMPLATE_TEST_CASE("the kernels over a model's width do not spill", "[ptxas]", bf16, float) {
  const int64_t cols = GENERATE(768, 5120, 8192, 12288, 16384);
  CAPTURE(cols);
  const auto matrix = [&] { return unbacked<TestType>(kRows, cols); };
  const auto weight = unbacked<TestType>(cols);
  check_spills(0, [&](const Device& device) {
    kernels::layer_norm(device, matrix(), matrix(), weight, weight);
    kernels::rms_norm(device, matrix(), matrix(), weight);
    kernels::add_rms_norm(device, matrix(), matrix(), matrix(), weight);
    kernels::embedding(device, matrix(), matrix(), unbacked<int32_t>(kRows));
    kernels::quantize_fp8_rows(device, unbacked<f8e4m3>(kRows, cols), unbacked<float>(kRows), matrix());
    kernels::rms_norm_backward(device, matrix(), unbacked<float>(cols), matrix(), matrix(), weight);
  });
  // The statistics of the f64 fallback are two registers more than the widest f32 rows leave.
  check_spills(cols == 16384 && sizeof(TestType) == 4 ? 8 : 0, [&](const Device& device) {
    kernels::layer_norm_backward(device, matrix(), unbacked<float>(cols), unbacked<float>(cols), matrix(), matrix(),
                                 weight);
  });
}

TEST_CASE("the kernels over a vocabulary do not spill", "[ptxas]") {
  const int64_t cols = GENERATE(32000, 50257, 128256);
  CAPTURE(cols);
  const auto logits = unbacked<bf16>(kRows, cols);
  check_spills(0, [&](const Device& device) {
    kernels::sample_greedy(device, unbacked<int32_t>(kRows), logits);
    kernels::cross_entropy(device, unbacked<float>(kRows), logits, logits, unbacked<int32_t>(kRows));
  });
  check_spills(cols == 50257 ? kFewWords : 0, [&](const Device& device) {
    kernels::sample(device, unbacked<int32_t>(kRows), logits, unbacked<int32_t>(kRows), {.top_k = 40, .top_p = 0.9F});
  });
}

TEST_CASE("the kernels of decoding do not spill", "[ptxas]") {
  const auto heads = [] { return unbacked<bf16>(kRows, 32, 128); };
  const auto pages = [] { return unbacked<bf16>(1024, 8, 16, 128); };
  const auto y = unbacked<bf16>(4096), x = unbacked<bf16>(8192);
  check_spills(0, [&](const Device& device) {
    kernels::paged_attention(device, heads(), heads(), {pages(), pages(), unbacked<int32_t>(kRows, 128)},
                             unbacked<int32_t>(kRows));
    for (const int64_t tokens : {4 * kRows, int64_t{4096}})
      kernels::paged_attention(device, unbacked<bf16>(tokens, 32, 128), unbacked<bf16>(tokens, 32, 128),
                               {pages(), pages(), unbacked<int32_t>(kRows, 128)}, unbacked<int32_t>(kRows + 1),
                               unbacked<int32_t>(kRows), {.causal = true});
    kernels::quantized_matvec(device, y, unbacked<kernels::BlockQ4_0>(4096, 256), x);
    kernels::quantized_matvec(device, y, unbacked<kernels::BlockQ4_K>(4096, 32), x);
    kernels::quantized_matvec(device, y, unbacked<kernels::BlockQ8_0>(4096, 256), x);
  });
}

TEST_CASE("the kernels with several dots in their loop do not spill", "[ptxas]") {
  const auto heads = [](int64_t count, int64_t size) { return unbacked<bf16>(4, count, 4096, size); };
  const auto tokens = [] { return unbacked<bf16>(1, 8192, 16, 128); };
  check_spills(0, [&](const Device& device) {
    for (const int64_t size : {64, 128})
      kernels::attention_backward(device, heads(32, size), heads(8, size), heads(8, size), heads(32, size),
                                  heads(32, size), unbacked<float>(4, 32, 4096), heads(32, size), heads(8, size),
                                  heads(8, size), {.causal = true});
    const auto latent = unbacked<bf16>(4096, 1, 64, 576);
    for (const int64_t count : {16, 128})
      kernels::paged_attention(device, unbacked<bf16>(64, count, 512), unbacked<bf16>(64, count, 576),
                               {latent, latent.narrow(3, 0, 512), unbacked<int32_t>(64, 64)}, unbacked<int32_t>(64));
    kernels::gated_delta_rule(device, tokens(), tokens(), tokens(), tokens(), unbacked<float>(1, 8192, 16),
                              unbacked<bf16>(1, 8192, 16));
    for (const int64_t m : {16, 512})
      kernels::quantized_matmul(device, unbacked<bf16>(m, 14336), unbacked<kernels::BlockQ4_0>(14336, 128),
                                unbacked<bf16>(m, 4096), {.tma = true});
  });
}

TEST_CASE("the other steps of a model do not spill", "[ptxas]") {
  const auto hidden = unbacked<bf16>(kRows, 14336);
  const auto heads = unbacked<bf16>(kRows, 40, 128);
  check_spills(0, [&](const Device& device) {
    kernels::swiglu(device, hidden, hidden, unbacked<bf16>(kRows, 14336));
    kernels::gelu(device, hidden, hidden);
    kernels::rope(device, heads, heads, unbacked<int32_t>(kRows), unbacked<float>(4096, 128));
    kernels::adamw(device, unbacked<bf16>(4096), unbacked<float>(4096), unbacked<float>(4096), unbacked<bf16>(4096),
                   {.step = 1});
  });
}

TEST_CASE("attention's backward pass with a score_mod does not spill its tiles", "[ptxas]") {
  check_spills(kFewWords, [](const Device& device) {
    const auto heads = [] { return unbacked<bf16>(4, 32, 4096, 64); };
    kernels::attention_backward_with(
        device, heads(), heads(), heads(), heads(), heads(), unbacked<float>(4, 32, 4096), heads(), heads(), heads(),
        [](Tile<float> score, const kernels::ScorePlace&) { return 20 * tanh(score * 0.05); }, {.causal = true});
  });
}

}  // namespace tw::test
