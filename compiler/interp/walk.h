#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/SmallVector.h>

#include <cstdint>
#include <vector>

namespace tw::interp {

inline llvm::SmallVector<int64_t> rowMajorStrides(llvm::ArrayRef<int64_t> shape) {
  llvm::SmallVector<int64_t> strides(shape.size(), 1);
  for (size_t dim = shape.size(); dim > 1; --dim) strides[dim - 2] = strides[dim - 1] * shape[dim - 1];
  return strides;
}

/// `start + coordinates . strides` for each element of `shape`, in row-major order.
inline std::vector<uint32_t> walk(llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> strides, int64_t start = 0) {
  std::vector<uint32_t> indices = {static_cast<uint32_t>(start)};
  for (size_t dim = shape.size(); dim-- > 0;) {
    const size_t inner = indices.size();
    indices.resize(inner * shape[dim]);
    for (size_t i = inner; i < indices.size(); ++i) indices[i] = indices[i - inner] + strides[dim];
  }
  return indices;
}

}  // namespace tw::interp
