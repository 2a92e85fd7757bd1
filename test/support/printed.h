#pragma once

#include <unistd.h>

#include <catch2/catch.hpp>
#include <cstdio>
#include <functional>
#include <memory>
#include <string>

namespace tw::test {

/// What `action` writes to `stream`, which then gets none of it.
inline std::string printed_by(const std::function<void()>& action, FILE* stream = stdout) {
  struct Redirection {
    ~Redirection() {
      std::fflush(stream);
      dup2(saved, fileno(stream));
      close(saved);
    }
    FILE* stream;
    int saved;
  };
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::tmpfile(), std::fclose);
  std::fflush(stream);
  {
    const Redirection redirection{stream, dup(fileno(stream))};
    dup2(fileno(file.get()), fileno(stream));
    action();
  }
  std::string text(lseek(fileno(file.get()), 0, SEEK_END), ' ');
  REQUIRE(pread(fileno(file.get()), text.data(), text.size(), 0) == std::ssize(text));
  return text;
}

}  // namespace tw::test
