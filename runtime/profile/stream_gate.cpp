#include "runtime/profile/stream_gate.h"

namespace tw::detail {
namespace {

/// Each read crosses the bus, and so takes about a microsecond.
constexpr const char* kWait = R"(.version 8.0
.target sm_80
.address_size 64
.visible .entry tw_profile_gate(.param .u64 opened, .param .u64 ticket) {
  .reg .u64 %address, %ticket, %seen;
  .reg .u32 %tries;
  .reg .pred %closed, %again;
  ld.param.u64 %address, [opened];
  ld.param.u64 %ticket, [ticket];
  mov.u32 %tries, 0;
WAIT:
  ld.volatile.global.u64 %seen, [%address];
  add.u32 %tries, %tries, 1;
  setp.lt.u64 %closed, %seen, %ticket;
  setp.lt.and.u32 %again, %tries, 1000, %closed;
  @%again bra WAIT;
  ret;
}
)";

}  // namespace

StreamGate::StreamGate(Backend& backend)
    : wait_(backend.load({.entry = "tw_profile_gate", .code = kWait, .threads = 1})),
      opened_(backend.allocate_pinned(sizeof(uint64_t))) {}

void StreamGate::close(CUstream_st* stream) {
  void* address = opened_.get();
  uint64_t ticket = ++closed_;
  std::array<void*, 2> arguments{static_cast<void*>(&address), &ticket};
  wait_->launch(stream, {.arguments = arguments});
}

void StreamGate::open() { std::atomic_ref(*static_cast<uint64_t*>(opened_.get())).store(closed_); }

}  // namespace tw::detail
