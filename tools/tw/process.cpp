#include "tools/tw/process.h"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>

namespace tw::cli {
namespace {

[[noreturn]] void fail_with_errno(const std::string& what, int error = errno) {
  throw std::system_error(error, std::generic_category(), what);
}

}  // namespace

std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) fail_with_errno("cannot read " + path);
  if (std::filesystem::is_directory(path)) fail_with_errno("cannot read " + path, EISDIR);
  return {std::istreambuf_iterator<char>(file), {}};
}

void write_file(const std::string& path, const std::string& text) {
  std::ofstream file(path, std::ios::binary);
  if (!(file << text << std::flush)) fail_with_errno("cannot write " + path);
}

TemporaryFile::TemporaryFile()
    : path_(std::filesystem::absolute(std::filesystem::temp_directory_path()) / "tw-XXXXXX") {
  const int descriptor = mkstemp(path_.data());
  if (descriptor < 0) fail_with_errno("cannot create " + path_);
  close(descriptor);
}

TemporaryFile::~TemporaryFile() { unlink(path_.c_str()); }

int run_program(std::vector<std::string> words) {
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail_with_errno("cannot run " + words[0], error);
  int status = 0;
  while (waitpid(child, &status, 0) < 0)
    if (errno != EINTR) fail_with_errno("cannot wait for " + words[0]);
  return status;
}

void expect_success(const std::string& program, int status) {
  if (WIFSIGNALED(status))
    throw std::runtime_error(fmt::format("{} was ended by signal {}", program, WTERMSIG(status)));
  if (WEXITSTATUS(status) != 0)
    throw std::runtime_error(fmt::format("{} exited with {}", program, WEXITSTATUS(status)));
}

}  // namespace tw::cli
