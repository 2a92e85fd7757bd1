// Which of the forward kernel's stores can be differentiated, and which can be read back.
#pragma once

#include "frontend/autodiff/backward/forward.h"

namespace tw::autodiff {

/// Refuses a kernel that may store an element twice, if that has a gradient, which would be counted twice.
void check_outputs(Forward& forward);

/// The stores to saved outputs whose tiles the backward pass can load in place of computing them.
llvm::DenseSet<Operation*> readable_stores(Forward& forward);

}  // namespace tw::autodiff
