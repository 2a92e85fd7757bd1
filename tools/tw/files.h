#pragma once

#include <string>

namespace tw::cli {

// These throw std::system_error.
std::string read_file(const std::string& path);
void write_file(const std::string& path, const std::string& text);
/// Whatever happens meanwhile, a regular file has either its old contents or the new.
void replace_file(const std::string& path, const std::string& text);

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

}  // namespace tw::cli
