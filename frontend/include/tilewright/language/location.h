#pragma once

namespace tw {

/// A line of the user's source. The last parameter of every op is one, and defaults to the line of the call.
class Location {
 public:
  static constexpr Location here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }

  constexpr const char* file() const { return file_; }
  constexpr int line() const { return line_; }

 private:
  constexpr Location(const char* file, int line) : file_(file), line_(line) {}

  const char* file_;
  int line_;
};

}  // namespace tw
