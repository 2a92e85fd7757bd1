// Each function adds one subcommand of `tw`.
#pragma once

#include <tilewright/disk_cache.h>

#include <CLI/CLI.hpp>
#include <optional>

#include "tools/tw/errors.h"

namespace tw::cli {

void add_list(CLI::App& app);
void add_run(CLI::App& app);
void add_dump(CLI::App& app);
void add_explain(CLI::App& app);
void add_bench(CLI::App& app);
void add_aot(CLI::App& app);
void add_profile(CLI::App& app);
void add_doctor(CLI::App& app);
void add_cache(CLI::App& app);

/// The folder, how full it is, and what is wrong with it.
std::string summary(const DiskCacheStatus& cache);

/// What follows `--` on the command line, which CLI11 never sees; nothing if there is no `--`.
const std::optional<std::vector<std::string>>& trailing_command();

}  // namespace tw::cli
