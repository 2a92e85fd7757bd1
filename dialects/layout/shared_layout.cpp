#include "dialects/layout/shared_layout.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/Sequence.h>
#include <llvm/Support/MathExtras.h>

namespace tw::layout {

SharedLayout SharedLayout::standard(Shape shape, Shape order, int64_t bytes) {
  int64_t width = 128;
  while (width > 16 && shape[order[0]] * bytes % width != 0) width /= 2;
  return {Point(order), width / bytes, 16 / bytes, 128 / width, width / 16};
}

bool SharedLayout::fits(Shape shape) const {
  const auto isPowerOfTwo = [](int64_t number) { return number > 0 && llvm::isPowerOf2_64(number); };
  return std::ranges::is_permutation(order, llvm::to_vector(llvm::seq<int64_t>(std::ssize(shape)))) && panel > 0 &&
         isPowerOfTwo(granule) && isPowerOfTwo(phases) && rowsPerPhase > 0 && panel % (granule * phases) == 0;
}

int64_t SharedLayout::rows(Shape shape) const {
  int64_t count = 1;
  for (const int64_t dim : llvm::drop_begin(order)) count *= shape[dim];
  return count;
}

int64_t SharedLayout::size(Shape shape) const {
  return llvm::divideCeilSigned(shape[order[0]], panel) * panel * rows(shape);
}

SharedLayout SharedLayout::permuted(Shape permutation) const {
  SharedLayout result = *this;
  for (int64_t& dim : result.order) dim = llvm::find(permutation, dim) - permutation.begin();
  return result;
}

int64_t SharedLayout::offsetOf(Shape point, Shape shape) const {
  const PlainArithmetic arithmetic;
  return offsetOf<int64_t>(point, shape, arithmetic);
}

llvm::hash_code hash_value(const SharedLayout& layout) {
  return llvm::hash_combine(Shape(layout.order), layout.panel, layout.granule, layout.rowsPerPhase, layout.phases);
}

}  // namespace tw::layout
