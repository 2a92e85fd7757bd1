#pragma once

#include "runtime/sim/lanes.h"
#include "runtime/sim/types.h"

namespace tw::sim {

/// An operand in brackets.
struct Address {
  Space space = Space::Generic;
  Row base = kZeroRow;
  bool is_64_bits = true;
  uint64_t offset = 0;
};

}  // namespace tw::sim
