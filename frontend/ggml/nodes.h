// Who uses each node of a graph, which decides what may be fused.
#pragma once

#include <unordered_map>
#include <vector>

#include "frontend/ggml/tensors.h"

namespace tw::ggml {

/// Whether the node only names memory in another way, and so runs nothing.
bool is_view(Node node);
/// The nearest tensor that `tensor` is a view of, and that is no view itself; or `tensor`.
Node behind_views(Node tensor);

class Nodes {
 public:
  explicit Nodes(const ggml_cgraph& graph);

  const std::vector<Node>& in_order() const { return order_; }
  int position(Node node) const { return entries_.at(node).position; }

  /// The users of a node that nothing else can see, and which therefore need not be stored. Otherwise none.
  const std::vector<Node>& private_users(Node node) const;
  /// The node with this op that `tensor` is, or is a reshape of, if only the user of `tensor` sees it. Otherwise null.
  Node sole(Node tensor, ggml_op op) const;

  /// Has the node's result stored, whoever uses it.
  void keep(Node node);

 private:
  struct Entry {
    int position;
    std::vector<Node> users = {};
  };

  std::vector<Node> order_;
  std::unordered_map<Node, Entry> entries_;
};

}  // namespace tw::ggml
