#include "kernels/matmul/matmul_tiles.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "kernels/common/tiling.h"

namespace tw::kernels {
namespace {

/// The time of two things that overlap, but not quite.
double overlapped(double x, double y) { return std::max(x, y) + std::min(x, y) / 4; }

/// The cycles in which TMA fetches one iteration's operands. It moves up to 128 contiguous bytes at a time.
double fetch_time(const MatmulProblem& p, const Config& config) {
  const double rows = config.tile_rows;
  const double cols = p.b_count * config.tile_cols * (p.b_is_k_major ? 1 : 64.0 / std::gcd(config.tile_cols, 64));
  // Rows that straddle cache lines take three times as long. Multicast eases that, by reading the larger tile once.
  if (!p.is_aligned_64) return 4.9 * (rows + cols - std::max(rows, cols) / 2);
  if (p.tiles(config) > p.multiprocessors) return 1.6 * (rows + cols);
  // In a single wave, the larger operand is the likelier to miss the L2 cache.
  return p.m > p.n ? 2.2 * rows + cols : rows + 2.2 * cols;
}

/// In cycles. The constants are fitted to sweeps of an H100.
double wgmma_time(const MatmulProblem& p, const Config& config) {
  constexpr double kMemoryBytes = 1450, kScratchBytes = 1000;  // in a cycle
  constexpr double kRowPastEdge = 6;
  const double rows = config.tile_rows, cols = p.b_count * config.tile_cols;
  const auto programs = static_cast<double>(p.tiles(config) * config.splits);
  const double waves = std::ceil(programs / p.multiprocessors);
  const double iterations = std::ceil(static_cast<double>(ceil_div(p.k, config.tile_depth)) / config.splits);
  const double multiply = std::max(rows * std::max(cols, 32 + cols / 2) / 32, 140.0);
  const auto tile = [&](double fetch) { return iterations * overlapped(multiply, fetch) + 1500 + rows * cols / 16; };
  const auto overhang = [&](int64_t size, int extent) {
    return p.tiles_may_overlap && size > extent ? 0 : static_cast<double>(ceil_div(size, extent) * extent - size);
  };
  const double fetch = fetch_time(p, config);
  const double edge = kRowPastEdge * (overhang(p.m, config.tile_rows) + p.b_count * overhang(p.n, config.tile_cols));
  const double operands =
      static_cast<double>(p.batches * (p.m + p.b_count * p.n)) * static_cast<double>(p.k * p.element_bytes);
  const double reduction = config.splits > 1 ? 2500 + programs * rows * cols * 4 / kScratchBytes : 0;
  return overlapped((waves - 1) * tile(fetch) + tile(fetch + edge), operands / kMemoryBytes) + reduction;
}

/// Tiles come in many widths, so that their last wave can be nearly full.
Config wgmma_config(const MatmulProblem& p) {
  constexpr std::array<std::array<int, 2>, 21> kTiles = {
      {{128, 256}, {128, 240}, {128, 224}, {128, 208}, {128, 192}, {128, 176}, {128, 160},
       {128, 144}, {128, 128}, {128, 112}, {128, 96},  {128, 64},  {64, 224},  {64, 192},
       {64, 128},  {64, 112},  {64, 96},   {64, 64},   {64, 48},   {64, 32},   {256, 160}}};
  constexpr int kMaxAccumulator = 256 * 192, kMaxStages = 12;
  Config best;
  double best_time = std::numeric_limits<double>::infinity();
  for (const auto [rows, cols] : kTiles) {
    const int accumulator = cols * p.b_count * (p.has_two_accumulators ? 2 : 1) * std::max(rows, 128);
    if (accumulator > kMaxAccumulator || (rows > 128 && p.is_aligned_64)) continue;
    for (const int splits : {1, 2, 3, 4, 5, 6, 8, 11, 16, 32, 64}) {
      const Config config{rows, cols, 128 / p.element_bytes, rows > 64 ? 8 : 4, kMaxStages, splits};
      if (splits > 1 && (p.is_batch_invariant || p.tiles(config) * splits > 2 * int64_t{p.multiprocessors})) break;
      if (const double time = wgmma_time(p, config); time < best_time && p.stages_that_fit(config) >= 4) {
        best_time = time;
        best = config;
      }
    }
  }
  // A cluster makes each iteration longer, which small tiles feel; and large ones do not wait for their operands.
  const int area = best.tile_rows * best.tile_cols * p.b_count;
  best.cluster = !p.is_aligned_64 || (area >= 128 * 64 && area <= 128 * 96 && std::min(p.m, p.n) > 128) ? 2 : 1;
  // The iterations of the smallest tiles are mostly overhead.
  if (area <= 64 * 96 && best.splits == 1 && p.element_bytes == 2 && p.k >= 1024) best.tile_depth *= 2;
  return best;
}

/// For a skinny matmul of a few rows, which `wgmma` would pad to 64. Narrow tiles let every multiprocessor stream its
/// share of `b`.
Config skinny_config(const MatmulProblem& p) {
  const bool is_wide = p.b_count == 1 && p.batches * p.n > 32 * int64_t{p.multiprocessors};
  const int rows = extent_for(p.m, 16, 32), cols = is_wide ? 64 : 32;
  // Two programs fit on a multiprocessor.
  constexpr int kRowBytes = 256, kPipelineBytes = 100 << 10;
  return {rows, cols, kRowBytes / p.element_bytes, 4, kPipelineBytes / kRowBytes / (rows + p.b_count * cols)};
}

/// The largest tile that the device can hold and that gives every multiprocessor work.
Config warp_tile(const MatmulProblem& p) {
  const bool is_fma = p.instruction == MatmulProblem::Instruction::fma;
  // Unaligned matrices are loaded an element at a time, which takes many more registers.
  const int k_step = (p.is_aligned_16 ? 128 : 64) / p.element_bytes;
  if (p.m <= 32) {
    Config skinny{extent_for(p.m, 16, 32), 64 / p.b_count, is_fma ? 16 : 2 * k_step, 4, 4};
    if (p.stages_that_fit(skinny) < 3) skinny.tile_depth /= 2;
    return skinny;
  }
  std::array<Config, 3> by_size = {
      {{128, 256, k_step, 8, 3}, {128, 128, 64 / p.element_bytes, p.is_aligned_16 ? 4 : 8, 4}, {64, 64, k_step, 4, 4}}};
  // With more than 64 accumulator elements in a thread, ptxas has too few registers left to keep an FMA's operands in
  // different banks.
  if (is_fma) by_size = {{{128, 128, k_step, 8, 3}, {128, 64, k_step, 4, 2}, {64, 64, 16, 4, 3}}};
  for (Config& config : by_size) {
    const bool has_registers = config.tile_cols <= 128 || (p.is_aligned_16 && p.element_bytes > 1);
    config.tile_cols /= p.b_count * (p.element_bytes == 8 ? 2 : 1);
    const bool is_filled = 2 * p.m > config.tile_rows && 2 * p.n > config.tile_cols;
    if (p.stages_that_fit(config) >= config.stages && is_filled && has_registers &&
        4 * p.tiles(config) >= 3 * int64_t{p.multiprocessors})
      return config;
  }
  return by_size.back();
}

Config choose(const MatmulProblem& p) {
  // Only `wgmma` takes fp8 as it is.
  if (p.instruction == MatmulProblem::Instruction::wgmma && (p.m > 32 || p.is_fp8 || p.is_batch_invariant))
    return wgmma_config(p);
  constexpr int64_t kMinSplitDepth = 768;
  Config config = p.instruction == MatmulProblem::Instruction::wgmma ? skinny_config(p) : warp_tile(p);
  config.cluster = 1;
  config.splits = static_cast<int>(
      std::clamp<int64_t>(std::min(p.multiprocessors / p.tiles(config), p.k / kMinSplitDepth), 1, kMaxSplitK));
  return config;
}

}  // namespace

int64_t MatmulProblem::tiles(const Config& config) const {
  return batches * ceil_div(m, config.tile_rows) * ceil_div(n, config.tile_cols);
}

int MatmulProblem::stages_that_fit(const Config& config) const {
  const int64_t a_bytes = int64_t{config.tile_rows} * config.tile_depth * element_bytes;
  const int64_t stage_bytes = a_bytes + int64_t{b_count} * config.tile_cols * config.tile_depth * element_bytes;
  // Beside its stages, a kernel needs shared memory for one of these.
  int64_t other_bytes = 0;
  if (instruction == Instruction::wgmma)
    other_bytes = 17 << 10;  // the output, on its way to a TMA store
  else if (is_fp8)
    other_bytes = 2 * stage_bytes;  // the operands, converted to f16
  else if (b_count > 1)
    other_bytes = a_bytes;  // a copy of `a` for the second dot
  return static_cast<int>((shared_bytes - other_bytes) / stage_bytes);
}

/// The search takes longer than a launch, so each thread keeps its last few results.
Config config_for(const MatmulProblem& p) {
  thread_local std::array<std::pair<MatmulProblem, Config>, 16> known;
  thread_local size_t oldest = 0;
  for (const auto& [problem, config] : known)
    if (problem == p) return config;
  return (known[oldest++ % known.size()] = {p, choose(p)}).second;
}

}  // namespace tw::kernels
