#include "runtime/sim/check/access_counts.h"

#include <algorithm>

#include "runtime/sim/run/launch_state.h"

namespace tw::sim {
namespace {

constexpr uint32_t kBanks = 32, kBankBytes = 4;

/// Leaves the distinct values of `address / unit` at the front of `units`, and gives their number.
size_t distinct_units(const LaneAddresses& addresses, Mask lanes, uint64_t unit, LaneAddresses& units) {
  size_t count = 0;
  for (int lane : each_lane(lanes)) units[count++] = addresses[lane] / unit;
  std::sort(units.begin(), units.begin() + count);
  return std::unique(units.begin(), units.begin() + count) - units.begin();
}

/// A bank serves one word in a pass, to any number of threads.
uint32_t passes(const LaneAddresses& addresses, Mask lanes, uint32_t bytes) {
  uint32_t unit = std::max(bytes, kBankBytes);
  LaneAddresses units;
  std::array<uint32_t, kBanks> per_bank{};
  for (size_t i = 0, count = distinct_units(addresses, lanes, unit, units); i < count; ++i)
    ++per_bank[units[i] % (kBanks * kBankBytes / unit)];
  return std::ranges::max(per_bank);
}

/// Whether each thread reads what the one `distance` away does.
bool reads_in_pairs(const LaneAddresses& addresses, Mask lanes, int distance) {
  for (int lane : each_lane(lanes))
    if (has_lane(lanes, lane ^ distance) && addresses[lane] != addresses[lane ^ distance]) return false;
  return true;
}

void count_passes(LineAccesses& row, const LaneAddresses& addresses, Mask lanes, uint32_t bytes, uint32_t group) {
  for (uint32_t first = 0; first < kLanes; first += group) {
    Mask part = lanes & static_cast<Mask>(((uint64_t{1} << group) - 1) << first);
    if (part == 0) continue;
    uint32_t count = passes(addresses, part, bytes);
    row.wavefronts += count;
    row.bank_conflicts += count - 1;
  }
}

}  // namespace

LineAccesses& AccessCounts::count_request(uint32_t site, bool is_shared, Verb verb, uint32_t vector_bytes,
                                          uint64_t bytes) {
  LineAccesses& row = rows_[site * 2 + (is_shared ? 1 : 0)];
  row.kind = static_cast<AccessKind>(static_cast<int>(is_shared ? AccessKind::SharedLoad : AccessKind::GlobalLoad) +
                                     static_cast<int>(verb));
  row.vector_bytes = static_cast<int>(vector_bytes);
  ++row.requests;
  row.bytes += bytes;
  return row;
}

void AccessCounts::add_global(uint32_t site, Verb verb, const LaneAddresses& addresses, Mask lanes, uint32_t bytes) {
  LaneAddresses sectors;
  count_request(site, false, verb, bytes, uint64_t{bytes} * std::popcount(lanes)).sectors +=
      distinct_units(addresses, lanes, kSectorBytes, sectors);
}

void AccessCounts::add_shared(uint32_t site, Verb verb, const LaneAddresses& addresses, Mask lanes, uint32_t bytes) {
  // A pass carries 128 bytes, so wide accesses go by half or quarter warps, or by twice that if pairs read the same.
  uint32_t group = kBanks * kBankBytes / std::max(bytes, kBankBytes);
  if (group < kLanes && verb == Verb::Load &&
      (reads_in_pairs(addresses, lanes, 1) || reads_in_pairs(addresses, lanes, 2)))
    group *= 2;
  count_passes(count_request(site, true, verb, bytes, uint64_t{bytes} * std::popcount(lanes)), addresses, lanes, bytes,
               group);
}

void AccessCounts::add_matrices(uint32_t site, Verb verb, const LaneAddresses& addresses, int matrices) {
  Mask rows = static_cast<Mask>((uint64_t{1} << matrices * 8) - 1);
  count_passes(count_request(site, true, verb, matrices * 4, matrices * uint64_t{128}), addresses, rows, 16, 8);
}

void AccessCounts::add_bulk(uint32_t site, Verb verb, uint64_t bytes, uint64_t sectors) {
  count_request(site, false, verb, 0, bytes).sectors += sectors;
}

void AccessCounts::add_to(AccessReport& report, const LaunchState& launch) const {
  for (size_t i = 0; i < rows_.size(); ++i) {
    if (rows_[i].requests == 0) continue;
    LineAccesses row = rows_[i];
    std::tie(row.file, row.line) = launch.code.source_of(launch.kernel.sites[i / 2]);
    report.add(row);
  }
}

}  // namespace tw::sim
