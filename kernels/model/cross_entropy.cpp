#include <tilewright/kernels/training.h>

#include <cmath>
#include <limits>

#include "kernels/model/common.h"

namespace tw::kernels {
namespace {

constexpr int kMostHeld = 16384;

/// The gradient is the softmax, less 1 at the target. A long row is read twice, the second time from the L2 cache.
template <class T>
void cross_entropy_kernel(View<float, 1> losses, View<T, 2> d_logits, View<const T, 2> logits,
                          View<const int32_t, 1> targets, Scalar<float> gradient_scale, bool with_gradient, int stages,
                          RowTile tile) {
  auto top = tile.top(), cols = logits.size(1);
  auto target = expand_dims(targets.load({top}, {tile.rows}, -1), 1);
  auto counts = target >= 0 && target < cols;
  auto at = [&](const auto& matrix, const Index& col) {
    return matrix.data() + expand_dims(top + arange(tile.rows), 1) * matrix.stride(0) + col * matrix.stride(1);
  };

  // Finite, so that a row may start with a whole tile of -inf.
  auto peak = full<float>({tile.rows, 1}, std::numeric_limits<float>::lowest());
  auto total = zeros<float>({tile.rows, 1}), weight = zeros<float>(tile.shape());
  auto add = [&](const Index& left) {
    auto x = cast<float>(logits.load({top, left}, tile.shape(), -INFINITY));
    auto new_peak = maximum(peak, max(x, axis(1), keep_dims));
    weight = fast::exp(x - new_peak);
    total = total * fast::exp(peak - new_peak) + sum(weight, axis(1), keep_dims);
    peak = new_peak;
  };
  if (tile.is_whole)
    add(0);
  else
    for (auto left : range(0, cols, tile.cols).stages(stages)) add(left);

  auto margin = peak - load(at(logits, target), counts);
  auto scale = where(counts, gradient_scale / total, 0);
  if (with_gradient) {
    auto last = tile.is_whole ? Index(0) : (cols - 1) / tile.cols * tile.cols;
    d_logits.store({top, last}, cast<T>(where(counts, weight * scale, 0)), Eviction::first);
    // From the end, which is the likeliest to be in the cache still.
    if (!tile.is_whole)
      for (auto done : range(0, last, tile.cols).independent()) {
        auto left = last - tile.cols - done;
        auto x = load(at(logits, left + arange(tile.cols)), counts, -INFINITY, Eviction::first);
        d_logits.store({top, left}, cast<T>(fast::exp(x - where(counts, peak, 0)) * scale), Eviction::first);
      }
    store(at(d_logits, target), cast<T>(fast::exp(-margin) * scale - gradient_scale), counts);
  }
  losses.store({top}, squeeze(where(counts, log(total) + margin, 0), 1));
  device_assert(target < cols, "cross_entropy: target {} is outside a vocabulary of {}", target, cols);
}

/// The longer the rows, the fewer programs may be under way at once, or the cache would not hold their rows.
Config streaming_config(int64_t row_bytes, int element_bytes) {
  const int warps = row_bytes > (128 << 10) ? 16 : 8;
  return {.tile_rows = 1, .tile_cols = warps * 2048 / element_bytes, .warps = warps, .stages = 3};
}

template <class T>
void run(const Stream& stream, Vector<float> losses, const Matrix<T>* d_logits, Matrix<const T> logits,
         Vector<const int32_t> targets, float gradient_scale, const Config& overrides) {
  static const Kernel kernel = chained_kernel("cross_entropy", cross_entropy_kernel<T>);
  const auto [rows, cols] = logits.sizes();
  expect_sizes("cross_entropy", "losses", losses.sizes(), std::array{rows});
  expect_sizes("cross_entropy", "targets", targets.sizes(), std::array{rows});
  if (d_logits) expect_sizes("cross_entropy", "d_logits", d_logits->sizes(), logits.sizes());
  const Config choice = cols > kMostHeld ? streaming_config(cols * sizeof(T), sizeof(T)) : Config{.stages = 1};
  const auto [grid, config, tile] = plan_rows(rows, cols, kMostHeld, overridden(choice, overrides));
  launch(kernel, stream, grid, config, losses, d_logits ? *d_logits : Matrix<T>(nullptr, {0, 0}), logits, targets,
         gradient_scale, d_logits != nullptr, config.stages, tile);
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
