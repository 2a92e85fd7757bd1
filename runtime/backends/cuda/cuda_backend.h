#pragma once

#include <tilewright/memory_info.h>

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "runtime/backends/cuda/driver.h"
#include "runtime/device/backend.h"

namespace tw::detail {

/// One CUDA context. Every call makes it current, and then puts back what the caller had.
class CudaBackend final : public Backend {
 public:
  static int count();
  /// The ordinal of the first GPU that has a target. It creates no context.
  static std::optional<int> first_supported();
  static CudaBackend& primary(int ordinal);
  /// These two take no lock once the context has been seen.
  static CudaBackend& of_context(CUcontext context);
  static CudaBackend& of_stream(CUstream stream);

  /// This context as a device of its own, which compiles for `target`. Throws DeviceError if the GPU cannot run that.
  CudaBackend& as_proxy_for(const TargetInfo& target);
  const Backend& underlying() const override { return *underlying_; }

  std::unique_ptr<Function> load(const Image& image) override;
  sim::EncodedTensorMap encode_tensor_map(const sim::TensorMap& map) override;

  std::shared_ptr<void> allocate(size_t bytes) override;
  std::shared_ptr<void> allocate_pinned(size_t bytes) override;
  std::shared_ptr<void> borrow_scratch(CUstream stream, size_t bytes) override;
  std::shared_ptr<void> borrow(void* data, size_t bytes) override;
  std::span<const std::byte> allocation_at(const void* address) override;
  MemoryInfo memory_info();
  void copy(CUstream stream, void* to, const void* from, size_t bytes) override;
  void fill(CUstream stream, void* to, uint8_t value, size_t bytes) override;

  CUstream own_stream() override;
  std::shared_ptr<CUstream_st> create_stream() override;
  bool is_capturing(CUstream stream) override;
  /// Gives a function that queues again what `work` has queued.
  std::function<void()> capture(CUstream stream, const std::function<void()>& work);
  void synchronize(CUstream stream) override;
  void synchronize_all() override;
  void synchronize_beside_captures() override;

  std::shared_ptr<void> record_event(CUstream stream) override;
  void wait_event(CUstream stream, void* event) override;
  bool event_done(void* event) override;
  void synchronize_event(void* event) override;
  double milliseconds_between(void* start, void* end) override;

 private:
  friend class CudaFunction;

  /// Makes the context current while it lives.
  class Scope {
   public:
    explicit Scope(CudaBackend& backend);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    const Driver& cuda_;
    bool pushed_ = false;
  };

  /// The same, and it allows calls such as cuMemAlloc, which would otherwise invalidate any thread's graph capture.
  class RelaxedScope : Scope {
   public:
    explicit RelaxedScope(CudaBackend& backend) : Scope(backend) { driver().cuThreadExchangeStreamCaptureMode(&mode_); }
    ~RelaxedScope() { driver().cuThreadExchangeStreamCaptureMode(&mode_); }

   private:
    CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  };

  /// When a kernel was last launched, counted in successful waits. A fault is blamed on the latest.
  struct LastLaunch {
    std::string name;
    std::atomic<uint64_t> launched_at = 0;
    bool unloaded = false;
  };

  /// Never freed. Its next user need not wait if it is the last one again, whose stream orders the work.
  struct ScratchBlock {
    struct User {
      CUstream stream = nullptr;
      std::optional<uint64_t> capture;
      /// Only for the handle that names another stream in each thread.
      std::thread::id thread;

      bool operator==(const User&) const = default;
    };

    ScratchBlock(std::shared_ptr<void> memory, size_t bytes, CUevent last_use)
        : memory(std::move(memory)), bytes(bytes), last_use(last_use) {}

    std::shared_ptr<void> memory;
    size_t bytes;
    CUevent last_use;
    User user;
    std::atomic<bool> is_lent = false, is_in_graph = false;
  };

  CudaBackend(CUcontext context, unsigned long long id, CudaBackend* next);

  void check(CUresult result, std::string_view call, std::string_view kernel = {}) {
    if (result != CUDA_SUCCESS) fail(result, call, kernel);
  }
  [[noreturn]] void fail(CUresult result, std::string_view call, std::string_view kernel);
  int attribute(CUdevice_attribute which) const;
  std::shared_ptr<CUstream_st> create_stream(unsigned flags);

  /// Whether cuMemFree waits for every stream. See cuda_device_wait.cpp.
  bool free_waits();
  /// Frees the marker and keeps a new one. False if there was none, and no memory for one.
  bool replace_marker();
  /// Frees a buffer once no queued work can use it.
  void free_when_idle(CUdeviceptr address);

  /// For destructors, which may run after a fault, a reset or the driver's own exit, when nothing is left to free.
  template <class Free>
  void release(Free free) noexcept {
    try {
      const RelaxedScope scope(*this);
      free();
    } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch)
    }
  }

  const Driver& cuda_ = driver();
  CUcontext context_;
  /// A new context can have the address of a destroyed one, but never its id.
  unsigned long long id_;
  CUdevice device_ = 0;
  CudaBackend* next_;
  const CudaBackend* underlying_ = this;

  std::mutex mutex_;
  std::map<const TargetInfo*, std::unique_ptr<CudaBackend>> proxies_;
  std::atomic<CUstream> own_stream_ = nullptr;
  std::shared_ptr<CUstream_st> own_stream_owner_;
  std::list<LastLaunch> last_launches_;
  std::atomic<uint64_t> waits_ = 1;
  enum class Answer : uint8_t { unknown, no, yes };
  std::atomic<Answer> free_waits_ = Answer::unknown;
  /// An allocation of one byte, or 0.
  std::atomic<CUdeviceptr> marker_ = 0;
  std::mutex scratch_mutex_;
  std::list<ScratchBlock> scratch_;
};

}  // namespace tw::detail
