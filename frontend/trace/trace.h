#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <mlir/IR/BuiltinOps.h>

#include <cstdint>
#include <string_view>

namespace tw::tracer {

/// With `all`, a kernel that has loops, branches or combiners is called several times, to find plain C++ state that
/// they change. With `none` it is called once, and `trace_print` is silent. Both give the same IR.
enum class Checks : std::uint8_t { all, none };

/// `kept` leaves the markers of frontend/autodiff in the IR, for a caller that differentiates the whole kernel.
enum class Markers : std::uint8_t { stripped, kept };

/// Runs `body` and records the ops that it calls, as a module with one function called `name`.
/// `body` declares the parameters, with `detail::Parameter<P>::declare()`. Throws KernelError, or what `body` throws.
mlir::OwningOpRef<mlir::ModuleOp> trace(mlir::MLIRContext& context, std::string_view name,
                                        llvm::function_ref<void()> body, Checks checks = Checks::all,
                                        Markers markers = Markers::stripped);

}  // namespace tw::tracer
