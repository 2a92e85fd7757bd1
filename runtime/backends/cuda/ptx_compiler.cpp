// No function of the driver API returns the machine code of a whole program. But the driver compiles with
// libnvidia-ptxjitcompiler, which comes with it and exports the toolkit's PTX Compiler API (nvPTXCompiler.h).
#include "runtime/backends/cuda/ptx_compiler.h"

#include <dlfcn.h>

#include <array>
#include <filesystem>
#include <memory>

#include "runtime/backends/cuda/driver.h"

namespace tw::detail {
namespace {

/// Each function gives 0 for success, and any thread may call it.
struct PtxCompiler {
  int (*create)(void** job, size_t bytes, const char* ptx);
  int (*compile)(void* job, int count, const char* const* options);
  int (*size)(void* job, size_t* bytes);
  int (*program)(void* job, void* code);
  int (*destroy)(void** job);
};

/// Only the one of the driver's own release, so that the code is what the driver would make.
std::optional<PtxCompiler> open_compiler() {
  constexpr std::string_view kDriver = "libcuda.so";
  std::filesystem::path path = driver().path;
  const std::string name = path.filename();
  if (!name.starts_with(kDriver)) return {};
  path.replace_filename("libnvidia-ptxjitcompiler.so" + name.substr(kDriver.size()));
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) return {};

  const auto find = [&]<class Function>(Function*& function, const char* symbol) {
    function = reinterpret_cast<Function*>(dlsym(library, symbol));
    return function != nullptr;
  };
  PtxCompiler api{};
  const bool is_complete = find(api.create, "nvPTXCompilerCreate") && find(api.compile, "nvPTXCompilerCompile") &&
                           find(api.size, "nvPTXCompilerGetCompiledProgramSize") &&
                           find(api.program, "nvPTXCompilerGetCompiledProgram") &&
                           find(api.destroy, "nvPTXCompilerDestroy");
  return is_complete ? std::optional(api) : std::nullopt;
}

}  // namespace

std::optional<std::string> compile_whole_program(const std::string& ptx, int compute_capability) {
  static const std::optional<PtxCompiler> api = open_compiler();
  void* job = nullptr;
  if (!api || api->create(&job, ptx.size(), ptx.c_str()) != 0) return {};
  const auto destroy = [](void** each) { api->destroy(each); };
  const std::unique_ptr<void*, decltype(destroy)> owner(&job, destroy);

  // Only some GPUs have a name with the suffix, and only PTX that has it needs it.
  const std::string name = "sm_" + std::to_string(compute_capability);
  const bool has_suffix = ptx.find(".target " + name + "a") != std::string::npos;
  const std::string gpu = "--gpu-name=" + name + (has_suffix ? "a" : "");
  const std::array options{gpu.c_str(), "--generate-line-info"};
  size_t bytes = 0;
  if (api->compile(job, options.size(), options.data()) != 0 || api->size(job, &bytes) != 0) return {};
  std::string code(bytes, '\0');
  return api->program(job, code.data()) == 0 ? std::optional(std::move(code)) : std::nullopt;
}

}  // namespace tw::detail
