#pragma once

#include "runtime/sim/code.h"

namespace tw::sim {

/// Decodes the entries of `code.ptx` into `code.kernels`.
void parse_module(Code& code);

}  // namespace tw::sim
