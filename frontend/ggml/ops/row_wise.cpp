// The ops that reduce or sort each row.
#include <tilewright/kernels/norm.h>
#include <tilewright/kernels/reduce.h>

#include <cmath>

#include "frontend/ggml/ops/ops.h"

namespace tw::ggml {
namespace {

bool accepts_norm(Node node) {
  const auto epsilon = parameter<float>(node, 0);
  return is_real(node) && is_real(node->src[0]) && epsilon >= 0 && std::isfinite(epsilon);
}

/// `gains` may be null.
Step norm_step(Node node, Node result, Node gains) {
  const auto launch = [=](Run& run) {
    const auto out = array_of(run[result]), in = array_of(run[node->src[0]]);
    const Vector<const void> weight = gains ? Vector<const void>(vector_of(run[gains])) : run.ones(in.size(3));
    const auto epsilon = parameter<float>(node, 0);
    for (int64_t i = 0; i < in.size(0); ++i)
      if (node->op == GGML_OP_RMS_NORM)
        kernels::rms_norm(run.stream, at(out, i), at(in, i), weight, epsilon);
      else
        kernels::layer_norm(run.stream, at(out, i), at(in, i), weight, run.zeros(in.size(3)), epsilon);
  };
  return {{result}, gains ? std::vector{node} : std::vector<Node>(), outer_axes(result, {node->src[0]}), launch};
}

bool accepts_softmax(Node node) {
  const Node mask = node->src[1], sinks = node->src[2];
  const bool has_alibi = parameter<float>(node, 1) > 0;
  return is_real(node) && is_real(node->src[0]) && !has_alibi && std::isfinite(parameter<float>(node, 0)) &&
         fits_grid(node) && (!mask || is_mask(mask, node)) && (!sinks || sinks->type == GGML_TYPE_F32);
}

Step softmax_step(const Nodes&, Node node) {
  const Node in = node->src[0], mask = node->src[1], sinks = node->src[2];
  std::vector<Axis> axes = outer_axes(node, {in, mask});
  if (mask) axes.push_back({Axis::Kind::keys, {{node, 0}, {in, 0}, {mask, 0}}});
  // The heads stay as they are.
  if (sinks) axes.erase(axes.begin() + 1);
  const auto launch = [=](Run& run) {
    kernels::SoftmaxOptions options{.scale = parameter<float>(node, 0)};
    if (mask) options.mask = array_of(run[mask]).narrow(2, 0, run[node].ne[1]);
    if (sinks) options.sinks = typed<const float>(vector_of(run[sinks]));
    kernels::masked_softmax(run.stream, array_of(run[node]), array_of(run[in]), options);
  };
  return {{node}, {}, axes, launch};
}

/// Calls `body(out, in)` for as few matrices as the strides allow.
Step step_by_matrix(Node node, const std::function<void(const Stream&, Matrix<void>, Matrix<void>)>& body) {
  const Node in = node->src[0];
  const auto launch = [=](Run& run) {
    if (has_even_rows(node) && has_even_rows(in)) return body(run.stream, rows_of(run[node]), rows_of(run[in]));
    for_each_matrix(run[node], [&](int64_t i2, int64_t i3) {
      body(run.stream, matrix_at(array_of(run[node]), i2, i3), matrix_at(array_of(run[in]), i2, i3));
    });
  };
  return {{node}, {}, outer_axes(node, {in}), launch};
}

Step sum_step(const Nodes&, Node node) {
  return step_by_matrix(node, [](const Stream& stream, const Matrix<void>& out, const Matrix<void>& in) {
    kernels::sum_rows(stream, at(out.transposed(), 0), in);
  });
}

Step argsort_step(const Nodes&, Node node) {
  return step_by_matrix(node, [node](const Stream& stream, const Matrix<void>& out, const Matrix<void>& in) {
    kernels::argsort_rows(stream, typed<int32_t>(out), in, parameter<int>(node, 0) == GGML_SORT_ORDER_DESC);
  });
}

}  // namespace

const Op kNorm{accepts_norm, [](const Nodes&, Node node) { return norm_step(node, node, nullptr); }};
const Op kSoftmax{accepts_softmax, softmax_step};
const Op kSumRows{[](Node node) { return is_real(node) && is_real(node->src[0]); }, sum_step};
const Op kArgsort{[](Node node) { return is_real(node->src[0]) && node->ne[0] <= kernels::kMostSortedColumns; },
                  argsort_step};

std::optional<Norm> norm_ending_in(const Nodes& nodes, Node product) {
  if (product->op != GGML_OP_MUL) return {};
  const Node rms = product->src[0];
  if (nodes.sole(rms, GGML_OP_RMS_NORM) != rms || !is_vector(product->src[1], rms->ne[0])) return {};
  return Norm{rms, product};
}

std::optional<Step> fuse_norm(const Nodes& nodes, Node node) {
  const std::optional<Norm> norm = norm_ending_in(nodes, node);
  return norm ? std::optional(norm_step(norm->rms, node, norm->gains())) : std::nullopt;
}

}  // namespace tw::ggml
