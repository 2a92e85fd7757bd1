// The parts of a kernel's description.
#pragma once

#include <llvm/Support/JSON.h>
#include <mlir/IR/BuiltinOps.h>

#include "compiler/interp/interpreter.h"
#include "frontend/explain/explain.h"

namespace tw::detail::explain {

namespace json = llvm::json;

using ProgramId = std::array<int64_t, 3>;

/// [file, line], or null.
json::Value place_of(mlir::Operation* op);

/// Compiles `module`, and gives each stage's text, the layouts and the remarks. Throws as the compiler does.
json::Object describe_stages(mlir::ModuleOp module, std::string_view target);

/// Each layout of registers and of shared memory in `tgpu` IR.
json::Array describe_layouts(mlir::ModuleOp module);

/// What `launch.onlyProgram` reads, writes and masks.
json::Object describe_footprint(const interp::Interpreter& interpreter, interp::Launch launch);

/// Runs the variant on copies of the launch's memory: `programs` one by one on the interpreter, and the whole grid on
/// the simulator. With no `programs`, it picks a few.
json::Object describe_replay(const Variant& variant, const PendingLaunch& launch, std::string_view target,
                             std::vector<ProgramId> programs);

}  // namespace tw::detail::explain
