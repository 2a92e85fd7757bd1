#include "kernels/quantized/linear_plan.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "kernels/common/tiling.h"

namespace tw::kernels {
namespace {

int knob(const char* name, int otherwise) {  // KNOB
  const char* all = std::getenv("TW_X");
  const std::string key = std::string(",") + name + "=";
  const char* at = all ? std::strstr(all, key.c_str()) : nullptr;
  return at ? std::atoi(at + key.size()) : otherwise;
}

constexpr int kLanes = 32;
/// A matvec's program takes at most this many rows of `x`.
constexpr int kMaxMatvecRows = 4;
/// What every GPU gives a program, less a little for reductions.
constexpr int kPortableBytes = 92 << 10;

int64_t row_bytes(const LinearProblem& p) { return p.inputs / p.format.weights * p.format.bytes; }

/// What the whole grid prefetches: about what memory delivers between the end of one kernel and the next one's loop.
/// An expert is not known that early.
int64_t prefetch_budget(const LinearProblem& p, int megabytes) {
  const TargetInfo& target = *p.device.target;
  const bool can_prefetch = target.has_tma && target.has_dependent_launch && p.is_aligned && p.experts == 0;
  return can_prefetch && p.inputs > 0 ? int64_t{megabytes} << 20 : 0;
}

int round_up(int64_t count, int multiple) { return static_cast<int>(ceil_div(count, multiple) * multiple); }

int matvec_rows(const LinearProblem& p, const Config& overrides) {
  if (p.experts > 0 || overrides.batch_invariant) return 1;
  const int most = overrides.tile_rows > 0 ? overrides.tile_rows : p.format.decode ? 2 : kMaxMatvecRows;
  return static_cast<int>(std::clamp<int64_t>(p.rows, 1, std::min(most, kMaxMatvecRows)));
}

/// One wave of programs, each of which holds all of `x`. Empty if a row is too long for that.
std::optional<LinearPlan> plan_staged_matvec(const LinearProblem& p, const Config& overrides) {
  constexpr int kMaxTeamWarps = 16, kStageBytes = 36 << 10;
  const int64_t chunks = ceil_div(p.inputs, kPartWeights);
  if (!p.is_words || chunks == 0 || chunks > kMaxTeamWarps * kLanes) return std::nullopt;
  LinearTile tile{.rows = matvec_rows(p, overrides), .lanes = extent_for(chunks, 8, kLanes)};
  tile.team_warps = static_cast<int>(ceil_div(chunks, tile.lanes));
  if (tile.team_warps > 8) tile.rows = 1;
  const int team = tile.team_warps * tile.lanes, least_teams = kLanes / tile.lanes;
  const int bytes = p.matrices * staged_bytes(p.format, team / kSpanChunks, /*starts_row=*/true);
  if (2 * least_teams * bytes > kPortableBytes) return std::nullopt;
  const int warps = std::min(overrides.warps > 0 ? overrides.warps : knob("warps", 8), kMaxTeamWarps);
  tile.teams = std::max(std::min(warps * kLanes / team, kStageBytes / bytes) / least_teams, 1) * least_teams;
  tile.warps = tile.teams * team / kLanes;
  tile.rows_at_once = p.matrices == 1 && 2 * tile.teams * bytes <= knob("stage", 24) << 10 ? 2 : 1;

  // An epilogue gets pairs of columns.
  const int at_once = tile.teams * tile.rows_at_once, step = at_once % 2 == 0 ? at_once : 2 * at_once;
  const int64_t row_tiles = std::max<int64_t>(ceil_div(p.rows, tile.rows), 1);
  const int64_t programs = std::max<int64_t>(p.device.multiprocessors * knob("per_sm", 1) / row_tiles, 1);
  const int64_t waves = std::max<int64_t>(ceil_div(p.outputs, programs * tile.lanes * at_once), 1);
  const int64_t wanted = overrides.tile_cols > 0 ? overrides.tile_cols : ceil_div(p.outputs, programs * waves);
  tile.cols = round_up(std::clamp<int64_t>(wanted, 1, tile.lanes * at_once), step);
  const int stages = overrides.stages > 0 ? overrides.stages : knob("stages", 4);
  tile.stages = std::min({stages, kPortableBytes / (at_once * bytes), tile.cols / at_once + 1});

  const int64_t all_rows = programs * p.matrices * row_bytes(p);
  tile.prefetched_rows = static_cast<int>(std::min<int64_t>(prefetch_budget(p, knob("pf1", 8)) / all_rows, tile.cols));
  tile.x2 = static_cast<int>(
      std::min<int64_t>(prefetch_budget(p, knob("pf2", 0)) / all_rows, tile.cols - tile.prefetched_rows));
  tile.prefetched_bytes = static_cast<int>(row_bytes(p));
  tile.group = static_cast<int>(programs);
  tile.x1 = knob("rel", 0);
  Options options{.warps = tile.warps};
  // The next kernel's programs should fit beside these.
  if (tile.rows == 1 && tile.warps <= 8) options.max_registers = registers_for(2, 8, *p.device.target);
  return LinearPlan{tile, options};
}

LinearPlan plan_direct_matvec(const LinearProblem& p, const Config& overrides) {
  constexpr int kVector = 8;
  const int width = p.format.decode ? kPartWeights : knob("dvec", 2) * kVector;
  const Config config = overridden({.tile_cols = p.format.decode ? 2 : std::max(knob("drows", 4) / p.matrices, 2),
                                    .warps = extent_for(p.inputs / kLanes / width, 1, knob("dwarps", 8))},
                                   overrides);
  LinearTile tile{.rows = matvec_rows(p, overrides),
                  .cols = round_up(config.tile_cols, 2),
                  .depth = config.tile_depth > 0 ? config.tile_depth : config.warps * kLanes * width,
                  .warps = config.warps};
  if (const int64_t budget = prefetch_budget(p, knob("dpf", 8)); budget > 0) {
    // Only the first programs start early.
    tile.group = 2 * p.device.multiprocessors;
    tile.prefetched_rows = tile.cols;
    tile.prefetched_bytes = round_up(budget / (int64_t{tile.group} * tile.cols * p.matrices), 16);
  }
  tile.x1 = knob("drel", 0);
  return {tile, {.warps = tile.warps}};
}

int64_t tiles_of(const LinearProblem& p, const Config& config) {
  return (ceil_div(p.rows, config.tile_rows) + p.experts / 2) * ceil_div(p.outputs, config.tile_cols);
}

/// Of the given tiles, the one whose waves take least time. A tile costs as much as if it had `extra_rows` more.
Config best_of(const LinearProblem& p, std::initializer_list<Config> choices, int extra_rows) {
  const auto cost = [&](const Config& each) {
    return ceil_div(tiles_of(p, each), p.device.multiprocessors) * each.tile_cols * (each.tile_rows + extra_rows);
  };
  return *std::ranges::min_element(choices, {}, cost);
}

/// A warp dequantises 16 rows of weights, and each weight meets as many rows of `x` as it can.
Config blocks_config(const LinearProblem& p, int64_t rows) {
  const auto tile = [&](int tokens, int warps) {
    return Config{.tile_rows = tokens, .tile_cols = 16 * warps / p.matrices, .tile_depth = 64, .warps = warps};
  };
  if (p.operands == DType::f32) return tile(extent_for(rows, 8, 16), 4);
  // With few rows, several small programs on a multiprocessor hide one another's dequantisation best.
  if (rows <= 32) {
    Config few = tile(extent_for(rows, 8, 32), knob("mwarps", 4));
    few.tile_depth = knob("mdepth", 128);
    return few;
  }
  if (!p.device.target->has_wgmma) return tile(64, 4);
  if (rows <= 64) return tile(64, 8);
  if (rows <= 128) return best_of(p, {tile(128, 8), tile(128, 12)}, 0);
  return best_of(p, {tile(256, 8), tile(128, 8), tile(128, 12)}, knob("extra", 48));
}

Config plain_config(const LinearProblem& p, int64_t rows) {
  const auto tile = [&](int tokens, int outputs, int depth, int warps) {
    return Config{.tile_rows = tokens, .tile_cols = outputs / p.matrices, .tile_depth = depth, .warps = warps};
  };
  if (p.operands == DType::f32) return tile(extent_for(rows, 16, 64), 64, 16, 4);
  if (rows <= 32) return tile(extent_for(rows, 16, 32), 64, 128, 4);
  if (rows <= 64) return tile(64, 128, 64, 4);
  if (!p.device.target->has_wgmma) return tile(128, 128, 64, 8);
  return best_of(p, {tile(128, 256, 64, 8), tile(128, 192, 64, 8), tile(128, 128, 64, 8)}, 0);
}

/// With few rows, enough to give each multiprocessor several programs; otherwise as many as fit in one wave.
int splits_for(const LinearProblem& p, const Config& config, int64_t iterations) {
  constexpr int kMaxSplits = 8;
  const int programs = config.tile_rows <= 32 ? (p.format.decode ? knob("mper_sm", 4) : 2) : 1;
  const int64_t wanted = int64_t{programs} * p.device.multiprocessors / std::max<int64_t>(tiles_of(p, config), 1);
  return static_cast<int>(
      std::bit_floor<uint64_t>(std::clamp<int64_t>(std::min(wanted, iterations / 2), 1, kMaxSplits)));
}

int stages_for(const LinearProblem& p, const Config& config) {
  constexpr int kReserved = 24 << 10;
  const int64_t outputs = int64_t{config.tile_cols} * p.matrices, x_bytes = config.tile_rows * size_of(p.operands);
  const int64_t stage = p.format.decode
                            ? outputs * staged_bytes(p.format, 1, /*starts_row=*/false) + x_bytes * kSpanWeights
                            : (outputs * p.format.bytes + x_bytes) * config.tile_depth;
  const int most = p.format.decode && config.tile_rows <= 32 ? knob("mstages", 3) : 4;
  return static_cast<int>(std::clamp<int64_t>((p.device.shared_bytes - kReserved) / stage, 1, most));
}

}  // namespace

bool prefers_matvec(const LinearProblem& p, const Config& overrides) {
  if (overrides.tile_rows > 0 && p.rows > 1) return overrides.tile_rows <= kMaxMatvecRows;
  if (overrides.batch_invariant) return false;
  if (p.rows == 1) return true;
  if (overrides.tma) return false;
  // Each slot reads its expert for itself, which costs little while most experts have one at most.
  if (p.experts > 0) return p.rows <= p.experts;
  return p.rows <= (p.format.decode ? knob("vec_rows", 2) : kMaxMatvecRows);
}

LinearPlan plan_linear_matvec(const LinearProblem& problem, const Config& overrides) {
  const std::optional<LinearPlan> staged = plan_staged_matvec(problem, overridden({}, overrides));
  return staged ? *staged : plan_direct_matvec(problem, overrides);
}

LinearPlan plan_linear_matmul(const LinearProblem& p, const Config& overrides) {
  constexpr int kMaxSplits = 128, kMaxClusterTile = 4096, kInvariantRows = 64;
  // The tile decides which instruction adds up a row.
  const int64_t rows = overrides.batch_invariant ? kInvariantRows : ceil_div(p.rows, std::max<int64_t>(p.experts, 1));
  Config config = p.format.decode ? blocks_config(p, rows) : plain_config(p, rows);
  config.group = p.format.decode ? 16 : 8;
  if (p.format.decode) config.cluster = knob("mcluster", 1);
  config = overridden(config, overrides);
  expect_setting(config.splits <= kMaxSplits, "linear", "splits", config.splits, "at most 128");
  config.tile_cols = round_up(config.tile_cols, 8);
  if (p.format.decode) config.tile_depth = extent_for(config.tile_depth, kPartWeights, kSpanWeights);
  if (config.stages == 0) config.stages = stages_for(p, config);
  const int64_t iterations = ceil_div(p.inputs, p.format.decode ? kSpanWeights : config.tile_depth);
  if (config.splits == 0) config.splits = splits_for(p, config, iterations);
  if (p.experts > 0 || overrides.batch_invariant) config.splits = 1;

  LinearTile tile{config.tile_rows, config.tile_cols, config.tile_depth, config.warps,
                  config.stages,    config.splits,    config.group};
  tile.is_cluster = tile.splits > 1 && tile.splits <= Cluster::kMaxSize && p.device.target->has_clusters &&
                    int64_t{tile.rows} * tile.cols * p.matrices <= kMaxClusterTile && knob("mjoin", 1);
  // A program that starts late, or loops over several tiles, would gain nothing.
  if (p.rows <= tile.rows && tiles_of(p, config) * tile.splits <= 4 * p.device.multiprocessors) {
    const int64_t budget = prefetch_budget(p, knob("mpf", 8)) / std::max<int64_t>(p.outputs * p.matrices, 1);
    tile.prefetched_bytes = static_cast<int>(std::min(budget, row_bytes(p)) / tile.splits / 16 * 16);
  }
  tile.x1 = knob("mrel", 0);
  Options options = options_of(config);
  if (p.format.decode && tile.rows <= 32 && knob("mregs", 0)) options.max_registers = knob("mregs", 0);
  return {tile, options};
}

}  // namespace tw::kernels
