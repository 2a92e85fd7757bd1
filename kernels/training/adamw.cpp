#include <tilewright/kernels/training.h>
#include <tilewright/scratch.h>

#include "kernels/common/tiling.h"
#include "kernels/training/adamw.h"

namespace tw::kernels {
namespace {

/// Stochastic rounding: to either neighbour, the nearer the likelier, so that small updates add up on average. The
/// random numbers depend on the step and on the index alone.
template <class T>
Tile<T> rounded(const Tile<float>& x, const Index& step, const Index& at) {
  if constexpr (std::is_same_v<T, float>) {
    return x;
  } else {
    auto below = cast<T>(x, Rounding::down), above = cast<T>(x, Rounding::up);
    return where(rand(step, at + arange(x.size())) * (cast<float>(above) - below) < x - below, above, below);
  }
}

template <class T>
void adamw_kernel(View<T, 1> parameters, View<float, 1> mean, View<float, 1> mean_square, View<const T, 1> gradient,
                  Scalar<float> gradient_scale, Scalar<float> beta1, Scalar<float> mean_rate, Scalar<float> beta2,
                  Scalar<float> square_rate, Scalar<float> decay, Scalar<float> step_size, Scalar<float> epsilon,
                  Index step, int width) {
  const AdamWUpdate update{gradient_scale, beta1, mean_rate, beta2, square_rate, decay, step_size, epsilon};
  auto at = program_id(0) * width;
  auto before = parameters.load({at}, {width});
  parameters.store({at}, rounded<T>(update(before, mean, mean_square, gradient.load({at}, {width}), at), step, at));
}

/// Adds 1 to the step, and stores its `step_factors`. An empty `scheduled_rate` leaves the `learning_rate`.
void next_step_kernel(Ptr<float> factors, Ptr<int64_t> counter, View<const float, 1> scheduled_rate,
                      Scalar<double> learning_rate, Scalar<double> beta1, Scalar<double> beta2, Scalar<double> epsilon,
                      Scalar<double> weight_decay) {
  auto step = load(counter) + 1;
  auto rate = where(scheduled_rate.size(0) > 0, cast<double>(scheduled_rate.load({0})), learning_rate);
  // If an assert fails, the update that follows leaves the parameters alone.
  store(factors + arange(3), where(arange(3) == 1, 0.0F, 1.0F));
  device_assert(step >= 1, "adamw_capturable: `step` holds {}, but counts the updates so far", step - 1);
  device_assert(rate >= 0 && isfinite(rate),
                "adamw_capturable: `learning_rate` is {}, but must be finite and not negative", rate);
  store(counter, step);
  const auto values = step_factors(cast<double>(step), rate, beta1, beta2, epsilon, weight_decay);
  for (int i = 0; i < 3; ++i) store(factors + i, cast<float>(values[i]));
}

template <class T>
void capturable_kernel(View<T, 1> parameters, View<float, 1> mean, View<float, 1> mean_square,
                       View<const T, 1> gradient, Scalar<float> gradient_scale, Scalar<float> beta1,
                       Scalar<float> mean_rate, Scalar<float> beta2, Scalar<float> square_rate,
                       Ptr<const float> factors, Ptr<const int64_t> step, int width) {
  adamw_kernel(parameters, mean, mean_square, gradient, gradient_scale, beta1, mean_rate, beta2, square_rate,
               load(factors), load(factors + 1), load(factors + 2), load(step), width);
}

template <class T>
Config checked_config(const char* name, const Vector<T>& parameters, const Vector<float>& mean,
                      const Vector<float>& mean_square, const Vector<const T>& gradient, const AdamW& settings,
                      const Config& overrides) {
  expect_sizes(name, "mean", mean.sizes(), parameters.sizes());
  expect_sizes(name, "mean_square", mean_square.sizes(), parameters.sizes());
  expect_sizes(name, "gradient", gradient.sizes(), parameters.sizes());
  for (const auto& [setting, value] : {std::pair{"beta1", settings.beta1}, {"beta2", settings.beta2}})
    expect_setting(value >= 0 && value < 1, name, setting, value, "at least 0 and less than 1");
  for (const auto& [setting, value] : {std::pair{"learning_rate", settings.learning_rate},
                                       {"epsilon", settings.epsilon},
                                       {"weight_decay", settings.weight_decay},
                                       {"gradient_scale", settings.gradient_scale}})
    expect_finite_and_not_negative(name, setting, value);
  return overridden({.tile_cols = 1024, .warps = 4}, overrides);
}

template <class T>
void run(const Stream& stream, Vector<T> parameters, Vector<float> mean, Vector<float> mean_square,
         Vector<const T> gradient, const AdamW& settings, const Config& overrides) {
  constexpr const char* kName = "adamw";
  static const Kernel kernel = chained_kernel(kName, adamw_kernel<T>);
  const auto [step, learning_rate, beta1, beta2, epsilon, weight_decay, gradient_scale] = settings;
  expect_setting(step >= 1, kName, "step", step, "1 or more");
  const Config config = checked_config(kName, parameters, mean, mean_square, gradient, settings, overrides);
  expect_no_overlap(kName, {{"parameters", parameters}, {"mean", mean}, {"mean_square", mean_square}},
                    {{"gradient", gradient, "parameters"}});
  if (stream.is_capturing())
    throw LaunchError(
        "tw::kernels::adamw cannot be captured in a CUDA graph, since every replay would repeat the same `step`. Call "
        "tw::kernels::adamw_capturable, which counts the steps on the device");
  const auto factors = step_factors<double>(step, learning_rate, beta1, beta2, epsilon, weight_decay);
  launch(kernel, stream, ceil_div(parameters.size(0), config.tile_cols), config, parameters, mean, mean_square,
         gradient, gradient_scale, beta1, 1 - beta1, beta2, 1 - beta2, factors[0], factors[1], factors[2],
         unspecialized(step), config.tile_cols);
}

template <class T>
void run_capturable(const Stream& stream, Vector<T> parameters, Vector<float> mean, Vector<float> mean_square,
                    Vector<int64_t> step, Vector<const T> gradient, const Vector<const float>* scheduled_rate,
                    const AdamW& settings, const Config& overrides) {
  constexpr const char* kName = "adamw_capturable";
  static const Kernel next_step = chained_kernel("adamw_next_step", next_step_kernel, {.warps = 1});
  static const Kernel kernel = chained_kernel(kName, capturable_kernel<T>);
  const auto [host_step, learning_rate, beta1, beta2, epsilon, weight_decay, gradient_scale] = settings;
  expect_setting(host_step == 0, kName, "settings.step", host_step, "0, since `step` counts on the device");
  expect_sizes(kName, "step", step.sizes(), {1});
  if (scheduled_rate) expect_sizes(kName, "learning_rate", scheduled_rate->sizes(), {1});
  const Vector<const float> rate = scheduled_rate ? *scheduled_rate : Vector<const float>(nullptr, {0});
  const Config config = checked_config(kName, parameters, mean, mean_square, gradient, settings, overrides);
  expect_no_overlap(kName, {{"parameters", parameters}, {"mean", mean}, {"mean_square", mean_square}, {"step", step}},
                    {{"gradient", gradient, "parameters"}, {"learning_rate", rate}});
  const Scratch scratch(stream, 3 * sizeof(float));
  auto* const factors = static_cast<float*>(scratch.data());
  next_step.launch(stream, {1}, factors, step.data(), rate, learning_rate, beta1, beta2, epsilon, weight_decay);
  launch(kernel, stream, ceil_div(parameters.size(0), config.tile_cols), config, parameters, mean, mean_square,
         gradient, gradient_scale, beta1, 1 - beta1, beta2, 1 - beta2, factors, step.data(), config.tile_cols);
}

}  // namespace

#define TW_DEFINE(T)                                                                                                   \
  void adamw(const Stream& stream, Vector<T> parameters, Vector<float> mean, Vector<float> mean_square,                \
             Vector<const T> gradient, const AdamW& settings, const Config& config) {                                  \
    run(stream, parameters, mean, mean_square, gradient, settings, config);                                            \
  }                                                                                                                    \
  void adamw_capturable(const Stream& stream, Vector<T> parameters, Vector<float> mean, Vector<float> mean_square,     \
                        Vector<int64_t> step, Vector<const T> gradient, const AdamW& settings, const Config& config) { \
    run_capturable(stream, parameters, mean, mean_square, step, gradient, nullptr, settings, config);                  \
  }                                                                                                                    \
  void adamw_capturable(const Stream& stream, Vector<T> parameters, Vector<float> mean, Vector<float> mean_square,     \
                        Vector<int64_t> step, Vector<const T> gradient, Vector<const float> learning_rate,             \
                        const AdamW& settings, const Config& config) {                                                 \
    run_capturable(stream, parameters, mean, mean_square, step, gradient, &learning_rate, settings, config);           \
  }
TW_FOR_EACH_FLOAT(TW_DEFINE)

}  // namespace tw::kernels
