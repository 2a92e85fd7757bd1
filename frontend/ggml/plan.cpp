// A fused step runs in place of its last node, so it reads and writes later than ggml expects, and never earlier.
#include "frontend/ggml/plan.h"

#include <fmt/format.h>

#include <ranges>
#include <unordered_set>

#include "frontend/ggml/ops/ops.h"

namespace tw::ggml {
namespace {

bool runs_nothing(Node node) { return node->op == GGML_OP_NONE || is_view(node); }

/// Saves a product of `bf16` weights the kernel that rounds its input.
void narrow_inputs(const Nodes& nodes, std::vector<Step>& steps) {
  std::unordered_map<Node, Step*> makers;
  for (Step& step : steps) {
    for (const auto& [x, reader] : reads_of(step)) {
      const auto maker = makers.find(behind_views(x));
      if (maker == makers.end() || !takes_bf16(reader) || reader->src[1] != x || !nodes.sole(x, maker->first->op))
        continue;
      maker->second->narrowed.push_back(maker->first);
      step.narrowed.push_back(x);
    }
    const Node out = step.outputs.back();
    if (step.can_narrow && out->type == GGML_TYPE_F32 && ggml_is_contiguous(out)) makers.emplace(out, &step);
  }
}

std::vector<Step> steps_of(const Nodes& nodes) {
  for (const Node node : nodes.in_order())
    if (!is_supported(node))
      throw LaunchError(fmt::format("node '{}' is a {} that is not supported", node->name, ggml_op_desc(node)));
  std::vector<Step> steps = fuse_projections(nodes);
  std::unordered_set<Node> covered;
  const auto cover = [&](const Step& step) {
    covered.insert(step.outputs.begin(), step.outputs.end());
    covered.insert(step.fused.begin(), step.fused.end());
  };
  std::ranges::for_each(steps, cover);
  for (const Node node : nodes.in_order() | std::views::reverse)
    if (!runs_nothing(node) && !covered.contains(node)) cover(steps.emplace_back(find_op(node->op)->step(nodes, node)));
  std::ranges::sort(steps, {}, [&](const Step& step) { return nodes.position(step.outputs.back()); });
  narrow_inputs(nodes, steps);
  return steps;
}

bool overlap(Node a, Node b) {
  const auto first = reinterpret_cast<uintptr_t>(a->data), second = reinterpret_cast<uintptr_t>(b->data);
  return first < second + ggml_nbytes(b) && second < first + ggml_nbytes(a);
}

bool writes_to(const Step& step, Node tensor) {
  return std::ranges::any_of(step.outputs, [&](Node out) { return overlap(out, tensor); });
}

/// Whether the last of `steps` would meet memory that is no longer, or not yet, what its nodes mean.
bool has_hazard(const Nodes& nodes, std::span<const Step> steps) {
  const Step& step = steps.back();
  const auto any_since = [&](Node node, const auto& conflicts) {
    for (const Step& other : steps.first(steps.size() - 1) | std::views::reverse) {
      if (nodes.position(other.outputs.back()) < nodes.position(node)) break;
      if (conflicts(other)) return true;
    }
    return false;
  };
  for (const Read& read : reads_of(step))
    if (writes_to(step, read.tensor) ||
        any_since(read.reader, [&](const Step& other) { return writes_to(other, read.tensor); }))
      return true;
  return std::ranges::any_of(step.outputs, [&](Node out) {
    const auto is_shared = [&](Node other) { return overlap(other, out); };
    return std::ranges::count_if(step.outputs, is_shared) > 1 || any_since(out, [&](const Step& other) {
             return writes_to(other, out) || std::ranges::any_of(reads_of(other), is_shared, &Read::tensor);
           });
  });
}

}  // namespace

std::vector<Read> reads_of(const Step& step) {
  std::vector<Read> reads;
  for (const std::vector<Node>* nodes : {&step.fused, &step.outputs})
    for (const Node node : *nodes)
      for (int i = 0; i < GGML_MAX_SRC; ++i) {
        const Node source = node->src[i];
        const bool is_destination = (node->op == GGML_OP_SET_ROWS && i == 2) || (node->op == GGML_OP_CPY && i == 1);
        if (source && !is_destination && std::ranges::count(step.fused, behind_views(source)) == 0)
          reads.push_back({source, node});
      }
  return reads;
}

bool is_supported(Node node) {
  if (runs_nothing(node)) return true;
  // ggml's scheduler does not move the memory that a node changes in place, so the node must run where that is made.
  const Op* op = find_op(node->op);
  return op && op->accepts(node) && (!node->view_src || is_supported(node->view_src));
}

std::vector<Step> plan(const ggml_cgraph& graph) { return steps_of(Nodes(graph)); }

std::vector<Step> plan_allocated(const ggml_cgraph& graph) {
  for (Nodes nodes(graph);;) {
    std::vector<Step> steps = steps_of(nodes);
    std::erase_if(steps, std::not_fn(has_work));
    bool is_safe = true;
    for (size_t i = 0; i < steps.size(); ++i) {
      if (steps[i].fused.empty() || !has_hazard(nodes, std::span(steps).first(i + 1))) continue;
      for (const Node node : steps[i].fused) nodes.keep(node);
      is_safe = false;
    }
    if (is_safe) return steps;
  }
}

bool has_work(const Step& step) {
  const Node last = step.outputs.back();
  return is_computed(last) && !ggml_is_empty(last);
}

}  // namespace tw::ggml
