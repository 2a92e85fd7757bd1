// Which kernel a call of attention gets, its tiles, and how finely its keys are split.
#include <tilewright/kernels/detail/attention.h>

#include "kernels/attention/planning.h"
#include "kernels/common/segments.h"
#include "kernels/common/tiling.h"

namespace tw::kernels::detail {
namespace {

constexpr int kMaxSplits = 64;

/// What the choice of tiles depends on. The lengths of a varlen batch are its means.
struct Workload {
  /// Over all sequences.
  int64_t heads;
  int64_t queries;
  /// How many a query sees, on average.
  int64_t keys;
  int head_size;
  bool is_causal;
};

/// A warp takes 16 queries.
Config tiles_of(int queries, int keys, int stages) {
  return {.tile_rows = queries, .tile_cols = keys, .warps = queries / 16, .stages = stages, .cluster = 1};
}

/// The limits are from sweeps of an H100.
Config wgmma_config(const Workload& work, int multiprocessors) {
  const int cols = work.head_size > 128 ? 64 : 128;
  const bool suits_one_warpgroup = work.head_size % 32 == 0 && cols == 128;
  // In a single wave the longest program sets the time. Halving it pays if a mask or a small grid leaves
  // multiprocessors idle.
  if (const int64_t programs = work.heads * ceil_div(work.queries, 128); programs <= multiprocessors) {
    const bool is_uneven = work.is_causal && work.keys < 2 * work.queries;
    const bool has_idle_time = is_uneven || 2 * programs <= multiprocessors;
    return tiles_of(work.queries <= 64 || (has_idle_time && suits_one_warpgroup) ? 64 : 128, cols, 2);
  }
  // Several small programs fit on a multiprocessor, so one's prologue and epilogue are hidden by the others' main
  // loops.
  if (work.head_size <= 64 ? work.keys <= 1280 : work.is_causal && work.keys <= 384 && suits_one_warpgroup) {
    Config small = tiles_of(64, 64, work.head_size <= 96 && !work.is_causal ? 3 : 2);
    small.group = work.head_size <= 64 ? 16 : 8;
    small.persistent = false;
    return small;
  }
  if (work.queries <= 64) return tiles_of(64, cols, 2);
  const bool fills_three_warpgroups = 7 * ceil_div(work.queries, 192) * 192 <= 8 * ceil_div(work.queries, 64) * 64;
  if (work.head_size <= 96 && fills_three_warpgroups)
    return tiles_of(192, work.head_size == 96 && !work.is_causal ? 128 : 96, 3);
  return tiles_of(128, cols, 2);
}

Config attention_config(const Workload& work, int element_bytes, const DeviceInfo& device) {
  const bool is_wide = work.head_size > 128;
  if (element_bytes == 4) return {.tile_rows = 32, .tile_cols = is_wide ? 16 : 32, .warps = 4, .stages = 2};
  if (device.target->has_wgmma) return wgmma_config(work, device.multiprocessors);
  if (work.queries <= 64 || is_wide) return tiles_of(64, is_wide ? 32 : 64, 2);
  // Without TMA, warps meet at a barrier in every iteration, and two small programs hide each other's.
  if (work.head_size > 80) return tiles_of(device.target->has_tma ? 128 : 64, 64, 2);
  // Every warp reads all of the keys and values, so 32 queries for each halve that. No registers are left for a
  // producer.
  return {.tile_rows = 128, .tile_cols = 64, .warps = 4, .stages = 2, .tma = false};
}

/// The lengths of a varlen batch are its means.
Workload workload_of(const AttentionCall& call, int head_size) {
  const int64_t packed = call.constants.is_varlen ? std::max<int64_t>(call.sequences(), 1) : 1;
  const int64_t queries = call.q.size(2) / packed, keys = call.k.size(2) / packed;
  const bool is_causal = call.constants.steps.is_causal;
  int64_t seen = is_causal ? keys - std::min(queries, keys) / 2 : keys;
  if (call.window > 0) seen = std::min(seen, std::min(call.window, keys) * (is_causal ? 1 : 2));
  return {call.sequences() * call.q.size(1), queries, seen, head_size, is_causal};
}

int64_t group_of(const AttentionCall& call) { return call.q.size(1) == 0 ? 1 : call.q.size(1) / call.k.size(1); }

bool is_quantized(const AttentionCall& call) { return call.k.dtype() != call.constants.operand_type; }

/// Otherwise a tile is a block of one head's queries, which TMA loads and stores as they are.
bool should_pack_heads(const AttentionCall& call, const Workload& work, const Config& overrides) {
  const AttentionConstants& constants = call.constants;
  const DType type = constants.operand_type;
  const bool has_one_type = call.out.dtype() == type && call.q.dtype() == type && !is_quantized(call);
  const bool has_few_queries = work.queries <= 32 && work.keys >= 256 && overrides.tile_rows == 0;
  return constants.format.page_size > 0 || constants.format.is_latent || constants.steps.has_mask || !has_one_type ||
         has_few_queries || overrides.splits > 1 || overrides.batch_invariant;
}

/// A tile that is mostly empty still keeps up with memory, so two sizes serve every mix of lengths.
Config packed_config(const AttentionCall& call, int head_size, bool has_few_rows, const DeviceInfo& device) {
  const KeyFormat& format = call.constants.format;
  const bool has_wgmma = device.target->has_wgmma, is_wide = head_size > 128;
  if (call.constants.operand_type == DType::f32)
    return format.is_latent ? Config{.tile_rows = 8, .tile_cols = 8, .warps = 4, .stages = 2}
                            : Config{.tile_rows = 32, .tile_cols = is_wide ? 16 : 32, .warps = 4, .stages = 2};
  // Quantised keys need room beside their stages, for when they have been converted.
  const int shrink = is_quantized(call) ? 2 : 1;
  if (format.is_latent) {
    if (!has_wgmma) return {.tile_rows = 16, .tile_cols = 16, .warps = 4, .stages = 2};
    const int cols = format.page_size % 64 == 0 && shrink == 1 ? 64 : 32;
    if (has_few_rows && cols == 64 && call.q.size(2) * group_of(call) <= 16)
      return {.tile_rows = 16, .tile_cols = cols, .warps = 4, .stages = 2};
    return {.tile_rows = 64, .tile_cols = cols, .warps = 8, .stages = 2, .cluster = 1};
  }
  // So does a mask, on its way to the layout of the scores.
  if (!has_wgmma && call.constants.steps.has_mask) return tiles_of(64, is_wide ? 16 : 32, 2);
  if (!has_wgmma) return tiles_of(has_few_rows || is_wide ? 64 : 128, (is_wide ? 32 : 64) / shrink, 2);
  if (has_few_rows) return tiles_of(64, is_wide ? 32 : 64, 4);
  return tiles_of(128, (is_wide ? 64 : 128) / shrink, head_size <= 64 ? 3 : 2);
}

AttentionPlan plan_with(AttentionConstants constants, int64_t splits, Grid grid, const Config& config) {
  constants.is_split = splits > 1;
  // Partial results have their row max in natural units.
  if (constants.is_split) constants.steps.can_fold_scale = false;
  Options options = options_of(config);
  options.dependent_launch = true;
  return {constants, splits, grid, options};
}

AttentionPlan tiled_plan(const AttentionCall& call, const DeviceInfo& device, const Config& overrides) {
  AttentionConstants constants = call.constants;
  const int element_bytes = size_of(constants.operand_type);
  if (element_bytes == 2) {
    constants.head_size = padded<f16>(constants.head_size);
    constants.value_size = padded<f16>(constants.value_size);
  }
  const Workload work = workload_of(call, std::max(constants.head_size, constants.value_size));
  const bool is_packed = should_pack_heads(call, work, overrides);
  const int64_t group = is_packed ? group_of(call) : 1, heads = call.q.size(1) / group, rows = call.q.size(2) * group;
  // A varlen batch with a small mean may still have a long prompt in it.
  const bool has_few_rows = work.queries * group <= (constants.is_varlen ? 32 : 64) && !overrides.batch_invariant;
  const Config config = overridden(is_packed ? packed_config(call, work.head_size, has_few_rows, device)
                                             : attention_config(work, element_bytes, device),
                                   overrides);
  constants.queries = config.tile_rows;
  constants.keys = config.tile_cols;
  const int64_t blocks =
      constants.is_varlen ? count_blocks(rows, call.sequences(), config.tile_rows) : ceil_div(rows, config.tile_rows);

  int64_t splits = 1;
  if (is_packed) {
    constants.packed_heads = static_cast<int>(group);
    constants.has_one_query = constants.format.is_latent && !constants.is_varlen && call.q.size(2) == 1;
    constants.is_padded =
        constants.head_size != call.constants.head_size || constants.value_size != call.constants.value_size;
    // A split is worth its partial result only if it has a few iterations.
    const int64_t fitting = device.multiprocessors / std::max<int64_t>(blocks * heads * call.q.size(0), 1);
    const int64_t wanted = std::min(fitting, call.most_keys() / (2 * int64_t{config.tile_cols}));
    if (!config.batch_invariant && !constants.saves_lse)
      splits = std::clamp<int64_t>(config.splits > 0 ? config.splits : wanted, 1, kMaxSplits);
  }
  const int64_t head_group = work.is_causal ? head_group_size(heads, blocks * splits, config.group, device) : 1;
  return plan_with(constants, splits, Grid(blocks * head_group * splits, heads / head_group, call.q.size(0)), config);
}

/// An iteration's keys and values take up to 32 KB.
Config decoding_config(const AttentionCall& call, int head_size, const DeviceInfo& device) {
  constexpr int kMaxHeads = 16;
  // The stages of Q8_0 are as large as those of 16 bits, and its keys need room again once they are converted.
  const bool is_short_of_room = call.constants.format.is_q8_0 && device.shared_bytes < 128 << 10;
  const int heads = extent_for(group_of(call), 1, kMaxHeads);
  const int warps = (head_size > 128 ? 2 : 4) / (is_short_of_room ? 2 : 1);
  if (call.constants.operand_type == DType::f32)
    return {.tile_rows = std::min(heads, 8), .tile_cols = 8 * warps, .warps = warps, .stages = 2};
  // A stage of fp8 is half as large, so it takes more of them to keep memory busy.
  const int stages = head_size <= 64 ? 4 : call.k.dtype() == DType::f8e4m3 ? 3 : 2;
  return {.tile_rows = heads, .tile_cols = 16 * warps, .warps = warps, .stages = stages};
}

/// Enough to fill the device once or, if it is overfull anyway, to make the last wave a small part of the work.
int64_t decoding_splits(int64_t programs, const DeviceInfo& device) {
  const int64_t at_once = int64_t{2} * device.multiprocessors;
  return programs <= at_once ? at_once / std::max<int64_t>(programs, 1) : ceil_div(3 * at_once, programs);
}

AttentionPlan decoding_plan(const AttentionCall& call, const DeviceInfo& device, const Config& overrides) {
  AttentionConstants constants = call.constants;
  const int64_t sequences = call.q.size(0), group = group_of(call);
  const int head_size = std::max(constants.head_size, constants.value_size);
  const Config config = overridden(decoding_config(call, head_size, device), overrides);
  constants.queries = config.tile_rows;
  constants.keys = ceil_div(config.tile_cols, config.warps);
  constants.decoding_warps = config.warps;
  // These make no difference to this kernel, so they should not compile another.
  constants.steps.has_mask_summary = constants.steps.is_causal = constants.steps.can_fold_scale = false;

  const int64_t blocks = call.q.size(1) / group * ceil_div(group, config.tile_rows);
  const int64_t wanted =
      std::min(decoding_splits(sequences * blocks, device), ceil_div(call.most_keys(), config.tile_cols));
  const int64_t splits = std::clamp<int64_t>(config.splits > 0 ? config.splits : wanted, 1, kMaxSplits);
  // Only the first wave starts early, and a grid that is split is seldom more.
  constants.prefetches =
      device.target->has_dependent_launch && splits > 1 && sequences * blocks <= device.multiprocessors;
  return plan_with(constants, splits, Grid(blocks, sequences, splits), config);
}

}  // namespace

AttentionPlan AttentionPlan::of(const AttentionCall& call, const DeviceInfo& device, const Config& config) {
  const AttentionConstants& constants = call.constants;
  // A single query would leave most of each tile idle.
  const bool is_decoding = !constants.is_varlen && call.q.size(2) == 1 && !constants.saves_lse &&
                           !constants.format.is_latent && !config.batch_invariant &&
                           (constants.format.page_size > 0 || config.tile_rows == 0);
  return is_decoding ? decoding_plan(call, device, config) : tiled_plan(call, device, config);
}

}  // namespace tw::kernels::detail
