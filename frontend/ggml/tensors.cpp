#include "frontend/ggml/tensors.h"

#include <tilewright/kernels/ggml_formats.h>

#include <algorithm>

namespace tw::ggml {
namespace {

bool has_whole_strides(Node tensor) {
  return std::ranges::all_of(tensor->nb, [&](size_t bytes) { return bytes % ggml_type_size(tensor->type) == 0; });
}

int64_t stride_of(const ggml_tensor& tensor, int dim, size_t unit) {
  return tensor.ne[dim] > 1 ? static_cast<int64_t>(tensor.nb[dim] / unit) : int64_t{dim == 0};
}

}  // namespace

std::optional<DType> element_type(ggml_type type) {
  switch (type) {
    case GGML_TYPE_F32:
      return DType::f32;
    case GGML_TYPE_F16:
      return DType::f16;
    case GGML_TYPE_BF16:
      return DType::bf16;
    case GGML_TYPE_F8_E4M3:
      return DType::f8e4m3;
    case GGML_TYPE_I8:
      return DType::i8;
    case GGML_TYPE_I16:
      return DType::i16;
    case GGML_TYPE_I32:
      return DType::i32;
    case GGML_TYPE_I64:
      return DType::i64;
    default:
      return {};
  }
}

bool is_array(Node tensor) { return element_type(tensor->type) && has_whole_strides(tensor); }

bool is_real(Node tensor) {
  return (tensor->type == GGML_TYPE_F32 || tensor->type == GGML_TYPE_F16 || tensor->type == GGML_TYPE_BF16) &&
         has_whole_strides(tensor);
}

bool is_weights(Node tensor) { return kernels::ggml_format(tensor->type) && has_whole_strides(tensor); }

bool is_matrix(Node tensor) { return tensor->ne[2] == 1 && tensor->ne[3] == 1; }

bool is_vector(Node tensor, int64_t length) {
  return is_real(tensor) && tensor->ne[0] == length && tensor->ne[1] == 1 && is_matrix(tensor);
}

bool has_even_rows(Node tensor) {
  std::optional<size_t> next;
  for (const int dim : {1, 2, 3}) {
    if (tensor->ne[dim] <= 1) continue;
    if (next && tensor->nb[dim] != *next) return false;
    next = tensor->nb[dim] * tensor->ne[dim];
  }
  return true;
}

bool broadcasts(Node tensor, Node to) {
  return std::ranges::equal(tensor->ne, to->ne, [](int64_t own, int64_t other) { return own == 1 || own == other; });
}

bool is_mask(Node tensor, Node to) {
  const auto fits = [&](int dim) { return tensor->ne[dim] == 1 || tensor->ne[dim] == to->ne[dim]; };
  return is_real(tensor) && fits(2) && fits(3);
}

bool fits_grid(Node tensor) { return std::max(tensor->ne[2], tensor->ne[3]) <= Grid::kMaxYZ; }

TensorRef<void, 4> array_of(const ggml_tensor& tensor) {
  const DType type = element_type(tensor.type).value();  // NOLINT(bugprone-unchecked-optional-access): it throws
  const auto stride = [&](int dim) { return stride_of(tensor, dim, size_of(type)); };
  return {tensor.data,
          type,
          {tensor.ne[3], tensor.ne[2], tensor.ne[1], tensor.ne[0]},
          {stride(3), stride(2), stride(1), stride(0)}};
}

TensorRef<void, 4> bytes_of(const ggml_tensor& tensor) {
  ggml_tensor bytes = tensor;
  bytes.type = GGML_TYPE_I8;
  bytes.ne[0] = static_cast<int64_t>(ggml_row_size(tensor.type, tensor.ne[0]));
  bytes.nb[0] = 1;
  return array_of(bytes);
}

Matrix<void> rows_of(const ggml_tensor& tensor) {
  const TensorRef<void, 4> all = array_of(tensor);
  const int dim = all.size(2) > 1 ? 2 : all.size(1) > 1 ? 1 : 0;
  return all.as_strided<2>({ggml_nrows(&tensor), all.size(3)}, {all.stride(dim), all.stride(3)});
}

Vector<void> vector_of(const ggml_tensor& tensor) {
  const TensorRef<void, 4> all = array_of(tensor);
  return all.as_strided<1>({all.size(3)}, {all.stride(3)});
}

kernels::Weights weights_of(const ggml_tensor& tensor, int64_t count, int64_t i2, int64_t i3) {
  const auto format = kernels::ggml_format(tensor.type).value();  // NOLINT(bugprone-unchecked-optional-access)
  const auto stride = [&](int dim) { return static_cast<int64_t>(tensor.nb[dim] / format.bytes); };
  return {format,
          static_cast<const char*>(tensor.data) + i2 * tensor.nb[2] + i3 * tensor.nb[3],
          {count, tensor.ne[1], tensor.ne[0] / format.weights},
          {count > 1 ? stride(2) : 0, stride(1), stride(0)}};
}

}  // namespace tw::ggml
