// Streams, graphs, prints and asserts on the CUDA backend. These run on both the stand-in driver and a real GPU.
#include <tilewright/graph.h>
#include <tilewright/memory_info.h>
#include <tilewright/scratch.h>

#include "test/runtime/backends/cuda_caller.h"
#include "test/runtime/support.h"
#include "test/support/printed.h"

using namespace tw::test;

namespace {

void slow_copy(tw::Ptr<float> out, tw::Ptr<const float> in, tw::Index iterations) {
  tw::Tile<float> x = 0.5f;
  for ([[maybe_unused]] auto i : tw::range(iterations)) x = x * x + 0.125f;
  tw::store(out, tw::load(in + tw::cast<int>(x)));  // x stays below 1
}

void checked_store(tw::Ptr<int> out, tw::Scalar<int> value) {
  tw::device_assert(value >= 0, "{} is negative", value);
  tw::store(out, value);
}

void say(tw::Scalar<int> value) { tw::device_print("value {}", value); }

struct Streams : CudaCaller {
  void start_slow_copy(const tw::Stream& stream) const { slow.launch(stream, {1}, out, in, slow_iterations()); }

  tw::Device device = tw::Device::open("cuda:0");
  tw::Stream a = device.create_stream(), b = device.create_stream();
  tw::Buffer<float> in = device.upload(std::vector{7.0f}), out = device.allocate<float>(1);
  tw::Buffer<int> out_a = device.allocate<int>(1), out_b = device.allocate<int>(1);
  tw::Kernel<decltype(slow_copy)> slow{"slow_copy", slow_copy};
  tw::Kernel<decltype(checked_store)> checked{"checked_store", checked_store};
};

}  // namespace

TEST_CASE_METHOD(Streams, "download and upload come after the launches of any stream") {
  start_slow_copy(a);
  CHECK(out.download()[0] == 7);

  in.upload({8});
  CUstream_st* own = create_stream();
  start_slow_copy(own);
  destroy_stream(own);
  in.upload({9});
  CHECK(out.download()[0] == 8);
}

TEST_CASE_METHOD(Streams, "download waits for a stream that is being captured, and for a graph's replay") {
  start_slow_copy(a);
  begin_capture(a.native());
  start_slow_copy(a);
  CHECK(out.download()[0] == 7);
  in.upload({8});
  REQUIRE(end_capture(a.native()));
  replay(a.native());
  CHECK(out.download()[0] == 8);
}

TEST_CASE_METHOD(Streams, "a buffer is freed only after the work that uses it") {
  const bool is_pinned = GENERATE(false, true);
  in = is_pinned ? device.allocate_host<float>(1) : device.allocate<float>(1);
  in.upload({5});
  start_slow_copy(a);
  in = {};
  in = device.upload(std::vector{6.0f});
  CHECK(out.download(a)[0] == 5);
}

TEST_CASE_METHOD(Streams, "a failed assert reaches its own stream once, and no other") {
  checked.launch(b, {1}, out_b, 1);
  checked.launch(a, {1}, out_a, -3);
  synchronize(a.native());
  checked.launch(b, {1}, out_b, 2);
  CHECK(out_b.download(b)[0] == 2);
  CHECK(out_b.download()[0] == 2);
  b.record().synchronize();

  const auto failure = Contains("-3 is negative");
  SECTION("by synchronize") { CHECK_THROWS_WITH(a.synchronize(), failure); }
  SECTION("by its handle") { CHECK_THROWS_WITH(tw::Stream(a.native()).synchronize(), failure); }
  SECTION("by the next launch") { CHECK_THROWS_WITH(checked.launch(a, {1}, out_a, 1), failure); }
  SECTION("by downloading its output") { CHECK_THROWS_WITH(out_a.download(), failure); }
  SECTION("by downloading what may have been computed from its output") {
    CHECK_THROWS_WITH(device.allocate<int>(1).download(), failure);
    CHECK_THROWS_WITH(a.synchronize(), failure);
  }
  SECTION("by the device") { CHECK_THROWS_WITH(device.synchronize(), failure); }
  SECTION("by waiting for an event") { CHECK_THROWS_WITH(a.record().synchronize(), failure); }
  SECTION("by polling an event") {
    const tw::Event event = a.record();
    synchronize(a.native());
    CHECK_THROWS_WITH(event.done(), failure);
  }
  SECTION("as well as by a stream that waits for it") {
    b.wait(a.record());
    CHECK_THROWS_WITH(b.synchronize(), failure);
    b.synchronize();
    CHECK_THROWS_WITH(a.synchronize(), failure);
  }
  SECTION("by an event that outlives it") {
    const tw::Event event = a.record();
    a = b;
    device.create_stream().synchronize();
    CHECK_THROWS_WITH(event.synchronize(), failure);
  }
  CHECK_NOTHROW(device.synchronize());
}

TEST_CASE_METHOD(Streams, "an assert in a graph reaches the first stream that waits, and its own, at each replay") {
  begin_capture(a.native());
  checked.launch(a, {1}, out_a, -4);
  REQUIRE(end_capture(a.native()));
  for (int i = 0; i < 2; ++i) {
    replay(a.native());
    synchronize(a.native());
    CHECK_THROWS_WITH(b.synchronize(), Contains("-4 is negative"));
    b.synchronize();
    CHECK_THROWS_WITH(a.synchronize(), Contains("-4 is negative"));
  }
}

TEST_CASE_METHOD(Streams, "reporting a print or an assert leaves another stream's capture intact") {
  const tw::Kernel talk("say", say);
  talk.launch(b, {1}, 5);
  checked.launch(b, {1}, out_b, -1);
  begin_capture(a.native());
  checked.launch(a, {1}, out_a, 1);
  CHECK_THAT(printed_by([&] { CHECK_THROWS_AS(b.synchronize(), tw::DeviceError); }), Contains("value 5"));
  CHECK(end_capture(a.native()));
}

TEST_CASE_METHOD(Streams, "no print or failure is lost when there are more streams than logs") {
  const tw::Kernel talk("say", say);
  checked.launch(a, {1}, out_a, -5);
  const std::string lines = printed_by([&] {
    for (int i = 0; i < 40; ++i) talk.launch(device.create_stream(), {1}, i);
    CHECK_THROWS_WITH(device.allocate<int>(1).download(), Contains("-5 is negative"));
  });
  for (int i = 0; i < 40; ++i) CHECK_THAT(lines, Contains("value " + std::to_string(i) + "\n"));
  CHECK_THROWS_WITH(a.synchronize(), Contains("-5 is negative"));
}

TEST_CASE_METHOD(Streams, "a grid barrier works in a graph, beside another stream, and after it has failed") {
  const tw::Kernel kernel("add_count", [](tw::Ptr<int> count, tw::Ptr<int> total, tw::Index leaver) {
    tw::return_if(tw::program_id(0) == leaver);
    tw::atomic_add(count, 1, tw::MemoryOrder::relaxed);
    tw::grid_barrier();
    tw::atomic_add(total, tw::load(count), tw::MemoryOrder::relaxed);
  });
  const auto count_a = device.allocate<int>(1), count_b = device.allocate<int>(1);
  kernel.launch(b, {6}, device.allocate<int>(1), device.allocate<int>(1), 2);
  CHECK_THROWS_WITH(b.synchronize(), Contains("has ended without reaching this grid barrier"));

  begin_capture(a.native());
  kernel.launch(a, {6}, count_a, out_a, 9);
  REQUIRE(end_capture(a.native()));
  for (int i = 0; i < 3; ++i) {
    replay(a.native());
    kernel.launch(b, {5}, count_b, out_b, 9);
  }
  CHECK(out_a.download()[0] == 6 * (6 + 12 + 18));
  CHECK(out_b.download()[0] == 5 * (5 + 10 + 15));
}

TEST_CASE_METHOD(Streams, "a GPU is a proxy for an older one, with the same memory and streams") {
  if (device.info().shared_bytes < 163 << 10) return;
  const auto proxy = tw::Device::open("cuda:0:sm_80");
  CHECK(proxy.name() == "cuda:0:sm_80");
  CHECK(proxy.info().shared_bytes == 163 << 10);
  CHECK(proxy.info().multiprocessors == device.info().multiprocessors);
  const tw::Stream stream(proxy, a.native());
  CHECK(slow.compile(proxy, out, in, slow_iterations()).target() == "sm_80");
  start_slow_copy(stream);
  CHECK(out.download(stream)[0] == 7);
  CHECK_THROWS_WITH(tw::Stream(tw::Device::open("sim"), a.native()), Contains("not of sim"));
}

TEST_CASE_METHOD(Streams, "PTX from elsewhere runs in clusters of 16") {
  if (device.info().compute_capability != 90) return;
  const tw::PtxKernel kernel(device, R"(.version 8.0
.target sm_90
.address_size 64
.visible .entry k(.param .u64 out) {
  .reg .u64 %address;
  .reg .u32 %count;
  ld.param.u64 %address, [out];
  mov.u32 %count, %cluster_nctarank;
  st.global.u32 [%address], %count;
  ret;
})",
                             "k");
  kernel.launch(a, {.grid = 16, .threads = 32, .cluster = 16}, out_a);
  CHECK(out_a.download()[0] == 16);
}

TEST_CASE_METHOD(Streams, "a tw::Graph runs nothing until it is replayed, and keeps its scratch memory") {
  int captures = 0;
  void* held = nullptr;
  const tw::Graph graph(a, [&] {
    ++captures;
    const tw::Scratch middle(a, sizeof(float));
    held = middle.data();
    slow.launch(a, {1}, static_cast<float*>(held), in, 1);
    slow.launch(a, {1}, out, static_cast<const float*>(held), 1);
  });
  CHECK(out.download()[0] == 0);
  for (const float value : {8.0F, 9.0F}) {
    in.upload({value});
    graph.replay();
    CHECK(out.download(a)[0] == value);
  }
  CHECK(captures == 1);
  CHECK(tw::Scratch(a, sizeof(float)).data() != held);
}

TEST_CASE_METHOD(Streams, "a tw::Graph whose work throws leaves its stream as it was") {
  CHECK_THROWS_WITH(tw::Graph(a, [&] { a.synchronize(); }), Catch::Contains("being captured"));
  CHECK_THROWS_WITH(tw::Graph(a, [&] { const tw::Graph inner(a, [] {}); }), Catch::Contains("cannot capture"));
  CHECK_FALSE(a.is_capturing());
  slow.launch(a, {1}, out, in, 1);
  CHECK(out.download(a)[0] == 7);
}

TEST_CASE_METHOD(Streams, "memory_info counts an allocation") {
  constexpr size_t kBytes = 64 << 20;
  const tw::MemoryInfo before = tw::memory_info(device);
  const auto buffer = device.allocate<uint8_t>(kBytes);
  CHECK(tw::memory_info(device).free_bytes + kBytes <= before.free_bytes);
  CHECK(before.free_bytes <= before.total_bytes);
}
