#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "runtime/sim/code.h"
#include "runtime/sim/parse/tokens.h"

namespace tw::sim {

/// A variable or a parameter, as declared.
struct Variable {
  std::string_view name;
  int line = 0;
  Space space = Space::Global;
  Type type = Type::B8;
  uint64_t bytes = 0, alignment = 1;
  /// Declared with `[]`.
  bool is_unsized = false;
  /// Of a .global or .const variable.
  uint64_t address = 0;
};

struct Function {
  std::string_view name;
  int line = 0;
  bool is_entry = false;
  std::vector<Variable> results, parameters;
  /// The tokens of the body, braces included; empty if it is only declared.
  size_t body_begin = 0, body_end = 0;
  /// What the directives between the parameters and the body say.
  Kernel directives;

  bool is_defined() const { return body_end != 0; }
};

/// What a module declares outside its functions' bodies.
struct Declarations {
  std::unordered_map<std::string_view, Variable> variables;
  std::vector<Function> functions;
  std::unordered_map<std::string_view, size_t> function_index;

  const Function* find_function(std::string_view name) const;
};

/// Reads the whole module but its functions' bodies. Fills in the target, files and variables of `code`.
Declarations parse_declarations(Tokens& tokens, Code& code);

/// Takes ".global", ".shared" and the like.
std::optional<Space> take_space_directive(Tokens& tokens);

/// From after ".pragma" to the semicolon. No pragma changes a result.
void skip_pragma(Tokens& tokens);

/// Reads from after the space to the semicolon, and gives .global and .const variables their memory.
std::vector<Variable> parse_variables(Tokens& tokens, Space space, const Declarations& declarations, Code& code);

/// The bits of a literal as an operand of `type`, if it can be one.
std::optional<uint64_t> literal_as(const Literal& literal, Type type);

}  // namespace tw::sim
