#pragma once

#include <tilewright/device.h>

#include <functional>
#include <vector>

namespace tw {

struct BenchmarkOptions {
  /// About how long to measure for, the clearing of the cache included.
  double milliseconds = 100;
  int min_runs = 3;
  /// Clears the GPU's L2 cache before each run.
  bool cold_cache = true;
  /// Called before each run, outside the timed part.
  std::function<void()> before_each;
};

/// The times of a benchmark's runs, in milliseconds.
class TW_API Timing {
 public:
  explicit Timing(std::vector<double> runs);

  double median() const { return quantile(0.5); }
  /// 0 gives the fastest run and 1 the slowest; between runs it interpolates.
  double quantile(double fraction) const;
  /// From the fastest to the slowest.
  const std::vector<double>& runs() const { return runs_; }

 private:
  std::vector<double> runs_;
};

/// Times the work that `run` queues on `stream`, between GPU events. The first call, which may compile, is not timed.
/// On `sim` and `interp` the times are the host's, and say nothing of a GPU.
TW_API Timing benchmark(const Stream& stream, const std::function<void()>& run, const BenchmarkOptions& options = {});

}  // namespace tw
