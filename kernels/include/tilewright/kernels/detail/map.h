// The kernel behind <tilewright/kernels/map.h>.
#pragma once

#include <tilewright/any_view.h>
#include <tilewright/kernels/config.h>
#include <tilewright/kernels/detail/kernel.h>
#include <tilewright/language.h>

#include <algorithm>

namespace tw::kernels::detail {

template <class Void, class T, int N>
TensorRef<Void, 4> with_rank_4(const TensorRef<T, N>& view) {
  static_assert(N <= 4, "map takes arrays of up to four dimensions");
  std::array<std::int64_t, 4> sizes{1, 1, 1, 1}, strides{};
  std::copy_n(view.sizes().begin(), N, sizes.end() - N);
  std::copy_n(view.strides().begin(), N, strides.end() - N);
  return TensorRef<Void, N>(view).template as_strided<4>(sizes, strides);
}

/// Checks an input, and gives it the sizes of `out`.
TW_API TensorRef<const void, 4> map_input(const TensorRef<void, 4>& out, const TensorRef<const void, 4>& in);

struct MapTile {
  int rows, cols;
};

struct TW_API MapPlan {
  explicit MapPlan(const TensorRef<void, 4>& out);

  MapTile tile;
  Grid grid;
  Options options;
};

template <class Function, class... Views>
void map_kernel(View<void, 4> out, Function function, MapTile tile, Views... in) {
  wait_for_prior_grid();
  release_next_grid();
  const Index across = ceil_div(out.size(3), tile.cols), down = ceil_div(out.size(2), tile.rows);
  const Index line = program_id(0) / across, matrix = line / down;
  const Index outer = matrix / out.size(1), inner = matrix % out.size(1);
  const Index top = line % down * tile.rows, left = program_id(0) % across * tile.cols;
  const Shape shape{tile.rows, tile.cols};
  const Tile<float> result = function(in.template load<float>({outer, inner, top, left}, shape)...);
  out.store({outer, inner, top, left}, broadcast_to(result, shape));
}

template <class>
using MapInput = View<const void, 4>;

template <class Function, class... In>
void launch_map(const Stream& stream, const TensorRef<void, 4>& out, const Function& function, const In&... in) {
  static const auto kernel = kernel_calling<Function>("map", map_kernel<Function, MapInput<In>...>);
  const MapPlan plan(out);
  kernel.launch(stream, plan.grid, plan.options, out, function, plan.tile, in...);
}

}  // namespace tw::kernels::detail
