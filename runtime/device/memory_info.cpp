#include <tilewright/memory_info.h>
#include <unistd.h>

#include "runtime/backends/cuda/cuda_backend.h"

namespace tw {

MemoryInfo memory_info(const Device& device) {
  if (device.info().is_gpu) return static_cast<detail::CudaBackend&>(detail::Handles::backend(device)).memory_info();
  const auto bytes_of = [](int pages) { return static_cast<size_t>(sysconf(pages) * sysconf(_SC_PAGESIZE)); };
  return {bytes_of(_SC_AVPHYS_PAGES), bytes_of(_SC_PHYS_PAGES)};
}

}  // namespace tw
