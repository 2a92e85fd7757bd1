// How the library's host functions launch their kernels.
#pragma once

#include <tilewright/kernels.h>
#include <tilewright/tilewright.h>

#include <span>
#include <vector>

namespace tw::detail {

/// While it lives, the library's functions on this thread compile their kernels for `target`, and neither run them nor
/// touch their arguments' memory.
class TW_API CompileOnly {
 public:
  explicit CompileOnly(std::string target);
  ~CompileOnly();
  CompileOnly(const CompileOnly&) = delete;
  CompileOnly& operator=(const CompileOnly&) = delete;

  static CompileOnly* current();

  std::string target;
  std::vector<CompiledKernel> kernels;

 private:
  CompileOnly* outer_;
};

}  // namespace tw::detail

namespace tw::kernels {

/// Throws LaunchError unless `argument` of `function` has the sizes that the other arguments call for.
void expect_sizes(const char* function, const char* argument, std::span<const int64_t> sizes,
                  std::span<const int64_t> expected);

template <class Signature, class... Arguments>
void launch(const Kernel<Signature>& kernel, const Stream& stream, Grid grid, const Config& config,
            const Arguments&... arguments) {
  Options options{.warps = config.warps};
  if (config.stages != 0) options.stages = config.stages;
  if (auto* scope = detail::CompileOnly::current())
    scope->kernels.push_back(kernel.compile(scope->target, options, arguments...));
  else
    kernel.launch(stream, grid, options, arguments...);
}

}  // namespace tw::kernels
