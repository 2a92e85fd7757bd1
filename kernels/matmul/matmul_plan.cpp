// Checks a matmul's operands, and decides how it runs.
#include <tilewright/kernels/matmul.h>

#include <algorithm>

#include "kernels/common/tiling.h"
#include "kernels/matmul/matmul_tiles.h"

namespace tw::kernels::detail {
namespace {

/// The dimensions of an Operand.
constexpr int kRows = 1, kCols = 2;

/// Whether dimension `contiguous` is so, and every row or column along it starts on a multiple of `bytes`.
bool is_aligned(const Operand& view, int contiguous, unsigned bytes) {
  const auto strides = static_cast<uintptr_t>((view.strides[0] | view.strides[3 - contiguous]) * view.element_bytes);
  return view.strides[contiguous] == 1 && (reinterpret_cast<uintptr_t>(view.data) | strides) % bytes == 0;
}

bool is_aligned(const Operand& view, unsigned bytes) {
  return is_aligned(view, kRows, bytes) || is_aligned(view, kCols, bytes);
}

/// How the operands on one side of a matmul lie in memory.
struct Side {
  Side(std::initializer_list<Operand> operands, int k_dimension) {
    for (const Operand& each : operands) {
      is_aligned_16 &= is_aligned(each, 16);
      is_aligned_64 &= is_aligned(each, 64);
      is_k_major &= is_aligned(each, k_dimension, 16);
    }
  }

  /// `wgmma` transposes only elements of 2 bytes.
  bool suits_wgmma(int element_bytes) const { return element_bytes == 2 ? is_aligned_16 : is_k_major; }
  void pack() { is_packed = is_aligned_16 = is_aligned_64 = is_k_major = true; }
  /// What the start of a tile that shifts back must be a multiple of, to stay aligned to an L2 cache line.
  int tile_alignment() const { return is_k_major ? 16 : 64; }

  bool is_aligned_16 = true, is_aligned_64 = true, is_k_major = true, is_packed = false;
};

/// Whether each element is used often enough to repay a copy, and the copies are not too much to keep in the pool.
bool is_worth_packing(const MatmulProblem& p) {
  constexpr int64_t kMinSize = 256;
  constexpr double kMaxBytes = 1 << 30;
  if (p.is_batch_invariant) return false;
  const double vectors = static_cast<double>(p.batches) * static_cast<double>(p.m + p.b_count * p.n);
  return std::min({p.m, p.n, p.k}) >= kMinSize && vectors * static_cast<double>(p.k * p.element_bytes) <= kMaxBytes;
}

Config config_with(const char* function, const MatmulProblem& problem, const Config& overrides) {
  constexpr int kGroup = 8, kMaxAccumulatorOfFourWarps = 128 * 128;
  Config config = config_for(problem);
  config.group = kGroup;
  if (problem.is_batch_invariant)
    config.tile_depth = (problem.instruction == MatmulProblem::Instruction::wgmma ? 128 : 64) / problem.element_bytes;
  config = overridden(config, overrides);
  if (problem.is_batch_invariant) config.splits = 1;
  expect_setting(config.splits <= kMaxSplitK, function, "splits", config.splits, "at most 128");
  // The settings that the caller leaves open must suit the caller's tile.
  if (overrides.warps == 0) {
    if (overrides.tile_rows > 0 || overrides.tile_cols > 0) config.warps = std::min(config.warps, 8);
    if (int64_t{config.tile_rows} * config.tile_cols > kMaxAccumulatorOfFourWarps / problem.b_count)
      config.warps = std::max(config.warps, 8);
  }
  if (overrides.stages == 0) config.stages = std::clamp(problem.stages_that_fit(config), 1, config.stages);
  return config;
}

void check_sizes(const char* function, const Operand& c, const Operand& a, const Operand& b) {
  const auto expect = [&](const char* name, const Operand& view, std::array<int64_t, 3> sizes) {
    const size_t first = view.sizes[0] == 1 && sizes[0] == 1 ? 1 : 0;
    expect_sizes(function, name, &view.sizes[first], &sizes[first], 3 - first);
  };
  const auto [batches, m, k] = a.sizes;
  const int64_t n = b.sizes[2];
  expect("b", b, {batches, k, n});
  expect("c", c, {batches, m, n});
}

}  // namespace

MatmulPlan plan_matmul(const MatmulCall& call, DType type, const Operand& c, const Operand& a,
                       std::initializer_list<Operand> b) {
  for (const Operand& each : b) check_sizes(call.function, c, a, each);
  const DeviceInfo& device = call.stream.device().info();
  using enum MatmulProblem::Instruction;
  const int bytes = size_of(type);
  MatmulProblem p{.batches = std::max<int64_t>(c.sizes[0], 1),
                  .m = std::max<int64_t>(c.sizes[kRows], 1),
                  .n = std::max<int64_t>(c.sizes[kCols], 1),
                  .k = a.sizes[kCols],
                  .b_count = static_cast<int>(b.size()),
                  .element_bytes = bytes,
                  .instruction = bytes > (call.precision == tf32 ? 4 : 2) ? fma : mma_sync,
                  .is_fp8 = is_float(type) && bytes == 1,
                  .has_tma = device.target->has_tma && call.config.tma.value_or(true),
                  .is_batch_invariant = call.config.batch_invariant,
                  .multiprocessors = device.multiprocessors,
                  .shared_bytes = device.shared_bytes};
  Side left({a}, kCols), right(b, kRows);
  if (p.instruction == mma_sync && device.target->has_wgmma && call.config.tma.value_or(true)) {
    for (Side* side : {&left, &right})
      if (!side->suits_wgmma(bytes) && is_worth_packing(p)) side->pack();
    if (left.suits_wgmma(bytes) && right.suits_wgmma(bytes)) p.instruction = wgmma;
  }
  p.is_aligned_16 = left.is_aligned_16 && right.is_aligned_16 && is_aligned(c, 16);
  p.is_aligned_64 = left.is_aligned_64 && right.is_aligned_64;
  p.b_is_k_major = right.is_k_major;
  p.has_two_accumulators = p.is_fp8 && call.precision != Precision::fast_accumulate;
  if (p.instruction == wgmma && call.is_idempotent) {
    p.row_alignment = left.tile_alignment();
    p.col_alignment = right.tile_alignment();
  }
  const Config config = config_with(call.function, p, call.config);

  const bool is_empty = std::ranges::count(c.sizes, 0) > 0;
  MatmulPlan plan{.tile = {config.tile_rows, config.tile_cols, config.tile_depth, call.precision, config.group},
                  .options = options_of(config),
                  .tiles = is_empty ? 0 : p.tiles(config),
                  .splits = is_empty ? 1 : config.splits,
                  .packs_a = left.is_packed && !is_empty,
                  .packs_b = right.is_packed && !is_empty};
  plan.options.dependent_launch = true;
  // Neighbouring programs should share the operand that costs more to read.
  const bool is_tall = config.tile_rows > config.tile_cols;
  plan.tile.along_rows = p.is_aligned_64 ? p.m > p.n && (is_tall || config.cluster > 1) : is_tall;
  plan.tile.row_alignment = p.row_alignment;
  plan.tile.col_alignment = p.col_alignment;
  return plan;
}

}  // namespace tw::kernels::detail
