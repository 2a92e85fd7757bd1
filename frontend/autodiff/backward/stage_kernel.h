// The kernel that runs a stage in reverse.
#pragma once

#include "frontend/autodiff/backward/accesses.h"
#include "kernels/common/row_loop.h"

namespace tw::autodiff {

/// What the backward pass of a stage computes.
struct Survey {
  /// Those that get a gradient.
  llvm::SetVector<Operation*> loads;
  /// In elements, of which an f64 counts as two.
  int64_t largest_tile = 1, loaded = 0;
  bool has_dot = false, has_loop = false;
};

/// How a stage's axes are shared among programs. A program has one point of the axes that are not `looped`, and every
/// `splits`th point of those that are.
struct Schedule {
  Survey survey;
  Values looped;
  int64_t splits = 1;
};

/// Where the gradients of one input's loads go in one stage. No two programs write the same element of a slot.
struct Destination {
  std::vector<Access> loads;
  /// The gradient itself, or an array of slots that are summed afterwards.
  int array = -1;
  int64_t first_slot = 0, pitch = 0;
  /// The slot's number has a digit for each of these axes, modulo the given base, and one for the split.
  llvm::SmallVector<std::pair<Value, int64_t>> digits;
  bool has_split_digit = false;
  /// If not, it stores.
  bool adds = false;
};

Survey survey_of(Forward& forward, const Stage& stage);

/// Whether a program sums this load's gradient in registers, over its whole loop.
bool is_held(const Stage& stage, const Schedule& schedule, Operation* load);

/// How the programs of a stage share a multiprocessor, if they loop.
kernels::RowLoop row_loop_for(const Request& request, const Survey& survey);

LaunchStep backward_kernel(Forward& forward, const Stage& stage, const Schedule& schedule,
                           llvm::ArrayRef<Destination> destinations);

/// Runs a prologue forward.
LaunchStep forward_kernel(Forward& forward, const Stage& stage);

}  // namespace tw::autodiff
