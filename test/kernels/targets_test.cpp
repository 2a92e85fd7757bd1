// With its default settings, the library fits the GPUs with the least shared memory, and keeps TMA on those that have
// it. Calls with the same plan share a compile, so the sizes aim at each branch of the plans.
#include <tilewright/kernels.h>

#include "test/kernels/operand.h"
#include "test/support/unbacked.h"
#include "tools/tw/library.h"

namespace tw::test {
namespace {

using namespace kernels;

template <class Call>
void check_fits(const char* device_name, Call call) {
  INFO("on " << device_name);
  const Device device = Device::open(device_name);
  const WarmUp warm_up(WarmUp::Variant::specialized);
  CHECK_NOTHROW((call(device), warm_up.wait()));
}

/// The first two have the same shared memory and, but for fp8, the same code. Their sizes lead to different plans.
template <class Call>
void check_all_fit(bool is_fp8, int number, Call call) {
  if (is_fp8 || number % 2 == 0) check_fits("sim:sm_86", call);
  if (is_fp8 || number % 2 == 1) check_fits("sim:sm_89", call);
  if (is_fp8 || number % 2 == 0) check_fits("sim:sm_120", call);
}

const std::vector<std::array<int64_t, 3>> kGemmSizes = [] {
  std::vector<std::array<int64_t, 3>> sizes{
      {17, 4099, 4095}, {100, 300, 4095}, {4099, 4099, 4095}, {32, 4099, 4096}, {4096, 4099, 4096}};
  for (const int64_t m : {16, 32, 128, 512, 4096})
    for (const int64_t n : {48, 1024, 14336}) sizes.push_back({m, n, 4096});
  return sizes;
}();

template <class C, class A, class Call>
void sweep_gemms(Call call) {
  const auto matrix = [](int64_t rows, int64_t cols, bool is_row_major) {
    return is_row_major ? unbacked<A>(rows, cols) : unbacked<A>(cols, rows).transposed();
  };
  for (const auto& [m, n, k] : kGemmSizes)
    for (const int layout : {0, 1, 2}) {
      CAPTURE(m, n, k, layout, name_of(dtype_of<A>));
      const auto c = unbacked<C>(m, n);
      const auto a = matrix(m, k, layout != 2), b = matrix(k, n, layout != 0), other_b = matrix(k, n, layout != 0);
      check_all_fit(std::is_same_v<A, f8e4m3> && layout == 0, layout,
                    [&](const Device& device) { call(device, c, a, b, other_b); });
    }
}

template <class C, class A>
void sweep_matmul(Precision precision = Precision::exact) {
  sweep_gemms<C, A>([&](const Device& device, auto c, auto a, auto b, auto) { matmul(device, c, a, b, precision); });
  sweep_gemms<C, A>([&](const Device& device, auto c, auto a, auto gate, auto up) {
    matmul_gated(device, c, a, gate, up, Activation::relu, precision);
  });
}

template <class T, class Block>
void sweep_quantized() {
  for (int number = 0; const int64_t m : {1, 2, 16, 32, 64, 300, 512})
    for (const int64_t n : {1024, 131072}) {
      CAPTURE(m, n, sizeof(T), sizeof(Block));
      check_all_fit(false, number++, [&](const Device& device) {
        quantized_matmul(device, unbacked<T>(m, n), unbacked<Block>(n, 4096 / Block::kWeights), unbacked<T>(m, 4096));
      });
    }
}

void check_tma_and_wgmma(const CompiledKernel& compiled, bool adds_by_tma) {
  const std::string ptx = compiled.text(Stage::ptx);
  CAPTURE(compiled.remarks());
  const auto has = [&](const char* instruction) { return ptx.find(instruction) != std::string::npos; };
  const std::string ir = compiled.text(Stage::tgpu);
  CHECK(has("d.shared::cluster.global"));
  CHECK(ir.find("tgpu.copy_async", ir.find("} consumers {")) == std::string::npos);
  CHECK((has("wgmma.mma_async") && !has("mma.sync")));
  CHECK(has("cp.reduce.async.bulk") == adds_by_tma);
}

}  // namespace

TEST_CASE("matmuls fit in 99 KiB of shared memory") {
  sweep_matmul<bf16, bf16>();
  sweep_matmul<float, float>();
  sweep_matmul<float, float>(tf32);
  sweep_matmul<bf16, f8e4m3>();
  sweep_matmul<int32_t, int8_t>();
  sweep_matmul<double, double>();
  sweep_gemms<float, bf16>([](const Device& device, auto c, auto a, auto b, auto) { matmul_add(device, c, a, b, c); });
}

TEST_CASE("quantized matmuls fit in 99 KiB of shared memory") {
  sweep_quantized<f16, BlockQ4_K>();
  sweep_quantized<f16, BlockQ4_0>();
  sweep_quantized<bf16, BlockQ8_0>();
  sweep_quantized<float, BlockQ4_K>();
  sweep_quantized<float, BlockQ4_0>();
}

TEMPLATE_TEST_CASE("grouped matmuls fit in 99 KiB of shared memory", "", bf16, float) {
  for (int number = 0; const int64_t rows : {16, 32, 64, 128})
    for (const int64_t k : {4096, 4095}) {
      CAPTURE(rows, k);
      check_all_fit(false, number++, [&](const Device& device) {
        grouped_matmul(device, unbacked<TestType>(8 * rows, k), unbacked<TestType>(8 * rows, k),
                       unbacked<TestType>(8, k, k).transposed(), unbacked<int32_t>(9));
      });
    }
}

TEMPLATE_TEST_CASE("attention fits in 99 KiB of shared memory", "", bf16, float) {
  for (int number = 0; const int64_t size : {64, 112, 127, 128, 208, 256}) {
    CAPTURE(size);
    const auto batch = [&](int64_t length) { return unbacked<TestType>(4, 16, length, size); };
    const auto tokens = [&](int64_t heads) { return unbacked<TestType>(32, heads, size); };
    const auto pages = [&] { return unbacked<TestType>(512, 2, 16, size); };
    check_all_fit(false, number++, [&](const Device& device) {
      attention(device, batch(4096), batch(4096), batch(4096), batch(4096), {.causal = true});
      attention(device, tokens(2), tokens(2), tokens(2), tokens(2), {unbacked<int32_t>(3), unbacked<int32_t>(3)});
      attention(device, batch(1), batch(1), batch(4096), batch(4096));
      attention(device, batch(32), batch(32), batch(4096).narrow(1, 0, 2), batch(4096).narrow(1, 0, 2));
      paged_attention(device, tokens(32), tokens(32), {pages(), pages(), unbacked<int32_t>(32, 16)},
                      unbacked<int32_t>(32));
    });
  }
}

TEMPLATE_TEST_CASE("attention over each format of a cache fits in 99 KiB of shared memory", "", bf16, float, f8e4m3,
                   BlockQ8_0) {
  constexpr int64_t kUnit = std::is_same_v<TestType, BlockQ8_0> ? 32 : 1;
  for (int number = 0; const int64_t size : {64, 128, 256, 576}) {
    CAPTURE(size);
    const int64_t value_size = std::min<int64_t>(size, 512), page_size = number % 2 == 0 ? 64 : 16;
    const auto pages = [&] { return unbacked<TestType>(512, 2, page_size, size / kUnit); };
    const auto keys = pages();
    const PagedCache<TestType> cache{keys, size > 256 ? keys.narrow(3, 0, value_size / kUnit) : pages(),
                                     unbacked<int32_t>(4, 64)};
    const auto attend = [&](const Device& device, int64_t tokens, const AttentionOptions& options) {
      paged_attention(device, unbacked<float>(tokens, 8, value_size), unbacked<float>(tokens, 8, size), cache,
                      unbacked<int32_t>(5), unbacked<int32_t>(4), options);
    };
    const auto all = [&](const Device& device) {
      attend(device, 8, {.causal = true});
      attend(device, 4096, {.causal = true});
      attend(device, 4096, {.mask = unbacked<float>(1, 1, 4096, 4096)});
      paged_attention(device, unbacked<bf16>(4, 8, value_size), unbacked<bf16>(4, 8, size), cache,
                      unbacked<int32_t>(4));
    };
    check_all_fit(false, number++, all);
    if (size > 64) check_fits("sim", all);
  }
}

TEST_CASE("the kernels for 16-bit and fp8 tensor cores fit in 99 KiB of shared memory") {
  for (int number = 0; const int64_t size : {64, 128, 256}) {
    CAPTURE(size);
    const auto x = [&] { return unbacked<bf16>(4, 16, 4096, size); };
    const auto by_token = [&] { return unbacked<bf16>(4, 4096, 16, size); };
    check_all_fit(false, number++, [&](const Device& device) {
      attention_backward(device, x(), x(), x(), x(), x(), unbacked<float>(4, 16, 4096), x(), x(), x(),
                         {.causal = true});
      gated_delta_rule(device, by_token(), by_token(), by_token(), by_token(), unbacked<float>(4, 4096, 16),
                       unbacked<bf16>(4, 4096, 16));
    });
  }
  for (int number = 0; const int64_t m : {2, 32, 4096}) {
    CAPTURE(m);
    const auto y = unbacked<bf16>(m, 14336), x = unbacked<bf16>(m, 4096);
    check_all_fit(false, number++, [&](const Device& device) {
      matmul_block_scaled(device, y, unbacked<f8e4m3>(m, 4096), unbacked<f8e4m3>(14336, 4096).transposed(),
                          unbacked<float>(m, 32), unbacked<float>(32, 112));
      quantized_matmul(device, y, unbacked<BlockQ4_0>(14336, 128), x, {.tma = true});
      grouped_matmul(device, y, x, unbacked<bf16>(8, 14336, 4096).transposed(),
                     Routing{unbacked<int32_t>(9), unbacked<int32_t>(m), unbacked<int32_t>(m), unbacked<float>(m)});
      const auto latent = unbacked<bf16>(4096, 1, m == 2 ? 1 : 64, 576);
      paged_attention(device, unbacked<bf16>(m, 128, 512), unbacked<bf16>(m, 128, 576),
                      {latent, latent.narrow(3, 0, 512), unbacked<int32_t>(m, 64)}, unbacked<int32_t>(m));
    });
  }
}

TEMPLATE_TEST_CASE("row-wise kernels fit in 99 KiB of shared memory", "", bf16, float) {
  for (int number = 0; const int64_t cols : {5632, 8192, 10400, 12400, 16384, 50257}) {
    CAPTURE(cols);
    const auto matrix = [&] { return unbacked<TestType>(4096, cols); };
    const auto row = [&] { return unbacked<TestType>(cols); };
    check_all_fit(false, number++, [&](const Device& device) {
      rms_norm_backward(device, matrix(), unbacked<float>(cols), matrix(), matrix(), row());
      layer_norm_backward(device, matrix(), unbacked<float>(cols), unbacked<float>(cols), matrix(), matrix(), row());
      if (cols < 16384) return;
      softmax(device, matrix(), matrix());
      kernels::cumsum(device, matrix(), matrix());
      kernels::transpose(device, unbacked<TestType>(cols, 4096), matrix());
      masked_mean(device, unbacked<TestType>(4096), matrix(), unbacked<bool>(4096, cols));
      layer_norm(device, matrix(), matrix(), row(), row());
      add_rms_norm(device, matrix(), matrix(), matrix(), row());
      quantize_fp8_rows(device, unbacked<f8e4m3>(4096, cols), unbacked<float>(4096), matrix());
      cross_entropy(device, unbacked<float>(4096), matrix(), matrix(), unbacked<int32_t>(4096));
      sample(device, unbacked<int32_t>(4096), matrix(), unbacked<int32_t>(4096), {.top_k = 40, .top_p = 0.9F});
      sample_rows(device, unbacked<int32_t>(4096), matrix(), unbacked<int64_t>(4096), unbacked<int32_t>(4096));
      penalize(device, matrix(), matrix(), unbacked<int32_t>(4096, 64), unbacked<int32_t>(4096), {});
      top_log_probabilities(device, unbacked<float>(4096, 5), unbacked<int32_t>(4096, 5), matrix());
      route_experts(device, unbacked<int32_t>(8, 8), unbacked<float>(8, 8), unbacked<TestType>(8, 4096));
    });
  }
}

TEST_CASE("the plans for 99 KiB of shared memory give the right result") {
  const Device device = Device::open(GENERATE("sim:sm_86", "sim:sm_89", "sim:sm_120"));
  Table a = random_table(20, 1024), b = random_table(1024, 40, 2);
  for (Table* table : {&a, &b})
    for (double& value : table->values) value = std::round(value);
  const cli::Expected product = reference::matmul(a, b, false);
  const Operand<f8e4m3> a8(device, a), b8(device, b, Layout::column_major);
  const Operand<bf16> a16(device, a), b16(device, b, Layout::column_major), c(device, 20, 40);
  matmul(device, c.matrix(), a8.matrix(), b8.matrix(), Precision::exact);
  c.expect(product);
  matmul_gated(device, c.matrix(), a16.matrix(), b16.matrix(), b16.matrix(), Activation::none);
  Table squares = product.exact;
  for (double& value : squares.values) value *= value;
  c.expect({squares, scaled(squares, 0x1p-23)});
}

TEST_CASE("kernels that check their offsets still load by TMA") {
  const Device device = Device::open("sim");
  const auto tokens = [] { return unbacked<bf16>(16384, 16, 128); };
  const WarmUp warm_up(WarmUp::Variant::specialized);
  attention(device, tokens(), tokens(), tokens(), tokens(), {unbacked<int32_t>(5), unbacked<int32_t>(5)});
  grouped_matmul(device, unbacked<bf16>(8192, 4096), unbacked<bf16>(8192, 4096), unbacked<bf16>(8, 4096, 4096),
                 unbacked<int32_t>(9));
  std::vector<CompiledKernel> compiled = warm_up.wait();
  // The grouped matmul has a kernel that lists its tiles.
  REQUIRE(std::erase_if(compiled, [](const CompiledKernel& kernel) { return kernel.entry() == "plan_routing"; }) == 1);
  REQUIRE(compiled.size() == 2);
  for (const CompiledKernel& kernel : compiled) {
    const std::string ptx = kernel.text(Stage::ptx);
    CAPTURE(kernel.entry(), kernel.remarks());
    CHECK(ptx.find("d.shared::cluster.global") != std::string::npos);
    CHECK(ptx.find("cp.async.cg") == std::string::npos);
    CHECK(ptx.find("wgmma.mma_async") != std::string::npos);
  }
}

TEST_CASE("the 144 bytes of a row of Q4_0 weights are not cut into narrow boxes") {
  const cli::LibraryKernel& kernel = cli::find_kernel("quantized_matmul");
  const cli::Settings settings = cli::parse_settings(kernel, {"n=14336", "k=4096", "tma=1"});
  CHECK_THAT(cli::compile(kernel, settings, "sm_90a").text(Stage::tgpu),
             Catch::Contains("x i32, order = [1, 0], panel = 36>"));
}

TEST_CASE("the kernels with several dots in their loop load by TMA, and use only wgmma") {
  const auto [name, settings] = GENERATE(table<std::string, std::vector<std::string>>({
      {"attention_backward", {"heads=32", "key_heads=8", "n=4096"}},
      {"packed_attention_backward", {"heads=16", "key_heads=16", "n=4096", "head_size=64"}},
      {"packed_attention_backward", {"heads=16", "key_heads=4", "n=4096"}},
      {"matmul_block_scaled", {"m=4096", "n=4096", "k=7168"}},
      {"grouped_matmul_block_scaled", {"m=16384", "n=4096", "k=7168"}},
      {"quantized_matmul", {"m=2", "n=14336", "k=4096", "tma=1"}},
      {"quantized_matmul", {"m=512", "n=14336", "k=4096", "format=q4_k", "tma=1"}},
      {"gated_delta_rule", {"heads=16", "key_heads=16", "n=8192"}},
  }));
  const cli::LibraryKernel& kernel = cli::find_kernel(name);
  const CompiledKernel compiled = cli::compile(kernel, cli::parse_settings(kernel, settings), "sm_90a");
  CAPTURE(name, settings);
  check_tma_and_wgmma(compiled, /*adds_by_tma=*/name.ends_with("backward"));
}

TEST_CASE("MLA decoding loads by TMA, and uses only wgmma") {
  const WarmUp warm_up(WarmUp::Variant::specialized);
  const auto latent = unbacked<bf16>(4096, 1, 64, 576);
  kernels::paged_attention(Device::open("sim"), unbacked<bf16>(64, 128, 512), unbacked<bf16>(64, 128, 576),
                           {latent, latent.narrow(3, 0, 512), unbacked<int32_t>(64, 64)}, unbacked<int32_t>(64));
  const std::vector<CompiledKernel> compiled = warm_up.wait();
  REQUIRE(compiled.size() == 1);
  check_tma_and_wgmma(compiled.front(), /*adds_by_tma=*/false);
}

}  // namespace tw::test
