// The update that every form of AdamW makes.
#pragma once

#include <tilewright/language.h>

#include <array>
#include <cmath>

namespace tw::kernels {

/// The factors of an update that depend on the step or the learning rate: the decay, the step size and epsilon. They
/// are computed in f64, on the host or on the device.
template <class Number>
std::array<Number, 3> step_factors(const Number& step, const Number& learning_rate, const Number& beta1,
                                   const Number& beta2, const Number& epsilon, const Number& weight_decay) {
  using std::pow, std::sqrt;
  // The moments start at 0, so they need these bias corrections.
  const Number correction1 = 1 - pow(beta1, step), root_correction2 = sqrt(1 - pow(beta2, step));
  return {1 - learning_rate * weight_decay, learning_rate * root_correction2 / correction1, epsilon * root_correction2};
}

struct AdamWUpdate {
  Scalar<float> gradient_scale, beta1, mean_rate, beta2, square_rate, decay, step_size, epsilon;

  /// Updates the moments from `at` on, and gives the new parameters.
  Tile<float> operator()(const Tile<float>& parameters, const View<float, 1>& mean, const View<float, 1>& mean_square,
                         const Tile<float>& gradient, const Index& at) const {
    auto g = gradient * gradient_scale;
    auto m = mean.load({at}, g.shape()), v = mean_square.load({at}, g.shape());
    m = m * beta1 + g * mean_rate;
    v = v * beta2 + g * square_rate * g;
    mean.store({at}, m);
    mean_square.store({at}, v);
    return parameters * decay - step_size * (m / (sqrt(v) + epsilon));
  }
};

}  // namespace tw::kernels
