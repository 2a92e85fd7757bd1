#pragma once

#include <tilewright/buffer.h>
#include <tilewright/detail/overlapping_arrays.h>

#include "arrays.h"

namespace tw::detail::python {

/// Where a call runs: on the current stream of its first array's GPU, or on a host device that borrows the arrays.
class Placement {
 public:
  /// `device` is the call's keyword of that name. Throws LaunchError if it and the arrays do not agree.
  Placement(std::span<const ImportedArray> arrays, std::optional<std::string_view> device);

  const Stream& stream() const { return stream_; }

  /// Makes the current streams of the other arrays wait for what the call has queued.
  void finish() const;

 private:
  void join_streams(std::span<const ImportedArray> arrays);

  Stream stream_;
  std::vector<Stream> other_streams_;
  std::vector<Buffer<std::byte>> borrowed_;
  std::vector<OverlappingArrays::Range> overlapping_ranges_;
  std::optional<OverlappingArrays> overlapping_;
};

/// Makes `synchronize` wait for this device too, if it is a GPU.
void note_use_of(const Device& device);

/// Waits for a device, or for each GPU that a call has run on.
void synchronize(const std::optional<std::string>& name);

}  // namespace tw::detail::python
