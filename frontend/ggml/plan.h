// From a graph to its steps.
#pragma once

#include "frontend/ggml/step.h"

namespace tw::ggml {

/// A tensor in memory that a step reads, and the node that ggml thinks reads it.
struct Read {
  Node tensor, reader;
};

std::vector<Read> reads_of(const Step& step);

bool is_supported(Node node);

/// The steps in their order, with all that can be fused. The tensors need no addresses yet.
/// Throws LaunchError for a node that is not supported.
std::vector<Step> plan(const ggml_cgraph& graph);

/// The same for a graph that has its memory. Where ggml reuses memory that a fused step still needs, it is not fused.
std::vector<Step> plan_allocated(const ggml_cgraph& graph);

/// Whether the step has elements to compute, and is not in a branch that the graph leaves out.
bool has_work(const Step& step);

}  // namespace tw::ggml
