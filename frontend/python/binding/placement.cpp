#include "placement.h"

#include <algorithm>

namespace tw::detail::python {
namespace {

/// Guarded by the GIL.
std::vector<Device> used_gpus;

std::string name_of_memory(int memory) {
  return memory == detail::kHostMemory ? "the host" : "cuda:" + std::to_string(memory);
}

Stream current_stream_of(const ImportedArray& array) {
  // A default stream is that of the thread's current GPU. Another GPU's own stream is ordered with its default one.
  const std::string place = name_of_memory(array.memory());
  Stream stream(array.current_stream());
  return stream.device().name() == place ? stream : Stream(Device::open(place));
}

std::vector<OverlappingArrays::Range> overlapping_ranges(std::span<const ImportedArray> arrays) {
  const auto range_of = [](const ImportedArray& array) {
    const std::span<std::byte> bytes = array.bytes();
    const auto begin = reinterpret_cast<uint64_t>(bytes.data());
    return OverlappingArrays::Range{begin, begin + bytes.size()};
  };
  std::vector<OverlappingArrays::Range> ranges;
  for (size_t i = 1; i < arrays.size(); ++i) {
    const OverlappingArrays::Range a = range_of(arrays[i]);
    for (const ImportedArray& other : arrays.first(i))
      if (const auto b = range_of(other); std::max(a.begin, b.begin) < std::min(a.end, b.end))
        ranges.insert(ranges.end(), {a, b});
  }
  return ranges;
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
  return current_stream_of(arrays.front());
}

}  // namespace

Placement::Placement(std::span<const ImportedArray> arrays, std::optional<std::string_view> device)
    : stream_(choose_stream(arrays, device)), overlapping_ranges_(overlapping_ranges(arrays)) {
  if (!overlapping_ranges_.empty()) overlapping_.emplace(overlapping_ranges_.data(), overlapping_ranges_.size());
  if (stream_.device().info().is_gpu) {
    note_use_of(stream_.device());
    join_streams(arrays);
    return;
  }
  for (const ImportedArray& array : arrays)
    if (const auto bytes = array.bytes(); !bytes.empty())
      borrowed_.push_back(stream_.device().borrow(bytes.data(), bytes.size()));
}

/// Arrays of different libraries may have different current streams.
void Placement::join_streams(std::span<const ImportedArray> arrays) {
  for (const ImportedArray& array : arrays) {
    if (array.shares_stream_with(arrays.front()) || array.current_stream() == arrays.front().current_stream()) continue;
    // A graph is ordered by whoever replays it, and a wait would pull the other stream into the capture.
    if (stream_.is_capturing()) return;
    const Stream other = current_stream_of(array);
    if (!array.is_synchronized()) stream_.wait(other.record());
    if (std::ranges::count(other_streams_, other.native(), &Stream::native) == 0) other_streams_.push_back(other);
  }
}

void Placement::finish() const {
  for (const Stream& other : other_streams_) other.wait(stream_.record());
}

void note_use_of(const Device& device) {
  if (device.info().is_gpu && std::ranges::find(used_gpus, device) == used_gpus.end()) used_gpus.push_back(device);
}

void synchronize(const std::optional<std::string>& name) {
  const std::vector<Device> devices = name ? std::vector{Device::open(*name)} : used_gpus;
  const nanobind::gil_scoped_release unlocked;
  for (const Device& device : devices) device.synchronize();
}

}  // namespace tw::detail::python
