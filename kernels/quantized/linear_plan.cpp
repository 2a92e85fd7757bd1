// The constants were chosen by `tw-whole-model` and fused_kernels.py, on an H100 and an H200.
#include "kernels/quantized/linear_plan.h"

#include <algorithm>

#include "kernels/common/tiling.h"
#include "kernels/matmul/matmul_tiles.h"

namespace tw::kernels {
namespace {

/// A matvec's program takes at most this many rows of `x`.
constexpr int kMaxMatvecRows = 4;

int64_t row_bytes(const LinearProblem& p) { return p.inputs / p.format.weights * p.format.bytes; }

int round_up(int64_t count, int multiple) { return static_cast<int>(ceil_div(count, multiple) * multiple); }

/// What a matvec's grid prefetches: about what memory delivers between the end of one kernel and the next one's loop.
/// More would delay the loads of `x`. An expert is not known that early.
int64_t prefetch_budget(const LinearProblem& p) {
  const TargetInfo& target = *p.device.target;
  return target.has_tma && target.has_dependent_launch && p.is_aligned && p.experts == 0 && p.inputs > 0 ? 4 << 20 : 0;
}

/// Beyond these, the tensor cores are faster.
int most_matvec_rows(const LinearProblem& p) { return p.format.decode ? 2 : kMaxMatvecRows; }

int matvec_rows(const LinearProblem& p, const Config& overrides) {
  if (p.experts > 0 || overrides.batch_invariant) return 1;
  const int most = overrides.tile_rows > 0 ? std::min(overrides.tile_rows, kMaxMatvecRows) : most_matvec_rows(p);
  return static_cast<int>(std::min<int64_t>(p.rows, most));
}

/// One wave of programs, each of which holds all of `x`. Empty if a row is too long for that.
std::optional<LinearPlan> plan_staged_matvec(const LinearProblem& p, const Config& overrides) {
  constexpr int kWarps = 8, kMaxWarps = 16, kResidentPrograms = 2;
  // For an iteration: the most, and how little is worth doubling. Then what every GPU has for all the stages.
  constexpr int kMaxStageBytes = 36 << 10, kSmallStageBytes = 6 << 10, kPortableBytes = 92 << 10;
  const Config config = overridden({.warps = kWarps, .stages = 3}, overrides);
  const int64_t chunks = ceil_div(p.inputs, kPartWeights);
  if (!p.is_words || chunks == 0 || chunks > kMaxWarps * kLanes) return std::nullopt;
  LinearTile tile{.lanes = extent_for(chunks, 8, kLanes), .planes = p.may_round && !overrides.batch_invariant ? 2 : 3};
  tile.team_warps = static_cast<int>(ceil_div(chunks, tile.lanes));
  tile.rows = tile.team_warps > kWarps ? 1 : matvec_rows(p, overrides);
  const int team = tile.team_warps * tile.lanes, teams_in_warp = kLanes / tile.lanes;
  const int bytes = p.matrices * staged_bytes(p.format, team / kSpanChunks, /*starts_row=*/true);
  if (2 * teams_in_warp * bytes > kPortableBytes) return std::nullopt;
  const int wanted_teams = std::min(std::min(config.warps, kMaxWarps) * kLanes / team, kMaxStageBytes / bytes);
  tile.teams = std::max(wanted_teams / teams_in_warp, 1) * teams_in_warp;
  tile.warps = tile.teams * team / kLanes;
  // A single team takes many iterations, each with a barrier.
  const int small_bytes = tile.teams == 1 ? 2 * kSmallStageBytes : kSmallStageBytes;
  tile.rows_at_once = p.matrices == 1 && tile.teams * bytes <= small_bytes ? 2 : 1;

  const int at_once = tile.teams * tile.rows_at_once, most_cols = tile.lanes * at_once;
  const int64_t programs =
      std::max<int64_t>(int64_t{kResidentPrograms} * p.device.multiprocessors / ceil_div(p.rows, tile.rows), 1);
  const int64_t waves = ceil_div(p.outputs, programs * most_cols);
  const int64_t cols = config.tile_cols > 0 ? config.tile_cols : ceil_div(p.outputs, programs * waves);
  // An epilogue gets pairs of columns.
  tile.cols = round_up(std::min<int64_t>(cols, most_cols), at_once % 2 == 0 ? at_once : 2 * at_once);
  const int share = std::min(kPortableBytes, p.device.shared_bytes / kResidentPrograms);
  tile.stages = std::min({config.stages, std::max(share / (at_once * bytes), 2), tile.cols / at_once + 1});

  const int64_t rows = std::min<int64_t>(prefetch_budget(p) / (programs * p.matrices * row_bytes(p)), tile.cols);
  tile.prefetch = {static_cast<int>(programs), static_cast<int>(rows), static_cast<int>(row_bytes(p))};
  Options options{.warps = tile.warps};
  // Each of the four schedulers has its own registers.
  if (tile.warps <= kWarps && tile.rows * tile.planes <= 4)
    options.max_registers = registers_for(1, round_up(int64_t{kResidentPrograms} * tile.warps, 4), *p.device.target);
  return LinearPlan{tile, options};
}

LinearPlan plan_direct_matvec(const LinearProblem& p, const Config& overrides) {
  // With a norm a program reads the gains as well as `x`, so it uses less of each for more rows.
  const int rows = matvec_rows(p, overrides);
  const bool is_tall = p.has_norm && rows == 1 && !p.format.decode && p.format.bytes <= 2 && overrides.tile_cols == 0;
  const int width = p.format.decode ? kPartWeights : (is_tall ? 1 : 2) * kMatvecVector;
  const Config config = overridden({.tile_cols = p.format.decode ? 2 : (is_tall ? 8 : 4) / p.matrices,
                                    .warps = extent_for(p.inputs / kLanes / width, 1, 8)},
                                   overrides);
  LinearTile tile{.rows = rows,
                  .cols = round_up(config.tile_cols, 2),
                  .depth = config.tile_depth > 0 ? config.tile_depth : config.warps * kLanes * width,
                  .warps = config.warps};
  // Only the first programs start early.
  const int programs = 2 * p.device.multiprocessors;
  if (const int64_t bytes = prefetch_budget(p) / (int64_t{programs} * tile.cols * p.matrices); bytes > 0)
    tile.prefetch = {programs, tile.cols, round_up(bytes, 16)};
  Options options{.warps = tile.warps};
  // While one program adds up its sums, two more keep memory busy.
  if (is_tall && tile.warps <= 8 && overrides.tile_depth == 0)
    options.max_registers = registers_for(3, 8, *p.device.target);
  return {tile, options};
}

/// On average, each expert leaves half a tile empty.
int64_t tiles_of(const LinearProblem& p, const Config& config) {
  return (ceil_div(p.rows, config.tile_rows) + p.experts / 2) * ceil_div(p.outputs, config.tile_cols);
}

/// A warp dequantises 16 rows of weights, and each weight meets as many rows of `x` as it can.
Config blocks_config(const LinearProblem& p, int64_t rows) {
  const auto tile = [&](int tokens, int depth, int warps) {
    return Config{.tile_rows = tokens,
                  .tile_cols = 16 * warps / p.matrices,
                  .tile_depth = depth,
                  .warps = warps,
                  .stages = tokens <= 32 ? 8 : 6,
                  .group = 128,
                  .cluster = 1,
                  .persistent = tokens <= 32 ? std::nullopt : std::optional(false)};
  };
  if (p.operands == DType::f32) return tile(extent_for(rows, 8, 16), 64, 4);
  // Weights that are not staged take many registers on their way.
  if (rows <= 32) return tile(extent_for(rows, 8, 32), p.is_words ? 128 : 64, p.is_words ? 8 : 4);
  if (!p.device.target->has_wgmma) return tile(64, 64, 4);
  if (rows <= 128) return tile(extent_for(rows, 64, 128), 64, 8);
  // Dequantising costs a tile as much as 64 more rows would.
  const auto cost = [&](const Config& each) {
    return ceil_div(tiles_of(p, each), p.device.multiprocessors) * (each.tile_rows + 64);
  };
  return std::ranges::min({tile(256, 64, 8), tile(128, 64, 8)}, {}, cost);
}

/// As `matmul` chooses.
Config plain_config(const LinearProblem& p, int64_t rows) {
  using enum MatmulProblem::Instruction;
  const bool suits_wgmma = p.device.target->has_wgmma && p.is_aligned;
  Config config = config_for({.batches = std::max<int64_t>(p.experts, 1),
                              .m = rows,
                              .n = p.outputs,
                              .k = p.inputs,
                              .b_count = p.matrices,
                              .element_bytes = size_of(p.operands),
                              .instruction = p.operands == DType::f32 ? fma
                                             : suits_wgmma            ? wgmma
                                                                      : mma_sync,
                              .is_aligned_16 = p.is_aligned,
                              .is_aligned_64 = p.is_aligned && row_bytes(p) % 64 == 0,
                              .b_is_k_major = p.is_aligned,
                              .has_tma = p.device.target->has_tma,
                              .multiprocessors = p.device.multiprocessors,
                              .shared_bytes = p.device.shared_bytes});
  config.group = 8;
  return config;
}

/// As many as fit in one wave, with at least two spans each and none empty.
int splits_for(const LinearProblem& p, const Config& config) {
  constexpr int kMaxSplits = 8;
  const int64_t spans = std::max<int64_t>(ceil_div(p.inputs, kSpanWeights), 1);
  const int64_t most =
      std::clamp<int64_t>(std::min(p.device.multiprocessors / tiles_of(p, config), spans / 2), 1, kMaxSplits);
  return static_cast<int>(ceil_div(spans, ceil_div(spans, most)));
}

/// They fill the shared memory. With less, a kernel that starts early may put two programs on some multiprocessors, and
/// none on others.
int stages_that_fit(const LinearProblem& p, const Config& config) {
  const int64_t outputs = int64_t{config.tile_cols} * p.matrices, operand = size_of(p.operands);
  const int64_t x_bytes = config.tile_rows * operand, w_bytes = outputs * config.tile_depth * operand;
  const int64_t stage = p.format.decode
                            ? outputs * staged_bytes(p.format, 1, /*starts_row=*/false) + x_bytes * kSpanWeights
                            : (outputs * p.format.bytes + x_bytes) * config.tile_depth;
  // The result changes its layout through the rest. So do converted weights, unless they can stay in registers.
  const bool restages = p.format.decode ? p.operands == DType::f32 : p.format.element != p.operands;
  const int64_t reserved =
      std::min<int64_t>(outputs * config.tile_rows * 4 + 2048, 24 << 10) + (restages ? w_bytes : 0) +
      (!p.format.decode && p.matrices > 1 && !p.device.target->has_wgmma ? x_bytes * config.tile_depth : 0);
  return static_cast<int>(std::max<int64_t>((p.device.shared_bytes - reserved) / stage, 1));
}

}  // namespace

bool prefers_matvec(const LinearProblem& p, const Config& overrides) {
  if (overrides.batch_invariant) return overrides.tile_rows > 0 && overrides.tile_rows <= kMaxMatvecRows;
  if (p.rows == 1) return true;
  if (overrides.tile_rows > 0) return overrides.tile_rows <= kMaxMatvecRows;
  if (overrides.tma) return false;
  // Each slot reads its expert for itself, which costs little while most experts have one at most.
  return p.rows <= (p.experts > 0 ? p.experts : most_matvec_rows(p));
}

LinearPlan plan_linear_matvec(const LinearProblem& problem, const Config& overrides) {
  const std::optional<LinearPlan> staged = plan_staged_matvec(problem, overrides);
  return staged ? *staged : plan_direct_matvec(problem, overrides);
}

LinearPlan plan_linear_matmul(const LinearProblem& p, const Config& overrides) {
  // The tile decides which instruction adds up a row.
  constexpr int kInvariantRows = 64;
  const int64_t rows = overrides.batch_invariant ? kInvariantRows : ceil_div(p.rows, std::max<int64_t>(p.experts, 1));
  Config config = overridden(p.format.decode ? blocks_config(p, rows) : plain_config(p, rows), overrides);
  expect_setting(config.splits <= kMaxSplitK, "linear", "splits", config.splits, "at most 128");
  config.tile_cols = round_up(config.tile_cols, 8);
  if (p.format.decode) config.tile_depth = extent_for(config.tile_depth, kPartWeights, kSpanWeights);
  if (config.splits == 0) config.splits = splits_for(p, config);
  if (p.experts > 0 || overrides.batch_invariant) config.splits = 1;
  if (overrides.stages == 0) config.stages = std::min(config.stages, stages_that_fit(p, config));
  // Neighbouring programs should share the operand that costs more to read.
  const bool along_rows =
      p.format.decode || (p.rows > p.outputs && (config.tile_rows > config.tile_cols || config.cluster > 1));
  return {{config.tile_rows, config.tile_cols, config.tile_depth, config.warps, config.stages, config.splits,
           config.group, along_rows},
          options_of(config)};
}

}  // namespace tw::kernels
