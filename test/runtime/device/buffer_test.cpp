#include <tilewright/scratch.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "test/runtime/support.h"
#include "test/support/devices.h"

using namespace tw::test;

TEST_CASE("buffers start as zeros, and parts share their memory") {
  const tw::Device device = GENERATE(from_range(devices()));
  tw::Buffer<float> tail;
  {
    const auto whole = device.allocate<float>(6);
    whole.narrow(1, 2).upload({7, 8});
    CHECK(whole.download() == std::vector<float>{0, 7, 8, 0, 0, 0});
    tail = whole.narrow(2);
  }
  CHECK(tail.download() == std::vector<float>{8, 0, 0, 0});
  CHECK(device.upload(std::vector{true, false, true}).download() == std::vector{true, false, true});
  CHECK(device.allocate<int>(0).download().empty());
}

TEST_CASE("copies are ordered by streams and events") {
  const tw::Device device = GENERATE(from_range(devices()));
  const auto from = device.allocate_host<int>(1 << 20), to = device.allocate_host<int>(1 << 20);
  const auto between = device.allocate<int>(1 << 20);
  std::iota(from.data(), from.data() + from.size(), 0);
  const tw::Stream first = device.create_stream(), second = device.create_stream();
  const tw::Event start = first.record();
  between.copy_from(from, first);
  second.wait(first.record());
  to.copy_from(between, second);
  const tw::Event end = second.record();
  CHECK(end.milliseconds_since(start) > 0);
  CHECK(end.done());
  CHECK(std::equal(from.data(), from.data() + from.size(), to.data()));
}

TEST_CASE("sizes that do not fit are refused") {
  const auto device = tw::Device::open("interp");
  const auto buffer = device.allocate<float>(12);
  CHECK_THROWS_WITH(buffer.narrow(10, 3), Contains("narrow: cannot take 3 elements at offset 10 out of 12"));
  CHECK_THROWS_AS(buffer.narrow(13), tw::LaunchError);
  CHECK_THROWS_WITH(buffer.view(3, 5), Contains("reaches element 14 of a buffer of 12"));
  CHECK_THROWS_WITH(buffer.view({3}, {-1}), Contains("reaches element -2"));
  CHECK_THROWS_WITH(buffer.view(3, -4), Contains("negative"));
  CHECK_THROWS_WITH(buffer.view(int64_t{1} << 40, int64_t{1} << 40), Contains("larger than any memory"));
  CHECK_THROWS_WITH(buffer.view(3, 4).size(2), Contains("no dimension 2"));
  CHECK_THROWS_WITH(buffer.upload({1, 2}), Contains("2 elements into a buffer of 12"));
  CHECK_THROWS_AS(device.allocate<float>(-1), tw::LaunchError);
}

TEST_CASE("views are narrowed and transposed without moving data") {
  float data[24];
  const auto part = tw::view(data, 2, 3, 4).narrow(2, 1, 2).transposed();
  CHECK(part.data() == data + 1);
  CHECK(part.sizes() == std::array<int64_t, 3>{2, 2, 3});
  CHECK(part.strides() == std::array<int64_t, 3>{12, 1, 4});
}

TEST_CASE("a TensorRef is indexed as a View is") {
  float data[24];
  const auto view = tw::view(data, 2, 3, 4);
  CHECK((view.size(-1) == 4 && view.stride(-3) == 12));
  CHECK(view[1][2].data() == data + 20);
  const auto column = view.select(-1, 3);
  CHECK((column.data() == data + 3 && column.sizes() == std::array<int64_t, 2>{2, 3} &&
         column.strides() == std::array<int64_t, 2>{12, 4}));
  const auto box = view.subview({1, size_t{1}, 2}, {1, 2, 2});
  CHECK((box.data() == data + 18 && box.sizes() == std::array<int64_t, 3>{1, 2, 2} && box.strides() == view.strides()));
  CHECK(view.permute({-1, 0, 1}).sizes() == std::array<int64_t, 3>{4, 2, 3});
  CHECK(view.permute(std::vector{2, 0, 1}).strides() == std::array<int64_t, 3>{1, 12, 4});

  CHECK_THROWS_WITH(view.stride(-4), "stride: a view of rank 3 has no dimension -4");
  CHECK_THROWS_WITH(view[2], "operator[]: index 2 is out of range for a dimension of size 2");
  CHECK_THROWS_WITH(view.select(1, -1), Contains("select: index -1"));
  CHECK_THROWS_WITH(view.subview({0, 2, 0}, {1, 2, 1}), "subview: cannot take 2 elements at offset 2 out of 3");
  CHECK_THROWS_WITH(view.permute({0, 2, -1}), Contains("permute: the order [0, 2, -1]"));
  CHECK_THROWS_WITH(view.permute({1, 0}), Contains("each of the 3 dimensions"));
}

TEST_CASE("a view of a temporary buffer keeps the memory") {
  const tw::Device device = GENERATE(from_range(devices()));
  const tw::TensorRef<const float, 1> in =
      device.upload(count_from(0, 20)).narrow(4).view(2, 8).permute({1, 0}).transposed()[1].subview({0}, {4});
  const auto out = device.allocate<float>(20).narrow(0, 4);
  tw::Kernel("add_one", add_one).launch(device, {1}, out, in.data(), 4, 4);
  CHECK(out.download() == count_from(13, 4));
}

TEST_CASE("a pointer into a freed buffer faults off a GPU, and does not read the next buffer") {
  const auto device = tw::Device::open(GENERATE("interp", "sim"));
  const float* dangling = device.allocate<float>(256).data();
  const auto next = device.allocate<float>(256);
  CHECK_THROWS_WITH(tw::Kernel("add_one", add_one).launch(device, {1}, next, dangling, 4, 4),
                    Contains("out of bounds"));
}

TEST_CASE("host memory is open to kernels only while it is borrowed") {
  const auto device = tw::Device::open(GENERATE("interp", "sim"));
  const tw::Kernel kernel("add_one", add_one);
  std::vector<float> values = count_from(0, 4);
  {
    const auto borrowed = device.borrow(values.data(), values.size());
    kernel.launch(device, {1}, values.data(), values.data(), 4, 4);
  }
  CHECK_THROWS_AS(kernel.launch(device, {1}, values.data(), values.data(), 4, 4), tw::DeviceError);
  CHECK(values == count_from(1, 4));
}

TEST_CASE("devices are opened by name") {
  CHECK(tw::Device::open("sim") == tw::Device::open("sim:sm_90a"));
  CHECK(tw::Device::open("sim:sm_80:unchecked").info().compute_capability == 80);
  CHECK(tw::Device::open("sim:sms=132") == tw::Device::open("sim"));
  CHECK(tw::Device::open("sim:sm_89:sms=46:unchecked").info().multiprocessors == 46);
  CHECK(tw::Device::open("sim:sm_89:sms=46:unchecked").name() == "sim:sm_89:sms=46:unchecked");
  for (const char* name : {"", "gpu", "cuda:", "cuda:-1", "cuda:0x", "sim:sm_70", "interp:unchecked",
                           "sim:sms=", "sim:sms=0", "sim:sms=1025", "sim:sms=4x", "interp:sms=4"})
    CHECK_THROWS_AS(tw::Device::open(name), tw::LaunchError);
  const ScopedVariable chosen("TW_DEVICE", "interp");
  CHECK(tw::Device::open("auto").name() == "interp");
}

TEST_CASE("PTX from elsewhere is launched, and its accesses are recorded") {
  const auto device = tw::Device::open("sim");
  const tw::PtxKernel kernel(device, R"(.version 8.0
.target sm_80
.address_size 64
.visible .entry fill(.param .u32 value, .param .u64 out) {
  .reg .b32 %r<2>;
  .reg .b64 %rd<2>;
  ld.param.u32 %r0, [value];
  ld.param.u64 %rd0, [out];
  mov.u32 %r1, %tid.x;
  mad.wide.u32 %rd1, %r1, 4, %rd0;
  st.global.u32 [%rd1], %r0;
  ret;
})",
                             "fill");
  const auto out = device.allocate<int>(32);
  const tw::sim::AccessRecorder recorder;
  kernel.launch(device, {.threads = 32}, 7, out);
  CHECK(out.download() == std::vector<int>(32, 7));
  REQUIRE(recorder.report().lines.size() == 1);
  CHECK(recorder.report().lines[0].sectors == 4);
  CHECK_THROWS_WITH(kernel.launch(device, {.threads = 32}, out, 7), Contains("[4, 8] bytes"));
  CHECK_THROWS_WITH(kernel.launch(device, {.threads = 2048}, 7, out), Contains("1 to 1024"));
}

TEST_CASE("scratch does not start as zeros off a GPU") {
  const tw::Scratch scratch(tw::Device::open("sim"), 5 * sizeof(float));
  const std::span values(static_cast<const float*>(scratch.data()), 5);
  CHECK(std::ranges::all_of(values, [](float value) { return std::isnan(value); }));
}

TEST_CASE("scratch of a size that would wrap around is refused") {
  CHECK_THROWS_WITH(tw::Scratch(tw::Device::open("sim"), SIZE_MAX - 8), Contains("out of memory"));
}

TEST_CASE("a benchmark skips its first run, and interpolates quantiles") {
  int runs = 0, resets = 0;
  const tw::Timing timing = tw::benchmark(tw::Device::open("interp"), [&] { ++runs; },
                                          {.milliseconds = 0, .min_runs = 5, .before_each = [&] { ++resets; }});
  CHECK(timing.runs().size() == 5);
  CHECK((runs == 6 && resets == 6));
  const tw::Timing known({4, 1, 2, 3});
  CHECK(known.median() == 2.5);
  CHECK((known.quantile(0) == 1 && known.quantile(1) == 4));
  CHECK_THROWS_AS(known.quantile(1.5), tw::LaunchError);
}
