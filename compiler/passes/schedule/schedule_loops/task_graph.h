#pragma once

#include "compiler/passes/schedule/schedule_loops/costs.h"
#include "compiler/passes/schedule/schedule_loops/dependences.h"

namespace tw::compiler {

struct Task {
  /// A dot; the plain loads that depend on nothing in their iteration; or vector work.
  enum Kind : uint8_t { Dot, Load, Work };

  Kind kind;
  /// As "dot0", "load" or "work1".
  std::string name;
  /// In the order of the source.
  llvm::SmallVector<mlir::Operation*> ops;
  Cost cost;
  /// Whether the warps go on while it runs.
  bool isAsync = false;
  /// Whether it is a dot whose left operand is in registers.
  bool readsRegisters = false;
  /// Whether it fills or reads a multi-buffer of `cp.async`, whose barriers count on each iteration using one stage.
  bool mustBeEarly = false;
};

/// The ops of a loop's body as a few coarse tasks, with all that a schedule depends on.
struct TaskGraph {
  TaskGraph(mlir::scf::ForOp loop, const Dependences& dependences);

  /// Task `from` of one iteration comes before the task that has this edge, in the iteration that is `distance` later.
  struct Edge {
    size_t from;
    int distance;
    /// Whether `from` must have finished, and not only started.
    bool waits;

    friend bool operator==(const Edge&, const Edge&) = default;
  };

  /// A tile that one task passes to others, or to a later iteration of itself.
  struct Tile {
    size_t producer;
    int64_t registers;
    /// An edge's `from` is the user here. It waits if the user reads the tile for as long as it runs.
    llvm::SmallVector<Edge, 2> uses;
  };

  /// A multi-buffer that TMA fills.
  struct Ring {
    int64_t stages, stageBytes = 0;
    llvm::SmallVector<size_t, 2> users;
  };

  /// In an order that keeps the dependences, and follows the source as far as they allow.
  llvm::SmallVector<Task, 0> tasks;
  /// For each task, the edges that end there.
  llvm::SmallVector<llvm::SmallVector<Edge>, 0> edges;
  llvm::SmallVector<Tile, 0> tiles;
  /// In the order in which the producer fills them.
  llvm::SmallVector<Ring> rings;
  int64_t invariantRegisters;
  int64_t warpgroups;
  /// Whether the warpgroups meet at a barrier in each iteration.
  bool hasBarrier = false;
  /// Whether every dot only accumulates from shared memory, and so can stay in flight into the next iteration.
  bool staysInFlight;
};

/// The dots of a graph are bits of a word, and the search grows fast with them.
inline constexpr size_t kMostDots = 8;

}  // namespace tw::compiler
