// What ggml calls when it loads the library.
#include <fmt/format.h>

#include <cstdlib>
#include <deque>

#include "frontend/ggml/card.h"

namespace tw::ggml {
namespace {

/// ggml numbers its ops anew from commit to commit, under one version of its interface.
void check_version() {
  constexpr std::string_view kVersion = TW_GGML_VERSION, kCommit = TW_GGML_COMMIT;
  constexpr size_t kShortest = 7;
  const std::string_view version = ggml_version(), commit = ggml_commit();
  const std::string_view digits = commit.substr(0, commit.find('-'));
  if (version != kVersion || digits.size() < kShortest || !kCommit.starts_with(digits))
    throw Error(
        fmt::format("this program has ggml {} at commit {}, and the back end is only for ggml {} at commit {:.9}",
                    version, commit, kVersion, kCommit));
}

/// The simulator only on request, since the CPU's back end is far faster.
std::vector<Device> usable_devices() {
  if (const char* chosen = std::getenv("TW_DEVICE"); chosen && *chosen != '\0') return {Device::open()};
  std::vector<Device> devices;
  // With no GPU, opening the first says why.
  for (int i = 0; i < std::max(Device::gpu_count(), 1); ++i)
    or_else(false, [&] { return devices.push_back(Device::open(fmt::format("cuda:{}", i))), true; });
  return devices;
}

struct Registry {
  static Registry& of(ggml_backend_reg_t handle) { return *static_cast<Registry*>(handle->context); }

  Registry() {
    check_version();
    for (const Device& device : usable_devices()) cards.emplace_back(device, static_cast<int>(cards.size()), &handle);
  }

  ggml_backend_reg handle{
      GGML_BACKEND_API_VERSION,
      {.get_name = [](ggml_backend_reg_t) { return "Tilewright"; },
       .get_device_count = [](ggml_backend_reg_t own) { return of(own).cards.size(); },
       .get_device = [](ggml_backend_reg_t own, size_t index) { return &of(own).cards.at(index).handle; }},
      this};
  std::deque<Card> cards;
};

}  // namespace
}  // namespace tw::ggml

extern "C" TW_API ggml_backend_reg_t ggml_backend_init() {
  return tw::ggml::or_else(ggml_backend_reg_t(), [] {
    static auto* const registry = new tw::ggml::Registry;
    return &registry->handle;
  });
}
