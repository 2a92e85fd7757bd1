// A size's divisibility makes a variant only where the code can use it.
#include "test/runtime/support.h"

namespace tw::test {
namespace {

void copy_block(View<float, 2> out, View<const float, 2> in) {
  for (auto top : range(0, in.size(0), 8)) out.store({top, 0}, in.load({top, 0}, {8, 32}));
}

/// How many variants a kernel needs for one size of each class of divisibility.
template <class Function, class Launch>
int64_t variants_for(Function function, Launch launch) {
  const Kernel kernel("sized", function);
  const Device device = Device::open("interp");
  const auto out = device.allocate<float>(1024), in = device.upload(count_from(0, 1024));
  for (const int64_t n : {16, 8, 4, 3}) launch(kernel, device, out, in, n);
  return variants(kernel);
}

template <class Function>
int64_t variants_of_number(Function function) {
  return variants_for(
      function, [](auto& kernel, auto& device, auto& out, auto&, int64_t n) { kernel.launch(device, {1}, out, n); });
}

TEST_CASE("the size of a view counts only along a dimension whose stride is 1") {
  CHECK(variants_for(copy_block, [](auto& kernel, auto& device, auto& out, auto& in, int64_t n) {
          kernel.launch(device, {1}, out.view(n, 32), in.view(n, 32));
          CHECK(out.narrow(0, 32 * n).download() == count_from(0, 32 * n));
        }) == 1);
  CHECK(variants_for(copy_block, [](auto& kernel, auto& device, auto& out, auto& in, int64_t n) {
          kernel.launch(device, {1}, out.view({16, n}, {32, 1}), in.view({16, n}, {32, 1}));
        }) == 4);
  CHECK(variants_for(copy_block, [](auto& kernel, auto& device, auto& out, auto& in, int64_t n) {
          kernel.launch(device, {1}, out.view({n, 32}, {1, 32}), in.view({n, 32}, {1, 32}));
        }) == 4);
}

TEST_CASE("a number counts where it reaches an address or a mask") {
  CHECK(variants_of_number([](Ptr<float> out, Index n) { store(out + arange(32), 1, arange(32) < n); }) == 4);
  CHECK(variants_of_number([](Ptr<float> out, Index n) { store(out + n / 2 + arange(32), 1); }) == 4);
  CHECK(variants_of_number([](Ptr<float> out, Index n) { store(out + arange(32) % n, 1); }) == 4);
  CHECK(variants_of_number([](Ptr<float> out, Index n) { View<float, 1>(out, {n}).store({0}, zeros<float>({32})); }) ==
        4);
  CHECK(variants_of_number([](Ptr<float> out, Index n) {
          for (auto i : range(n, 64, 32)) store(out + i + arange(32), 1);
        }) == 4);
  CHECK(variants_of_number([](Ptr<float> out, Index n) {
          Index at = 0;
          for ([[maybe_unused]] auto i : range(3)) {
            store(out + at + arange(2), 1);
            at += n;
          }
        }) == 4);
}

TEST_CASE("a number that is only a count, a bound or a value does not count") {
  CHECK(variants_of_number([](Ptr<float> out, Index n) { store(out + arange(32), cast<float>(n)); }) == 1);
  CHECK(variants_of_number([](Ptr<float> out, Index n) { store(out + program_id(0), 1, program_id(0) < n); }) == 1);
  CHECK(variants_of_number([](Ptr<float> out, Index n) {
          for (auto i : range(n)) store(out + 32 * i + arange(32), 1);
        }) == 1);
  CHECK(variants_of_number([](Ptr<float> out, Index n) { store(out + ceil_div(n, 4) * 32 + arange(32), 1); }) == 1);
}

}  // namespace
}  // namespace tw::test
