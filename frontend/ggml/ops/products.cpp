// `MUL_MAT`, and what `linear` fuses with it.
#include <ggml-backend.h>
#include <tilewright/kernels/elementwise.h>
#include <tilewright/kernels/matmul.h>

#include "frontend/ggml/ops/ops.h"

namespace tw::ggml {
namespace {

bool is_of_matrices(Node node) { return node->op == GGML_OP_MUL_MAT && is_matrix(node); }

/// The norm is fused into all of its users, or into none.
Product product_of(const Nodes& nodes, Node node) {
  const Node x = node->src[1];
  const std::vector<Node>& users = nodes.private_users(x);
  const auto takes_norm = [&](Node user) { return is_of_matrices(user) && user->src[0] != x; };
  return {node, !users.empty() && std::ranges::all_of(users, takes_norm) ? norm_ending_in(nodes, x) : std::nullopt};
}

/// With one token a residual has the shape of a bias, but should take the kernels that it takes with more.
bool is_bias(Node tensor, Node sum) {
  const bool is_weight =
      tensor->buffer && ggml_backend_buffer_get_usage(tensor->buffer) == GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
  return is_vector(tensor, sum->ne[0]) && (sum->ne[1] > 1 || is_weight);
}

/// The product that this `ADD` gives a bias.
std::optional<Product> biased_product(const Nodes& nodes, Node sum) {
  const Node node = sum->src[0];
  if (nodes.sole(node, GGML_OP_MUL_MAT) != node || !is_of_matrices(node) || !is_bias(sum->src[1], sum)) return {};
  Product product = product_of(nodes, node);
  product.biased = sum;
  return product;
}

/// `out` is the last node, and `finish` sets the options that lead to it.
Step linear_step(const Product& product, Node out,
                 const std::function<void(Run&, kernels::LinearOptions&)>& finish = {}) {
  Step step{{out}, {}, {{Axis::Kind::rows, {{out, 1}, {product.x(), 1}}}}, [=](Run& run) {
              kernels::LinearOptions options = product.options(run);
              if (finish) finish(run, options);
              kernels::linear(run.stream, rows_of(run[out]), weights_of(run[product.weights()]),
                              rows_of(run[product.x()]), options);
            }};
  product.list_nodes(step.fused);
  std::erase(step.fused, out);
  return step;
}

/// As in attention: the matrices of `x` that share one of `w` are multiplied as one, from a copy in the type of `w`.
template <class T>
void multiply_batches(const Stream& stream, const ggml_tensor& result, const ggml_tensor& w, const ggml_tensor& x) {
  const auto [depth, rows, inner, outer] = x.ne;
  const int64_t matrices = w.ne[2], height = inner / matrices * rows, cols = w.ne[1];
  const Scratch memory(stream, ggml_nelements(&x) * sizeof(T));
  auto* const copy = static_cast<T*>(memory.data());
  kernels::copy(stream, view(copy, outer, inner, rows, depth), array_of(x));
  const auto a = view<const T>(copy, outer, matrices, height, depth), b = typed<const T>(array_of(w));
  const auto c = view(static_cast<float*>(result.data), outer, matrices, height, cols);
  // The sizes change with every batch, so one tile serves them all.
  const kernels::Config config{.tile_rows = 64, .tile_cols = 64, .tile_depth = 32, .warps = 4, .splits = 1};
  for (int64_t i = 0; i < outer; ++i)
    kernels::matmul(stream, c[i], a[i], b[i / (outer / w.ne[3])].transposed(), config);
}

void multiply(const Stream& stream, const ggml_tensor& result, const ggml_tensor& w, const ggml_tensor& x) {
  const DType operands = operand_type(&result);
  if (is_matrix(&w) && has_even_rows(&x))
    return kernels::linear(stream, rows_of(result), weights_of(w), rows_of(x), {.operands = operands});
  if (element_type(w.type) == operands) {
    if (operands == DType::f16) return multiply_batches<f16>(stream, result, w, x);
    if (operands == DType::bf16) return multiply_batches<bf16>(stream, result, w, x);
    return multiply_batches<float>(stream, result, w, x);
  }
  for_each_matrix(x, [&](int64_t i2, int64_t i3) {
    kernels::linear(stream, matrix_at(array_of(result), i2, i3),
                    weights_of(w, 1, i2 / (x.ne[2] / w.ne[2]), i3 / (x.ne[3] / w.ne[3])),
                    matrix_at(array_of(x), i2, i3), {.operands = operands});
  });
}

bool accepts(Node node) {
  return is_weights(node->src[0]) && is_real(node->src[1]) && node->type == GGML_TYPE_F32 && ggml_is_contiguous(node);
}

Step step(const Nodes& nodes, Node node) {
  if (is_of_matrices(node)) return linear_step(product_of(nodes, node), node);
  const Node w = node->src[0], x = node->src[1];
  std::vector<Axis> axes = outer_axes(node, {x});
  if (w->ne[3] == node->ne[3]) axes[2].places.emplace_back(w, 3);
  if (w->ne[2] > 1) axes.erase(axes.begin() + 1);
  // A layer's weights keep their sizes. Attention's operands are views, and grow with the keys.
  if (w->view_src) {
    axes.push_back({Axis::Kind::keys, {{node, 0}, {w, 1}}});
    axes.push_back({Axis::Kind::keys, {{x, 0}, {w, 0}}});
  }
  return {{node}, {}, axes, [=](Run& run) { multiply(run.stream, run[node], run[w], run[x]); }};
}

}  // namespace

const Op kMulMat{accepts, step};

DType operand_type(Node product) {
  const int least = parameter<int>(product, 3);
  const ggml_type weights = product->src[0]->type;
  if (weights == GGML_TYPE_F32 || least == GGML_PREC_F32) return DType::f32;
  return weights == GGML_TYPE_BF16 || least == GGML_PREC_BF16 ? DType::bf16 : DType::f16;
}

bool takes_bf16(Node node) {
  return is_of_matrices(node) && node->src[0]->type == GGML_TYPE_BF16 && operand_type(node) == DType::bf16;
}

std::optional<kernels::Activation> gate_activation(Node glu) {
  if (glu->op != GGML_OP_GLU || !glu->src[1]) return {};
  switch (parameter<int>(glu, 0)) {
    case GGML_GLU_OP_SWIGLU:
      return kernels::Activation::silu;
    case GGML_GLU_OP_GEGLU:
      return kernels::Activation::gelu_tanh;
    case GGML_GLU_OP_GEGLU_ERF:
      return kernels::Activation::gelu;
    case GGML_GLU_OP_REGLU:
      return kernels::Activation::relu;
    default:
      return {};
  }
}

void Product::list_nodes(std::vector<Node>& nodes) const {
  if (norm) nodes.insert(nodes.end(), {norm->rms, norm->product});
  nodes.push_back(node);
  if (biased) nodes.push_back(biased);
}

kernels::LinearOptions Product::options(const Run& run) const {
  kernels::LinearOptions options{.operands = operand_type(node)};
  if (norm) options.norm = vector_of(run[norm->gains()]), options.epsilon = norm->epsilon();
  if (biased) options.bias = vector_of(run[biased->src[1]]);
  return options;
}

std::optional<Product> sole_product(const Nodes& nodes, Node tensor) {
  if (const Node sum = nodes.sole(tensor, GGML_OP_ADD)) return biased_product(nodes, sum);
  const Node node = nodes.sole(tensor, GGML_OP_MUL_MAT);
  return node && is_of_matrices(node) ? std::optional(product_of(nodes, node)) : std::nullopt;
}

std::optional<Step> fuse_sum_of_product(const Nodes& nodes, Node node) {
  if (node->op != GGML_OP_ADD) return {};
  if (const std::optional<Product> product = biased_product(nodes, node)) return linear_step(*product, node);
  for (const int own : {0, 1}) {
    const Node addend = node->src[1 - own];
    const std::optional<Product> product = sole_product(nodes, node->src[own]);
    if (!product || !ggml_are_same_shape(product->node, node) || !ggml_are_same_shape(addend, node)) continue;
    Step step = linear_step(*product, node,
                            [=](Run& run, kernels::LinearOptions& options) { options.addend = rows_of(run[addend]); });
    step.axes.front().places.emplace_back(addend, 1);
    return step;
  }
  return {};
}

std::optional<Step> fuse_gated_product(const Nodes& nodes, Node node) {
  const std::optional<kernels::Activation> activation = gate_activation(node);
  if (!activation) return {};
  const std::optional<Product> gate = sole_product(nodes, node->src[0]), up = sole_product(nodes, node->src[1]);
  if (!gate || !up || gate->biased || gate->node->src[1] != up->node->src[1] ||
      gate->weights()->type != up->weights()->type || operand_type(gate->node) != operand_type(up->node) ||
      !ggml_are_same_shape(gate->node, node) || !ggml_are_same_shape(up->node, node))
    return {};
  Step step = linear_step(*up, node, [=, weights = gate->weights()](Run& run, kernels::LinearOptions& options) {
    options.gate = weights_of(run[weights]);
    options.activation = activation;
  });
  step.fused.push_back(gate->node);
  step.can_narrow = true;
  return step;
}

}  // namespace tw::ggml
