#pragma once

#include <llvm/ADT/StringRef.h>

namespace tw::compiler {

/// On the first copy and the last commit of a prologue that was moved above some arithmetic. The back end keeps it
/// there, and below the loads which that arithmetic waits for, since they would queue up behind the copies.
inline constexpr llvm::StringLiteral kHoisted = "tgpu.hoisted";

}  // namespace tw::compiler
