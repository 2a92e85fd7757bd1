#pragma once

namespace tw::detail {

/// How many tw::WarmUps live on this thread. Under one, no launch runs.
inline thread_local int warm_up_depth = 0;

}  // namespace tw::detail
