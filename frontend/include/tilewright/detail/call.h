// A launch's arguments, with their C++ types erased.
#pragma once

#include <tilewright/detail/constant_key.h>
#include <tilewright/detail/grid_at.h>
#include <tilewright/detail/run_time_value.h>
#include <tilewright/detail/variable.h>

#include <cstddef>

namespace tw::detail {

struct Call : RunTimeValues {
  explicit Call(Callback<> trace) : trace(trace) {}

  /// Declares the run-time parameters and runs the kernel's function.
  Callback<> trace;
  KeyBytes constants;
  /// For each parameter, where its part of `constants` ends.
  std::size_t* constant_ends = nullptr;
  int parameter_count = 0;

  void add(const RunTimeValue& value) {
    values[value_count] = value;
    values[value_count++].parameter = parameter_count;
  }
  void end_parameter() { constant_ends[parameter_count++] = constants.view().size(); }
};

}  // namespace tw::detail
