#pragma once

#include <tilewright/device.h>

#include <cstddef>
#include <memory>

namespace tw {

/// Device memory for the work that is queued on a stream while this object lives, which may end before that work does.
/// Its contents are arbitrary. It comes from a pool, so after the first time it costs no allocation and no wait.
/// A graph that captures the work keeps the memory for itself, for as long as it or an instance of it lives.
class TW_API Scratch {
 public:
  Scratch(const Stream& stream, std::size_t bytes);

  /// Aligned to 256 bytes.
  void* data() const { return memory_.get(); }

 private:
  Stream stream_;
  std::shared_ptr<void> memory_;
};

}  // namespace tw
