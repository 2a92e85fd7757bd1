#include "compiler/compile.h"

#include <tilewright/error.h>

#include "compiler/passes/expand_debug.h"
#include "dialects/tile/tile.h"

using namespace mlir;

namespace tw::compiler {

detail::Image compile(ModuleOp module, std::string_view target, StageTexts* stages) {
  if (target != "interp") throw LaunchError("unknown target " + std::string(target));
  auto kernel = *module.getOps<func::FuncOp>().begin();
  auto messages = expandDebug(kernel);
  detail::Image image{.entry = kernel.getName().str(), .target = std::string(target), .code = print(module, true)};
  image.messages = std::move(messages);
  for (Type type : kernel.getArgumentTypes()) {
    const bool isPointer = isa<tile::PointerType>(type);
    image.parameters.push_back({static_cast<int>(tile::bitsOf(type) + 7) / 8, isPointer, isPointer});
  }
  if (stages) stages->tile = print(module, false);
  return image;
}

}  // namespace tw::compiler
