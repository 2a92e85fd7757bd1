#pragma once

#include <tilewright/detail/export.h>

#include <cstdint>
#include <string>
#include <vector>

namespace tw {

struct DiskCacheEntry {
  std::string path;
  /// The kernel and what it was compiled for. Empty for a damaged entry.
  std::string label;
  std::uint64_t bytes = 0;
};

struct DiskCacheStatus {
  /// Empty if the cache is turned off.
  std::string folder;
  /// Why the cache cannot be used or written; empty if it can.
  std::string problem;
  std::uint64_t limit_bytes = 0;
  /// The most recently used first.
  std::vector<DiskCacheEntry> entries;
};

TW_API DiskCacheStatus disk_cache_status();

/// Removes the cache's own files and no others. Returns how many entries it removed.
TW_API int clear_disk_cache();

}  // namespace tw
