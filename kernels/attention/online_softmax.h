// Softmax of rows that arrive a tile at a time (Milakov and Gimelshein, 2018).
#pragma once

#include <tilewright/language.h>

#include <limits>
#include <numbers>

namespace tw::kernels {

class OnlineSoftmax {
 public:
  struct Step {
    /// Of the new scores, not yet divided by the total.
    Tile<float> weights;
    /// What the earlier weights of each row must be multiplied by.
    Tile<float> decay;
  };

  /// `rows` has an extent of 1 at `along`. The peak starts finite, so that a row may start with a tile of -infinity.
  explicit OnlineSoftmax(const Shape& rows, int along = -1)
      : along_(along), peak_(full<float>(rows, std::numeric_limits<float>::lowest())), total_(zeros<float>(rows)) {}

  /// Takes scores of any size.
  Step add(const Tile<float>& scores) {
    auto peak = maximum(peak_, max(scores, axis(along_), keep_dims));
    return advance(peak, {fast::exp(scores - peak), fast::exp(peak_ - peak)});
  }

  /// Takes `products * scale` for a positive scale, with one multiply-add for each. The peak is then in powers of 2, so
  /// one object takes all its tiles in the same way.
  Step add(const Tile<float>& products, const Scalar<float>& scale) {
    auto gain = scale * std::numbers::log2e_v<float>;
    auto peak = maximum(peak_, max(products, axis(along_), keep_dims) * gain);
    return advance(peak, {fast::exp2(fma(products, gain, -peak)), fast::exp2(peak_ - peak)});
  }

  /// 1 over each row's total, or 0 for a row of nothing but -infinity.
  Tile<float> normalizer() const { return where(total_ == 0, 0.0F, fast::divide(1.0F, total_)); }
  /// The logarithm of each row's sum of exponentials, for scores that came without a scale.
  Tile<float> log_total() const { return peak_ + fast::log(total_); }

 private:
  Step advance(const Tile<float>& peak, Step step) {
    peak_ = peak;
    total_ = total_ * step.decay + sum(step.weights, axis(along_), keep_dims);
    return step;
  }

  int along_;
  Tile<float> peak_, total_;
};

}  // namespace tw::kernels
