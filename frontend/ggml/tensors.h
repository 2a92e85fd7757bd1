// ggml's tensors as the library's views. ggml lists the densest dimension first, and the library last.
#pragma once

#include <ggml.h>
#include <tilewright/kernels/weights.h>

#include <algorithm>
#include <bit>

namespace tw::ggml {

using kernels::Matrix;
using kernels::Vector;
using Node = const ggml_tensor*;

/// Empty for a type of blocks.
std::optional<DType> element_type(ggml_type type);

/// Whether it has single elements, a whole number of which lie between neighbours.
bool is_array(Node tensor);
/// The same, of f32, f16 or bf16.
bool is_real(Node tensor);
/// Whether the library can multiply by it.
bool is_weights(Node tensor);
bool is_matrix(Node tensor);
/// Whether it is one real row of this length.
bool is_vector(Node tensor, int64_t length);
/// Whether one stride leads from each row to the next, through all dimensions.
bool has_even_rows(Node tensor);
/// Whether each of its sizes is 1 or that of `to`. ggml also repeats other sizes.
bool broadcasts(Node tensor, Node to);
/// Whether it is real, and has a matrix for each one of `to`, or one for several.
bool is_mask(Node tensor, Node to);
/// Whether a grid's y and z can count its matrices.
bool fits_grid(Node tensor);

inline bool is_computed(Node node) { return (node->flags & GGML_TENSOR_FLAG_COMPUTE) != 0; }

template <class T>
T parameter(Node node, int index) {
  return std::bit_cast<T>(node->op_params[index]);
}

/// A dimension of size 1 gets the stride 0, or 1 if it is the last, so that its stride picks no kernel.
TensorRef<void, 4> array_of(const ggml_tensor& tensor);
/// The same with a row of blocks as bytes.
TensorRef<void, 4> bytes_of(const ggml_tensor& tensor);
/// All the rows of a tensor that `has_even_rows`.
Matrix<void> rows_of(const ggml_tensor& tensor);
/// The first row.
Vector<void> vector_of(const ggml_tensor& tensor);
/// `count` matrices along the third dimension, from the one at `i2` and `i3`.
kernels::Weights weights_of(const ggml_tensor& tensor, int64_t count = 1, int64_t i2 = 0, int64_t i3 = 0);

/// `array[index]`
template <int N>
TensorRef<void, N - 1> at(const TensorRef<void, N>& array, int64_t index) {
  std::array<int64_t, N - 1> sizes{}, strides{};
  std::copy_n(array.sizes().begin() + 1, N - 1, sizes.begin());
  std::copy_n(array.strides().begin() + 1, N - 1, strides.begin());
  return array.narrow(0, index, 1).template as_strided<N - 1>(sizes, strides);
}

inline Matrix<void> matrix_at(const TensorRef<void, 4>& array, int64_t i2, int64_t i3) { return at(at(array, i3), i2); }

template <class Body>
void for_each_matrix(const ggml_tensor& tensor, const Body& body) {
  for (int64_t i3 = 0; i3 < tensor.ne[3]; ++i3)
    for (int64_t i2 = 0; i2 < tensor.ne[2]; ++i2) body(i2, i3);
}

/// `T` must be its element type.
template <class T, int N>
TensorRef<T, N> typed(const TensorRef<void, N>& array) {
  return {static_cast<T*>(array.data()), array.sizes(), array.strides()};
}

}  // namespace tw::ggml
