// One of our devices, as ggml sees it.
#pragma once

#include <ggml-backend-impl.h>
#include <ggml-impl.h>
#include <tilewright/runtime.h>

#include <map>
#include <mutex>

namespace tw::ggml {

/// Lives until the process ends.
struct Card {
  Card(const Device& device, int number, ggml_backend_reg_t registry);
  Card(const Card&) = delete;
  Card& operator=(const Card&) = delete;

  static Card& of(ggml_backend_dev_t handle) { return *static_cast<Card*>(handle->context); }

  /// Says where the latest graph of a backend ends, or that the backend is gone.
  void note_graph(const void* backend, const std::optional<Event>& end);
  /// Has `transfers` wait for the graphs so far.
  void follow_graphs();

  Device device;
  std::string name, host_name;
  /// For the copies that ggml waits for.
  Stream transfers;
  ggml_backend_device handle;
  /// Of the device's memory, and of pinned host memory.
  ggml_backend_buffer_type buffer_type, host_buffer_type;

 private:
  std::mutex mutex_;
  std::map<const void*, Event> graph_ends_;
};

ggml_backend_buffer_type_i device_memory();
ggml_backend_buffer_type_i pinned_memory();

/// A stream that computes graphs.
ggml_backend_t make_backend(Card& card);

/// The context of a `ggml_backend_event`, which is empty until it is recorded.
inline std::optional<Event>& event_of(ggml_backend_event_t event) {
  return *static_cast<std::optional<Event>*>(event->context);
}

inline void log_error(const std::exception& error) { GGML_LOG_ERROR("Tilewright: %s\n", error.what()); }

/// For a function of ggml's tables that can report a failure. One that cannot lets the exception through.
template <class Result, class Body>
Result or_else(Result failure, const Body& body) {
  try {
    return body();
  } catch (const std::exception& error) {
    log_error(error);
    return failure;
  }
}

}  // namespace tw::ggml
