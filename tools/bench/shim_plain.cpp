// The loop that a new user would write, with no word on order, persistence or clusters.
#include <tilewright/tilewright.h>

#include "tools/bench/shim.h"

namespace tw::bench {
namespace {

constexpr int kRows = 128, kCols = 256, kDepth = 64;

void plain_matmul(View<bf16, 2> c, View<const bf16, 2> a, View<const bf16, 2> b) {
  auto row = program_id(1) * kRows, col = program_id(0) * kCols;
  auto sum = zeros<float>({kRows, kCols});
  for (auto k : range(0, a.size(1), kDepth))
    sum = dot(a.load({row, k}, {kRows, kDepth}), b.load({k, col}, {kDepth, kCols}), sum);
  c.store({row, col}, cast<bf16>(sum));
}

const Entry kEntry("plain_matmul", [](const Call& call) {
  static const Kernel kernel("plain_matmul", plain_matmul, {.warps = 8, .stages = 4});
  const auto c = call[0].matrix<bf16>();
  kernel.launch(call.stream, {ceil_div(c.size(1), kCols), ceil_div(c.size(0), kRows)}, c, call[1].matrix<bf16>(),
                call[2].matrix<bf16>());
});

}  // namespace
}  // namespace tw::bench
