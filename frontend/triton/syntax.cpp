#include "frontend/triton/syntax.h"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <tilewright/error.h>

using llvm::StringRef;

namespace tw::ttir {
namespace {

constexpr int kMostNesting = 200;

bool isNameCharacter(char c) { return llvm::isAlnum(c) || c == '_' || c == '.' || c == '$'; }

bool isNumberType(StringRef word) {
  return word == "index" || ((word.consume_front("i") || word.consume_front("f") || word.consume_front("bf")) &&
                             !word.empty() && llvm::isDigit(word.front()));
}

/// The length of the string literal that starts `text`, or npos.
size_t stringLength(StringRef text) {
  for (size_t i = 1; i < text.size() && text[i] != '\n'; i += text[i] == '\\' ? 2 : 1)
    if (text[i] == '"') return i + 1;
  return StringRef::npos;
}

/// Finds the user's line in a location, which may name others.
class Locations {
 public:
  void define(StringRef alias, StringRef text) { aliases[alias].text = text; }

  void resolve(std::vector<Op>& ops) {
    for (Op& op : ops) {
      if (const Place place = read(op.location, 0); place.line > 0) op.place = place;
      for (Region& region : op.regions)
        for (Block& block : region) resolve(block.ops);
    }
  }

 private:
  struct Alias {
    StringRef text;
    std::optional<Place> place;
  };

  Place read(StringRef& text, int depth) {
    if (depth > kMostNesting) return {};
    if (text.consume_front("(")) {
      const Place inner = read(text, depth + 1);
      text.consume_front(")");
      return inner;
    }
    if (text.consume_front("#")) return readAlias(text, depth);
    if (text.consume_front("callsite(")) {
      const Place callee = read(text, depth + 1);
      text.consume_front(" at ");
      const Place caller = read(text, depth + 1);
      text.consume_front(")");
      // `tl.sum` and its like are written in Triton too.
      return caller.line > 0 && (callee.line == 0 || callee.file.contains("/triton/language/")) ? caller : callee;
    }
    if (text.consume_front("fused[")) {
      const Place first = read(text, depth + 1);
      while (text.consume_front(", ")) read(text, depth + 1);
      text.consume_front("]");
      return first;
    }
    const size_t length = text.starts_with('"') ? stringLength(text) : StringRef::npos;
    if (text.consume_front("unknown") || length == StringRef::npos) return {};
    Place place{text.substr(1, length - 2)};
    text = text.drop_front(length);
    if (text.starts_with('(')) return read(text, depth + 1);
    if (text.consume_front(":") && !text.consumeInteger(10, place.line) && text.consume_front(":"))
      text.consumeInteger(10, place.column);
    if (text.consume_front(" to ")) text = text.ltrim("0123456789:");
    return place;
  }

  Place readAlias(StringRef& text, int depth) {
    const StringRef name = text.take_while(isNameCharacter);
    text = text.drop_front(name.size());
    Alias& alias = aliases[name];
    if (!alias.place) {
      alias.place.emplace();  // ends a cycle
      alias.place = read(alias.text, depth + 1);
    }
    return *alias.place;
  }

  llvm::StringMap<Alias> aliases;
};

class Parser {
 public:
  Parser(StringRef text, StringRef file) : rest(text), file(file) { rest.consume_front("\xEF\xBB\xBF"); }

  std::vector<Op> run() {
    std::vector<Op> ops;
    while (skipLines(), !rest.empty()) {
      if (!take("#")) {
        ops.push_back(parseOp(0));
        continue;
      }
      const StringRef alias = name();
      expect("=");
      if (!take("loc")) fail("this is not TTIR: only a later stage, such as ttgir, defines attributes");
      locations.define(alias, balanced(""));
    }
    if (ops.size() == 1 && ops[0].name == "module" && ops[0].regions.size() == 1)
      ops = std::vector(std::move(ops[0].regions[0].front().ops));
    locations.resolve(ops);
    return ops;
  }

 private:
  [[noreturn]] void fail(std::string_view what) const {
    throw KernelError(fmt::format("{}:{}: error: {}", file.str(), line, what));
  }

  void skipSpaces() {
    rest = rest.ltrim(" \t\r");
    if (rest.starts_with("//")) rest = rest.drop_until([](char c) { return c == '\n'; });
  }
  void skipLines() {
    while (take("\n")) ++line;
  }
  bool sees(StringRef token) { return skipSpaces(), rest.starts_with(token); }
  bool take(StringRef token) { return sees(token) && rest.consume_front(token); }
  bool endsLine() { return sees("\n") || rest.empty(); }
  StringRef advance(size_t length) {
    const StringRef taken = rest.take_front(length);
    rest = rest.drop_front(taken.size());
    return taken;
  }

  [[noreturn]] void unexpected(std::string_view wanted) const {
    const StringRef found = rest.take_front(20).take_until([](char c) { return c == '\n'; });
    fail(fmt::format("cannot read this TTIR: expected {}, but found {}", wanted,
                     rest.empty() ? "the end of the file" : fmt::format("{:?}", found.str())));
  }
  void expect(StringRef token) {
    if (!take(token)) unexpected(fmt::format("'{}'", token.str()));
  }

  StringRef name() {
    skipSpaces();
    const StringRef word = advance(rest.take_while(isNameCharacter).size());
    if (word.empty()) unexpected("a name");
    return word;
  }
  /// MLIR also allows a dash in the name of a value.
  StringRef valueName() {
    expect("%");
    return advance(rest.take_while([](char c) { return isNameCharacter(c) || c == '-'; }).size());
  }
  unsigned number() {
    unsigned value = 0;
    if (rest.consumeInteger(10, value)) unexpected("a number");
    return value;
  }
  StringRef string() {
    if (stringLength(rest) == StringRef::npos) unexpected("a whole string");
    return advance(stringLength(rest));
  }

  /// The text up to the line's end, or to one of `ends` outside any brackets.
  StringRef balanced(StringRef ends) {
    skipSpaces();
    const StringRef start = rest;
    for (int depth = 0; !rest.empty() && rest[0] != '\n' && (depth > 0 || !ends.contains(rest[0]));) {
      depth += StringRef("(<[{").contains(rest[0]) - StringRef(")>]}").contains(rest[0]);
      rest[0] == '"' ? string() : advance(1);
    }
    return start.drop_back(rest.size()).rtrim();
  }

  void parseAttributes(Attributes& attributes) {
    while (!take("}")) {
      const StringRef key = sees("\"") ? string().trim('"') : name();
      attributes.entries.emplace_back(key, take("=") ? balanced(",}") : "");
      take(",");
    }
  }

  /// The "32x64x" and the element that follow a `<`.
  Type parseShaped() {
    llvm::SmallVector<int64_t, 2> shape;
    while (!rest.empty() && llvm::isDigit(rest[0])) {
      shape.push_back(number());
      expect("x");
    }
    if (sees("tensor<") && !shape.empty()) unexpected("an element type");
    Type type = parseType();
    if (!shape.empty()) type.shape = shape;
    if (take(",")) balanced(">");
    expect(">");
    return type;
  }

  Type parseType() {
    if (++typeDepth > kMostNesting) fail("a type is nested too deeply");
    Type type;
    if (take("tensor<") || take("<")) {
      type = parseShaped();
    } else if (take("!tt.ptr<")) {
      type = parseShaped();
      if (type.kind != Type::number || !type.shape.empty())
        fail("a pointer to a pointer or to a block is not supported; give the .ttir file, not the .source one");
      type.kind = Type::pointer;
    } else if (take("!tt.tensordesc<")) {
      type = parseShaped();
      type.kind = Type::descriptor;
    } else if (take("!")) {
      fail(fmt::format("Tilewright does not support Triton's type '!{}'", name().str()));
    } else {
      type.element = name();
    }
    --typeDepth;
    return type;
  }

  /// A list of `%name: type`, after its opening bracket.
  std::vector<Definition> parseArguments() {
    std::vector<Definition> arguments;
    while (!take(")")) {
      Definition& argument = arguments.emplace_back(Definition{valueName()});
      expect(":");
      argument.type = parseType();
      if (take("{")) parseAttributes(argument.attributes);
      balanced(",)");
      take(",");
    }
    return arguments;
  }

  Use parseUse() {
    const StringRef value = valueName();
    return {value, rest.consume_front("#") ? number() : 0};
  }

  Successor parseSuccessor() {
    Successor successor{name()};
    if (!rest.consume_front("(")) return successor;
    do successor.operands.push_back(parseUse());
    while (take(","));
    balanced(")");
    expect(")");
    return successor;
  }

  Region parseRegion(int depth) {
    if (depth > kMostNesting) fail(fmt::format("regions are nested more than {} deep", kMostNesting));
    Region region(1);
    while (skipLines(), !take("}")) {
      if (!take("^")) {
        region.back().ops.push_back(parseOp(depth));
        continue;
      }
      if (!region.back().ops.empty() || !region.back().label.empty()) region.emplace_back();
      region.back().label = name();
      if (take("(")) region.back().arguments = parseArguments();
      expect(":");
    }
    return region;
  }

  Op parseOp(int depth) {
    Op op{.place = {file, line}};
    while (sees("%")) {
      const StringRef value = valueName();
      op.results.push_back({value, take(":") ? number() : 1});
      if (!take(",")) expect("=");
    }
    op.name = sees("\"") ? string().trim('"') : name();
    if (op.name == "arith.constant") {
      const StringRef text = rest.take_until([](char c) { return c == '\n'; });
      op.literal = advance(text.split(" loc(").first.size()).trim();
    }
    for (llvm::SmallVector<Type, 1>* types = nullptr; !endsLine();) parsePart(op, types, depth);
    return op;
  }

  /// `types` is the list that a type now belongs to, or null before the first.
  void parsePart(Op& op, llvm::SmallVector<Type, 1>*& types, int depth) {
    if (sees("%")) {
      const Use use = parseUse();
      take("=") ? op.arguments.push_back({use.name}) : op.operands.push_back(use);
    } else if (take("^")) {
      op.successors.push_back(parseSuccessor());
    } else if (sees("\"")) {
      op.literal = string();
    } else if (take("@")) {
      op.literal = sees("\"") ? string().trim('"') : name();
      if (op.name == "tt.func" && take("(")) op.arguments = parseArguments();
    } else if (take("{") || take("<{")) {
      endsLine() ? op.regions.push_back(parseRegion(depth + 1)) : parseAttributes(op.attributes);
    } else if (take(":")) {
      types = &op.types;
    } else if (take("->") || (types && take("to "))) {
      types = &op.resultTypes;
    } else if (sees("loc(")) {
      advance(3);
      op.location = balanced("");
    } else if (StringRef("()[],*>").contains(rest[0])) {
      advance(1);
    } else if (types && (sees("tensor<") || sees("!") || sees("<") || isNumberType(rest.take_while(isNameCharacter)))) {
      types->push_back(parseType());
    } else if (const StringRef word = name(); take("=")) {
      op.attributes.entries.emplace_back(word, balanced(", "));
    } else {
      op.words.push_back({word, op.operands.size()});
      if (rest.starts_with('<')) balanced(" ");  // flags such as `overflow<nsw>`, which only allow optimisations
    }
  }

  StringRef rest, file;
  int line = 1, typeDepth = 0;
  Locations locations;
};

}  // namespace

std::optional<StringRef> Attributes::find(StringRef name) const {
  for (const auto& [key, value] : entries)
    if (key == name) return value;
  return std::nullopt;
}

std::optional<int64_t> Attributes::integer(StringRef name) const {
  StringRef value = text(name);
  value.consume_front("dense<");
  int64_t number = 0;
  return value.consumeInteger(10, number) ? std::nullopt : std::optional(number);
}

llvm::SmallVector<int64_t> Attributes::integers(StringRef name) const {
  llvm::SmallVector<int64_t> numbers;
  StringRef list = text(name).split(':').second;
  for (int64_t number = 0; list = list.ltrim(", "), !list.consumeInteger(10, number);) numbers.push_back(number);
  return numbers;
}

std::vector<Op> parse(StringRef text, StringRef file) { return Parser(text, file).run(); }

std::string unescape(StringRef literal) {
  if (literal.consume_front("\"")) literal.consume_back("\"");
  std::string text;
  for (size_t i = 0; i < literal.size(); ++i) {
    if (literal[i] != '\\' || i + 1 == literal.size()) {
      text += literal[i];
    } else if (i + 2 < literal.size() && llvm::isHexDigit(literal[i + 1]) && llvm::isHexDigit(literal[i + 2])) {
      text += static_cast<char>(llvm::hexFromNibbles(literal[i + 1], literal[i + 2]));
      i += 2;
    } else {
      ++i;
      text += literal[i] == 'n' ? '\n' : literal[i] == 't' ? '\t' : literal[i];
    }
  }
  return text;
}

}  // namespace tw::ttir
