// Prepares each function of the kernel library at its default sizes, and prints a hash of each kernel's PTX.
#include <tilewright/tilewright.h>

#include <cstdio>

#include "tools/tw/registry/registry.h"

int main() {
  const tw::Device device = tw::Device::open("sim");
  for (const tw::cli::LibraryKernel& each : tw::cli::library()) {
    std::printf("%s:", each.name.c_str());
    try {
      for (const auto& kernel :
           tw::warm_up([&] { tw::cli::prepare(each, each.defaults, std::nullopt).launch(device); }))
        std::printf(" %zx", std::hash<std::string>()(kernel.text(tw::Stage::ptx)));
    } catch (const tw::LaunchError& error) {
      const std::string_view text = error.what();
      std::printf(" %s", std::string(text.substr(0, text.find('\n'))).c_str());
    }
    std::printf("\n");
  }
  const tw::CompileCounts counts = tw::compile_counts();
  std::printf("%s\n", counts.compiles + counts.disk_hits > 0 ? "compiled" : "bundled");
}
