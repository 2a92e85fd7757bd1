#include "frontend/aot/aot.h"

#include <dlfcn.h>
#include <fmt/ranges.h>
#include <tilewright/target_info.h>

#include <filesystem>
#include <list>
#include <set>
#include <sstream>

#include "runtime/support/files.h"
#include "tools/tw/bundle_listing.h"
#include "tools/tw/commands.h"
#include "tools/tw/files.h"
#include "tools/tw/inputs.h"
#include "tools/tw/process.h"
#include "tools/tw/record.h"
#include "tools/tw/ttir_files.h"

namespace tw::cli {
namespace {

namespace fs = std::filesystem;

struct AotOptions {
  std::vector<std::string> files, includes, definitions;
  /// By default the oldest, whose code runs on every GPU, and the one that is fastest.
  std::vector<std::string> targets = {std::string(gpu_targets().front().name), std::string(default_target().name)};
  std::string output, depfile, depfile_base, listed;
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

/// A compiler reads `-x` as an option, `@x` as a file of options, and `=x` or `$x` as relative to its sysroot.
std::string as_operand(const std::string& path) { return path.find_first_of("-@=$") == 0 ? "./" + path : path; }

/// A source that includes `file`. A compiler's driver passes the bare name of a source on to the compiler proper, which
/// would still take `./@x.cpp` for a file of options.
std::string source_that_includes(const std::string& file) {
  const std::string path = fs::absolute(file);
  if (path.find_first_of("\"\r\n") != std::string::npos)
    throw UsageError(fmt::format("cannot compile {:?}: rename it so that it does not start with @", file));
  return "#include \"" + path + "\"\n";
}

/// The module is not linked to Tilewright, since it finds the copy in this process.
void compile_module(const AotOptions& options, const std::string& module) {
  std::vector<std::string> command;
  std::istringstream words(std::getenv("CXX") ? std::getenv("CXX") : "");
  for (std::string word; words >> word;) command.push_back(word);
  if (command.empty()) command.emplace_back("c++");
  command.insert(command.end(), {"-std=c++20", "-shared", "-fPIC", "-o", module});
  for (const auto& folders : {options.includes, own_header_folders()})
    for (const std::string& folder : folders) command.insert(command.end(), {"-I", as_operand(folder)});
  for (const std::string& definition : options.definitions) command.insert(command.end(), {"-D", definition});
  std::list<TemporaryFile> wrappers;
  for (const std::string& file : options.files) {
    const bool is_compiled = file.ends_with(".o") || file.ends_with(".a") || file.ends_with(".so");
    if (fs::path(file).filename().native().starts_with('@') && !is_compiled) {
      write_file(wrappers.emplace_back().path(), source_that_includes(file));
      command.insert(command.end(), {"-x", "c++", wrappers.back().path()});
      continue;
    }
    // Going by its name, a compiler would precompile a header, and pass a `.cu` to the linker.
    const bool is_source = file.ends_with(".h") || file.ends_with(".hpp") || file.ends_with(".cu");
    command.insert(command.end(), {"-x", is_source ? "c++" : "none", as_operand(file)});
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

void add_ttir_files(const AotOptions& options, detail::BuiltBundle& bundle) {
  std::vector<detail::TritonFile> files;
  for (const std::string& path : options.files) {
    if (!is_ttir(path)) continue;
    files.push_back(read_ttir(path));
    if (fs::exists(metadata_path_of(path))) bundle.inputs.push_back(metadata_path_of(path));
  }
  detail::add_triton_kernels(bundle, files, options.targets);
}

/// Puts a backslash before each of `escaped`, and refuses each of `refused`, for which make has no escape.
std::string escaped_for_make(const std::string& path, std::string_view escaped, std::string_view refused) {
  std::string text;
  for (const char c : path) {
    if (std::iscntrl(static_cast<unsigned char>(c)) || refused.find(c) != std::string_view::npos)
      throw std::runtime_error(fmt::format("a depfile cannot name {:?}, which has {:?} in its path", path, c));
    if (c == '$') text += '$';
    if (escaped.find(c) != std::string_view::npos) text += '\\';
    text += c;
  }
  return text;
}

/// Without a `base`, the target keeps its spelling, since make and ninja compare it as text with their own rule's.
std::string depfile_rule(const std::string& target, const std::vector<std::string>& inputs, const std::string& base) {
  const auto from_base = [&](const std::string& path) {
    return base.empty() ? fs::absolute(path) : fs::absolute(path).lexically_relative(fs::absolute(base));
  };
  std::string rule = escaped_for_make(base.empty() ? target : from_base(target).string(), " #:%", ";=\\") + ":";
  for (const std::string& input : inputs) rule += " " + escaped_for_make(from_base(input), " #:=|", ";\\");
  return rule + "\n";
}

void check_outputs(const AotOptions& options, const std::string& path, const std::vector<std::string>& inputs) {
  std::vector<std::string> outputs = {path, path + ".h", path + ".c"};
  if (!options.depfile.empty()) outputs.push_back(options.depfile);
  std::set<fs::path> distinct;
  for (const std::string& output : outputs) {
    expect_not_an_input(output, inputs);
    if (std::error_code error; !distinct.insert(detail::follow_links(output, error)).second && !error)
      throw UsageError(fmt::format("two of the outputs would be written to {}", output));
  }
}

void write_outputs(const AotOptions& options, const std::string& path, const detail::BuiltBundle& bundle) {
  const std::string name = fs::path(path).stem(), bytes = detail::encode_bundle(bundle.contents);
  const std::string header = detail::header_of(bundle.contents, name);
  fs::create_directories(fs::absolute(path).parent_path());
  if (!options.depfile.empty()) replace_file(options.depfile, depfile_rule(path, bundle.inputs, options.depfile_base));
  replace_file(path + ".c", detail::embedding_of(bytes, name));
  replace_file(path + ".h", header);
  // Last, so that a build which finds it up to date has the others too.
  replace_file(path, bytes);
}

std::string bundle_path(const AotOptions& options) {
  return options.output.ends_with(".twb") ? options.output : options.output + ".twb";
}

bool is_bundle(const std::string& file) { return file.ends_with(".twb"); }

void record(const AotOptions& options, bool has_targets) {
  const std::vector<std::string> command = trailing_command().value_or(std::vector<std::string>());
  if (command.empty() && (trailing_command() || has_targets)) throw UsageError("end the line with `-- PROGRAM [ARGS]`");
  if (options.output.empty()) throw UsageError("give -o NAME.twb");
  if (!std::ranges::all_of(options.files, is_bundle))
    throw UsageError("a bundle is either defined by C++ files, or recorded from a program and other recorded bundles");
  if (!options.includes.empty() || !options.definitions.empty() || !options.depfile.empty() || !options.listed.empty())
    throw UsageError("-I, -D, --depfile and --list do not apply to a recording");
  record_bundle({options.files, command, has_targets ? options.targets : std::vector<std::string>()},
                bundle_path(options));
}

void make_bundle(const AotOptions& options) {
  if (options.files.empty() || options.output.empty())
    throw UsageError("name the files that define the bundle, and give -o NAME.twb");
  const std::string path = bundle_path(options);
  const std::string name = fs::path(path).stem();
  if (const std::string problem = detail::find_name_problem(name); !problem.empty())
    throw UsageError(fmt::format("the header cannot call a bundle '{}': {}", name, problem));

  for (const std::string& definition : options.definitions)
    if (definition.empty() || !(std::isalpha(static_cast<unsigned char>(definition[0])) || definition[0] == '_'))
      throw UsageError(fmt::format("-D takes NAME or NAME=VALUE, not {:?}", definition));
  check_outputs(options, path, options.files);

  AotOptions cpp = options;
  std::erase_if(cpp.files, is_ttir);
  std::optional<TemporaryFile> compiled;
  if (cpp.files.size() > 1 || (!cpp.files.empty() && !cpp.files[0].ends_with(".so")))
    compile_module(cpp, compiled.emplace().path());
  // The user's code runs here, and a build tool would show no more of a crash than that the step failed.
  run_forked("the process that compiles " + path, [&] {
    detail::BuiltBundle bundle;
    if (!cpp.files.empty()) bundle = build(cpp, compiled ? compiled->path() : cpp.files[0]);
    add_ttir_files(options, bundle);
    for (const std::string& warning : bundle.warnings) fmt::print(stderr, "tw: warning: {}\n", warning);
    check_outputs(options, path, bundle.inputs);
    write_outputs(options, path, bundle);
  });
}

}  // namespace

void add_aot(CLI::App& app) {
  auto options = std::make_shared<AotOptions>();
  CLI::App* command = app.add_subcommand("aot", "Compile kernels into a bundle and its header; needs no GPU");
  CLI::Option* files =
      command
          ->add_option(
              "files", options->files,
              "C++ files, one with TW_BUNDLE; a .so built from them; .ttir files; or recorded bundles to merge")
          ->check(CLI::ExistingFile);
  command->add_option("-o,--output", options->output,
                      "NAME.twb; NAME.twb.h and NAME.twb.c are written beside it, unless it is recorded");
  const auto add_list_option = [&](const char* name, std::vector<std::string>& values, const char* help) {
    return command->add_option(name, values, help)->allow_extra_args(false);
  };
  std::vector<std::string> target_names;
  for (const TargetInfo& target : gpu_targets()) target_names.emplace_back(target.name);
  const CLI::Option* targets = add_list_option("--target", options->targets, "What to compile for; may be repeated")
                                   ->delimiter(',')
                                   ->capture_default_str()
                                   ->check(CLI::IsMember(target_names));
  add_list_option("-I", options->includes, "A folder of headers");
  add_list_option("-D", options->definitions, "A macro");
  command->add_option("--depfile", options->depfile, "Lists the tuning files that were read, for make or ninja");
  command->add_option("--depfile-base", options->depfile_base, "Makes the depfile's paths relative to this folder");
  command->add_option("--list", options->listed, "Print what a bundle holds")->excludes(files);
  command->footer(
      "The compiler is $CXX, or c++.\n"
      "End the line with `-- PROGRAM [ARGS]` to record every kernel that a program compiles, for libtilewright_aot. "
      "With --target, it runs once on the simulator of each.");
  command->callback([options, targets] {
    if (trailing_command() || std::ranges::any_of(options->files, is_bundle))
      return record(*options, targets->count() > 0);
    options->listed.empty() ? make_bundle(*options) : list_bundle(options->listed);
  });
}

}  // namespace tw::cli
