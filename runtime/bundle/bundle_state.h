// An open bundle, for both the C and the C++ interface.
#pragma once

#include <map>

#include "runtime/bundle/bundled_kernel.h"

namespace tw::detail {

class BundleState {
 public:
  static std::shared_ptr<BundleState> of_file(const std::string& path);
  static std::shared_ptr<BundleState> of_bytes(const void* bytes, size_t size);

  BundleState(std::string_view bytes, std::string origin);

  /// Calls `use` with the kernel of that name. A LaunchError comes out with the name, and the user's line if known.
  template <class Use>
  decltype(auto) with_kernel(std::string_view name, const char* file, int line, const Use& use) const try {
    return use(kernel(name));
  } catch (const LaunchError& error) {
    rethrow(error, name, file, line);
  }

  void load(Backend& backend) const;

 private:
  const BundledKernel& kernel(std::string_view name) const;
  [[noreturn]] void rethrow(const LaunchError& error, std::string_view kernel, const char* file, int line) const;

  std::string origin_;
  std::map<std::string, BundledKernel, std::less<>> kernels_;
};

}  // namespace tw::detail
