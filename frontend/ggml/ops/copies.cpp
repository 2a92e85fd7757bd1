// The ops that move elements, and convert them on the way.
#include <tilewright/kernels/elementwise.h>
#include <tilewright/kernels/ggml_formats.h>
#include <tilewright/kernels/rows.h>

#include "frontend/ggml/ops/ops.h"

namespace tw::ggml {
namespace {

bool is_blocks(Node tensor) { return ggml_is_quantized(tensor->type) && ggml_is_contiguous_rows(tensor); }

bool can_quantize_to(Node tensor) {
  const auto format = kernels::ggml_format(tensor->type);
  return is_blocks(tensor) && format && kernels::can_quantize(*format);
}

void quantize(const Stream& stream, const ggml_tensor& to, int64_t i2, int64_t i3, const Matrix<void>& in,
              const std::optional<Vector<const void>>& rows) {
  kernels::quantize(stream, typed<uint8_t>(matrix_at(bytes_of(to), i2, i3)), weights_of(to).format, in, rows);
}

/// A contiguous tensor in the shape of another.
ggml_tensor reshaped(ggml_tensor tensor, const ggml_tensor& like) {
  std::ranges::copy(like.ne, std::begin(tensor.ne));
  tensor.nb[0] = ggml_type_size(tensor.type);
  tensor.nb[1] = ggml_row_size(tensor.type, tensor.ne[0]);
  for (const int dim : {2, 3}) tensor.nb[dim] = tensor.nb[dim - 1] * tensor.ne[dim - 1];
  return tensor;
}

/// A tensor that `has_even_rows`, as one matrix.
ggml_tensor flattened(ggml_tensor tensor) {
  tensor.nb[1] = tensor.nb[tensor.ne[1] > 1 ? 1 : tensor.ne[2] > 1 ? 2 : 3];
  tensor.ne[1] = ggml_nrows(&tensor);
  tensor.ne[2] = tensor.ne[3] = 1;
  return tensor;
}

bool can_take_shape(Node tensor, Node like) {
  return ggml_is_contiguous(tensor) && like->ne[0] % ggml_blck_size(tensor->type) == 0;
}

bool accepts_copy(Node node) {
  const Node in = node->src[0];
  const bool has_shape = ggml_are_same_shape(node, in) || can_take_shape(node, in) || can_take_shape(in, node);
  return has_shape &&
         ((is_array(node) && is_array(in)) || (is_blocks(node) && is_blocks(in) && node->type == in->type) ||
          (is_real(node) && is_blocks(in) && is_weights(in)) || (can_quantize_to(node) && is_real(in)));
}

void copy(const Stream& stream, ggml_tensor to, ggml_tensor from) {
  if (is_array(&to) && is_array(&from)) return kernels::copy(stream, array_of(to), array_of(from));
  if (to.type == from.type) return kernels::copy(stream, bytes_of(to), bytes_of(from));
  if (has_even_rows(&to) && has_even_rows(&from)) to = flattened(to), from = flattened(from);
  for_each_matrix(to, [&](int64_t i2, int64_t i3) {
    if (is_array(&to))
      kernels::dequantize(stream, matrix_at(array_of(to), i2, i3), weights_of(from, 1, i2, i3));
    else
      quantize(stream, to, i2, i3, matrix_at(array_of(from), i2, i3), std::nullopt);
  });
}

Step copy_step(const Nodes&, Node node) {
  const Node in = node->src[0];
  if (ggml_are_same_shape(node, in))
    return {{node}, {}, outer_axes(node, {in}), [=](Run& run) { copy(run.stream, run[node], run[in]); }};
  if (can_take_shape(node, in))
    return {{node}, {}, outer_axes(in, {}), [=](Run& run) { copy(run.stream, reshaped(run[node], run[in]), run[in]); }};
  return {
      {node}, {}, outer_axes(node, {}), [=](Run& run) { copy(run.stream, run[node], reshaped(run[in], run[node])); }};
}

bool can_move_rows(Node tensor) {
  return is_real(tensor) || (is_array(tensor) && (tensor->type == GGML_TYPE_I32 || tensor->type == GGML_TYPE_F8_E4M3));
}

/// `indices` has a row for each matrix of `tensor`, or one for several.
bool can_index(Node tensor, Node indices) {
  const auto fits = [&](int dim) { return indices->ne[dim - 1] == 1 || indices->ne[dim - 1] == tensor->ne[dim]; };
  return is_array(indices) && fits(2) && fits(3) && fits_grid(tensor);
}

Vector<void> indices_at(const ggml_tensor& indices, int64_t i2, int64_t i3) {
  return at(matrix_at(array_of(indices), i3 % indices.ne[2], 0), i2 % indices.ne[1]);
}

/// `moved` has a row for each index, and `indexed` is the tensor that they point into.
std::vector<Axis> row_axes(Node moved, Node indexed, Node indices) {
  std::vector<Axis> axes = outer_axes(moved, {});
  for (const int dim : {1, 2, 3}) {
    if (dim > 1) axes[dim - 1].places.emplace_back(indexed, dim);
    if (indices->ne[dim - 1] == moved->ne[dim]) axes[dim - 1].places.emplace_back(indices, dim - 1);
  }
  return axes;
}

bool accepts_get_rows(Node node) {
  const Node table = node->src[0];
  return can_move_rows(node) && can_index(node, node->src[1]) && node->ne[2] == table->ne[2] &&
         node->ne[3] == table->ne[3] && (can_move_rows(table) || (is_blocks(table) && is_weights(table)));
}

Step get_rows_step(const Nodes&, Node node) {
  const Node table = node->src[0], indices = node->src[1];
  const auto launch = [=](Run& run) {
    const auto out = array_of(run[node]);
    if (is_array(table))
      return kernels::gather_rows(run.stream, out, array_of(run[table]), at(array_of(run[indices]), 0));
    for_each_matrix(run[node], [&](int64_t i2, int64_t i3) {
      kernels::quantized_embedding(run.stream, matrix_at(out, i2, i3), weights_of(run[table], 1, i2, i3),
                                   typed<const int32_t>(indices_at(run[indices], i2, i3)));
    });
  };
  return {{node}, {}, row_axes(node, table, indices), launch};
}

bool accepts_set_rows(Node node) {
  return is_real(node->src[0]) && can_index(node, node->src[1]) && (can_move_rows(node) || can_quantize_to(node));
}

Step set_rows_step(const Nodes&, Node node) {
  const Node in = node->src[0], indices = node->src[1];
  const auto launch = [=](Run& run) {
    const auto rows = array_of(run[in]);
    if (is_array(node))
      return kernels::scatter_rows(run.stream, array_of(run[node]), rows, at(array_of(run[indices]), 0));
    for_each_matrix(run[node], [&](int64_t i2, int64_t i3) {
      quantize(run.stream, run[node], i2, i3, matrix_at(rows, i2, i3), indices_at(run[indices], i2, i3));
    });
  };
  return {{node}, {}, row_axes(in, node, indices), launch};
}

}  // namespace

const Op kCopy{accepts_copy, copy_step};
const Op kGetRows{accepts_get_rows, get_rows_step};
const Op kSetRows{accepts_set_rows, set_rows_step};

}  // namespace tw::ggml
