#include "runtime/sim/run/launch_state.h"

#include <tilewright/error.h>

#include <algorithm>

#include "runtime/sim/parse/tokens.h"
#include "runtime/sim/text.h"

namespace tw::sim {
namespace {

constexpr Dim3 kUnset = {0, 0, 0};
constexpr uint32_t kMaxThreads = 1024;
constexpr uint32_t kMaxClusterPrograms = 16;

uint64_t start_of(const Allocation& allocation) { return reinterpret_cast<uintptr_t>(allocation.base); }

std::vector<Allocation> sorted_allocations(std::span<const Allocation> given, std::span<const Allocation> variables) {
  std::vector<Allocation> all(given.begin(), given.end()), kept;
  all.insert(all.end(), variables.begin(), variables.end());
  std::ranges::sort(all, {}, [](const Allocation& a) { return std::pair(start_of(a), ~a.bytes); });
  for (const Allocation& next : all)
    if (kept.empty() || start_of(next) + next.bytes > start_of(kept.back()) + kept.back().bytes) kept.push_back(next);
  return kept;
}

/// Why a GPU would refuse the launch, or nothing.
std::string find_refusal(const LaunchState& launch) {
  const Kernel& kernel = launch.kernel;
  const Dim3 &grid = launch.grid, &threads = launch.threads, &cluster = launch.cluster;
  int capability = launch.options.capability;
  if (launch.code.capability > capability || (launch.code.is_arch_specific && launch.code.capability != capability))
    return text("PTX for {} does not run on sm_{}", launch.code.target, capability);
  if (grid[0] > INT32_MAX || grid[1] > 65535 || grid[2] > 65535)
    return text("the grid {} is larger than (2147483647, 65535, 65535)", to_string(grid));
  if (std::ranges::max(threads) > kMaxThreads || threads[2] > 64 || volume(threads) == 0 ||
      volume(threads) > kMaxThreads)
    return text("a program has from 1 to {} threads, and at most 64 along z, not {}", kMaxThreads, to_string(threads));
  if (kernel.entry.required_threads != kUnset && kernel.entry.required_threads != threads)
    return text("it requires {} threads, not {}", to_string(kernel.entry.required_threads), to_string(threads));
  if (kernel.max_threads != kUnset && volume(threads) > volume(kernel.max_threads))
    return text("it allows at most {} threads, not {}", volume(kernel.max_threads), volume(threads));
  if (kernel.required_cluster != kUnset && kernel.required_cluster != cluster)
    return text("it requires clusters of {}, not {}", to_string(kernel.required_cluster), to_string(cluster));
  if (std::ranges::max(cluster) > kMaxClusterPrograms || volume(cluster) == 0 || volume(cluster) > kMaxClusterPrograms)
    return text("a cluster has from 1 to {} programs, not {}", kMaxClusterPrograms, to_string(cluster));
  if (volume(cluster) > 1 && capability < 90) return text("sm_{} has no clusters", capability);
  if (grid[0] % cluster[0] != 0 || grid[1] % cluster[1] != 0 || grid[2] % cluster[2] != 0)
    return text("the grid {} is not a multiple of the cluster {}", to_string(grid), to_string(cluster));
  if (uint64_t bytes = uint64_t{kernel.static_shared_bytes} + launch.dynamic_shared_bytes;
      bytes > max_shared_bytes(capability))
    return text("it needs {} bytes of shared memory, and sm_{} has {}", bytes, capability,
                max_shared_bytes(capability));
  if (launch.parameters.size() < kernel.entry.parameter_bytes)
    return text("it takes {} bytes of parameters, not {}", kernel.entry.parameter_bytes, launch.parameters.size());
  return {};
}

}  // namespace

uint32_t max_shared_bytes(int capability) { return (capability >= 90 ? 227 : capability == 80 ? 163 : 99) * 1024; }

std::string to_string(const Dim3& index) { return text("({}, {}, {})", index[0], index[1], index[2]); }

LaunchState::LaunchState(const Code& code, const Kernel& kernel, const Launch& launch, const Options& options)
    : code(code),
      kernel(kernel),
      options(options),
      grid(launch.grid),
      threads(launch.threads),
      cluster(launch.cluster != kUnset ? launch.cluster : kernel.required_cluster),
      has_explicit_cluster(cluster != kUnset),
      dynamic_shared_bytes(launch.dynamic_shared_bytes),
      parameters(launch.parameters),
      allocations(sorted_allocations(launch.allocations, code.variables)) {
  if (!has_explicit_cluster) cluster = {1, 1, 1};
  if (std::string refusal = find_refusal(*this); !refusal.empty())
    throw LaunchError(text("cannot launch {}: {}", kernel.entry.name, refusal));
  shared_bytes = kernel.static_shared_bytes + dynamic_shared_bytes;
  warps_per_program = static_cast<uint32_t>((volume(threads) + kLanes - 1) / kLanes);
  parameters = parameters.first(kernel.entry.parameter_bytes);
}

uint64_t LaunchState::resident_cluster_limit() const {
  uint32_t by_shared = (max_shared_bytes(options.capability) + kSharedStart) / (shared_bytes + kSharedStart);
  uint32_t per_sm = std::min({32U, 64 / warps_per_program, by_shared});
  return uint64_t{per_sm} * sm_count(options.capability) / volume(cluster);
}

const Allocation* LaunchState::allocation_before(uint64_t address) const {
  auto after = std::ranges::upper_bound(allocations, address, {}, start_of);
  return after == allocations.begin() ? nullptr : &*(after - 1);
}

std::string LaunchState::describe_site(uint32_t site) const {
  auto [file, line] = code.source_of(kernel.sites[site]);
  return text("{}:{}", file, line);
}

std::string LaunchState::describe_ptx(uint32_t site) const {
  return text("{}:{}: {}", code.name, kernel.sites[site].ptx_line, printable(kernel.sites[site].text));
}

}  // namespace tw::sim
