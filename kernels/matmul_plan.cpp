// Checks a product's operands, and picks its tile, warps, stages and splits from an estimate of their time.
#include <fmt/format.h>
#include <tilewright/kernels/matmul.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/tiling.h"

namespace tw::kernels::detail {
namespace {

constexpr int kGroup = 8, kMostSplits = 128, kMostStages = 12, kMostSumsOfFourWarps = 128 * 128;

/// All that the choice depends on.
struct Problem {
  int64_t batches = 0, m = 0, n = 0, k = 0;
  /// How many right operands there are.
  int products = 0;
  int element_bytes = 0;
  enum class Unit : uint8_t { fma, mma_sync, wgmma } unit = Unit::fma;
  /// Rows start on 16 bytes; and the operands' on 64, so that reads do not straddle lines of the L2 cache.
  bool in_vectors = false, in_lines = false;
  /// Sums of fp8 products are moved to f32 at each step, and so are held twice.
  bool holds_sums_twice = false;
  int multiprocessors = 0, shared_bytes = 0;

  friend bool operator==(const Problem&, const Problem&) = default;

  int64_t tiles(const Config& config) const {
    return batches * ceil_div(m, config.tile_rows) * ceil_div(n, config.tile_cols);
  }
  int stages_that_fit(const Config& config) const {
    const int kept_for_stores = unit == Unit::wgmma ? 17 << 10 : 0;
    const int64_t lines = config.tile_rows + int64_t{products} * config.tile_cols;
    return static_cast<int>((shared_bytes - kept_for_stores) / lines / config.tile_depth / element_bytes);
  }
};

/// Whether dimension `dense` is so, and every run along it starts on a multiple of `bytes`.
bool is_aligned(const Operand& view, int dense, unsigned bytes) {
  const auto steps = static_cast<uintptr_t>((view.strides[0] | view.strides[3 - dense]) * view.element_bytes);
  return view.strides[dense] == 1 && (reinterpret_cast<uintptr_t>(view.data) | steps) % bytes == 0;
}

bool is_aligned(const Operand& view, unsigned bytes) {
  return is_aligned(view, 1, bytes) || is_aligned(view, 2, bytes);
}

/// The time of two things that overlap, but not quite.
double overlapped(double x, double y) { return std::max(x, y) + std::min(x, y) / 4; }

/// In cycles. The constants are fitted to sweeps of an H100 by tools/bench/sweep.py.
double wgmma_time(const Problem& p, const Config& config) {
  constexpr double kMemoryBytes = 1450, kScratchBytes = 1000;  // in a cycle
  const double rows = config.tile_rows, cols = p.products * config.tile_cols;
  const auto programs = static_cast<double>(p.tiles(config) * config.splits);
  const double waves = std::ceil(programs / p.multiprocessors);
  const double steps = std::ceil(static_cast<double>(ceil_div(p.k, config.tile_depth)) / config.splits);
  const double multiply = std::max(rows * std::max(cols, 32 + cols / 2) / 32, 140.0);
  // Rows that straddle lines take three times as long, which a cluster eases by reading the larger operand once.
  const double fetch = p.in_lines ? 1.6 * (rows + cols) : 4.9 * (rows + cols - std::max(rows, cols) / 2);
  const double tile = steps * overlapped(multiply, fetch) + 1500 + rows * cols / 16;
  const double operands =
      static_cast<double>(p.batches * (p.m + p.products * p.n)) * static_cast<double>(p.k * p.element_bytes);
  const double join = config.splits > 1 ? 2500 + programs * rows * cols * 4 / kScratchBytes : 0;
  return overlapped(waves * tile, operands / kMemoryBytes) + join;
}

/// Tiles come in many widths, so that their last wave can be nearly full.
Config wgmma_config(const Problem& p) {
  constexpr std::array<std::array<int, 2>, 21> kTiles = {
      {{128, 256}, {128, 240}, {128, 224}, {128, 208}, {128, 192}, {128, 176}, {128, 160},
       {128, 144}, {128, 128}, {128, 112}, {128, 96},  {128, 64},  {64, 224},  {64, 192},
       {64, 128},  {64, 112},  {64, 96},   {64, 64},   {64, 48},   {64, 32},   {256, 160}}};
  constexpr int kMostSums = 256 * 192;
  Config best;
  double least = std::numeric_limits<double>::infinity();
  for (const auto [rows, cols] : kTiles) {
    const int sums = cols * p.products * (p.holds_sums_twice ? 2 : 1) * std::max(rows, 128);
    if (sums > kMostSums || (rows > 128 && p.in_lines)) continue;
    for (const int splits : {1, 2, 3, 4, 6, 8, 16, 32, 64}) {
      const Config config{rows, cols, 128 / p.element_bytes, rows > 64 ? 8 : 4, kMostStages, splits};
      if (splits > 1 && p.tiles(config) * splits > 2 * int64_t{p.multiprocessors}) break;
      if (const double time = wgmma_time(p, config); time < least && p.stages_that_fit(config) >= 4) {
        least = time;
        best = config;
      }
    }
  }
  // A cluster makes each step longer, which small tiles feel.
  best.cluster = !p.in_lines || (best.tile_rows > 64 && p.m > best.tile_rows) ? 2 : 1;
  return best;
}

/// For a few rows, which `wgmma` would pad to 64. Narrow tiles let every multiprocessor stream its share of `b`.
Config thin_config(const Problem& p) {
  const bool is_wide = p.products == 1 && p.m <= 16 && p.batches * p.n > 32 * int64_t{p.multiprocessors};
  return {extent_for(p.m, 16, 32), is_wide ? 64 : 32, 256 / p.element_bytes, 4, is_wide ? 6 : 8};
}

/// The largest tile that the device can hold and that gives every multiprocessor work.
Config warp_tile(const Problem& p) {
  const bool is_fma = p.unit == Problem::Unit::fma;
  // Matrices that move an element at a time take many more registers on their way.
  const int line = (p.in_vectors ? 128 : 64) / p.element_bytes;
  if (p.m <= 32) return {extent_for(p.m, 16, 32), 64 / p.products, is_fma ? 16 : 2 * line, 4, 4};
  std::array<Config, 3> by_size = {
      {{128, 256, line, 8, 3}, {128, 128, 64 / p.element_bytes, p.in_vectors ? 4 : 8, 4}, {64, 64, line, 4, 4}}};
  // With more than 64 sums in a thread, ptxas has too few registers left to keep an FMA's operands in different banks.
  if (is_fma) by_size = {{{128, 128, line, 8, 3}, {128, 64, line, 4, 2}, {64, 64, 16, 4, 3}}};
  for (Config& config : by_size) {
    const bool has_registers = config.tile_cols <= 128 || (p.in_vectors && p.element_bytes > 1);
    config.tile_cols /= p.products * (p.element_bytes == 8 ? 2 : 1);
    const bool is_filled = 2 * p.m > config.tile_rows && 2 * p.n > config.tile_cols;
    if (p.stages_that_fit(config) >= config.stages && is_filled && has_registers &&
        4 * p.tiles(config) >= 3 * int64_t{p.multiprocessors})
      return config;
  }
  return by_size.back();
}

Config choose(const Problem& p) {
  if (p.unit == Problem::Unit::wgmma && p.m > 32) return wgmma_config(p);
  constexpr int64_t kLeastDepth = 768;
  Config config = p.unit == Problem::Unit::wgmma ? thin_config(p) : warp_tile(p);
  config.cluster = 1;
  config.splits = static_cast<int>(
      std::clamp<int64_t>(std::min(p.multiprocessors / p.tiles(config), p.k / kLeastDepth), 1, kMostSplits));
  return config;
}

/// The search takes longer than a launch, so each thread keeps its last few results.
Config config_for(const Problem& p) {
  thread_local std::array<std::pair<Problem, Config>, 16> known;
  thread_local size_t oldest = 0;
  for (const auto& [problem, config] : known)
    if (problem == p) return config;
  return (known[oldest++ % known.size()] = {p, choose(p)}).second;
}

void check_operands(const char* function, const Operand& c, const Operand& a, const Operand& b) {
  const auto expect = [&](const char* name, const Operand& view, std::array<int64_t, 3> sizes) {
    const size_t first = view.sizes[0] == 1 && sizes[0] == 1 ? 1 : 0;
    expect_sizes(function, name, &view.sizes[first], &sizes[first], 3 - first);
  };
  const auto [batches, m, k] = a.sizes;
  const int64_t n = b.sizes[2];
  expect("b", b, {batches, k, n});
  expect("c", c, {batches, m, n});
  if (batches > 0 && m > 0 && n > 0 && k > 0 && (c.data == a.data || c.data == b.data))
    throw LaunchError(fmt::format("tw::kernels::{} cannot work in place", function));
}

}  // namespace

void expect_sizes(const char* function, const char* argument, const int64_t* sizes, const int64_t* expected,
                  size_t rank) {
  kernels::expect_sizes(function, argument, {sizes, rank}, {expected, rank});
}

ProductPlan plan_product(const char* function, const DeviceInfo& device, DType type, Precision precision,
                         const Config& overrides, const Operand& c, const Operand& a,
                         std::initializer_list<Operand> b) {
  bool in_vectors = is_aligned(a, 16), in_lines = is_aligned(a, 64), is_along_k = is_aligned(a, 2, 16);
  for (const Operand& each : b) {
    check_operands(function, c, a, each);
    in_vectors &= is_aligned(each, 16);
    in_lines &= is_aligned(each, 64);
    is_along_k &= is_aligned(each, 1, 16);
  }
  const int bytes = size_of(type);
  const bool has_wgmma =
      device.compute_capability == 90 && overrides.tma != false && (bytes == 2 ? in_vectors : is_along_k);
  using enum Problem::Unit;
  const Problem problem{.batches = std::max<int64_t>(c.sizes[0], 1),
                        .m = std::max<int64_t>(c.sizes[1], 1),
                        .n = std::max<int64_t>(c.sizes[2], 1),
                        .k = a.sizes[2],
                        .products = static_cast<int>(b.size()),
                        .element_bytes = bytes,
                        .unit = bytes > (precision == tf32 ? 4 : 2) ? fma
                                : has_wgmma                         ? wgmma
                                                                    : mma_sync,
                        .in_vectors = in_vectors && is_aligned(c, 16),
                        .in_lines = in_lines,
                        .holds_sums_twice = is_float(type) && bytes == 1 && precision != Precision::fast_accumulate,
                        .multiprocessors = device.multiprocessors,
                        .shared_bytes = device.shared_bytes};
  Config config = config_for(problem);
  config.group = kGroup;
  config = overridden(config, overrides);
  if (config.splits > kMostSplits)
    throw LaunchError(
        fmt::format("tw::kernels::{}: splits is {}, but can be at most {}", function, config.splits, kMostSplits));
  // What is left to us must suit a tile that is not ours.
  if (overrides.warps == 0 && int64_t{config.tile_rows} * config.tile_cols * problem.products > kMostSumsOfFourWarps)
    config.warps = 8;
  if (overrides.stages == 0) config.stages = std::clamp(problem.stages_that_fit(config), 1, config.stages);

  Options options = options_of(config);
  options.dependent_launch = true;
  const bool is_empty = std::ranges::count(c.sizes, 0) > 0;
  // Neighbouring programs should share the operand that costs more to read.
  const bool goes_across = config.tile_rows > config.tile_cols && (!in_lines || problem.m > problem.n);
  return {{config.tile_rows, config.tile_cols, config.tile_depth, precision, config.group, goes_across},
          options,
          is_empty ? 0 : problem.tiles(config),
          is_empty ? 1 : config.splits};
}

}  // namespace tw::kernels::detail
