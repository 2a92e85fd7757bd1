#pragma once

#include <llvm/ADT/SetVector.h>
#include <mlir/IR/IRMapping.h>

#include "compiler/analysis/axis_info.h"
#include "compiler/passes/rewriting.h"

namespace tw::compiler {

/// The ops of one kind that a loop runs itself, in its body or in branches.
template <class Op>
llvm::SmallVector<Op> ownOps(mlir::Operation* loop) {
  llvm::SmallVector<Op> found;
  loop->walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* op) {
    if (auto wanted = mlir::dyn_cast<Op>(op)) found.push_back(wanted);
    return op == loop || mlir::isa<mlir::scf::IfOp>(op) ? mlir::WalkResult::advance() : mlir::WalkResult::skip();
  });
  return found;
}

/// Computes the operands of a loop's loads for a later iteration. What the loop carries toward them, it must carry a
/// second time for that iteration. A load under a branch is masked by the condition of that iteration.
class Lookahead {
 public:
  /// What addresses may be computed from.
  enum class Sources : uint8_t { Arithmetic, ArithmeticAndLoads };

  /// No iteration will be more than `farthest` ahead. The kernel is not changed.
  Lookahead(mlir::scf::ForOp loop, const AxisAnalysis& axisInfo, int64_t farthest, Sources sources);

  /// Why `load` might give something else if it ran early, or why its operands are not known early. Empty if neither.
  llvm::StringRef orderObstacle(tile::LoadOp load) const;
  llvm::StringRef operandObstacle(tile::LoadOp load) const;
  bool canRunAhead(mlir::Value value) const;

  /// Takes note of all that the addresses and mask of `load` need, and of `more`.
  void add(tile::LoadOp load, mlir::Value more = {});
  bool isNeeded(mlir::Operation* op) const { return needed.contains(op); }

  /// One later iteration.
  struct Iteration {
    mlir::IRMapping values;
    mlir::Value exists;
    /// What the loop carries out of it.
    llvm::SmallVector<mlir::Value> state;
  };

  /// What the loop carries into its first iteration.
  llvm::SmallVector<mlir::Value> firstState();
  /// Computes all that was noted, for the iteration that is `distance` after the one at `from` and starts in `state`.
  Iteration compute(Rewriter& rewriter, mlir::Value from, int64_t distance, mlir::ValueRange state);
  /// The mask of `load` in that iteration, which is false if the iteration does not come or skips the load.
  mlir::Value maskIn(Rewriter& rewriter, const Iteration& iteration, tile::LoadOp load) const;
  /// A copy of `load` for that iteration.
  mlir::Value loadIn(Rewriter& rewriter, Iteration& iteration, tile::LoadOp load) const;

  /// Once it has been given more values to carry, only `compute` and the two after it may be called.
  mlir::scf::ForOp loop;

 private:
  void findStableLoads(const AxisAnalysis& axisInfo);
  void survey(mlir::Block& block);
  mlir::Value hasStepsLeft(Rewriter& rewriter, mlir::Value from, int64_t count);
  void merge(Rewriter& rewriter, mlir::scf::IfOp branch, mlir::IRMapping& values) const;

  Sources sources;
  bool mayOverflow, mayExit = false, waitsForOthers = false;
  llvm::DenseSet<mlir::Operation*> stableLoads, needed;
  /// The values that can be computed for a later iteration, and the results of branches that are needed.
  llvm::DenseSet<mlir::Value> runsAhead, merged;
  /// The numbers of the carried values that are needed.
  llvm::SetVector<unsigned> carried;
};

}  // namespace tw::compiler
