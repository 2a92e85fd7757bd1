#include <mlir/Parser/Parser.h>
#include <tilewright/error.h>

#include "compiler/compile.h"
#include "compiler/diagnostics.h"
#include "dialects/tgpu/tgpu.h"

using namespace mlir;

namespace tw::compiler {

std::unique_ptr<MLIRContext> createContext() {
  auto context = std::make_unique<MLIRContext>(MLIRContext::Threading::DISABLED);
  context->loadDialect<tile::TileDialect, tgpu::TgpuDialect, arith::ArithDialect, math::MathDialect, scf::SCFDialect,
                       func::FuncDialect>();
  context->printOpOnDiagnostic(false);
  return context;
}

OwningOpRef<ModuleOp> parse(MLIRContext& context, std::string_view text, std::string_view fileName) {
  Diagnostics diagnostics(&context);
  // The lexer needs a terminating null.
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(std::string(text), &context, fileName);
  if (!module) throw KernelError(diagnostics.errors);
  return module;
}

std::string print(ModuleOp module, bool withLocations) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, OpPrintingFlags().assumeVerified().enableDebugInfo(withLocations).useLocalScope(withLocations));
  return text.ends_with('\n') ? text : text + "\n";
}

}  // namespace tw::compiler
