// Checks a call of `linear`, and launches its kernels.
#include <tilewright/kernels/quantized.h>
#include <tilewright/scratch.h>

#include <string>

#include "kernels/quantized/linear_plan.h"
#include "kernels/quantized/prepare_rows.h"

namespace tw::kernels {
namespace {

using detail::LinearCall;
using detail::LinearStep;

template <int N>
TensorRef<const void, N> or_empty(const std::optional<TensorRef<const void, N>>& given) {
  return given.value_or(TensorRef<const float, N>(nullptr, std::array<int64_t, N>{}));
}

void check(const LinearCall& call) {
  const auto& [function, stream, y, w, x, options, config, has_own_epilogue] = call;
  const auto refuse = [&](const char* why) { throw LaunchError(std::string(call.function) + ": " + why); };
  const auto norm = or_empty(options.norm), bias = or_empty(options.bias);
  const auto addend = or_empty(options.addend);
  expect_floats(function, {{"y", y.dtype()},
                           {"x", x.dtype()},
                           {"norm", norm.dtype()},
                           {"bias", bias.dtype()},
                           {"addend", addend.dtype()},
                           {"operands", options.operands.value_or(x.dtype())}});
  expect_sizes(function, "x", x.sizes(), std::array{x.size(0), w.inputs()});
  expect_sizes(function, "y", y.sizes(), std::array{options.routing ? y.size(0) : x.size(0), w.outputs()});
  expect_finite_and_not_negative(function, "epsilon", options.epsilon);
  if (options.norm) expect_sizes(function, "norm", norm.sizes(), std::array{w.inputs()});
  if (options.bias) expect_sizes(function, "bias", bias.sizes(), std::array{w.experts() * w.outputs()});
  if (options.addend) expect_sizes(function, "addend", addend.sizes(), y.sizes());
  const Weights& gate = options.gate ? *options.gate : w;
  if (gate.format != w.format) refuse("`gate` has another format than `w`; multiply by each in a call of its own");
  expect_sizes(function, "gate", gate.sizes, w.sizes);
  if (!options.routing && w.experts() != 1) refuse("`w` has experts, so the options need a `routing`");
  if (options.routing && (options.addend || has_own_epilogue))
    refuse("a call with a `routing` can have no `addend` and no epilogue");
  const Matrix<const float> none(nullptr, {0, 0}), scales = w.scales.value_or(none),
                                                   gate_scales = gate.scales.value_or(none);
  expect_no_overlap(function, {{"y", y}},
                    {argument_of("w", w),
                     {"x", x},
                     argument_of("gate", gate),
                     {"w.scales", scales},
                     {"gate.scales", gate_scales},
                     {"norm", norm},
                     {"bias", bias},
                     {"addend", addend, "y"}});
}

/// Whether the matmul can take `x` as it is.
bool is_ready(const LinearCall& call, DType operands, const RoutingConstants& routing) {
  const Matrix<const void>& x = call.x;
  const auto bits = reinterpret_cast<uintptr_t>(x.data()) | static_cast<uintptr_t>(x.stride(0) * size_of(x.dtype()));
  return !call.w.format.decode && !call.options.norm && !routing.gathers && x.dtype() == operands && x.stride(1) == 1 &&
         bits % 16 == 0;
}

/// A checked call, which launches its kernels.
class Linear {
 public:
  Linear(const LinearCall& call, const detail::LaunchLinear& launch)
      : call_(call),
        options_(call.options),
        launch_(launch),
        w_(call.w),
        gate_(options_.gate ? *options_.gate : Weights(view<const float>(nullptr, 0, 0))),
        routing_(options_.routing
                     ? RoutingPlan(call.function, *options_.routing, call.w.experts(), {"y", call.y}, call.x.size(0))
                     : RoutingPlan(call.x.size(0))) {}

  void run() const {
    if (routing_.slots == 0 || call_.w.outputs() == 0 || call_.w.experts() == 0) return;
    const bool has_gate = options_.gate.has_value();
    const LinearProblem problem{.rows = routing_.slots,
                                .outputs = call_.w.outputs(),
                                .inputs = call_.w.inputs(),
                                .experts = options_.routing ? call_.w.experts() : 0,
                                .matrices = has_gate ? 2 : 1,
                                .format = call_.w.format,
                                .is_words = w_.layout.is_words && (!has_gate || gate_.layout.is_words),
                                .is_aligned = w_.is_aligned && (!has_gate || gate_.is_aligned),
                                .operands = options_.operands.value_or(call_.x.dtype()),
                                .may_round = may_round(),
                                .has_norm = options_.norm.has_value(),
                                .device = call_.stream.device().info()};
    // The rows of a matvec are its grid's second dimension.
    if (problem.rows > Grid::kMaxYZ || !prefers_matvec(problem, call_.config)) return multiply(problem);
    const LinearPlan plan = plan_linear_matvec(problem, call_.config);
    launch(LinearStep::matvec, {ceil_div(problem.outputs, plan.tile.cols), ceil_div(problem.rows, plan.tile.rows)},
           plan, {call_.x});
  }

 private:
  /// The rows of `x`, the table of their blocks if they are routed, and any factors that they have been divided by.
  struct Rows {
    Matrix<const void> values;
    Matrix<const int32_t> blocks{nullptr, {0, 0}};
    Matrix<const float> scales{nullptr, {0, 0}};
  };

  /// A matmul of several rows would round to the type of `x`, so a matvec in its place need not keep more.
  bool may_round() const {
    if (options_.operands) return size_of(*options_.operands) == 2;
    return routing_.slots > 1 && size_of(call_.x.dtype()) == 2 && size_of(call_.y.dtype()) == 2;
  }

  void multiply(const LinearProblem& problem) const {
    const Stream& stream = call_.stream;
    const LinearPlan plan = plan_linear_matmul(problem, call_.config);
    const BlockTable table(stream, call_.function, routing_, plan.tile.rows, call_.x.size(0), call_.y.size(0));
    Rows x{call_.x, table.view()};
    std::optional<Scratch> rows, sums;
    if (!is_ready(call_, problem.operands, routing_.constants)) {
      const int64_t cols = ceil_div(problem.inputs, kSpanWeights) * kSpanWeights;
      const int64_t bytes = problem.rows * cols * size_of(problem.operands);
      // The scales are contiguous, so each divisor of their number would be another kernel.
      const int64_t padded_rows = ceil_div(problem.rows, 16) * 16;
      auto* memory = static_cast<uint8_t*>(rows.emplace(stream, bytes + padded_rows * sizeof(float)).data());
      const Matrix<void> prepared(memory, problem.operands, {problem.rows, cols}, {cols, 1});
      const auto scales = view(reinterpret_cast<float*>(memory + bytes), padded_rows, 1)
                              .narrow(0, 0, options_.operands == DType::f16 ? padded_rows : 0);
      prepare_rows(stream, prepared, scales, call_.x, problem.format, options_);
      x = {prepared, table.view(), scales};
    }
    const LinearTile& tile = plan.tile;
    const int64_t programs = routing_.blocks(tile.rows) * ceil_div(problem.outputs, tile.cols) * tile.splits;
    if (tile.splits == 1) return launch(LinearStep::matmul, programs, plan, x);

    const int64_t pitch = ceil_div(problem.outputs, 16) * 16;
    sums.emplace(stream, int64_t{tile.splits} * problem.matrices * problem.rows * pitch * sizeof(float));
    const auto partials = view(static_cast<float*>(sums->data()), tile.splits, problem.matrices, problem.rows, pitch)
                              .narrow(3, 0, problem.outputs);
    launch(LinearStep::matmul, programs, plan, x, partials);
    const LinearPlan reduction{{.rows = 4, .cols = 128, .depth = 4}, {}};
    launch(LinearStep::reduce,
           ceil_div(problem.rows, reduction.tile.rows) * ceil_div(problem.outputs, reduction.tile.cols), reduction, x,
           partials);
  }

  void launch(LinearStep step, const Grid& grid, const LinearPlan& plan, const Rows& x,
              const TensorRef<float, 4>& partials = view<float>(nullptr, 0, 0, 0, 0)) const {
    // Before a matmul, the norm has been applied already.
    const auto norm = step == LinearStep::matvec ? options_.norm : std::nullopt;
    const RoutingConstants& routing = routing_.constants;
    const LinearFusion fusion{x.scales.size(0) > 0,
                              norm.has_value(),
                              options_.bias.has_value(),
                              options_.gate.has_value(),
                              options_.addend.has_value(),
                              options_.activation.value_or(options_.gate ? Activation::silu : Activation::none),
                              routing.is_grouped,
                              routing.gathers,
                              routing.scatters,
                              routing.is_weighted};
    Options options = plan.options;
    options.dependent_launch = true;
    launch_(grid, options, {step, w_.layout, gate_.layout, fusion, plan.tile},
            detail::LinearArguments({}, call_.y, x.values, w_.view, gate_.view, x.scales, w_.scales, gate_.scales,
                                    or_empty(norm), options_.epsilon, or_empty(options_.bias),
                                    or_empty(options_.addend), routing_.starts, routing_.a_rows, routing_.c_rows,
                                    x.blocks, routing_.weights, partials));
  }

  const LinearCall& call_;
  const LinearOptions& options_;
  const detail::LaunchLinear& launch_;
  KernelWeights w_, gate_;
  RoutingPlan routing_;
};

}  // namespace

void detail::run_linear(const LinearCall& call, const LaunchLinear& launch) {
  check(call);
  Linear(call, launch).run();
}

void linear(const Stream& stream, Matrix<void> y, const Weights& w, Matrix<const void> x, const LinearOptions& options,
            const Config& config) {
  detail::launch_linear({"linear", stream, y, w, x, options, config}, detail::NoEpilogue());
}

void quantized_matmul(const Stream& stream, Matrix<void> y, const Weights& w, Matrix<const void> x,
                      const Config& config) {
  detail::launch_linear({"quantized_matmul", stream, y, w, x, {}, config}, detail::NoEpilogue());
}

void quantized_matvec(const Stream& stream, Vector<void> y, const Weights& w, Vector<const void> x,
                      const Config& config) {
  constexpr const char* kName = "quantized_matvec";
  expect_sizes(kName, "x", x.sizes(), std::array{w.inputs()});
  expect_sizes(kName, "y", y.sizes(), std::array{w.outputs()});
  const auto as_row = [](const auto& vector) {
    return vector.template as_strided<2>({1, vector.size(0)}, {0, vector.stride(0)});
  };
  Config one_row = config;
  one_row.batch_invariant = false;
  detail::launch_linear({kName, stream, as_row(y), w, as_row(x), {}, one_row}, detail::NoEpilogue());
}

}  // namespace tw::kernels
