// The kernel library as Python sees it. A line here gives tilewright.kernels a typed function.
#include <tilewright/kernels.h>
#include <tilewright/kernels/attention.h>
#include <tilewright/kernels/grouped_matmul.h>
#include <tilewright/kernels/model.h>
#include <tilewright/kernels/quantized.h>
#include <tilewright/kernels/sampling.h>
#include <tilewright/kernels/training.h>

#include "add.h"

// The overloads of `function` for each float type T whose parameters start with the given ones.
#define TW_EACH(function, ...) TW_FLOATS(Starting<__VA_ARGS__>::pick(kernels::function))
#define TW_EACH_FORMAT(function, Out)                                                               \
  TW_EACH(function, Out, Matrix<const BlockQ4_0>), TW_EACH(function, Out, Matrix<const BlockQ4_K>), \
      TW_EACH(function, Out, Matrix<const BlockQ8_0>)

namespace tw::detail::python {

Library library() {
  using namespace kernels;
  using Tokens = Vector<std::int32_t>;
  Library all;
  // clang-format off
  add(all, "copy(out, x)", "Copies a vector or a matrix.", TW_EACH(copy, Matrix<T>), TW_EACH(copy, Vector<T>));
  add(all, "relu_add(out, x, y)", "max(x + y, 0), for vectors or matrices.", TW_EACH(relu_add, Vector<T>), TW_EACH(relu_add, Matrix<T>));
  add(all, "transpose(out, x)", "out[j, i] = x[i, j].", TW_EACH(transpose, Matrix<T>));
  add(all, "softmax(out, x)", "The softmax of each row.", TW_EACH(softmax, Matrix<T>));
  add(all, "layer_norm(out, x, weight, bias, epsilon=1e-5)", "Each row normalised, scaled and shifted.", TW_EACH(layer_norm, Matrix<T>));
  add(all, "masked_mean(out, x, keep)", "Each row's mean over the elements that are kept.", TW_EACH(masked_mean, Vector<T>));
  add(all, "cumsum(out, x)", "Inclusive sums along each row.", TW_EACH(cumsum, Matrix<T>));

  add(all, "attention(out, q, k, v)", "Attention over [batch, heads, length, head size].", TW_EACH(attention, TensorRef<T, 4>));
  add(all, "packed_attention(out, q, k, v, batch)", "Attention over [tokens, heads, head size]. batch is (query_starts, key_starts).", TW_EACH(attention, TensorRef<T, 3>));
  add(all, "write_cache(cache, k, v, sequences, positions)", "Puts tokens into a cache, which is (keys, values, page_table).", TW_EACH(write_cache, const PagedCache<T>&));
  add(all, "paged_attention(out, q, cache, lengths)", "One query for each sequence, against its keys in the cache.", TW_EACH(paged_attention, TensorRef<T, 3>));

  add(all, "grouped_matmul(c, a, b, starts)", "c = a @ b[g] in the rows from starts[g] up to starts[g + 1].", TW_EACH(grouped_matmul, Matrix<T>));
  add(all, "quantized_matvec(y, w, x)", "y = w @ x. w is [rows, blocks, bytes]: 18 for Q4_0, 144 for Q4_K, 34 for Q8_0.", TW_EACH_FORMAT(quantized_matvec, Vector<T>));
  add(all, "quantized_matmul(y, w, x)", "quantized_matvec for each row of x and of y.", TW_EACH_FORMAT(quantized_matmul, Matrix<T>));

  add(all, "rms_norm(out, x, weight, epsilon=1e-5)", "Each row over its root mean square, scaled.", TW_EACH(rms_norm, Matrix<T>));
  add(all, "add_rms_norm(out, residual, x, weight, epsilon=1e-5)", "residual += x, and then out = rms_norm(residual).", TW_EACH(add_rms_norm, Matrix<T>));
  add(all, "rope(out, x, positions, table, pairs='halves')", "Turns pairs of [tokens, heads, D] by the angles of their positions.", TW_EACH(rope, TensorRef<T, 3>));
  add(all, "rope_table(table, base=10000)", "Fills the table for rope.", rope_table);
  add(all, "swiglu(out, gate, up)", "gate * sigmoid(gate) * up.", TW_EACH(swiglu, Matrix<T>));
  add(all, "gelu(out, x, form='erf')", "The Gaussian error linear unit.", TW_EACH(gelu, Matrix<T>));
  add(all, "embedding(out, table, tokens)", "out[i] = table[tokens[i]].", TW_EACH(embedding, Matrix<T>));
  add(all, "quantize_fp8(out, x, scale)", "x / scale, saturated.", TW_EACH(quantize_fp8, Matrix<f8e4m3>, Matrix<const T>));
  add(all, "quantize_fp8_rows(out, scales, x)", "Chooses scales so that x[i] is about out[i] * scales[i].", TW_EACH(quantize_fp8_rows, Matrix<f8e4m3>, Vector<float>, Matrix<const T>));
  add(all, "sample_greedy(tokens, logits)", "The place of each row's greatest logit.", TW_EACH(sample_greedy, Tokens, Matrix<const T>));
  add(all, "sample(tokens, logits, steps)", "A random token for each row.", TW_EACH(sample, Tokens, Matrix<const T>));

  add(all, "rms_norm_backward(d_x, d_weight, d_out, x, weight, epsilon=1e-5)", "The gradients of rms_norm.", TW_EACH(rms_norm_backward, Matrix<T>));
  add(all, "layer_norm_backward(d_x, d_weight, d_bias, d_out, x, weight, epsilon=1e-5)", "The gradients of layer_norm.", TW_EACH(layer_norm_backward, Matrix<T>));
  add(all, "cross_entropy(losses, logits, targets)", "Each row's loss, or 0 if its target is negative.", TW_EACH(cross_entropy, Vector<float>, Matrix<const T>));
  add(all, "cross_entropy_with_gradient(losses, d_logits, logits, targets, gradient_scale=1)", "cross_entropy, and the gradient of gradient_scale * sum(losses).", TW_EACH(cross_entropy, Vector<float>, Matrix<T>));
  add(all, "adamw(parameters, mean, mean_square, gradient)", "One update of the first three. It needs step, counted from 1.", TW_EACH(adamw, Vector<T>));
  // clang-format on
  add_products(all);
  return all;
}

}  // namespace tw::detail::python
