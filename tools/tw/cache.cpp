#include <fmt/format.h>
#include <tilewright/disk_cache.h>

#include "tools/tw/commands.h"

namespace tw::cli {

std::string summary(const DiskCacheStatus& cache) {
  if (cache.folder.empty()) return "off: TW_CACHE_SIZE is 0, or none of TW_CACHE_DIR, XDG_CACHE_HOME and HOME is set";
  uint64_t bytes = 0;
  for (const DiskCacheEntry& entry : cache.entries) bytes += entry.bytes;
  return fmt::format("{}: {} {}, {:.1f} of {:.1f} MiB{}{}", cache.folder, cache.entries.size(),
                     cache.entries.size() == 1 ? "entry" : "entries", static_cast<double>(bytes) / 0x1p20,
                     static_cast<double>(cache.limit_bytes) / 0x1p20,
                     cache.problem.empty() ? "" : "\n  problem: ", cache.problem);
}

void add_cache(CLI::App& app) {
  auto action = std::make_shared<std::string>("list");
  CLI::App* command = app.add_subcommand("cache", "List or clear the disk cache of compiled kernels");
  command->add_option("action", *action, "list, the most recently used first, or clear")
      ->check(CLI::IsMember({"list", "clear"}))
      ->capture_default_str();
  command->callback([action] {
    if (*action == "clear") fmt::print("removed {} entries\n", clear_disk_cache());
    const DiskCacheStatus cache = disk_cache_status();
    if (*action == "clear" && !cache.entries.empty()) throw std::runtime_error("cannot clear " + summary(cache));
    for (const DiskCacheEntry& entry : cache.entries)
      fmt::print("{:>8} KiB  {}\n", (entry.bytes + 1023) / 1024,
                 entry.label.empty() ? "(damaged) " + entry.path : entry.label);
    fmt::print("{}\n", summary(cache));
  });
}

}  // namespace tw::cli
