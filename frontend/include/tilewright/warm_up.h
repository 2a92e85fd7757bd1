#pragma once

#include <tilewright/compiled_kernel.h>

#include <functional>
#include <string>
#include <vector>

namespace tw {
namespace detail {
class KernelState;
}

/// While it lives, a launch on its thread runs nothing and touches no memory: it only prepares its kernel, in the
/// background. That warms up code that hides its kernels, such as the kernel library.
class TW_API WarmUp {
 public:
  enum class Variant { general, specialized };

  /// `target`, such as "sm_90a", replaces the device of each launch.
  explicit WarmUp(Variant variant = Variant::general, std::string target = {});
  ~WarmUp();
  WarmUp(const WarmUp&) = delete;
  WarmUp& operator=(const WarmUp&) = delete;

  /// Waits for the variants so far, and gives each once. Throws the error of the first that failed.
  /// Launches on null pointers can follow it, but one on real memory is a LaunchError until the WarmUp has ended.
  const std::vector<CompiledKernel>& wait() const;

 private:
  friend class detail::KernelState;

  /// The innermost on this thread, or null.
  static WarmUp* current();
  void add(std::shared_ptr<detail::LoadedVariant> loaded);

  Variant variant_;
  std::string target_;
  std::vector<CompiledKernel> kernels_;
  mutable bool has_waited_ = false;
  WarmUp* outer_;
};

/// Prepares every kernel that `launches` would launch, each as specialised as it would be, and runs none. They compile
/// side by side, and are loaded when this returns. Gives each once, or throws the error of the first that failed.
TW_API std::vector<CompiledKernel> warm_up(const std::function<void()>& launches);

}  // namespace tw
