// `MUL_MAT_ID`: each of a token's choices multiplies a row by its expert.
#include <tilewright/kernels/experts.h>
#include <tilewright/kernels/map.h>

#include "frontend/ggml/ops/ops.h"

namespace tw::ggml {
namespace {

/// The choices of `product`, sorted once for all the products of a layer.
kernels::ExpertSlots slots_of(Run& run, Node product) {
  const auto chosen = typed<const int32_t>(rows_of(run[product->src[2]]));
  const int64_t experts = product->src[0]->ne[2], count = chosen.size(0) * chosen.size(1);
  const auto alike = [](Node a, Node b) { return a->src[2] == b->src[2] && a->src[0]->ne[2] == b->src[0]->ne[2]; };
  // Each part starts at a multiple of 16 bytes.
  const int64_t pitch = ceil_div(count, 4) * 4;
  const auto [shared, is_new] = run.share(product, alike, (3 * pitch + experts + 1) * sizeof(int32_t));
  auto* const memory = static_cast<int32_t*>(shared);
  const kernels::ExpertSlots slots{view(memory + 3 * pitch, experts + 1), view(memory, count),
                                   view(memory + pitch, count),
                                   view(memory + 2 * pitch, chosen.size(0), chosen.size(1))};
  if (is_new) kernels::sort_by_expert(run.stream, slots, chosen);
  return slots;
}

/// `out` is `product`, or the `GLU` of it and a product with the weights `gate`.
Step experts_step(Node product, Node out, Node gate) {
  const Node w = product->src[0], x = product->src[1];
  const auto launch = [=](Run& run) {
    const kernels::ExpertSlots slots = slots_of(run, product);
    kernels::LinearOptions options{
        .routing = kernels::Routing{slots.starts, x->ne[1] == 1 ? slots.tokens : slots.choices, slots.choices},
        .operands = operand_type(product)};
    if (gate) options.gate = weights_of(run[gate], w->ne[2]), options.activation = gate_activation(out);
    // The choice -1 gives zeros, and `linear` leaves its row alone.
    kernels::map(run.stream, rows_of(run[out]), [] { return Tile<float>(0); });
    kernels::linear(run.stream, rows_of(run[out]), weights_of(run[w], w->ne[2]), rows_of(run[x]), options);
  };
  return {{out}, {}, {{Axis::Kind::rows, {{out, 2}, {x, 2}, {product->src[2], 1}}}}, launch};
}

bool accepts(Node node) {
  const Node x = node->src[1];
  return is_weights(node->src[0]) && is_real(x) && has_even_rows(x) && (x->ne[1] == 1 || x->ne[1] == node->ne[1]) &&
         is_array(node->src[2]) && is_real(node) && has_even_rows(node);
}

}  // namespace

const Op kMulMatId{accepts, [](const Nodes&, Node node) { return experts_step(node, node, nullptr); }};

std::optional<Step> fuse_gated_experts(const Nodes& nodes, Node node) {
  if (!gate_activation(node)) return {};
  const Node gate = node->src[0], up = node->src[1];
  if (nodes.sole(gate, GGML_OP_MUL_MAT_ID) != gate || nodes.sole(up, GGML_OP_MUL_MAT_ID) != up ||
      gate->src[1] != up->src[1] || gate->src[2] != up->src[2] || gate->src[0]->type != up->src[0]->type ||
      !ggml_are_same_shape(gate->src[0], up->src[0]) || operand_type(gate) != operand_type(up))
    return {};
  Step step = experts_step(up, node, gate->src[0]);
  step.fused = {gate, up};
  return step;
}

}  // namespace tw::ggml
