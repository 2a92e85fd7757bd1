// Outputs that overlap an input, another output or themselves.
#include <tilewright/kernels.h>

#include <map>
#include <random>
#include <set>

#include "test/kernels/operand.h"

namespace tw::test {
namespace {

using Catch::Contains;
using kernels::detail::expect_no_overlap;

alignas(8) std::array<char, 4096> arena;

template <class T>
TensorRef<T, 3> random_view(std::mt19937& random) {
  const auto size = [&] { return static_cast<int64_t>(random() % 4 + 1); };
  const auto stride = [&] { return static_cast<int64_t>(random() % 61) - 30; };
  return {reinterpret_cast<T*>(arena.data() + arena.size() / 2) + random() % 40,
          {size(), size(), size()},
          {stride(), stride(), stride()}};
}

template <class T>
std::multiset<const char*> bytes_of(const TensorRef<T, 3>& view) {
  std::multiset<const char*> bytes;
  for (int64_t i = 0; i < view.size(0); ++i)
    for (int64_t j = 0; j < view.size(1); ++j)
      for (int64_t k = 0; k < view.size(2); ++k)
        for (size_t byte = 0; byte < sizeof(T); ++byte)
          bytes.insert(reinterpret_cast<const char*>(view.data() + i * view.stride(0) + j * view.stride(1) +
                                                     k * view.stride(2)) +
                       byte);
  return bytes;
}

template <class Call>
std::string error_of(Call call) {
  try {
    call();
  } catch (const LaunchError& error) {
    return error.what();
  }
  return "";
}

/// Hands out views that lie apart, except that two of them start 4 bytes from each other.
class Placer {
 public:
  Placer(const Buffer<char>& memory, int first, int second) : memory_(memory), first_(first), second_(second) {}

  template <class T = float, class... Sizes>
  auto at(int number, Sizes... sizes) const {
    const int offset = number == second_ ? first_ * kSpacing + 4 : number * kSpacing;
    return view(reinterpret_cast<T*>(memory_.data() + offset), sizes...);
  }

  static constexpr int kSpacing = 1024;

 private:
  Buffer<char> memory_;
  int first_, second_;
};

/// Moves each of a call's views onto each of its outputs, which are numbered first.
template <class Call>
void check_every_pair(const char* name, int outputs, int views, Call call) {
  const auto memory = Device::open("interp").allocate<char>(size_t{12} * Placer::kSpacing);
  for (int out = 0; out < outputs; ++out)
    for (int other = out + 1; other < views; ++other) {
      CAPTURE(name, out, other);
      CHECK_THAT(error_of([&] { call(Placer(memory, out, other)); }), Contains(name) && Contains("overlaps"));
    }
}

}  // namespace

TEST_CASE("the overlap check agrees with a list of every byte") {
  std::mt19937 random(1);
  std::map<std::string, int> outcomes;
  for (int i = 0; i < 4000; ++i) {
    const auto out = random_view<int32_t>(random);
    const auto in = random_view<int16_t>(random);
    const auto written = bytes_of(out), read = bytes_of(in);
    const bool repeats = std::ranges::adjacent_find(written) != written.end();
    const bool shares = std::ranges::any_of(read, [&](const char* byte) { return written.contains(byte); });
    const std::string expected = repeats ? "`out` overlaps itself" : shares ? "`out` overlaps `in`" : "";
    const std::string error = error_of([&] { expect_no_overlap("f", {{"out", out}}, {{"in", in}}); });
    ++outcomes[expected];
    if (expected.empty() ? !error.empty() : error.find(expected) == std::string::npos)
      FAIL("case " << i << " should give '" << expected << "', but gave '" << error << "'");
  }
  for (const auto& [outcome, count] : outcomes) CHECK(count > 300);
}

TEST_CASE("the overlap check decides large interleaved views") {
  constexpr int64_t kRows = 1 << 24, kPitch = 6144;
  auto* const base = reinterpret_cast<float*>(arena.data());
  const auto check = [](const auto& out, const auto& in) {
    return error_of([&] { expect_no_overlap("f", {{"out", out}}, {{"in", in}}); });
  };
  const auto fused = view(base, kRows, kPitch);
  CHECK(check(fused.narrow(1, 0, 4096), fused.narrow(1, 4096, 1024)).empty());
  CHECK_THAT(check(fused.narrow(1, 0, 4097), fused.narrow(1, 4096, 1024)), Contains("overlaps"));
  CHECK(check(view(base, {kRows, kPitch / 2}, {kPitch, 2}), view(base + 1, {kRows, kPitch / 2}, {kPitch, 2})).empty());
  CHECK(check(view(base, {kRows, 100}, {4 * kPitch, 1}), view(base + kPitch, {kRows, 100}, {6 * kPitch, 1})).empty());
  CHECK(check(fused.narrow(1, 0, 64).transposed(), fused.narrow(1, 64, 64)).empty());
}

TEST_CASE("interleaved views and the same view give the right result") {
  on_each_device([&](Device device) {
    const auto x = device.upload(std::vector<float>{1, 2, 3, 4, -5, 6});
    const auto even = x.view({3}, {2}), odd = x.narrow(1).view({3}, {2});
    kernels::relu_add(device, even, even, odd);
    CHECK(x.download() == std::vector<float>{3, 2, 7, 4, 1, 6});
    // The stride of a single row does not matter.
    kernels::relu_add(device, x.view(1, 6), x.view({1, 6}, {0, 1}), x.view(1, 6));
    kernels::transpose(device, x.view(6, 1), x.view(1, 6));
    CHECK(x.download() == std::vector<float>{6, 4, 14, 8, 2, 12});
  });
}

TEST_CASE("another view of the same memory is not in place") {
  const Device device = Device::open("interp");
  const auto x = device.allocate<float>(16), y = device.allocate<float>(16);
  const auto square = x.view(4, 4), other = y.view(4, 4);
  CHECK_THROWS_WITH(kernels::copy(device, square, square.transposed()), Contains("pass the same view"));
  CHECK_THROWS_WITH(kernels::relu_add(device, square, square, x.view({4, 4}, {0, 1})), Contains("`out` overlaps `y`"));
  CHECK_THROWS_WITH(kernels::matmul_add(device, square, other, other, square.transposed()), Contains("`addend`"));
  CHECK_THROWS_WITH(kernels::softmax(device, x.view({4, 4}, {3, 1}), other), Contains("`out` overlaps itself"));
  CHECK_THROWS_WITH(kernels::rope_table(device, x.view({4, 4}, {0, 1})), Contains("`table` overlaps itself"));
}

TEST_CASE("every function checks each output against each other view") {
  using namespace kernels;
  using Int = int32_t;
  const Device d = Device::open("interp");
  const auto m = [](const Placer& p, int number) { return p.at(number, 4, 4); };
  const auto v = [](const Placer& p, int number) { return p.at(number, 4); };
  const auto ints = [](const Placer& p, int number) { return p.at<Int>(number, 4); };
  const auto heads = [](const Placer& p, int number) { return p.at(number, 4, 1, 4); };
  const auto pages = [](const Placer& p, int number) { return p.at(number, 1, 1, 4, 4); };
#define CHECK_PAIRS(function, outputs, views, ...) \
  check_every_pair(#function, outputs, views, [&](const Placer& p) { kernels::function(d, __VA_ARGS__); })
  CHECK_PAIRS(copy, 1, 2, m(p, 0), m(p, 1));
  CHECK_PAIRS(copy, 1, 2, v(p, 0), v(p, 1));
  CHECK_PAIRS(transpose, 1, 2, m(p, 0), m(p, 1));
  CHECK_PAIRS(relu_add, 1, 3, m(p, 0), m(p, 1), m(p, 2));
  CHECK_PAIRS(softmax, 1, 2, m(p, 0), m(p, 1));
  CHECK_PAIRS(cumsum, 1, 2, m(p, 0), m(p, 1));
  CHECK_PAIRS(masked_mean, 1, 3, v(p, 0), m(p, 1), p.at<bool>(2, 4, 4));
  CHECK_PAIRS(layer_norm, 1, 4, m(p, 0), m(p, 1), v(p, 2), v(p, 3));
  CHECK_PAIRS(rms_norm, 1, 3, m(p, 0), m(p, 1), v(p, 2));
  CHECK_PAIRS(add_rms_norm, 2, 4, m(p, 0), m(p, 1), m(p, 2), v(p, 3));
  CHECK_PAIRS(rms_norm_backward, 2, 5, m(p, 0), v(p, 1), m(p, 2), m(p, 3), v(p, 4));
  CHECK_PAIRS(layer_norm_backward, 3, 6, m(p, 0), v(p, 1), v(p, 2), m(p, 3), m(p, 4), v(p, 5));
  CHECK_PAIRS(rope, 1, 4, heads(p, 0), heads(p, 1), ints(p, 2), m(p, 3));
  CHECK_PAIRS(swiglu, 1, 3, m(p, 0), m(p, 1), m(p, 2));
  CHECK_PAIRS(gelu, 1, 2, m(p, 0), m(p, 1));
  CHECK_PAIRS(embedding, 1, 3, m(p, 0), m(p, 1), ints(p, 2));
  CHECK_PAIRS(quantize_fp8, 1, 2, p.at<f8e4m3>(0, 4, 4), m(p, 1), 1.0F);
  CHECK_PAIRS(quantize_fp8_rows, 2, 3, p.at<f8e4m3>(0, 4, 4), v(p, 1), m(p, 2));
  CHECK_PAIRS(sample_greedy, 1, 2, ints(p, 0), m(p, 1));
  CHECK_PAIRS(sample, 1, 3, ints(p, 0), m(p, 1), ints(p, 2), {});
  CHECK_PAIRS(cross_entropy, 1, 3, v(p, 0), m(p, 1), ints(p, 2));
  CHECK_PAIRS(cross_entropy, 2, 4, v(p, 0), m(p, 1), m(p, 2), ints(p, 3));
  CHECK_PAIRS(adamw, 3, 4, v(p, 0), v(p, 1), v(p, 2), v(p, 3), {.step = 1});
  CHECK_PAIRS(adamw_capturable, 4, 6, v(p, 0), v(p, 1), v(p, 2), p.at<int64_t>(3, 1), v(p, 4), p.at(5, 1));
  CHECK_PAIRS(matmul, 1, 3, m(p, 0), m(p, 1), m(p, 2));
  CHECK_PAIRS(matmul_bias, 1, 4, m(p, 0), m(p, 1), m(p, 2), v(p, 3));
  CHECK_PAIRS(matmul_add, 1, 4, m(p, 0), m(p, 1), m(p, 2), m(p, 3));
  CHECK_PAIRS(matmul_gated, 1, 4, m(p, 0), m(p, 1), m(p, 2), m(p, 3));
  CHECK_PAIRS(matmul_scaled, 1, 5, m(p, 0), m(p, 1), m(p, 2), v(p, 3), v(p, 4));
  CHECK_PAIRS(grouped_matmul, 1, 4, m(p, 0), m(p, 1), p.at(2, 3, 4, 4), ints(p, 3));
  CHECK_PAIRS(quantized_matvec, 1, 3, v(p, 0), p.at<BlockQ8_0>(1, 4, 1), p.at(2, 32));
  CHECK_PAIRS(quantized_matmul, 1, 3, m(p, 0), p.at<BlockQ8_0>(1, 4, 1), p.at(2, 4, 32));
  CHECK_PAIRS(attention, 1, 4, pages(p, 0), pages(p, 1), pages(p, 2), pages(p, 3));
  CHECK_PAIRS(attention, 1, 6, heads(p, 0), heads(p, 1), heads(p, 2), heads(p, 3), {ints(p, 4), ints(p, 5)});
  CHECK_PAIRS(paged_attention, 1, 6, heads(p, 0), heads(p, 1), {pages(p, 2), pages(p, 3), p.at<Int>(4, 4, 1)},
              ints(p, 5));
  CHECK_PAIRS(write_cache, 2, 7, {pages(p, 0), pages(p, 1), p.at<Int>(2, 4, 1)}, heads(p, 3), heads(p, 4), ints(p, 5),
              ints(p, 6));
  const auto halves = [](const Placer& p, int number) { return p.at<f16>(number, 1, 4, 4, 4); };
  const auto fp8s = [](const Placer& p, int number) { return p.at<f8e4m3>(number, 4, 4); };
  CHECK_PAIRS(attention, 2, 5, pages(p, 0), p.at(1, 1, 1, 4), pages(p, 2), pages(p, 3), pages(p, 4));
  CHECK_PAIRS(attention_backward, 3, 9, halves(p, 0), halves(p, 1), halves(p, 2), halves(p, 3), halves(p, 4),
              p.at(5, 1, 4, 4), halves(p, 6), halves(p, 7), halves(p, 8));
  CHECK_PAIRS(grouped_matmul, 1, 7, m(p, 0), m(p, 1), p.at(2, 3, 4, 4),
              Routing{ints(p, 3), ints(p, 4), ints(p, 5), v(p, 6)});
  CHECK_PAIRS(matmul_block_scaled, 1, 5, p.at<f16>(0, 4, 4), fp8s(p, 1), fp8s(p, 2), p.at(3, 4, 1), p.at(4, 1, 1));
  CHECK_PAIRS(grouped_matmul_block_scaled, 1, 6, p.at<f16>(0, 4, 4), fp8s(p, 1), p.at<f8e4m3>(2, 3, 4, 4),
              p.at(3, 4, 1), p.at(4, 3, 1, 1), {ints(p, 5)});
  CHECK_PAIRS(gated_delta_rule, 2, 8, halves(p, 0), halves(p, 2), halves(p, 3), halves(p, 4), p.at(5, 1, 4, 4),
              p.at<f16>(6, 1, 4, 4), {p.at(7, 1, 4, 4, 4), p.at(1, 1, 4, 4, 4)});
#undef CHECK_PAIRS
}

}  // namespace tw::test
