// ptxas takes every kernel that `tw` knows by name, at the sizes that use the most registers, and spills nothing.
#include <fmt/ranges.h>

#include <catch2/catch.hpp>
#include <map>

#include "test/support/ptxas.h"
#include "tools/tw/library.h"

namespace tw::test {
namespace {

using Assignments = std::vector<std::string>;

/// Beside each kernel's defaults.
const std::multimap<std::string, Assignments> kLargest = {
    {"relu_add", {"n=1000001", "dtype=bf16"}},
    {"transpose", {"rows=8191", "cols=8191", "dtype=f16"}},
    {"softmax", {"cols=32768", "dtype=bf16"}},
    {"softmax", {"cols=32767"}},
    {"softmax", {"cols=50257", "dtype=f16"}},
    {"layer_norm", {"cols=16384", "dtype=bf16"}},
    {"layer_norm", {"cols=16383"}},
    {"layer_norm", {"cols=32768", "dtype=bf16"}},
    {"layer_norm", {"cols=131072", "dtype=bf16"}},
    {"layer_norm", {"cols=50257", "dtype=f16"}},
    {"masked_mean", {"cols=50257", "dtype=bf16"}},
    {"cumsum", {"cols=5120"}},
    {"cumsum", {"cols=50257", "dtype=bf16"}},
    {"attention", {"n=4096", "head_size=64", "causal=0"}},
    {"attention", {"n=4096", "head_size=80"}},
    {"attention", {"n=4096", "head_size=128", "window=1000"}},
    {"attention", {"n=4096", "head_size=128", "causal=0"}},
    {"attention", {"n=4096", "head_size=256"}},
    {"attention", {"n=4096", "head_size=128", "dtype=f32"}},
    {"attention_backward", {"n=4096", "head_size=64", "causal=0"}},
    {"matmul", {"m=4096", "n=4096", "k=4096"}},
    {"matmul", {"m=1500", "n=1500", "k=2008", "dtype=f16"}},
    {"matmul", {"m=4095", "n=4095", "k=4095"}},
    {"matmul", {"m=4095", "n=4095", "k=4095", "dtype=f32"}},
    {"matmul", {"m=4096", "n=4099", "k=4096", "dtype=tf32"}},
    {"matmul", {"m=200", "n=136", "k=72", "dtype=f32"}},
    {"matmul", {"m=16", "n=8192", "k=8192"}},
    {"matmul", {"m=4096", "n=4096", "k=4096", "dtype=tf32"}},
    {"matmul", {"m=4096", "n=4096", "k=4096", "dtype=f32"}},
};

}  // namespace

TEST_CASE("no library kernel spills", "[ptxas]") {
  std::multimap<std::string, Assignments> cases = kLargest;
  for (const cli::LibraryKernel& kernel : cli::library()) cases.emplace(kernel.name, Assignments());
  for (const auto& [name, assignments] : cases)
    for (const char* target : {"sm_80", "sm_90a", "sm_120"}) {
      INFO(fmt::format("{} {} for {}", name, fmt::join(assignments, " "), target));
      const cli::LibraryKernel& kernel = cli::find_kernel(name);
      const std::string ptx = cli::compile(kernel, cli::parse_settings(kernel, assignments), target).text(Stage::ptx);
      CHECK(stack_bytes(ptx, target) == 0);
    }
}

}  // namespace tw::test
