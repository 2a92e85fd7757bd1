#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tw::sim {

struct Token {
  enum class Kind : uint8_t { Name, Directive, Number, String, Punctuation, End };
  Kind kind = Kind::End;
  int line = 0;
  std::string_view text;
};

/// A number as PTX writes it.
struct Literal {
  enum class Kind : uint8_t { Integer, F32, F64 };
  Kind kind = Kind::Integer;
  uint64_t bits = 0;
};

/// A module's tokens, and a place among them. Every fault in the text is thrown from here, as KernelError.
class Tokens {
 public:
  Tokens(std::string_view ptx, std::string_view name);

  size_t position() const { return position_; }
  void seek(size_t position) { position_ = position; }
  const Token& at(size_t position) const { return tokens_[position < tokens_.size() ? position : tokens_.size() - 1]; }
  const Token& peek(size_t ahead = 0) const { return at(position_ + ahead); }
  const Token& next() { return at(position_++); }

  bool is(std::string_view spelling) const { return peek().text == spelling; }
  bool is(Token::Kind kind) const { return peek().kind == kind; }
  bool take(std::string_view spelling);
  void expect(std::string_view spelling);
  std::string_view name();
  /// Without its quotes and escapes.
  std::string string();
  /// A number with its sign, or a sum or product of integers.
  Literal literal();
  uint64_t integer(uint64_t limit = UINT32_MAX);
  /// From an opening brace to just past the one that closes it.
  void skip_braces();

  [[noreturn]] void fail(int line, const std::string& message) const;
  [[noreturn]] void fail(const std::string& message) const { fail(peek().line, message); }
  [[noreturn]] void fail_expecting(std::string_view what) const;

 private:
  void split(std::string_view ptx);
  Literal number();
  Literal product();

  std::string_view name_;
  std::vector<Token> tokens_;
  size_t position_ = 0;
};

/// Text from the module, cut short and with its control characters replaced, for a message.
std::string printable(std::string_view raw);

}  // namespace tw::sim
