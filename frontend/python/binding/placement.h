#pragma once

#include <tilewright/buffer.h>

#include "arrays.h"

namespace tw::detail::python {

/// Where a call runs: on the current stream of the GPU that has its arrays, or on a host device that borrows them.
class Placement {
 public:
  /// `device` is the call's keyword of that name. Throws LaunchError if it and the arrays do not agree.
  Placement(std::span<const ImportedArray> arrays, std::optional<std::string_view> device);

  const Stream& stream() const { return stream_; }

 private:
  Stream stream_;
  std::vector<Buffer<std::byte>> borrowed_;
};

/// Waits for a device, or for each GPU that a call has run on.
void synchronize(const std::optional<std::string>& name);

}  // namespace tw::detail::python
