// vprintf and __assertfail, which the driver links into a kernel.

#include <cstdio>
#include <cstring>

#include "runtime/sim/isa/instructions.h"
#include "runtime/sim/run/memory.h"
#include "runtime/sim/text.h"

namespace tw::sim {
namespace {

/// Reads one thread's memory.
struct Reader {
  Warp& warp;
  int lane;

  uint64_t load(uint64_t address, uint32_t bytes, Space space = Space::Generic) const {
    uint64_t value = 0;
    std::memcpy(&value, locate(warp, lane, space, address, bytes, bytes, Verb::Load), bytes);
    return value;
  }
  uint64_t argument(const Placement& placement) const { return load(placement.address, placement.bytes, Space::Local); }
  std::string string(uint64_t address) const {
    if (address == 0) return "(null)";
    std::string result;
    while (uint64_t c = load(address++, 1)) result += static_cast<char>(c);
    return result;
  }
};

template <class T>
void append_formatted(std::string& out, const std::string& specification, T value) {
  std::array<char, 4096> buffer{};
  std::snprintf(buffer.data(), buffer.size(), specification.c_str(), value);
  out += buffer.data();
}

/// Gives the number of values that it took.
int print(const Reader& reader, const std::string& pattern, uint64_t values) {
  int taken = 0;
  auto next = [&](uint32_t bytes) {
    ++taken;
    values = round_up(values, bytes) + bytes;
    return reader.load(values - bytes, bytes);
  };
  std::string out;
  for (size_t i = 0; i < pattern.size(); ++i) {
    size_t size_start = pattern[i] == '%' ? pattern.find_first_not_of("-+ #0123456789.", i + 1) : std::string::npos;
    size_t end = pattern.find_first_not_of("hlz", size_start);
    if (end == std::string::npos) {
      out += pattern[i];
      continue;
    }
    std::string flags = pattern.substr(i, size_start - i), size = pattern.substr(size_start, end - size_start);
    char conversion = pattern[end];
    auto is_one_of = [&](std::string_view choices) { return choices.find(conversion) != std::string_view::npos; };
    if (is_one_of("diouxX") && !size.empty() && size[0] != 'h') {
      append_formatted(out, flags + "ll" + conversion, static_cast<long long>(next(8)));
    } else if (is_one_of("diouxXc")) {
      append_formatted(out, flags + (size == "h" || size == "hh" ? size : "") + conversion, static_cast<int>(next(4)));
    } else if (is_one_of("aAeEfFgG")) {
      append_formatted(out, flags + conversion, std::bit_cast<double>(next(8)));
    } else if (conversion == 's') {
      append_formatted(out, flags + conversion, reader.string(next(8)).c_str());
    } else if (conversion == 'p') {
      out += text("{:#x}", next(8));
    } else {
      out += conversion == '%' ? "%" : pattern.substr(i, end + 1 - i);
    }
    i = end;
  }
  std::fwrite(out.data(), 1, out.size(), stdout);
  std::fflush(stdout);
  return taken;
}

bool has_sizes(const std::vector<Placement>& placements, std::initializer_list<uint64_t> sizes) {
  return std::ranges::equal(placements, sizes, {}, &Placement::bytes);
}

}  // namespace

Action system_call(std::string_view name, const std::vector<Placement>& arguments,
                   const std::vector<Placement>& results) {
  if (name == "vprintf" && has_sizes(arguments, {8, 8}) && has_sizes(results, {4})) {
    return [=](Warp& warp, Mask mask) {
      for (int lane : each_lane(mask)) {
        Reader reader{warp, lane};
        int32_t taken = print(reader, reader.string(reader.argument(arguments[0])), reader.argument(arguments[1]));
        std::memcpy(warp.local_memory(lane) + results[0].address, &taken, sizeof taken);
      }
    };
  }
  if (name == "__assertfail" && has_sizes(arguments, {8, 8, 4, 8, 8})) {
    return [=](Warp& warp, Mask mask) {
      Reader reader{warp, first_lane(mask)};
      warp.fail(reader.lane, text("assertion failed: {} ({}:{})", reader.string(reader.argument(arguments[0])),
                                  reader.string(reader.argument(arguments[1])), reader.argument(arguments[2])));
    };
  }
  return nullptr;
}

}  // namespace tw::sim
