// Every kernel of the registry, against its reference.
#include <fmt/ranges.h>

#include <set>

#include "test/support/devices.h"
#include "tools/tw/library.h"
#include "tools/tw/registry/values.h"

namespace tw::cli {
namespace {

using Assignments = std::vector<std::string>;
using Catch::Contains;

Comparison run(const LibraryKernel& kernel, const Assignments& assignments, const Device& device) {
  const Workload workload = prepare(kernel, parse_settings(kernel, assignments), device);
  workload.launch(device);
  return workload.check();
}

void expect_right(const LibraryKernel& kernel, const Assignments& assignments, const Device& device) {
  INFO(fmt::format("{} {} on {}", kernel.name, fmt::join(assignments, " "), device.name()));
  const Comparison result = run(kernel, assignments, device);
  CHECK(result.checked > 0);
  CHECK(result.first_wrong.empty());
}

/// Small sizes that fill no tile, and then `last`.
Assignments small(const LibraryKernel& kernel, const std::string& last) {
  static const std::set<std::string> kShrunk = {"rows", "cols", "m", "n", "tokens", "positions"};
  Assignments assignments;
  for (const Setting& setting : kernel.defaults.problem)
    if (kShrunk.contains(setting.name))
      assignments.push_back(fmt::format("{}={}", setting.name, 21 + 2 * assignments.size()));
  assignments.push_back(last);
  return assignments;
}

}  // namespace

TEST_CASE("every kernel is right with its default settings", "[large]") {
  test::on_each_device([](const Device& device) {
    for (const LibraryKernel& kernel : library()) expect_right(kernel, {}, device);
  });
}

TEST_CASE("every kernel is right with each dtype and each other choice") {
  const Device device = Device::open("interp");
  for (const LibraryKernel& kernel : library())
    for (const Setting& setting : kernel.defaults.problem)
      for (const std::string& choice : setting.choices)
        expect_right(kernel, small(kernel, setting.name + "=" + choice), device);
}

TEST_CASE("the other forms of a problem are right too") {
  const auto [name, assignments] = GENERATE(table<std::string, Assignments>({
      {"matmul", {"m=5", "n=7", "k=9", "batch=3"}},
      {"grouped_matmul", {"m=5", "n=7", "k=9", "groups=7"}},
      {"linear", {"m=2", "n=70", "dtype=f16"}},
      {"quantized_matmul", {"m=1", "n=7", "k=256", "format=q4_k"}},
      {"attention", {"n=40", "head_size=16", "causal=0", "window=7"}},
      {"paged_attention", {"n=40", "head_size=16", "page_size=3", "window=7"}},
      {"sample", {"temperature=0"}},
      {"sample", {"top_k=0", "top_p=0.02"}},
  }));
  expect_right(find_kernel(name), assignments, Device::open("interp"));
}

TEST_CASE("no reference accepts outputs that were never written") {
  for (const LibraryKernel& kernel : library()) {
    INFO(kernel.name);
    const Comparison result = prepare(kernel, kernel.defaults, Device::open("interp")).check();
    // write_cache changes a tenth of its cache.
    CHECK(result.wrong > result.checked * (kernel.name == "write_cache" ? 9 : 90) / 100);
  }
}

TEST_CASE("a size of 0 gives a right result or a clear error") {
  for (const LibraryKernel& kernel : library())
    for (const Setting& setting : kernel.defaults.problem) {
      if (setting.kind != Setting::Kind::whole_number) continue;
      INFO(kernel.name << " " << setting.name);
      try {
        const Comparison result = run(kernel, small(kernel, setting.name + "=0"), Device::open("interp"));
        CHECK(result.wrong == 0);
      } catch (const UsageError& error) {
        CHECK_THAT(error.what(), Contains(setting.name));
      } catch (const LaunchError& error) {
        CHECK_THAT(error.what(), Catch::StartsWith("tw::kernels::"));
      }
    }
}

TEST_CASE("a Config reaches the kernel") {
  const LibraryKernel& kernel = find_kernel("matmul");
  const auto ptx = [&](const std::string& hint) {
    return compile(kernel, parse_settings(kernel, {hint}), std::string(default_target().name)).text(Stage::ptx);
  };
  CHECK_THAT(ptx("tma=1"), Contains("cp.async.bulk.tensor"));
  CHECK_THAT(ptx("tma=0"), !Contains("cp.async.bulk.tensor"));
}

TEST_CASE("arguments that fit no overload are refused") {
  const Device device = Device::open("interp");
  const auto buffer = device.allocate<float>(6);
  const ArrayRef x{buffer.data(), DType::f32, {2, 3}, {3, 1}}, halves{buffer.data(), DType::f16, {2, 3}, {3, 1}};
  const auto& softmax = find_kernel("softmax").overloads;
  CHECK_THROWS_WITH(call(softmax, device, {{x, halves}}), "no overload of softmax takes (f32[2, 3], f16[2, 3])");
  CHECK_THROWS_WITH(call(softmax, device, {{x}}), Contains("no overload"));
  CHECK_THROWS_WITH(call(softmax, device, {{x, x}, {{"warps", "four"}}}), Contains("warps=four"));
  CHECK_THROWS_WITH(call(softmax, device, {{x, x}, {{"warp", 4}}}), "softmax has no setting 'warp'");
}

}  // namespace tw::cli
