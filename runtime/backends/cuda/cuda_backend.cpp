#include "runtime/backends/cuda/cuda_backend.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <set>

namespace tw::detail {
namespace {

/// A list that only grows, through `next_`.
std::atomic<CudaBackend*> known_backends = nullptr;

void require(CUresult result, std::string_view call, std::string_view subject) {
  if (result != CUDA_SUCCESS) throw DeviceError(describe_failure(driver(), result, call, subject));
}

CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

int attribute_of(CUdevice device, CUdevice_attribute which) {
  int value = 0;
  require(driver().cuDeviceGetAttribute(&value, which, device), "cuDeviceGetAttribute", fmt::format("cuda:{}", device));
  return value;
}

int compute_capability_of(CUdevice device) {
  return 10 * attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

/// Null for a GPU that Tilewright does not support.
const TargetInfo* target_of(CUdevice device) {
  return target_for(compute_capability_of(device),
                    attribute_of(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
                    ptx_version_of(driver().version));
}

}  // namespace

int CudaBackend::count() {
  int count = 0;
  require(driver().cuDeviceGetCount(&count), "cuDeviceGetCount", "the NVIDIA driver");
  return count;
}

std::optional<int> CudaBackend::first_supported() {
  for (int ordinal = 0, gpus = count(); ordinal < gpus; ++ordinal) {
    CUdevice device = 0;
    require(driver().cuDeviceGet(&device, ordinal), "cuDeviceGet", "the NVIDIA driver");
    if (target_of(device)) return ordinal;
  }
  return {};
}

CudaBackend& CudaBackend::primary(int ordinal) {
  const std::string name = fmt::format("cuda:{}", ordinal);
  if (const int gpus = count(); ordinal >= gpus)
    throw DeviceError(fmt::format("there is no {}: the driver sees {} GPU{}", name, gpus, gpus == 1 ? "" : "s"));
  CUdevice device = 0;
  CUcontext context = nullptr;
  require(driver().cuDeviceGet(&device, ordinal), "cuDeviceGet", name);
  require(driver().cuDevicePrimaryCtxRetain(&context, device), "cuDevicePrimaryCtxRetain", name);
  return of_context(context);
}

CudaBackend& CudaBackend::of_context(CUcontext context) {
  unsigned long long id = 0;
  const CUresult result = driver().cuCtxGetId(context, &id);
  const auto find = [&] {
    CudaBackend* backend = known_backends.load(std::memory_order_acquire);
    while (backend && (backend->context_ != context || (result == CUDA_SUCCESS && backend->id_ != id)))
      backend = backend->next_;
    return backend;
  };
  if (CudaBackend* backend = find()) {
    backend->check(result, "cuCtxGetId");
    return *backend;
  }
  require(result, "cuCtxGetId", "the caller's context");

  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (!find()) known_backends = new CudaBackend(context, id, known_backends);
  return *find();
}

CudaBackend& CudaBackend::of_stream(CUstream stream) {
  const Driver& cuda = driver();
  CUcontext context = nullptr;
  if (stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) {
    require(cuda.cuCtxGetCurrent(&context), "cuCtxGetCurrent", "the default stream");
    if (context) return of_context(context);
    // Retaining the primary context takes a lock in the driver, so a thread does it once.
    thread_local CudaBackend* first_gpu = nullptr;
    unsigned long long id = 0;
    if (!first_gpu || cuda.cuCtxGetId(first_gpu->context_, &id) != CUDA_SUCCESS || id != first_gpu->id_)
      first_gpu = &primary(0);
    return *first_gpu;
  }
  const CUresult result = cuda.cuStreamGetCtx(stream, &context);
  if (CudaBackend* latest = known_backends; latest && is_sticky(result)) latest->fail(result, "cuStreamGetCtx", {});
  require(result, "cuStreamGetCtx", "the caller's stream");
  return of_context(context);
}

CudaBackend::CudaBackend(CUcontext context, unsigned long long id, CudaBackend* next)
    : context_(context), id_(id), next_(next) {
  info_.name = "cuda";
  const Scope scope(*this);
  check(cuda_.cuCtxGetDevice(&device_), "cuCtxGetDevice");
  memory_ = device_;
  std::array<char, 256> model{};
  check(cuda_.cuDeviceGetName(model.data(), model.size() - 1, device_), "cuDeviceGetName");
  info_ = {.name = fmt::format("cuda:{}", device_),
           .model = model.data(),
           .driver = fmt::format("CUDA {}, {}", cuda_version_name(cuda_.version), cuda_.path),
           .is_gpu = true,
           .compute_capability = compute_capability_of(device_),
           .multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
           .shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
           .l2_bytes = attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
           .target = target_of(device_),
           .ptx_version = ptx_version_of(cuda_.version)};
  if (!info_.target)
    throw DeviceError(fmt::format("{} has compute capability {}.{}; Tilewright needs 8.0 or later", info_.model,
                                  info_.compute_capability / 10, info_.compute_capability % 10));
}

CudaBackend::Scope::Scope(CudaBackend& backend) : cuda_(backend.cuda_) {
  unsigned long long id = 0;
  backend.check(cuda_.cuCtxGetId(backend.context_, &id), "cuCtxGetId");
  if (id != backend.id_)
    throw DeviceError(fmt::format(
        "the context of {} has been reset or destroyed\n  open the device again, and make new buffers and streams",
        backend.info_.name));
  CUcontext current = nullptr;
  backend.check(cuda_.cuCtxGetCurrent(&current), "cuCtxGetCurrent");
  if (current == backend.context_) return;
  backend.check(cuda_.cuCtxPushCurrent(backend.context_), "cuCtxPushCurrent");
  pushed_ = true;
}

CudaBackend::Scope::~Scope() {
  CUcontext popped = nullptr;
  if (pushed_) cuda_.cuCtxPopCurrent(&popped);
}

void CudaBackend::fail(CUresult result, std::string_view call, std::string_view kernel) {
  std::string message = describe_failure(
      cuda_, result, call, kernel.empty() ? info_.name : fmt::format("kernel '{}' on {}", kernel, info_.name));
  if (is_sticky(result)) {
    const std::lock_guard lock(mutex_);
    uint64_t latest = 1;
    for (const LastLaunch& launch : last_launches_) latest = std::max(latest, launch.launched_at.load());
    std::set<std::string> names;
    for (const LastLaunch& launch : last_launches_)
      if (launch.launched_at == latest) names.insert(fmt::format("'{}'", launch.name));
    if (!names.empty()) message += fmt::format("\n  Tilewright last launched {}", fmt::join(names, ", "));
  }
  throw DeviceError(message);
}

int CudaBackend::attribute(CUdevice_attribute which) const { return attribute_of(device_, which); }

std::shared_ptr<void> CudaBackend::allocate(size_t bytes) {
  if (bytes == 0) return nullptr;
  const RelaxedScope scope(*this);
  CUdeviceptr address = 0;
  check(cuda_.cuMemAlloc(&address, bytes), fmt::format("cuMemAlloc of {} bytes", bytes));
  std::shared_ptr<void> data(reinterpret_cast<void*>(address),
                             [this, address](void*) { release([&] { free_when_idle(address); }); });
  // The device's own stream may be busy, or in a capture.
  const auto stream = create_stream();
  check(cuda_.cuMemsetD8Async(address, 0, bytes, stream.get()), "cuMemsetD8Async");
  check(cuda_.cuStreamSynchronize(stream.get()), "cuStreamSynchronize");
  return data;
}

std::shared_ptr<void> CudaBackend::allocate_pinned(size_t bytes) {
  if (bytes == 0) return nullptr;
  const RelaxedScope scope(*this);
  void* data = nullptr;
  check(cuda_.cuMemHostAlloc(&data, bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP),
        fmt::format("cuMemHostAlloc of {} bytes", bytes));
  std::memset(data, 0, bytes);
  return {data, [this](void* data) {
            release([&] {
              synchronize_beside_captures();
              cuda_.cuMemFreeHost(data);
            });
          }};
}

std::shared_ptr<void> CudaBackend::borrow(void* data, size_t) { return {std::shared_ptr<void>(), data}; }

std::span<const std::byte> CudaBackend::allocation_at(const void* address) {
  const RelaxedScope scope(*this);
  CUdeviceptr begin = 0, reserved = 0, next = 0;
  size_t bytes = 0, reserved_bytes = 0, more = 0;
  if (cuda_.cuMemGetAddressRange(&begin, &bytes, address_of(address)) != CUDA_SUCCESS) return {};
  // An allocator that maps its own memory can build one array from several mappings in one reserved range.
  cuda_.cuPointerGetAttribute(&reserved, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, begin);
  cuda_.cuPointerGetAttribute(&reserved_bytes, CU_POINTER_ATTRIBUTE_RANGE_SIZE, begin);
  while (begin + bytes < reserved + reserved_bytes &&
         cuda_.cuMemGetAddressRange(&next, &more, begin + bytes) == CUDA_SUCCESS)
    bytes = next + more - begin;
  return {reinterpret_cast<const std::byte*>(begin), bytes};
}

MemoryInfo CudaBackend::memory_info() {
  const RelaxedScope scope(*this);
  MemoryInfo memory;
  check(cuda_.cuMemGetInfo(&memory.free_bytes, &memory.total_bytes), "cuMemGetInfo");
  return memory;
}

void CudaBackend::copy(CUstream stream, void* to, const void* from, size_t bytes) {
  const RelaxedScope scope(*this);
  check(cuda_.cuMemcpyAsync(address_of(to), address_of(from), bytes, stream), "cuMemcpyAsync");
}

void CudaBackend::fill(CUstream stream, void* to, uint8_t value, size_t bytes) {
  const Scope scope(*this);
  check(cuda_.cuMemsetD8Async(address_of(to), value, bytes, stream), "cuMemsetD8Async");
}

CUstream CudaBackend::own_stream() {
  if (CUstream stream = own_stream_.load(std::memory_order_acquire)) return stream;
  const auto stream = create_stream(CU_STREAM_DEFAULT);
  CUstream first = nullptr;
  if (own_stream_.compare_exchange_strong(first, stream.get())) own_stream_owner_ = stream;
  return own_stream_;
}

std::shared_ptr<CUstream_st> CudaBackend::create_stream() { return create_stream(CU_STREAM_NON_BLOCKING); }

std::shared_ptr<CUstream_st> CudaBackend::create_stream(unsigned flags) {
  const RelaxedScope scope(*this);
  CUstream stream = nullptr;
  check(cuda_.cuStreamCreate(&stream, flags), "cuStreamCreate");
  return {stream, [this](CUstream stream) { release([&] { cuda_.cuStreamDestroy(stream); }); }};
}

bool CudaBackend::is_capturing(CUstream stream) {
  const Scope scope(*this);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  check(cuda_.cuStreamIsCapturing(stream, &status), "cuStreamIsCapturing");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void CudaBackend::synchronize(CUstream stream) {
  if (is_capturing(stream)) throw LaunchError("cannot wait for a stream that is being captured into a graph");
  const RelaxedScope scope(*this);
  check(cuda_.cuStreamSynchronize(stream), "cuStreamSynchronize");
  ++waits_;
}

void CudaBackend::synchronize_all() {
  const Scope scope(*this);
  check(cuda_.cuCtxSynchronize(), "cuCtxSynchronize");
  ++waits_;
}

std::shared_ptr<void> CudaBackend::record_event(CUstream stream) {
  const Scope scope(*this);
  CUevent event = nullptr;
  check(cuda_.cuEventCreate(&event, CU_EVENT_DEFAULT), "cuEventCreate");
  std::shared_ptr<void> owner(event, [this](CUevent event) { release([&] { cuda_.cuEventDestroy(event); }); });
  check(cuda_.cuEventRecord(event, stream), "cuEventRecord");
  return owner;
}

void CudaBackend::wait_event(CUstream stream, void* event) {
  const Scope scope(*this);
  check(cuda_.cuStreamWaitEvent(stream, static_cast<CUevent>(event), 0), "cuStreamWaitEvent");
}

bool CudaBackend::event_done(void* event) {
  const RelaxedScope scope(*this);
  const CUresult result = cuda_.cuEventQuery(static_cast<CUevent>(event));
  if (result != CUDA_ERROR_NOT_READY) check(result, "cuEventQuery");
  return result == CUDA_SUCCESS;
}

void CudaBackend::synchronize_event(void* event) {
  const RelaxedScope scope(*this);
  check(cuda_.cuEventSynchronize(static_cast<CUevent>(event)), "cuEventSynchronize");
}

double CudaBackend::milliseconds_between(void* start, void* end) {
  const RelaxedScope scope(*this);
  float milliseconds = 0;
  check(cuda_.cuEventElapsedTime(&milliseconds, static_cast<CUevent>(start), static_cast<CUevent>(end)),
        "cuEventElapsedTime");
  return milliseconds;
}

}  // namespace tw::detail
