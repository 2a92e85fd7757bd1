#pragma once

#include <mlir/IR/Operation.h>

namespace tw::compiler {

/// Moves a pipeline's prologue, the ops from `first` up to `loop`, above the arithmetic that precedes it, so that the
/// first copies arrive during that work. It stays if its buffers might not fit beside those of that work.
void hoistPrologue(mlir::Operation* first, mlir::Operation* loop);

}  // namespace tw::compiler
