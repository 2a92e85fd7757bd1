// How the time from a C++ function to PTX grows with the number of times that its body is unrolled.
#include <fmt/format.h>
#include <tilewright/tilewright.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <ctime>

namespace {

constexpr int kWidth = 256, kRuns = 3;
constexpr double kMostRatio = 15;

using Body = void (*)(tw::Ptr<float>, tw::Ptr<const float>, tw::Index, int);

void arithmetic(tw::Ptr<float> out, tw::Ptr<const float> in, tw::Index /*n*/, int copies) {
  auto i = tw::arange(kWidth);
  auto x = tw::load(in + i);
  for (int copy = 0; copy < copies; ++copy) x = x * x + static_cast<float>(copy);
  tw::store(out + i, x);
}

void masked_loads(tw::Ptr<float> out, tw::Ptr<const float> in, tw::Index n, int copies) {
  auto i = tw::arange(kWidth);
  auto total = tw::zeros<float>({kWidth});
  for (int copy = 0; copy < copies; ++copy) total += tw::load(in + copy * n + i, i < n);
  tw::store(out + i, total);
}

void loads_and_stores(tw::Ptr<float> out, tw::Ptr<const float> in, tw::Index /*n*/, int copies) {
  auto i = tw::arange(kWidth);
  for (int copy = 0; copy < copies; ++copy) tw::store(out + copy * kWidth + i, tw::load(in + copy * kWidth + i) + 1);
}

void reductions(tw::Ptr<float> out, tw::Ptr<const float> in, tw::Index /*n*/, int copies) {
  auto i = tw::arange(kWidth);
  auto x = tw::load(in + i);
  for (int copy = 0; copy < copies; ++copy) x -= tw::sum(x);
  tw::store(out + i, x);
}

/// Processor time, which a busy machine disturbs less; the least of a few runs.
double milliseconds_to_ptx(Body body, int copies) {
  double least = INFINITY;
  for (int run = 0; run < kRuns; ++run) {
    const std::clock_t start = std::clock();
    tw::Kernel("unrolled", body).compile("sm_90a", nullptr, nullptr, kWidth, copies);
    least = std::min(least, 1000.0 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
  return least;
}

}  // namespace

int main() try {
  setenv("TW_CACHE_SIZE", "0", 1);
  fmt::print("{:<18}{:>12}{:>12}{:>8}\n", "ms to PTX", "100 copies", "1,000", "ratio");
  double worst = 0;
  for (const auto& [name, body] : {std::pair<const char*, Body>{"arithmetic", arithmetic},
                                   {"masked loads", masked_loads},
                                   {"loads and stores", loads_and_stores},
                                   {"reductions", reductions}}) {
    const double few = milliseconds_to_ptx(body, 100), many = milliseconds_to_ptx(body, 1000);
    fmt::print("{:<18}{:>12.1f}{:>12.1f}{:>8.1f}\n", name, few, many, many / few);
    worst = std::max(worst, many / few);
  }
  fmt::print("The worst ratio is {:.1f}; the limit is {}.\n", worst, kMostRatio);
  return worst <= kMostRatio ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "tw-unroll: %s\n", error.what());
  return 1;
}
