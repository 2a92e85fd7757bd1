// What the runtime's tests share.
#pragma once

#include <sys/wait.h>
#include <tilewright/tilewright.h>
#include <unistd.h>

#include <catch2/catch.hpp>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <sstream>

namespace tw::test {

using Catch::Contains;
namespace fs = std::filesystem;

inline void add_one(Ptr<float> out, Ptr<const float> in, Index n, int tile) {
  auto i = program_id(0) * tile + arange(tile);
  store(out + i, load(in + i, i < n) + 1, i < n);
}

/// `first`, `first + 1`, ...
inline std::vector<float> count_from(float first, size_t count) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

/// Variants made for a kernel, whether the disk cache had them or not.
inline int64_t variants(const detail::KernelBase& kernel) {
  return kernel.compile_counts().compiles + kernel.compile_counts().disk_hits;
}

inline std::string contents_of(const fs::path& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string name = fs::temp_directory_path() / "tw-test-XXXXXX";
    REQUIRE(mkdtemp(name.data()));
    path = name;
  }
  ~TemporaryFolder() { fs::remove_all(path); }
  TemporaryFolder(const TemporaryFolder&) = delete;

  fs::path path;
};

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value.c_str(), 1);
  }
  ~ScopedVariable() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }
  ScopedVariable(const ScopedVariable&) = delete;

 private:
  const char* name_;
  std::optional<std::string> old_;
};

/// An empty disk cache for this process and its children.
struct FreshCache : TemporaryFolder {
  ScopedVariable variable{"TW_CACHE_DIR", path};
};

template <class Action>
std::string stderr_of(Action action) {
  const TemporaryFolder folder;
  {
    struct Redirect {
      int saved = dup(STDERR_FILENO);
      ~Redirect() {
        dup2(saved, STDERR_FILENO);
        close(saved);
      }
    } const redirect;
    std::FILE* file = std::fopen((folder.path / "text").c_str(), "w");
    dup2(fileno(file), STDERR_FILENO);
    std::fclose(file);
    action();
  }
  return contents_of(folder.path / "text");
}

/// Runs a shell command in the folder of the test programs, and gives its stdout and stderr.
inline std::string output_of(const std::string& command) {
  const ScopedVariable programs("PROGRAMS", fs::read_symlink("/proc/self/exe").parent_path());
  std::FILE* pipe = popen(("cd \"$PROGRAMS\" && { " + command + "\n} 2>&1").c_str(), "r");
  REQUIRE(pipe);
  std::string text;
  for (int c = 0; (c = std::fgetc(pipe)) != EOF;) text += static_cast<char>(c);
  pclose(pipe);
  return text;
}

}  // namespace tw::test
