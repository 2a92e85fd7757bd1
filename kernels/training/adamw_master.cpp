#include <tilewright/kernels/gradients.h>
#include <tilewright/scratch.h>

#include "kernels/common/tiling.h"
#include "kernels/training/adamw.h"

namespace tw::kernels {
namespace {

constexpr const char* kName = "adamw_master";
/// The fields of an AdamWUpdate.
constexpr int kFactors = 8;

void next_step_kernel(Ptr<float> factors, Ptr<int64_t> counter, View<const double, 1> settings,
                      View<const float, 1> norm) {
  const auto store_factors = [&](const std::array<Tile<double>, kFactors>& values) {
    for (int i = 0; i < kFactors; ++i) store(factors + i, cast<float>(values[i]));
  };
  // If an assert fails, the update that follows changes nothing.
  store_factors({0, 1, 0, 1, 0, 1, 0, 1});
  using Setting = AdamWSetting;
  auto step = load(counter) + 1, place = arange(Setting::count);
  auto all = settings.load({0}, {Setting::count});
  auto limit = where(place == Setting::beta1 || place == Setting::beta2, 1.0, double{INFINITY});
  device_assert(step >= 1, "adamw_master: `step` holds {}, but counts the updates so far", step - 1);
  device_assert(all >= 0 && (all < limit || place == Setting::max_norm),
                "adamw_master: settings[{}] is {}, but must be at least 0 and less than {}", place, all, limit);
  store(counter, step);

  const auto setting = [&](int which) { return settings.load({which}); };
  auto beta1 = setting(Setting::beta1), beta2 = setting(Setting::beta2);
  const auto [decay, step_size, epsilon] =
      step_factors(cast<double>(step), setting(Setting::learning_rate), beta1, beta2, setting(Setting::epsilon),
                   setting(Setting::weight_decay));
  auto clip = minimum(setting(Setting::max_norm) / (cast<double>(norm.load({0})) + 1e-6), 1, keep_nan);
  store_factors({where(norm.size(0) > 0, clip, 1), beta1, 1 - beta1, beta2, 1 - beta2, decay, step_size, epsilon});
}

template <class T>
void update_kernel(View<T, 1> parameters, View<float, 1> masters, View<float, 1> mean, View<float, 1> mean_square,
                   View<const T, 1> gradient, Ptr<const float> factors, int width) {
  const auto factor = [&](int which) { return load(factors + which); };
  const AdamWUpdate update{factor(0), factor(1), factor(2), factor(3), factor(4), factor(5), factor(6), factor(7)};
  auto at = program_id(0) * width;
  auto before = masters.load({at}, {width});
  auto updated = update(before, mean, mean_square, gradient.load({at}, {width}), at);
  masters.store({at}, updated);
  parameters.store({at}, cast<T>(updated));
}

template <class T>
void run(const Stream& stream, Vector<T> parameters, Vector<float> masters, Vector<float> mean,
         Vector<float> mean_square, Vector<int64_t> step, Vector<const T> gradient, Vector<const double> settings,
         Vector<const float> norm, const Config& overrides) {
  static const Kernel next_step = chained_kernel("adamw_master_next_step", next_step_kernel, {.warps = 1});
  static const Kernel kernel = chained_kernel(kName, update_kernel<T>);
  expect_sizes(kName, "masters", masters.sizes(), parameters.sizes());
  expect_sizes(kName, "mean", mean.sizes(), parameters.sizes());
  expect_sizes(kName, "mean_square", mean_square.sizes(), parameters.sizes());
  expect_sizes(kName, "gradient", gradient.sizes(), parameters.sizes());
  expect_sizes(kName, "step", step.sizes(), {1});
  expect_sizes(kName, "settings", settings.sizes(), {AdamWSetting::count});
  if (norm.size(0) != 0) expect_sizes(kName, "norm", norm.sizes(), {1});
  expect_no_overlap(
      kName,
      {{"parameters", parameters}, {"masters", masters}, {"mean", mean}, {"mean_square", mean_square}, {"step", step}},
      {{"gradient", gradient}, {"settings", settings}, {"norm", norm}});
  const Config config = overridden({.tile_cols = 1024, .warps = 4}, overrides);
  const Scratch scratch(stream, kFactors * sizeof(float));
  auto* const factors = static_cast<float*>(scratch.data());
  next_step.launch(stream, 1, factors, step.data(), settings, norm);
  launch(kernel, stream, ceil_div(parameters.size(0), config.tile_cols), config, parameters, masters, mean, mean_square,
         gradient, factors, config.tile_cols);
}

}  // namespace

#define TW_DEFINE(T)                                                                                       \
  void adamw_master(const Stream& stream, Vector<T> parameters, Vector<float> masters, Vector<float> mean, \
                    Vector<float> mean_square, Vector<int64_t> step, Vector<const T> gradient,             \
                    Vector<const double> settings, Vector<const float> norm, const Config& config) {       \
    run(stream, parameters, masters, mean, mean_square, step, gradient, settings, norm, config);           \
  }
TW_FOR_EACH_FLOAT(TW_DEFINE)

}  // namespace tw::kernels
