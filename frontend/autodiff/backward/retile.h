// A tile that suits a forward matmul is too large for the backward pass of its epilogue, which keeps more values.
#pragma once

#include "frontend/autodiff/backward/forward.h"

namespace tw::autodiff {

/// Cuts dimension `dim` of `tile`, and all that moves with it, into `parts` that a new axis numbers. Gives false, and
/// changes nothing, if some op mixes the elements along it or an output lacks it.
bool retile(Forward& forward, Stage& stage, Value tile, int dim, int64_t parts);

}  // namespace tw::autodiff
