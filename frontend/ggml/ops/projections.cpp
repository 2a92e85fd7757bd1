// Queries, keys and values. Each is a product, a norm of each head, RoPE and a write to the cache, or some of those.
// The products of weights that follow one another in memory become one, and for a few tokens all is one launch.
#include <tilewright/kernels/linear_with.h>
#include <tilewright/kernels/model.h>
#include <tilewright/kernels/rows.h>

#include <ranges>
#include <unordered_set>

#include "frontend/ggml/ops/ops.h"

namespace tw::ggml {
namespace {

constexpr size_t kMostParts = 3;
constexpr int64_t kLargestNormedHead = 512;

struct Projection {
  std::optional<Product> product = {};
  std::optional<Norm> norm = {};
  /// The `ROPE` and the `SET_ROWS`, of which one may be null.
  Node rope = nullptr, write = nullptr;

  Node out() const { return write ? write : rope; }
  /// What follows the product.
  Node in() const { return norm ? norm->in() : rope ? rope->src[0] : write->src[0]; }
  int64_t width() const { return write ? write->ne[0] : rope->ne[0] * rope->ne[1]; }
  int64_t tokens() const { return rope ? rope->ne[2] : write->src[0]->ne[1]; }
};

using Projections = std::vector<Projection>;

bool is_plain_rope(Node rope) { return rope->ne[3] == 1 && first_rotated(rope) == 0 && ggml_is_contiguous(rope); }

std::optional<Projection> projection_ending_in(const Nodes& nodes, Node node) {
  Projection found;
  if (node->op == GGML_OP_SET_ROWS && is_matrix(node) && is_real(node)) {
    found.write = node;
    const Node rope = nodes.sole(node->src[0], GGML_OP_ROPE);
    if (rope && is_plain_rope(rope) && rope->ne[2] == found.tokens()) found.rope = rope;
  } else if (node->op == GGML_OP_ROPE && is_plain_rope(node)) {
    found.rope = node;
  } else {
    return {};
  }
  const Node in = found.in();
  if (found.rope && in->ne[0] <= kLargestNormedHead && nodes.sole(in, GGML_OP_MUL) == in)
    found.norm = norm_ending_in(nodes, in);
  found.product = sole_product(nodes, found.in());
  if (found.product && found.product->node->ne[0] != found.width()) found.product.reset();
  return found.product || found.norm || (found.rope && found.write) ? std::optional(found) : std::nullopt;
}

/// Whether the rows of the weights of `next` continue those of `first`, for the same input.
bool continues(const Projection& first, const Projection& next) {
  if (!first.product || !next.product) return false;
  const Product &a = *first.product, &b = *next.product;
  const Node w = a.weights(), other = b.weights();
  return a.node->src[1] == b.node->src[1] && !a.biased && !b.biased && operand_type(a.node) == operand_type(b.node) &&
         w->type == other->type && w->data && w->buffer == other->buffer && ggml_is_contiguous(w) &&
         ggml_is_contiguous(other) && static_cast<const char*>(w->data) + ggml_nbytes(w) == other->data;
}

/// Whether no result is needed before the last of them is due, as Gemma's queries are.
bool can_run_together(const Nodes& nodes, Projections all, const Projection& next) {
  all.push_back(next);
  const auto position = [&](const Projection& each) { return nodes.position(each.out()); };
  const int last = position(std::ranges::max(all, {}, position));
  for (const Projection& each : all)
    for (int i = position(each) + 1; i <= last; ++i)
      for (const Node source : nodes.in_order()[i]->src)
        if (source && !is_view(nodes.in_order()[i]) && behind_views(source) == each.out()) return false;
  return all.size() <= kMostParts;
}

/// The result with a row for each token, or the cache.
Matrix<void> out_rows(const Run& run, const Projection& each) {
  const TensorRef<void, 4> out = array_of(run[each.out()]);
  return each.write ? rows_of(run[each.write]) : out.as_strided<2>({out.size(1), each.width()}, {each.width(), 1});
}

TensorRef<void, 3> as_heads(const Matrix<void>& rows, int64_t size) {
  return rows.as_strided<3>({rows.size(0), rows.size(1) / size, size},
                            {rows.stride(0), size * rows.stride(1), rows.stride(1)});
}

/// All that follows the product. `in` is [tokens, heads, head size], or has one head if there is no RoPE.
void finish(Run& run, const Projection& each, const TensorRef<void, 3>& in) {
  if (!each.rope) {
    const auto rows = in.as_strided<4>({1, 1, in.size(0), in.size(2)}, {0, 0, in.stride(0), in.stride(2)});
    return kernels::scatter_rows(run.stream, array_of(run[each.write]), rows, at(array_of(run[each.write->src[1]]), 0));
  }
  kernels::RotationOptions options;
  if (has_adjacent_pairs(each.rope)) options.pairs = kernels::RopePairs::adjacent;
  if (each.norm) options.norm = vector_of(run[each.norm->gains()]), options.epsilon = each.norm->epsilon();
  if (each.write) options.rows = vector_of(run[each.write->src[1]]);
  kernels::rotate_heads(run.stream, as_heads(out_rows(run, each), in.size(2)), in, angles_of(run, each.rope), options);
}

/// The columns of a product that belong to one projection.
struct Part {
  int64_t begin, end;
  bool rotates, scatters;
};

/// `finish`, as the epilogue of the product. Heads have `head_size` elements, all of which rotate with a neighbour.
Tile<float> rotate_and_store(View<void, 2> out_0, View<void, 2> out_1, View<void, 2> out_2, View<const void, 1> rows_0,
                             View<const void, 1> rows_1, View<const void, 1> rows_2, View<const float, 2> angles,
                             const std::pair<std::vector<Part>, int64_t>& layout, const Tile<float>& tile,
                             const kernels::Corner& corner) {
  const auto& [parts, head_size] = layout;
  const int64_t tokens = tile.size(0), cols = tile.size(1);
  auto token = corner.row + arange(tokens).as_column(), col = corner.col + arange(cols);
  const auto is_in = [&](const Part& part) { return col >= part.begin && col < part.end; };
  Tile<float> result = tile;
  if (head_size > 0) {
    Tile<bool> turns = false;
    for (const Part& part : parts)
      if (part.rotates) turns = turns || is_in(part);
    turns = turns && token < angles.size(0);
    auto angle = angles.data() + token * angles.stride(0) + col % head_size / 2;
    auto [even, odd] = split(reshape(tile, {tokens, cols / 2, 2}));
    result =
        where(turns, tile * load(angle, turns) + interleave(-odd, even) * load(angle + head_size / 2, turns), tile);
  }
  const std::array outs{out_0, out_1, out_2};
  const std::array rows{rows_0, rows_1, rows_2};
  for (size_t i = 0; i < parts.size(); ++i) {
    auto row = parts[i].scatters ? rows[i].load<int64_t>({corner.row}, {tokens}, -1).as_column() : token;
    outs[i].visit<f16, bf16, float>([&]<class T>(const View<T, 2>& out) {
      store(out.data() + row * out.stride(0) + (col - parts[i].begin) * out.stride(1), cast<T>(result),
            is_in(parts[i]) && row >= 0 && row < out.size(0));
    });
  }
  return result;
}

/// Launches the product with `rotate_and_store`, if that can do all of the projections.
bool launch_at_once(Run& run, const Projections& all, const Matrix<void>& y, const kernels::Weights& w,
                    const Matrix<void>& x, const kernels::LinearOptions& options) {
  std::vector<Matrix<void>> outs(kMostParts, Matrix<float>(nullptr, {0, 0}));
  std::vector<Vector<const void>> rows(kMostParts, Vector<const int32_t>(nullptr, {0}));
  std::vector<Part> parts;
  Node rope = nullptr;
  for (const Projection& each : all) {
    const int64_t begin = parts.empty() ? 0 : parts.back().end;
    if (each.rope) {
      if (each.norm || !has_adjacent_pairs(each.rope) || begin % each.rope->ne[0] != 0 ||
          (rope && (!have_same_angles(rope, each.rope) || rope->ne[0] != each.rope->ne[0])))
        return false;
      rope = each.rope;
    }
    outs[parts.size()] = out_rows(run, each);
    if (each.write) rows[parts.size()] = vector_of(run[each.write->src[1]]);
    parts.push_back({begin, begin + each.width(), each.rope != nullptr, each.write != nullptr});
  }
  const Matrix<const float> angles = rope ? angles_of(run, rope) : Matrix<const float>(nullptr, {0, 0});
  if (rope && angles.size(1) != rope->ne[0]) return false;
  kernels::linear_with(
      run.stream, y, w, x,
      tw::bind(rotate_and_store, outs[0], outs[1], outs[2], unspecialized(rows[0]), unspecialized(rows[1]),
               unspecialized(rows[2]), angles, std::pair(parts, angles.size(1))),
      options);
  return true;
}

void launch(Run& run, const Projections& all) {
  const std::optional<Product>& product = all.front().product;
  if (!product) return finish(run, all.front(), at(array_of(run[all.front().in()]), 0));
  kernels::Weights w = weights_of(run[product->weights()]);
  for (const Projection& each : all | std::views::drop(1)) w.sizes[1] += each.width();
  const Matrix<void> x = rows_of(run[product->x()]);
  const Scratch memory(run.stream, x.size(0) * w.outputs() * sizeof(float));
  const Matrix<void> y = view(static_cast<float*>(memory.data()), x.size(0), w.outputs());
  if (x.size(0) <= kFewTokens && launch_at_once(run, all, y, w, x, product->options(run))) return;

  kernels::linear(run.stream, y, w, x, product->options(run));
  for (int64_t begin = 0; const Projection& each : all) {
    finish(run, each, as_heads(y.narrow(1, begin, each.width()), each.rope ? each.rope->ne[0] : each.width()));
    begin += each.width();
  }
}

Step step_of(const Nodes& nodes, const Projections& all) {
  Step step{.launch = [all](Run& run) { launch(run, all); }};
  Axis tokens{Axis::Kind::rows, {}};
  for (const Projection& each : all) {
    step.outputs.push_back(each.out());
    if (each.product) each.product->list_nodes(step.fused);
    if (each.norm) step.fused.insert(step.fused.end(), {each.norm->rms, each.norm->product});
    if (each.rope && each.write) step.fused.push_back(each.rope);
    tokens.places.push_back(each.product ? std::pair(each.product->x(), 1) : std::pair(each.in(), 2));
    if (each.rope) tokens.places.insert(tokens.places.end(), {{each.rope, 2}, {each.rope->src[1], 0}});
    if (each.write) tokens.places.emplace_back(each.write->src[1], 0);
  }
  std::ranges::sort(step.outputs, {}, [&](Node node) { return nodes.position(node); });
  step.axes = {tokens};
  return step;
}

}  // namespace

std::vector<Step> fuse_projections(const Nodes& nodes) {
  Projections found;
  std::unordered_set<Node> written;
  for (const Node node : nodes.in_order() | std::views::reverse)
    if (const auto projection = written.contains(node) ? std::nullopt : projection_ending_in(nodes, node)) {
      found.push_back(*projection);
      written.insert(projection->rope);
    }
  std::ranges::sort(found, {}, [&](const Projection& each) {
    return std::pair(each.product ? reinterpret_cast<uintptr_t>(each.product->weights()->data) : 0,
                     nodes.position(each.out()));
  });
  std::vector<Projections> groups;
  for (const Projection& each : found) {
    if (groups.empty() || !continues(groups.back().back(), each) || !can_run_together(nodes, groups.back(), each))
      groups.emplace_back();
    groups.back().push_back(each);
  }
  std::vector<Step> steps;
  for (const Projections& group : groups) steps.push_back(step_of(nodes, group));
  return steps;
}

}  // namespace tw::ggml
