#pragma once

#include <llvm/IR/Function.h>

namespace tw::compiler {

/// LLVM takes a float from inline PTX for an integer, and negates it by an `xor`, where ptxas would fold a `neg` into
/// the instruction that uses it. This writes those negations as PTX, the ones that a fused subtraction implies
/// included.
void spellOutNegations(llvm::Function& kernel);

}  // namespace tw::compiler
