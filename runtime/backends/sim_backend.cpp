// The `sim` devices.
#include <fmt/format.h>
#include <tilewright/access_report.h>

#include <cstring>
#include <map>
#include <mutex>
#include <tuple>
#include <utility>

#include "runtime/backends/host_backend.h"
#include "runtime/sim/simulator.h"

namespace tw::detail {
namespace {

thread_local sim::AccessReport* current_report = nullptr;

class SimFunction final : public Function {
 public:
  SimFunction(HostBackend& backend, const Image& image, sim::Options options)
      : backend_(backend),
        module_(sim::Module::parse(image.code, image.entry + ".ptx")),
        entry_(module_.entry(image.entry)),
        options_(options),
        threads_(image.threads),
        shared_bytes_(image.shared_bytes) {
    // Only PTX from another compiler has no target.
    options_.allows_unfenced_copies = image.target.empty();
  }

  void launch(CUstream_st* stream, const Launch& launch) override {
    if (launch.arguments.size() != entry_.parameters.size())
      throw InternalError(fmt::format("kernel '{}' takes {} parameters, but was given {}", entry_.name,
                                      entry_.parameters.size(), launch.arguments.size()));
    std::vector<std::byte> block(entry_.parameter_bytes);
    for (size_t i = 0; i < entry_.parameters.size(); ++i)
      std::memcpy(&block[entry_.parameters[i].offset], launch.arguments[i], entry_.parameters[i].bytes);
    const auto workspace = launch.cooperative ? backend_.allocate(sim::kGridWorkspaceBytes) : nullptr;
    std::vector<sim::Allocation> allocations;
    for (const HostRange& range : live_host_ranges()) allocations.push_back({range.base, range.bytes});
    backend_.run_kernel(stream, entry_.name, [&](sim::Footprint* footprint) {
      sim::Options options = options_;
      options.report = current_report;
      options.footprint = footprint;
      module_.launch(entry_.name,
                     {.grid = launch.grid,
                      .threads = launch.threads,
                      .cluster = launch.cluster,
                      .dynamic_shared_bytes = launch.shared_bytes,
                      .parameters = block,
                      .allocations = allocations,
                      .grid_workspace = workspace.get()},
                     options);
    });
  }

  int resident_clusters(int blocks) const override {
    const sim::Launch shape{.threads = {threads_, 1, 1},
                            .cluster = {static_cast<uint32_t>(blocks), 1, 1},
                            .dynamic_shared_bytes = shared_bytes_};
    return static_cast<int>(module_.resident_clusters(entry_.name, shape, options_.gpu));
  }

  int persistent_clusters(int blocks) const override {
    // Programs that wait for each other need as many blocks as they would get on the GPU.
    const int on_gpu = resident_clusters(blocks);
    return entry_.may_wait ? on_gpu : std::min(on_gpu, Function::persistent_clusters(blocks));
  }

  std::optional<std::vector<size_t>> parameter_bytes() const override {
    std::vector<size_t> sizes;
    sizes.reserve(entry_.parameters.size());
    for (const sim::Parameter& parameter : entry_.parameters) sizes.push_back(parameter.bytes);
    return sizes;
  }

 private:
  HostBackend& backend_;
  sim::Module module_;
  sim::Entry entry_;
  sim::Options options_;
  uint32_t threads_, shared_bytes_;
};

sim::Gpu limits_of(const TargetInfo& target, int multiprocessors) {
  return {.capability = target.compute_capability,
          .multiprocessors = static_cast<uint32_t>(multiprocessors),
          .shared_bytes = static_cast<uint32_t>(target.shared_bytes),
          .registers_per_thread = static_cast<uint32_t>(target.registers_per_thread),
          .resident_registers = static_cast<uint32_t>(target.resident_registers),
          .resident_warps = static_cast<uint32_t>(target.resident_warps),
          .resident_programs = static_cast<uint32_t>(target.resident_programs)};
}

std::string sim_name(const TargetInfo& target, bool check_races, int multiprocessors) {
  std::string name = "sim";
  if (&target != &default_target()) name += fmt::format(":{}", target.name);
  if (multiprocessors != target.multiprocessors) name += fmt::format(":sms={}", multiprocessors);
  return check_races ? name : name + ":unchecked";
}

class SimBackend final : public HostBackend {
 public:
  SimBackend(const TargetInfo& target, bool check_races, int multiprocessors)
      : HostBackend(sim_name(target, check_races, multiprocessors),
                    fmt::format("PTX simulator of sm_{}", target.compute_capability), target, check_races),
        options_{.gpu = limits_of(target, multiprocessors), .check_races = check_races} {
    info_.multiprocessors = multiprocessors;
  }

  std::unique_ptr<Function> load(const Image& image) override {
    return std::make_unique<SimFunction>(*this, image, options_);
  }

 private:
  sim::Options options_;
};

}  // namespace

Backend& sim_backend(const TargetInfo& target, bool check_races, int multiprocessors) {
  static std::mutex mutex;
  static auto* const backends = new std::map<std::tuple<std::string_view, bool, int>, SimBackend>;
  const int count = multiprocessors > 0 ? multiprocessors : target.multiprocessors;
  const std::lock_guard lock(mutex);
  return backends->try_emplace({target.name, check_races, count}, target, check_races, count).first->second;
}

}  // namespace tw::detail

namespace tw::sim {

AccessRecorder::AccessRecorder() : outer_(std::exchange(detail::current_report, &report_)) {}

AccessRecorder::~AccessRecorder() {
  detail::current_report = outer_;
  if (outer_)
    for (const LineAccesses& line : report_.lines) outer_->add(line);
}

}  // namespace tw::sim
