#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <mlir/IR/BuiltinOps.h>

#include <string_view>

namespace tw::tracer {

/// Runs `body` and records the ops that it calls, as a module with one function called `name`.
/// `body` declares the parameters, with `detail::Parameter<P>::declare()`. Throws KernelError, or what `body` throws.
mlir::OwningOpRef<mlir::ModuleOp> trace(mlir::MLIRContext& context, std::string_view name,
                                        llvm::function_ref<void()> body);

}  // namespace tw::tracer
