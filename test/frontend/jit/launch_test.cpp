// Arguments, grids and options.
#include <fmt/format.h>

#include "test/runtime/support.h"
#include "test/support/devices.h"

using namespace tw::test;

namespace {

/// The attributes of each argument in the `tile` IR.
std::vector<std::string> facts_of(const tw::CompiledKernel& compiled) {
  std::string text = compiled.text(tw::Stage::tile);
  text = text.substr(text.find("func.func"));
  text = text.substr(0, text.find('\n'));
  std::vector<std::string> assumptions;
  for (size_t at = text.find("%arg"); at != std::string::npos;) {
    const size_t next = text.find("%arg", at + 1);
    assumptions.push_back(text.substr(at, next - at));
    at = next;
  }
  return assumptions;
}

}  // namespace

TEST_CASE("lengths and alignments that differ in their facts are each right") {
  const tw::Device device = GENERATE(from_range(devices()));
  const tw::Kernel kernel("add_one", add_one);
  const auto in = device.upload(count_from(0, 600));
  for (const size_t offset : {0, 1}) {
    for (const size_t n : {1, 16, 17, 512, 0, 8}) {
      const auto out = device.allocate<float>(600);
      kernel.launch(device, {1}, out.narrow(offset), in.narrow(offset), n, 512);
      std::vector<float> expected(600);
      std::iota(&expected[offset], &expected[offset + n], static_cast<float>(offset + 1));
      CHECK(out.download() == expected);
    }
  }
  CHECK(kernel.compile_counts().traces == 1);
  CHECK(variants(kernel) == 6);
}

TEST_CASE("the signature states what is true of the arguments") {
  const auto buffer = tw::Device::open("interp").allocate<float>(256);
  const tw::Kernel kernel("facts",
                          [](tw::View<float, 2> out, tw::Ptr<const float> in, tw::Ptr<const float>, tw::Index n) {
                            out.store({0, 0}, tw::load(in + out.size(0) + out.size(1) + n));
                          });
  const auto matrix = buffer.view({3, 8}, {20, 1});
  const std::string small = "array<i64: 0, 2147483647>";

  auto assumptions = facts_of(kernel.compile("interp", matrix, buffer.narrow(48), buffer.narrow(49), 32));
  REQUIRE(assumptions.size() == 8);
  CHECK_THAT(assumptions[0], Contains("divisor = 16") && Contains("alias = 0"));
  CHECK_THAT(assumptions[1], !Contains("divisor") && Contains(small));
  CHECK_THAT(assumptions[2], Contains("divisor = 8"));
  CHECK_THAT(assumptions[3], Contains("divisor = 4"));
  CHECK_THAT(assumptions[4], Contains("array<i64: 1, 1>"));
  CHECK_THAT(assumptions[5], Contains("divisor = 16") && Contains("alias = 5"));
  CHECK_THAT(assumptions[6], !Contains("divisor") && Contains("alias = 6"));

  assumptions = facts_of(kernel.compile("interp", matrix, buffer.narrow(48), buffer.narrow(47), int64_t{1} << 31));
  CHECK_THAT(assumptions[6], Contains("alias = 0"));
  CHECK_THAT(assumptions[5], Contains("alias = 5"));
  CHECK_THAT(assumptions[1], Contains(small));
  CHECK_THAT(assumptions[7], !Contains(small));

  assumptions = facts_of(kernel.compile("interp", matrix, nullptr, buffer.data(), tw::unspecialized(-32)));
  CHECK_THAT(assumptions[6], Contains("alias = 0"));
  CHECK_THAT(assumptions[1], Contains(small));
  CHECK_THAT(assumptions[7], !Contains("divisor") && !Contains("range"));
}

TEST_CASE("scalars of every width arrive whole") {
  const tw::Device device = GENERATE(from_range(devices()));
  const tw::Kernel kernel(
      "scalars", [](tw::Ptr<double> out, tw::Scalar<tw::f16> a, tw::Scalar<bool> b, tw::Scalar<int8_t> c, tw::Index d,
                    tw::Scalar<tw::bf16> e, tw::Scalar<uint16_t> f, tw::Scalar<double> g) {
        int at = 0;
        const auto put = [&](const auto&... values) { (tw::store(out + at++, tw::cast<double>(values)), ...); };
        put(a, b, c, d, e, f, g);
      });
  const auto out = device.allocate<double>(7);
  kernel.launch(device, {1}, out, 1.5, true, -16, -(int64_t{1} << 40), tw::bf16(-3), 65535, 0.1);
  CHECK(out.download() == std::vector<double>{1.5, 1, -16, -0x1p40, -3, 65535, 0.1});
}

TEST_CASE("an argument that does not fit is refused, with the line of the launch") {
  const auto device = tw::Device::open("interp");
  const tw::Kernel kernel("fit", [](tw::Scalar<uint8_t>, tw::Index, tw::Scalar<tw::f16>, tw::Ptr<float>) {});
  const std::string here = fmt::format("launch_test.cpp:{}: error: kernel 'fit': argument 1 is 256", __LINE__ + 1);
  CHECK_THROWS_WITH(kernel.launch(device, {1}, 256, 0, 0, nullptr), Contains(here));
  CHECK_THROWS_WITH(kernel.launch(device, {1}, -1, 0, 0, nullptr), Contains("type u8"));
  CHECK_THROWS_WITH(kernel.launch(device, {1}, 0, SIZE_MAX, 0, nullptr), Contains("argument 2"));
  CHECK_THROWS_WITH(kernel.launch(device, {1}, 0, 0, -1e9, nullptr), Contains("argument 3"));
  CHECK_THROWS_WITH(kernel.launch(device, {1}, 0, 0, 1e-8, nullptr), Contains("argument 3"));
  CHECK_THROWS_WITH(kernel.launch(device, {1}, 0, 0, 0, reinterpret_cast<float*>(0x1002)), Contains("not aligned"));
  CHECK_NOTHROW(kernel.launch(device, {1}, 255, INT64_MIN, -INFINITY, nullptr));
}

TEST_CASE("an empty grid does nothing, and one that a GPU would cut is refused") {
  const tw::Device device = GENERATE(from_range(devices()));
  const tw::Kernel kernel("mark", [](tw::Ptr<int> out) { tw::store(out, 1); });
  const auto out = device.allocate<int>(1);
  kernel.launch(device, {0}, out);
  kernel.launch(device, {5, 1, 0}, out);
  CHECK_THROWS_WITH(kernel.launch(device, {1, 70'000}, out), Contains("too large"));
  CHECK_THROWS_WITH(kernel.launch(device, {int64_t{1} << 32}, out), Contains("too large"));
  CHECK_THROWS_WITH(kernel.launch(device, {-1}, out), Contains("negative"));
  CHECK(out.download()[0] == 0);
}

TEST_CASE("a launch's options override the kernel's, field by field") {
  const tw::Kernel kernel("add_one", add_one, {.warps = 2, .fast_math = true});
  CHECK_THAT(kernel.compile("interp", {.stages = 5, .fma = false}, nullptr, nullptr, 1, 8).text(tw::Stage::tile),
             Contains("warps = 2") && Contains("stages = 5") && Contains("fast_math") && Contains("no_fma"));
  CHECK_THAT(kernel.compile("interp", {.cluster = 2, .tma = false}, nullptr, nullptr, 1, 8).text(tw::Stage::tile),
             Contains("tile.cluster = 2") && Contains("tile.tma = 0") && !Contains("tile.persistent"));
  CHECK(kernel.compile("sm_80", {.warps = 8}, nullptr, nullptr, 1, 8).threads() == 256);
  CHECK_THAT(kernel.compile("sm_90a", {.dependent_launch = true}, nullptr, nullptr, 1, 8).text(tw::Stage::ptx),
             Contains("griddepcontrol.wait"));

  CHECK_THROWS_WITH(tw::Kernel("add_one", add_one, {.warps = 0}),
                    Contains("launch_test.cpp:") && Contains("warps is 0"));
  CHECK_THROWS_WITH(kernel.launch(tw::Device::open("interp"), {1}, {.warps = 33}, nullptr, nullptr, 0, 8),
                    Contains("1 to 32"));
}

TEST_CASE("a compiled kernel gives each stage, with no GPU") {
  const auto compiled = tw::Kernel("add one; }\n", add_one).compile("sm_80", nullptr, nullptr, 16, 128);
  CHECK_THAT(compiled.text(tw::Stage::tile), Contains("tile.load"));
  CHECK_THAT(compiled.text(tw::Stage::tgpu), Contains("tgpu."));
  CHECK_THAT(compiled.text(tw::Stage::llvm), Contains("nvvm"));
  CHECK_THAT(compiled.text(tw::Stage::ptx), Contains(".entry add_one____(") && Contains(".target sm_80"));
  CHECK_FALSE(compiled.resources());
  CHECK_THROWS_WITH(tw::Kernel("add_one", add_one).compile("sm_1", nullptr, nullptr, 16, 128), Contains("sm_1"));
}
