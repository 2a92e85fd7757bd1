#include "kernels/matmul/matmul_tiles.h"

#include <algorithm>

#include "kernels/common/tiling.h"
#include "kernels/matmul/wgmma_tiles.h"

namespace tw::kernels {
namespace {

Config wgmma_config(const MatmulProblem& p) {
  return std::ranges::min(wgmma_configs(p), {}, [&](const Config& config) { return wgmma_cycles(p, config); });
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
  // In 99 KiB the widest tile must be shallow. That suits TMA, but with `cp.async` every iteration has a barrier.
  if (p.is_aligned_16 && p.stages_that_fit(by_size[0]) < by_size[0].stages) {
    if (p.has_tma)
      by_size[0].tile_depth /= 2;
    else
      by_size[0] = {128, 128, k_step, 4, 3};
  }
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
  if (p.instruction == MatmulProblem::Instruction::wgmma && (p.m > 32 || p.is_fp8)) return wgmma_config(p);
  constexpr int64_t kMinSplitDepth = 768;
  Config config = p.instruction == MatmulProblem::Instruction::wgmma ? skinny_config(p) : warp_tile(p);
  config.cluster = 1;
  config.splits = static_cast<int>(
      std::clamp<int64_t>(std::min(p.multiprocessors / p.tiles(config), p.k / kMinSplitDepth), 1, kMaxSplitK));
  return config;
}

}  // namespace

/// The search takes longer than a launch, so each thread keeps its last few results.
Config config_for(const MatmulProblem& p) {
  thread_local std::array<std::pair<MatmulProblem, Config>, 16> known;
  thread_local size_t oldest = 0;
  for (const auto& [problem, config] : known)
    if (problem == p) return config;
  return (known[oldest++ % known.size()] = {p, choose(p)}).second;
}

}  // namespace tw::kernels
