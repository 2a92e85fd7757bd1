#include <tilewright/warm_up.h>

#include <algorithm>
#include <utility>

#include "frontend/jit/variant.h"
#include "runtime/device/warming_up.h"

namespace tw {
namespace {

thread_local WarmUp* innermost = nullptr;

}  // namespace

WarmUp::WarmUp(Variant variant, std::string target)
    : variant_(variant), target_(std::move(target)), outer_(std::exchange(innermost, this)) {
  ++detail::warm_up_depth;
}

WarmUp::~WarmUp() {
  innermost = outer_;
  --detail::warm_up_depth;
}

WarmUp* WarmUp::current() { return innermost; }

void WarmUp::add(std::shared_ptr<detail::LoadedVariant> loaded) {
  if (std::ranges::count(kernels_, loaded, &CompiledKernel::loaded_) > 0) return;
  loaded->finish_in_background();
  kernels_.push_back(CompiledKernel(std::move(loaded)));
}

const std::vector<CompiledKernel>& WarmUp::wait() const {
  has_waited_ = true;
  for (const CompiledKernel& kernel : kernels_) kernel.wait();
  return kernels_;
}

std::vector<CompiledKernel> warm_up(const std::function<void()>& launches) {
  const WarmUp scope(WarmUp::Variant::specialized);
  launches();
  return scope.wait();
}

}  // namespace tw
