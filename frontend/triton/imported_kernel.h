// A Triton kernel as the kernel cache knows it: traces, one for each thing that may be known of its indices.
#pragma once

#include <tilewright/detail/triton_kernel.h>

#include "frontend/jit/variant.h"
#include "frontend/triton/index_bounds.h"

namespace tw::detail {

/// The default of `num_stages`.
inline constexpr int kTritonStages = 3;

class ImportedKernel {
 public:
  /// Throws KernelError for what Tilewright does not support.
  explicit ImportedKernel(TritonSource source);

  /// What Triton has specialised the kernel on, with no pointers that overlap.
  std::vector<Assumption> usual_assumptions() const;

  /// A variant that has been compiled. With no `levels` its indices may wrap. Triton takes the count of stages as a
  /// hint, so that is lowered if the kernel does not fit.
  std::shared_ptr<Variant> compile(const std::string& target, std::span<const Assumption> assumptions,
                                   const std::optional<IndexLevels>& levels, int warps = 0) const;

  const TritonSource source;
  std::string name;
  std::vector<TritonParameter> parameters;
  IndexBounds bounds;
  Reach reach;

 private:
  Settings settings_for(const std::string& name_of_target, int warps) const;
  std::shared_ptr<const Trace> trace_for(const std::optional<IndexLevels>& levels) const;

  std::shared_ptr<const Trace> usual_trace_;
  /// Of any dot.
  int64_t most_rows_ = 0;
};

}  // namespace tw::detail
