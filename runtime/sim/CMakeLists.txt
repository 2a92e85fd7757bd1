file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
tw_component(tw_sim RUNTIME ${sources})
# Each instruction rounds as PTX says, so the host compiler must not fuse them.
target_compile_options(tw_sim PRIVATE -ffp-contract=off -fno-math-errno)
target_precompile_headers(tw_sim PRIVATE <algorithm> <cmath> <cstring> <deque> <functional> <list> <map> <memory>
                          <optional> <span> <string> <unordered_map> <vector> <fmt/core.h>)
