// tw-fit-tiles: fits the costs by which the library picks the tile of a `wgmma` matmul.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <numeric>

#include "kernels/matmul/wgmma_tiles.h"

namespace tw::kernels {
namespace {

constexpr const char* kUsage =
    "usage: tw-fit-tiles --plan     prints the shapes and configs that time_tiles.py is to time\n"
    "       tw-fit-tiles FILE       fits the costs to the times that it has written; fails unless the library has "
    "them\n";

constexpr auto kFields = std::to_array({&WgmmaCosts::row, &WgmmaCosts::missed_row, &WgmmaCosts::straddling_row,
                                        &WgmmaCosts::row_past_edge, &WgmmaCosts::least_iteration, &WgmmaCosts::tile,
                                        &WgmmaCosts::element, &WgmmaCosts::transposed_element, &WgmmaCosts::reduction,
                                        &WgmmaCosts::memory_bytes, &WgmmaCosts::scratch_bytes, &WgmmaCosts::exposed});

/// A bf16 linear layer on an H100.
MatmulProblem problem_of(int64_t m, int64_t n, int64_t k) {
  return {.batches = 1,
          .m = m,
          .n = n,
          .k = k,
          .b_count = 1,
          .element_bytes = 2,
          .instruction = MatmulProblem::Instruction::wgmma,
          .is_aligned_16 = true,
          .is_aligned_64 = k % 32 == 0,
          .b_is_k_major = true,
          .row_alignment = 16,
          .col_alignment = 16,
          .multiprocessors = 132,
          .shared_bytes = 227 << 10};
}

void print_plan() {
  constexpr size_t kConfigs = 20;
  constexpr auto kLayers = std::to_array<std::array<int, 2>>(
      {{6144, 4096}, {4096, 4096}, {11008, 4096}, {4096, 14336}, {3072, 768}, {768, 3072}, {5000, 2008}});
  for (const auto [n, k] : kLayers)
    for (const int m : {48, 128, 200, 512, 777, 1024, 1500, 2048, 4096}) {
      const MatmulProblem problem = problem_of(m, n, k);
      std::vector<Config> configs = wgmma_configs(problem);
      std::ranges::sort(configs, {}, [&](const Config& config) { return wgmma_cycles(problem, config); });
      configs.resize(std::min(configs.size(), kConfigs));
      for (const Config& each : configs)
        fmt::print("{},{},{},{},{},{},{},{},{}\n", m, n, k, each.tile_rows, each.tile_cols, each.tile_depth,
                   each.splits, each.warps, each.cluster);
    }
}

struct Sweep {
  MatmulProblem problem;
  std::vector<std::pair<Config, double>> times;
};

/// Empty if any line after the first is not ten positive numbers.
std::vector<Sweep> read_sweeps(const char* path) {
  std::vector<Sweep> sweeps;
  std::ifstream file(path);
  std::string line;
  for (std::getline(file, line); std::getline(file, line);) {
    int m = 0, n = 0, k = 0;
    Config config;
    double time = 0;
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): a field that is not read stays 0
    std::sscanf(line.c_str(), "%d,%d,%d,%d,%d,%d,%d,%d,%d,%lf", &m, &n, &k, &config.tile_rows, &config.tile_cols,
                &config.tile_depth, &config.splits, &config.warps, &config.cluster, &time);
    if (std::min({m, n, k, config.tile_rows, config.tile_cols, config.splits}) <= 0 || time <= 0) return {};
    if (sweeps.empty() || sweeps.back().problem != problem_of(m, n, k)) sweeps.push_back({problem_of(m, n, k)});
    sweeps.back().times.emplace_back(config, time);
  }
  return sweeps;
}

/// How much longer than the fastest config the chosen one takes, as a logarithm. With `softness`, every config has a
/// share that falls with its estimate, which gives the fit a slope to follow.
double regret(const Sweep& sweep, const WgmmaCosts& costs, double softness) {
  std::vector<double> estimates;
  double fastest = HUGE_VAL;
  for (const auto& [config, time] : sweep.times) {
    estimates.push_back(std::log(wgmma_cycles(sweep.problem, config, costs)));
    fastest = std::min(fastest, time);
  }
  const double least = std::ranges::min(estimates);
  double total = 0, shares = 0;
  for (size_t i = 0; i < estimates.size(); ++i) {
    const double share = std::exp((least - estimates[i]) / softness);
    total += share * std::log(sweep.times[i].second / fastest);
    shares += share;
  }
  return total / shares;
}

double mean_regret(const std::vector<Sweep>& sweeps, const WgmmaCosts& costs, double softness) {
  double total = 0;
  for (const Sweep& sweep : sweeps) total += regret(sweep, costs, softness);
  return total / static_cast<double>(sweeps.size());
}

/// Changes one cost at a time, for as long as that gains enough not to be noise.
WgmmaCosts fit(const std::vector<Sweep>& sweeps, WgmmaCosts costs) {
  constexpr double kSoftness = 0.01, kLeastGain = 1e-3;
  double best = mean_regret(sweeps, costs, kSoftness);
  for (bool has_gained = true; std::exchange(has_gained, false);)
    for (const auto field : kFields)
      for (const double factor : {0.5, 0.7, 0.85, 1.15, 1.4, 2.0}) {
        WgmmaCosts trial = costs;
        trial.*field = std::stod(fmt::format("{:.2g}", trial.*field * factor));
        if (const double loss = mean_regret(sweeps, trial, kSoftness); loss < best - kLeastGain) {
          best = loss;
          costs = trial;
          has_gained = true;
        }
      }
  return costs;
}

std::string report(const char* name, const std::vector<Sweep>& sweeps, const WgmmaCosts& costs) {
  constexpr double kHard = 1e-9;
  double worst = 0;
  for (const Sweep& sweep : sweeps) worst = std::max(worst, regret(sweep, costs, kHard));
  std::vector<double> values;
  for (const auto field : kFields) values.push_back(costs.*field);
  std::string text = fmt::format("{{{}}}", fmt::join(values, ", "));
  fmt::print("{} {}: its picks take {:.3f} times the fastest as a mean, and {:.3f} at most\n", name, text,
             std::exp(mean_regret(sweeps, costs, kHard)), std::exp(worst));
  return text;
}

}  // namespace
}  // namespace tw::kernels

int main(int count, char** arguments) try {
  using namespace tw::kernels;
  if (count != 2) return fmt::print(stderr, "{}", kUsage), 2;
  if (std::string_view(arguments[1]) == "--plan") return print_plan(), 0;
  const std::vector<Sweep> sweeps = read_sweeps(arguments[1]);
  if (sweeps.empty())
    return fmt::print(stderr, "error: {} is not a file from time_tiles.py\n{}", arguments[1], kUsage), 2;
  const std::string current = report("library", sweeps, kWgmmaCosts);
  return report("fitted ", sweeps, fit(sweeps, kWgmmaCosts)) == current ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 2;
}
