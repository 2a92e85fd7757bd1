#pragma once

#include <vector>

#include <tilewright/access_report.h>
#include "runtime/sim/lanes.h"

namespace tw::sim {

struct LaunchState;

enum class Verb : uint8_t { Load, Store, Atomic };

constexpr uint64_t kSectorBytes = 32;

/// What the instructions of one kernel moved, on one host thread.
class AccessCounts {
 public:
  explicit AccessCounts(size_t sites) : rows_(sites * 2) {}

  void add_global(uint32_t site, Verb verb, const LaneAddresses& addresses, Mask lanes, uint32_t bytes);
  void add_shared(uint32_t site, Verb verb, const LaneAddresses& addresses, Mask lanes, uint32_t bytes);
  /// ldmatrix and stmatrix: each 8 lanes give the 16-byte rows of a matrix.
  void add_matrices(uint32_t site, Verb verb, const LaneAddresses& addresses, int matrices);
  void add_bulk(uint32_t site, Verb verb, uint64_t bytes, uint64_t sectors);

  void add_to(AccessReport& report, const LaunchState& launch) const;

 private:
  LineAccesses& count_request(uint32_t site, bool is_shared, Verb verb, uint32_t vector_bytes, uint64_t bytes);

  /// Global, then shared, for each site.
  std::vector<LineAccesses> rows_;
};

}  // namespace tw::sim
