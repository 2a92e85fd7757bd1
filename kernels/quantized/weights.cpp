// Weights on the host: their checks, and the view that a kernel gets of them.
#include <bit>
#include <numeric>

#include "kernels/common/checks.h"
#include "kernels/quantized/chunks.h"

namespace tw::kernels {
namespace {

/// Larger blocks would not fit a TMA box.
constexpr int kMaxSpanBytes = 960;

Weights::Extents contiguous_sizes(const BlockFormat& format, int64_t outputs, int64_t inputs) {
  expect_setting(format.weights > 0 && inputs % format.weights == 0, "Weights", "inputs", static_cast<double>(inputs),
                 "a multiple of the weights in a block");
  return {1, outputs, inputs / format.weights};
}

/// The greatest power of two up to 16 that divides the address of every row.
int row_alignment(const Weights& w) {
  auto bits = reinterpret_cast<uintptr_t>(w.data) | 16;
  for (const int dim : {0, 1}) bits |= static_cast<uintptr_t>(w.strides[dim] * w.format.bytes);
  return 1 << std::countr_zero(bits);
}

bool has_rows_of(const Weights& w, int bytes) {
  return w.strides[2] == 1 && row_alignment(w) >= bytes && w.sizes[2] * w.format.bytes % bytes == 0;
}

bool is_words(const Weights& w) {
  return w.format.decode && has_rows_of(w, 4) && span_bytes(w.format) <= kMaxSpanBytes;
}

TensorRef<const void, 3> view_of(const Weights& w) {
  if (!w.format.decode) return {w.data, w.format.element, w.sizes, w.strides};
  const auto in_units = [&](int64_t blocks, int unit) { return blocks * w.format.bytes / unit; };
  if (is_words(w))
    return {w.data,
            DType::u32,
            {w.sizes[0], w.sizes[1], in_units(w.sizes[2], 4)},
            {in_units(w.strides[0], 4), in_units(w.strides[1], 4), 1}};
  const int unit = std::gcd(row_alignment(w), w.format.bytes) % 2 == 0 ? 2 : 1;
  return {w.data,
          unit == 2 ? DType::u16 : DType::u8,
          w.sizes,
          {in_units(w.strides[0], unit), in_units(w.strides[1], unit), in_units(w.strides[2], unit)}};
}

}  // namespace

Weights::Weights(const BlockFormat& format, const void* data, const Extents& sizes, const Extents& strides)
    : format(format), data(data), sizes(sizes), strides(strides) {
  if (format.decode) {
    expect_setting(format.weights >= 16 && kSpanWeights % format.weights == 0, "Weights", "format.weights",
                   format.weights, "16, 32, 64, 128 or 256");
    expect_setting(format.bytes > 0, "Weights", "format.bytes", format.bytes, "positive");
  } else if (!is_float(format.element) || format.element == DType::f64 || format.weights != 1 ||
             format.bytes != tw::size_of(format.element)) {
    throw LaunchError("Weights: the format needs a `decode` function, or one element of f16, bf16, f32 or fp8");
  }
  // Checks the sizes and strides.
  [[maybe_unused]] const TensorRef<const uint8_t, 3> checked(static_cast<const uint8_t*>(data), sizes, strides);
}

Weights::Weights(const BlockFormat& format, const void* data, int64_t outputs, int64_t inputs)
    : Weights(format, data, contiguous_sizes(format, outputs, inputs), {0, inputs / std::max(format.weights, 1), 1}) {}

Weights Weights::scaled(const Matrix<const float>& factors) const {
  expect_sizes("Weights::scaled", "factors", factors.sizes(), std::array{experts(), outputs()});
  Weights result = *this;
  result.scales = factors;
  return result;
}

KernelWeights::KernelWeights(const Weights& w)
    : view(view_of(w)),
      scales(w.scales.value_or(Matrix<const float>(nullptr, {0, 0}))),
      layout{w.format, is_words(w), w.scales.has_value()},
      is_aligned(has_rows_of(w, 16) && (layout.is_words || !w.format.decode)) {}

detail::Argument argument_of(const char* name, const Weights& weights) {
  detail::Argument argument(name, view<const uint8_t>(nullptr, 0, 0, 0));
  argument.data = weights.data;
  argument.sizes = weights.sizes.data();
  argument.strides = weights.strides.data();
  argument.element_bytes = weights.format.bytes;
  return argument;
}

}  // namespace tw::kernels
