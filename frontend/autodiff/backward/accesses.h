// Where a load or store of a view lies in its argument, over all programs and iterations.
#pragma once

#include "frontend/autodiff/backward/forward.h"

namespace tw::autodiff {

/// One dimension of an argument. A block has `length` elements from `start`, of which [begin, end) may be touched.
struct Stretch {
  std::optional<Linear> start;
  int64_t length = 1, begin = 0, end;
};

class Access {
 public:
  /// `op` is a `load_view` or `store_view` of an argument, or of a part of one.
  Access(Forward& forward, Operation* op);

  /// Builds the same access of another array of the argument's sizes, moved by `shift` elements if that is not null.
  Value load(Builder& builder, const mlir::IRMapping& primals, int array, Value shift = {}) const;
  void store(Builder& builder, const mlir::IRMapping& primals, int array, Value shift, Value value) const;

  /// How many elements of the argument it is sure to touch; 0 if that is not known.
  int64_t covered() const;
  /// Whether no element of its tile is ever masked.
  bool is_inside() const;
  /// Whether it touches an element twice, by a look at each program and iteration. It cannot tell if data decide, and
  /// says yes if there are too many.
  std::optional<bool> repeats_an_element(llvm::ArrayRef<Value> axes) const;
  /// Whether the two never touch the same element.
  bool is_apart_from(const Access& other) const;

  Operation* op;
  int operand;
  llvm::SmallVector<Stretch, 3> dims;
  /// The dimension of the argument for each of the tile's.
  llvm::SmallVector<int, 3> tile_dims;
  /// The counters of the loops around it that may repeat it.
  Values loops;
  /// What decides, beside `dims`, whether and where it happens: conditions, and offsets and sizes that are not linear.
  Values unknowns;

 private:
  struct Window {
    Value base;
    Values sizes, strides, offsets;
  };

  Window window(Builder& builder, const mlir::IRMapping& primals, int array, Value shift) const;
  void find_control();
  /// A first and an end for each dimension.
  using Box = llvm::SmallVector<std::pair<int64_t, int64_t>, 3>;
  std::optional<Box> box_at(Numbers& known) const;

  Forward* forward_;
  Window own_;
  mlir::RankedTensorType type_;
  /// The steps from the argument's pointer to the base, as a dimension and a `view_place`.
  llvm::SmallVector<std::pair<int, Value>> places_;
};

/// The axes and loop counters that can be told from an element that any of `accesses` touches, each with a number of
/// colours. With 1, just one of its values touches the element. With n, no two that do are equal modulo n.
llvm::DenseMap<Value, int64_t> owners_of(const Positions& positions, llvm::ArrayRef<Access> accesses);

}  // namespace tw::autodiff
