// Preparing a model's kernels while it loads. llama.cpp then shows its back ends the largest graph that it will run.
#pragma once

#include <map>

#include "frontend/ggml/step.h"

namespace tw::ggml {

class Preparer {
 public:
  /// Compiles and loads what the steps would launch, at their sizes and at all smaller ones. They need no addresses.
  void prepare(const std::vector<Step>& steps, const Stream& stream, const float* constants);

 private:
  /// For all that describes a step but its axes: the greatest size so far of each of those.
  std::map<std::vector<int64_t>, std::vector<int64_t>> prepared_;
};

/// ggml's allocator may give the step's result the memory of its first operand. Others are told not to.
bool may_run_in_place(const Step& step);

}  // namespace tw::ggml
