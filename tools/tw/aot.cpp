#include "frontend/aot/aot.h"

#include <dlfcn.h>
#include <fmt/ranges.h>

#include <filesystem>
#include <sstream>

#include "tools/tw/bundle_listing.h"
#include "tools/tw/commands.h"
#include "tools/tw/files.h"
#include "tools/tw/process.h"

namespace tw::cli {
namespace {

namespace fs = std::filesystem;

struct AotOptions {
  std::vector<std::string> files, targets = {"sm_80", "sm_90a"}, includes, definitions;
  std::string output, depfile, listed;
};

/// Those of the installed tree or the build that this program is in.
std::vector<std::string> own_header_folders() {
  const fs::path bin = fs::read_symlink("/proc/self/exe").parent_path();
  if (fs::exists(bin / TW_BIN_TO_INCLUDE / "tilewright/aot.h")) return {bin / TW_BIN_TO_INCLUDE};
  if (!fs::exists(bin / "../header_folders.txt"))
    throw std::runtime_error("Tilewright's headers are not installed: install its component `development`");
  std::vector<std::string> folders;
  std::istringstream lines(read_file(bin / "../header_folders.txt"));
  for (std::string line; std::getline(lines, line);) folders.push_back(line);
  return folders;
}

/// The module is not linked to Tilewright, since it finds the copy in this process.
void compile_module(const AotOptions& options, const std::string& module) {
  std::vector<std::string> command;
  std::istringstream words(std::getenv("CXX") ? std::getenv("CXX") : "");
  for (std::string word; words >> word;) command.push_back(word);
  if (command.empty()) command.emplace_back("c++");
  command.insert(command.end(), {"-std=c++20", "-shared", "-fPIC", "-o", module});
  for (const auto& folders : {options.includes, own_header_folders()})
    for (const std::string& folder : folders) command.insert(command.end(), {"-I", folder});
  for (const std::string& definition : options.definitions) command.insert(command.end(), {"-D", definition});
  for (const std::string& file : options.files) {
    // Left to its name, a compiler would precompile a header, and hand a `.cu` to the linker.
    const bool is_source = file.ends_with(".h") || file.ends_with(".hpp") || file.ends_with(".cu");
    command.insert(command.end(), {"-x", is_source ? "c++" : "none", file});
  }
  expect_success(command[0], run_program(command));
}

detail::BuiltBundle build(const AotOptions& options, const std::string& module_path) {
  // It stays loaded, since compiles in the background may still refer to it.
  void* module = dlopen(fs::absolute(module_path).c_str(), RTLD_NOW);
  if (!module) throw std::runtime_error(fmt::format("cannot load the kernels: {}", dlerror()));
  void* define = dlsym(module, "tw_define_bundle");
  if (!define)
    throw std::runtime_error(
        fmt::format("there is no TW_BUNDLE in {}; it is from <tilewright/aot.h>", fmt::join(options.files, ", ")));
  return detail::build_bundle(reinterpret_cast<void (*)(BundleBuilder&)>(define), options.targets);
}

std::string escaped_for_make(const std::string& path) {
  std::string text;
  for (const char c : fs::absolute(path).string()) {
    // These would end the rule, and make has no escape for them.
    if (std::iscntrl(static_cast<unsigned char>(c)) || c == ';')
      throw std::runtime_error(fmt::format("a depfile cannot name {:?}, which has {:?} in its path", path, c));
    text += (c == '$' ? "$" : c == ' ' || c == '#' ? "\\" : "") + std::string(1, c);
  }
  return text;
}

std::string make_rule(const std::string& output, const std::vector<std::string>& inputs) {
  std::string rule = escaped_for_make(output) + ":";
  for (const std::string& input : inputs) rule += " " + escaped_for_make(input);
  return rule + "\n";
}

void write_outputs(const detail::BuiltBundle& bundle, const std::string& path, const std::string& depfile) {
  const std::string name = fs::path(path).stem(), bytes = detail::encode_bundle(bundle.contents);
  fs::create_directories(fs::absolute(path).parent_path());
  if (!depfile.empty()) replace_file(depfile, make_rule(path, bundle.inputs));
  replace_file(path + ".c", detail::embedding_of(bytes, name));
  replace_file(path + ".h", detail::header_of(bundle.contents, name));
  // Last, so that a build which finds it up to date has the others too.
  replace_file(path, bytes);
}

void make_bundle(const AotOptions& options) {
  if (options.files.empty() || options.output.empty())
    throw UsageError("name the files that define the bundle, and give -o NAME.twb");
  const std::string path = options.output.ends_with(".twb") ? options.output : options.output + ".twb";
  const std::string name = fs::path(path).stem();
  if (const std::string problem = detail::find_name_problem(name); !problem.empty())
    throw UsageError(fmt::format("the header cannot call a bundle '{}': {}", name, problem));

  std::optional<TemporaryFile> compiled;
  if (options.files.size() > 1 || !options.files[0].ends_with(".so"))
    compile_module(options, compiled.emplace().path());
  // The user's code runs here, and a build tool would show no more of a crash than that the step failed.
  run_forked("the process that compiles " + path, [&] {
    const detail::BuiltBundle bundle = build(options, compiled ? compiled->path() : options.files[0]);
    for (const std::string& warning : bundle.warnings) fmt::print(stderr, "tw: warning: {}\n", warning);
    write_outputs(bundle, path, options.depfile);
  });
}

}  // namespace

void add_aot(CLI::App& app) {
  auto options = std::make_shared<AotOptions>();
  CLI::App* command = app.add_subcommand("aot", "Compile kernels into a bundle and its header; needs no GPU");
  CLI::Option* files =
      command->add_option("files", options->files, "C++ files, one with TW_BUNDLE; or a .so built from them")
          ->check(CLI::ExistingFile);
  command->add_option("-o,--output", options->output, "NAME.twb; NAME.twb.h and NAME.twb.c are written beside it");
  const auto add_list_option = [&](const char* name, std::vector<std::string>& values, const char* help) {
    return command->add_option(name, values, help)->allow_extra_args(false);
  };
  add_list_option("--target", options->targets, "What to compile for; may be repeated")
      ->delimiter(',')
      ->capture_default_str()
      ->check(CLI::IsMember({"sm_80", "sm_86", "sm_89", "sm_90", "sm_90a"}));
  add_list_option("-I", options->includes, "A folder of headers");
  add_list_option("-D", options->definitions, "A macro");
  command->add_option("--depfile", options->depfile, "Lists the tuning files that were read, for make or ninja");
  command->add_option("--list", options->listed, "Print what a bundle holds")->excludes(files);
  command->footer("The compiler is $CXX, or c++.");
  command->callback([options] { options->listed.empty() ? make_bundle(*options) : list_bundle(options->listed); });
}

}  // namespace tw::cli
