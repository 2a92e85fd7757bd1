#include <fmt/format.h>

#include <map>

#include "frontend/jit/ir_kernel.h"
#include "tools/tw/commands.h"
#include "tools/tw/files.h"
#include "tools/tw/inputs.h"
#include "tools/tw/library.h"
#include "tools/tw/options.h"
#include "tools/tw/process.h"
#include "tools/tw/ttir_files.h"

namespace tw::cli {
namespace {

const std::map<std::string, Stage> kStages = {
    {"tile", Stage::tile}, {"tgpu", Stage::tgpu}, {"llvm", Stage::llvm}, {"ptx", Stage::ptx}};

/// A shell's `>>` can make it one of the inputs.
constexpr const char* kStandardOutput = "/dev/stdout";

struct DumpOptions {
  std::string what, stage, target;
  std::vector<std::string> settings;
};

void dump_program(const DumpOptions& options, const std::vector<std::string>& command) {
  if (command.empty() || !options.what.empty()) throw UsageError("`-- PROGRAM` takes the place of a kernel or a file");
  expect_not_an_input(kStandardOutput, paths_named_by(command));
  const TemporaryFile file;
  setenv("TW_DUMP", (options.stage + ":" + options.target).c_str(), 1);
  setenv("TW_DUMP_FILE", file.path().c_str(), 1);
  const int status = run_program(command);
  const std::string text = read_file(file.path());
  fmt::print("{}", text);
  expect_success(command[0], status);
  if (text.empty()) throw std::runtime_error(command[0] + " compiled no kernel");
}

void dump(const DumpOptions& options) {
  if (const auto& command = trailing_command()) return dump_program(options, *command);
  if (options.what.empty()) throw UsageError("name a library kernel, an .mlir or .ttir file, or `-- PROGRAM`");
  if (is_ir(options.what)) {
    expect_not_an_input(kStandardOutput, {options.what});
    const std::string ir = read_ir(options.what, options.settings, options.target);
    fmt::print("{}", detail::compile_to_stage(ir, options.what, options.target, options.stage));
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
  command->add_option("what", options->what, "A library kernel, or an .mlir or .ttir file");
  command->add_option("settings", options->settings, "name=value, for a library kernel or a .ttir file");
  command->add_option("--stage", options->stage)->required()->check(CLI::IsMember({"tile", "tgpu", "llvm", "ptx"}));
  add_target_option(*command, options->target);
  command->footer("End the line with `-- PROGRAM [ARGS]` to run a program and print every kernel that it compiles.");
  command->callback([options] { dump(*options); });
}

}  // namespace tw::cli
