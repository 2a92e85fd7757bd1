// A step is a few calls of the library that compute one node of a graph, or several that are fused.
#pragma once

#include <tilewright/scratch.h>

#include <functional>
#include <list>

#include "frontend/ggml/nodes.h"

namespace tw::ggml {

/// Up to this many tokens, a launch costs about as much as its work.
inline constexpr int64_t kFewTokens = 32;

struct Step;

/// What the steps of one graph share while they are queued.
class Run {
 public:
  /// `constants` are a 0 and a 1 on the device.
  Run(const Stream& stream, const float* constants) : stream(stream), constants_(constants) {}

  void launch(const Step& step);

  /// The tensor as this run sees it. To prepare kernels, a run has other sizes and addresses than the graph.
  const ggml_tensor& operator[](Node tensor) const {
    const auto found = substitutes.find(tensor);
    return found == substitutes.end() ? *tensor : found->second;
  }

  Vector<const float> zeros(int64_t count) const { return {constants_, {count}, {0}}; }
  Vector<const float> ones(int64_t count) const { return {constants_ + 1, {count}, {0}}; }

  /// Memory for something that `node` needs, and that nodes of the same op may share if they are `alike`.
  /// Also gives whether it is new, and so has to be filled.
  std::pair<void*, bool> share(Node node, bool (*alike)(Node, Node), size_t bytes);
  void forget_shared() { shared_.clear(); }

  const Stream& stream;
  std::unordered_map<Node, ggml_tensor> substitutes;

 private:
  struct Shared {
    Shared(Node node, const Stream& stream, size_t bytes) : node(node), memory(stream, bytes) {}

    Node node;
    Scratch memory;
  };

  /// The most recently used comes first.
  std::list<Shared> shared_;
  const float* constants_;
};

/// A size that changes from graph to graph. A step's kernels are prepared for each value up to the present one.
struct Axis {
  enum class Kind : uint8_t {
    /// Each value may need another kernel.
    rows,
    /// The kernels change about where the size doubles.
    coarse,
    /// The same, for a multiple of 256.
    keys,
    /// The same as `coarse`, for sequences that share the tokens of the axis before it.
    sequences,
  };

  Kind kind;
  /// The tensors that have it, each with its dimension. The first is not broadcast.
  std::vector<std::pair<Node, int>> places;
};

struct Step {
  /// The nodes that it stores. It runs in place of the last.
  std::vector<Node> outputs;
  /// The nodes that it computes and does not store.
  std::vector<Node> fused;
  std::vector<Axis> axes;
  std::function<void(Run&)> launch;
  /// Whether its output may be `narrowed`.
  bool can_narrow = false;
  /// The `f32` tensors that hold `bf16` in the first half of their memory, since only a product reads them, which would
  /// round them to that.
  std::vector<Node> narrowed = {};
};

/// The three outer dimensions of `node`, and of those of its operands that match it.
std::vector<Axis> outer_axes(Node node, std::initializer_list<Node> operands);

/// How the back end runs one op.
struct Op {
  bool (*accepts)(Node);
  /// For a node that it accepts.
  Step (*step)(const Nodes&, Node);
};

/// Null for an op that the back end lacks.
const Op* find_op(ggml_op op);

}  // namespace tw::ggml
