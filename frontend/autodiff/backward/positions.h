// The scalars of a kernel as linear functions of its axes and loop counters, for the sizes of one launch.
#pragma once

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

#include <optional>

#include "frontend/autodiff/builder.h"

namespace tw::autodiff {

/// A loop's induction variable stands for the number of its iteration. A variable that is always 0 has no term.
struct Linear {
  int64_t shift = 0;
  llvm::SmallMapVector<Value, int64_t, 2> terms;

  bool operator==(const Linear& other) const;
};

/// Both ends are included.
struct Interval {
  int64_t min, max;
};

using Numbers = llvm::SmallDenseMap<Value, int64_t, 64>;

class Positions {
 public:
  void set_number(Value argument, int64_t number) { numbers_[argument] = number; }
  void set_count(Value axis, int64_t count) { counts_[axis] = count; }
  /// After the IR has changed.
  void forget() { known_.clear(); }

  std::optional<Linear> linear(Value value);
  std::optional<int64_t> number(Value value);
  /// Of an axis, or of a loop in a Linear: the most iterations that it makes.
  int64_t count(Value variable) const { return counts_.at(variable); }
  /// Of a loop that makes as many in every program.
  std::optional<int64_t> trip_count(mlir::scf::ForOp loop);
  Interval interval(const Linear& form) const;

  /// `value` in one program and iteration, unless it depends on data. `known` has the axes and loop counters, and
  /// gains what is computed on the way.
  std::optional<int64_t> evaluate(Value value, Numbers& known);

  /// The arguments whose numbers were needed.
  llvm::SetVector<Value> consulted;

 private:
  std::optional<Linear> compute(Value value);
  std::optional<Linear> compute_counter(mlir::scf::ForOp loop);

  llvm::DenseMap<Value, int64_t> numbers_, counts_;
  llvm::DenseMap<Value, std::optional<Linear>> known_;
};

}  // namespace tw::autodiff
