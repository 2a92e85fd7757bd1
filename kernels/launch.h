// How the library's host functions launch their kernels.
#pragma once

#include <tilewright/kernels.h>
#include <tilewright/tilewright.h>

#include <span>

namespace tw::kernels {

/// Throws LaunchError unless `argument` of `function` has the sizes that the other arguments call for.
void expect_sizes(const char* function, const char* argument, std::span<const int64_t> sizes,
                  std::span<const int64_t> expected);

/// The part of `config` that is for the compiler.
Options options_of(const Config& config);

template <class Signature, class... Arguments>
void launch(const Kernel<Signature>& kernel, const Stream& stream, Grid grid, const Config& config,
            const Arguments&... arguments) {
  kernel.launch(stream, grid, options_of(config), arguments...);
}

}  // namespace tw::kernels
