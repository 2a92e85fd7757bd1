#include "tools/ladder/cublas.h"

#include <dlfcn.h>
#include <fmt/format.h>

namespace tw::ladder {
namespace {

template <class... Arguments>
void call(void* library, const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
  if (!function) throw DeviceError(fmt::format("cuBLAS has no {}", name));
  if (const int status = function(arguments...)) throw DeviceError(fmt::format("{} gave status {}", name, status));
}

}  // namespace

Multiply open_cublas(const Stream& stream) {
  void* library = dlopen("libcublas.so.13", RTLD_NOW);
  if (!library) library = dlopen("libcublas.so.12", RTLD_NOW);
  if (!library)
    throw DeviceError("cannot load libcublas.so.13 or .12\n  add the folder that holds one to LD_LIBRARY_PATH");
  void* handle = nullptr;
  call(library, "cublasCreate_v2", &handle);
  call(library, "cublasSetStream_v2", handle, stream.native());
  return [=](TensorRef<float, 2> c, TensorRef<const float, 2> a, TensorRef<const float, 2> b) {
    constexpr int kAsItIs = 0, kTransposed = 1;
    const float one = 1, zero = 0;
    const auto m = static_cast<int>(c.size(0)), n = static_cast<int>(c.size(1)), k = static_cast<int>(a.size(1));
    // Its matrices are column-major, so it computes the transpose of c from those of b and a.
    call(library, "cublasSgemm_v2", handle, kTransposed, kAsItIs, n, m, k, &one, b.data(), k, a.data(), k, &zero,
         c.data(), n);
  };
}

}  // namespace tw::ladder
