#include "runtime/sim/run/async_work.h"

#include <cstring>

namespace tw::sim {

LaneTimes CommitGroups::retire(Mask lanes, int64_t keep) {
  LaneTimes ended{};
  std::array<int64_t, kLanes> seen{};
  for (auto commit = commits_.rbegin(); commit != commits_.rend(); ++commit) {
    for (int lane : each_lane(commit->lanes & lanes)) {
      if (seen[lane]++ < keep) continue;
      ended[lane] = std::max(ended[lane], commit->time);
      commit->lanes &= ~lane_bit(lane);
    }
  }
  std::erase_if(commits_, [](const Commit& commit) { return commit.lanes == 0; });
  return ended;
}

void CopyQueue::complete(const LaneTimes& issued_by) {
  for (Copy& copy : pending) {
    for (int lane : each_lane(copy.lanes)) {
      if (copy.time > issued_by[lane]) continue;
      uint32_t copied = copy.source_bytes[lane];
      if (copied != 0) std::memcpy(copy.destination[lane], copy.source[lane], copied);
      if (copied != copy.bytes) std::memset(copy.destination[lane] + copied, 0, copy.bytes - copied);
      copy.lanes &= ~lane_bit(lane);
    }
  }
  std::erase_if(pending, [](const Copy& copy) { return copy.lanes == 0; });
}

void BulkStoreQueue::read(const LaneTimes& issued_by) {
  for (Store& store : pending)
    if (store.time <= issued_by[store.lane] && !store.taken)
      store.taken.emplace(store.source, store.source + store.bytes);

  // A kernel that never waits for the writes would otherwise have all of its output held here.
  constexpr size_t kMostHeld = 64;
  while (pending.size() > kMostHeld) {
    const Store& oldest = pending.front();
    if (!oldest.taken) break;
    oldest.write(oldest.taken->data());
    pending.erase(pending.begin());
  }
}

void BulkStoreQueue::write(const LaneTimes& issued_by) {
  auto is_due = [&](const Store& store) { return store.time <= issued_by[store.lane]; };
  for (const Store& store : pending)
    if (is_due(store)) store.write(store.taken ? store.taken->data() : store.source);
  std::erase_if(pending, is_due);
}

}  // namespace tw::sim
