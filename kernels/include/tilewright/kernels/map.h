// Any elementwise function of arrays that broadcast. See docs/reference/kernels.md.
#pragma once

#include <tilewright/kernels/detail/map.h>

namespace tw::kernels {

/// Stores `function(in...)` in `out`. The function takes a `Tile<float>` of each input and gives one. It is a function,
/// a lambda without captures or a result of `tw::bind`. The arrays have up to four dimensions and any float types. The
/// inputs broadcast to the sizes of `out`, which may be the same view as any of them.
template <class Out, class Function, class... In>
void map(const Stream& stream, const Out& out, const Function& function, const In&... in) {
  const TensorRef<void, 4> result = detail::with_rank_4<void>(out);
  detail::launch_map<std::decay_t<const Function>>(stream, result, function,
                                                   detail::map_input(result, detail::with_rank_4<const void>(in))...);
}

}  // namespace tw::kernels
