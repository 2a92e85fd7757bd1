#include <fmt/ranges.h>

#include <csignal>
#include <set>

#include "tools/tw/commands.h"

namespace tw::cli {
namespace {

std::optional<std::vector<std::string>> trailing;

void run_command(int argc, char** argv) {
  CLI::App app("Runs and inspects Tilewright's kernels.", "tw");
  app.set_version_flag("--version", "tw " TW_VERSION);
  app.require_subcommand(0, 1);
  for (const auto add :
       {add_list, add_run, add_dump, add_explain, add_bench, add_aot, add_profile, add_doctor, add_cache})
    add(app);

  char** dashes = std::find(argv, argv + argc, std::string_view("--"));
  if (dashes != argv + argc) {
    static const std::set<std::string_view> kTakeProgram = {"aot", "dump", "explain", "profile"};
    if (!kTakeProgram.contains(argv[1]))
      throw UsageError(fmt::format("only these commands take `-- PROGRAM`: {}", fmt::join(kTakeProgram, ", ")));
    trailing.emplace(dashes + 1, argv + argc);
  }
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return;
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  if (app.get_subcommands().empty()) throw UsageError("a command is needed");
}

}  // namespace

const std::optional<std::vector<std::string>>& trailing_command() { return trailing; }

}  // namespace tw::cli

int main(int argc, char** argv) {
  std::signal(SIGCHLD, SIG_DFL);  // if our parent ignores it, we could not learn how our children end
  try {
    tw::cli::run_command(argc, argv);
    if (std::fflush(stdout) == 0) return 0;
    std::perror("tw: cannot write the output");
  } catch (const tw::cli::UsageError& error) {
    std::fprintf(stderr, "tw: %s\nRun with --help for more.\n", error.what());
    return 2;
  } catch (const std::bad_alloc&) {
    std::fputs("tw: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fflush(stdout);
    std::fprintf(stderr, "tw: %s\n", error.what());
  }
  return 1;
}
