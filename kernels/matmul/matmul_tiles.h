// Picks a matmul's tile, warps, stages and split-K factor.
#pragma once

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
  /// The last tiles may shift back over their neighbours, rather than reach past the edge.
  bool tiles_may_overlap = false;
  /// The instruction must not depend on `m` or `batches`, and K is not split.
  bool is_batch_invariant = false;
  int multiprocessors = 0, shared_bytes = 0;

  friend bool operator==(const MatmulProblem&, const MatmulProblem&) = default;

  int64_t tiles(const Config& config) const;
  int stages_that_fit(const Config& config) const;
};

/// Its stages are the most that are of use, and may not fit.
Config config_for(const MatmulProblem& problem);

}  // namespace tw::kernels
