// The ops that are a function of each element of one or two tensors.
#include <tilewright/kernels/map.h>

#include "frontend/ggml/ops/ops.h"

namespace tw::ggml {
namespace {

using kernels::activate;
using kernels::Activation;

/// `a` and `b` are the op's parameters.
using Unary = Tile<float> (*)(const Scalar<float>& a, const Scalar<float>& b, const Tile<float>& x);
using Binary = Tile<float> (*)(const Scalar<float>& a, const Scalar<float>& b, const Tile<float>& x,
                               const Tile<float>& y);

#define TW_OF_X(...) [](const Scalar<float>& a, const Scalar<float>& b, const Tile<float>& x) { return __VA_ARGS__; }
#define TW_OF_X_Y(...) \
  [](const Scalar<float>& a, const Scalar<float>& b, const Tile<float>& x, const Tile<float>& y) { return __VA_ARGS__; }

template <class Function>
Function look_up(int key, std::initializer_list<std::pair<int, Function>> table) {
  const auto found = std::ranges::find(table, key, &std::pair<int, Function>::first);
  return found == table.end() ? nullptr : found->second;
}

Unary unary_function(Node node) {
  if (node->op == GGML_OP_UNARY)
    return look_up<Unary>(parameter<int>(node, 0),
                          {{GGML_UNARY_OP_ABS, TW_OF_X(abs(x))},
                           {GGML_UNARY_OP_NEG, TW_OF_X(-x)},
                           {GGML_UNARY_OP_EXP, TW_OF_X(exp(x))},
                           {GGML_UNARY_OP_TANH, TW_OF_X(tanh(x))},
                           {GGML_UNARY_OP_SIGMOID, TW_OF_X(sigmoid(x))},
                           {GGML_UNARY_OP_SOFTPLUS, TW_OF_X(maximum(x, 0, keep_nan) + log1p(exp(-abs(x))))},
                           {GGML_UNARY_OP_RELU, TW_OF_X(maximum(x, 0))},
                           {GGML_UNARY_OP_SILU, TW_OF_X(activate(x, Activation::silu))},
                           {GGML_UNARY_OP_GELU, TW_OF_X(activate(x, Activation::gelu_tanh))},
                           {GGML_UNARY_OP_GELU_ERF, TW_OF_X(activate(x, Activation::gelu))}});
  return look_up<Unary>(node->op, {{GGML_OP_SQR, TW_OF_X(x * x)},
                                   {GGML_OP_SQRT, TW_OF_X(sqrt(x))},
                                   {GGML_OP_LOG, TW_OF_X(log(x))},
                                   {GGML_OP_SIN, TW_OF_X(sin(x))},
                                   {GGML_OP_COS, TW_OF_X(cos(x))},
                                   {GGML_OP_SCALE, TW_OF_X(x * a + b)},
                                   {GGML_OP_CLAMP, TW_OF_X(clamp(x, a, b))},
                                   {GGML_OP_FILL, TW_OF_X(Tile<float>(a))}});
}

Binary binary_function(Node node) {
  if (node->op == GGML_OP_GLU)
    return look_up<Binary>(
        parameter<int>(node, 0),
        {{GGML_GLU_OP_REGLU, TW_OF_X_Y(maximum(x, 0) * y)},
         {GGML_GLU_OP_SWIGLU, TW_OF_X_Y(activate(x, Activation::silu) * y)},
         {GGML_GLU_OP_GEGLU, TW_OF_X_Y(activate(x, Activation::gelu_tanh) * y)},
         {GGML_GLU_OP_GEGLU_ERF, TW_OF_X_Y(activate(x, Activation::gelu) * y)},
         {GGML_GLU_OP_SWIGLU_OAI, TW_OF_X_Y(minimum(x, b) * sigmoid(a * minimum(x, b)) * (clamp(y, -b, b) + 1))}});
  return look_up<Binary>(node->op, {{GGML_OP_ADD, TW_OF_X_Y(x + y)},
                                    {GGML_OP_SUB, TW_OF_X_Y(x - y)},
                                    {GGML_OP_MUL, TW_OF_X_Y(x * y)},
                                    {GGML_OP_DIV, TW_OF_X_Y(x / y)}});
}

bool accepts(Node node) {
  const Node y = node->src[1];
  return is_real(node) && is_real(node->src[0]) && (!y || (is_real(y) && broadcasts(y, node))) &&
         (unary_function(node) || binary_function(node));
}

void launch(Run& run, Node node) {
  const auto out = array_of(run[node]), in = array_of(run[node->src[0]]);
  const int first = node->op == GGML_OP_GLU ? 2 : 0;
  const float a = parameter<float>(node, first), b = parameter<float>(node, first + 1);
  if (const Unary function = unary_function(node)) return kernels::map(run.stream, out, tw::bind(function, a, b), in);

  const auto function = tw::bind(binary_function(node), a, b);
  if (node->src[1]) return kernels::map(run.stream, out, function, in, array_of(run[node->src[1]]));
  // A GLU of one tensor, whose rows have both operands.
  const int64_t half = out.size(3), gate = parameter<int>(node, 1) != 0 ? half : 0;
  kernels::map(run.stream, out, function, in.narrow(3, gate, half), in.narrow(3, half - gate, half));
}

Step step(const Nodes& nodes, Node node) {
  for (const auto fuse : {fuse_sum_of_product, fuse_gated_product, fuse_gated_experts, fuse_norm})
    if (std::optional<Step> fused = fuse(nodes, node)) return *fused;
  return {{node}, {}, outer_axes(node, {node->src[0], node->src[1]}), [node](Run& run) { launch(run, node); }};
}

}  // namespace

const Op kElementwise{accepts, step};

}  // namespace tw::ggml
