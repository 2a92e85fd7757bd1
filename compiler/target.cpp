#include "compiler/target.h"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <tilewright/error.h>

#include "compiler/compile.h"

namespace tw::compiler {
namespace {

constexpr auto kTargets = std::to_array<Target>({
    {"sm_80", 80, 80, 163 << 10},
    {"sm_86", 86, 80, 99 << 10},
    {"sm_89", 89, 81, 99 << 10},
    {"sm_90", 90, 80, 227 << 10},
    {"sm_90a", 90, 80, 227 << 10},
});

}  // namespace

const Target* findTarget(llvm::StringRef name) {
  const auto* target = llvm::find_if(kTargets, [&](const Target& target) { return target.name == name; });
  return target == kTargets.end() ? nullptr : target;
}

std::string targetNames() {
  return llvm::join(llvm::map_range(kTargets, [](const Target& target) { return llvm::StringRef(target.name); }), ", ");
}

std::string targetFor(int major, int minor) {
  if (major < 8)
    throw DeviceError(
        fmt::format("this GPU has compute capability {}.{}; Tilewright needs 8.0 or later", major, minor));
  if (major == 8) return minor >= 9 ? "sm_89" : minor == 6 ? "sm_86" : "sm_80";
  if (major == 9 && minor == 0) return "sm_90a";
  // The driver compiles portable PTX for newer GPUs. From 12.0 they have as little shared memory as sm_89.
  return major < 12 ? "sm_90" : "sm_89";
}

}  // namespace tw::compiler
