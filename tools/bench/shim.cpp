// The one C function behind shim.py.
#include "tools/bench/shim.h"

#include <map>

namespace tw::bench {
namespace {

auto& entries() {
  static std::map<std::string, void (*)(const Call&)> by_name;
  return by_name;
}

/// In the order of `_SETTINGS` in shim.py; -1 is unset.
kernels::Config config_of(const int* settings) {
  const auto number = [&] { return std::max(*settings++, 0); };
  const auto hint = [&] {
    const int value = *settings++;
    return value < 0 ? std::nullopt : std::optional(value != 0);
  };
  return {number(), number(), number(), number(), number(), number(), number(), number(), hint(), hint(), hint()};
}

}  // namespace

Entry::Entry(const char* name, void (*run)(const Call&)) noexcept { entries()[name] = run; }

/// Returns null, or an error's text, which lasts until the thread's next call.
extern "C" TW_API const char* tw_bench_launch(const char* name, CUstream_st* stream, const Tensor* tensors,
                                              int tensor_count, const double* numbers, int number_count,
                                              const int* settings) {
  thread_local std::string error;
  try {
    const auto entry = entries().find(name);
    if (entry == entries().end()) throw LaunchError(std::string("the shim has no entry ") + name);
    entry->second({stream, {tensors, tensors + tensor_count}, {numbers, numbers + number_count}, config_of(settings)});
    return nullptr;
  } catch (const std::exception& failure) {
    error = failure.what();
    return error.c_str();
  }
}

}  // namespace tw::bench
