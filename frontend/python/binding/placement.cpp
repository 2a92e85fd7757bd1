#include "placement.h"

#include <algorithm>

namespace tw::detail::python {
namespace {

/// Python's lock guards it.
std::vector<Device> used_gpus;

std::string name_of_memory(int memory) {
  return memory == detail::kHostMemory ? "the host" : "cuda:" + std::to_string(memory);
}

Stream choose_stream(std::span<const ImportedArray> arrays, std::optional<std::string_view> name) {
  if (arrays.empty()) return Device::open(name.value_or("auto"));
  const int memory = arrays.front().memory();
  for (const ImportedArray& array : arrays)
    if (array.memory() != memory)
      throw LaunchError("the arrays of one call must be on one device, but these are on " + name_of_memory(memory) +
                        " and on " + name_of_memory(array.memory()));

  const std::string place = name_of_memory(memory);
  if (name || memory == detail::kHostMemory) {
    const Device device = Device::open(name.value_or("sim"));
    if (device.info().is_gpu ? device.name() != place : memory != detail::kHostMemory)
      throw LaunchError("the device is " + device.name() + ", but the arrays are on " + place);
    if (!device.info().is_gpu) return device;
  }
  // A default stream is that of the thread's current GPU. Another GPU's own stream is ordered with its default one.
  Stream stream(arrays.front().current_stream());
  return stream.device().name() == place ? stream : Stream(Device::open(place));
}

}  // namespace

Placement::Placement(std::span<const ImportedArray> arrays, std::optional<std::string_view> device)
    : stream_(choose_stream(arrays, device)) {
  if (stream_.device().info().is_gpu) {
    if (std::ranges::find(used_gpus, stream_.device()) == used_gpus.end()) used_gpus.push_back(stream_.device());
    return;
  }
  for (const ImportedArray& array : arrays)
    if (const auto bytes = array.bytes(); !bytes.empty())
      borrowed_.push_back(stream_.device().borrow(bytes.data(), bytes.size()));
}

void synchronize(const std::optional<std::string>& name) {
  const std::vector<Device> devices = name ? std::vector{Device::open(*name)} : used_gpus;
  const nanobind::gil_scoped_release unlocked;
  for (const Device& device : devices) device.synchronize();
}

}  // namespace tw::detail::python
