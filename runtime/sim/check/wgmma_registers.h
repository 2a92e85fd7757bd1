#pragma once

#include <span>
#include <vector>

#include "runtime/sim/check/ordering.h"
#include "runtime/sim/code.h"

namespace tw::sim {

/// Faults on a use of a running wgmma's registers, and on a wgmma with no wgmma.fence.
///
/// Compilers copy accumulators with `mov` while a wgmma runs, and move arithmetic past the fence; ptxas merges such
/// registers and moves the fence. So a copy only inherits the state of its source, and one fence serves until the next
/// wait.
class WgmmaRegisters {
 public:
  explicit WgmmaRegisters(size_t rows) : rows_(rows) {}

  void before_step(const Warp& warp, const Step& step, Mask lanes);
  void fence();
  void issue(const Warp& warp, std::span<const Row> accumulators, std::span<const Row> operands, Time time);
  void wait(Time issued_by);

 private:
  struct State {
    /// The latest wgmma that uses the register.
    Time time = 0;
    uint32_t site = 0;
    /// The number of fences before another instruction wrote it, if one has since.
    uint32_t fences_before_write = 0;
    bool is_accumulator = false, is_written = false;
  };

  [[noreturn]] static void fail_busy(const Warp& warp, int lane, const char* verb, const State& state);

  std::vector<State> rows_;
  Time waited_ = 0;
  uint32_t fences_ = 0;
  bool is_fenced_ = false;
};

}  // namespace tw::sim
