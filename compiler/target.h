#pragma once

#include <llvm/ADT/StringRef.h>

namespace tw::compiler {

inline constexpr int64_t kMaxParameterBytes = 4096;

/// What a GPU has. LLVM aborts on an instruction that it cannot select, so lowering asks here first.
struct Target {
  llvm::StringLiteral name;
  int capability;
  /// The lowest version that has the target and all that we usually emit for it.
  int ptxVersion;
  int sharedBytes;

  bool hasFp8() const { return capability >= 89; }
  bool hasBf16Arithmetic() const { return capability >= 90; }
  bool hasStoreMatrix() const { return capability >= 90; }
  bool hasGridDependencies() const { return capability >= 90; }
  /// TMA, wgmma and clusters.
  bool isHopper() const { return name == "sm_90a"; }
};

/// Null if there is none of that name.
const Target* findTarget(llvm::StringRef name);

std::string targetNames();

}  // namespace tw::compiler
