// How the library's host functions launch their kernels.
#pragma once

#include <tilewright/kernels.h>
#include <tilewright/tilewright.h>

#include <algorithm>
#include <span>

namespace tw::kernels {

/// Throws LaunchError unless `argument` of `function` has the sizes that the other arguments call for.
void expect_sizes(const char* function, const char* argument, std::span<const int64_t> sizes,
                  std::span<const int64_t> expected);

/// Throws LaunchError if an output with elements starts where an input does.
template <class Out, class In>
void expect_apart(const char* function, const Out& out, const In& in) {
  const auto has_elements = [](const auto& view) { return std::ranges::count(view.sizes(), 0) == 0; };
  if (out.data() != nullptr && out.data() == in.data() && has_elements(out) && has_elements(in))
    throw LaunchError(std::string("tw::kernels::") + function + " cannot work in place");
}

/// The part of `config` that is for the compiler.
Options options_of(const Config& config);

template <class Signature, class... Arguments>
void launch(const Kernel<Signature>& kernel, const Stream& stream, Grid grid, const Config& config,
            const Arguments&... arguments) {
  kernel.launch(stream, grid, options_of(config), arguments...);
}

}  // namespace tw::kernels
