// Attention for any mix of query lengths, in every format of a cache and with every option.
#include <tilewright/kernels/quantized.h>
#include <tilewright/warm_up.h>

#include "test/kernels/attention/paging.h"
#include "test/kernels/attention/problem.h"
#include "test/kernels/tables.h"
#include "test/support/unbacked.h"

namespace tw::test {
namespace {

using Catch::Contains;
using kernels::BlockQ8_0;
using kernels::Config;

constexpr Config kSmallTiles{.tile_rows = 32, .tile_cols = 16, .warps = 2};
constexpr float kKeyScale = 0.25F, kValueScale = 2;

struct Setting {
  int64_t page_size = 16;
  Config config = {};
  Layout layout = Layout::dense;
  /// Entries of the page table to change once the cache is filled.
  std::vector<std::pair<size_t, int32_t>> entries = {};
  /// Calls the form for decoding.
  bool has_single_queries = false;
  /// Passes `problem.change` as a mask, which needs it to be a sum.
  bool has_mask = false;
};

/// One side of a cache on a device, as [pages, key heads, page size, head size].
template <class Stored>
class Pages {
 public:
  Pages(const Device& device, const Table& rows, Layout layout, float scale)
      : operand_(device, std::is_same_v<Stored, f8e4m3> ? scaled(rows, 1 / scale) : rows, layout) {}
  TensorRef<Stored, 4> view(int64_t pages, int64_t heads) const { return by_batch(operand_, pages, heads); }

 private:
  Operand<Stored> operand_;
};

/// Neighbouring blocks have different scales. Unused places have a scale of NaN.
template <>
class Pages<BlockQ8_0> {
 public:
  Pages(const Device& device, const Table& rows, Layout layout, float)
      : rows_(rows.rows), blocks_(rows.cols / 32), first_(layout == Layout::dense ? 0 : 1) {
    std::vector<BlockQ8_0> all(first_ + rows_ * blocks_);
    for (int64_t i = 0; i < rows_ * blocks_; ++i) {
      const double scale = std::isnan(rows.values[32 * i]) ? NAN : 0.25 / (1 << i % 3);
      all[first_ + i].scale = f16(scale);
      for (int j = 0; j < 32 && !std::isnan(scale); ++j)
        all[first_ + i].values[j] = static_cast<int8_t>(rows.values[32 * i + j] / scale);
    }
    buffer_ = device.upload(all);
  }

  TensorRef<BlockQ8_0, 4> view(int64_t pages, int64_t heads) const {
    return tw::view(buffer_.data() + first_, pages, rows_ / pages, heads, blocks_ / heads).transposed(1, 2);
  }

 private:
  int64_t rows_, blocks_, first_;
  Buffer<BlockQ8_0> buffer_;
};

/// Multiples of 1/4, which every format holds exactly.
Table coarse(Table table) {
  for (double& value : table.values) value = std::round(4 * value) / 4;
  return table;
}

/// [heads * tokens, keys], from what `problem.change` adds.
Table mask_of(const Attention& problem) {
  const std::vector<int32_t> starts = starts_of(problem.queries);
  Table mask{problem.heads * starts.back(), std::ranges::max(problem.keys)};
  for (int64_t head = 0; head < problem.heads; ++head)
    for (int64_t s = 0; s < std::ssize(problem.keys); ++s)
      for (int64_t token = starts[s]; token < starts[s + 1]; ++token)
        for (int64_t key = 0; key < mask.cols; ++key)
          mask(head * starts.back() + token, key) =
              problem.change(0, s, head, problem.keys[s] + token - starts[s + 1], key);
  return mask;
}

/// `Query` is also the type of the result. Heads of over 256 elements are latent.
template <class Query, class Stored = Query, class... ScoreMod>
void check(const Attention& problem, const Setting& setting = {}, ScoreMod... score_mod) {
  CAPTURE(problem.head_size, problem.queries, problem.keys, problem.options.window, setting.page_size,
          setting.config.splits, sizeof(Stored));
  const bool is_latent = problem.head_size > 256;
  const Table k = coarse(k_of(problem));
  const auto latent = [&](int64_t row, int64_t col) {
    return std::pair(k(row, col / problem.value_size * problem.head_size + col % problem.value_size), 0.0);
  };
  const Table v =
      is_latent ? tabulate(k.rows, problem.key_heads * problem.value_size, latent).exact : coarse(v_of(problem));
  constexpr bool kIsQuantized = std::is_same_v<Stored, f8e4m3> || std::is_same_v<Stored, BlockQ8_0>;
  using Operands = std::conditional_t<kIsQuantized, std::conditional_t<sizeof(Query) == 2, Query, f16>, Stored>;
  const cli::Expected expected = problem.expected(q_of(problem), k, v, dtype_of<Operands>);
  Paging paging(problem.keys, setting.page_size);
  const Table all_keys = paging.scattered(k), all_values = paging.scattered(v);
  for (const auto& [entry, page] : setting.entries) paging.table[entry] = page;
  const int64_t batch = std::ssize(problem.keys), tokens = expected.exact.rows;

  on_each_device([&](Device device) {
    const Operand<Query> q(device, q_of(problem), setting.layout);
    const Operand<Query> out(device, tokens, expected.exact.cols, setting.layout);
    const Pages<Stored> keys(device, all_keys, setting.layout, kKeyScale);
    const Pages<Stored> values(device, all_values, setting.layout, kValueScale);
    const auto table = device.upload(paging.table);
    const Indices starts(device, starts_of(problem.queries)),
        lengths(device, {problem.keys.begin(), problem.keys.end()});
    kernels::PagedCache<Stored> cache{keys.view(paging.pages(), problem.key_heads),
                                      values.view(paging.pages(), problem.key_heads), table.view(batch, paging.width)};
    if (is_latent) cache.values = cache.keys.narrow(3, 0, cache.values.size(3));
    if constexpr (std::is_same_v<Stored, f8e4m3>) {
      cache.key_scale = kKeyScale;
      cache.value_scale = is_latent ? kKeyScale : kValueScale;
    }

    kernels::AttentionOptions options = problem.options;
    const auto sinks = device.upload(std::vector<float>(problem.sinks.begin(), problem.sinks.end()));
    if (!problem.sinks.empty()) options.sinks = sinks.view(problem.heads);
    const Operand<f16> mask(device, setting.has_mask ? mask_of(problem) : Table{});
    if (setting.has_mask) {
      const auto by_head = view(mask.matrix().data(), 1, problem.heads, tokens, mask.matrix().size(1));
      options.mask = setting.has_single_queries ? by_head.transposed(0, 2) : by_head;
    }
    const auto run = [&](const auto&... bounds) {
      const auto to = by_token(out, problem.heads), from = by_token(q, problem.heads);
      if constexpr (sizeof...(score_mod) == 0)
        kernels::paged_attention(device, to, from, cache, bounds..., options, setting.config);
      else
        kernels::paged_attention_with(device, to, from, cache, bounds..., score_mod..., options, setting.config);
    };
    if (setting.has_single_queries)
      run(lengths.vector());
    else
      run(starts.vector(), lengths.vector());
    out.expect(expected);
  });
}

/// A chunk of a prompt, a step of decoding, an idle slot, speculation and a whole prompt.
Attention mixed(int64_t heads, int64_t key_heads, int64_t head_size) {
  return {heads, key_heads, head_size, {19, 1, 0, 3, 9}, {70, 41, 5, 32, 9}, {.causal = true}};
}

Attention single_queries(int64_t heads, int64_t key_heads, int64_t head_size) {
  return {heads, key_heads, head_size, {1, 1}, {90, 7}};
}

double sparse_bias(double score, int64_t sequence, int64_t head, int64_t query, int64_t key) {
  return (query + key) % 3 == 0 || query % 7 == 0 ? -INFINITY
                                                  : score + static_cast<double>((sequence + head + key) % 5) / 4;
}

}  // namespace

TEST_CASE("paged attention takes a mix of query lengths, with its own tiles") {
  check<bf16>({4, 1, 128, {40, 1}, {300, 150}, {.causal = true}}, {.config = {.splits = 1}});
  check<f16>({2, 1, 64, {70}, {300}, {.causal = true}}, {.page_size = 128});
  check<f16>({7, 1, 72, {2, 4}, {200, 4}, {.causal = true}}, {.page_size = 64});
  check<bf16>({2, 1, 256, {40}, {90}, {.causal = true}});
  check<float>(mixed(4, 2, 24));
}

TEST_CASE("a mix of query lengths takes any groups, pages, strides and splits") {
  for (const int splits : {1, 3}) {
    Config config = kSmallTiles;
    config.splits = splits;
    check<f16>(mixed(6, 2, 16), {.page_size = 7, .config = config, .layout = Layout::padded});
    check<bf16>(mixed(2, 2, 16), {.page_size = 32, .config = config});
  }
  check<f16>({40, 1, 10, {3, 1}, {20, 17}, {}, 24},
             {.page_size = 1, .config = kSmallTiles, .layout = Layout::backward});
  // The first queries stand before the first key.
  check<f16>({1, 1, 16, {9, 2}, {4, 0}, {.causal = true}}, {.config = kSmallTiles});
}

TEST_CASE("queries read no page outside their window, and negative pages are masked") {
  for (const int64_t page_size : {16, 5})
    for (const int splits : {1, 2}) {
      Config config = kSmallTiles;
      config.splits = splits;
      check<f16>(
          {2, 1, 16, {21}, {100}, {.causal = true, .window = 30}},
          {page_size, config, Layout::dense, {{50 / page_size - 1, 1 << 30}, {ceil_div(100, page_size), 1 << 30}}});
      Attention holes{2, 1, 16, {21}, {100}, {.causal = true}};
      holes.change = [=](double score, int64_t, int64_t, int64_t, int64_t key) {
        return key / page_size == 0 || key / page_size == 3 ? -INFINITY : score;
      };
      check<f16>(holes, {page_size, config, Layout::dense, {{0, -1}, {3, -7}}});
    }
  check<f16>({2, 1, 16, {40}, {100}, {.window = 9}}, {.config = kSmallTiles});
}

TEST_CASE("a cache may hold fp8 or Q8_0, or another type than the queries") {
  const Setting small{.config = kSmallTiles}, single{.has_single_queries = true};
  check<bf16, f8e4m3>({2, 1, 64, {40}, {150}, {.causal = true}});
  check<float, f8e4m3>(mixed(2, 1, 16), {.page_size = 32, .config = kSmallTiles});
  check<f16, BlockQ8_0>({2, 1, 64, {40}, {150}, {.causal = true}});
  check<bf16, BlockQ8_0>(mixed(2, 2, 32), small);
  check<float, BlockQ8_0>(mixed(2, 1, 64), {.config = kSmallTiles, .layout = Layout::padded});
  check<float, f16>(mixed(2, 1, 16), small);
  check<bf16, f8e4m3>(single_queries(4, 2, 64), single);
  check<float, BlockQ8_0>(single_queries(4, 2, 128), single);
  check<bf16, BlockQ8_0>(single_queries(2, 1, 96), single);
  check<float, f16>(single_queries(2, 1, 16), single);
}

TEST_CASE("sinks, a soft cap, a mask and a score_mod apply in every kernel") {
  for (const bool is_single : {false, true})
    for (const int splits : {1, 2}) {
      Attention problem = is_single ? single_queries(4, 2, 16) : mixed(4, 2, 16);
      Setting setting{.config = is_single ? Config{} : kSmallTiles, .has_single_queries = is_single};
      setting.config.splits = splits;
      problem.sinks = {2, -INFINITY, 20, -1};
      check<f16>(problem, setting);
      problem.options.softcap = 2;
      problem.change = sparse_bias;
      setting.has_mask = true;
      check<f16>(problem, setting);
    }
  Attention problem = mixed(4, 2, 16);
  problem.change = capped_alibi_at_8;
  check<f16>(problem, {.config = kSmallTiles}, bind(capped_alibi, 8.0F));
}

TEST_CASE("values that are the start of their keys make MLA") {
  check<bf16>({8, 1, 576, {9, 1}, {70, 20}, {.causal = true, .scale = 0.04F}, 512}, {.page_size = 64});
  check<f16, f8e4m3>({3, 1, 288, {1}, {40}, {}, 256}, {.has_single_queries = true});
  check<f16>({6, 2, 288, {1, 1}, {40, 70}, {}, 256},
             {.page_size = 64, .config = {.splits = 1}, .has_single_queries = true});
  check<f16, BlockQ8_0>({3, 1, 320, {2}, {20}, {.causal = true}, 256});
}

TEST_CASE("attention without pages takes what ggml gives it") {
  const int64_t queries = GENERATE(1, 5, 40);
  Attention problem{4, 2, 32, {queries, queries}, {45, 45}, {.softcap = 3}};
  problem.sinks = {0.5, 1, -2, 3};
  problem.change = [](double score, int64_t, int64_t, int64_t query, int64_t key) {
    return sparse_bias(score, 0, 0, query, key);
  };
  const Table k = coarse(k_of(problem)), v = coarse(v_of(problem));
  const cli::Expected expected = problem.expected(q_of(problem), k, v, DType::f16);
  on_each_device([&](Device device) {
    const Operand<float> q(device, q_of(problem));
    const Operand<f16> mask(device, mask_of(problem));
    const auto sinks = device.upload(std::vector<float>(problem.sinks.begin(), problem.sinks.end()));
    const kernels::AttentionOptions options{
        .softcap = 3, .sinks = sinks.view(4), .mask = view(mask.matrix().data(), 1, 1, queries, 45)};
    const auto run = [&]<class Stored>(Stored) {
      const Pages<Stored> keys(device, k, Layout::dense, 1), values(device, v, Layout::dense, 1);
      const Operand<float> out(device, expected.exact.rows, expected.exact.cols);
      kernels::attention(device, by_batch(out, 2, 4), by_batch(q, 2, 4), keys.view(2, 2), values.view(2, 2), options);
      out.expect(expected);
    };
    run(f16());
    run(BlockQ8_0());
  });
}

TEST_CASE("a few queries over many keys are split, and tokens outside the batch stay as they were") {
  const Attention problem{2, 1, 16, {3, 2}, {300, 280}, {.causal = true}};
  const cli::Expected inside = expected_of<f16>(problem);
  const auto framed = [](const Table& table, double edge) {
    Table more{table.rows + 2, table.cols, std::vector((table.rows + 2) * table.cols, edge)};
    std::ranges::copy(table.values, &more(1, 0));
    return more;
  };
  on_each_device([&](Device device) {
    const Operand<f16> x(device, framed(q_of(problem), 5)), k(device, k_of(problem)), v(device, v_of(problem));
    const Indices query_starts(device, {1, 4, 6}), key_starts(device, starts_of(problem.keys));
    const auto run = [&] {
      kernels::attention(device, by_token(x, 2), by_token(x, 2), by_token(k, 1), by_token(v, 1),
                         {query_starts.vector(), key_starts.vector()}, problem.options);
    };
    run();
    x.expect({framed(inside.exact, 5), framed(inside.slack, 0)});
    const WarmUp warm_up(WarmUp::Variant::specialized);
    run();
    CHECK(warm_up.wait().size() == 2);
  });
}

TEST_CASE("write_cache quantises to fp8 and to Q8_0") {
  constexpr int kHeads = 3, kSize = 64, kBlocks = kHeads * kSize / 32;
  Table k = random_table(3, kHeads * kSize), v = scaled(random_table(3, kHeads * kSize, 2), 300);
  std::fill_n(&k(0, 32), 32, 0);
  on_each_device([&](Device device) {
    const Operand<float> new_keys(device, k), new_values(device, v, Layout::padded);
    const Indices sequences(device, {0, 0, 0}), positions(device, {0, 1, -1});
    const auto table = device.upload(std::vector{0});
    const auto write = [&](const kernels::AnyPagedCache& cache) {
      kernels::write_cache(device, cache, by_token(new_keys, kHeads), by_token(new_values, kHeads), sequences.vector(),
                           positions.vector());
    };
    const auto stored = [](const Table& x, double scale) {
      return tabulate(2, x.cols, [&](int64_t row, int64_t col) { return std::pair(x(row, col) / scale, 0.0); });
    };
    const Operand<f8e4m3> keys(device, 2, k.cols), values(device, 2, k.cols);
    write({by_batch(keys, 1, kHeads), by_batch(values, 1, kHeads), table.view(1, 1), kKeyScale, kValueScale});
    keys.expect(stored(k, kKeyScale));
    values.expect(stored(v, kValueScale));

    const auto blocks = device.allocate<BlockQ8_0>(size_t{2} * 2 * kBlocks);
    const auto sides = blocks.view(2, 1, 2, kHeads, kSize / 32).transposed(2, 3);
    write({sides[0], sides[1], table.view(1, 1)});
    const std::vector<BlockQ8_0> actual = blocks.download();
    for (int i = 0; i < 4 * kBlocks; ++i) {
      const double* x = &(i < 2 * kBlocks ? k : v).values[size_t{32} * (i % (2 * kBlocks))];
      float largest = 0;
      for (int j = 0; j < 32; ++j) largest = std::max(largest, std::abs(static_cast<float>(x[j])));
      const float scale = largest / 127, inverse = scale > 0 ? 1 / scale : 0;
      BlockQ8_0 block{f16(scale)};
      for (int j = 0; j < 32; ++j)
        block.values[j] = static_cast<int8_t>(std::round(static_cast<float>(x[j]) * inverse));
      CAPTURE(i);
      CHECK(std::memcmp(&block, &actual[i], sizeof block) == 0);
    }
  });
}

TEST_CASE("offsets, lengths, pages and masks that are out of range are reported") {
  on_each_device([&](Device device) {
    const Operand<f16> keys(device, 2 * 4, 16), x(device, 3, 16), out(device, 3, 16), mask(device, 3, 3);
    const auto table = device.upload(std::vector{0, 2});
    const kernels::PagedCache<f16> cache{by_batch(keys, 2, 1), by_batch(keys, 2, 1), table.view(1, 2)};
    const auto attend = [&](int queries, int length, const kernels::AttentionOptions& options = {}) {
      const Indices starts(device, {0, queries}), lengths(device, {length});
      kernels::paged_attention(device, by_token(out, 1), by_token(x, 1), cache, starts.vector(), lengths.vector(),
                               options);
      device.synchronize();
    };
    CHECK_THROWS_WITH(attend(4, 4), Contains("`query_starts` has 0 and 4"));
    CHECK_THROWS_WITH(attend(3, 9), Contains("has length 9, but its page table holds 8"));
    CHECK_THROWS_WITH(attend(3, 5), Contains("is on page 2, outside a cache of 2"));
    CHECK_THROWS_WITH(attend(3, 4, {.mask = view(mask.matrix().data(), 1, 1, 3, 3)}), Contains("`mask` has 3 columns"));
    CHECK_NOTHROW(attend(3, 4));
    CHECK_NOTHROW(attend(3, -1));
  });
}

TEST_CASE("attention says what is wrong with its types and options") {
  const Device device = Device::open("interp");
  const auto x = view<f16>(nullptr, 1, 4, 8, 32);
  const auto attend = [&](const kernels::AttentionOptions& options) {
    kernels::attention(device, x, x, x, x, options);
  };
  CHECK_THROWS_WITH(attend({.softcap = -1}), Contains("`softcap` is -1"));
  CHECK_THROWS_WITH(attend({.sinks = view<float>(nullptr, 3)}), Contains("`sinks` has sizes [3]"));
  CHECK_THROWS_WITH(attend({.mask = view<f16>(nullptr, 1, 2, 8, 8)}), Contains("`mask` has sizes [1, 2, 8, 8]"));
  CHECK_THROWS_WITH(attend({.mask = view<f16>(nullptr, 1, 1, 8, 7)}), Contains("at least the number of keys"));
  CHECK_THROWS_WITH(attend({.mask = view<bool>(nullptr, 1, 1, 8, 8)}), Contains("`mask` holds bool"));
  CHECK_THROWS_WITH(kernels::attention(device, x, x, x, view<bf16>(nullptr, 1, 4, 8, 32)), Contains("one type"));
  CHECK_THROWS_WITH(
      kernels::attention_backward(device, x, x, x, x, x, view<float>(nullptr, 1, 4, 8), x, x, x, {.softcap = 1}),
      Contains("takes no `softcap`"));
  const auto apart = view<BlockQ8_0>(nullptr, {1, 4, 8, 2}, {128, 32, 4, 2});
  CHECK_THROWS_WITH(kernels::attention(device, x, x, apart, apart), Contains("must be contiguous"));
}

TEST_CASE("a chunk of a prompt gets the schedule of attention without pages") {
  const Device device = Device::open("sim");
  const auto compiled = [&](const auto& call) {
    const WarmUp warm_up(WarmUp::Variant::specialized);
    call();
    REQUIRE(warm_up.wait().size() == 1);
    return warm_up.wait().front().text(Stage::tgpu);
  };
  const auto heads = [] { return unbacked<bf16>(4, 16, 4096, 128); };
  const std::string unpaged = compiled([&] { kernels::attention(device, heads(), heads(), heads(), heads()); });
  const size_t at = unpaged.find("tgpu.schedule");
  REQUIRE(at != std::string::npos);
  const std::string schedule = unpaged.substr(at, unpaged.find_first_of(",}", at) - at);
  CHECK_THAT(schedule, Contains("dot1:1") && Contains("ping-pong"));
  for (const int64_t page_size : {16, 256}) {
    const auto pages = [&] { return unbacked<bf16>(8192 / page_size, 8, page_size, 128); };
    const std::string paged = compiled([&] {
      kernels::paged_attention(device, unbacked<bf16>(512, 32, 128), unbacked<bf16>(512, 32, 128),
                               {pages(), pages(), unbacked<int32_t>(1, 8192 / page_size)}, unbacked<int32_t>(2),
                               unbacked<int32_t>(1), {.causal = true});
    });
    CAPTURE(page_size);
    CHECK(paged.find(schedule) != std::string::npos);
    CHECK(paged.rfind(page_size == 16 ? "tgpu.copy_async" : "tgpu.copy_tensor") < paged.find("} consumers {"));
  }
}

}  // namespace tw::test
