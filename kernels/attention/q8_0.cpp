#include "kernels/attention/q8_0.h"

#include <fmt/format.h>
#include <tilewright/error.h>
#include <tilewright/kernels/quantized.h>

namespace tw::kernels {

static_assert(sizeof(BlockQ8_0) == kBlockHalves * sizeof(uint16_t));

TensorRef<void, 4> as_halves(const TensorRef<const BlockQ8_0, 4>& blocks) {
  if (blocks.size(3) > 1 && blocks.stride(3) != 1)
    throw LaunchError(
        fmt::format("tw::kernels::attention: the Q8_0 blocks of a head must be contiguous, but have a stride of {}",
                    blocks.stride(3)));
  auto sizes = blocks.sizes(), strides = blocks.strides();
  sizes[3] *= kBlockHalves;
  for (int64_t& stride : strides) stride *= kBlockHalves;
  strides[3] = 1;
  return {const_cast<BlockQ8_0*>(blocks.data()), DType::u16, sizes, strides};
}

AnyPagedCache::AnyPagedCache(const TensorRef<BlockQ8_0, 4>& keys, const TensorRef<BlockQ8_0, 4>& values,
                             Matrix<const int32_t> page_table)
    : AnyPagedCache(as_halves(keys), as_halves(values), std::move(page_table)) {
  is_q8_0 = true;
}

}  // namespace tw::kernels
