#include "kernels/quantized/linear_kernel.h"

#include "kernels/common/prefetch.h"

namespace tw::kernels {

std::vector<WeightRows> LinearKernel::matrices(const Index& expert) const {
  std::vector<WeightRows> all{{weights, constants.weights, expert}};
  if (fusion.has_gate) all.emplace_back(gate, constants.gate, expert);
  return all;
}

Terms LinearKernel::load_terms(const Corner& at, const Shape& shape) const {
  Terms terms;
  if (constants.weights.is_scaled) terms.scales = scales.load({at.batch, at.col}, {shape[1]});
  if (constants.gate.is_scaled) terms.gate_scales = gate_scales.load({at.batch, at.col}, {shape[1]});
  if (fusion.has_bias) terms.bias = bias.load<float>({at.batch * y.size(1) + at.col}, {shape[1]});
  if (fusion.has_addend) terms.addend = addend.load<float>({at.row, at.col}, shape);
  return terms;
}

Tile<float> LinearKernel::finished(Products products, const Corner& at, const Terms& terms) const {
  Tile<float>& result = products.front();
  const Shape shape = result.shape();
  if (terms.scales) result *= *terms.scales;
  if (terms.gate_scales) products.back() *= *terms.gate_scales;
  if (terms.bias) result += *terms.bias;
  // A sum may cancel, so only a last activation can be as coarse as `y`.
  const Tile<float> activated =
      activate(products.back(), fusion.activation, fusion.has_addend ? DType::f32 : y.dtype());
  result = fusion.has_gate ? activated * result : activated;
  if (terms.addend) result += *terms.addend;
  const Tile<float> last = epilogue(result, at);
  trace_assert(last.shape() == shape, "the epilogue of `linear` returned a tile of shape {}, not {}", last.shape(),
               shape);
  return last;
}

Tile<float> load_columns(const View<const void, 2>& x, const Index& row, const Index& columns) {
  return x.visit<f16, bf16, float>([&](const auto& typed) {
    return cast<float>(load(typed.data() + row * typed.stride(0) + columns * typed.stride(1),
                            columns < where(row >= 0 && row < typed.size(0), typed.size(1), 0)));
  });
}

Tile<float> load_columns(const View<const void, 1>& x, const Index& columns) {
  return x.visit<f16, bf16, float>([&](const auto& typed) {
    return cast<float>(load(typed.data() + columns * typed.stride(0), columns < typed.size(0)));
  });
}

void prefetch_gains(const View<const void, 1>& gains) {
  constexpr int kCount = 512;
  when(program_id(0) == 0 && program_id(1) == 0, [&] {
    gains.visit<f16, bf16, float>([&](const auto& typed) {
      auto first = arange(kCount) * (kPrefetchBytes / size_of(gains.dtype()));
      prefetch(typed.data() + first * typed.stride(0), first < typed.size(0));
    });
  });
}

RowNorm::RowNorm(const Scalar<float>& squares, const Index& cols, const Scalar<float>& epsilon) {
  auto mean = fast::divide(squares, cast<float>(cols)) + epsilon;
  factor = fast::rsqrt(mean);
  is_accurate = mean >= 0x1p-100F && isfinite(mean);
}

Scalar<float> accurate_norm_factor(const View<const void, 2>& x, const Index& row, const Scalar<float>& epsilon) {
  constexpr int kCols = 128;
  auto squares = zeros<double>({kCols});
  for (auto left : range(0, x.size(1), kCols).stages(1)) {
    auto part = x.load<double>({row, left}, {kCols});
    squares = fma(part, part, squares);
  }
  auto factor = cast<float>(rsqrt(sum(squares) / cast<double>(maximum(x.size(1), 1)) + epsilon));
  // A row outside `x` is padding, and stays 0 even with no epsilon.
  return where(row >= 0 && row < x.size(0), factor, 0);
}

void detail::trace_linear(const LinearConstants& constants, const LinearViews& views) {
  const LinearKernel kernel(constants, views);
  if (constants.step == LinearStep::matvec) return trace_matvec(kernel);
  if (constants.step == LinearStep::matmul) return trace_matmul(kernel);
  trace_reduce(kernel);
}

}  // namespace tw::kernels
