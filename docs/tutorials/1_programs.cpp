// Tutorial 1: programs, masks and fusion. 1_programs.md is the text.
#include <tilewright/access_report.h>
#include <tilewright/tilewright.h>

#include <algorithm>
#include <cstdio>
#include <vector>

constexpr int kBlock = 1024;

void add(tw::Ptr<float> out, tw::Ptr<const float> x, tw::Ptr<const float> y, tw::Index n) {
  auto i = tw::program_id(0) * kBlock + tw::arange(kBlock);
  tw::store(out + i, tw::load(x + i, i < n) + tw::load(y + i, i < n), i < n);
}

void relu(tw::Ptr<float> out, tw::Ptr<const float> x, tw::Index n) {
  auto i = tw::program_id(0) * kBlock + tw::arange(kBlock);
  tw::store(out + i, tw::maximum(tw::load(x + i, i < n), 0), i < n);
}

void add_relu(tw::Ptr<float> out, tw::Ptr<const float> x, tw::Ptr<const float> y, tw::Index n) {
  auto i = tw::program_id(0) * kBlock + tw::arange(kBlock);
  auto sum = tw::load(x + i, i < n) + tw::load(y + i, i < n);
  tw::store(out + i, tw::maximum(sum, 0), i < n);
}

void unmasked_relu(tw::Ptr<float> out, tw::Ptr<const float> x) {
  auto i = tw::program_id(0) * kBlock + tw::arange(kBlock);
  tw::store(out + i, tw::maximum(tw::load(x + i), 0));
}

/// The arrays of `max(x + y, 0)` on one device, and the two ways to compute it.
struct Problem {
  Problem(const tw::Device& device, int n) : device(device), n(n) {
    std::vector<float> values(n);
    for (int i = 0; i < n; ++i) values[i] = static_cast<float>(i % 7 - 3);
    x = device.upload(values);
    y = device.upload(std::vector<float>(n, 1));
    sum = device.allocate<float>(n);
    out = device.allocate<float>(n);
  }

  void run(bool fused) const {
    static const tw::Kernel add_kernel("add", add);
    static const tw::Kernel relu_kernel("relu", relu);
    static const tw::Kernel fused_kernel("add_relu", add_relu);
    const tw::Grid grid(tw::ceil_div(n, kBlock));
    if (fused) {
      fused_kernel.launch(device, grid, out, x, y, n);
    } else {
      add_kernel.launch(device, grid, sum, x, y, n);
      relu_kernel.launch(device, grid, out, sum, n);
    }
  }

  bool is_right() const {
    const std::vector<float> values = out.download();
    for (int i = 0; i < n; ++i)
      if (values[i] != static_cast<float>(std::max(i % 7 - 2, 0))) return false;
    return true;
  }

  tw::Device device;
  int n;
  tw::Buffer<float> x, y, sum, out;
};

bool a_missing_mask_is_caught() {
  const Problem problem(tw::Device::open("interp"), 1500);
  try {
    tw::Kernel("unmasked_relu", unmasked_relu).launch(problem.device, {2}, problem.out, problem.x);
  } catch (const tw::DeviceError& error) {
    std::printf("Without a mask:\n%s\n\n", error.what());
    return true;
  }
  return false;
}

double counted_bytes_per_element(bool fused) {
  const Problem problem(tw::Device::open("sim"), 5000);
  const tw::sim::AccessRecorder recorder;
  problem.run(fused);
  double bytes = 0;
  for (const tw::sim::LineAccesses& line : recorder.report().lines) bytes += 32.0 * static_cast<double>(line.sectors);
  return bytes / problem.n;
}

int main() {
  bool right = a_missing_mask_is_caught();
  const tw::Device device = tw::Device::open("auto");
  const bool is_gpu = device.info().is_gpu;
  std::printf("bytes per element: modelled  counted%s\n", is_gpu ? "        ms     GB/s" : "");
  for (const bool fused : {false, true}) {
    const Problem problem(device, is_gpu ? 100'000'007 : 10'007);
    problem.run(fused);
    const double modelled = sizeof(float) * (fused ? 3 : 5), counted = counted_bytes_per_element(fused);
    right = right && problem.is_right() && counted == modelled;
    std::printf("%-18s %8.0f %8.0f", fused ? "one kernel" : "two kernels", modelled, counted);
    if (is_gpu) {
      const double milliseconds = tw::benchmark(device, [&] { problem.run(fused); }).median();
      std::printf(" %9.3f %8.0f", milliseconds, modelled * problem.n / milliseconds / 1e6);
    }
    std::printf("\n");
  }
  return right ? 0 : 1;
}
