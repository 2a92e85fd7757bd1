#include "kernels/common/tiling.h"

#include <algorithm>
#include <bit>

namespace tw::kernels {
namespace {

/// What a warp takes with one 16-byte vector of f16 for each thread.
constexpr int kWarpVector = 256;
constexpr int kVectorsPerThread = 4;

/// Widths come from a set of about 50, so that rows of many lengths share a kernel.
Config row_config(int64_t cols, int max_held_cols, RowStep streamed) {
  if (cols > max_held_cols) {
    const int64_t warp_tiles = ceil_div(cols, streamed.warp_cols);
    const auto warps = static_cast<int>(ceil_div(warp_tiles, ceil_div(warp_tiles, streamed.max_warps)));
    return {.tile_rows = 1, .tile_cols = warps * streamed.warp_cols, .warps = warps};
  }
  if (cols <= kWarpVector) {
    const int width = extent_for(cols, 8, kWarpVector);
    return {.tile_rows = 4 * kWarpVector / width, .tile_cols = width, .warps = 4};
  }
  const int vectors = ceil_div(static_cast<int>(cols), kWarpVector);
  const int warps = ceil_div(vectors, kVectorsPerThread);
  return {.tile_rows = 1, .tile_cols = ceil_div(vectors, warps) * warps * kWarpVector, .warps = warps};
}

}  // namespace

Config overridden(Config choice, const Config& overrides) {
  for (const auto field : {&Config::tile_rows, &Config::tile_cols, &Config::tile_depth, &Config::warps, &Config::stages,
                           &Config::splits, &Config::group, &Config::cluster, &Config::schedule}) {
    if (overrides.*field < 0) throw LaunchError("no field of a tw::kernels::Config can be negative");
    if (overrides.*field > 0) choice.*field = overrides.*field;
  }
  for (const auto hint : {&Config::persistent, &Config::tma, &Config::swizzle})
    if (overrides.*hint) choice.*hint = overrides.*hint;
  choice.batch_invariant |= overrides.batch_invariant;
  return choice;
}

int extent_for(int64_t size, int min, int max) {
  return std::min(max, static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(size, min, max)))));
}

int registers_for(int programs, int warps, const TargetInfo& target) {
  constexpr int kAllocationUnit = 8;
  const int each = target.resident_registers / (programs * warps * target.lanes);
  return std::min(each / kAllocationUnit * kAllocationUnit, target.registers_per_thread);
}

RowPlan plan_rows(int64_t rows, int64_t cols, int max_held_cols, const Config& overrides, RowStep streamed) {
  const Config config = overridden(row_config(cols, max_held_cols, streamed), overrides);
  return {ceil_div(rows, config.tile_rows), config, {config.tile_rows, config.tile_cols, cols <= config.tile_cols}};
}

RowPlan plan_cluster_rows(const Stream& stream, int64_t rows, int64_t cols, int max_held_cols, const Config& overrides,
                          RowStep streamed) {
  const RowPlan alone = plan_rows(rows, cols, max_held_cols, overrides, streamed);
  const int64_t most = std::min<int64_t>(overrides.splits, Cluster::kMaxSize);
  if (most <= 1 || cols == 0 || !stream.device().info().target->has_clusters) return alone;
  const RowPlan part = plan_rows(rows, ceil_div(cols, most), max_held_cols, overrides, streamed);
  if (!part.tile.holds_row) return alone;
  RowTile tile = part.tile;
  tile.programs = static_cast<int>(ceil_div(cols, tile.cols));
  return {ceil_div(rows, tile.rows) * tile.programs, part.config, tile};
}

}  // namespace tw::kernels
