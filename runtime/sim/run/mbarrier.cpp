#include "runtime/sim/run/mbarrier.h"

#include "runtime/sim/run/warp.h"
#include "runtime/sim/text.h"

namespace tw::sim {

void Mbarrier::arrive(const Warp& warp, int lane, int64_t count) {
  if (count < 1 || count > pending)
    warp.fail(lane, text("too many arrivals: {} more at an mbarrier that {}", count, describe()));
  pending -= static_cast<int32_t>(count);
  complete_if_ready();
}

void Mbarrier::expect_bytes(const Warp& warp, int lane, int64_t bytes) {
  if (std::abs(pending_bytes + bytes) > kMaxCount)
    warp.fail(lane, text("an mbarrier counts at most {} bytes, not {}", kMaxCount, std::abs(pending_bytes + bytes)));
  pending_bytes += static_cast<int32_t>(bytes);
  complete_if_ready();
}

void Mbarrier::complete_if_ready() {
  if (pending != 0 || pending_bytes != 0) return;
  ++phase;
  pending = expected;
  completed = arrived;
}

void Mbarrier::finish_work_for(uint64_t waited_phase) {
  while (phase == waited_phase && !work.empty()) {
    work.front()();
    work.pop_front();
  }
}

std::string Mbarrier::describe() const {
  std::string state = text("is in phase {}, and waits for {} of its {} arrivals", phase, pending, expected);
  if (pending_bytes > 0) state += text(" and for {} bytes", pending_bytes);
  if (pending_bytes < 0) state += text(", and has had {} bytes more than it was told to expect", -pending_bytes);
  return state;
}

}  // namespace tw::sim
