#include "frontend/aot/aot.h"

#include <dlfcn.h>
#include <fmt/ranges.h>

#include <filesystem>
#include <sstream>

#include "tools/tw/commands.h"
#include "tools/tw/library.h"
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
  command.insert(command.end(), options.files.begin(), options.files.end());
  expect_success(command[0], run_program(command));
}

detail::BuiltBundle build(const AotOptions& options) {
  const TemporaryFile compiled;
  const bool is_module = options.files.size() == 1 && options.files[0].ends_with(".so");
  if (!is_module) compile_module(options, compiled.path());
  // It stays loaded, since compiles in the background may still refer to it.
  void* module = dlopen(fs::absolute(is_module ? options.files[0] : compiled.path()).c_str(), RTLD_NOW);
  if (!module) throw std::runtime_error(fmt::format("cannot load the kernels: {}", dlerror()));
  void* define = dlsym(module, "tw_define_bundle");
  if (!define)
    throw std::runtime_error(
        fmt::format("there is no TW_BUNDLE in {}; it is from <tilewright/aot.h>", fmt::join(options.files, ", ")));
  return detail::build_bundle(reinterpret_cast<void (*)(BundleBuilder&)>(define), options.targets);
}

std::string escaped_for_make(const std::string& path) {
  std::string text;
  for (const char c : fs::absolute(path).native())
    text += (c == '$' ? "$" : c == ' ' || c == '#' ? "\\" : "") + std::string(1, c);
  return text;
}

void write_bundle(const AotOptions& options) {
  if (options.files.empty() || options.output.empty())
    throw UsageError("name the files that define the bundle, and give -o NAME.twb");
  const std::string path = options.output.ends_with(".twb") ? options.output : options.output + ".twb";
  const std::string name = fs::path(path).stem();
  if (const std::string problem = detail::find_name_problem(name); !problem.empty())
    throw UsageError(fmt::format("the header cannot call a bundle '{}': {}", name, problem));

  const detail::BuiltBundle bundle = build(options);
  for (const std::string& warning : bundle.warnings) fmt::print(stderr, "tw: warning: {}\n", warning);
  const std::string bytes = detail::encode_bundle(bundle.contents);
  fs::create_directories(fs::absolute(path).parent_path());
  write_file(path, bytes);
  write_file(path + ".h", detail::header_of(bundle.contents, name));
  write_file(path + ".c", detail::embedding_of(bytes, name));
  if (options.depfile.empty()) return;
  std::string rule = escaped_for_make(path) + ":";
  for (const std::string& input : bundle.inputs) rule += " " + escaped_for_make(input);
  write_file(options.depfile, rule + "\n");
}

std::string assumptions_of(const detail::StoredKernel& kernel, const detail::StoredVariant& variant) {
  using detail::Facts;
  std::vector<std::string> parts;
  auto facts = variant.facts.begin();
  for (const detail::StoredParameter& parameter : kernel.parameters) {
    for (int part = -1; !parameter.is_compiled_in() && part < 2 * parameter.count; ++part, ++facts) {
      const std::string name = part < 0
                                   ? parameter.name
                                   : fmt::format("{}.{}{}", parameter.name, part < parameter.count ? "size" : "stride",
                                                 part % parameter.count);
      if (facts->divisor > 1) parts.push_back(fmt::format("{}%{}", name, facts->divisor));
      if (facts->range == Facts::one) parts.push_back(name + "=1");
    }
  }
  const auto is_small = [](const Facts& each) { return each.range == Facts::small; };
  if (std::ranges::any_of(variant.facts, is_small)) parts.emplace_back("small");
  return parts.empty() ? "general" : fmt::format("{}", fmt::join(parts, " "));
}

void list_bundle(const std::string& path) {
  for (const detail::StoredKernel& kernel : detail::decode_bundle(read_file(path), path).kernels) {
    const auto config_text = [&](int config) {
      return fmt::format("config {} {}", kernel.configs[config].values, kernel.configs[config].options);
    };
    fmt::print("{}({})\n", kernel.name, detail::signature_of(kernel));
    for (const detail::StoredChoice& choice : kernel.choices)
      fmt::print("  key {} on {}: {}\n", choice.key, choice.device, config_text(choice.config));
    if (kernel.fallback >= 0) fmt::print("  other keys: {}\n", config_text(kernel.fallback));
    for (const detail::StoredVariant& variant : kernel.variants) {
      fmt::print("  {:6} ", variant.image.target);
      if (!variant.constants.empty()) fmt::print("{} ", variant.constants);
      if (variant.config >= 0) fmt::print("config {} ", kernel.configs[variant.config].values);
      fmt::print("{}: {}\n", variant.options, assumptions_of(kernel, variant));
    }
  }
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
  command->callback([options] { options->listed.empty() ? write_bundle(*options) : list_bundle(options->listed); });
}

}  // namespace tw::cli
