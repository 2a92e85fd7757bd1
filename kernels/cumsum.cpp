#include "kernels/tiling.h"

namespace tw::kernels {
namespace {

constexpr int kMostHeld = 8192;

template <class T>
void cumsum_kernel(View<T, 2> out, View<const T, 2> in, RowTile tile) {
  auto top = tile.top();
  auto before = zeros<float>({tile.rows, 1});
  for_each_part(tile, in.size(1), [&](const Index& left) {
    auto x = in.load({top, left}, tile.shape());
    out.store({top, left}, cast<T>(before + tw::cumsum(x, axis(1))));
    before += sum(x, axis(1), keep_dims);
  });
}

template <class T>
void run(const Stream& stream, Matrix<T> out, Matrix<const T> in, const Config& overrides) {
  static const Kernel kernel("cumsum", cumsum_kernel<T>);
  expect_sizes("cumsum", "out", out.sizes(), in.sizes());
  // A step waits for its loads, so each thread has many. Few rows need more threads to keep the memory busy.
  const bool has_many_rows = in.size(0) >= 8 * int64_t{stream.device().info().multiprocessors};
  const RowStep streamed{1024, has_many_rows ? 4 : 8};
  const auto [grid, config, tile] = plan_rows(in.size(0), in.size(1), kMostHeld, overrides, streamed);
  launch(kernel, stream, grid, config, out, in, tile);
}

}  // namespace

#define TW_DEFINE(T)                                                                           \
  void cumsum(const Stream& stream, Matrix<T> out, Matrix<const T> in, const Config& config) { \
    run(stream, out, in, config);                                                              \
  }
TW_FOR_EACH_FLOAT(TW_DEFINE)

}  // namespace tw::kernels
