// The tiles of a `wgmma` matmul, and a model of how long each takes.
#pragma once

#include <vector>

#include "kernels/matmul/matmul_tiles.h"

namespace tw::kernels {

/// In cycles, unless a field says otherwise.
struct WgmmaCosts {
  /// For TMA to fetch one row of an operand: when there are several waves; the larger operand's, in a single wave; and
  /// a row that straddles cache lines.
  double row, missed_row, straddling_row;
  /// For each row of the last tile that lies past the edge.
  double row_past_edge;
  double least_iteration;
  /// For each tile, and for each element of its result, which takes longer to store if it is transposed.
  double tile, element, transposed_element;
  /// What a split-K reduction takes beside its bytes.
  double reduction;
  /// Bytes in a cycle, of operands and of partial results.
  double memory_bytes, scratch_bytes;
  /// The share of the shorter of two overlapping times that is not hidden.
  double exposed;
};

/// What `tw-fit-tiles` makes of an H200's times in wgmma_times.csv.
inline constexpr WgmmaCosts kWgmmaCosts = {1.6, 2.2, 4.9, 6, 70, 1500, 0.0625, 0.125, 2500, 2000, 1000, 0.25};

/// Every config that suits the problem.
std::vector<Config> wgmma_configs(const MatmulProblem& problem);

double wgmma_cycles(const MatmulProblem& problem, const Config& config, const WgmmaCosts& costs = kWgmmaCosts);

}  // namespace tw::kernels
