// What `linear_with` needs to put a user's epilogue into kernels that are otherwise compiled into the library.
#pragma once

#include <tilewright/any_view.h>
#include <tilewright/kernels/detail/matmul_epilogues.h>
#include <tilewright/kernels/linear.h>

namespace tw::kernels::detail {

enum class LinearStep : std::uint8_t { matvec, matmul, reduce };

/// What a kernel knows of its weights while it is traced.
struct WeightLayout {
  BlockFormat format;
  /// Each row is contiguous and aligned words, so it can be staged in shared memory as it is.
  bool is_words = false;
  bool is_scaled = false;
};

/// Which of the optional arguments are there.
struct LinearFusion {
  /// The rows of `x` have been scaled into the range of `f16`, and a group's scale may be rounded to that.
  bool is_in_f16 = false;
  bool has_norm = false, has_bias = false, has_gate = false, has_addend = false;
  Activation activation = Activation::none;
  /// As in RoutingConstants.
  bool is_routed = false, gathers = false, scatters = false, is_weighted = false;
};

/// Before they wait for the prior kernel, a matvec's first `programs` start to bring the first `bytes` of their first
/// `rows` into the L2 cache. That is only a hint, so it is safe even if that kernel writes the weights.
struct LinearPrefetch {
  int programs = 0, rows = 0, bytes = 0;
};

struct LinearTile {
  /// Rows of `x`, outputs, and weights of a row for each iteration.
  int rows = 0, cols = 0, depth = 0;
  int warps = 0, stages = 0, splits = 1, group = 1;
  /// As in Tiling.
  bool along_rows = false;
  /// A staged matvec's threads: `teams` share the outputs, and each has a thread for each part of a row.
  int teams = 0, team_warps = 0, lanes = 0, rows_at_once = 0;
  /// Its bytes for each element of `x`, in fixed point.
  int planes = 0;
  LinearPrefetch prefetch = {};
};

struct LinearConstants {
  LinearStep step;
  WeightLayout weights, gate;
  LinearFusion fusion;
  LinearTile tile;
};

using AnyEpilogue = std::function<Tile<float>(const Tile<float>&, const Corner&)>;

/// The arguments of a kernel. Those that a call lacks are empty.
struct LinearViews {
  View<void, 2> y;
  View<const void, 2> x;
  View<const void, 3> weights, gate;
  View<const float, 2> x_scales, scales, gate_scales;
  View<const void, 1> norm;
  Scalar<float> epsilon;
  View<const void, 1> bias;
  View<const void, 2> addend;
  View<const std::int32_t, 1> starts, a_rows, c_rows;
  View<const std::int32_t, 2> blocks;
  View<const float, 1> row_weights;
  View<float, 4> partials;
  const AnyEpilogue& epilogue;
};

TW_API void trace_linear(const LinearConstants& constants, const LinearViews& views);

struct MakeLinearViews {
  template <class... Views>
  LinearViews operator()(const Views&... views) const {
    return {views...};
  }
};

/// All the run-time arguments of a kernel but the epilogue.
using LinearArguments =
    Bound<MakeLinearViews, View<void, 2>, View<const void, 2>, View<const void, 3>, View<const void, 3>,
          View<const float, 2>, View<const float, 2>, View<const float, 2>, View<const void, 1>, Scalar<float>,
          View<const void, 1>, View<const void, 2>, View<const std::int32_t, 1>, View<const std::int32_t, 1>,
          View<const std::int32_t, 1>, View<const std::int32_t, 2>, View<const float, 1>, View<float, 4>>;

struct LinearCall {
  const char* function;
  const Stream& stream;
  const Matrix<void>& y;
  const Weights& w;
  const Matrix<const void>& x;
  const LinearOptions& options;
  const Config& config;
  bool has_own_epilogue = false;
};

using LaunchLinear = std::function<void(const Grid&, const Options&, const LinearConstants&, const LinearArguments&)>;

/// Checks a call, and has `launch` start each kernel that may need the epilogue.
TW_API void run_linear(const LinearCall& call, const LaunchLinear& launch);

template <class Epilogue>
void linear_kernel(LinearConstants constants, LinearArguments arguments, Epilogue epilogue) {
  const AnyEpilogue erased = [&](const Tile<float>& tile, const Corner& at) { return cast<float>(epilogue(tile, at)); };
  trace_linear(constants, arguments(erased));
}

template <class Epilogue>
void launch_linear(LinearCall call, const Epilogue& epilogue) {
  static const std::array kernels{kernel_calling<Epilogue>("linear_matvec", linear_kernel<Epilogue>),
                                  kernel_calling<Epilogue>("linear_matmul", linear_kernel<Epilogue>),
                                  kernel_calling<Epilogue>("linear_reduce", linear_kernel<Epilogue>)};
  call.has_own_epilogue = !std::is_same_v<Epilogue, NoEpilogue>;
  run_linear(call,
             [&](const Grid& grid, const Options& options, const LinearConstants& constants, const auto& arguments) {
               kernels[static_cast<std::size_t>(constants.step)].launch(call.stream, grid, options, constants,
                                                                        arguments, epilogue);
             });
}

}  // namespace tw::kernels::detail
