// One layer of a Llama-style decoder, from the kernel library alone. It owns no memory and never waits for the device.
#pragma once

#include <tilewright/kernels/attention.h>
#include <tilewright/kernels/linear_with.h>
#include <tilewright/kernels/model.h>
#include <tilewright/tilewright.h>

#include <optional>
#include <vector>

namespace llama {

using std::int32_t, std::int64_t;
using tw::kernels::Matrix, tw::kernels::Vector, tw::kernels::Weights;

/// Each matrix is [outputs, inputs] in any format, as checkpoints store it.
struct LayerWeights {
  Vector<const void> attention_norm;
  /// The rows for the queries, the keys and the values, in that order, in one matrix for each format that they have.
  /// Neighbouring rows rotate together, as in GGUF.
  std::vector<Weights> qkv;
  Weights output;
  Vector<const void> mlp_norm;
  Weights gate, up, down;
  float epsilon;
};

/// Where each token stands. It is all in the device's memory, so one captured graph serves every decoding step.
struct Batch {
  Vector<const int32_t> sequences, positions;
  /// For a prefill: where each prompt starts, and where the last one ends. Without it, each sequence has one token.
  std::optional<Vector<const int32_t>> prompt_starts;
  /// Each sequence's keys, with the new ones.
  Vector<const int32_t> lengths;
  Matrix<const float> rope_table;
};

/// The matrices have a row for each token.
template <class T>
struct Workspace {
  Matrix<T> qkv, attended, halfway, hidden;
};

template <class T>
tw::TensorRef<T, 3> as_heads(const Matrix<T>& rows, int64_t head_size) {
  return {rows.data(), {rows.size(0), rows.size(1) / head_size, head_size}, {rows.stride(0), head_size, 1}};
}

/// `f16` operands are the fastest for quantised weights.
inline tw::kernels::LinearOptions for_weights(const Weights& weights, tw::kernels::LinearOptions options) {
  if (weights.format.decode) options.operands = tw::DType::f16;
  return options;
}

/// One matrix of `LayerWeights::qkv` has the columns from `begin` up to `end`.
struct QkvPart {
  int64_t begin, end, heads, key_heads, head_size, page_size;
};

/// An epilogue that does the work of `rope` and `write_cache`, which saves a decoding step two launches in each layer.
template <class T>
tw::Tile<float> rotate_and_cache(tw::View<T, 4> keys, tw::View<T, 4> values, tw::View<const int32_t, 2> page_table,
                                 tw::View<const int32_t, 1> positions, tw::View<const float, 2> angles, QkvPart part,
                                 const tw::Tile<float>& tile, const tw::kernels::Corner& at) {
  const int64_t rows = tile.size(0), cols = tile.size(1);
  auto sequence = at.row + tw::arange(rows).as_column();
  auto position = positions.load({at.row}, {rows}, -1).as_column();
  auto is_token = position >= 0 && position < angles.size(0);
  auto col = part.begin + at.col + tw::arange(cols), head = col / part.head_size, within = col % part.head_size;
  auto page = tw::load(page_table.data() + sequence * page_table.stride(0) + position / part.page_size, is_token);

  auto angle = angles.data() + position * angles.stride(0) + within / 2;
  auto turns = is_token && head < part.heads + part.key_heads;
  auto [even, odd] = tw::split(tw::reshape(tile, {rows, cols / 2, 2}));
  auto rotated =
      tile * tw::load(angle, turns, 1) + tw::interleave(-odd, even) * tw::load(angle + part.head_size / 2, turns);

  const auto write = [&](const tw::View<T, 4>& cache, const tw::Index& own_head) {
    auto slot = cache.data() + page * cache.stride(0) + position % part.page_size * cache.stride(2);
    tw::store(slot + own_head * cache.stride(1) + within * cache.stride(3), tw::cast<T>(rotated),
              is_token && col < part.end && own_head >= 0 && own_head < part.key_heads);
  };
  write(keys, head - part.heads);
  write(values, head - part.heads - part.key_heads);
  return rotated;
}

/// `out` is `x` plus the layer's attention and its MLP. Both are [tokens, width], and they may be the same.
template <class T>
void run_layer(const tw::Stream& stream, Matrix<T> out, Matrix<T> x, const LayerWeights& weights,
               const tw::kernels::PagedCache<T>& cache, const Batch& batch, const Workspace<T>& work) {
  using namespace tw::kernels;
  const int64_t key_heads = cache.keys.size(1), head_size = cache.keys.size(3);
  const auto qkv = as_heads(work.qkv, head_size), attended = as_heads(work.attended, head_size);
  const int64_t heads = attended.size(1);
  const auto q = qkv.narrow(1, 0, heads), k = qkv.narrow(1, heads, key_heads);
  const auto v = qkv.narrow(1, heads + key_heads, key_heads), q_and_k = qkv.narrow(1, 0, heads + key_heads);

  for (int64_t begin = 0; const Weights& each : weights.qkv) {
    const QkvPart part{begin, begin + each.outputs(), heads, key_heads, head_size, cache.keys.size(2)};
    const Matrix<T> own = work.qkv.narrow(1, std::exchange(begin, part.end), each.outputs());
    const LinearOptions normed = for_weights(each, {.norm = weights.attention_norm, .epsilon = weights.epsilon});
    if (batch.prompt_starts)
      linear(stream, own, each, x, normed);
    else
      linear_with(stream, own, each, x,
                  tw::bind(rotate_and_cache<T>, cache.keys, cache.values, cache.page_table, batch.positions,
                           batch.rope_table, part),
                  normed);
  }
  if (batch.prompt_starts) {
    rope(stream, q_and_k, q_and_k, batch.positions, batch.rope_table, RopePairs::adjacent);
    write_cache(stream, cache, k, v, batch.sequences, batch.positions);
    attention(stream, attended, q, k, v, {*batch.prompt_starts, *batch.prompt_starts}, {.causal = true});
  } else {
    paged_attention(stream, attended, q, cache, batch.lengths);
  }
  linear(stream, work.halfway, weights.output, work.attended, for_weights(weights.output, {.addend = x}));

  linear(stream, work.hidden, weights.up, work.halfway,
         for_weights(weights.up, {.norm = weights.mlp_norm, .epsilon = weights.epsilon, .gate = weights.gate}));
  linear(stream, out, weights.down, work.hidden, for_weights(weights.down, {.addend = work.halfway}));
}

}  // namespace llama
