#include "frontend/ggml/nodes.h"

#include <ggml-impl.h>

namespace tw::ggml {
namespace {

/// Whether a view has the elements of its source, in their order.
bool is_reshape(Node view) {
  const Node source = view->src[0];
  return (view->op == GGML_OP_RESHAPE || view->op == GGML_OP_VIEW) && ggml_is_contiguous(view) &&
         ggml_is_contiguous(source) && ggml_nelements(view) == ggml_nelements(source) &&
         view->view_offs == source->view_offs;
}

}  // namespace

bool is_view(Node node) {
  return node->op == GGML_OP_RESHAPE || node->op == GGML_OP_VIEW || node->op == GGML_OP_PERMUTE ||
         node->op == GGML_OP_TRANSPOSE;
}

Node behind_views(Node tensor) {
  while (is_view(tensor) && tensor->src[0]) tensor = tensor->src[0];
  return tensor;
}

Nodes::Nodes(const ggml_cgraph& graph) : order_(graph.nodes, graph.nodes + graph.n_nodes) {
  for (int position = 0; const Node node : order_) {
    entries_.emplace(node, Entry{position++});
    for (const Node source : node->src)
      if (const auto found = entries_.find(source); found != entries_.end() && source != node && is_computed(node))
        found->second.users.push_back(node);
  }
  for (auto& [node, entry] : entries_) {
    const bool has_others =
        !graph.use_counts || ggml_node_get_use_count(&graph, entry.position) != std::ssize(entry.users);
    const bool is_in_place = node->view_src && !is_view(node);
    if (has_others || is_in_place || (node->flags & (GGML_TENSOR_FLAG_INPUT | GGML_TENSOR_FLAG_OUTPUT)) != 0)
      entry.users.clear();
  }
  // A part of a graph, which has no uid, ends where a callback looks at a node. llama-imatrix reads a matmul's input.
  if (graph.uid == 0 && !order_.empty() &&
      (order_.back()->op == GGML_OP_MUL_MAT || order_.back()->op == GGML_OP_MUL_MAT_ID))
    keep(order_.back()->src[1]);
}

const std::vector<Node>& Nodes::private_users(Node node) const {
  static const std::vector<Node> none;
  const auto found = entries_.find(node);
  return found == entries_.end() ? none : found->second.users;
}

Node Nodes::sole(Node tensor, ggml_op op) const {
  for (; private_users(tensor).size() == 1; tensor = tensor->src[0]) {
    if (tensor->op == op) return tensor;
    if (!is_reshape(tensor)) break;
  }
  return nullptr;
}

void Nodes::keep(Node node) {
  if (const auto found = entries_.find(node); found != entries_.end()) found->second.users.clear();
}

}  // namespace tw::ggml
