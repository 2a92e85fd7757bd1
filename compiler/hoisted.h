#pragma once

#include <llvm/ADT/StringRef.h>

namespace tw::compiler {

/// On the last `tgpu.commit` of a prologue that was moved above some arithmetic. The back end keeps that order.
inline constexpr llvm::StringLiteral kHoisted = "tgpu.hoisted";

}  // namespace tw::compiler
