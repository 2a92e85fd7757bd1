// The CUDA backend, against the stand-in driver.
#include <tilewright/detail/triton_kernel.h>
#include <tilewright/scratch.h>

#include <thread>

#include "test/runtime/backends/cuda_caller.h"
#include "test/runtime/count_allocations.h"
#include "test/runtime/stand_in/stand_in.h"
#include "test/runtime/support.h"

using namespace tw::test;

namespace {

template <class Kernel>
bool adds_one(const Kernel& kernel, const tw::Stream& stream) {
  const auto data = stream.device().upload(count_from(0, 16));
  kernel.launch(stream, {1}, data.data(), data.data(), 16, 16);
  return data.download(stream) == count_from(1, 16);
}

std::string probe(const std::string& variables, const std::string& steps) {
  return output_of("LD_LIBRARY_PATH=../lib/stand_in TW_DEVICE= " + variables + " ./runtime_probe " + steps);
}

}  // namespace

CudaCaller::CudaCaller() { stand_in::delay_launches(true); }
CudaCaller::~CudaCaller() { stand_in::delay_launches(false); }
int CudaCaller::slow_iterations() { return 2; }
CUstream CudaCaller::create_stream() { return stand_in::create_stream(stand_in::primary_context(0)); }
void CudaCaller::destroy_stream(CUstream stream) { stand_in::destroy_stream(stream); }
void CudaCaller::synchronize(CUstream stream) { stand_in::synchronize(stream); }
void CudaCaller::begin_capture(CUstream stream) { stand_in::begin_capture(stream); }
bool CudaCaller::end_capture(CUstream stream) { return stand_in::end_capture(stream); }
void CudaCaller::replay(CUstream stream) { REQUIRE(stand_in::replay(stream)); }

#ifndef TW_SANITIZE
TEST_CASE("a cached launch allocates nothing") {
  const auto device = tw::Device::open("cuda:0");
  const tw::Stream stream = device.create_stream();
  const tw::Kernel kernel("add_one", add_one);
  const tw::Autotuner tuner(kernel, tw::all_configs<int>({{16, 32}}), {.milliseconds = 0});
  const tw::Kernel checked("checked", [](tw::View<float, 1> x) { tw::device_assert(x.size(0) > 0, "empty"); });
  const auto data = device.allocate<float>(16);
  const auto allocations_in_launches = [&] {
    const int before = allocations;
    kernel.launch(device, {1}, data, data, 16, 16);
    kernel.launch(stream.native(), {1}, {.warps = 1}, data.data(), data.data(), 16, 16);
    tuner.launch(stream, {16}, {1}, data, data, 16);
    checked.launch(stream, {1}, data.view(4, 4)[1]);
    return allocations - before;
  };
  CHECK(allocations_in_launches() > 0);
  allocations_in_launches();  // the second launch traces again
  stand_in::skip_launches(true);
  CHECK(allocations_in_launches() == 0);
  stand_in::skip_launches(false);
}
#endif

TEST_CASE("scratch memory is used again, but not while it is lent or a graph has it") {
  const auto device = tw::Device::open("cuda:0");
  const tw::Stream stream = device.create_stream(), other = device.create_stream();
  const auto scratch_of = [](const tw::Stream& user) { return tw::Scratch(user, 3 << 20).data(); };
  void* const first = scratch_of(stream);
  CHECK(scratch_of(stream) == first);
  stand_in::fail_next("cuEventQuery", CUDA_ERROR_NOT_READY);
  void* const second = scratch_of(other);
  CHECK(second != first);

  stand_in::begin_capture(stream.native());
  CHECK(scratch_of(stream) == first);
  CHECK(scratch_of(stream) == first);
  CHECK(stand_in::end_capture(stream.native()));
  const tw::Scratch lent(stream, 3 << 20);
  CHECK(lent.data() == second);
  CHECK((scratch_of(stream) != first && scratch_of(stream) != second));

  stand_in::begin_capture(stream.native());
  CHECK(stand_in::end_capture(stream.native()));
  CHECK(scratch_of(other) == first);
}

TEST_CASE("a driver that is missing, old or broken is named, with what is needed") {
  CHECK_THAT(probe("STAND_IN_VERSION=11080", "launch cuda:0"),
             Contains("supports CUDA 11.8") && Contains("driver 525"));
  CHECK_THAT(probe("STAND_IN_MISSING=cuCtxGetId", "launch cuda:0"),
             Contains("has no cuCtxGetId") && Contains("driver 525"));
  CHECK_THAT(probe("STAND_IN_INIT_ERROR=100", "launch cuda:0"),
             Contains("cuInit failed") && Contains("CUDA_VISIBLE_DEVICES"));
  CHECK_THAT(probe("", "launch cuda:3"), Contains("no cuda:3") && Contains("3 GPUs"));
  CHECK_THAT(probe("", "launch cuda:2"), Contains("error") && Contains("7.5"));
  if (output_of("/sbin/ldconfig -p | grep libcuda.so.1").empty())
    CHECK_THAT(output_of("LD_LIBRARY_PATH= ./runtime_probe launch cuda:0"),
               Contains("cannot load") && Contains("driver 525"));
}

TEST_CASE("auto takes a GPU, and else falls back to sim and says so once") {
  CHECK_THAT(probe("", "launch auto"), Catch::StartsWith("result 2 on cuda:0"));
  const std::string said = probe("STAND_IN_INIT_ERROR=100", "launch auto launch auto");
  CHECK_THAT(said, Contains("no usable GPU") && Contains("result 2 on sim"));
  CHECK(said.find("no usable GPU") == said.rfind("no usable GPU"));
}

TEST_CASE("auto passes over GPUs that are too old") {
  CHECK_THAT(probe("STAND_IN_GPUS=75", "describe auto"), Contains("no usable GPU") && Contains("sim of 0 GPUs"));
  CHECK_THAT(probe("STAND_IN_GPUS='75 86'", "describe auto"), Catch::StartsWith("cuda:1 of 2 GPUs runs sm_86"));
}

TEST_CASE("a GPU's target is one whose PTX the driver reads") {
  CHECK_THAT(probe("STAND_IN_GPUS=89 STAND_IN_VERSION=12000", "describe cuda launch cuda"),
             Contains("runs sm_86, reads PTX 80") && Contains("result 2"));
  CHECK_THAT(probe("STAND_IN_GPUS=89 STAND_IN_VERSION=12010", "describe cuda"), Contains("runs sm_89, reads PTX 81"));
  CHECK_THAT(probe("STAND_IN_VERSION=12060", "describe cuda"), Contains("reads PTX 85"));
  CHECK_THAT(probe("STAND_IN_VERSION=12080", "describe cuda"), Contains("reads PTX 87"));
  CHECK_THAT(probe("STAND_IN_VERSION=13000", "describe cuda"), Contains("reads PTX 90"));
  CHECK_THAT(probe("STAND_IN_VERSION=12030", "mixed-signs"),
             Contains("'mixed' needs PTX 8.4") && Contains("up to PTX 8.3") && Contains("CUDA 12.4 or later"));
  CHECK_THAT(probe("STAND_IN_VERSION=12040", "mixed-signs"), Contains("multiplied"));
}

TEST_CASE("an RTX 5090 gets sm_120, and an H100 is a proxy for it") {
  CHECK_THAT(probe("STAND_IN_GPUS=120", "describe cuda"), Contains("runs sm_120,"));
  CHECK_THAT(probe("", "describe cuda:0:sm_120 launch cuda:0:sm_120"),
             Contains("runs sm_120_on_sm_90") && Contains("result 2 on cuda:0:sm_120"));
  CHECK_THAT(probe("STAND_IN_VERSION=12060", "launch cuda:0:sm_120"), Contains("needs a driver for CUDA 12.8"));
  CHECK_THROWS_WITH(tw::Device::open("cuda:1:sm_120"), Contains("lacks some of its instructions"));
  CHECK_THROWS_WITH(tw::Device::open("cuda:1:sm_80"), Contains("bytes of shared memory"));
  CHECK_THROWS_WITH(tw::Device::open("cuda:0:sm_7"), Contains("unknown device"));
}

TEST_CASE("download waits for every stream, even on a driver whose cuMemFree does not") {
  CHECK(probe("STAND_IN_DELAY=1 STAND_IN_FREE_WAITS=0", "download") == "result 2\n");
}

TEST_CASE("what nobody waited for is reported at exit, and not by a forked child") {
  const std::string said = probe("STAND_IN_DELAY=1", "fail-assert fork");
  CHECK_THAT(said, Contains("last words") && Contains("assertion failed: nobody waits"));
  CHECK(said.find("nobody waits") == said.rfind("nobody waits"));
}

TEST_CASE("a child can use the GPU if its parent has not") {
  CHECK_THAT(probe("", "launch sim exit-early fork launch cuda:0"), Contains("result 2 on cuda:0"));
  CHECK_THAT(probe("", "launch cuda:0 fork launch cuda:0"), Contains("does not survive fork"));
}

TEST_CASE("each GPU and context gets its own code, and the caller's context stays current") {
  const tw::Kernel kernel("add_one", add_one);
  CUcontext mine = stand_in::create_context(0), before = GENERATE_COPY(as<CUcontext>(), nullptr, mine);
  stand_in::set_current_context(before);
  CHECK(adds_one(kernel, tw::Device::open("cuda:0")));
  CHECK(adds_one(kernel, tw::Device::open("cuda:1")));
  CHECK(adds_one(kernel, stand_in::create_stream(mine)));
  CHECK(adds_one(kernel, nullptr));
  CHECK(tw::Stream(nullptr).device() == (before ? tw::Device::from_context(before) : tw::Device::open("cuda:0")));
  CHECK(stand_in::current_context() == before);
  CHECK(variants(kernel) == 2);
  stand_in::set_current_context(nullptr);
}

TEST_CASE("a buffer of another device is refused") {
  const tw::Kernel kernel("add_one", add_one);
  const auto gpu = tw::Device::open("cuda:0");
  const auto out = gpu.allocate<float>(1);
  CHECK_THROWS_WITH(kernel.launch(gpu, {1}, out, tw::Device::open("cuda:1").allocate<float>(1), 1, 1),
                    Contains("argument 2 lies in the memory of cuda:1"));
  CHECK_THROWS_WITH(kernel.launch(tw::Device::open("sim"), {1}, out, out, 1, 1),
                    Contains("argument 1 lies in the memory of cuda:0"));
}

TEST_CASE("eight threads with no context share one compile and one module", "[threads]") {
  const tw::Kernel kernel("add_one", add_one);
  const int loads = stand_in::calls("cuModuleLoadData");
  std::atomic<int> right = 0;
  std::vector<std::jthread> threads;
  for (int i = 0; i < 8; ++i)
    threads.emplace_back([&] { right += adds_one(kernel, nullptr) && !stand_in::current_context(); });
  threads.clear();
  CHECK(right == 8);
  CHECK(variants(kernel) == 1);
  CHECK(stand_in::calls("cuModuleLoadData") == loads + 1);
}

TEST_CASE("a failed call names itself, the kernel and the cure, and can be tried again") {
  const FreshCache cache;
  const auto device = tw::Device::open("cuda:0");
  CHECK_THROWS_WITH(device.allocate<char>(size_t{1} << 40),
                    Contains("cuMemAlloc of 1099511627776 bytes") && Contains("free some"));
  const tw::Kernel kernel("add_one", add_one);
  for (const std::string call : {"cuModuleLoadData", "cuLaunchKernel"}) {
    stand_in::fail_next(call, CUDA_ERROR_OUT_OF_MEMORY);
    CHECK_THROWS_WITH(adds_one(kernel, device),
                      Contains(call + " failed for kernel 'add_one' on cuda:0") && Contains("free some"));
    CHECK(stand_in::current_context() == nullptr);
  }
  CHECK(adds_one(kernel, device));
}

TEST_CASE("a fault is blamed on the last kernel, and a reset context is noticed") {
  CUcontext context = stand_in::create_context(0);
  const auto device = tw::Device::from_context(context);
  const tw::Kernel innocent("innocent", add_one);
  CHECK(adds_one(innocent, device));
  tw::Kernel("stray", add_one).launch(device, {1}, nullptr, nullptr, 1, 1);
  CHECK_THROWS_WITH(device.synchronize(),
                    Contains("'stray'") && !Contains("innocent") && Contains("cannot be used again"));
  stand_in::reset_context(context);
  CHECK_THROWS_WITH(device.synchronize(), Contains("has been reset"));
  CHECK(adds_one(innocent, tw::Device::from_context(context)));
}

TEST_CASE("machine code is cached, and gives way to the PTX if it does not load") {
  const FreshCache cache;
  const auto assembled = [] {
    const int before = stand_in::calls("cuLinkComplete");
    CHECK(adds_one(tw::Kernel("add_one", add_one), tw::Device::open("cuda:0")));
    return stand_in::calls("cuLinkComplete") - before;
  };
  CHECK(assembled() == 1);
  CHECK(assembled() == 0);
  stand_in::fail_next("cuModuleLoadData", CUDA_ERROR_INVALID_IMAGE);
  CHECK(assembled() == 1);

  tw::clear_disk_cache();
  probe("", "launch cuda:0");
  probe("STAND_IN_VERSION=13010", "launch cuda:0");
  CHECK(tw::disk_cache_status().entries.size() == 3);
}

TEST_CASE("a Triton kernel is not linked, and gets twice the warps if it spills") {
  const tw::detail::TritonKernel kernel({.text = R"(module {
    tt.func public @square(%x: !tt.ptr<f32>) {
      %zero = arith.constant dense<0.0> : tensor<16x16xf32>
      %i = tt.make_range {end = 256 : i32, start = 0 : i32} : tensor<256xi32>
      %ij = tt.reshape %i : tensor<256xi32> -> tensor<16x16xi32>
      %base = tt.splat %x : !tt.ptr<f32> -> tensor<16x16x!tt.ptr<f32>>
      %at = tt.addptr %base, %ij : tensor<16x16x!tt.ptr<f32>>, tensor<16x16xi32>
      %a = tt.load %at : tensor<16x16x!tt.ptr<f32>>
      %b = tt.dot %a, %a, %zero, inputPrecision = tf32 : tensor<16x16xf32> * tensor<16x16xf32> -> tensor<16x16xf32>
      tt.store %at, %b : tensor<16x16x!tt.ptr<f32>>
      tt.return
    }
  })",
                                         .file = "square.ttir",
                                         .options = {.warps = 1}});
  const tw::Device device = tw::Device::open("cuda:0");
  const int spill_bytes = GENERATE(0, 16), linked = stand_in::calls("cuLinkComplete");
  stand_in::spill_next(spill_bytes);
  CHECK(kernel.load(device).value_or(tw::Resources{.spill_bytes = -1}).spill_bytes == 0);
  CHECK(kernel.warps() == (spill_bytes > 0 ? 2 : 1));
  CHECK(stand_in::calls("cuLinkComplete") == linked);

  const auto x = device.upload(std::vector<float>(256, 2));
  const auto address = reinterpret_cast<uint64_t>(x.data());
  const tw::detail::TritonArgument argument{address, {address, address + 256 * sizeof(float)}};
  const int loads = stand_in::calls("cuModuleLoadDataEx");
  kernel.launch(device,
                {nullptr, {1}, &argument, [&](size_t) { return argument.tensor; }, [](const auto& run) { run(); }});
  CHECK(x.download() == std::vector<float>(256, 64));
  CHECK(stand_in::calls("cuModuleLoadDataEx") == loads);
}

TEST_CASE("a first launch can be captured, and its code outlives the kernel") {
  const tw::Stream stream = stand_in::create_stream(stand_in::create_context(0));
  const auto data = stream.device().upload(count_from(0, 16));
  stand_in::begin_capture(stream.native());
  {
    const tw::Kernel kernel("add_one", add_one);
    kernel.launch(stream, {1}, data, data, 16, 16);
    CHECK(stream.device().allocate<int>(1).download()[0] == 0);
    CHECK_THROWS_WITH(tw::Autotuner(kernel, tw::all_configs<int>({{16, 32}})).launch(stream, {16}, {1}, data, data, 16),
                      Contains("before the capture"));
    CHECK_THROWS_AS(data.download(stream), tw::LaunchError);
    CHECK_THROWS_AS(stream.synchronize(), tw::LaunchError);
  }
  CHECK(stand_in::end_capture(stream.native()));
  CHECK(data.download() == count_from(0, 16));
  CHECK(stand_in::replay(stream.native()));
  CHECK(data.download() == count_from(1, 16));
}

TEST_CASE("kernels, buffers, streams and events give back what they took") {
  const auto device = tw::Device::open("cuda:0");
  device.allocate<int>(1).download();
  const int before = stand_in::live_objects();
  {
    const tw::Kernel kernel("add_one", add_one);
    const tw::Stream stream = device.create_stream();
    tw::benchmark(stream, [&] { adds_one(kernel, stream); }, {.milliseconds = 0});
    CHECK(stand_in::live_objects() == before + 2);
  }
  CHECK(stand_in::live_objects() == before);
}

TEST_CASE("a kernel on a GPU tells its resources, and can be a dependent launch") {
  const auto device = tw::Device::open("cuda:0");
  const tw::Kernel kernel("add_one", add_one, {.dependent_launch = true});
  const auto resources = kernel.compile(device, nullptr, nullptr, 16, 16).resources();
  CHECK((resources && resources->registers == 40 && resources->occupancy == 0.75));
  const int before = stand_in::calls("cuLaunchKernelEx");
  CHECK(adds_one(kernel, device));
  CHECK(adds_one(kernel, tw::Device::open("cuda:1")));
  CHECK(stand_in::calls("cuLaunchKernelEx") == before + 1);
}
