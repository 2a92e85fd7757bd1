#include "kernels/matmul/wgmma_tiles.h"

#include <tilewright/grid.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace tw::kernels {
namespace {

/// Tiles come in many sizes, so that their last wave can be nearly full. The compiler transposes those whose rows are
/// not a multiple of 64.
constexpr auto kTiles = std::to_array<std::array<int, 2>>(
    {{128, 256}, {128, 240}, {128, 224}, {128, 208}, {128, 192}, {128, 176}, {128, 160}, {128, 144}, {128, 128},
     {128, 112}, {128, 96},  {128, 64},  {64, 224},  {64, 192},  {64, 128},  {64, 112},  {64, 96},   {64, 64},
     {64, 48},   {64, 32},   {192, 96},  {256, 160}, {104, 256}, {136, 256}, {160, 256}});

bool is_transposed(const Config& config) { return config.tile_rows % 64 != 0; }

/// The cycles in which TMA fetches one iteration's operands. It moves up to 128 contiguous bytes at a time.
double fetch_cycles(const MatmulProblem& p, const Config& config, const WgmmaCosts& costs) {
  const double rows = config.tile_rows;
  const double cols = p.b_count * config.tile_cols * (p.b_is_k_major ? 1 : 64.0 / std::gcd(config.tile_cols, 64));
  // Multicast eases rows that straddle cache lines, by reading the larger tile once.
  if (!p.is_aligned_64) return costs.straddling_row * (rows + cols - std::max(rows, cols) / 2);
  if (p.tiles(config) > p.multiprocessors) return costs.row * (rows + cols);
  // In a single wave, the larger operand is the likelier to miss the L2 cache.
  return p.m > p.n ? costs.missed_row * rows + cols : rows + costs.missed_row * cols;
}

/// How far the last tile reaches past the edge.
double overhang(int64_t size, int extent, int alignment) {
  int64_t start = (size - 1) / extent * extent;
  if (alignment > 0) start = std::min(start, ceil_div(std::max<int64_t>(size - extent, 0), alignment) * alignment);
  return static_cast<double>(start + extent - size);
}

Config config_of(const MatmulProblem& p, int rows, int cols, int splits) {
  constexpr int kMaxStages = 12;
  // Two warpgroups would divide 192 rows by columns, and each read all of `a`.
  const int warpgroups = rows == 192 ? 3 : rows > 64 ? 2 : 1;
  Config config{rows, cols, 128 / p.element_bytes, 4 * warpgroups, kMaxStages, splits};
  // A cluster makes each iteration longer, which small tiles feel; and large ones do not wait for their operands.
  const int area = rows * cols * p.b_count;
  config.cluster = !p.is_aligned_64 || (area >= 128 * 64 && area <= 128 * 96 && std::min(p.m, p.n) > 128) ? 2 : 1;
  return config;
}

}  // namespace

std::vector<Config> wgmma_configs(const MatmulProblem& p) {
  constexpr int kMaxAccumulator = 256 * 192;
  std::vector<Config> configs;
  for (const auto [rows, cols] : kTiles) {
    const int accumulator = cols * p.b_count * (p.has_two_accumulators ? 2 : 1) * std::max(rows, 128);
    if (accumulator > kMaxAccumulator || (rows > 192 && p.is_aligned_64)) continue;
    // It stands in for the odd widths that are slow when `b` is contiguous along N.
    if (rows == 192 && p.b_is_k_major) continue;
    for (const int splits : {1, 2, 3, 4, 5, 6, 8, 11, 16, 32, 64}) {
      Config config = config_of(p, rows, cols, splits);
      if (splits > 1 && (p.is_batch_invariant || p.tiles(config) * splits > 2 * int64_t{p.multiprocessors})) break;
      if (is_transposed(config) && (p.element_bytes != 2 || p.b_count > 1 || splits > 1 || p.is_batch_invariant)) break;
      if (p.stages_that_fit(config) < 4) break;
      // The iterations of the smallest tiles are mostly overhead.
      if (rows * cols * p.b_count <= 64 * 96 && splits == 1 && p.element_bytes == 2 && p.k >= 1024)
        config.tile_depth *= 2;
      configs.push_back(config);
    }
  }
  return configs;
}

double wgmma_cycles(const MatmulProblem& p, const Config& config, const WgmmaCosts& costs) {
  const auto overlapped = [&](double x, double y) { return std::max(x, y) + costs.exposed * std::min(x, y); };
  const double rows = config.tile_rows, cols = p.b_count * config.tile_cols;
  const auto programs = static_cast<double>(p.tiles(config) * config.splits);
  const double waves = std::ceil(programs / p.multiprocessors);
  // An iteration here is 128 bytes of K.
  const double iterations = std::ceil(static_cast<double>(ceil_div(p.k * p.element_bytes, 128)) / config.splits);
  const double multiply = std::max(rows * std::max(cols, 32 + cols / 2) / 32, costs.least_iteration);
  const auto tile = [&](double fetch) {
    return iterations * overlapped(multiply, fetch) + costs.tile +
           (is_transposed(config) ? costs.transposed_element : costs.element) * rows * cols;
  };
  const double fetch = fetch_cycles(p, config, costs);
  const double edge = costs.row_past_edge * (overhang(p.m, config.tile_rows, p.row_alignment) +
                                             p.b_count * overhang(p.n, config.tile_cols, p.col_alignment));
  const double operands =
      static_cast<double>(p.batches * (p.m + p.b_count * p.n)) * static_cast<double>(p.k * p.element_bytes);
  const double reduction = config.splits > 1 ? costs.reduction + programs * rows * cols * 4 / costs.scratch_bytes : 0;
  return overlapped((waves - 1) * tile(fetch) + tile(fetch + edge), operands / costs.memory_bytes) + reduction;
}

}  // namespace tw::kernels
