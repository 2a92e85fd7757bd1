#pragma once

#include <tilewright/detail/export.h>

#include <string>

namespace tw {

/// Names a bundle that `tw aot -- PROGRAM` recorded, where a program that links libtilewright_aot finds its kernels.
/// Each call adds one; with no call, it is $TW_BUNDLE, or else the program's own path followed by ".twb".
/// Throws LaunchError if the file is not such a bundle.
///
/// libtilewright compiles its kernels and never reads the file, so the same source runs before there is one.
TW_API void use_bundle(const std::string& path);

}  // namespace tw
