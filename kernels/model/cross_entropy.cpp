#include <tilewright/kernels/training.h>

#include <cmath>
#include <limits>

#include "kernels/model/common.h"

namespace tw::kernels {
namespace {

constexpr int kMostHeld = 32768;

template <class T>
void cross_entropy_kernel(View<float, 1> losses, View<T, 2> d_logits, View<const T, 2> logits,
                          View<const int32_t, 1> targets, Scalar<float> gradient_scale, bool with_gradient,
                          RowTile tile) {
  auto top = tile.top(), cols = logits.size(1);
  auto target = expand_dims(targets.load({top}, {tile.rows}, -1), 1);
  device_assert(target < cols, "cross_entropy: target {} is outside a vocabulary of {}", target, cols);
  auto counts = target >= 0;
  auto row = expand_dims(top + arange(tile.rows), 1);
  auto chosen = cast<float>(load(logits.data() + row * logits.stride(0) + target * logits.stride(1), counts));

  // Finite, so that a row may start with a whole tile of -inf.
  auto peak = full<float>({tile.rows, 1}, std::numeric_limits<float>::lowest());
  auto total = zeros<float>({tile.rows, 1}), weight = zeros<float>(tile.shape());
  for_each_part(tile, cols, [&](const Index& left) {
    auto x = cast<float>(logits.load({top, left}, tile.shape(), -INFINITY));
    auto new_peak = maximum(peak, max(x, axis(1), keep_dims));
    auto part = fast::exp(x - new_peak);
    total = total * fast::exp(peak - new_peak) + sum(part, axis(1), keep_dims);
    peak = new_peak;
    if (tile.is_whole) weight = part;
  });
  losses.store({top}, squeeze(where(counts, log(total) + (peak - chosen), 0), 1));
  if (!with_gradient) return;

  auto scale = gradient_scale / total;
  // From the end, which is the likeliest to be in the L2 cache still.
  auto last = tile.is_whole ? Index(0) : (cols - 1) / tile.cols * tile.cols;
  for_each_part(tile, cols, [&](const Index& done) {
    auto left = last - done;
    auto part = tile.is_whole ? weight : fast::exp(logits.load({top, left}, tile.shape(), Eviction::first) - peak);
    auto is_target = cast<int32_t>(arange(tile.cols)) == target - cast<int32_t>(left);
    auto gradient = part * scale - where(is_target, gradient_scale, 0);
    d_logits.store({top, left}, cast<T>(where(counts, gradient, 0)), Eviction::first);
  });
}

template <class T>
void run(const Stream& stream, Vector<float> losses, const Matrix<T>* d_logits, Matrix<const T> logits,
         Vector<const int32_t> targets, float gradient_scale, const Config& overrides) {
  static const Kernel kernel = chained_kernel("cross_entropy", cross_entropy_kernel<T>);
  const auto [rows, cols] = logits.sizes();
  expect_sizes("cross_entropy", "losses", losses.sizes(), std::array{rows});
  expect_sizes("cross_entropy", "targets", targets.sizes(), std::array{rows});
  if (d_logits) expect_sizes("cross_entropy", "d_logits", d_logits->sizes(), logits.sizes());
  expect_setting(cols <= std::numeric_limits<int32_t>::max(), "cross_entropy", "logits.size(1)", cols,
                 "less than 2^31");
  const auto [grid, config, tile] = plan_rows(rows, cols, kMostHeld, overrides);
  launch(kernel, stream, grid, config, losses, d_logits ? *d_logits : Matrix<T>(nullptr, {0, 0}), logits, targets,
         gradient_scale, d_logits != nullptr, tile);
}

}  // namespace

#define TW_DEFINE(T)                                                                                         \
  void cross_entropy(const Stream& stream, Vector<float> losses, Matrix<const T> logits,                     \
                     Vector<const int32_t> targets, const Config& config) {                                  \
    run<T>(stream, losses, nullptr, logits, targets, 1, config);                                             \
  }                                                                                                          \
  void cross_entropy(const Stream& stream, Vector<float> losses, Matrix<T> d_logits, Matrix<const T> logits, \
                     Vector<const int32_t> targets, float gradient_scale, const Config& config) {            \
    run(stream, losses, &d_logits, logits, targets, gradient_scale, config);                                 \
  }
TW_FOR_EACH_FLOAT(TW_DEFINE)

}  // namespace tw::kernels
