// `linear` with an epilogue of your own, which is compiled into the library's kernels. See docs/reference/weights.md.
#pragma once

#include <tilewright/kernels/detail/linear.h>

namespace tw::kernels {

/// `linear`, which stores `epilogue(tile, corner)` in place of each f32 tile of its result. The epilogue is a function,
/// a lambda without captures or a result of `tw::bind`, as for `matmul`. It runs once for each element, and may also
/// store elsewhere. A tile starts at an even column, has an even number of them, and may reach past the edges of `y`.
template <class Epilogue>
void linear_with(const Stream& stream, Matrix<void> y, const Weights& w, Matrix<const void> x, const Epilogue& epilogue,
                 const LinearOptions& options = {}, const Config& config = {}) {
  detail::launch_linear<std::decay_t<const Epilogue>>({"linear", stream, y, w, x, options, config}, epilogue);
}

}  // namespace tw::kernels
