// `tw aot -- PROGRAM`: a bundle of the kernels that a program's run compiles.
#pragma once

#include <string>
#include <vector>

namespace tw::cli {

struct Recording {
  /// Bundles that were recorded before, whose kernels go into the new one too.
  std::vector<std::string> bundles;
  /// May be empty.
  std::vector<std::string> command;
  /// The command runs once on the simulator of each, or once as it is if there are none.
  std::vector<std::string> targets;
};

void record_bundle(const Recording& recording, const std::string& path);

}  // namespace tw::cli
