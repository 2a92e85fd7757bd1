#include "kernels/common/row_loop.h"

#include <algorithm>
#include <bit>

#include "kernels/common/tiling.h"

namespace tw::kernels {
namespace {

/// What the registers of a multiprocessor have room for.
constexpr int kResidentElements = 8192, kMostWarps = 16;
/// With so many, each thread may have all the registers that it can name.
constexpr int kWarps = 8, kSchedulers = 4;
/// Up to this, a thread has one vector, and more programs must make up for it.
constexpr int kSmallTile = 256;
constexpr int kBytesInFlight = 32 << 10, kLeastIterations = 4;

}  // namespace

RowLoop RowLoop::for_tile(int64_t elements, int64_t most_resident) {
  const int64_t fitting = std::min(kResidentElements / elements, most_resident);
  const int64_t wanted = std::clamp<int64_t>(fitting, 1, elements <= kSmallTile ? kMostWarps : kWarps);
  const auto resident = static_cast<int>(std::bit_floor(static_cast<uint64_t>(wanted)));
  return {resident,
          static_cast<int>(std::clamp<int64_t>(ceil_div(elements, kSmallTile), 1, ceil_div(kWarps, resident)))};
}

RowLoop RowLoop::with_warps(int count) const { return {std::clamp(kMostWarps / count, 1, resident), count}; }

int RowLoop::stages(int64_t bytes) const { return resident > 1 && resident * bytes >= kBytesInFlight ? 2 : 3; }

std::optional<int> RowLoop::max_registers(const DeviceInfo& device) const {
  if (resident == 1) return {};
  return registers_for(kSchedulers, ceil_div(resident * warps, kSchedulers), *device.target);
}

int64_t RowLoop::programs(int64_t iterations, const DeviceInfo& device) const {
  const int64_t each = ceil_div(iterations, int64_t{kLeastIterations} * device.multiprocessors);
  return device.multiprocessors * std::clamp<int64_t>(each, 1, resident);
}

}  // namespace tw::kernels
