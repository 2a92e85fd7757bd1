#pragma once

#include <string>

namespace tw::cli {

/// Prints the kernels, configs and variants of the bundle at `path`.
void list_bundle(const std::string& path);

}  // namespace tw::cli
