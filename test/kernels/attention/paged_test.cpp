#include "test/kernels/attention/paging.h"
#include "test/kernels/attention/problem.h"

namespace tw::test {
namespace {

using kernels::Config;

struct Setting {
  int64_t page_size = 16;
  Config config = {};
  Layout layout = Layout::dense;
  /// Entries of the page table to change once the cache is filled.
  std::vector<std::pair<size_t, int32_t>> entries = {};
};

Attention decoding(int64_t heads, int64_t key_heads, int64_t head_size, const std::vector<int64_t>& lengths,
                   const kernels::AttentionOptions& options = {}) {
  return {heads, key_heads, head_size, std::vector<int64_t>(lengths.size(), 1), lengths, options};
}

template <class T, class... Change>
void check(const Attention& problem, const Setting& setting = {}, Change... change) {
  CAPTURE(problem.head_size, problem.keys, problem.options.window, setting.page_size, setting.config.splits);
  const cli::Expected expected = expected_of<T>(problem);
  Paging paging(problem.keys, setting.page_size);
  const Table all_keys = paging.scattered(k_of(problem)), all_values = paging.scattered(v_of(problem));
  for (const auto& [entry, page] : setting.entries) paging.table[entry] = page;
  const int64_t batch = std::ssize(problem.keys);
  on_each_device([&](Device device) {
    const Operand<T> q(device, q_of(problem), setting.layout), out(device, batch, expected.exact.cols, setting.layout);
    const Operand<T> keys(device, all_keys, setting.layout), values(device, all_values, setting.layout);
    const auto table = device.upload(paging.table);
    const auto lengths = device.upload(std::vector<int32_t>(problem.keys.begin(), problem.keys.end()));
    const kernels::PagedCache<T> cache{by_batch(keys, paging.pages(), problem.key_heads),
                                       by_batch(values, paging.pages(), problem.key_heads),
                                       table.view(batch, paging.width)};
    const auto run = [&](const auto&... views) {
      if constexpr (sizeof...(change) == 0)
        kernels::paged_attention(device, views..., problem.options, setting.config);
      else
        kernels::paged_attention_with(device, views..., change..., problem.options, setting.config);
    };
    run(by_token(out, problem.heads), by_token(q, problem.heads), cache, lengths.view(batch));
    out.expect(expected);
  });
}

template <class T>
void check_write(int64_t heads, int64_t head_size, int64_t page_size, Layout layout) {
  Paging paging({5, 0, 19}, page_size);
  const Table k = random_table(24 + 5, heads * head_size, 1), v = random_table(24 + 5, heads * 8, 2);
  const cli::Expected all_keys{paging.scattered(k)}, all_values{paging.scattered(v)};
  // Five tokens of padding.
  const auto beyond = static_cast<int32_t>(paging.width * page_size);
  paging.table[paging.width] = -1;
  paging.sequences.insert(paging.sequences.end(), {-1, 3, 0, -1, 1});
  paging.positions.insert(paging.positions.end(), {0, -1, -1, beyond, 0});
  on_each_device([&](Device device) {
    const Operand<T> keys(device, paging.blank(k.cols), layout), values(device, paging.blank(v.cols), layout);
    const Operand<T> new_keys(device, k, layout), new_values(device, v, layout);
    const auto table = device.upload(paging.table);
    const auto sequences = device.upload(paging.sequences), positions = device.upload(paging.positions);
    const kernels::PagedCache<T> cache{by_batch(keys, paging.pages(), heads), by_batch(values, paging.pages(), heads),
                                       table.view(3, paging.width)};
    kernels::write_cache(device, cache, by_token(new_keys, heads), by_token(new_values, heads), sequences.view(k.rows),
                         positions.view(k.rows));
    keys.expect(all_keys);
    values.expect(all_values);
  });
}

}  // namespace

TEST_CASE("write_cache puts each token in its place, and drops padding") {
  check_write<bf16>(2, 128, 16, Layout::dense);
  check_write<f16>(11, 5, 3, Layout::padded);
  check_write<float>(1, 8, 1, Layout::backward);
}

TEST_CASE("paged attention takes every usual head size, with its own tiles") {
  check<bf16>(decoding(8, 2, 128, {200, 1}));
  check<f16>(decoding(2, 2, 64, {130}), {.page_size = 128});
  check<f16>(decoding(7, 1, 80, {70, 0}));
  check<bf16>(decoding(3, 1, 96, {70}), {.page_size = 1});
  check<bf16>(decoding(2, 1, 256, {70}));
  check<float>(decoding(4, 2, 64, {70}));
}

TEST_CASE("paged attention gives the same for any number of splits") {
  const Attention problem = decoding(4, 2, 16, {300, 0, 17, 64});
  for (const int splits : {1, 3, 8}) check<f16>(problem, {.config = {.tile_cols = 32, .splits = splits}});
}

TEST_CASE("paged attention takes any strides, pages and groups") {
  Attention problem = decoding(40, 2, 24, {75, 9});
  problem.value_size = 10;
  check<f16>(problem, {.page_size = 7, .layout = Layout::padded});
  check<float>(decoding(2, 1, 5, {75}), {.page_size = 3, .layout = Layout::backward});
}

TEST_CASE("paged attention takes a window and a score_mod") {
  for (const int64_t window : {1, 77}) check<bf16>(decoding(2, 1, 16, {200, 30}, {.window = window}));
  Attention problem = decoding(4, 2, 16, {90, 33});
  problem.change = capped_alibi_at_8;
  check<f16>(problem, {}, bind(capped_alibi, 8.0F));
}

TEST_CASE("keys on a negative page are masked") {
  Attention problem = decoding(2, 1, 16, {100});
  problem.change = [](double score, int64_t, int64_t, int64_t, int64_t key) {
    return key / 16 == 0 || key / 16 == 5 ? -INFINITY : score;
  };
  check<f16>(problem, {.entries = {{0, -1}, {5, -7}}});
}

TEST_CASE("entries of the page table that no query needs may hold anything") {
  for (const int64_t page_size : {16, 5})
    check<f16>(
        decoding(2, 1, 16, {100}, {.window = 20}),
        {.page_size = page_size, .entries = {{80 / page_size - 1, 1 << 30}, {ceil_div(100, page_size), 1 << 30}}});
}

TEST_CASE("a sequence, position, length or page beyond its table is reported") {
  on_each_device([&](Device device) {
    const Operand<f16> keys(device, 2 * 4, 16), values(device, 2 * 4, 16), x(device, 1, 16), out(device, 1, 16);
    const auto table = device.upload(std::vector{0, 2}),
               numbers = device.upload(std::vector{0, 1, 2, 3, 4, 5, 6, 7, 8, 9});
    const auto just = [&](int number) { return numbers.narrow(number, 1).view(1); };
    const kernels::PagedCache<f16> cache{by_batch(keys, 2, 1), by_batch(values, 2, 1), table.view(1, 2)};
    const auto write = [&](int sequence, int position) {
      kernels::write_cache(device, cache, by_token(x, 1), by_token(x, 1), just(sequence), just(position));
      device.synchronize();
    };
    const auto attend = [&](int length) {
      kernels::paged_attention(device, by_token(out, 1), by_token(x, 1), cache, just(length));
      device.synchronize();
    };
    using Catch::Contains;
    CHECK_THROWS_WITH(write(1, 0), Contains("sequence 1 is outside a page table of 1"));
    CHECK_THROWS_WITH(write(0, 8), Contains("position 8 of sequence 0 is outside a page table that holds 8"));
    CHECK_THROWS_WITH(write(0, 4), Contains("is on page 2, outside a cache of 2"));
    CHECK_THROWS_WITH(attend(9), Contains("has length 9, but its page table holds 8"));
    CHECK_THROWS_WITH(attend(5), Contains("is on page 2, outside a cache of 2"));
    CHECK_NOTHROW(attend(4));
  });
}

TEST_CASE("the functions on a cache say what is wrong with their arguments") {
  const Device device = Device::open("interp");
  const auto pages = view<f16>(nullptr, 9, 2, 16, 32);
  const kernels::PagedCache<f16> cache{pages, pages, view<int32_t>(nullptr, 3, 4)};
  const auto q = view<f16>(nullptr, 3, 4, 32);
  const auto three = view<int32_t>(nullptr, 3);
  using Catch::Contains;
  CHECK_THROWS_WITH(kernels::paged_attention(device, q, q, cache, three.narrow(0, 0, 2)), Contains("`lengths`"));
  CHECK_THROWS_WITH(kernels::paged_attention(device, q, q, {pages, pages.narrow(2, 0, 8), cache.page_table}, three),
                    Contains("`cache.values` has sizes [9, 2, 8, 32]"));
  CHECK_THROWS_WITH(kernels::write_cache(device, cache, q, q, three, three), Contains("`k` has sizes [3, 4, 32]"));
  const auto buffer = device.allocate<f16>(size_t{9} * 2 * 16 * 32);
  CHECK_THROWS_WITH(kernels::paged_attention(device, buffer.view(3, 4, 32), q,
                                             {pages, buffer.view(9, 2, 16, 32), cache.page_table}, three),
                    Contains("`out` overlaps `cache.values`"));
}

}  // namespace tw::test
