// The three steps from a kernel's function to running code. Each is done once, by the first thread that needs it.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>

#include "frontend/jit/traced_ir.h"
#include "runtime/launch/loaded_image.h"

namespace tw::detail {

struct Counters {
  std::atomic<int64_t> traces = 0, compiles = 0, disk_hits = 0;

  CompileCounts read() const { return {traces, compiles, disk_hits}; }
};

/// A kernel's function, traced with one set of compile-time values.
class Trace {
 public:
  Trace(std::string name, std::shared_ptr<Counters> counters)
      : name_(std::move(name)), counters_(std::move(counters)) {}
  /// Of IR that was imported, and so needs no `record`.
  Trace(std::string name, TracedIr ir)
      : name_(std::move(name)), counters_(std::make_shared<Counters>()), ir_(std::move(ir)) {}

  /// Runs the user's code on the calling thread. After an exception, the next call tries again.
  void record(const Call& call, bool by_launch);
  /// Throws KernelError if the function now traces to other code. It looks at each launch on `sim` and `interp`, but
  /// on a GPU only until two launches have passed.
  void check_at_launch(const Call& call, bool is_gpu) const {
    if (!is_gpu || gpu_checks_left_.load(std::memory_order_relaxed) > 0) check(call, is_gpu);
  }
  /// Only after `record`.
  const TracedIr& ir() const { return ir_; }

  const std::string& name() const { return name_; }
  /// Adds one to a counter of the kernel and of the process.
  void count(std::atomic<int64_t> Counters::* counter) const;

 private:
  void check(const Call& call, bool is_gpu) const;

  std::string name_;
  std::shared_ptr<Counters> counters_;
  /// Held while the user's code runs.
  mutable std::mutex mutex_;
  TracedIr ir_;
  /// The launch that made the trace has not checked it yet, and need not.
  mutable bool is_fresh_ = false;
  mutable std::atomic<int> gpu_checks_left_ = 2;
};

/// A trace, compiled for one target under one set of assumptions.
class Variant {
 public:
  Variant(std::shared_ptr<const Trace> trace, std::string target, const Settings& settings,
          std::span<const Assumption> assumptions)
      : trace(std::move(trace)),
        target(std::move(target)),
        settings(settings),
        assumptions(assumptions.begin(), assumptions.end()) {}

  /// From `image_of`. A kernel's own fault is kept, and thrown again.
  const Image& image();
  CompileRequest request() const { return {trace->ir(), settings, assumptions, target}; }

  const std::shared_ptr<const Trace> trace;
  const std::string target;
  const Settings settings;
  const std::vector<Assumption> assumptions;

 private:
  std::mutex mutex_;
  std::optional<Image> image_;
  std::optional<std::string> kernel_error_;
};

/// A variant on one device, or on none.
class LoadedVariant : public std::enable_shared_from_this<LoadedVariant> {
 public:
  LoadedVariant(std::shared_ptr<Variant> variant, Backend* backend) : variant(std::move(variant)), backend(backend) {}

  /// Compiles and loads, or waits for the thread that does. After a device's failure, the next call tries again.
  const Image& finish();
  void finish_in_background();

  bool ready() const { return image_.load(std::memory_order_acquire) != nullptr; }
  bool has_failed() const { return failed_; }

  // Only when ready.
  std::optional<Resources> resources() const { return loaded_ ? loaded_->resources() : std::nullopt; }
  int64_t resident_programs() const { return loaded_->resident_programs(); }
  void launch(CUstream_st* stream, const Dimensions& grid, std::span<const uint64_t> words) const {
    loaded_->launch(stream, grid, words);
  }

  const std::shared_ptr<Variant> variant;
  Backend* const backend;

 private:
  std::mutex mutex_;
  std::unique_ptr<LoadedImage> loaded_;
  std::atomic<const Image*> image_ = nullptr;
  std::atomic<bool> queued_ = false, failed_ = false;
};

}  // namespace tw::detail
