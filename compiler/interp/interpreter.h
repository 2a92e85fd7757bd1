#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "runtime/sim/simulator.h"

/// Runs `tile` IR on the CPU. It is the definition of the language, so it shares no logic with the compiler.
namespace tw::interp {

/// The bits of one element of any type, zero-extended. A pointer is a host address.
using Word = uint64_t;

/// Sees a value each time that it is computed, with its elements in row-major order.
using Observer = std::function<void(mlir::Value, llvm::ArrayRef<Word>)>;

struct Launch {
  std::array<int64_t, 3> grid = {1, 1, 1};
  /// One for each argument of the kernel.
  std::span<const Word> arguments;
  /// The memory that the kernel may touch, in any order.
  std::span<const sim::Allocation> allocations;
};

struct Code;

/// A kernel, decoded once. Its IR must outlive it. Several threads may run it at once.
class Interpreter {
 public:
  /// Throws KernelError for an op or a type that is not part of the language.
  /// `observer`, if given, sees every argument, op result and loop-carried value outside combiners.
  explicit Interpreter(mlir::func::FuncOp kernel, const Observer& observer = {});

  /// Throws DeviceError for a fault, with the source line, the program and the element.
  void run(const Launch& launch) const;

 private:
  std::shared_ptr<const Code> code_;
};

}  // namespace tw::interp
