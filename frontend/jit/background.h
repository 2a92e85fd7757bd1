#pragma once

#include <functional>

namespace tw::detail {

/// What becomes of a job that has not started when the process exits.
enum class AtExit { drop, finish };

/// Runs `job`, which must not throw, on a pool of up to one thread for each core. Threads end when there is no work.
void run_in_background(std::function<void()> job, AtExit at_exit = AtExit::drop);

}  // namespace tw::detail
