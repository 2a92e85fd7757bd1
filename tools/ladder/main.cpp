// Checks each step of the ladder. On `sim` it counts their accesses, and on a GPU it times them beside cuBLAS.
#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <random>

#include "tools/ladder/cublas.h"
#include "tools/ladder/steps.h"

namespace tw::ladder {
namespace {

constexpr const char* kUsage = "usage: tw-ladder [--device D] [--report] [M N K]...\n  each size is from 1 to 32768\n";

struct Problem {
  Problem(const Device& device, int64_t m, int64_t n, int64_t k)
      : m(m),
        n(n),
        k(k),
        host_a(device.allocate_host<float>(m * k)),
        host_b(device.allocate_host<float>(k * n)),
        host_c(device.allocate_host<float>(m * n)),
        a(device.allocate<float>(m * k)),
        b(device.allocate<float>(k * n)),
        c(device.allocate<float>(m * n)) {
    std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed): every run has the same inputs
    for (const Buffer<float>& input : {host_a, host_b})
      for (float& value : std::span(input.data(), input.size()))
        value = std::uniform_real_distribution<float>(-1, 1)(random);
  }

  void compute(const Multiply& multiply) const { multiply(c.view(m, n), a.view(m, k), b.view(n, k).transposed()); }

  void end_to_end(const Stream& stream, const Multiply& multiply) const {
    a.copy_from(host_a, stream);
    b.copy_from(host_b, stream);
    compute(multiply);
    host_c.copy_from(c, stream);
  }

  std::vector<float> result_of(const Stream& stream, const Multiply& multiply) const {
    stream.fill_bytes(c.data(), 0xff, c.bytes());  // NaN
    end_to_end(stream, multiply);
    return c.download(stream);
  }

  int64_t m, n, k;
  Buffer<float> host_a, host_b, host_c, a, b, c;
};

void multiply_on_host(TensorRef<float, 2> c, TensorRef<const float, 2> a, TensorRef<const float, 2> b) {
  const int64_t n = c.size(1), depth = a.size(1);
  for (int64_t i = 0; i < c.size(0) * n; ++i) {
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k) sum += double{a.data()[i / n * depth + k]} * b.data()[i % n * depth + k];
    c.data()[i] = static_cast<float>(sum);
  }
}

/// The largest difference, as a share of an element's usual size.
double error_of(const std::vector<float>& result, const std::vector<float>& expected, int64_t k) {
  double largest = 0;
  for (size_t i = 0; i < result.size(); ++i)
    largest = std::isnan(result[i]) ? INFINITY : std::max<double>(largest, std::abs(result[i] - expected[i]));
  return largest / (std::sqrt(k) / 3);
}

/// Each addition in f32 rounds at random, and tf32 drops up to 2^-10 of each operand.
double tolerance_of(const Step& step, int64_t k) {
  return 0x1p-20 * std::sqrt(k) + (step.precision == tf32 ? 0x1p-7 : 0);
}

std::string times_of(const Stream& stream, const Problem& problem, const Multiply& multiply) {
  const double alone = benchmark(stream, [&] { problem.compute(multiply); }).median();
  const double whole = benchmark(stream, [&] { problem.end_to_end(stream, multiply); }).median();
  return fmt::format("{:14.3f}{:10.1f}{:16.3f}", alone,
                     2e-9 * static_cast<double>(problem.m * problem.n * problem.k) / alone, whole);
}

/// Gives whether every step is right.
bool climb(const Stream& stream, const Problem& problem, const Multiply& reference, bool reports) {
  const DeviceInfo& device = stream.device().info();
  const bool is_sim = !device.is_gpu && device.compute_capability != 0;
  const std::vector<float> expected = problem.result_of(stream, reference);
  fmt::print("\n{} x {} x {} on {}, against {}\n{:16}{:>10}{:>11}", problem.m, problem.n, problem.k, device.name,
             device.is_gpu ? "cuBLAS" : "float64", "step", "error", "tolerance");
  if (is_sim) fmt::print("{:>14}{:>16}{:>15}{:>14}", "sectors read", "bank conflicts", "bytes awaited", "shared loads");
  if (device.is_gpu)
    fmt::print("{:>14}{:>10}{:>16}\n{:37}{}", "compute, ms", "TFLOP/s", "end to end, ms", "cuBLAS",
               times_of(stream, problem, reference));
  fmt::print("\n");

  bool all_right = true;
  for (const Step& step : steps()) {
    const Multiply multiply = [&](auto c, auto a, auto b) { step.launch(stream, c, a, b); };
    const sim::AccessRecorder recorder;
    const double error = error_of(problem.result_of(stream, multiply), expected, problem.k),
                 tolerance = tolerance_of(step, problem.k);
    const Counts counts = counts_of(recorder.report());
    std::string row = fmt::format("{:16}{:10.1e}{:11.1e}", step.name, error, tolerance);
    if (is_sim)
      row += fmt::format("{:14}{:16}{:15}{:14}", counts.sectors, counts.bank_conflicts, counts.awaited_bytes,
                         counts.shared_loads);
    if (device.is_gpu) row += times_of(stream, problem, multiply);
    fmt::print("{}{}\n", row, error <= tolerance ? "" : "  WRONG");
    if (is_sim && reports) fmt::print("\n{}\n", to_string(recorder.report()));
    all_right &= error <= tolerance;
  }
  return all_right;
}

int run(std::span<char*> words) {
  std::string name = "auto";
  bool reports = false;
  std::vector<int64_t> sizes;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    if (word == "--help") return std::fputs(kUsage, stdout), 0;
    if (word == "--report") {
      reports = true;
    } else if (word == "--device" && i + 1 < words.size()) {
      name = words[++i];
    } else {
      int64_t& size = sizes.emplace_back();
      if (std::from_chars(word.begin(), word.end(), size).ptr != word.end() || size < 1 || size > 32768)
        return std::fputs(kUsage, stderr), 2;
    }
  }
  if (sizes.size() % 3 != 0) return std::fputs(kUsage, stderr), 2;

  const Device device = Device::open(name);
  const Stream stream(device);
  const bool is_gpu = device.info().is_gpu;
  if (sizes.empty())
    sizes = is_gpu ? std::vector<int64_t>{4096, 4096, 4096, 1000, 1500, 700, 1023, 1025, 999}
                   : std::vector<int64_t>{128, 128, 96, 75, 41, 35};
  const Multiply reference = is_gpu ? open_cublas(stream) : multiply_on_host;
  bool all_right = true;
  for (size_t i = 0; i < sizes.size(); i += 3)
    all_right &= climb(stream, {device, sizes[i], sizes[i + 1], sizes[i + 2]}, reference, reports);
  return all_right ? 0 : 1;
}

}  // namespace
}  // namespace tw::ladder

int main(int argc, char** argv) try {
  return tw::ladder::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fflush(stdout);
  std::fprintf(stderr, "tw-ladder: %s\n", error.what());
  return 1;
}
