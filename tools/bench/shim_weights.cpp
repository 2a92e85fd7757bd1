// Products with quantised weights and with groups, for decoding.py.
#include <tilewright/kernels/grouped_matmul.h>
#include <tilewright/kernels/quantized.h>

#include "tools/bench/shim.h"

namespace tw::bench {
namespace {

/// The weights arrive as bytes, [rows, blocks, bytes of a block].
template <class Block, class T>
bool multiply_if_of(const Call& c) {
  const auto bytes = c[1].view<uint8_t, 3>();
  constexpr int64_t kSize = sizeof(Block);
  if (bytes.size(2) != kSize) return false;
  const kernels::Matrix<const Block> w(reinterpret_cast<const Block*>(bytes.data()), {bytes.size(0), bytes.size(1)},
                                       {bytes.stride(0) / kSize, bytes.stride(1) / kSize});
  kernels::quantized_matmul(c.stream, c[0].matrix<T>(), w, c[2].matrix<T>(), c.config);
  return true;
}

const std::array kEntries = {
    entry_for<f16, bf16, float>("quantized_matmul",
                                []<class T>(const Call& c, T) {
                                  if (!multiply_if_of<kernels::BlockQ4_0, T>(c) &&
                                      !multiply_if_of<kernels::BlockQ4_K, T>(c) &&
                                      !multiply_if_of<kernels::BlockQ8_0, T>(c))
                                    throw LaunchError("no format has blocks of that size");
                                }),
    entry_for<f16, bf16, float>("grouped_matmul",
                                []<class T>(const Call& c, T) {
                                  kernels::grouped_matmul(c.stream, c[0].matrix<T>(), c[1].matrix<T>(),
                                                          c[2].view<T, 3>(), c[3].vector<int32_t>(), c.config);
                                }),
};

}  // namespace
}  // namespace tw::bench
