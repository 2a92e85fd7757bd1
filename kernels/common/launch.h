// How the library's host functions launch their kernels.
#pragma once

#include <tilewright/any_view.h>
#include <tilewright/kernels/config.h>
#include <tilewright/tilewright.h>

#include "kernels/common/checks.h"

/// `DEFINE(T)` for each type of element that the library takes.
#define TW_FOR_EACH_FLOAT(DEFINE) DEFINE(f16) DEFINE(bf16) DEFINE(float)
/// The same for the kernels that need 16-bit tensor cores.
#define TW_FOR_EACH_HALF(DEFINE) DEFINE(f16) DEFINE(bf16)

namespace tw::kernels {

/// A kernel with programmatic dependent launch: its launch overlaps the work ahead of it on the stream, and it lets the
/// next launch do the same. It still waits for that work before it touches memory. When a model decodes, a launch costs
/// as much as a small kernel.
template <class... Parameters>
Kernel<void(Parameters...)> chained_kernel(std::string_view name, void (*body)(Parameters...), Options options = {}) {
  const auto chained = [body](Parameters... parameters) {
    wait_for_prior_grid();
    release_next_grid();
    body(parameters...);
  };
  options.dependent_launch = true;
  return {name, unchanging(chained), options};
}

/// The part of `config` that is for the compiler.
Options options_of(const Config& config);

template <class Signature, class... Arguments>
void launch(const Kernel<Signature>& kernel, const Stream& stream, Grid grid, const Config& config,
            const Arguments&... arguments) {
  kernel.launch(stream, grid, options_of(config), arguments...);
}

}  // namespace tw::kernels
