// For the commands that run a user's program, and read what it leaves in a file.
#pragma once

#include <string>
#include <vector>

namespace tw::cli {

// These throw std::system_error.
std::string read_file(const std::string& path);
void write_file(const std::string& path, const std::string& text);

class TemporaryFile {
 public:
  TemporaryFile();
  ~TemporaryFile();
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

/// Runs a program with its output on our stderr, since stdout is the command's. Gives its wait status.
int run_program(std::vector<std::string> words);

/// Throws unless `status` is that of a program that exited with 0.
void expect_success(const std::string& program, int status);

}  // namespace tw::cli
