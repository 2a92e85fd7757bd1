#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <tilewright/detail/image.h>

namespace tw::compiler {

inline constexpr int64_t kTensorMapBytes = 128;

/// The descriptors of a kernel's tensor copies, each once. A launch passes them after the kernel's own parameters.
struct TensorMaps {
  /// Empty after a diagnostic.
  static std::optional<TensorMaps> of(mlir::func::FuncOp kernel);

  std::vector<detail::ImageTensorMap> maps;
  /// Which of them each copy uses.
  llvm::DenseMap<mlir::Operation*, size_t> numbers;
};

}  // namespace tw::compiler
