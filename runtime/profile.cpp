#include "runtime/profile.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <cstdlib>
#include <deque>
#include <map>
#include <mutex>

#include "runtime/disk_cache.h"
#include "runtime/stream_gate.h"

namespace tw::detail {
namespace {

nvtxDomainHandle_t nvtx_domain() {
  static const nvtxDomainHandle_t domain = nvtxDomainCreateA("Tilewright");
  return domain;
}

/// Negative unless the process runs under `tw profile`.
int profile_file() {
  static const int file = [] {
    const char* path = std::getenv("TW_PROFILE");
    return path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
  }();
  return file;
}

int64_t now() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

/// One appending write keeps threads and processes apart, and is not lost if the process then dies.
void write_record(ProfileRecord record) {
  record.process = getpid();
  record.thread = gettid();
  const std::string line = ProfileRecord::with_fields(
      record, [](const auto&... fields) { return fmt::format("{}\n", fmt::join(std::tie(fields...), " ")); });
  if (write(profile_file(), line.data(), line.size()) != std::ssize(line)) {
    [[maybe_unused]] static const int said =
        std::fputs("tilewright: warning: the profile is incomplete, since its file cannot be written\n", stderr);
  }
}

/// Launches between two events, which are read once the device has passed them, so that no launch waits.
class RunTimer {
 public:
  struct Run {
    Backend* backend;
    std::shared_ptr<void> start, end;
    ProfileRecord record;
  };

  static RunTimer& instance() {
    static RunTimer* const timer = [] {
      // This comes after the driver's start, and so runs before the driver's own exit.
      std::atexit([] { instance().finish(); });
      return new RunTimer;
    }();
    return *timer;
  }

  /// Ties the device's clock to the host's, and gives its gate. It must come before the device's first run.
  StreamGate& watch(Backend& backend) {
    const std::lock_guard lock(mutex_);
    StreamGate& gate = gates_.try_emplace(&backend, backend).first->second;
    if (origins_.contains(&backend)) return gate;
    const auto stream = backend.create_stream();
    const auto event = backend.record_event(stream.get());
    backend.synchronize_event(event.get());
    origins_[&backend] = {event, now()};
    return gate;
  }

  void add(Run run) {
    const std::lock_guard lock(mutex_);
    runs_.push_back(std::move(run));
    write_runs(/*wait=*/false);
  }

 private:
  struct Origin {
    std::shared_ptr<void> event;
    int64_t time;
  };

  void finish() {
    if (getpid() != process_) return;  // a forked child cannot use its parent's events
    const std::lock_guard lock(mutex_);
    write_runs(/*wait=*/true);
  }

  void write_runs(bool wait) {
    for (; !runs_.empty(); runs_.pop_front()) {
      Run& run = runs_.front();
      try {
        if (wait) run.backend->synchronize_event(run.end.get());
        if (!run.backend->event_done(run.end.get())) return;
        write_run(run);
      } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): after a fault or a reset, a run has no time
      }
    }
  }

  void write_run(Run& run) {
    const auto between = [&](const auto& start, const auto& end) {
      return std::llround(1e6 * run.backend->milliseconds_between(start.get(), end.get()));
    };
    Origin& origin = origins_.at(run.backend);
    run.record.what = "run";
    run.record.start = origin.time + between(origin.event, run.start);
    run.record.duration = between(run.start, run.end);
    // The driver gives a float, which is too coarse for a long span.
    constexpr int64_t kSecond = 1'000'000'000;
    if (run.record.start - origin.time > kSecond) origin = {run.start, run.record.start};
    write_record(run.record);
  }

  const pid_t process_ = getpid();
  std::mutex mutex_;
  std::map<Backend*, Origin> origins_;
  std::map<Backend*, StreamGate> gates_;
  std::deque<Run> runs_;
};

class ProfiledFunction final : public Function {
 public:
  ProfiledFunction(Backend& backend, std::unique_ptr<Function> function, ProfileRecord record)
      : backend_(backend), function_(std::move(function)), record_(std::move(record)) {
    record_.what = "launch";
    if (backend.info().is_gpu) gate_ = &RunTimer::instance().watch(backend);
  }

  void launch(CUstream_st* stream, const Launch& launch) override {
    ProfileRecord record = record_;
    record.stream = reinterpret_cast<uintptr_t>(stream);
    record.grid = launch.grid;
    // Events would become part of the caller's graph.
    const bool uses_events = gate_ && !backend_.is_capturing(stream);

    if (uses_events) gate_->close(stream);
    auto start = uses_events ? backend_.record_event(stream) : nullptr;
    record.start = now();
    function_->launch(stream, launch);
    record.duration = now() - record.start;
    auto end = uses_events ? backend_.record_event(stream) : nullptr;
    if (uses_events) gate_->open();

    write_record(record);
    if (uses_events) {
      RunTimer::instance().add({&backend_, std::move(start), std::move(end), std::move(record)});
    } else if (!gate_) {
      record.what = "run";
      write_record(record);
    }
  }

  std::optional<Resources> resources() const override { return function_->resources(); }

 private:
  Backend& backend_;
  std::unique_ptr<Function> function_;
  ProfileRecord record_;
  /// Null off a GPU.
  StreamGate* gate_ = nullptr;
};

}  // namespace

NvtxRange::NvtxRange(const char* name) {
  const nvtxEventAttributes_t attributes{.version = NVTX_VERSION,
                                         .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                         .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                         .message = {.ascii = name}};
  nvtxDomainRangePushEx(nvtx_domain(), &attributes);
}

NvtxRange::~NvtxRange() { nvtxDomainRangePop(nvtx_domain()); }

Phase::Phase(std::string_view what, std::string_view entry)
    : range_(fmt::format("{} {}", what, entry).c_str()),
      record_{.what = std::string(what), .kernel = std::string(entry), .start = now()} {}

Phase::~Phase() {
  record_.duration = now() - record_.start;
  if (profile_file() >= 0) write_record(record_);
}

void Phase::is_of(const Image& image) {
  if (profile_file() < 0) return;
  record_.variant = CacheKey({image.code}).hex;
  record_.threads = image.threads;
  record_.shared_bytes = image.shared_bytes;
}

std::unique_ptr<Function> Phase::profiled(Backend& backend, const Image& image, std::unique_ptr<Function> function) {
  if (profile_file() < 0) return function;
  is_of(image);
  record_.device = backend.info().name;
  record_.resources = function->resources().value_or(Resources());
  return std::make_unique<ProfiledFunction>(backend, std::move(function), record_);
}

}  // namespace tw::detail
