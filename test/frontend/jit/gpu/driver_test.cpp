// What launches do differently on a GPU, against the stand-in for the driver.
#include "runtime/launch/whole_program.h"
#include "test/runtime/stand_in/stand_in.h"
#include "test/runtime/support.h"

using namespace tw::test;

namespace {

int calls = 0;

}  // namespace

TEST_CASE("on a GPU only the second launch traces again") {
  const auto device = tw::Device::open("cuda:0");
  const tw::Kernel kernel("counted", [](tw::Ptr<int> out) {
    ++calls;
    tw::store(out, 1);
  });
  const auto out = device.allocate<int>(1);
  kernel.launch(device, {1}, out);
  for (const bool traces : {true, false, false}) {
    calls = 0;
    kernel.launch(device, {1}, out);
    CHECK((calls > 0) == traces);
  }
}

TEST_CASE("a capture after a warm-up waits for the launch's own variant") {
  const FreshCache cache;
  const tw::Stream stream = tw::Device::open("cuda:0").create_stream();
  const auto in = stream.device().upload(count_from(0, 512)), out = stream.device().allocate<float>(512);
  const tw::Kernel kernel("add_one", add_one);
  {
    const tw::WarmUp warm_up;
    kernel.launch(stream, {1}, out, in, 512, 512);
    warm_up.wait();
  }
  stand_in::begin_capture(stream.native());
  kernel.launch(stream, {1}, out, in, 512, 512);
  CHECK(variants(kernel) == 2);
  CHECK(stand_in::end_capture(stream.native()));
  CHECK(stand_in::replay(stream.native()));
  CHECK(out.download(stream) == count_from(1, 512));
}

TEST_CASE("the machine code of a kernel with wgmma is cached, and never goes through the linker") {
  const FreshCache cache;
  const auto device = tw::Device::open("cuda:0");
  const auto ones = device.upload(std::vector<tw::f16>(4096, tw::f16(1)));
  const int links = stand_in::calls("cuLinkComplete");
  const auto loads_of_ptx = [&] {
    const int before = stand_in::calls("cuModuleLoadDataEx");
    const tw::Kernel kernel("square", [](tw::View<float, 2> out, tw::View<const tw::f16, 2> in) {
      auto acc = tw::zeros<float>({64, 64});
      for (auto k : tw::range(0, in.size(1), 64))
        acc = tw::dot(in.load({0, k}, {64, 64}), in.load({k, 0}, {64, 64}), acc);
      out.store({0, 0}, acc);
    });
    const auto out = device.allocate<float>(4096);
    kernel.launch(device, {1}, out.view(64, 64), ones.view(64, 64));
    CHECK(out.download() == std::vector<float>(4096, 64));
    CHECK_THAT(kernel.compile(device, out.view(64, 64), ones.view(64, 64)).text(tw::Stage::ptx), Contains("wgmma."));
    return stand_in::calls("cuModuleLoadDataEx") - before;
  };
  const auto without_compiler = [&] {
    const ScopedVariable fails("STAND_IN_COMPILER_FAILS", "1");
    return loads_of_ptx();
  };
  CHECK(without_compiler() == 1);
  stand_in::fail_next("cuModuleLoadData", CUDA_ERROR_INVALID_IMAGE);
  CHECK(loads_of_ptx() == 1);
  CHECK(loads_of_ptx() == 0);
  CHECK(without_compiler() == 0);
  CHECK(stand_in::calls("cuLinkComplete") == links);
}

TEST_CASE("PTX that asks not to be linked goes to the driver's compiler on any GPU") {
  const FreshCache cache;
  const auto device = tw::Device::open(GENERATE("cuda:0", "cuda:1"));
  const int links = stand_in::calls("cuLinkComplete"), loads_of_ptx = stand_in::calls("cuModuleLoadDataEx");
  const std::string ptx = ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k() {\n  ret;\n}\n";
  const tw::PtxKernel kernel(device, ptx + std::string(tw::detail::kWholeProgramMark), "k");
  CHECK(stand_in::calls("cuLinkComplete") == links);
  CHECK(stand_in::calls("cuModuleLoadDataEx") == loads_of_ptx);
}
