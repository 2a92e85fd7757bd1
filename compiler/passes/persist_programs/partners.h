#pragma once

#include "compiler/passes/persist_programs/grid_order.h"

namespace tw::compiler {

/// Has each load find, when it runs, another program of the cluster that loads the same box. `others[i]` is the place
/// of the program whose rank differs from this one's by the bits of `i + 1`.
void findPartners(llvm::ArrayRef<tgpu::LoadTensorOp> loads, llvm::ArrayRef<Place> others);

}  // namespace tw::compiler
