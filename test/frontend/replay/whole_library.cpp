// Prepares each function of the kernel library at its default sizes, and prints a hash of each kernel's PTX.
#include <tilewright/tilewright.h>

#include <cstdio>

#include "tools/tw/registry/registry.h"

int main() try {
  const tw::Device device = tw::Device::open("sim");
  const auto kernels = tw::warm_up([&] {
    for (const tw::cli::LibraryKernel& each : tw::cli::library())
      tw::cli::prepare(each, each.defaults, std::nullopt).launch(device);
  });
  for (const tw::CompiledKernel& kernel : kernels)
    std::printf("%s %zx\n", kernel.entry().c_str(), std::hash<std::string>()(kernel.text(tw::Stage::ptx)));
  const tw::CompileCounts counts = tw::compile_counts();
  std::printf("%s\n", counts.compiles + counts.disk_hits > 0 ? "compiled" : "bundled");
} catch (const std::exception& error) {
  std::printf("%s\n", error.what());
  return 1;
}
