#include "runtime/sim/check/wgmma_registers.h"

#include "runtime/sim/run/cluster.h"
#include "runtime/sim/text.h"

namespace tw::sim {

void WgmmaRegisters::fail_busy(const Warp& warp, int lane, const char* verb, const State& state) {
  warp.fail(lane,
            text("use of a wgmma's registers before its wait: this {} a register that the wgmma at {} is still {}",
                 verb, warp.launch.describe_site(state.site), state.is_accumulator ? "writing" : "reading"));
}

void WgmmaRegisters::before_step(const Warp& warp, const Step& step, Mask lanes) {
  const Site& site = warp.launch.kernel.sites[step.site];
  if (step.kind == Step::Kind::Move) {
    State& copy = rows_[step.d] = step.a < kConstantRow ? rows_[step.a] : State{};
    // An operand may be read meanwhile, and its copy is a register like any other.
    if (!copy.is_accumulator) copy.time = {};
  }
  if (site.may_use_wgmma_registers) return;
  for (Row row : site.reads)
    if (rows_[row].time > waited_ && rows_[row].is_accumulator) fail_busy(warp, first_lane(lanes), "reads", rows_[row]);
  for (Row row : site.writes) {
    if (rows_[row].time > waited_) fail_busy(warp, first_lane(lanes), "writes", rows_[row]);
    rows_[row] = {.fences_before_write = fences_, .is_written = true};
  }
}

void WgmmaRegisters::fence() {
  ++fences_;
  is_fenced_ = true;
}

void WgmmaRegisters::issue(const Warp& warp, std::span<const Row> accumulators, std::span<const Row> operands,
                           Time time) {
  if (fences_ == 0) warp.fail(-1, "missing wgmma.fence before the first wgmma");
  auto use = [&](Row row, bool is_accumulator) {
    if (row >= kConstantRow) return;
    State& state = rows_[row];
    if (state.time > waited_ && state.is_accumulator != is_accumulator)
      fail_busy(warp, -1, is_accumulator ? "writes" : "reads", state);
    if (!is_fenced_ && state.is_written && state.fences_before_write == fences_)
      warp.fail(-1, "missing wgmma.fence: another instruction wrote this wgmma's registers after the last one");
    state = {.time = time, .site = warp.site, .is_accumulator = is_accumulator};
  };
  for (Row row : operands) use(row, false);
  for (Row row : accumulators) use(row, true);
}

void WgmmaRegisters::wait(Time issued_by) {
  waited_ = std::max(waited_, issued_by);
  is_fenced_ = false;
}

}  // namespace tw::sim
