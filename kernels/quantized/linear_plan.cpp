#include "kernels/quantized/linear_plan.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "kernels/common/tiling.h"
#include "kernels/matmul/matmul_tiles.h"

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

/// Each of the four schedulers has its own registers.
int registers_for_all(int warps, const LinearProblem& p) {
  return registers_for(1, round_up(warps, 4), *p.device.target);
}

int matvec_rows(const LinearProblem& p, const Config& overrides) {
  if (p.experts > 0 || overrides.batch_invariant) return 1;
  const int most = overrides.tile_rows > 0 ? overrides.tile_rows : p.format.decode ? knob("vtile", 2) : kMaxMatvecRows;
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
  tile.planes = p.may_round ? knob("planes", 2) : 3;
  const int team = tile.team_warps * tile.lanes, least_teams = kLanes / tile.lanes;
  const int bytes = p.matrices * staged_bytes(p.format, team / kSpanChunks, /*starts_row=*/true);
  if (2 * least_teams * bytes > kPortableBytes) return std::nullopt;
  const int warps = std::min(overrides.warps > 0 ? overrides.warps : knob("warps", 8), kMaxTeamWarps);
  tile.teams = std::max(std::min(warps * kLanes / team, kStageBytes / bytes) / least_teams, 1) * least_teams;
  tile.warps = tile.teams * team / kLanes;
  tile.rows_at_once = p.matrices == 1 && 2 * tile.teams * bytes <= knob("stage", 24) << 10 ? 2 : 1;

  // An epilogue gets pairs of columns.
  const int at_once = tile.teams * tile.rows_at_once, step = at_once % 2 == 0 ? at_once : 2 * at_once;
  const int per_sm = tile.rows == 1 ? knob("per_sm", 2) : knob("per_sm2", 1);
  const int64_t row_tiles = std::max<int64_t>(ceil_div(p.rows, tile.rows), 1);
  const int64_t programs = std::max<int64_t>(p.device.multiprocessors * per_sm / row_tiles, 1);
  const int64_t waves = std::max<int64_t>(ceil_div(p.outputs, programs * tile.lanes * at_once), 1);
  const int64_t wanted = overrides.tile_cols > 0 ? overrides.tile_cols : ceil_div(p.outputs, programs * waves);
  tile.cols = round_up(std::clamp<int64_t>(wanted, 1, tile.lanes * at_once), step);
  const int stages = overrides.stages > 0 ? overrides.stages : knob("stages", 3);
  tile.stages = std::min({stages, kPortableBytes / (at_once * bytes), tile.cols / at_once + 1});

  const int64_t all_rows = programs * p.matrices * row_bytes(p);
  tile.prefetched_rows = static_cast<int>(std::min<int64_t>(prefetch_budget(p, knob("pf1", 8)) / all_rows, tile.cols));
  tile.x2 = tile.prefetched_rows > 0 && knob("pfg", 1);
  tile.prefetched_bytes = static_cast<int>(row_bytes(p));
  tile.group = static_cast<int>(programs);
  tile.x1 = knob("rel", 0);
  Options options{.warps = tile.warps};
  // The next kernel's programs should fit beside these.
  if ((tile.rows == 1 || per_sm > 1) && tile.warps <= 8)
    options.max_registers = registers_for_all(std::max(per_sm, 2) * tile.warps, p);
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
  if (const int64_t budget = prefetch_budget(p, knob("dpf", 4)); budget > 0) {
    // Only the first programs start early.
    tile.group = 2 * p.device.multiprocessors;
    tile.prefetched_rows = tile.cols;
    tile.x2 = knob("pfg", 1);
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
    few.tile_depth = knob("mdepth", 64);
    return few;
  }
  if (!p.device.target->has_wgmma) return tile(64, 4);
  if (rows <= 64) return tile(64, 8);
  if (rows <= 128) return tile(128, 8);
  return best_of(p, {tile(256, 8), tile(128, 8)}, knob("extra", 64));
}

/// As `matmul` chooses.
Config plain_config(const LinearProblem& p, int64_t rows) {
  using enum MatmulProblem::Instruction;
  const MatmulProblem problem{.batches = std::max<int64_t>(p.experts, 1),
                              .m = rows,
                              .n = p.outputs,
                              .k = p.inputs,
                              .b_count = p.matrices,
                              .element_bytes = size_of(p.operands),
                              .instruction = p.operands == DType::f32                     ? fma
                                             : p.device.target->has_wgmma && p.is_aligned ? wgmma
                                                                                          : mma_sync,
                              .is_aligned_16 = p.is_aligned,
                              .is_aligned_64 = p.is_aligned && row_bytes(p) % 64 == 0,
                              .b_is_k_major = p.is_aligned,
                              .multiprocessors = p.device.multiprocessors,
                              .shared_bytes = p.device.shared_bytes};
  return config_for(problem);
}

bool has_few_rows(const LinearProblem& p, const Config& config) {
  return p.format.decode && config.tile_rows <= 32 && p.operands != DType::f32;
}

/// As many as fit in one wave, with at least two iterations each.
int splits_for(const LinearProblem& p, const Config& config) {
  constexpr int kMaxSplits = 8;
  const int programs = has_few_rows(p, config) ? knob("mper_sm", 2) : 1;
  const int64_t wanted = int64_t{programs} * p.device.multiprocessors / std::max<int64_t>(tiles_of(p, config), 1);
  const int64_t spans = ceil_div(p.inputs, kSpanWeights);
  const int64_t most = std::clamp<int64_t>(std::min(wanted, spans / 2), 1, kMaxSplits);
  return static_cast<int>(std::max<int64_t>(ceil_div(spans, std::max<int64_t>(ceil_div(spans, most), 1)), 1));
}

/// How many programs a multiprocessor should hold.
int resident_programs(const LinearProblem& p, const Config& config) {
  if (!has_few_rows(p, config)) return 1;
  const int64_t even_share = ceil_div(tiles_of(p, config) * config.splits, p.device.multiprocessors);
  return static_cast<int>(std::clamp<int64_t>(even_share, 1, std::max(knob("mmost", 16) / config.warps, 1)));
}

/// They fill a program's share of the shared memory. With less, some multiprocessors would get more programs than
/// others.
int stages_for(const LinearProblem& p, const Config& config) {
  const int programs = resident_programs(p, config), most = has_few_rows(p, config) ? knob("mstages", 8) : 6;
  const int64_t outputs = int64_t{config.tile_cols} * p.matrices, x_bytes = config.tile_rows * size_of(p.operands);
  const int64_t stage = p.format.decode
                            ? outputs * staged_bytes(p.format, 1, /*starts_row=*/false) + x_bytes * kSpanWeights
                            : (outputs * std::max(p.format.bytes, size_of(p.operands)) + x_bytes) * config.tile_depth;
  // The result changes its layout through the rest.
  const int64_t reserved = std::min<int64_t>(outputs * config.tile_rows * 4 + 2048, 24 << 10);
  return static_cast<int>(std::clamp<int64_t>((p.device.shared_bytes / programs - reserved) / stage, 1, most));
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
  config.group = p.format.decode ? knob("mgroup", 128) : 8;
  if (p.format.decode) config.cluster = 1;
  if (p.format.decode && !knob(rows <= 32 ? "mpers" : "ppers", 1)) config.persistent = false;
  config = overridden(config, overrides);
  expect_setting(config.splits <= kMaxSplits, "linear", "splits", config.splits, "at most 128");
  config.tile_cols = round_up(config.tile_cols, 8);
  if (p.format.decode) config.tile_depth = extent_for(config.tile_depth, kPartWeights, kSpanWeights);
  if (config.splits == 0) config.splits = splits_for(p, config);
  if (p.experts > 0 || overrides.batch_invariant) config.splits = 1;
  if (overrides.stages == 0)
    config.stages = std::min(stages_for(p, config), config.stages > 0 ? config.stages : INT32_MAX);

  LinearTile tile{config.tile_rows, config.tile_cols, config.tile_depth, config.warps,
                  config.stages,    config.splits,    config.group};
  // Neighbouring programs should share the operand that costs more to read.
  tile.along_rows = p.format.decode || (p.rows > p.outputs && (tile.rows > tile.cols || config.cluster > 1));
  tile.is_cluster = tile.splits > 1 && tile.splits <= Cluster::kMaxSize && p.device.target->has_clusters &&
                    int64_t{tile.rows} * tile.cols * p.matrices <= kMaxClusterTile && knob("mjoin", 0);
  // A program that starts late, or loops over several tiles, would gain nothing.
  if (p.rows <= tile.rows && tiles_of(p, config) * tile.splits <= 4 * p.device.multiprocessors) {
    const int64_t budget = prefetch_budget(p, knob("mpf", 0)) / std::max<int64_t>(p.outputs * p.matrices, 1);
    tile.prefetched_bytes = static_cast<int>(std::min(budget, row_bytes(p)) / tile.splits / 16 * 16);
  }
  tile.x1 = knob("mrel", 0);
  Options options = options_of(config);
  if (const int programs = resident_programs(p, config); programs > 1 && p.device.target->has_tma)
    options.max_registers = registers_for_all(programs * (config.warps + 1), p);
  return {tile, options};
}

}  // namespace tw::kernels
