#include "frontend/ggml/card.h"

#include <tilewright/memory_info.h>

#include "frontend/ggml/plan.h"

namespace tw::ggml {
namespace {

void get_memory(ggml_backend_dev_t handle, size_t* free_bytes, size_t* total_bytes) {
  const MemoryInfo memory = or_else(MemoryInfo(), [&] { return memory_info(Card::of(handle).device); });
  *free_bytes = memory.free_bytes;
  *total_bytes = memory.total_bytes;
}

void get_properties(ggml_backend_dev_t handle, ggml_backend_dev_props* properties) {
  const Card& card = Card::of(handle);
  *properties = {.name = card.name.c_str(),
                 .description = card.device.info().model.c_str(),
                 .type = GGML_BACKEND_DEVICE_TYPE_GPU,
                 .caps = {.async = true, .host_buffer = true, .events = true, .mmap_support = true}};
  get_memory(handle, &properties->memory_free, &properties->memory_total);
}

/// Whether a product repays the copy of its weights from the host.
bool is_worth_offloading(ggml_backend_dev_t, Node node) {
  return (node->op == GGML_OP_MUL_MAT && node->ne[1] > kFewTokens) ||
         (node->op == GGML_OP_MUL_MAT_ID && node->ne[2] > kFewTokens);
}

const ggml_backend_device_i kDevice{
    .get_name = [](ggml_backend_dev_t handle) { return Card::of(handle).name.c_str(); },
    .get_description = [](ggml_backend_dev_t handle) { return Card::of(handle).device.info().model.c_str(); },
    .get_memory = get_memory,
    .get_type = [](ggml_backend_dev_t) { return GGML_BACKEND_DEVICE_TYPE_GPU; },
    .get_props = get_properties,
    .init_backend =
        [](ggml_backend_dev_t handle, const char*) {
          return or_else(ggml_backend_t(), [&] { return make_backend(Card::of(handle)); });
        },
    .get_buffer_type = [](ggml_backend_dev_t handle) { return &Card::of(handle).buffer_type; },
    .get_host_buffer_type = [](ggml_backend_dev_t handle) { return &Card::of(handle).host_buffer_type; },
    .supports_op = [](ggml_backend_dev_t, Node node) { return is_supported(node); },
    .supports_buft = [](ggml_backend_dev_t handle,
                        ggml_backend_buffer_type_t type) { return type == &Card::of(handle).buffer_type; },
    .offload_op = is_worth_offloading,
    .event_new = [](ggml_backend_dev_t handle) { return new ggml_backend_event{handle, new std::optional<Event>()}; },
    .event_free =
        [](ggml_backend_dev_t, ggml_backend_event_t event) {
          delete &event_of(event);
          delete event;
        },
    .event_synchronize =
        [](ggml_backend_dev_t, ggml_backend_event_t event) {
          if (const std::optional<Event>& recorded = event_of(event)) recorded->synchronize();
        },
};

}  // namespace

Card::Card(const Device& device, int number, ggml_backend_reg_t registry)
    : device(device),
      name("Tilewright" + std::to_string(number)),
      host_name(name + "_Host"),
      transfers(device.create_stream()),
      handle{kDevice, registry, this},
      buffer_type{device_memory(), &handle, nullptr},
      host_buffer_type{pinned_memory(), &handle, nullptr} {}

void Card::note_graph(const void* backend, const std::optional<Event>& end) {
  const std::lock_guard lock(mutex_);
  if (end)
    graph_ends_.insert_or_assign(backend, *end);
  else
    graph_ends_.erase(backend);
}

void Card::follow_graphs() {
  const std::lock_guard lock(mutex_);
  for (const auto& [backend, end] : graph_ends_) transfers.wait(end);
}

}  // namespace tw::ggml
