// The ops, and the patterns of nodes that more than one of them fuses.
#pragma once

#include <tilewright/kernels/linear.h>

#include "frontend/ggml/step.h"

namespace tw::ggml {

extern const Op kElementwise, kNorm, kSoftmax, kSumRows, kArgsort, kCopy, kGetRows, kSetRows, kRope, kMulMat, kMulMatId,
    kAttention;

/// `RMS_NORM` and then `MUL` by a vector.
struct Norm {
  Node rms, product;

  Node in() const { return rms->src[0]; }
  Node gains() const { return product->src[1]; }
  float epsilon() const { return parameter<float>(rms, 0); }
};

/// The norm that ends in this `MUL`.
std::optional<Norm> norm_ending_in(const Nodes& nodes, Node product);

/// A `MUL_MAT` of two matrices, with the norm before it and the bias after it.
struct Product {
  Node node;
  std::optional<Norm> norm = {};
  /// The `ADD`, or null.
  Node biased = nullptr;

  Node weights() const { return node->src[0]; }
  Node x() const { return norm ? norm->in() : node->src[1]; }
  void list_nodes(std::vector<Node>& nodes) const;
  kernels::LinearOptions options(const Run& run) const;
};

/// The product that `tensor` is, or is a reshape of, if only the user of `tensor` sees it.
std::optional<Product> sole_product(const Nodes& nodes, Node tensor);

/// What the operands of a `MUL_MAT` or `MUL_MAT_ID` may be rounded to.
DType operand_type(Node product);
/// Whether the node multiplies a matrix by `bf16` weights, and may round it to that type.
bool takes_bf16(Node node);

/// The activation of a `GLU` of two tensors, if `linear` has it.
std::optional<kernels::Activation> gate_activation(Node glu);

/// These give the step that ends in `node`, if its operands are results that can be fused with it.
std::optional<Step> fuse_sum_of_product(const Nodes& nodes, Node node);
std::optional<Step> fuse_gated_product(const Nodes& nodes, Node node);
std::optional<Step> fuse_gated_experts(const Nodes& nodes, Node node);
std::optional<Step> fuse_norm(const Nodes& nodes, Node node);

/// The steps that make queries, keys and values: their products, norms and RoPE, and the writes to the cache.
std::vector<Step> fuse_projections(const Nodes& nodes);

/// The cosines and sines for a `ROPE`, with a row for each token. A run computes them once for all layers.
Matrix<const float> angles_of(Run& run, Node rope);
bool have_same_angles(Node rope, Node other);
bool has_adjacent_pairs(Node rope);
int64_t first_rotated(Node rope);

}  // namespace tw::ggml
