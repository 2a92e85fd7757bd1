#include <fmt/format.h>

#include <filesystem>

#include "frontend/explain/explain_text.h"
#include "tools/tw/commands.h"
#include "tools/tw/explain/page.h"
#include "tools/tw/files.h"
#include "tools/tw/inputs.h"
#include "tools/tw/library.h"
#include "tools/tw/options.h"
#include "tools/tw/process.h"
#include "tools/tw/ttir_files.h"

namespace tw::cli {
namespace {

struct ExplainOptions {
  std::string what, output;
  std::vector<std::string> settings, programs, source_folders;
  ExplainRequest request;
};

/// From "3" or "3,1,0".
std::array<int64_t, 3> parse_program(const std::string& text) {
  const std::vector<std::string> parts = CLI::detail::split(text, ',');
  std::array<int64_t, 3> program = {};
  if (parts.size() > program.size()) throw UsageError("--program is X, X,Y or X,Y,Z, not '" + text + "'");
  for (size_t axis = 0; axis < parts.size(); ++axis)
    program[axis] = parse_number("each part of --program", parts[axis], 0, INT32_MAX);
  return program;
}

void explain_library_kernel(const ExplainOptions& options) {
  const LibraryKernel& kernel = find_kernel(options.what);
  const Settings settings = parse_settings(kernel, options.settings);
  if (options.request.run) {
    const Device device = Device::open(fmt::format("sim:{}:unchecked", options.request.target));
    prepare(kernel, settings, device).launch(device);
  } else {
    compile(kernel, settings, options.request.target);
  }
}

void explain(ExplainOptions options) {
  const auto& command = trailing_command();
  if (command ? command->empty() || !options.what.empty() : options.what.empty())
    throw UsageError("name one of a library kernel, an .mlir or .ttir file, and `-- PROGRAM`");
  for (const std::string& program : options.programs) options.request.programs.push_back(parse_program(program));
  std::vector<std::string> inputs;
  if (command) inputs = paths_named_by(*command);
  if (is_ir(options.what)) inputs.push_back(options.what);
  if (is_ttir(options.what)) inputs.push_back(metadata_path_of(options.what));
  expect_not_an_input(options.output, inputs);

  const TemporaryFile file;
  setenv("TW_EXPLAIN", to_variable(options.request, file.path()).c_str(), 1);
  int status = 0;
  if (command) {
    status = run_program(*command);
    // A build's relative names start from some folder above its programs.
    for (auto folder = std::filesystem::absolute(command->front()); folder.has_relative_path();)
      options.source_folders.push_back(folder = folder.parent_path());
  } else if (is_ir(options.what)) {
    const std::string ir = read_ir(options.what, options.settings, options.request.target);
    write_file(file.path(), detail::explain::describe_text(ir, options.what, options.request.target));
  } else {
    explain_library_kernel(options);
  }

  const std::string descriptions = read_file(file.path());
  if (!descriptions.empty()) {
    const Page page = make_page(descriptions, options.source_folders);
    // The sources are known only now, and the program may have made a file that it was given the name of.
    inputs.insert(inputs.end(), page.inputs.begin(), page.inputs.end());
    expect_not_an_input(options.output, inputs);
    for (const std::string& warning : page.warnings) fmt::print(stderr, "tw: warning: {}\n", warning);
    replace_file(options.output, page.html);
    fmt::print("Wrote {}\n", options.output);
  }
  const std::string& subject = command ? command->front() : options.what;
  expect_success(subject, status);
  if (descriptions.empty())
    throw std::runtime_error(fmt::format("{} launched no kernel{}", subject,
                                         options.request.kernel.empty() ? "" : " named " + options.request.kernel));
}

}  // namespace

void add_explain(CLI::App& app) {
  auto options = std::make_shared<ExplainOptions>();
  CLI::App* command = app.add_subcommand("explain", "Write a page of a kernel's stages, layouts and accesses");
  command->add_option("what", options->what, "A library kernel, or an .mlir or .ttir file");
  command->add_option("settings", options->settings, "name=value, for a library kernel or a .ttir file");
  command->add_option("-o,--output", options->output, "The HTML file")->required();
  add_target_option(*command, options->request.target);
  command->add_option("--program", options->programs, "X[,Y[,Z]]: draw this program's accesses; may be repeated")
      ->allow_extra_args(false);
  command->add_option("--kernel", options->request.kernel, "Only the kernels of this name");
  command->add_option("--source-dir", options->source_folders, "Where to look for sources; may be repeated")
      ->allow_extra_args(false)
      ->check(CLI::ExistingDirectory);
  command->add_flag("!--no-run", options->request.run, "Only compile, which is quick at any size");
  command->footer("End the line with `-- PROGRAM [ARGS]` to run a program and explain every kernel that it launches.");
  command->callback([options] { explain(*options); });
}

}  // namespace tw::cli
