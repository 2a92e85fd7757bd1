// More steps of training, and AdamW for mixed precision. docs/reference/training.md describes each function.
#pragma once

#include <tilewright/kernels/model.h>
#include <tilewright/kernels/training.h>

namespace tw::kernels {

/// The places of the `double` settings that `adamw_master` reads from device memory, and how many there are.
struct AdamWSetting {
  enum : std::uint8_t { learning_rate, beta1, beta2, epsilon, weight_decay, max_norm, count };
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TW_DECLARE_KERNELS(T)                                                                                          \
  TW_API void gelu_backward(const Stream& stream, Matrix<T> d_in, Matrix<const T> d_out, Matrix<const T> in,           \
                            GeluForm form = GeluForm::erf, const Config& config = {});                                 \
  /* The sum of the rows of `d_out`. */                                                                                \
  TW_API void bias_backward(const Stream& stream, Vector<T> d_bias, Matrix<const T> d_out, const Config& config = {}); \
  /* d_table[tokens[i]] += d_out[i], in a fixed order. */                                                              \
  TW_API void embedding_backward(const Stream& stream, Matrix<T> d_table, Matrix<const T> d_out,                       \
                                 Vector<const std::int32_t> tokens, const Config& config = {});                        \
  /* norm[0] = sqrt(sum(gradient * gradient)) */                                                                       \
  TW_API void global_norm(const Stream& stream, Vector<float> norm, Vector<const T> gradient,                          \
                          const Config& config = {});                                                                  \
  /* Updates `masters` and the moments, rounds `masters` into `parameters`, and adds 1 to `step`. If `norm` has an */  \
  /* element, the gradient is first scaled so that this norm is at most the setting `max_norm`. */                     \
  TW_API void adamw_master(const Stream& stream, Vector<T> parameters, Vector<float> masters, Vector<float> mean,      \
                           Vector<float> mean_square, Vector<std::int64_t> step, Vector<const T> gradient,             \
                           Vector<const double> settings, Vector<const float> norm, const Config& config = {});
// NOLINTEND(bugprone-macro-parentheses)

TW_DECLARE_KERNELS(f16)
TW_DECLARE_KERNELS(bf16)
TW_DECLARE_KERNELS(float)
#undef TW_DECLARE_KERNELS

}  // namespace tw::kernels
