#include "runtime/sim/parse/module.h"

#include <algorithm>
#include <unordered_set>

#include "runtime/sim/parse/kernel_builder.h"
#include "runtime/sim/text.h"

namespace tw::sim {
namespace {

constexpr size_t kMaxCallDepth = 200;

/// Decodes callees before their callers, so that they rank lower and a call ends before other paths go past it.
void parse_with_callees(KernelBuilder& builder, const Function& function, std::vector<const Function*>& callers) {
  callers.push_back(&function);
  bool in_call = false;
  for (size_t i = function.body_begin; i < function.body_end; ++i) {
    const Token& token = builder.tokens.at(i);
    in_call = in_call ? token.text != ";" : token.text == "call" || token.text == "call.uni";
    const Function* callee = in_call ? builder.declarations.find_function(token.text) : nullptr;
    if (callee == nullptr || callee->is_entry || !callee->is_defined() || builder.callees.contains(callee->name))
      continue;
    if (std::ranges::find(callers, callee) != callers.end())
      builder.tokens.fail(token.line, text("the simulator cannot run the recursive '{}'", printable(callee->name)));
    if (callers.size() == kMaxCallDepth)
      builder.tokens.fail(token.line, text("calls are nested more than {} deep", kMaxCallDepth));
    parse_with_callees(builder, *callee, callers);
  }
  callers.pop_back();
  parse_body(builder, function);
}

}  // namespace

void parse_module(Code& code) {
  Tokens tokens(code.ptx, code.name);
  Declarations declarations = parse_declarations(tokens, code);
  std::unordered_set<std::string_view> decoded;
  auto decode = [&](const Function& function) {
    Kernel kernel = function.directives;
    kernel.entry.name = function.name;
    KernelBuilder builder(tokens, declarations, code, kernel);
    std::vector<const Function*> callers;
    parse_with_callees(builder, function, callers);
    builder.finish();
    for (const auto& callee : builder.callees) decoded.insert(callee.first);
    return kernel;
  };
  for (const Function& function : declarations.functions) {
    if (!function.is_entry || !function.is_defined()) continue;
    code.kernels.push_back(decode(function));
    code.entries.push_back(code.kernels.back().entry);
  }
  // A fault in a function that nothing calls is still a fault in the text.
  for (const Function& function : declarations.functions)
    if (!function.is_entry && function.is_defined() && !decoded.contains(function.name)) decode(function);
}

}  // namespace tw::sim
