#pragma once

#include <tilewright/device.h>

#include <cstddef>

namespace tw {

struct MemoryInfo {
  std::size_t free_bytes = 0, total_bytes = 0;
};

/// Of a GPU, as its driver counts them now. For `sim` and `interp` they are the host's.
TW_API MemoryInfo memory_info(const Device& device);

}  // namespace tw
