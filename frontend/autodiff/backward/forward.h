// A forward kernel as a nest of parallel loops, which the backward pass can run in any order and on any grid.
#pragma once

#include <llvm/ADT/SetVector.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>

#include "frontend/autodiff/backward/plan.h"
#include "frontend/autodiff/backward/positions.h"

namespace tw::autodiff {

/// A block that runs once for each point of its axes, of which the first varies fastest.
struct Stage {
  mlir::Block* body;
  Values axes;
};

/// Every operand's words, and every axis, are arguments of the traced function. All blocks here refer to those.
class Forward {
 public:
  explicit Forward(const Request& request);

  Value add_number(int64_t number);
  Value add_axis(int64_t count);
  /// Its rows are aligned.
  int add_scratch(DType dtype, llvm::ArrayRef<int64_t> sizes);
  mlir::Block* add_block() { return &blocks_.emplaceBlock(); }

  /// The operand that a pointer or word belongs to, if it can be told.
  std::optional<int> operand_of(Value value) const;
  std::optional<int> gradient_of(int operand) const;
  void set_gradient(int operand, int gradient) { gradients_[operand] = gradient; }
  Type element_type(int operand) const;
  /// It inserts at the start.
  Builder builder_for(mlir::Block* block);

 private:
  std::unique_ptr<mlir::MLIRContext> context_;
  mlir::OwningOpRef<mlir::ModuleOp> module_;
  mlir::func::FuncOp function_;
  mlir::Region blocks_;
  llvm::DenseMap<Value, int> operands_by_word_;
  llvm::DenseMap<int, int> gradients_;

 public:
  const Request& request;
  std::vector<Operand> operands;
  /// For a view: its pointer, its sizes and its strides.
  std::vector<Values> words;
  Positions positions;
  Stage main;
  /// Those whose tiles the backward pass reads back.
  llvm::DenseSet<Operation*> saved_stores;
  Plan plan;

 private:
  int add_operand(const Operand& operand);
  void name_words(int operand, Values values);
  void check_memory();
  void replace_grid();
  void split_axis(Value axis);
  void remove_exits();
};

/// All that `values` are computed from, with what loops and branches on the way use.
llvm::SetVector<Value> sources_of(mlir::ValueRange values, llvm::ArrayRef<Value> stops = {});

}  // namespace tw::autodiff
