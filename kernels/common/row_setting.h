// Optional vectors that have an element for each row of a batch.
#pragma once

#include <tilewright/kernels/config.h>

#include "kernels/common/checks.h"

namespace tw::kernels {

/// Checks such vectors against an output, which must outlive this.
class RowSetting {
 public:
  RowSetting(const char* function, const detail::Argument& out) : function_(function), out_(out) {}

  /// One that was left out is empty, so a kernel that loads from it gets the fill value.
  template <class T>
  Vector<const T> operator()(const char* name, const std::optional<Vector<const T>>& values) const {
    if (!values) return {nullptr, {0}};
    expect_sizes(function_, name, values->sizes(), {out_.sizes[0]});
    expect_no_overlap(function_, {out_}, {{name, *values}});
    return *values;
  }

 private:
  const char* function_;
  detail::Argument out_;
};

}  // namespace tw::kernels
