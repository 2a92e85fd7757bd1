// ggml's buffers, in the device's memory and in pinned host memory. Tensors lie in them as they do in a GGUF file.
#include "frontend/ggml/card.h"

namespace tw::ggml {
namespace {

using Bytes = Buffer<uint8_t>;

/// A line of the L2 cache. The weights of a layer's products are multiples of it, and so follow one another.
constexpr size_t kAlignment = 128;

Bytes& memory_of(ggml_backend_buffer_t buffer) { return *static_cast<Bytes*>(buffer->context); }

const Stream& transfers_of(ggml_backend_buffer_t buffer) { return Card::of(buffer->buft->device).transfers; }

void copy(ggml_backend_buffer_t buffer, void* to, const void* from, size_t bytes) {
  transfers_of(buffer).copy_bytes(to, from, bytes);
  transfers_of(buffer).synchronize();
}

/// llama.cpp clears its cache without waiting for a graph that writes to it.
void fill(ggml_backend_buffer_t buffer, void* to, uint8_t value, size_t bytes) {
  Card::of(buffer->buft->device).follow_graphs();
  transfers_of(buffer).fill_bytes(to, value, bytes);
  transfers_of(buffer).synchronize();
}

char* address(const ggml_tensor* tensor, size_t offset) { return static_cast<char*>(tensor->data) + offset; }

const ggml_backend_buffer_i kDeviceBuffer{
    .free_buffer = [](ggml_backend_buffer_t buffer) { delete &memory_of(buffer); },
    .get_base = [](ggml_backend_buffer_t buffer) -> void* { return memory_of(buffer).data(); },
    .memset_tensor = [](ggml_backend_buffer_t buffer, ggml_tensor* tensor, uint8_t value, size_t offset,
                        size_t bytes) { fill(buffer, address(tensor, offset), value, bytes); },
    .set_tensor = [](ggml_backend_buffer_t buffer, ggml_tensor* tensor, const void* data, size_t offset,
                     size_t bytes) { copy(buffer, address(tensor, offset), data, bytes); },
    .get_tensor = [](ggml_backend_buffer_t buffer, const ggml_tensor* tensor, void* data, size_t offset,
                     size_t bytes) { copy(buffer, data, address(tensor, offset), bytes); },
    .cpy_tensor =
        [](ggml_backend_buffer_t buffer, const ggml_tensor* from, ggml_tensor* to) {
          const bool is_own = (from->view_src ? from->view_src : from)->buffer->buft == buffer->buft;
          if (is_own) copy(buffer, to->data, from->data, ggml_nbytes(from));
          return is_own;
        },
    .clear = [](ggml_backend_buffer_t buffer,
                uint8_t value) { fill(buffer, memory_of(buffer).data(), value, buffer->size); },
};

ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t type, size_t bytes) {
  return or_else(ggml_backend_buffer_t(), [&] {
    auto* memory = new Bytes(Card::of(type->device).device.allocate<uint8_t>(std::max<size_t>(bytes, 1)));
    return ggml_backend_buffer_init(type, kDeviceBuffer, memory, bytes);
  });
}

/// A pinned buffer is one of the CPU's, whose context is its address, so its owner is kept here.
struct Pinned {
  std::mutex mutex;
  std::map<ggml_backend_buffer_t, Bytes> owners;
};

Pinned& pinned() {
  static auto* const all = new Pinned;
  return *all;
}

ggml_backend_buffer_t allocate_pinned(ggml_backend_buffer_type_t type, size_t bytes) {
  Bytes memory;
  try {
    memory = Card::of(type->device).device.allocate_host<uint8_t>(std::max<size_t>(bytes, 1));
  } catch (const Error&) {
    // Only so much can be pinned, and other memory is merely slower to copy.
    return ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), bytes);
  }
  ggml_backend_buffer_t buffer = ggml_backend_cpu_buffer_from_ptr(memory.data(), bytes);
  buffer->buft = type;
  buffer->iface.free_buffer = [](ggml_backend_buffer_t own) {
    const std::lock_guard lock(pinned().mutex);
    pinned().owners.erase(own);
  };
  const std::lock_guard lock(pinned().mutex);
  pinned().owners.emplace(buffer, memory);
  return buffer;
}

}  // namespace

ggml_backend_buffer_type_i device_memory() {
  return {.get_name = [](ggml_backend_buffer_type_t type) { return Card::of(type->device).name.c_str(); },
          .alloc_buffer = allocate,
          .get_alignment = [](ggml_backend_buffer_type_t) { return kAlignment; }};
}

ggml_backend_buffer_type_i pinned_memory() {
  return {.get_name = [](ggml_backend_buffer_type_t type) { return Card::of(type->device).host_name.c_str(); },
          .alloc_buffer = allocate_pinned,
          .get_alignment = [](ggml_backend_buffer_type_t) { return kAlignment; },
          .is_host = [](ggml_backend_buffer_type_t) { return true; }};
}

}  // namespace tw::ggml
