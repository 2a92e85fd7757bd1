#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tw::compiler {

/// Whether a `tile` kernel may store through an address that it loaded or made from a number.
bool writesComputedAddresses(mlir::func::FuncOp kernel);

}  // namespace tw::compiler
