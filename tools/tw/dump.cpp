#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>

#include "frontend/ir/ir_kernel.h"
#include "tools/tw/commands.h"
#include "tools/tw/library.h"

namespace tw::cli {
namespace {

const std::map<std::string, Stage> kStages = {
    {"tile", Stage::tile}, {"tgpu", Stage::tgpu}, {"llvm", Stage::llvm}, {"ptx", Stage::ptx}};

struct DumpOptions {
  std::string what, stage, target = "sm_90a";
  std::vector<std::string> settings;
};

[[noreturn]] void fail_with_errno(const std::string& what, int error = errno) {
  throw std::system_error(error, std::generic_category(), what);
}

std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) fail_with_errno("cannot read " + path);
  if (std::filesystem::is_directory(path)) fail_with_errno("cannot read " + path, EISDIR);
  return {std::istreambuf_iterator<char>(file), {}};
}

class TemporaryFile {
 public:
  TemporaryFile() : path_(std::filesystem::temp_directory_path() / "tw-dump-XXXXXX") {
    const int descriptor = mkstemp(path_.data());
    if (descriptor < 0) fail_with_errno("cannot create " + path_);
    close(descriptor);
  }
  ~TemporaryFile() { unlink(path_.c_str()); }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

/// Runs a program with its output on our stderr, since stdout is for the dump. Gives its wait status.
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

void dump_program(const DumpOptions& options, const std::vector<std::string>& command) {
  if (command.empty() || !options.what.empty()) throw UsageError("`-- PROGRAM` takes the place of a kernel or a file");
  const TemporaryFile file;
  setenv("TW_DUMP", (options.stage + ":" + options.target).c_str(), 1);
  setenv("TW_DUMP_FILE", file.path().c_str(), 1);
  const int status = run_program(command);
  const std::string text = read_file(file.path());
  fmt::print("{}", text);
  if (WIFSIGNALED(status))
    throw std::runtime_error(fmt::format("{} was ended by signal {}", command[0], WTERMSIG(status)));
  if (WEXITSTATUS(status) != 0)
    throw std::runtime_error(fmt::format("{} exited with {}", command[0], WEXITSTATUS(status)));
  if (text.empty()) throw std::runtime_error(command[0] + " compiled no kernel");
}

void dump(const DumpOptions& options) {
  if (const auto& command = trailing_command()) return dump_program(options, *command);
  if (options.what.empty()) throw UsageError("name a library kernel, an .mlir file or `-- PROGRAM`");
  if (options.what.ends_with(".mlir")) {
    if (!options.settings.empty()) throw UsageError("an .mlir file takes no name=value");
    fmt::print("{}", detail::compile_to_stage(read_file(options.what), options.what, options.target, options.stage));
    return;
  }
  const LibraryKernel& kernel = find_kernel(options.what);
  fmt::print("{}",
             compile(kernel, parse_settings(kernel, options.settings), options.target).text(kStages.at(options.stage)));
}

}  // namespace

void add_dump(CLI::App& app) {
  auto options = std::make_shared<DumpOptions>();
  CLI::App* command = app.add_subcommand("dump", "Print a kernel after one stage of the compiler; needs no GPU");
  command->add_option("what", options->what, "A library kernel or an .mlir file");
  command->add_option("settings", options->settings, "name=value, for a library kernel");
  command->add_option("--stage", options->stage)->required()->check(CLI::IsMember({"tile", "tgpu", "llvm", "ptx"}));
  command->add_option("--target", options->target)->capture_default_str()->check(CLI::IsMember({"sm_80", "sm_90a"}));
  command->footer("End the line with `-- PROGRAM [ARGS]` to run a program and print every kernel that it compiles.");
  command->callback([options] { dump(*options); });
}

}  // namespace tw::cli
