// Launches bundled kernels from C++, with no compiler in the program.
#include <cstdio>
#include <vector>

#include "kernels.twb.h"

int main() {
  const int m = 200, n = 128, k = 64;
  const auto bundle = kernels::Bundle::embedded();
  const auto device = tw::Device::open("auto");
  const auto a = device.upload(std::vector<tw::bf16>(m * k, tw::bf16(0.5f)));
  const auto b = device.upload(std::vector<tw::bf16>(k * n, tw::bf16(3.0f)));
  const auto c = device.allocate<float>(m * n);

  const tw::BundledConfig tile = bundle.matmul_config(device, {tw::bucket(m), n, k});
  bundle.matmul(device, {tw::ceil_div(n, tile[1]), tw::ceil_div(m, tile[0])}, c.view(m, n), a.view(m, k), b.view(k, n),
                tile);
  bundle.axpy(device, {tw::ceil_div(m * n, 2048)}, c, c, 2.0f, m * n, 2048);

  int wrong = 0;
  for (float value : c.download()) wrong += value != 4.5f * k;
  std::printf("%d of %d elements wrong\n", wrong, m * n);
  return wrong != 0;
}
