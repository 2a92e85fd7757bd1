#include "test/kernels/attention/problem.h"

namespace tw::test {
namespace {

using kernels::Config;

constexpr Config kSmallTiles{.tile_rows = 32, .tile_cols = 16, .warps = 2};

/// Sequences of one length go as a batch, and others as a varlen batch.
template <class T, class... Change>
void check(const Attention& problem, const Config& config = {}, Layout layout = Layout::dense, Change... change) {
  CAPTURE(problem.head_size, problem.queries, problem.keys, problem.options.causal, problem.options.window, layout);
  const cli::Expected expected = expected_of<T>(problem);
  const auto batch = std::ssize(problem.queries);
  const bool is_even = std::ranges::count(problem.queries, problem.queries[0]) == batch;
  on_each_device([&](Device device) {
    const Operand<T> q(device, q_of(problem), layout), k(device, k_of(problem), layout),
        v(device, v_of(problem), layout);
    const Operand<T> out(device, expected.exact.rows, expected.exact.cols, layout);
    const auto run = [&](const auto&... views) {
      if constexpr (sizeof...(change) == 0)
        kernels::attention(device, views..., problem.options, config);
      else
        kernels::attention_with(device, views..., change..., problem.options, config);
    };
    const auto query_starts = device.upload(starts_of(problem.queries)),
               key_starts = device.upload(starts_of(problem.keys));
    if (is_even)
      run(by_batch(out, batch, problem.heads), by_batch(q, batch, problem.heads), by_batch(k, batch, problem.key_heads),
          by_batch(v, batch, problem.key_heads));
    else
      run(by_token(out, problem.heads), by_token(q, problem.heads), by_token(k, problem.key_heads),
          by_token(v, problem.key_heads),
          kernels::PackedBatch{query_starts.view(batch + 1), key_starts.view(batch + 1)});
    out.expect(expected);
  });
}

/// Keys take three values in turn, so that many scores tie for the row max, and some are one ulp of T below it. Each
/// dot product has one term and is exact.
template <class T, class... ScoreMod>
void check_magnitudes(int64_t queries, float scale, const std::vector<double>& sizes, const Config& config,
                      ScoreMod... score_mod) {
  constexpr int kKeys = 75, kSize = 16;
  const auto heads = std::ssize(sizes);
  const Attention problem{heads, heads, kSize, {queries}, {kKeys}, {.causal = true, .scale = scale}};
  Table q{queries, heads * kSize}, k{kKeys, heads * kSize};
  for (int64_t head = 0; head < heads; ++head) {
    for (int64_t i = 0; i < queries; ++i) q(i, head * kSize) = sizes[head] * (1 + i % 5 / 8.0) * (i % 2 == 0 ? 1 : -1);
    for (int64_t i = 0; i < kKeys; ++i)
      k(i, head * kSize) = std::abs(sizes[head]) * (i < 20 ? 0.75 : i % 3 == 0 ? 1.5 : 1.5 - 0x1p-7);
  }
  const cli::Expected expected = problem.expected(q, k, v_of(problem), dtype_of<T>);
  CAPTURE(queries, scale, sizes);
  on_each_device([&](Device device) {
    const Operand<T> qs(device, q), ks(device, k), vs(device, v_of(problem)), out(device, queries, q.cols);
    const auto run = [&](const auto&... views) {
      if constexpr (sizeof...(score_mod) == 0)
        kernels::attention(device, views..., problem.options, config);
      else
        kernels::attention_with(device, views..., score_mod..., problem.options, config);
    };
    run(by_batch(out, 1, heads), by_batch(qs, 1, heads), by_batch(ks, 1, heads), by_batch(vs, 1, heads));
    out.expect(expected);
  });
}

}  // namespace

TEST_CASE("attention takes huge, tiny and tied scores") {
  const std::vector<double> of_f16{0x1p-10, 0x1p10, -0x1p12, 0x1p13, 0x1p14, 0x1p15, -0x1p15};
  const std::vector<double> of_f32{0x1p-60, 0x1p11, 0x1p14, -0x1p15, 0x1p16, 0x1p20, 0x1p60, -0x1p60};
  const Config split{.tile_cols = 32, .warps = 2, .splits = 2};
  for (const float scale : {0.0883F, 1.0F, -0.3F}) {
    check_magnitudes<f16>(10, scale, of_f16, kSmallTiles);
    check_magnitudes<f16>(1, scale, of_f16, split);
  }
  check_magnitudes<bf16>(10, 0.0883F, of_f32, {});
  check_magnitudes<float>(4, 0.0883F, of_f32, {});
  check_magnitudes<float>(1, 0.0883F, of_f32, {});
  check_magnitudes<f16>(10, 0.0883F, of_f16, kSmallTiles,
                        [](Tile<float> score, const kernels::ScorePlace&) { return score; });
}

TEST_CASE("varlen attention reports offsets that decrease or leave the tokens") {
  on_each_device([&](Device device) {
    const Operand<f16> x(device, random_table(8, 16)), out(device, 8, 16);
    const auto run = [&](const std::vector<int32_t>& queries, const std::vector<int32_t>& keys) {
      const auto query_starts = device.upload(queries), key_starts = device.upload(keys);
      kernels::attention(device, by_token(out, 1), by_token(x, 1), by_token(x, 1), by_token(x, 1),
                         {query_starts.view(4), key_starts.view(4)});
      device.synchronize();
    };
    using Catch::Contains;
    CHECK_THROWS_WITH(run({0, 5, 3, 8}, {0, 1, 2, 8}), Contains("`query_starts` has 5 and 3"));
    CHECK_THROWS_WITH(run({0, 1, 2, 9}, {0, 1, 2, 8}), Contains("`query_starts` has 2 and 9"));
    CHECK_THROWS_WITH(run({0, 1, 2, 8}, {0, 1, 2, 9}), Contains("`key_starts` has 2 and 9"));
    CHECK_THROWS_WITH(run({0, 1, 2, 8}, {-1, 1, 2, 8}), Contains("`key_starts` has -1 and 1"));
    CHECK_NOTHROW(run({1, 1, 2, 7}, {0, 8, 8, 8}));
  });
}

TEST_CASE("attention takes every usual head size, with its own tiles") {
  check<bf16>({1, 1, 128, {130}, {300}});
  check<bf16>({1, 1, 128, {272}, {272}, {.causal = true}});
  check<f16>({1, 1, 64, {200}, {400}});
  check<f16>({1, 1, 80, {70}, {140}, {.causal = true}});
  check<f16>({2, 1, 40, {70}, {140}});
  check<bf16>({1, 1, 96, {20}, {140}});
  check<f16>({1, 1, 256, {70}, {90}, {.causal = true}});
  check<float>({1, 1, 64, {40}, {70}, {.causal = true}});
}

TEST_CASE("attention picks its tiles by the work, and is right with those of large problems") {
  const auto tiles_for = [](int heads, int length, int size, bool causal) {
    const auto x = view<f16>(nullptr, 1, heads, length, size);
    const auto plan =
        kernels::detail::AttentionPlan::of({x, x, x, x, {.causal = causal}}, Device::open("sim").info(), {});
    return std::pair(plan.constants.queries, plan.constants.keys);
  };
  CHECK(tiles_for(512, 512, 64, false) == std::pair(64, 64));
  CHECK(tiles_for(512, 4096, 64, false) == std::pair(192, 96));
  CHECK(tiles_for(512, 256, 80, false) == std::pair(128, 128));
  CHECK(tiles_for(512, 4096, 96, false) == std::pair(192, 128));
  CHECK(tiles_for(512, 4096, 128, true) == std::pair(128, 128));
  CHECK(tiles_for(1, 256, 128, true) == std::pair(64, 128));

  check<f16>({1, 1, 64, {200}, {400}}, {.tile_rows = 192, .tile_cols = 96, .warps = 12, .stages = 3});
  check<f16>({1, 1, 96, {200}, {270}},
             {.tile_rows = 192, .tile_cols = 128, .warps = 12, .stages = stages_for_devices(2)});
  check<bf16>({1, 1, 128, {272}, {272}, {.causal = true}}, {.tile_rows = 128, .warps = 8});
  check<f16>({1, 1, 64, {100}, {200}},
             {.tile_rows = 64, .tile_cols = 64, .warps = 4, .stages = 3, .persistent = false});
}

TEST_CASE("attention shares key heads, and takes any strides and sizes") {
  check<bf16>({6, 2, 32, {33, 33}, {50, 50}, {.causal = true}}, kSmallTiles);
  check<bf16>({6, 2, 32, {33}, {50}, {.causal = true}}, {.tile_rows = 32, .tile_cols = 16, .warps = 2, .group = 2});
  check<f16>({2, 1, 24, {5, 5}, {37, 37}, {}, 40}, kSmallTiles, Layout::padded);
  check<bf16>({2, 2, 16, {32}, {48}}, kSmallTiles, Layout::column_major);
  check<float>({2, 1, 7, {9}, {21}}, kSmallTiles, Layout::backward);
  check<f16>({1, 1, 1, {1}, {1}});
}

TEST_CASE("attention divides the keys among programs for a single query") {
  const auto q = view<f16>(nullptr, 2, 8, 1, 128), k = view<f16>(nullptr, 2, 2, 4096, 128);
  const WarmUp warm_up(WarmUp::Variant::specialized);
  kernels::attention(Device::open("sim"), q, q, k, k);
  CHECK(warm_up.wait().size() == 2);
}

TEST_CASE("a single query sees what the last of many would") {
  check<bf16>({8, 2, 128, {1, 1}, {300, 300}});
  check<f16>({3, 3, 40, {1}, {150}, {.causal = true, .window = 70, .scale = -0.25F}, 24}, {}, Layout::padded);
  check<f16>({2, 1, 64, {1, 1, 1}, {77, 77, 77}}, {.splits = 1});
  check<float>({2, 1, 7, {1}, {45}}, {}, Layout::backward);
  check<f16>({2, 1, 16, {1}, {45}}, kSmallTiles);
  check<bf16>({2, 2, 16, {1}, {0}, {.window = 5}});
  check<f16>({4, 2, 16, {1, 1}, {95, 95}, {}, 16, capped_alibi_at_8}, {}, Layout::dense, bind(capped_alibi, 8.0F));
}

TEST_CASE("a window hides keys on both sides, or with causal on one") {
  for (const bool causal : {false, true})
    for (const int64_t window : {int64_t{1}, int64_t{17}, int64_t{57}, INT64_MAX})
      check<f16>({1, 1, 16, {101}, {123}, {causal, window}}, kSmallTiles);
  check<bf16>({1, 1, 64, {300}, {330}, {.window = 70}});
}

TEST_CASE("a query that sees no key gives 0") {
  check<bf16>({1, 1, 16, {75}, {21}, {.causal = true}}, kSmallTiles);
  check<bf16>({1, 1, 16, {75}, {21}, {.window = 5}}, kSmallTiles);
  check<bf16>({1, 1, 16, {5}, {0}}, kSmallTiles);
  check<bf16>({1, 1, 16, {0}, {5}}, kSmallTiles);
}

TEST_CASE("the scale may be large, zero or negative") {
  for (const float scale : {3.0F, 0.0F, -0.25F})
    check<f16>({1, 1, 16, {35}, {35}, {.causal = true, .scale = scale}}, kSmallTiles);
}

TEST_CASE("varlen sequences see only their own keys") {
  const std::vector<int64_t> queries{1, 0, 70, 32, 0, 0, 31, 9}, keys{40, 3, 70, 32, 0, 1, 5, 0};
  check<bf16>({2, 1, 16, queries, keys}, kSmallTiles);
  check<f16>({2, 1, 16, queries, keys, {.causal = true, .window = 20}}, kSmallTiles);
  check<bf16>({1, 1, 64, {150, 3, 20}, {150, 140, 20}, {.causal = true}});
}

TEST_CASE("a score_mod is applied before the masks") {
  Attention problem{4, 2, 16, {40, 40}, {55, 55}, {.causal = true}};
  problem.change = capped_alibi_at_8;
  check<f16>(problem, kSmallTiles, Layout::dense, bind(capped_alibi, 8.0F));
  problem.queries = {40, 7};
  check<f16>(problem, kSmallTiles, Layout::dense, bind(capped_alibi, 8.0F));
  problem = {1, 1, 64, {70}, {150}, {.causal = true}, 64, capped_alibi_at_8};
  check<f16>(problem, {}, Layout::dense, bind(capped_alibi, 8.0F));
}

TEST_CASE("a score_mod may mask keys, with -infinity or a huge number") {
  Attention problem{1, 1, 16, {40}, {50}};
  problem.change = [](double score, int64_t, int64_t, int64_t query, int64_t key) {
    return query % 3 == 0 ? -INFINITY : key < 20 ? -1e30 : score;
  };
  check<f16>(problem, kSmallTiles, Layout::dense, [](Tile<float> score, const kernels::ScorePlace& at) {
    return where(at.query % 3 == 0, -INFINITY, where(at.key < 20, -1e30F, score));
  });
}

TEST_CASE("attention says what is wrong with its arguments") {
  const Device device = Device::open("interp");
  const auto of = [](int heads, int length, int size) { return view<f16>(nullptr, 1, heads, length, size); };
  const auto x = of(4, 8, 16);
  using Catch::Contains;
  CHECK_THROWS_WITH(kernels::attention(device, x, x, of(3, 8, 16), of(3, 8, 16)), Contains("among 3 key heads"));
  CHECK_THROWS_WITH(kernels::attention(device, x, x, of(4, 8, 32), x), Contains("`k` has sizes [1, 4, 8, 32]"));
  CHECK_THROWS_WITH(kernels::attention(device, x, x, x, of(4, 9, 16)), Contains("`v` has sizes"));
  CHECK_THROWS_WITH(kernels::attention(device, of(4, 9, 16), x, x, x), Contains("`out` has sizes"));
  CHECK_THROWS_WITH(kernels::attention(device, x, x, x, x, {.window = -1}), Contains("the window is -1"));
  CHECK_THROWS_WITH(kernels::attention(device, x, x, x, x, {.scale = INFINITY}), Contains("`scale` is inf"));
  CHECK_THROWS_WITH(kernels::attention(device, x, of(4, 8, 300), of(4, 8, 300), x), Contains("1 to 256 elements"));
  const auto buffer = device.allocate<f16>(16);
  const auto one = buffer.view(1, 1, 1, 16);
  CHECK_THROWS_WITH(kernels::attention(device, one, one, one, one), Contains("cannot work in place"));
}

}  // namespace tw::test
