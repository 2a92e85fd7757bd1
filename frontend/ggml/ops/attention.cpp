// `FLASH_ATTN_EXT`
#include <tilewright/kernels/attention.h>
#include <tilewright/kernels/ggml_formats.h>

#include <cmath>

#include "frontend/ggml/ops/ops.h"

namespace tw::ggml {
namespace {

constexpr int64_t kLargestHead = 256;

TensorRef<const kernels::BlockQ8_0, 4> blocks_of(const ggml_tensor& tensor) {
  using Block = kernels::BlockQ8_0;
  const TensorRef<void, 4> bytes = bytes_of(tensor);
  const auto stride = [&](int dim) { return bytes.stride(dim) / int64_t{sizeof(Block)}; };
  return {static_cast<const Block*>(tensor.data),
          {tensor.ne[3], tensor.ne[2], tensor.ne[1], tensor.ne[0] / Block::kWeights},
          {stride(0), stride(1), stride(2), 1}};
}

bool is_cache(Node tensor) {
  const bool is_q8_0 = tensor->type == GGML_TYPE_Q8_0 && is_weights(tensor) && ggml_is_contiguous_rows(tensor);
  return tensor->ne[0] <= kLargestHead && (is_real(tensor) || tensor->type == GGML_TYPE_F8_E4M3 || is_q8_0);
}

bool accepts(Node node) {
  const Node q = node->src[0], k = node->src[1], v = node->src[2], mask = node->src[3];
  const bool has_alibi = parameter<float>(node, 1) > 0;
  const bool has_more = std::any_of(node->src + 5, std::end(node->src), std::identity());
  const auto softcap = parameter<float>(node, 2);
  return is_real(node) && is_real(q) && is_cache(k) && is_cache(v) && k->type == v->type && k->ne[2] == v->ne[2] &&
         fits_grid(q) && !has_alibi && !has_more && std::isfinite(parameter<float>(node, 0)) &&
         (softcap == 0 || (softcap > 0 && std::isnormal(softcap))) && (!mask || is_mask(mask, q));
}

/// The layers share their masks, so a run reads each of them once to find what it hides.
TensorRef<const int32_t, 3> summary_of(Run& run, Node node, const TensorRef<const void, 4>& mask) {
  const auto alike = [](Node a, Node b) { return a->src[3] == b->src[3] && a->src[0]->ne[1] == b->src[0]->ne[1]; };
  const int64_t blocks = ceil_div(mask.size(2), kernels::kMaskSummaryQueries);
  const auto [memory, is_new] = run.share(node, alike, mask.size(0) * blocks * 4 * sizeof(int32_t));
  const auto summary = view(static_cast<int32_t*>(memory), mask.size(0), blocks, 4);
  if (is_new) kernels::summarize_mask(run.stream, summary, mask);
  return summary;
}

void launch(Run& run, Node node) {
  const ggml_tensor &k = run[node->src[1]], &v = run[node->src[2]];
  const auto out = array_of(run[node]).transposed(1, 2), q = array_of(run[node->src[0]]);
  kernels::AttentionOptions options{.scale = parameter<float>(node, 0), .softcap = parameter<float>(node, 2)};
  if (node->src[3]) options.mask = array_of(run[node->src[3]]).narrow(2, 0, q.size(2));
  if (options.mask && q.size(2) > kFewTokens) options.mask_summary = summary_of(run, node, *options.mask);
  if (node->src[4]) options.sinks = typed<const float>(vector_of(run[node->src[4]]));
  if (k.type == GGML_TYPE_Q8_0)
    kernels::attention(run.stream, out, q, blocks_of(k), blocks_of(v), options);
  else
    kernels::attention(run.stream, out, q, array_of(k), array_of(v), options);
}

Step step(const Nodes&, Node node) {
  const Node q = node->src[0], k = node->src[1], v = node->src[2], mask = node->src[3];
  Axis keys{Axis::Kind::keys, {{k, 1}, {v, 1}}}, queries{Axis::Kind::coarse, {{q, 1}, {node, 2}}};
  Axis sequences{Axis::Kind::sequences, {{q, 3}, {k, 3}, {v, 3}, {node, 3}}};
  if (mask) {
    keys.places.emplace_back(mask, 0);
    queries.places.emplace_back(mask, 1);
    if (mask->ne[3] == q->ne[3]) sequences.places.emplace_back(mask, 3);
  }
  return {{node}, {}, {keys, queries, sequences}, [node](Run& run) { launch(run, node); }, /*can_narrow=*/true};
}

}  // namespace

const Op kAttention{accepts, step};

}  // namespace tw::ggml
