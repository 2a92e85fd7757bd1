// `tw::Backward` plans each launch from the kernel's IR, which a bundle does not have.
#include <fmt/format.h>
#include <tilewright/backward.h>

namespace tw::detail {
namespace {

[[noreturn]] void refuse(const GridAt& grid) {
  throw LaunchError(fmt::format(
      "{}:{}: error: tw::Backward needs the compiler\n  link libtilewright, or write the backward kernel with tw::vjp",
      grid.file, grid.line));
}

}  // namespace

BackwardBase::BackwardBase(std::string_view /*name*/, const Options& /*options*/) {}

void BackwardBase::launch(const Stream& /*stream*/, const GridAt& grid, const Call& /*call*/,
                          const GradientArgument* /*gradients*/) const {
  refuse(grid);
}

std::vector<CompiledKernel> BackwardBase::compile(const Device& /*device*/, const GridAt& grid, const Call& /*call*/,
                                                  const GradientArgument* /*gradients*/) const {
  refuse(grid);
}

}  // namespace tw::detail
