#include "runtime/sim/code.h"

#include <tilewright/error.h>

#include "runtime/sim/text.h"

namespace tw::sim {

std::byte* allocate_zeroed(ZeroedMemory& owner, size_t bytes, size_t alignment) {
  size_t room = bytes + alignment;
  owner.reset(std::calloc(room, 1));
  void* start = owner.get();
  if (start == nullptr) throw DeviceError(text("the simulator cannot allocate {} bytes", room));
  return static_cast<std::byte*>(std::align(alignment, bytes, start, room));
}

std::pair<std::string, int> Code::source_of(const Site& site) const {
  auto file = files.find(site.file);
  if (site.line == 0 || file == files.end()) return {name, site.ptx_line};
  return {file->second, site.line};
}

}  // namespace tw::sim
