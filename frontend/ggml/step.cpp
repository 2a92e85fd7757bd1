#include "frontend/ggml/step.h"

namespace tw::ggml {

void Run::launch(const Step& step) {
  if (step.narrowed.empty()) return step.launch(*this);
  const auto before = substitutes;
  for (const Node tensor : step.narrowed) {
    ggml_tensor& own = substitutes.try_emplace(tensor, *tensor).first->second;
    own.type = GGML_TYPE_BF16;
    for (size_t& stride : own.nb) stride /= 2;
  }
  step.launch(*this);
  substitutes = before;
}

std::pair<void*, bool> Run::share(Node node, bool (*alike)(Node, Node), size_t bytes) {
  // Some models have a RoPE of its own in each layer.
  constexpr size_t kMostShared = 8;
  const auto found = std::ranges::find_if(
      shared_, [&](const Shared& each) { return each.node->op == node->op && alike(each.node, node); });
  const bool is_new = found == shared_.end();
  if (!is_new) {
    shared_.splice(shared_.begin(), shared_, found);
  } else {
    // No choice of experts outlives its layer.
    if (node->op == GGML_OP_MUL_MAT_ID)
      shared_.remove_if([&](const Shared& each) { return each.node->op == node->op; });
    if (shared_.size() == kMostShared) shared_.pop_back();
    shared_.emplace_front(node, stream, bytes);
  }
  return {shared_.front().memory.data(), is_new};
}

std::vector<Axis> outer_axes(Node node, std::initializer_list<Node> operands) {
  std::vector<Axis> axes;
  for (const int dim : {1, 2, 3}) {
    Axis& axis = axes.emplace_back(Axis{Axis::Kind::coarse, {{node, dim}}});
    for (const Node operand : operands)
      if (operand && operand->ne[dim] == node->ne[dim]) axis.places.emplace_back(operand, dim);
  }
  return axes;
}

}  // namespace tw::ggml
