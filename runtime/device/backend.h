// The interface behind every Device. A backend lives until the process ends.
#pragma once

#include <tilewright/detail/handles.h>
#include <tilewright/detail/image.h>
#include <tilewright/device.h>
#include <tilewright/grid.h>
#include <tilewright/resources.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "runtime/sim/tensor_map.h"

namespace tw::detail {

using Dimensions = std::array<uint32_t, 3>;

struct Launch {
  /// Never empty.
  Dimensions grid = {1, 1, 1};
  Dimensions threads = {1, 1, 1};
  /// Zeros leave it to the code.
  Dimensions cluster = {0, 0, 0};
  uint32_t shared_bytes = 0;
  /// Programmatic dependent launch: it may start before the previous launch on the stream has ended.
  bool dependent = false;
  /// A cooperative launch: all programs are resident at once, and the driver gives them a word for their barrier.
  bool cooperative = false;
  /// Where each parameter's value is. For a traced kernel each is in the low bytes of a uint64_t, the rest zero.
  std::span<void*> arguments;
};

/// Code loaded on one device. Several threads may launch it at once.
class Function {
 public:
  virtual ~Function() = default;
  virtual void launch(CUstream_st* stream, const Launch& launch) = 0;
  /// The size of each parameter, where the device can tell.
  virtual std::optional<std::vector<size_t>> parameter_bytes() const { return {}; }
  /// Only a GPU can tell.
  virtual std::optional<Resources> resources() const { return {}; }
  /// How many clusters of this many blocks the device holds at once.
  virtual int resident_clusters(int blocks) const { return persistent_clusters(blocks); }
  /// How many of those a persistent kernel starts. The default is few, so that small tests run several iterations of
  /// its loop.
  virtual int persistent_clusters(int blocks) const { return blocks > 1 ? 2 : 4; }
};

class Backend {
 public:
  virtual ~Backend() = default;

  const DeviceInfo& info() const { return info_; }
  /// The GPU's ordinal, or kHostMemory.
  int memory() const { return memory_; }
  /// The device that a proxy runs on; for any other, itself.
  virtual const Backend& underlying() const { return *this; }

  /// For PTX from another compiler, the image has only `entry` and `code`.
  virtual std::unique_ptr<Function> load(const Image& image) = 0;
  virtual sim::EncodedTensorMap encode_tensor_map(const sim::TensorMap& map) = 0;

  /// Zeroed, and aligned to 256 bytes.
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;
  virtual std::shared_ptr<void> allocate_pinned(size_t bytes) = 0;
  /// For tw::Scratch. Its bits are set, which makes NaNs, so that a kernel that counts on zeros fails off a GPU too.
  virtual std::shared_ptr<void> borrow_scratch(CUstream_st* stream, size_t bytes) {
    auto memory = allocate(bytes);
    fill(stream, memory.get(), 0xFF, bytes);
    return memory;
  }
  virtual std::shared_ptr<void> borrow(void* data, size_t bytes) = 0;
  /// The whole allocation that holds `address`, in the device's memory; empty if there is none.
  virtual std::span<const std::byte> allocation_at(const void* address) = 0;
  virtual void copy(CUstream_st* stream, void* to, const void* from, size_t bytes) = 0;
  virtual void fill(CUstream_st* stream, void* to, uint8_t value, size_t bytes) = 0;

  virtual CUstream_st* own_stream() = 0;
  virtual std::shared_ptr<CUstream_st> create_stream() = 0;
  virtual bool is_capturing(CUstream_st* stream) = 0;
  virtual void synchronize(CUstream_st* stream) = 0;
  virtual void synchronize_all() = 0;
  /// The same, but it may be called while streams are being captured, and leaves their captures intact.
  virtual void synchronize_beside_captures() { synchronize_all(); }

  virtual std::shared_ptr<void> record_event(CUstream_st* stream) = 0;
  virtual void wait_event(CUstream_st* stream, void* event) = 0;
  virtual bool event_done(void* event) = 0;
  virtual void synchronize_event(void* event) = 0;
  virtual double milliseconds_between(void* start, void* end) = 0;

 protected:
  DeviceInfo info_;
  int memory_ = kHostMemory;
};

/// Empty for a grid with a zero. Throws LaunchError for one that a GPU cannot run whole.
std::optional<Dimensions> checked_grid(const Grid& grid);

/// `target` is a row of the table. With 0 `multiprocessors`, it has as many as the target's card.
Backend& sim_backend(const TargetInfo& target, bool check_races, int multiprocessors = 0);

/// Defined by the interpreter, so it is null in a program that links the runtime alone.
__attribute__((weak)) Backend& interp_backend();

}  // namespace tw::detail
