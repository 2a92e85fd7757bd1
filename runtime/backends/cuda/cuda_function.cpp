// PTX to machine code, through the disk cache, and its launch.
#include <fmt/format.h>

#include <bit>

#include "runtime/backends/cuda/cuda_backend.h"
#include "runtime/backends/cuda/ptx_compiler.h"
#include "runtime/cache/disk_cache.h"
#include "runtime/launch/whole_program.h"

namespace tw::detail {
namespace {

/// The driver's linker compiles as if other modules might follow. It then ignores `setmaxnreg`, and runs `wgmma` one at
/// a time in a kernel with a 64-bit division, which counts as an outside call.
bool needs_whole_program(std::string_view ptx) {
  return ptx.find("wgmma.") != std::string_view::npos || ptx.find("setmaxnreg.") != std::string_view::npos ||
         ptx.ends_with(kWholeProgramMark);
}

/// Fetching more than was asked makes better use of DRAM's pages, but only wastes time on rows that straddle lines.
CUtensorMapL2promotion promotion_for(const sim::TensorMap& map) {
  auto bits = reinterpret_cast<uint64_t>(map.address);
  for (const uint64_t stride : std::span(map.strides).first(map.rank - 1)) bits |= stride;
  return bits % 128 == 0 ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B : CU_TENSOR_MAP_L2_PROMOTION_NONE;
}

/// With line tables, which change no instruction, Nsight Compute and compute-sanitizer show the user's C++.
struct JitOptions {
  std::array<char, 4096> log{};
  std::array<CUjit_option, 3> names{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
                                    CU_JIT_GENERATE_LINE_INFO};
  std::array<void*, 3> values{log.data(), reinterpret_cast<void*>(log.size() - 1), reinterpret_cast<void*>(1)};
};

}  // namespace

class CudaFunction final : public Function {
 public:
  CudaFunction(CudaBackend& backend, const Image& image)
      : backend_(backend), name_(image.entry), threads_(image.threads), shared_bytes_(image.shared_bytes) {
    if (const int has = backend.info().ptx_version, needs = image.ptx_version; needs > has)
      throw DeviceError(
          fmt::format("kernel '{}' needs PTX {}.{}, and this driver, for CUDA {}, reads up to PTX {}.{}\n"
                      "  upgrade the NVIDIA driver to one for CUDA {} or later",
                      name_, needs / 10, needs % 10, cuda_version_name(cuda_.version), has / 10, has % 10,
                      cuda_version_name(cuda_version_for(needs))));
    const CudaBackend::RelaxedScope scope(backend);
    load_module(image);
    const CUresult found = cuda_.cuModuleGetFunction(&function_, module_.get(), name_.c_str());
    if (found == CUDA_ERROR_NOT_FOUND) throw LaunchError(fmt::format("the PTX has no entry '{}'", name_));
    check(found, "cuModuleGetFunction");
    // PTX from another compiler says how much shared memory it wants only when it is launched.
    const int most =
        threads_ > 0 ? shared_bytes_ : backend.info().shared_bytes - attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    if (most > 0)
      check(cuda_.cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most),
            "cuFuncSetAttribute");
    // Such PTX may also ask for clusters of more than 8. If this GPU has none, the launch says so.
    if (threads_ == 0) cuda_.cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);

    const std::lock_guard lock(backend.mutex_);
    last_launch_ = backend.last_launches_.emplace(backend.last_launches_.end());
    last_launch_->name = name_;
  }

  ~CudaFunction() override {
    // A graph that captured the function may be replayed at any time, and the driver does not keep its code for it.
    if (captured_) static_cast<void>(module_.release());
    module_.reset();
    // The fault of a kernel that is gone may be yet to show, so the last one to go stays on the list.
    const std::lock_guard lock(backend_.mutex_);
    if (last_launch_->launched_at == 0) {
      backend_.last_launches_.erase(last_launch_);
    } else {
      backend_.last_launches_.remove_if([](const auto& launch) { return launch.unloaded; });
      last_launch_->unloaded = true;
    }
  }

  void launch(CUstream stream, const Launch& launch) override {
    const CudaBackend::Scope scope(backend_);
    const auto& [grid, threads] = std::tie(launch.grid, launch.threads);
    const bool dependent = launch.dependent && backend_.info().target->has_dependent_launch;
    if (!dependent && !launch.cooperative && launch.cluster[0] == 0) {
      check(cuda_.cuLaunchKernel(function_, grid[0], grid[1], grid[2], threads[0], threads[1], threads[2],
                                 launch.shared_bytes, stream, launch.arguments.data(), nullptr),
            "cuLaunchKernel");
    } else {
      std::array<CUlaunchAttribute, 3> attributes{};
      CUlaunchConfig config{
          grid[0], grid[1],           grid[2], threads[0], threads[1], threads[2], launch.shared_bytes,
          stream,  attributes.data(), 0};
      if (dependent) {
        CUlaunchAttribute& attribute = attributes[config.numAttrs++];
        attribute.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
        attribute.value.programmaticStreamSerializationAllowed = 1;
      }
      if (launch.cooperative) {
        CUlaunchAttribute& attribute = attributes[config.numAttrs++];
        attribute.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
        attribute.value.cooperative = 1;
      }
      if (launch.cluster[0] != 0) {
        CUlaunchAttribute& attribute = attributes[config.numAttrs++];
        attribute.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
        attribute.value.clusterDim = {launch.cluster[0], launch.cluster[1], launch.cluster[2]};
      }
      check(cuda_.cuLaunchKernelEx(&config, function_, launch.arguments.data(), nullptr), "cuLaunchKernelEx");
    }
    note_launch(stream);
  }

  std::optional<std::vector<size_t>> parameter_bytes() const override {
    if (!cuda_.cuFuncGetParamInfo) return {};
    const CudaBackend::Scope scope(backend_);
    std::vector<size_t> sizes;
    size_t offset = 0, size = 0;
    CUresult result = CUDA_SUCCESS;
    while ((result = cuda_.cuFuncGetParamInfo(function_, sizes.size(), &offset, &size)) == CUDA_SUCCESS)
      sizes.push_back(size);
    if (result != CUDA_ERROR_INVALID_VALUE) check(result, "cuFuncGetParamInfo");
    return sizes;
  }

  std::optional<Resources> resources() const override {
    const CudaBackend::RelaxedScope scope(backend_);
    Resources used{.registers = attribute(CU_FUNC_ATTRIBUTE_NUM_REGS),
                   .spill_bytes = attribute(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)};
    check(
        cuda_.cuOccupancyMaxActiveBlocksPerMultiprocessor(&used.resident_programs, function_, threads_, shared_bytes_),
        "cuOccupancyMaxActiveBlocksPerMultiprocessor");
    used.occupancy = static_cast<double>(used.resident_programs * threads_) /
                     backend_.attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
    return used;
  }

  int resident_clusters(int blocks) const override {
    if (blocks == 1) return resources().value_or(Resources{}).resident_programs * backend_.info().multiprocessors;
    const CudaBackend::RelaxedScope scope(backend_);
    const auto size = static_cast<unsigned>(blocks);
    CUlaunchAttribute cluster{.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, .value = {.clusterDim = {size, 1, 1}}};
    const CUlaunchConfig config{
        size, 1, 1, static_cast<unsigned>(threads_), 1, 1, static_cast<unsigned>(shared_bytes_), nullptr, &cluster, 1};
    int clusters = 0;
    check(cuda_.cuOccupancyMaxActiveClusters(&clusters, function_, &config), "cuOccupancyMaxActiveClusters");
    return clusters;
  }
  int persistent_clusters(int blocks) const override { return resident_clusters(blocks); }

 private:
  struct Unload {
    CudaBackend* backend;
    void operator()(CUmodule module) const {
      backend->release([&] { driver().cuModuleUnload(module); });
    }
  };

  void check(CUresult result, std::string_view call) const { backend_.check(result, call, name_); }

  void check_compile(CUresult result, std::string_view call, const JitOptions& jit) const {
    if (result == CUDA_ERROR_INVALID_PTX || result == CUDA_ERROR_NO_BINARY_FOR_GPU)
      throw KernelError(fmt::format("the driver cannot compile the PTX of kernel '{}' for {}:\n{}", name_,
                                    backend_.info().model, jit.log.data()));
    check(result, call);
  }

  int attribute(CUfunction_attribute which) const {
    int value = 0;
    check(cuda_.cuFuncGetAttribute(&value, which, function_), "cuFuncGetAttribute");
    return value;
  }

  void load_module(const Image& image) {
    const DeviceInfo& gpu = backend_.info();
    const CacheKey key({"machine code with lines", image.code, gpu.model, gpu.driver});
    CUmodule module = nullptr;
    const auto loads = [&](const std::optional<std::string>& code) {
      return code && cuda_.cuModuleLoadData(&module, code->data()) == CUDA_SUCCESS;
    };
    if (loads(read_cache(key))) return module_.reset(module);

    std::optional<std::string> code;
    if (!needs_whole_program(image.code)) {
      code = assemble(image);
      check(cuda_.cuModuleLoadData(&module, code->data()), "cuModuleLoadData");
    } else if (code = compile_whole_program(image.code, backend_.underlying().info().compute_capability);
               !loads(code)) {
      return load_ptx(image);
    }
    module_.reset(module);
    write_cache(key, fmt::format("{}: machine code for {}", name_, gpu.model), *code);
  }

  /// The machine code then goes to the driver's own cache alone.
  void load_ptx(const Image& image) {
    JitOptions jit;
    CUmodule module = nullptr;
    check_compile(
        cuda_.cuModuleLoadDataEx(&module, image.code.c_str(), jit.names.size(), jit.names.data(), jit.values.data()),
        "cuModuleLoadDataEx", jit);
    module_.reset(module);
  }

  /// The linker is the one part of the driver API that hands out the machine code that it makes.
  std::string assemble(const Image& image) const {
    JitOptions jit;
    CUlinkState state = nullptr;
    check(cuda_.cuLinkCreate(jit.names.size(), jit.names.data(), jit.values.data(), &state), "cuLinkCreate");
    const std::unique_ptr<CUlinkState_st, PFN_cuLinkDestroy_v5050> owner(state, cuda_.cuLinkDestroy);

    void* code = nullptr;
    size_t bytes = 0;
    CUresult result = cuda_.cuLinkAddData(state, CU_JIT_INPUT_PTX, const_cast<char*>(image.code.c_str()),
                                          image.code.size() + 1, name_.c_str(), 0, nullptr, nullptr);
    if (result == CUDA_SUCCESS) result = cuda_.cuLinkComplete(state, &code, &bytes);
    check_compile(result, code ? "cuLinkComplete" : "cuLinkAddData", jit);
    return {static_cast<const char*>(code), bytes};
  }

  /// Writes only what has changed, so that threads that launch one function share no dirty cache line.
  void note_launch(CUstream stream) {
    const uint64_t now = backend_.waits_.load(std::memory_order_relaxed);
    if (last_launch_->launched_at.load(std::memory_order_relaxed) != now)
      last_launch_->launched_at.store(now, std::memory_order_relaxed);
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (!captured_.load(std::memory_order_relaxed) && cuda_.cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS &&
        status != CU_STREAM_CAPTURE_STATUS_NONE)
      captured_ = true;
  }

  CudaBackend& backend_;
  const Driver& cuda_ = driver();
  std::string name_;
  int threads_, shared_bytes_;
  std::unique_ptr<CUmod_st, Unload> module_{nullptr, Unload{&backend_}};
  CUfunction function_ = nullptr;
  std::list<CudaBackend::LastLaunch>::iterator last_launch_;
  std::atomic<bool> captured_ = false;
};

std::unique_ptr<Function> CudaBackend::load(const Image& image) { return std::make_unique<CudaFunction>(*this, image); }

sim::EncodedTensorMap CudaBackend::encode_tensor_map(const sim::TensorMap& map) {
  const Scope scope(*this);
  std::array<cuuint32_t, sim::TensorMap::kMaxRank> element_strides{};
  std::ranges::copy(map.element_strides, element_strides.begin());
  CUtensorMap encoded;
  check(cuda_.cuTensorMapEncodeTiled(
            &encoded, static_cast<CUtensorMapDataType>(map.element), map.rank, const_cast<void*>(map.address),
            map.sizes.data(), map.strides.data(), map.box.data(), element_strides.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
            static_cast<CUtensorMapSwizzle>(map.swizzle), promotion_for(map),
            map.fills_with_nan ? CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA : CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "cuTensorMapEncodeTiled");
  return std::bit_cast<sim::EncodedTensorMap>(encoded);
}

}  // namespace tw::detail
