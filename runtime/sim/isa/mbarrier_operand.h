#pragma once

#include "runtime/sim/run/memory.h"

namespace tw::sim {

/// The mbarrier at a shared address. Faults if no mbarrier.init made one there.
Mbarrier& mbarrier_at(Warp& warp, int lane, uint32_t address);

/// The same for one thread's operand, and checks that the thread is ordered after that mbarrier.init.
Mbarrier& use_mbarrier(Warp& warp, int lane, const Address& operand);

}  // namespace tw::sim
