#pragma once

#include "runtime/sim/run/launch_state.h"

namespace tw::sim {

/// Runs every cluster of the grid, across the host's cores.
void run_grid(const LaunchState& launch);

}  // namespace tw::sim
