#include "kernels/common/tiling.h"
#include "kernels/quantized/chunks.h"

namespace tw::kernels {
namespace {

/// Program `(i, j)` writes `threads` chunks of row `i`. That is row `tokens[i]` of the weights, if it `gathers`.
void dequantize_kernel(View<void, 2> out, View<const void, 3> all, View<const float, 2> scales,
                       View<const int32_t, 1> tokens, WeightLayout layout, bool gathers, int threads) {
  auto own = program_id(0), first = program_id(1) * threads;
  const Index expert = gathers ? Index(0) : own / all.size(1);
  const Index row = gathers ? Index(tokens.load({own})) : own % all.size(1);
  if (gathers)
    device_assert(row >= 0 && row < all.size(1), "quantized_embedding: token {} is outside a table of {}", row,
                  all.size(1));
  const auto scaled = [&](const Tile<float>& w) { return layout.is_scaled ? w * scales.load({expert, row}) : w; };
  const WeightRows rows(all, layout, expert);
  if (!layout.format.decode)
    return out.store({own, first * kPartWeights},
                     scaled(rows.load<float>(row, first * kPartWeights, {threads * kPartWeights})));
  for (const WeightGroup& group : rows.load_chunks(row, first + arange(threads)))
    out.visit<f16, bf16, float>([&]<class T>(const View<T, 2>& typed) {
      auto column = assume_multiple_of(group.first, size_of(group)).as_column() + arange(size_of(group));
      store(typed.data() + own * typed.stride(0) + column * typed.stride(1),
            cast<T>(scaled(stack(weights_of(group), -1))), column < typed.size(1));
    });
}

void run(const char* function, const Stream& stream, const Matrix<void>& out, const Weights& weights,
         const std::optional<Vector<const int32_t>>& given, const Config& overrides) {
  static const auto kernel = chained_kernel("dequantize", dequantize_kernel);
  const KernelWeights w(weights);
  const Vector<const int32_t> tokens = given.value_or(Vector<const int32_t>(nullptr, {0}));
  expect_floats(function, {{"out", out.dtype()}});
  expect_sizes(function, "out", out.sizes(),
               std::array{given ? tokens.size(0) : weights.experts() * weights.outputs(), weights.inputs()});
  expect_no_overlap(function, {{"out", out}},
                    {argument_of("weights", weights), {"scales", w.scales}, {"tokens", tokens}});
  const Config config = overridden({.warps = 1}, overrides);
  const int threads = config.warps * stream.device().info().target->lanes;
  launch(kernel, stream, {out.size(0), ceil_div(out.size(1), threads * kPartWeights)}, config, out, w.view, w.scales,
         tokens, w.layout, given.has_value(), threads);
}

}  // namespace

void quantized_embedding(const Stream& stream, Matrix<void> out, const Weights& table, Vector<const int32_t> tokens,
                         const Config& config) {
  expect_setting(table.experts() == 1, "quantized_embedding", "table.experts()", static_cast<double>(table.experts()),
                 "1");
  run("quantized_embedding", stream, out, table, tokens, config);
}

void dequantize(const Stream& stream, Matrix<void> out, const Weights& weights, const Config& config) {
  run("dequantize", stream, out, weights, std::nullopt, config);
}

}  // namespace tw::kernels
