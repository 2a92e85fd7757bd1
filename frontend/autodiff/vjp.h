// What the tracer's own ops need to know of differentiation.
#pragma once

#include "frontend/autodiff/builder.h"
#include "frontend/trace/site.h"

namespace tw::autodiff {

/// While one lives, the current trace records markers.
class Differentiating {
 public:
  Differentiating();
  Differentiating(const Differentiating&) = delete;
  Differentiating& operator=(const Differentiating&) = delete;
  ~Differentiating();

 private:
  const tracer::Tracer* outer_;
};

bool is_differentiating();

/// Its ops stay out of the transcript.
Builder builder_at(tracer::Site& site);

/// `function(inputs)`, for which `rule(site, dy)` gives the gradients.
Value with_rule(tracer::Site& site, mlir::ValueRange inputs, llvm::function_ref<Value(mlir::ValueRange)> function,
                llvm::function_ref<Values(tracer::Site&, Value)> rule);

}  // namespace tw::autodiff
