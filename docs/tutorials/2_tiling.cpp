// Tutorial 2: tiling and autotuning. 2_tiling.md is the text.
#include <tilewright/access_report.h>
#include <tilewright/tilewright.h>

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <vector>

struct Tiling {
  int rows, cols;
};

void transpose(tw::View<int, 2> out, tw::View<const int, 2> in, Tiling tile) {
  auto row = tw::program_id(1) * tile.rows, col = tw::program_id(0) * tile.cols;
  out.store({col, row}, tw::transpose(in.load({row, col}, {tile.rows, tile.cols})));
}

/// A matrix whose elements count up from 0, and room for its transpose.
struct Problem {
  Problem(const tw::Device& device, int rows, int cols) : rows(rows), cols(cols) {
    std::vector<int> values(static_cast<std::size_t>(rows) * cols);
    std::iota(values.begin(), values.end(), 0);
    in = device.upload(values);
    out = device.allocate<int>(values.size());
  }

  tw::Grid grid(Tiling tile) const { return {tw::ceil_div(cols, tile.cols), tw::ceil_div(rows, tile.rows)}; }

  bool is_right() const {
    const std::vector<int> values = out.download();
    for (int i = 0; i < rows * cols; ++i)
      if (values[i] != i % rows * cols + i / rows) return false;
    return true;
  }

  int rows, cols;
  tw::Buffer<int> in, out;
};

const tw::Kernel kernel("transpose", transpose);

/// Prints how much of what moves to and from global memory was asked for, and gives the lesser share.
double count_sectors(Tiling tile) {
  const tw::Device sim = tw::Device::open("sim");
  const Problem problem(sim, 256, 256);
  const tw::sim::AccessRecorder recorder;
  kernel.launch(sim, problem.grid(tile), problem.out.view(256, 256), problem.in.view(256, 256), tile);
  double loaded = 0, stored = 0;
  for (const tw::sim::LineAccesses& line : recorder.report().lines)
    (line.kind == tw::sim::AccessKind::GlobalLoad ? loaded : stored) += 32.0 * static_cast<double>(line.sectors);
  const double asked = static_cast<double>(problem.in.bytes());
  std::printf("%3d x %-3d %7.0f%% %7.0f%%\n", tile.rows, tile.cols, 100 * asked / loaded, 100 * asked / stored);
  return asked / std::max(loaded, stored);
}

bool tune() {
  const tw::Device device = tw::Device::open("auto");
  const int rows = device.info().is_gpu ? 8192 : 72, cols = device.info().is_gpu ? 8000 : 100;
  const Problem problem(device, rows, cols);
  const auto out = problem.out.view(cols, rows), in = problem.in.view(rows, cols);

  const auto configs = tw::all_configs<Tiling>({{2, 16, 64}, {16, 64}}, /*warps=*/{4});
  const tw::Autotuner tuner(kernel, configs, {.milliseconds = 5});
  const auto grid = [&](Tiling tile) { return problem.grid(tile); };
  const tw::Tuning<Tiling> tuning = tuner.tune(device, {tw::bucket(rows), tw::bucket(cols)}, grid, out, in);
  tuner.launch(device, {tw::bucket(rows), tw::bucket(cols)}, grid, out, in);

  std::printf("\nOn %s%s:\n", device.info().model.c_str(), device.info().is_gpu ? "" : ", whose times are not a GPU's");
  for (const tw::Trial& trial : tuning.trials)
    std::printf("%-18s %8.3f ms %s\n", trial.config.c_str(), trial.milliseconds.value_or(0), trial.problem.c_str());
  std::printf("chosen: %d x %d\n", tuning.best.value.rows, tuning.best.value.cols);
  return problem.is_right();
}

int main() {
  std::printf("tile         loads   stores\n");
  bool right = count_sectors({1, 256}) == 0.125;
  right &= count_sectors({256, 1}) == 0.125;
  right &= count_sectors({4, 64}) == 0.5;
  right &= count_sectors({32, 32}) == 1;
  return tune() && right ? 0 : 1;
}
