// Decoding with multi-head latent attention: a paged cache whose values are the start of its keys.
#include "test/kernels/attention/paging.h"
#include "test/kernels/attention/problem.h"

namespace tw::test {
namespace {

using Catch::Contains;
using kernels::Config;

constexpr Config kSmallTiles{.tile_rows = 16, .tile_cols = 16, .warps = 4};

struct Latent {
  int64_t heads, latent_size, rope_size, page_size;
  std::vector<int64_t> lengths;
  float scale = 0.125F;
  /// Makes every score a multiple of this, from a few values that tie.
  double tied_scores = 0;
  /// The number of a page that each sequence lacks.
  int64_t missing_page = -1;
};

template <class T>
void check(const Latent& latent, const Config& config = {}, Layout layout = Layout::dense) {
  CAPTURE(latent.heads, latent.latent_size, latent.page_size, latent.lengths, latent.tied_scores, config.splits);
  const int64_t sequences = std::ssize(latent.lengths), size = latent.latent_size + latent.rope_size,
                page_size = latent.page_size;
  Attention problem{
      latent.heads,      1, size, std::vector<int64_t>(sequences, 1), latent.lengths, {.scale = latent.scale},
      latent.latent_size};
  problem.change = [&](double score, int64_t, int64_t, int64_t, int64_t key) {
    return key / page_size == latent.missing_page ? -INFINITY : score;
  };
  Table q = q_of(problem), k = k_of(problem), v{k.rows, latent.latent_size};
  if (latent.tied_scores != 0) {
    for (int64_t i = 0; i < std::ssize(q.values); ++i) q.values[i] = i % size == size - 1 ? latent.tied_scores : 0;
    for (int64_t row = 0; row < k.rows; ++row) k(row, size - 1) = static_cast<double>(row % 3 + 1);
  }
  for (int64_t row = 0; row < k.rows; ++row) std::copy_n(&k(row, 0), v.cols, &v(row, 0));
  Paging paging(latent.lengths, page_size);
  const Table cache = paging.scattered(k);
  // No page after a sequence's last may be looked at.
  for (int64_t s = 0; s < sequences; ++s)
    for (int64_t number = 0; number < paging.width; ++number) {
      int32_t& page = paging.table[s * paging.width + number];
      page = number * page_size >= latent.lengths[s] ? INT32_MAX : number == latent.missing_page ? -1 : page;
    }
  const cli::Expected expected = problem.expected(q, k, v, dtype_of<T>);
  on_each_device([&](Device device) {
    const Operand<T> queries(device, q, layout), tokens(device, cache, layout),
        out(device, sequences, expected.exact.cols, layout);
    const auto page_table = device.upload(paging.table),
               lengths = device.upload(std::vector<int32_t>(latent.lengths.begin(), latent.lengths.end()));
    const auto keys = by_batch(tokens, paging.pages(), 1);
    kernels::paged_attention(device, by_token(out, latent.heads), by_token(queries, latent.heads),
                             {keys, keys.narrow(3, 0, latent.latent_size), page_table.view(sequences, paging.width)},
                             lengths.view(sequences), {.scale = latent.scale}, config);
    out.expect(expected);
  });
}

}  // namespace

TEST_CASE("MLA takes DeepSeek's sizes, with its own tiles") {
  check<bf16>({70, 512, 64, 64, {140}, 0.04F}, {.splits = 1});
  check<f16>({16, 512, 64, 64, {130, 1}, 0.04F});
}

TEST_CASE("MLA takes any pages, lengths, strides and splits") {
  check<f16>({20, 256, 16, 32, {75, 0, 32, 5}}, {.tile_rows = 16, .tile_cols = 16, .splits = 3});
  check<bf16>({3, 260, 5, 1, {37, 2}, -0.25F}, kSmallTiles, Layout::padded);
  check<f16>({3, 256, 8, 7, {40}}, kSmallTiles, Layout::backward);
  for (const int64_t page_size : {5, 16})
    check<f16>(
        {.heads = 2, .latent_size = 256, .rope_size = 16, .page_size = page_size, .lengths = {40}, .missing_page = 1},
        kSmallTiles);
}

TEST_CASE("MLA takes huge, tiny and tied scores") {
  for (const double size : {0x1p-60, 0x1p14, -0x1p20, 0x1p60})
    for (const int splits : {1, 2})
      check<bf16>({2, 256, 16, 16, {45}, 0.0883F, size}, {.tile_rows = 16, .tile_cols = 16, .splits = splits});
}

TEST_CASE("MLA says what is wrong with its arguments", "[faults]") {
  on_each_device([&](Device device) {
    const Operand<f16> q(device, random_table(1, 272)), cache(device, random_table(32, 272)), out(device, 1, 256);
    const auto run = [&](int32_t page, int32_t length, int64_t latent_size = 256) {
      const auto table = device.upload(std::vector{0, page}), lengths = device.upload(std::vector{length});
      const auto keys = by_batch(cache, 2, 1);
      kernels::paged_attention(device, by_token(out, 1).narrow(2, 0, latent_size), by_token(q, 1),
                               {keys, keys.narrow(3, 0, latent_size), table.view(1, 2)}, lengths.view(1), {},
                               kSmallTiles);
      device.synchronize();
    };
    CHECK_THROWS_WITH(run(2, 20), Contains("is on page 2, outside a cache of 2 pages"));
    CHECK_THROWS_WITH(run(1, 33), Contains("has length 33, but its page table holds 32"));
    CHECK_THROWS_WITH(run(1, 20, 0), Contains("a head has 1 to 512 elements, not 0"));
  });
}

}  // namespace tw::test
