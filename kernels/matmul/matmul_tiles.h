// Picks a matmul's tile, warps, stages and split-K factor.
#pragma once

#include <tilewright/grid.h>
#include <tilewright/kernels/config.h>

namespace tw::kernels {

inline constexpr int kMaxSplitK = 128;

/// All that the choice depends on.
struct MatmulProblem {
  int64_t batches = 0, m = 0, n = 0, k = 0;
  /// How many right operands there are.
  int b_count = 0;
  int element_bytes = 0;
  enum class Instruction : uint8_t { fma, mma_sync, wgmma } instruction = Instruction::fma;
  /// The rows of all three matrices are aligned to 16 bytes; those of the operands to 64, so that reads do not straddle
  /// lines of the L2 cache.
  bool is_aligned_16 = false, is_aligned_64 = false;
  bool b_is_k_major = false;
  bool is_fp8 = false;
  /// fp8 MMAs accumulate with few bits, so each iteration's result is promoted into a second, f32 accumulator.
  bool has_two_accumulators = false;
  /// Unless 0, the last tiles shift back over their neighbours, to a multiple of these, as `tile_start` does.
  int row_alignment = 0, col_alignment = 0;
  bool has_tma = false;
  /// The instruction must not depend on `m` or `batches`, and K is not split.
  bool is_batch_invariant = false;
  int multiprocessors = 0, shared_bytes = 0;

  friend bool operator==(const MatmulProblem&, const MatmulProblem&) = default;

  int64_t tiles(const Config& config) const;
  int stages_that_fit(const Config& config) const;
};

inline int64_t MatmulProblem::tiles(const Config& config) const {
  return batches * ceil_div(m, config.tile_rows) * ceil_div(n, config.tile_cols);
}

inline int MatmulProblem::stages_that_fit(const Config& config) const {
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

/// Its stages are the most that are of use, and may not fit.
Config config_for(const MatmulProblem& problem);

}  // namespace tw::kernels
