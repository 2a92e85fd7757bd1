#include <fmt/format.h>
#include <tilewright/device.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "runtime/backends/cuda/cuda_backend.h"
#include "runtime/device/backend.h"
#include "runtime/launch/stream_logs.h"

namespace tw {
namespace {

using detail::Backend;

const TargetInfo* listed_target(std::string_view name) {
  const auto found = std::ranges::find(gpu_targets(), name, &TargetInfo::name);
  return found == gpu_targets().end() ? nullptr : &*found;
}

/// `name` is "N" or "N:TARGET". Null if it is neither.
Backend* find_gpu(std::string_view name) {
  int ordinal = -1;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), ordinal);
  if (error != std::errc() || ordinal < 0) return nullptr;
  name.remove_prefix(end - name.data());
  if (name.empty()) return &detail::CudaBackend::primary(ordinal);
  const TargetInfo* target = name.starts_with(':') ? listed_target(name.substr(1)) : nullptr;
  return target ? &detail::CudaBackend::primary(ordinal).as_proxy_for(*target) : nullptr;
}

/// Takes ":sms=N" off the end of `name` and gives N, or 0 if it does not end with a valid one.
int take_multiprocessors(std::string_view& name) {
  constexpr std::string_view kSms = ":sms=";
  constexpr int kMost = 1024;
  const size_t start = name.rfind(kSms);
  if (start == std::string_view::npos) return 0;
  int count = 0;
  const char* end = name.data() + name.size();
  if (std::from_chars(name.data() + start + kSms.size(), end, count).ptr != end || count < 1 || count > kMost) return 0;
  name = name.substr(0, start);
  return count;
}

/// Null if no device has such a name.
Backend* find_backend(std::string_view name) {
  if (name == "interp") {
    if (!detail::interp_backend)
      throw LaunchError(
          "the device 'interp' needs the compiler: link libtilewright, not libtilewright_runtime or libtilewright_aot");
    return &detail::interp_backend();
  }
  if (name == "cuda") return &detail::CudaBackend::primary(0);
  if (constexpr std::string_view kCuda = "cuda:"; name.starts_with(kCuda)) return find_gpu(name.substr(kCuda.size()));
  constexpr std::string_view kUnchecked = ":unchecked";
  const bool check_races = !name.ends_with(kUnchecked);
  if (!check_races) name.remove_suffix(kUnchecked.size());
  const int multiprocessors = take_multiprocessors(name);
  if (name == "sim") return &detail::sim_backend(default_target(), check_races, multiprocessors);
  constexpr std::string_view kSim = "sim:";
  const TargetInfo* target = name.starts_with(kSim) ? listed_target(name.substr(kSim.size())) : nullptr;
  return target ? &detail::sim_backend(*target, check_races, multiprocessors) : nullptr;
}

Backend& named_backend(std::string_view name, std::string_view origin) {
  if (Backend* backend = find_backend(name)) return *backend;
  throw LaunchError(fmt::format(
      "unknown device '{}'{}; the devices are cuda:N, cuda:N:TARGET, sim, sim:TARGET, interp and auto, and a sim may "
      "end in :sms=N for 1 to 1024 multiprocessors, and then in :unchecked\n  the targets are {}",
      name, origin, gpu_target_names()));
}

/// Empty if there is no usable driver, or it has no GPU that Tilewright supports.
std::optional<int> first_supported_gpu() {
  try {
    return detail::CudaBackend::first_supported();
  } catch (const DeviceError&) {
    return {};
  }
}

Backend& automatic_backend() {
  const char* chosen = std::getenv("TW_DEVICE");
  if (chosen && *chosen && std::string_view(chosen) != "auto") return named_backend(chosen, " in TW_DEVICE");
  // A supported GPU that cannot be opened, for example because it is full, is an error and no reason to fall back.
  if (const auto ordinal = first_supported_gpu()) return detail::CudaBackend::primary(*ordinal);
  [[maybe_unused]] static const int said = std::fputs(
      "tilewright: no usable GPU, so kernels run on 'sim', the PTX simulator; 'tw doctor' says why\n", stderr);
  return detail::sim_backend(default_target(), true);
}

}  // namespace

Device Device::open(std::string_view name) {
  return Device(name == "auto" ? &automatic_backend() : &named_backend(name, ""));
}

Device Device::from_context(CUctx_st* context) {
  if (!context) throw LaunchError("tw::Device::from_context: the context is null");
  return Device(&detail::CudaBackend::of_context(context));
}

int Device::gpu_count() { return first_supported_gpu() ? detail::CudaBackend::count() : 0; }

const DeviceInfo& Device::info() const { return backend_->info(); }

Stream Device::create_stream() const {
  Stream stream(*this);
  auto owner = backend_->create_stream();
  stream.handle_ = owner.get();
  stream.owner_ = {stream.handle_, [backend = backend_, owner = std::move(owner)](CUstream_st* handle) {
                     detail::detach_log(*backend, handle);
                   }};
  return stream;
}

void Device::synchronize() const {
  backend_->synchronize_all();
  detail::report_all_logs(*backend_);
}

std::optional<detail::Dimensions> detail::checked_grid(const Grid& grid) {
  if (grid.x < 0 || grid.y < 0 || grid.z < 0)
    throw LaunchError(fmt::format("the grid [{}, {}, {}] has a negative size", grid.x, grid.y, grid.z));
  if (grid.x == 0 || grid.y == 0 || grid.z == 0) return {};
  if (grid.x > Grid::kMaxX || grid.y > Grid::kMaxYZ || grid.z > Grid::kMaxYZ)
    throw LaunchError(
        fmt::format("the grid [{}, {}, {}] is too large: x ends at 2147483647, y and z at 65535\n"
                    "  put the longest axis first, or let each program loop over several tiles",
                    grid.x, grid.y, grid.z));
  return Dimensions{static_cast<uint32_t>(grid.x), static_cast<uint32_t>(grid.y), static_cast<uint32_t>(grid.z)};
}

}  // namespace tw
