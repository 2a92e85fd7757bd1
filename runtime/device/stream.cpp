#include <fmt/format.h>
#include <tilewright/device.h>
#include <tilewright/scratch.h>

#include "runtime/backends/cuda/cuda_backend.h"
#include "runtime/backends/host_backend.h"
#include "runtime/device/backend.h"
#include "runtime/device/warming_up.h"
#include "runtime/launch/stream_logs.h"

namespace tw {

struct detail::EventState {
  std::shared_ptr<void> handle;
  EventLogs logs;
};

namespace {

detail::Backend& backend(const Device& device) { return detail::Handles::backend(device); }

detail::Backend& backend_of(CUstream_st* stream) {
  detail::Backend* host = detail::HostBackend::of_stream(stream);
  return host ? *host : detail::CudaBackend::of_stream(stream);
}

}  // namespace

bool Event::done() const {
  if (!backend(device_).event_done(state_->handle.get())) return false;
  detail::report_failures(backend(device_), state_->logs);
  return true;
}

void Event::synchronize() const {
  backend(device_).synchronize_event(state_->handle.get());
  detail::report_logs(backend(device_), state_->logs);
}

double Event::milliseconds_since(const Event& start) const {
  if (start.device_ != device_)
    throw LaunchError(
        fmt::format("cannot time between an event on {} and one on {}", start.device_.name(), device_.name()));
  start.synchronize();
  synchronize();
  return backend(device_).milliseconds_between(start.state_->handle.get(), state_->handle.get());
}

Stream::Stream(const Device& device) : device_(device), handle_(backend(device).own_stream()) {}

Stream::Stream(CUstream_st* stream) : device_(detail::Handles::device(backend_of(stream))), handle_(stream) {}

Stream::Stream(const Device& device, CUstream_st* stream) : device_(device), handle_(stream) {
  if (const detail::Backend& owner = backend_of(stream); &owner != &backend(device).underlying())
    throw LaunchError(
        fmt::format("the stream is of {} or of another context, not of {}", owner.info().name, device.name()));
}

void Stream::synchronize() const {
  backend(device_).synchronize(handle_);
  detail::report_logs(backend(device_), handle_);
}

Event Stream::record() const {
  return {device_, std::make_shared<const detail::EventState>(detail::EventState{
                       backend(device_).record_event(handle_), detail::logs_behind(backend(device_), handle_)})};
}

void Stream::wait(const Event& event) const {
  if (device_ != event.device_ && !(device_.info().is_gpu && event.device_.info().is_gpu)) return event.synchronize();
  backend(device_).wait_event(handle_, event.state_->handle.get());
  if (device_ == event.device_) detail::follow_logs(backend(device_), handle_, event.state_->logs);
}

bool Stream::is_capturing() const { return backend(device_).is_capturing(handle_); }

void Stream::copy_bytes(void* to, const void* from, size_t bytes) const {
  if (bytes == 0) return;
  if (!to || !from) throw LaunchError(fmt::format("cannot copy {} bytes to or from a null pointer", bytes));
  backend(device_).copy(handle_, to, from, bytes);
}

void Stream::fill_bytes(void* to, uint8_t value, size_t bytes) const {
  if (bytes == 0) return;
  if (!to) throw LaunchError(fmt::format("cannot fill {} bytes at a null pointer", bytes));
  backend(device_).fill(handle_, to, value, bytes);
}

Scratch::Scratch(const Stream& stream, size_t bytes) : stream_(stream) {
  detail::Backend& device = backend(stream.device());
  // A warm-up grows a GPU's pool to what the real launches need. Elsewhere it would only fill memory that is not used.
  const bool is_unused = detail::warm_up_depth > 0 && !device.info().is_gpu;
  // From this size on, calloc maps fresh pages and touches none.
  constexpr size_t kUntouchedBytes = 32 << 20;
  memory_ =
      is_unused ? device.allocate(std::max(bytes, kUntouchedBytes)) : device.borrow_scratch(stream.native(), bytes);
}

}  // namespace tw
