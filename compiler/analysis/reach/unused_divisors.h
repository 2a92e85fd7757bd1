#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include <utility>
#include <vector>

namespace tw::compiler {

/// Those of the integer arguments `candidates` whose divisibility can widen no access of a `tile` kernel and simplify
/// no mask, such as the number of rows of a row-major view. They are worth no variant for it. Each comes with the
/// arguments that must not be 1 for that to hold: the strides of the dimensions that it bounds.
std::vector<std::pair<unsigned, std::vector<unsigned>>> unusedDivisorsOf(mlir::func::FuncOp kernel,
                                                                         llvm::ArrayRef<unsigned> candidates);

}  // namespace tw::compiler
