#include <algorithm>
#include <charconv>
#include <tuple>

#include "runtime/sim/isa/instructions.h"
#include "runtime/sim/text.h"

namespace tw::sim {
namespace {

constexpr size_t kMaxScopeDepth = 200;

/// What one pair of braces declares.
struct Scope {
  /// `%r<100>`. Its registers get their rows when they are first named.
  struct RegisterRange {
    uint64_t count;
    int bits;
  };

  std::unordered_map<std::string_view, Operand> names;
  std::unordered_map<std::string_view, RegisterRange> ranges;
  std::unordered_map<std::string_view, uint32_t> labels;
  size_t first_label_use = 0;
};

class BodyParser {
 public:
  BodyParser(KernelBuilder& builder, const Function& function)
      : builder_(builder), tokens_(builder.tokens), kernel_(builder.kernel), function_(function) {}

  void parse() {
    auto start = static_cast<uint32_t>(kernel_.steps.size());
    scopes_.emplace_back();
    declare_parameters(start);
    tokens_.seek(function_.body_begin);
    do parse_item();
    while (scopes_.size() > 1);
    if (!state_.label_uses.empty()) {
      const LabelUse& use = state_.label_uses.front();
      tokens_.fail(use.line, text("there is no label '{}'", printable(use.label)));
    }
    // Running off the end returns.
    decode({.opcode = "ret"}, tokens_.at(function_.body_end - 1), "}");
    rank_steps(std::span(kernel_.steps).subspan(start), start);
  }

 private:
  void declare_parameters(uint32_t start) {
    if (function_.is_entry) {
      kernel_.start = start;
      for (const Variable& parameter : function_.parameters)
        declare(parameter, builder_.place_entry_parameter(parameter));
      return;
    }
    Callee& callee = builder_.callees[function_.name] = {start, builder_.new_rows(32)};
    for (const Variable& result : function_.results) callee.results.push_back(declare(result, builder_.place(result)));
    for (const Variable& parameter : function_.parameters)
      callee.parameters.push_back(declare(parameter, builder_.place(parameter)));
    state_.callee = &callee;
  }

  Placement declare(const Variable& variable, const Placement& placement) {
    scopes_.back().names[variable.name] = {
        .kind = Operand::Kind::Variable, .name = variable.name, .placement = placement};
    return placement;
  }

  void parse_item() {
    if (tokens_.take("{")) {
      if (scopes_.size() == kMaxScopeDepth) tokens_.fail("braces are nested too deeply");
      scopes_.emplace_back().first_label_use = state_.label_uses.size();
    } else if (tokens_.take("}")) {
      close_scope();
    } else if (tokens_.is(Token::Kind::Directive)) {
      parse_directive();
    } else if (tokens_.is(Token::Kind::Name) && tokens_.peek(1).text == ":") {
      parse_label();
    } else if (!tokens_.take(";")) {
      parse_instruction();
    }
  }

  void close_scope() {
    const Scope& scope = scopes_.back();
    auto resolve = [&](const LabelUse& use) {
      auto label = scope.labels.find(use.label);
      if (label != scope.labels.end()) kernel_.steps[use.step].target = label->second;
      return label != scope.labels.end();
    };
    std::vector<LabelUse>& uses = state_.label_uses;
    uses.erase(std::remove_if(uses.begin() + static_cast<ptrdiff_t>(scope.first_label_use), uses.end(), resolve),
               uses.end());
    scopes_.pop_back();
  }

  void parse_label() {
    const Token& label = tokens_.next();
    tokens_.next();
    if (tokens_.take(".branchtargets")) {
      do state_.branch_tables[label.text].push_back(tokens_.name());
      while (tokens_.take(","));
      tokens_.expect(";");
    } else if (!scopes_.back().labels.try_emplace(label.text, kernel_.steps.size()).second) {
      tokens_.fail(label.line, text("the label '{}' is defined twice", printable(label.text)));
    }
  }

  void parse_directive() {
    if (tokens_.take(".loc")) {
      parse_location();
    } else if (tokens_.take(".reg")) {
      parse_registers();
    } else if (tokens_.take(".pragma")) {
      skip_pragma(tokens_);
    } else if (std::optional<Space> space = take_space_directive(tokens_)) {
      for (const Variable& variable : parse_variables(tokens_, *space, builder_.declarations, builder_.code))
        declare(variable, builder_.place(variable));
    } else {
      tokens_.fail(text("the simulator does not know the directive '{}' here", printable(tokens_.peek().text)));
    }
  }

  /// Code that was inlined from another file, such as CUDA's headers, belongs to the line that called it.
  void parse_location() {
    auto parse_place = [&] {
      std::array<int, 3> place{};
      for (int& part : place) part = static_cast<int>(tokens_.integer(INT32_MAX));
      return place;
    };
    std::array<int, 3> place = parse_place();
    std::pair<int, int> source = {place[0], place[1]};
    if (tokens_.take(",")) {
      tokens_.expect("function_name");
      tokens_.next();
      if (tokens_.take("+")) tokens_.integer();
      tokens_.expect(",");
      tokens_.expect("inlined_at");
      std::array<int, 3> call = parse_place();
      auto caller = sources_.try_emplace(call, call[0], call[1]).first->second;
      if (caller.first != source.first) source = caller;
    }
    sources_[place] = source;
    if (source.second != 0) source_ = source;
  }

  void parse_registers() {
    std::optional<Type> type =
        tokens_.is(Token::Kind::Directive) ? parse_type(tokens_.peek().text.substr(1)) : std::nullopt;
    if (!type) tokens_.fail_expecting("a scalar type");
    tokens_.next();
    do {
      std::string_view name = tokens_.name();
      if (tokens_.take("<")) {
        scopes_.back().ranges[name] = {tokens_.integer(), bits_of(*type)};
        tokens_.expect(">");
      } else {
        add_register(scopes_.back(), name, bits_of(*type));
      }
    } while (tokens_.take(","));
    tokens_.expect(";");
  }

  const Operand& add_register(Scope& scope, std::string_view name, int bits) {
    return scope.names[name] = {
               .kind = Operand::Kind::Register, .name = name, .row = builder_.new_rows(bits), .bits = bits};
  }

  Operand resolve(std::string_view name) {
    using Kind = Operand::Kind;
    std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      if (auto known = scope->names.find(name); known != scope->names.end()) return known->second;
      auto range = scope->ranges.find(stem);
      uint64_t index = UINT64_MAX;
      std::from_chars(name.data() + stem.size(), name.data() + name.size(), index);
      if (range != scope->ranges.end() && index < range->second.count)
        return add_register(*scope, name, range->second.bits);
    }
    if (auto global = builder_.declarations.variables.find(name); global != builder_.declarations.variables.end())
      return {.kind = Kind::Variable, .name = name, .placement = builder_.place(global->second)};
    if (std::optional<Row> row = builder_.special_register(name))
      return {.kind = Kind::Register, .name = name, .row = *row, .bits = 64, .is_special = true};
    if (name == "WARP_SZ") return {.kind = Kind::Literal, .literal = {.bits = kLanes}};
    return {.kind = name == "_" ? Kind::Sink : Kind::Name, .name = name};
  }

  Operand parse_scalar() {
    if (tokens_.is(Token::Kind::Number) || tokens_.is("-"))
      return {.kind = Operand::Kind::Literal, .literal = tokens_.literal()};
    bool negated = tokens_.take("!");
    if (!tokens_.is(Token::Kind::Name)) tokens_.fail_expecting("an operand");
    Operand operand = resolve(tokens_.next().text);
    if (negated && operand.bits != 1) tokens_.fail("only a predicate can be negated");
    operand.is_negated = negated;
    if (tokens_.take("+") || tokens_.is("-")) {
      Literal offset = tokens_.literal();
      if (offset.kind != Literal::Kind::Integer || operand.bits == 1 || operand.bits > 64)
        tokens_.fail("this cannot be an offset");
      operand.literal.bits += offset.bits;
    }
    return operand;
  }

  Operand parse_group(Operand::Kind kind, std::string_view close) {
    Operand group{.kind = kind};
    if (kind == Operand::Kind::List && tokens_.take(close)) return group;
    do {
      bool nested = kind == Operand::Kind::Address && tokens_.take("{");
      group.elements.push_back(nested ? parse_group(Operand::Kind::Vector, "}") : parse_scalar());
    } while (tokens_.take(","));
    tokens_.expect(close);
    return group;
  }

  Operand parse_operand() {
    if (tokens_.take("{")) return parse_group(Operand::Kind::Vector, "}");
    if (tokens_.take("[")) return parse_group(Operand::Kind::Address, "]");
    if (tokens_.take("(")) return parse_group(Operand::Kind::List, ")");
    Operand first = parse_scalar();
    if (!tokens_.take("|")) return first;
    return {.kind = Operand::Kind::Pair, .elements = {first, parse_scalar()}};
  }

  void parse_instruction() {
    const Token& first = tokens_.peek();
    Statement statement;
    if (tokens_.take("@")) {
      bool negated = tokens_.take("!");
      statement.guard = resolve(tokens_.name());
      statement.guard->is_negated = negated;
    }
    if (!tokens_.is(Token::Kind::Name)) tokens_.fail_expecting("an instruction");
    statement.opcode = tokens_.next().text;
    statement.operands.reserve(4);
    if (!tokens_.is(";")) {
      do statement.operands.push_back(parse_operand());
      while (tokens_.take(","));
    }
    const char* end = tokens_.peek().text.data();
    tokens_.expect(";");
    decode(statement, first, {first.text.data(), end});
  }

  void decode(const Statement& statement, const Token& first, std::string_view spelling) {
    kernel_.sites.push_back({spelling, statement.opcode, first.line, source_.first, source_.second});
    Decoder decoder(builder_, state_, statement);
    decode_instruction(decoder);
    decoder.finish();
  }

  KernelBuilder& builder_;
  Tokens& tokens_;
  Kernel& kernel_;
  const Function& function_;
  FunctionState state_;
  std::vector<Scope> scopes_;
  /// The current file and line, and what each .loc so far stood for.
  std::pair<int, int> source_ = {0, 0};
  std::map<std::array<int, 3>, std::pair<int, int>> sources_;
};

}  // namespace

void parse_body(KernelBuilder& builder, const Function& function) { BodyParser(builder, function).parse(); }

}  // namespace tw::sim
