#include "runtime/sim/parse/tokens.h"

#include <tilewright/error.h>

#include <algorithm>
#include <bit>
#include <charconv>

#include "runtime/sim/text.h"

namespace tw::sim {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$'; }

/// Opcodes and special registers run on through their dots; directives end at the next one.
size_t end_of_word(std::string_view ptx, size_t i, bool through_dots) {
  while (i < ptx.size()) {
    if (is_letter(ptx[i]) || is_digit(ptx[i]) || (through_dots && ptx[i] == '.')) {
      ++i;
    } else if (ptx[i] == ':' && ptx.substr(i, 2) == "::") {
      i += 2;
    } else {
      break;
    }
  }
  return i;
}

size_t end_of_number(std::string_view ptx, size_t start) {
  size_t end = end_of_word(ptx, start, true);
  bool at_exponent = ptx.find_first_not_of("0123456789.", start) == end - 1 && (ptx[end - 1] | 0x20) == 'e';
  if (at_exponent && end < ptx.size() && (ptx[end] == '+' || ptx[end] == '-')) return end_of_word(ptx, end + 1, false);
  return end;
}

template <class T, class... Base>
bool read_whole(std::string_view digits, T& value, Base... base) {
  auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base...);
  return error == std::errc() && end == digits.data() + digits.size();
}

}  // namespace

std::string printable(std::string_view raw) {
  constexpr size_t kLongest = 160;
  std::string result;
  for (char c : raw.substr(0, kLongest)) {
    bool blank = c == ' ' || c == '\t' || c == '\n' || c == '\r';
    if (blank && !result.empty() && result.back() == ' ') continue;
    result += blank ? ' ' : (c < ' ' || c > '~' ? '?' : c);
  }
  return raw.size() > kLongest ? result + "..." : result;
}

Tokens::Tokens(std::string_view ptx, std::string_view name) : name_(name) {
  // Text from NVRTC or a fatbin ends in NULs.
  split(ptx.substr(0, ptx.find_last_not_of('\0') + 1));
}

void Tokens::split(std::string_view ptx) {
  using Kind = Token::Kind;
  tokens_.reserve(ptx.size() / 4);
  int line = 1;
  for (size_t i = 0; i < ptx.size();) {
    char c = ptx[i], following = i + 1 < ptx.size() ? ptx[i + 1] : '\0';
    size_t start = i++;
    auto add = [&](Kind kind, size_t end) {
      tokens_.push_back({kind, line, ptx.substr(start, end - start)});
      i = end;
    };
    if (c == '\n') {
      ++line;
    } else if (c == ' ' || c == '\t' || c == '\r') {
      continue;
    } else if (is_letter(c) || c == '%') {
      add(Kind::Name, end_of_word(ptx, i, true));
    } else if (is_digit(c)) {
      add(Kind::Number, end_of_number(ptx, start));
    } else if (c == '.' && (is_letter(following) || is_digit(following))) {
      add(Kind::Directive, end_of_word(ptx, i, false));
    } else if (c == '/' && following == '/') {
      i = std::min(ptx.find('\n', i), ptx.size());
    } else if (c == '/' && following == '*') {
      size_t end = ptx.find("*/", i + 1);
      if (end == std::string_view::npos) fail(line, "this comment has no end");
      line += static_cast<int>(std::count(ptx.begin() + start, ptx.begin() + end, '\n'));
      i = end + 2;
    } else if (c == '"') {
      while (i < ptx.size() && ptx[i] != '"' && ptx[i] != '\n') i += ptx[i] == '\\' ? 2 : 1;
      if (i >= ptx.size() || ptx[i] != '"') fail(line, "this string has no end");
      add(Kind::String, i + 1);
    } else if (std::string_view(",;:{}[]()<>@!|+-*=").find(c) != std::string_view::npos) {
      add(Kind::Punctuation, i);
    } else {
      fail(line, text("unexpected character (byte {})", static_cast<int>(static_cast<unsigned char>(c))));
    }
  }
  tokens_.push_back({Kind::End, tokens_.empty() ? 1 : tokens_.back().line, {}});
}

bool Tokens::take(std::string_view spelling) {
  if (!is(spelling)) return false;
  ++position_;
  return true;
}

void Tokens::expect(std::string_view spelling) {
  if (!take(spelling)) fail_expecting(text("'{}'", spelling));
}

std::string_view Tokens::name() {
  if (!is(Token::Kind::Name)) fail_expecting("a name");
  return next().text;
}

std::string Tokens::string() {
  if (!is(Token::Kind::String)) fail_expecting("a string");
  std::string_view quoted = next().text;
  std::string result;
  for (size_t i = 1; i + 1 < quoted.size(); ++i) {
    unsigned octal = 0;
    if (quoted[i] != '\\') {
      result += quoted[i];
    } else if (read_whole(quoted.substr(i + 1, 3), octal, 8)) {
      result += static_cast<char>(octal);
      i += 3;
    } else {
      result += quoted[++i];
    }
  }
  return result;
}

Literal Tokens::number() {
  bool negative = take("-");
  if (!is(Token::Kind::Number)) fail_expecting("a number");
  std::string_view digits = peek().text;
  char radix = digits.size() > 2 && digits[0] == '0' ? static_cast<char>(digits[1] | 0x20) : '\0';
  Literal result;
  bool valid = false;
  if (radix == 'f' || radix == 'd') {
    result.kind = radix == 'f' ? Literal::Kind::F32 : Literal::Kind::F64;
    valid = digits.size() == (radix == 'f' ? 10 : 18) && read_whole(digits.substr(2), result.bits, 16);
  } else if (radix != 'x' && digits.find_first_of(".eE") != std::string_view::npos) {
    double value = 0;
    valid = read_whole(digits, value);
    result = {Literal::Kind::F64, std::bit_cast<uint64_t>(value)};
  } else {
    if (digits.back() == 'U') digits.remove_suffix(1);
    valid = radix == 'x' || radix == 'b' ? read_whole(digits.substr(2), result.bits, radix == 'x' ? 16 : 2)
                                         : read_whole(digits, result.bits, digits[0] == '0' ? 8 : 10);
  }
  if (!valid) fail(text("'{}' is not a number", printable(peek().text)));
  next();
  if (negative && result.kind == Literal::Kind::Integer) result.bits = -result.bits;
  if (negative && result.kind != Literal::Kind::Integer)
    result.bits ^= uint64_t{1} << (result.kind == Literal::Kind::F32 ? 31 : 63);
  return result;
}

Literal Tokens::product() {
  Literal result = number();
  while (result.kind == Literal::Kind::Integer && take("*")) {
    Literal factor = number();
    if (factor.kind != Literal::Kind::Integer) fail("only integers can be multiplied here");
    result.bits *= factor.bits;
  }
  return result;
}

Literal Tokens::literal() {
  Literal result = product();
  while (result.kind == Literal::Kind::Integer && (take("+") || is("-"))) {
    Literal term = product();
    if (term.kind != Literal::Kind::Integer) fail("only integers can be added here");
    result.bits += term.bits;
  }
  return result;
}

uint64_t Tokens::integer(uint64_t limit) {
  int line = peek().line;
  Literal value = number();
  if (value.kind != Literal::Kind::Integer || value.bits > limit)
    fail(line, text("expected an integer from 0 to {}", limit));
  return value.bits;
}

void Tokens::skip_braces() {
  int line = peek().line;
  expect("{");
  for (size_t depth = 1; depth != 0; next()) {
    if (is(Token::Kind::End)) fail(text("the text ends inside the '{{' of line {}", line));
    if (is("{")) ++depth;
    if (is("}")) --depth;
  }
}

void Tokens::fail(int line, const std::string& message) const {
  throw KernelError(text("{}:{}: error: {}", name_, line, message));
}

void Tokens::fail_expecting(std::string_view what) const {
  if (is(Token::Kind::End)) fail(text("expected {}, but the text ends", what));
  fail(text("expected {}, not '{}'", what, printable(peek().text)));
}

}  // namespace tw::sim
