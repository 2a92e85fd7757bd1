// A user's kernels, which differ in each way that C++ allows. Each argument is a step that prints its result.
#include <tilewright/kernels/matmul.h>
#include <tilewright/tilewright.h>
#include <tilewright/vjp.h>

#include <cstdio>
#include <functional>
#include <map>
#include <numeric>
#include <string>

namespace {

using Out = tw::Ptr<float>;
using Floats = tw::Tile<float>;
constexpr int kCount = 16;

float global_value = 0;

void from_global(Out out) { tw::store(out + tw::arange(kCount), global_value); }

template <int kValue>
void from_template(Out out) {
  tw::store(out + tw::arange(kCount), kValue);
}

Floats doubled(const Floats& x) { return x * 2; }
Floats squared(const Floats& x) { return x * x; }
void from_function(Out out, Floats (*function)(const Floats&)) {
  tw::store(out + tw::arange(kCount), function(tw::cast<float>(tw::arange(kCount))));
}

/// The two forms make the same ops, and differ only in which variable an assignment changes.
void from_assignment(Out out, bool carries_first) {
  Floats first = 1, second = 10;
  for (auto i : tw::range(3)) (carries_first ? first : second) = first + second + tw::cast<float>(i);
  tw::store(out + tw::arange(kCount), first);
}

void count_up(Out out, tw::Index n) { tw::store(out + tw::arange(kCount), 1, tw::arange(kCount) < n); }

void fill_in_steps(Out out, int step) {
  for (auto i : tw::range(0, kCount, step)) tw::store(out + i + tw::arange(step), 1);
}

/// The two forms differ only in which pullback they call.
void gradient(Out out, bool of_square) {
  const auto ruled = tw::custom_vjp([](const Floats& x) { return x; },
                                    [](const Floats& dy, const Floats&, const Floats&) { return dy * 7; });
  const Floats x = ruled(Floats(3));
  const auto square = tw::vjp(squared, x),
             other = tw::vjp([&](const Floats& y) { return ruled(y) + tw::stop_gradient(y); }, x);
  tw::store(out + tw::arange(kCount), (of_square ? square : other).second(1) + x);
}

void endless(Out out) {
  for (;;) tw::store(out, 1);
}

/// The parts of the language that call back into the kernel, or give more than one tile.
void control_flow(Out out) {
  auto lanes = tw::arange(kCount);
  Floats x = tw::cast<float>(lanes * 5 % kCount);
  for (auto i : tw::range(5)) {
    tw::continue_if(i == 1);
    tw::break_if(i == 3);
    tw::when(i == 0, [&] { x += 1; }).otherwise([&] { x *= 2; });
  }
  tw::Index steps = 0;
  tw::while_loop([&] { return steps < 2; }, [&] { ++steps; });
  const Floats greatest = tw::reduce(x, [](const Floats& a, const Floats& b) { return tw::maximum(a, b); });
  const Floats negated = tw::inline_ptx<float>("neg.f32 %0, %1;", tw::sort(x));
  tw::device_assert(tw::rand(1, lanes) < 1, "lane {} of {}", lanes, x.shape());
  tw::return_if(tw::program_id(0) > 0);
  tw::store(out + lanes, negated + greatest + tw::cast<float>(steps + x.size(0)));
}

void with_epilogue(const tw::Device& device, const tw::Buffer<float>& out, float value) {
  const auto ones = device.upload(std::vector<tw::bf16>(64, tw::bf16(1)));
  const auto add = [](const tw::Scalar<float>& addend, const Floats& acc, const auto&) { return acc + addend; };
  tw::kernels::matmul(device, out.view(4, 4), ones.view(4, 16), ones.view(16, 4), tw::bind(add, value));
}

void take_step(const tw::Device& device, const std::string& name, const std::string& text) {
  if (name == "bundle") return tw::use_bundle(text);
  if (name == "background") return tw::set_compile_policy(tw::CompilePolicy::background);
  const int value = std::stoi(text);
  const auto out = device.allocate<float>(kCount);
  static const tw::Kernel global("global", from_global);
  const std::vector<float> table(1, static_cast<float>(value));
  const auto from_capture = [&table](Out to) { tw::store(to + tw::arange(kCount), table[0]); };
  const std::map<std::string, std::function<void()>> steps = {
      {"global",
       [&] {
         global_value = table[0];
         global.launch(device, {1}, out);
       }},
      {"template",
       [&] { tw::Kernel("template", value == 1 ? from_template<1> : from_template<2>).launch(device, {1}, out); }},
      {"function",
       [&] { tw::Kernel("function", from_function).launch(device, {1}, out, value == 1 ? doubled : squared); }},
      {"capture", [&] { tw::Kernel("capture", tw::unchanging(from_capture)).launch(device, {1}, out); }},
      {"assignment", [&] { tw::Kernel("assignment", from_assignment).launch(device, {1}, out, value == 1); }},
      {"count", [&] { tw::Kernel("count_up", count_up).launch(device, {1}, out, value); }},
      {"warps", [&] { tw::Kernel("count_up", count_up).launch(device, {1}, {.warps = value}, out, kCount); }},
      {"control", [&] { tw::Kernel("control_flow", control_flow).launch(device, {value}, out); }},
      {"gradient", [&] { tw::Kernel("gradient", gradient).launch(device, {1}, out, value == 1); }},
      {"endless", [&] { tw::Kernel("endless", endless).launch(device, {value}, out); }},
      {"epilogue", [&] { with_epilogue(device, out, table[0]); }},
      {"tuned",
       [&] {
         tw::Autotuner(tw::Kernel("tuned", fill_in_steps), tw::all_configs<int>({{1, value}}))
             .launch(device, {kCount}, {1}, out);
       }},
      // It ends with its compiles still queued, and its kernels gone.
      {"queue",
       [&] {
         for (int warps = 1; warps <= value; warps *= 2)
           tw::Kernel("count_up", count_up).prepare(device, {.warps = warps}, out, kCount);
       }},
  };
  steps.at(name)();
  const std::vector<float> result = out.download();
  std::printf("%s %g\n", name.c_str(), std::accumulate(result.begin(), result.end(), 0.0));
}

}  // namespace

int main(int argc, char** argv) try {
  const tw::Device device = tw::Device::open("auto");
  for (const std::string& step : std::vector<std::string>(argv + 1, argv + argc))
    take_step(device, step.substr(0, step.find('=')), step.substr(step.find('=') + 1));
} catch (const std::exception& error) {
  std::printf("%s\n", error.what());
  return 1;
}
